"""Gathers, scatters, packs and unpacks. Each is often followed by its inverse, into the tensor that it came from."""

import itertools
import math
from dataclasses import replace

from ..ir import INDEX, Type, Value, listed
from ..reference import relayout, shaped
from . import linalg, shapes
from .builder import Builder, Statement


def loosened(g: Builder, a: Value) -> Value:
    ty = replace(a.type, dynamic=True)
    return a if a.type.dynamic else g.op(f"tensor.cast {a} : {a.type} to {ty}", ty, shaped.same)


def slices(g: Builder) -> None:
    a, way = g.some("tensor", test=lambda ty: not ty.dynamic), g.random.randrange(3)
    shape, keeps_rank = a.type.shape, g.chance(0.5)
    axes = tuple(sorted(g.random.sample(range(len(shape)), g.random.randint(1, len(shape)))))
    leading = g.choice([(1,), (2,), (3,), (2, 1), (2, 2), shape[:1]])
    places = list(itertools.product(*(range(shape[axis]) for axis in axes)))
    count = math.prod(leading)
    rows = g.random.sample(places, count) if count <= len(places) else g.random.choices(places, k=count)
    element = g.choice(["index", "index", "i8", "i32", "i64"])
    at = g.given(Type(element, "tensor", (*leading, len(axes))), [number for row in rows for number in row])
    kept = [1 if axis in axes else size for axis, size in enumerate(shape) if keeps_rank or axis not in axes]
    ty = a.type.sized((*leading, *kept))
    if way:
        text = f"tensor.gather {a}[{at}] gather_dims({list(axes)}) : ({a.type}, {at.type}) -> {ty}"
        g.op(text, ty, relayout.gather, axes, ty.shape)
    if way == 2:
        g.statements(1)
    if way != 1:
        text = f"tensor.scatter {g.pick(ty)} into {g.choice([a, g.pick(a.type)])}[{at}] scatter_dims({list(axes)})"
        g.op(f"{text} unique : ({ty}, {a.type}, {at.type}) -> {a.type}", a.type, relayout.scatter, axes)


def tiles(g: Builder) -> None:
    a, way, is_dynamic = g.some("tensor"), g.random.randrange(3), g.chance(0.5)
    rank = len(a.type.shape)
    axes = tuple(g.random.sample(range(rank), g.random.randint(1, rank)))
    order = shapes.permutation(g, rank) if g.chance(0.5) else ()
    tiling = relayout.Tiling(a.type.shape, axes, order or (*range(rank),), tuple(g.choice([1, 2, 2, 3]) for _ in axes))
    sizes: list[int | Value] = [g.given(INDEX, tile) if is_dynamic else tile for tile in tiling.tiles]
    layout = f"outer_dims_perm = {list(order)} " * bool(order)
    layout += f"inner_dims_pos = {list(axes)} inner_tiles = [{listed(sizes)}]"
    packed = g.pick(a.type.sized(tiling.packed))
    if way:
        into = linalg.output(g, a.type, tiling.packed)
        into = loosened(g, into) if is_dynamic else into
        is_padded = tiling.padded != a.type.shape or g.chance(0.3)
        padding = f"padding_value({g.pick(a.type.scalar)} : {a.type.element})" if is_padded else ""
        text = f"linalg.pack {a} {padding} {layout} into {into} : {a.type} -> {into.type}"
        packed = g.op(text, into.type, relayout.pack, tiling, shapes.static(sizes))
    if way != 1:
        packed, into = loosened(g, packed) if is_dynamic else packed, g.choice([a, g.pick(a.type)])
        text = f"linalg.unpack {packed} {layout} into {into} : {packed.type} -> {into.type}"
        g.op(text, into.type, relayout.unpack, tiling, shapes.static(sizes))


STATEMENTS: list[Statement] = [slices, tiles]
