"""TOSA's ops as meanings: where they are defined, and how their results fit their types."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import floats
from .lanes import known, lanewise
from .machine import Machine, array, require
from .numbers import FORMATS, signed, unsigned, width
from .specification import apply_scale


def saturated(number: float, element: str) -> int:
    half = 1 << width(element) - 1
    return round(max(-half, min(half - 1, number)))


def cast(machine: Machine, source: str, element: str, a: Any) -> Any:
    if element == "i1":
        require(source not in FORMATS or not math.isnan(floats.kept(machine, source, a)), "a NaN has no truth")
        return -(a != 0)
    if source == "i1":
        return float(-a) if element in FORMATS else -a
    if element in FORMATS:
        return floats.convert(machine, "truncf" if source in FORMATS else "sitofp", source, element, a)
    if source in FORMATS:
        require(not math.isnan(a), "a NaN has no integer")
        return saturated(a, element)
    return signed(a, width(element))


def scale(machine: Machine, element: str, twice: bool, a: int, multiplier: int, shift: int, *zeros: int) -> int:
    value = a - zeros[0]
    require(multiplier >= 0 and 2 <= shift <= 62, "a scale out of range")
    require(-(1 << shift - 1) <= value < 1 << shift - 1, "a value too large for its shift")
    result = apply_scale(value, multiplier, shift, twice) + zeros[1]
    require(result == signed(result, max(32, width(element))), "the sum overflows")
    return saturated(result, element)


def rescale(machine: Machine, element: str, twice: bool, *operands: Any) -> Any:
    """Multipliers and shifts run along the last axis, or are one for all."""
    return lanewise(machine, scale, (element, twice), *operands)


def on_arrays(machine: Machine, function: Callable[..., Any], element: str, as_unsigned: str, *operands: Any) -> Any:
    """`function` must be exact in `element`. Integers of the type `as_unsigned` are read as unsigned."""
    for operand in operands:
        known(operand.flat)
    if as_unsigned:
        operands = tuple(operand % (1 << width(as_unsigned)) for operand in operands)
    result = np.asarray(function(*operands), object)
    require(result.size, "TOSA has no empty tensors")
    if element in FORMATS:
        everything = (number for each in (*operands, result) for number in each.flat)
        require(not machine.platform.vulkan or all(everything), "lavapipe loses the sign of a zero")
        rounded = [floats.rounded(machine, element, float(number)) for number in result.flat]
        require(np.array_equal(rounded, result.astype(float).ravel(), equal_nan=True), "the rounding would show")
        return array(rounded, result.shape)
    fit = unsigned if element in (as_unsigned, "i1") else signed
    require(all(number == fit(int(number), width(element)) for number in result.flat), "an integer overflows")
    return array((signed(int(number), width(element)) for number in result.flat), result.shape)
