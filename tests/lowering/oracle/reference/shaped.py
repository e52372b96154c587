"""Ops that rearrange or combine the elements of vectors and tensors. Views of memrefs rearrange alike."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir import Shape, Type
from . import floats
from .lanes import combine, in_any_order, in_order, known
from .machine import Block, Machine, View, array, contents, require
from .numbers import FORMATS, signed, width

# Numbers that an op has in its text, with None for each that is an operand.
Mixed = tuple[int | None, ...]


def filled(mixed: Mixed, operands: Any) -> Shape:
    rest = iter(operands)
    return tuple(next(rest) if number is None else number for number in mixed)


def inside(place: Shape, shape: Shape) -> Shape:
    require(all(0 <= at < size for at, size in zip(place, shape, strict=False)), "out of bounds")
    return place


def rearranged(source: Any, how: Callable[[Any], Any]) -> Any:
    return View(source.buffer, how(source.places)) if isinstance(source, View) else how(source)


def same(machine: Machine, source: Any) -> Any:
    return source


def empty(machine: Machine, shape: Shape, *sizes: int) -> Any:
    return np.full(shape, None, object)


def size(machine: Machine, source: Any, axis: int) -> Any:
    require(0 <= axis < len(source.shape), "no such axis")
    return source.shape[axis]


def reshape(machine: Machine, shape: Shape, source: Any) -> Any:
    return rearranged(source, lambda elements: elements.reshape(shape))


def transpose(machine: Machine, order: Shape, source: Any) -> Any:
    return rearranged(source, lambda elements: elements.transpose(order))


def broadcast(machine: Machine, shape: Shape, source: Any) -> Any:
    return np.broadcast_to(contents(source), shape)


def from_elements(machine: Machine, shape: Shape, *elements: Any) -> Any:
    return array(elements, shape)


def to_elements(machine: Machine, source: Any) -> list[Any]:
    return list(source.flat)


def extract(machine: Machine, place: Mixed, source: Any, *dynamic: int) -> Any:
    result = contents(source)[inside(filled(place, dynamic), source.shape)]
    require(result is not None, "an element that was never written")
    return result


def insert(machine: Machine, place: Mixed, value: Any, target: Any, *dynamic: int) -> Any:
    result = contents(target)
    result[inside(filled(place, dynamic), target.shape)] = value
    return result


def window(shape: Shape, numbers: Shape) -> tuple[Any, ...]:
    """`numbers` are the offsets, the sizes and the strides."""
    rank = len(numbers) // 3
    axes = [numbers[axis::rank] for axis in range(rank)]
    inside(tuple(start for start, _, _ in axes), shape)
    inside(tuple(start + (count - 1) * step for start, count, step in axes), shape)
    return np.ix_(*(start + step * np.arange(count) for start, count, step in axes))


def extract_slice(machine: Machine, numbers: Mixed, shape: Shape, source: Any, *dynamic: int) -> Any:
    where = window(source.shape, filled(numbers, dynamic))
    return rearranged(source, lambda elements: elements[where].reshape(shape))


def insert_slice(machine: Machine, numbers: Mixed, value: Any, target: Any, *dynamic: int) -> Any:
    result, where = contents(target), window(target.shape, filled(numbers, dynamic))
    result[where] = value.reshape(result[where].shape)
    return result


def concatenate(machine: Machine, axis: int, *sources: Any) -> Any:
    return np.concatenate(sources, axis)


def generate(machine: Machine, shape: Shape, body: Block) -> Any:
    return array((body(*place)[0] for place in np.ndindex(shape)), shape)


def pad(machine: Machine, low: Shape, shape: Shape, body: Block, source: Any, *dynamic: int) -> Any:
    result = generate(machine, shape, body)
    result[tuple(slice(start, start + count) for start, count in zip(low, source.shape, strict=True))] = source
    return result


def shuffle(machine: Machine, rows: Shape, a: Any, b: Any) -> Any:
    return np.concatenate([a, b])[list(rows)]


def interleave(machine: Machine, a: Any, b: Any) -> Any:
    return np.stack([a, b], -1).reshape(*a.shape[:-1], -1)


def deinterleave(machine: Machine, source: Any) -> list[Any]:
    return [source[..., 0::2], source[..., 1::2]]


def bitcast(machine: Machine, source: str, ty: Type, vector: Any) -> Any:
    """Lane 0 has the lowest bits, as on every little-endian target."""
    known(vector.flat)
    bits = sum(floats.to_bits(source, lane) << at * width(source) for at, lane in enumerate(vector.flat))
    starts = range(0, vector.size * width(source), width(ty.element))
    return array((floats.from_bits(ty.element, bits >> start) for start in starts), ty.shape)


def mask(machine: Machine, shape: Shape, ends: Mixed, *dynamic: int) -> Any:
    box = filled(ends, dynamic)
    return array((-all(at < end for at, end in zip(place, box, strict=True)) for place in np.ndindex(shape)), shape)


def step(machine: Machine, count: int) -> Any:
    return array((signed(at, machine.bits("index")) for at in range(count)), (count,))


def reduction(machine: Machine, name: str, element: str, source: Any, *start: Any) -> Any:
    """kiln promises first to last. A sum without a first value may start from either zero."""
    total = in_order(machine, name, element, [*start, *source])
    require(start or name != "addf" or any(source), "a sum may start from +0")
    return in_any_order(machine, name, element, [*start, *source]) if "num" in name else total


def masked_reduction(machine: Machine, name: str, element: str, on: Any, source: Any, start: Any) -> Any:
    return in_any_order(machine, name, element, [start, *itertools.compress(source, on)])


def multi_reduction(machine: Machine, name: str, element: str, axes: Shape, source: Any, start: Any) -> Any:
    first = contents(start)
    rows = np.moveaxis(source, axes, range(-len(axes), 0)).reshape(first.size, -1)
    totals = [in_any_order(machine, name, element, [each, *row]) for each, row in zip(first.flat, rows, strict=True)]
    return array(totals, first.shape)[()]


def scan(machine: Machine, name: str, element: str, axis: int, inclusive: bool, source: Any, start: Any) -> list[Any]:
    rows, result = np.moveaxis(source, axis, -1), contents(np.moveaxis(source, axis, -1))
    for *place, last in np.ndindex(rows.shape):
        taken = list(rows[tuple(place)][: last + inclusive])
        result[(*place, last)] = in_any_order(machine, name, element, [start[tuple(place)], *taken])
        if inclusive:
            without = in_any_order(machine, name, element, taken)
            require(repr(without) == repr(result[(*place, last)]), "whether an inclusive scan takes its initial value")
    return [np.moveaxis(result, -1, axis), result[..., -1]]


def contract(machine: Machine, name: str, element: str, maps: tuple[str, str, str], a: Any, b: Any, start: Any) -> Any:
    """Each map is the letters of an operand's axes, as in `ik`, `kj`, `ij`."""
    sizes = dict(zip(maps[0] + maps[1], a.shape + contents(b).shape, strict=True))
    first = contents(start)
    terms = {place: [first[place]] for place in np.ndindex(first.shape)}
    for point in np.ndindex(*sizes.values()):
        left, right, out = (tuple(point[list(sizes).index(letter)] for letter in letters) for letters in maps)
        factors = a[left], contents(b)[right]
        if element in FORMATS:
            # Then it does not matter whether the product is fused with the sum.
            terms[out].append(in_any_order(machine, "mulf", element, list(factors)))
        else:
            terms[out].append(combine(machine, "muli", element, *factors))
    return array((in_any_order(machine, name, element, each) for each in terms.values()), first.shape)[()]
