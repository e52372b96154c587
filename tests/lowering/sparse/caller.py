"""Calls a function of a shared object on NumPy arrays, knowing only its manifest.

The object has a C interface and the allocator of allocator.c. Its arguments must stay as they are, and once its
results are freed nothing may be left.
"""

import ctypes
import re
from pathlib import Path
from random import Random
from typing import Any

import layouts
import numpy as np

DTYPES = {"index": "i8", "i8": "u1", "i16": "u2", "i32": "i4", "i64": "i8", "f32": "f4", "f64": "f8"}


def memref(spelt: str) -> tuple[int, str]:
    """The rank and the dtype."""
    found = re.match(r"memref<((?:[\d?]+x)*)(\w+)", spelt)
    assert found, spelt
    return found[1].count("x"), DTYPES[found[2]]


def flatten(function: dict[str, Any], arrays: list[Any]) -> list[Any]:
    """An array or a number for each of the function's own arguments."""
    sparse = {tensor["position"]: tensor for tensor in function.get("sparse_tensors", []) if not tensor["is_result"]}
    flat: list[Any] = []
    for position, array in enumerate(arrays):
        if position not in sparse:
            flat.append(array)
            continue
        buffers = layouts.pack(array, sparse[position]["levels"], Random(position))
        for part in sparse[position]["parts"]:
            assert part["index"] == len(flat)
            if part["role"] == "size":
                flat.append(array.shape[part["of"][0]])
            else:
                turns = np.stack([buffers[part["role"], level] for level in part["of"] or [None]], axis=-1)
                flat.append(turns.reshape(*turns.shape[:-2], turns.shape[-2] * turns.shape[-1]))
    return flat


def gather(function: dict[str, Any], flat: list[Any]) -> list[Any]:
    """An array for each result of the source."""
    results = dict(enumerate(flat))
    for tensor in (tensor for tensor in function.get("sparse_tensors", []) if tensor["is_result"]):
        parts = [(part["role"], part["of"] or [None], results.pop(part["index"])) for part in tensor["parts"]]
        buffers = {
            (role, level): buffer[..., turn :: len(of)]
            for role, of, buffer in parts
            for turn, level in enumerate(of)
            if role != "size"
        }
        shape = tuple(size for role, _, size in parts if role == "size")
        results[tensor["parts"][0]["index"]] = layouts.unpack(buffers, tensor["levels"], shape)
    return [results[index] for index in sorted(results)]


def call(allocator: Path, library: Path, function: dict[str, Any], arrays: list[Any]) -> list[Any]:
    """The function takes tensors and indices, and returns two or more tensors or a sparse one."""
    heap = ctypes.CDLL(str(allocator), ctypes.RTLD_GLOBAL)
    given, held = [], []
    for spelt, argument in zip(function["arguments"], flatten(function, arrays), strict=True):
        if spelt == "index":
            given.append(ctypes.c_int64(argument))
            continue
        buffer = np.array(argument, memref(spelt)[1], order="C")
        held.append((buffer, buffer.copy()))
        strides = [int(np.prod(buffer.shape[axis + 1 :])) for axis in range(buffer.ndim)]
        words = [buffer.ctypes.data, buffer.ctypes.data, 0, *buffer.shape, *strides]
        given.append((ctypes.c_int64 * len(words))(*words))  # type: ignore[arg-type]
    lengths = [1 if spelt == "index" else 3 + 2 * memref(spelt)[0] for spelt in function["results"]]
    output = (ctypes.c_int64 * sum(lengths))()
    ctypes.CDLL(str(library))[f"_mlir_ciface_{function['name']}"](output, *given)

    flat, rest = [], iter(output)
    for spelt, length in zip(function["results"], lengths, strict=True):
        words = [next(rest) for _ in range(length)]
        flat.append(words[0] if spelt == "index" else read(words, *memref(spelt)))
        if spelt != "index":
            heap.drop(ctypes.c_void_p(words[0]))
    assert all(np.array_equal(buffer, before) for buffer, before in held), "an argument was written to"
    assert ctypes.c_long.in_dll(heap, "live").value == 0, "memory leaked"
    return gather(function, flat)


def read(descriptor: list[int], rank: int, dtype: str) -> Any:
    shape, strides, width = descriptor[3 : 3 + rank], descriptor[3 + rank :], np.dtype(dtype).itemsize
    places = [descriptor[2] + int(np.dot(place, strides)) for place in np.ndindex(*shape)]
    data = b"".join(ctypes.string_at(descriptor[1] + place * width, width) for place in places)
    return np.frombuffer(data, dtype).reshape(shape)
