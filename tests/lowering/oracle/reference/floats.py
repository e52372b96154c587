"""Float ops of `arith` and `math` whose results IEEE 754 fixes, and casts to and from floats."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from .integers import ORDERS
from .machine import Machine, require
from .numbers import FORMATS, SCALE, decode, encode, largest, nearest, signed, smallest_normal, unsigned, width

PREDICATES = ["false", "true", "ord", "uno", *(nan + order for nan in "ou" for order in ORDERS)]

# A double has more than twice the digits of the other formats, so rounding through it changes none of these.
IN_DOUBLE: dict[str, Callable[..., Any]] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "negf": np.negative,
    "absf": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": lambda a: np.copysign(np.floor(abs(a)) + (np.fmod(abs(a), 1) >= 0.5), a),
    "copysign": np.copysign,
}


def kept(machine: Machine, element: str, number: float) -> float:
    """Vulkan may take a subnormal for zero. Those of `f16` are normal in the `f32` that computes them."""
    if machine.platform.vulkan:
        require(not 0 < abs(number) < smallest_normal("f64" if element == "f64" else "f32"), "a subnormal on Vulkan")
    return number


def rounded(machine: Machine, element: str, number: float | Fraction) -> float:
    result = nearest(number, element)
    # A device may flush before it rounds, so what rounds up to the smallest normal is no safer.
    kept(machine, element, result if math.isinf(result) else float(number))
    return result


def arithmetic(machine: Machine, name: str, element: str, *operands: float) -> float:
    for operand in operands:
        kept(machine, element, operand)
    if name.startswith(("min", "max")):
        require_plain_choice(machine, *operands)
        return extreme(name, *operands)
    if machine.platform.vulkan and name in ("addf", "subf", "mulf", "divf", "remf", "fma") and 0 in operands:
        require_plain_zero(name, operands)
    if name == "fma":
        return fused(machine, element, *operands)
    require(name != "copysign" or not math.isnan(operands[1]), "the sign of a NaN")
    with np.errstate(all="ignore"):
        return rounded(machine, element, float(IN_DOUBLE[name](*operands)))


def require_plain_zero(name: str, operands: tuple[float, ...]) -> None:
    """Where it can see that an operand is zero, lavapipe (Mesa 22.3) takes 0 * x and 0 / x for 0, 0 + x for x, 0 - x
    for -x and x / 0 for anything, even under SignedZeroInfNanPreserve."""
    if name in ("addf", "subf"):
        require(any(operands), "lavapipe loses the sign of a zero")
    else:
        is_plain = all(math.isfinite(x) and math.copysign(1, x) > 0 for x in operands)
        require(is_plain and (name in ("mulf", "fma") or operands[1]), "lavapipe loses a NaN or the sign of a zero")


def require_plain_choice(machine: Machine, *numbers: Any) -> None:
    """Lavapipe (Mesa 22.3) makes a product of a choice between the constants 0 and -1, or -0 and 1."""
    spelt = {repr(number) for number in numbers}
    require(not machine.platform.vulkan or spelt not in ({"0.0", "-1.0"}, {"-0.0", "1.0"}), "lavapipe loses a sign")


def extreme(name: str, a: float, b: float) -> float:
    if math.isnan(a) or math.isnan(b):
        return math.nan if "num" not in name else b if math.isnan(a) else a
    require("num" not in name or a != b or math.copysign(1, a) == math.copysign(1, b), "either zero")
    return (min if name.startswith("min") else max)(a, b, key=lambda x: (x, math.copysign(1, x)))


def fused(machine: Machine, element: str, a: float, b: float, c: float) -> float:
    require(all(map(math.isfinite, (a, b, c, a * b))), "not modelled: fma of what is not finite")
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    once = rounded(machine, element, exact or a * b + c)
    if machine.platform.vulkan:
        require(rounded(machine, element, Fraction(a) * Fraction(b)) == Fraction(a) * Fraction(b), "may round twice")
    return once


def compare(machine: Machine, predicate: str, element: str, a: float, b: float) -> int:
    unordered = math.isnan(kept(machine, element, a)) | math.isnan(kept(machine, element, b))
    plain = {"false": False, "true": True, "ord": not unordered, "uno": unordered}
    if predicate in plain:
        return -plain[predicate]
    return -int(predicate[0] == "u" if unordered else ORDERS[predicate[1:]](a, b))


def convert(machine: Machine, name: str, source: str, element: str, a: Any) -> Any:
    if name in ("sitofp", "uitofp"):
        return nearest(Fraction(a if name == "sitofp" else unsigned(a, width(source))), element)
    kept(machine, source, a)
    if name in ("extf", "truncf"):
        result = rounded(machine, element, a)
        require(name == "truncf" or result == a or math.isnan(a), "an extension that cannot be exact")
        return result
    require(math.isfinite(a), "no integer is near")
    require(int(a) == (signed if name == "fptosi" else unsigned)(int(a), width(element)), "out of the integer's range")
    return signed(int(a), width(element))


def directed(machine: Machine, mode: str, source: str, element: str, a: float) -> float:
    """`truncf` with a rounding mode: the nearest float, or its neighbour on the other side of `a`."""
    near: float = convert(machine, "truncf", source, element, a)
    require("FN" not in element or abs(a) <= largest(element), "not modelled: past the largest, without an infinity")
    if near == a or math.isnan(a) or mode == "to_nearest_even":
        return near
    size = decode(encode(abs(near), element) + (1 if abs(near) < abs(a) else -1), element)
    other = nearest(math.copysign(size, a), element)
    if mode == "to_nearest_away":
        return max(near, other, key=abs) if near + other == 2 * a else near
    chosen = min(near, other, key=abs) if mode == "toward_zero" else (max if mode == "upward" else min)(near, other)
    return kept(machine, element, chosen)


def scaled(machine: Machine, name: str, source: str, element: str, a: float, scale: float) -> float:
    """`scaling_extf` multiplies in the wide type after it converts, and `scaling_truncf` divides before."""
    if name == "extf":
        return arithmetic(machine, "mulf", element, a, convert(machine, "extf", SCALE, element, scale))
    quotient = arithmetic(machine, "divf", source, a, convert(machine, "extf", SCALE, source, scale))
    return rounded(machine, element, quotient)


def to_bits(element: str, a: Any) -> int:
    if element not in FORMATS:
        return unsigned(a, width(element))
    require(not math.isnan(a), "the bits of a NaN")
    return encode(a, element)


def from_bits(element: str, bits: int) -> Any:
    if element not in FORMATS:
        return signed(bits, width(element))
    number, quiet = decode(bits, element), FORMATS[element][1] - 1
    # `minnumf` and others may treat a signalling NaN in two ways.
    require(not math.isnan(number) or quiet < 0 or bits >> quiet & 1, "a signalling NaN")
    return number


def bitcast(machine: Machine, source: str, element: str, a: Any) -> Any:
    return from_bits(element, to_bits(source, a))
