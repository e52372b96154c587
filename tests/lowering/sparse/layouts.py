"""Between a NumPy array and the buffers of a sparse tensor, given only what the manifest says of its levels."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

Level = dict[str, Any]
Entry = tuple[tuple[int, ...], Any]
# By role and level. Values have no level.
Buffers = dict[tuple[str, int | None], Any]


def size(level: Level, shape: tuple[int, ...]) -> int:
    return int(level["modulus"] or shape[level["dimension"]] // level["divisor"])


def coordinate(level: Level, place: tuple[int, ...]) -> int:
    whole = place[level["dimension"]] // level["divisor"]
    return int(whole % level["modulus"] if level["modulus"] else whole)


def stored(level: Level) -> int:
    """The N of `structured[N, M]`, and else 0."""
    return int(level["format"][11:].partition(",")[0]) if "[" in level["format"] else 0


def pack(array: Any, levels: list[Level], random: Random) -> Buffers:
    """Unordered levels are shuffled, and the intervals of a loose one are too."""
    places = [tuple(place) for place in np.argwhere(array)]
    entries = sorted((tuple(coordinate(level, place) for level in levels), array[place]) for place in places)
    batches = tuple(size(level, array.shape) for level in levels if level["format"] == "batch")
    rows = [
        pack_batch([entry for entry in entries if entry[0][: len(batch)] == batch], levels, array.shape, random)
        for batch in np.ndindex(batches)
    ]
    longest = {key: max(len(row[key]) for row in rows) for key in rows[0]}
    return {
        key: np.array([row[key] + [0] * (length - len(row[key])) for row in rows]).reshape(*batches, length)
        for key, length in longest.items()
    }


def pack_batch(entries: list[Entry], levels: list[Level], shape: tuple[int, ...], random: Random) -> Buffers:
    buffers: Buffers = {}
    parents = [entries]
    for number, level in enumerate(levels):
        if level["format"] == "batch":
            continue
        groups = [children(parent, number, level, shape, random) for parent in parents]
        order = list(range(len(groups)))
        if level["format"] == "loose_compressed":
            random.shuffle(order)
        ends = dict(zip(order, np.cumsum([len(groups[parent]) for parent in order]), strict=True))
        if level["format"] == "compressed":
            buffers["positions", number] = [0, *ends.values()]
        elif level["format"] == "loose_compressed":
            buffers["positions", number] = [ends[n] - back for n, own in enumerate(groups) for back in (len(own), 0)]
        flat = [child for parent in order for child in groups[parent]]
        buffers["coordinates", number] = [key for key, _ in flat]
        parents = [own for _, own in flat]
    buffers["values", None] = [own[0][1] if own else 0 for own in parents]
    return buffers


def children(
    entries: list[Entry], number: int, level: Level, shape: tuple[int, ...], random: Random
) -> list[tuple[int, list[Entry]]]:
    """The coordinates that a level stores below one position, each with its entries."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry[0][number]].append(entry)
    for key in range(size(level, shape)):
        if level["format"] == "dense" or len(groups) < stored(level):
            groups.setdefault(key, [])
    found = sorted(groups.items())
    if "nonunique" in level["properties"]:
        found = [(key, [entry]) for key, own in found for entry in own]
    return random.sample(found, len(found)) if "nonordered" in level["properties"] else found


def unpack(buffers: Buffers, levels: list[Level], shape: tuple[int, ...]) -> Any:
    """Also checks that no element is stored twice, and the order of a tensor whose levels are all ordered."""
    array, seen = np.zeros(shape, buffers["values", None].dtype), []
    for batch in np.ndindex(buffers["values", None].shape[:-1]):
        row = {key: buffer[batch] for key, buffer in buffers.items()}
        for coordinates, value in visit(row, levels, shape, batch, 0):
            place = [0] * len(shape)
            for level, own in zip(levels, coordinates, strict=True):
                place[level["dimension"]] += own * level["divisor"]
            array[tuple(place)] = value
            seen.append(coordinates)
    assert len(set(seen)) == len(seen)
    assert seen == sorted(seen) or any("nonordered" in level["properties"] for level in levels)
    return array


def visit(
    buffers: Buffers, levels: list[Level], shape: tuple[int, ...], above: tuple[int, ...], position: int
) -> Iterator[Entry]:
    number = len(above)
    if number == len(levels):
        yield above, buffers["values", None][position]
        return
    level = levels[number]
    if level["format"].endswith("compressed"):
        first = position * (2 if level["format"] == "loose_compressed" else 1)
        start, end = map(int, buffers["positions", number][first : first + 2])
    else:
        count = size(level, shape) if level["format"] == "dense" else stored(level) or 1
        start, end = position * count, (position + 1) * count
    for child in range(start, end):
        own = child - start if level["format"] == "dense" else int(buffers["coordinates", number][child])
        yield from visit(buffers, levels, shape, (*above, own), child)
