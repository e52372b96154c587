"""Ops that move whole slices or tiles of a tensor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir import Shape
from .machine import Machine, contents, require
from .shaped import Mixed, filled


def slices(shape: Shape, axes: Shape, coordinates: Any) -> list[tuple[slice, ...]]:
    """The slice that each row of coordinates selects."""
    result = []
    for row in coordinates.reshape(-1, len(axes)):
        starts = dict(zip(axes, row, strict=True))
        require(all(at is not None and 0 <= at < shape[axis] for axis, at in starts.items()), "out of bounds")
        result.append(tuple(slice(starts[a], starts[a] + 1) if a in axes else slice(None) for a in range(len(shape))))
    return result


def gather(machine: Machine, axes: Shape, shape: Shape, source: Any, coordinates: Any) -> Any:
    return np.stack([source[each] for each in slices(source.shape, axes, coordinates)]).reshape(shape)


def scatter(machine: Machine, axes: Shape, source: Any, target: Any, coordinates: Any) -> Any:
    result, places = contents(target), slices(target.shape, axes, coordinates)
    require(len(set(map(str, places))) == len(places), "coordinates that are not unique")
    for place, part in zip(places, source.reshape(len(places), -1), strict=True):
        result[place] = part.reshape(result[place].shape)
    return result


@dataclass(frozen=True)
class Tiling:
    """A tiled axis is split in two. Then the outer axes are put in `order`, and the inner ones follow."""

    shape: Shape
    axes: Shape
    order: Shape
    tiles: Shape

    @property
    def split(self) -> Shape:
        tiles = [dict(zip(self.axes, self.tiles, strict=True)).get(axis, 1) for axis in range(len(self.shape))]
        return tuple(part for size, tile in zip(self.shape, tiles, strict=True) for part in (-(-size // tile), tile))

    @property
    def padded(self) -> Shape:
        return tuple(outer * inner for outer, inner in zip(self.split[::2], self.split[1::2], strict=True))

    @property
    def moves(self) -> list[int]:
        """Of the split axes. The inner one of an axis that is not tiled has the size 1, and comes last."""
        inner = [*self.axes, *(axis for axis in range(len(self.shape)) if axis not in self.axes)]
        return [2 * axis for axis in self.order] + [2 * axis + 1 for axis in inner]

    @property
    def packed(self) -> Shape:
        return tuple(self.split[axis] for axis in self.moves)[: len(self.shape) + len(self.axes)]


def pack(machine: Machine, tiling: Tiling, tiles: Mixed, source: Any, *rest: Any) -> Any:
    """`rest` is the padding if there is one, the dynamic tiles, and the destination."""
    padding, dynamic = rest[: -1 - tiles.count(None)], rest[-1 - tiles.count(None) : -1]
    require(filled(tiles, dynamic) == tiling.tiles, "tiles that are not the destination's")
    require(padding or tiling.padded == source.shape, "a partial tile without padding")
    whole = np.full(tiling.padded, padding[0] if padding else None, object)
    whole[tuple(map(slice, source.shape))] = source
    return whole.reshape(tiling.split).transpose(tiling.moves).reshape(tiling.packed)


def unpack(machine: Machine, tiling: Tiling, tiles: Mixed, source: Any, *rest: Any) -> Any:
    require(filled(tiles, rest) == tiling.tiles, "tiles that are not the source's")
    split = source.reshape([tiling.split[axis] for axis in tiling.moves]).transpose(np.argsort(tiling.moves))
    return split.reshape(tiling.padded)[tuple(map(slice, tiling.shape))]
