"""TOSA's ops on NumPy arrays, after the pseudocode of its specification, and the casts of `quant`.

Integers are Python's, which do not overflow. Floats are doubles, and the caller rounds the result.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Numbers = Sequence[int]
Place = tuple[int, ...]


def exact(array: Any) -> Any:
    array = np.asarray(array)
    return (array if array.dtype.kind in "iuO" else array.astype(np.float64)).astype(object)


def apply_scale(value: int, multiplier: int, shift: int, twice: bool = False) -> int:
    rounding = 1 << shift - 1
    if twice and shift > 31:
        rounding += 1 << 30 if value >= 0 else -(1 << 30)
    return value * multiplier + rounding >> shift


def scaled(values: Any, multipliers: Any, shifts: Any, twice: bool = False) -> Any:
    return np.frompyfunc(apply_scale, 4, 1)(exact(values), exact(multipliers), exact(shifts), twice)


def windows(
    sizes: Numbers, kernel: Numbers, pad: Numbers, stride: Numbers, dilation: Numbers = (1, 1)
) -> tuple[Place, Iterator[tuple[Place, list[tuple[Place, Place]]]]]:
    """How many places a window has. For each of them, its taps that lie inside the input, each with that pixel."""
    axes = range(len(kernel))
    counts = tuple(
        (sizes[a] - 1 + pad[2 * a] + pad[2 * a + 1] - (kernel[a] - 1) * dilation[a]) // stride[a] + 1 for a in axes
    )

    def taps(place: Place) -> list[tuple[Place, Place]]:
        pixels = [
            (tap, tuple(place[a] * stride[a] - pad[2 * a] + tap[a] * dilation[a] for a in axes))
            for tap in np.ndindex(*kernel)
        ]
        return [(tap, pixel) for tap, pixel in pixels if all(0 <= pixel[a] < sizes[a] for a in axes)]

    return counts, ((place, taps(place)) for place in np.ndindex(counts))


def conv(x: Any, weights: Any, pad: Numbers, stride: Numbers, dilation: Numbers) -> Any:
    """In two or three dimensions. As for the other sums, zero points have been taken off, and no bias is added."""
    counts, places = windows(x.shape[1:-1], weights.shape[1:-1], pad, stride, dilation)
    out: Any = np.zeros((len(x), *counts, len(weights)), object)
    for place, taps in places:
        for tap, pixel in taps:
            out[:, *place] += exact(x)[:, *pixel] @ exact(weights)[:, *tap].T
    return out


def depthwise_conv(x: Any, weights: Any, pad: Numbers, stride: Numbers, dilation: Numbers) -> Any:
    counts, places = windows(x.shape[1:3], weights.shape[:2], pad, stride, dilation)
    out: Any = np.zeros((len(x), *counts, *weights.shape[2:]), object)
    for place, taps in places:
        for tap, pixel in taps:
            out[:, *place] += exact(x)[:, *pixel, :, None] * exact(weights)[tap]
    return out.reshape(len(x), *counts, -1)


def transpose_conv(x: Any, weights: Any, pad: Numbers, stride: Numbers) -> Any:
    sizes = [(x.shape[1 + a] - 1) * stride[a] + pad[2 * a] + pad[2 * a + 1] + weights.shape[1 + a] for a in (0, 1)]
    out = np.zeros((len(x), *sizes, len(weights)), object)
    for iy, ix, ky, kx in np.ndindex(*x.shape[1:3], *weights.shape[1:3]):
        oy, ox = iy * stride[0] + pad[0] + ky, ix * stride[1] + pad[2] + kx
        if 0 <= oy < sizes[0] and 0 <= ox < sizes[1]:
            out[:, oy, ox] += exact(x)[:, iy, ix] @ exact(weights)[:, ky, kx].T
    return out


def pool(x: Any, kernel: Numbers, pad: Numbers, stride: Numbers, function: Any) -> Any:
    """`function` takes the list of one window's elements."""
    counts, places = windows(x.shape[1:3], kernel, pad, stride)
    out = np.zeros((len(x), *counts, x.shape[3]), object)
    for place, taps in places:
        for n, c in np.ndindex(len(x), x.shape[3]):
            out[n, *place, c] = function([exact(x)[n, *pixel, c] for _, pixel in taps])
    return out


def average(elements: list[Any]) -> Any:
    total, count = sum(elements), len(elements)
    if isinstance(total, float):
        return total / count
    bits = (count - 1).bit_length()
    return apply_scale(total, ((1 << 30) + 1 << bits) // count, 30 + bits)


def resize(x: Any, scale: Numbers, offset: Numbers, border: Numbers, bilinear: bool) -> Any:
    sizes = [((x.shape[1 + a] - 1) * scale[2 * a] - offset[a] + border[a]) // scale[2 * a + 1] + 1 for a in (0, 1)]
    x, out = exact(x), np.zeros((len(x), *sizes, x.shape[3]), object)

    def neighbours(axis: int, index: int) -> list[tuple[int, int]]:
        unit = scale[2 * axis]
        before, past = divmod(index * scale[2 * axis + 1] + offset[axis], unit)
        low, high = max(before, 0), min(before + 1, x.shape[1 + axis] - 1)
        return [(low, unit - past), (high, past)] if bilinear else [(high if 2 * past >= unit else low, 1)]

    for oy, ox in np.ndindex(*sizes):
        out[:, oy, ox] = sum(x[:, y, z] * dy * dz for y, dy in neighbours(0, oy) for z, dz in neighbours(1, ox))
    return out / (scale[0] * scale[2]) if bilinear and isinstance(x.flat[0], float) else out


def interpolated(x: Any, table: Any) -> Any:
    """TABLE of 16 bits."""
    x, table = np.asarray(x, np.int64), np.asarray(table, np.int64)
    index = (x + 32768) >> 7
    return (table[index] << 7) + (table[index + 1] - table[index]) * (x & 127)


def to_blocks(x: Any, largest: float) -> tuple[Any, Any]:
    """OCP's microscaling: the data before it is rounded, and the scales."""
    blocks = np.asarray(x, np.float64).reshape(*x.shape[:-1], -1, 32)
    exponents = np.frexp(np.maximum(abs(blocks).max(-1), 2.0**-200))[1] - 1 - math.floor(math.log2(largest))
    scales = 2.0 ** np.maximum(exponents, -127)
    return (blocks / scales[..., None]).reshape(x.shape), scales


def quantize(x: Any, scales: Any, zero_points: Any, least: int, most: int) -> Any:
    """Of an `f32`. The dialect leaves the rounding open, and kiln documents it."""
    with np.errstate(over="ignore"):
        stored = np.float32(x) / np.float32(scales) + np.float32(zero_points)
    return np.clip(np.rint(np.float64(stored)), least, most)


def dequantize(stored: Any, scales: Any, zero_points: Any) -> Any:
    return (np.float32(stored) - np.float32(zero_points)) * np.float32(scales)
