"""The number formats: their ranges, their rounding and their bits."""

import math
from dataclasses import dataclass
from fractions import Fraction

from .machine import require

# The bits of the exponent and of the fraction.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
SCALE, NIBBLE = "f8E8M0FNU", "f4E2M1FN"
# In these names, FN is for no infinities, and UZ for a NaN in place of -0. Below 8 bits there is no NaN either.
SMALL = ["f8E5M2", "f8E4M3", "f8E3M4", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ"]
SMALL += ["f6E2M3FN", "f6E3M2FN", NIBBLE]
FORMATS |= {name: (int(name[3]), int(name[5])) for name in [*SMALL, SCALE]}


@dataclass(frozen=True)
class Near:
    """A float of which only this much is promised."""

    value: float
    error: float


@dataclass(frozen=True)
class Complex:
    re: float | Near
    im: float | Near


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def unsigned(value: int, bits: int) -> int:
    return value % (1 << bits)


def width(element: str) -> int:
    """The bits of any type but `index` and `complex`."""
    return sum(FORMATS[element]) + (element != SCALE) if element in FORMATS else int(element[1:])


def part(element: str) -> str:
    """`f32` for `complex<f32>`."""
    return element.removeprefix("complex<").removesuffix(">")


def bias(element: str) -> int:
    return 11 if "B11" in element else (1 << FORMATS[element][0] - 1) - 1 + element.endswith("UZ")


def smallest_normal(element: str) -> float:
    return math.ldexp(1, 1 - bias(element))


def largest(element: str) -> float:
    highest = (1 << FORMATS[element][0]) - 1 - ("FN" not in element) - bias(element)
    return math.ldexp(2 - epsilon(element) * (2 if element == "f8E4M3FN" else 1), highest)


def too_large(element: str) -> float:
    """What a positive number past the largest becomes."""
    return math.inf if "FN" not in element else math.nan if width(element) == 8 else largest(element)


def epsilon(element: str) -> float:
    return math.ldexp(1, -FORMATS[element][1])


def nearest(number: float | Fraction, element: str) -> float:
    """Rounds to nearest, ties to even."""
    if element == SCALE:
        return nearest_scale(float(number))
    if isinstance(number, float) and not math.isfinite(number):
        require(width(element) >= 8 or math.isinf(number), "the format has no NaN")
        return number if math.isnan(number) else math.copysign(too_large(element), number)
    if number == 0:
        return 0.0 if element.endswith("UZ") else float(number)
    size = abs(Fraction(number))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - bias(element)) - FORMATS[element][1])
    rounded = round(size / unit) * unit
    is_negative = number < 0 and bool(rounded or not element.endswith("UZ"))
    return (too_large(element) if rounded > largest(element) else float(rounded)) * (-1 if is_negative else 1)


def nearest_scale(number: float) -> float:
    if math.isnan(number):
        return number
    require(2.0**-126 <= number <= 2.0**127, "a scale has no sign, zero or infinity")
    fraction, exponent = math.frexp(number)
    require(fraction != 0.75, "without a fraction, neither neighbour is even")
    return math.ldexp(1, exponent - (fraction < 0.75))


def decode(bits: int, element: str) -> float:
    bits = unsigned(bits, width(element))
    if element == SCALE:
        return math.nan if bits == 255 else math.ldexp(1, bits - 127)
    exponent_bits, fraction_bits = FORMATS[element]
    sign = -1.0 if bits >> exponent_bits + fraction_bits else 1.0
    exponent, fraction = unsigned(bits >> fraction_bits, exponent_bits), unsigned(bits, fraction_bits)
    if exponent == 2**exponent_bits - 1 and "FN" not in element:
        return math.nan if fraction else sign * math.inf
    whole = fraction + (1 << fraction_bits if exponent else 0)
    size = math.ldexp(whole, max(exponent, 1) - bias(element) - fraction_bits)
    return math.nan if size > largest(element) or (element.endswith("UZ") and sign < 0 and not size) else sign * size


def encode(number: float, element: str) -> int:
    """The bits of a number that the format holds. A NaN is the quiet one."""
    if element == SCALE:
        return 255 if math.isnan(number) else math.frexp(number)[1] + 126
    exponent_bits, fraction_bits = FORMATS[element]
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    if math.isnan(number) and "FN" in element:
        return 0x80 if element.endswith("UZ") else 0x7F
    if math.isnan(number):
        return infinity | 1 << fraction_bits - 1
    sign = (math.copysign(1, number) < 0) << exponent_bits + fraction_bits
    if math.isinf(number):
        return sign | infinity
    exponent = math.frexp(max(abs(number), smallest_normal(element)))[1] - 1
    whole = int(math.ldexp(abs(number), fraction_bits - exponent))
    return sign | (exponent + bias(element) - 1 << fraction_bits) + whole
