"""The `tensor` dialect. A tensor is picked again after it was updated, so an update in place shows."""

import math
from dataclasses import replace

from ..ir import INDEX, REGION, Value, declared, listed, typed, types
from ..reference import control, memory, shaped
from ..reference.machine import require
from . import shapes
from .builder import Builder, Statement
from .control import BODY, results


def sized(g: Builder) -> Value:
    return g.some("tensor", test=lambda ty: not ty.dynamic)


def access(g: Builder) -> None:
    a = g.some("tensor")
    place, ty = shapes.place(g, a.type.shape), a.type.scalar
    if g.chance(0.4):
        g.op(f"tensor.extract {a}[{listed(place)}] : {a.type}", ty, memory.load)
    else:
        text = f"tensor.insert {g.pick(ty)} into {a}[{listed(place)}] : {a.type}"
        g.op(text, a.type, shaped.insert, (None,) * len(place))


def slices(g: Builder) -> None:
    """Takes a slice, puts one in, or takes one, updates it and puts it back."""
    a, way = g.some("tensor"), g.random.randrange(3)
    # Putting one in with a stride of zero would write an element twice.
    part = shapes.window(g, a.type.shape, (-1, -2, 0) if way == 1 else (-1, -2))
    ty = a.type.sized(part.shape)
    if way:
        g.op(f"tensor.extract_slice {a}{part} : {a.type} to {ty}", ty, shaped.extract_slice, part.numbers, ty.shape)
    if way == 2:
        g.statements(1)
    if way != 1:
        text = f"tensor.insert_slice {g.pick(ty)} into {g.choice([a, a, g.pick(a.type)])}{part} : {ty} into {a.type}"
        g.op(text, a.type, shaped.insert_slice, part.numbers)


def pad(g: Builder) -> None:
    a = sized(g)
    low, high = (tuple(g.choice([0, 0, 1, 2]) for _ in a.type.shape) for _ in range(2))
    ty = a.type.sized(tuple(map(sum, zip(low, a.type.shape, high, strict=True))))
    with g.block([g.constant(INDEX, 0)] * len(low), pure=True, scalar=True) as block:
        g.statements(g.chance(0.3))
        body = block.end(f"tensor.yield {typed([g.pick(ty.scalar)])}")
    text = f"tensor.pad {a} low{list(low)} high{list(high)} {{\n^place({declared(body.arguments)}):\n{REGION}\n}}"
    g.op(f"{text} : {a.type} to {ty}", ty, shaped.pad, low, ty.shape, body)


def concatenate(g: Builder) -> None:
    a = sized(g)
    axis, parts = g.random.randrange(len(a.type.shape)), [a, *(g.pick(a.type) for _ in range(g.choice([1, 1, 2])))]
    ty = a.type.sized(tuple(size * len(parts) if at == axis else size for at, size in enumerate(a.type.shape)))
    g.op(f"tensor.concat dim({axis}) {listed(parts)} : ({types(parts)}) -> {ty}", ty, shaped.concatenate, axis)


def reshape(g: Builder) -> None:
    a = sized(g)
    flat = a.type.sized((math.prod(a.type.shape),))
    if len(a.type.shape) > 1:
        text = f"tensor.collapse_shape {a} {shapes.groups([len(a.type.shape)])} : {a.type} into {flat}"
        a = g.op(text, flat, shaped.reshape, flat.shape)
    ty = flat.sized(shapes.factors(g, flat.shape[0], g.choice([2, 3])))
    text = f"tensor.expand_shape {a} {shapes.groups([len(ty.shape)])} output_shape {list(ty.shape)}"
    g.op(f"{text} : {flat} into {ty}", ty, shaped.reshape, ty.shape)


def forget_sizes(g: Builder) -> None:
    a = g.some("tensor")
    ty = replace(a.type, dynamic=not a.type.dynamic)
    a = g.op(f"tensor.cast {a} : {a.type} to {ty}", ty, shaped.same)
    g.op(f"tensor.dim {a}, {g.index(0, len(ty.shape) - 1)} : {ty}", INDEX, shaped.size)


def build(g: Builder) -> None:
    ty, way = sized(g).type, g.random.randrange(3)
    if way == 0:
        g.op(f"tensor.splat {g.pick(ty.scalar)} : {ty}", ty, shaped.broadcast, ty.shape)
    elif way == 1:
        elements = [g.pick(ty.scalar) for _ in range(math.prod(ty.shape))]
        g.op(f"tensor.from_elements {listed(elements)} : {ty}", ty, shaped.from_elements, ty.shape)
    else:
        with g.block([g.constant(INDEX, 0)] * len(ty.shape), pure=True, scalar=True) as block:
            body = block.end(f"tensor.yield {typed(results(g, [g.pick(ty.scalar)]))}")
        text = f"tensor.generate {{\n^place({declared(body.arguments)}):\n{REGION}\n}} : {ty}"
        g.op(text, ty, shaped.generate, ty.shape, body)


def forall(g: Builder) -> None:
    a = sized(g)
    count, *rest = a.type.shape
    ty = a.type.sized((1, *rest))
    require(count > 1, "one trip")
    with g.block([g.constant(INDEX, 0), a], pure=True) as block:
        row, shared = block.arguments
        # A trip may read only its own row of the shared tensor.
        block.values.remove(shared)
        part = shapes.Slice([row, *[0] * len(rest)], ty.shape, [1] * len(ty.shape), [])
        text = f"tensor.extract_slice {g.choice([shared, a])}{part} : {a.type} to {ty}"
        (value,) = results(g, [g.op(text, ty, shaped.extract_slice, part.numbers, ty.shape)])
        text = f"tensor.parallel_insert_slice {value} into {shared}{part} : {ty} into {a.type}"
        body = block.end(f"scf.forall.in_parallel {{\n{text}\n}}")
    text = f"scf.forall ({row}) in ({count}) shared_outs({shared} = {a}) -> ({a.type}) {BODY}"
    g.op(text, a.type, control.forall, body)


STATEMENTS: list[Statement] = [access, access, access, slices, slices, slices, pad, concatenate, reshape]
STATEMENTS += [forget_sizes, build, forall]
