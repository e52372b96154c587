"""Shapes, slices and groupings of axes, for the ops of vectors, tensors and memrefs alike."""

import math
from dataclasses import dataclass

from ..ir import INDEX, Shape, Value, listed
from ..reference.shaped import Mixed
from .builder import Builder


def mixed(g: Builder, numbers: Shape, dynamic: float) -> list[int | Value]:
    return [g.index(number, number) if g.chance(dynamic) else number for number in numbers]


def static(numbers: list[int | Value]) -> Mixed:
    return tuple(number if isinstance(number, int) else None for number in numbers)


def place(g: Builder, shape: Shape) -> list[Value]:
    return [g.index(0, size - 1) for size in shape]


def permutation(g: Builder, rank: int) -> Shape:
    return tuple(g.random.sample(range(rank), rank))


def factors(g: Builder, count: int, rank: int) -> Shape:
    shape: list[int] = []
    for _ in range(rank - 1):
        rest = count // math.prod(shape)
        shape.append(g.choice([size for size in range(1, rest + 1) if rest % size == 0]))
    return (*shape, count // math.prod(shape))


def groups(counts: list[int]) -> list[list[int]]:
    """[[0, 1], [2]] for two axes and then one."""
    return [list(range(sum(counts[:at]), sum(counts[: at + 1]))) for at in range(len(counts))]


def dimensions(axes: list[str] | Shape, rank: int) -> str:
    results = (f"d{axis}" if isinstance(axis, int) else axis for axis in axes)
    return f"affine_map<({listed(f'd{axis}' for axis in range(rank))}) -> ({listed(results)})>"


@dataclass
class Slice:
    offsets: list[int | Value]
    sizes: Shape
    strides: list[int | Value]
    # The axes that the slice's own type has.
    kept: list[int]

    def __str__(self) -> str:
        return f"[{listed(self.offsets)}] [{listed(self.sizes)}] [{listed(self.strides)}]"

    @property
    def numbers(self) -> Mixed:
        return static([*self.offsets, *self.sizes, *self.strides])

    @property
    def shape(self) -> Shape:
        return tuple(self.sizes[axis] for axis in self.kept)


def window(g: Builder, shape: Shape, odd_strides: Shape = ()) -> Slice:
    strides = tuple(g.choice([1, 1, 2, 3, *odd_strides]) for _ in shape)
    most = [(size - 1) // (abs(stride) or 1) + 1 for size, stride in zip(shape, strides, strict=True)]
    sizes = tuple(g.choice([limit, g.random.randint(1, limit)]) for limit in most)
    reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    room = [(max(0, -reach), whole - 1 - max(0, reach)) for whole, reach in zip(shape, reaches, strict=True)]
    offsets = [g.index(*bounds) if g.chance(0.3) else g.random.randint(*bounds) for bounds in room]
    # Dropping all axes of size 1 or none leaves no doubt about which were dropped.
    kept = [axis for axis, size in enumerate(sizes) if size > 1] if g.chance(0.5) else []
    steps = [g.given(INDEX, stride) if g.chance(0.15) else stride for stride in strides]
    return Slice(offsets, sizes, steps, kept or list(range(len(shape))))
