"""Numbers for constants and inputs, with a taste for the edges."""

import math
from random import Random
from typing import Any

from ..ir import Type
from ..reference import numbers
from ..reference.numbers import Complex

SPECIAL = [0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -0.5, 1.5, 2.5, math.inf, -math.inf, math.nan]


def integer(random: Random, bits: int, style: str) -> int:
    if style == "small":
        return numbers.signed(random.randint(-4, 9), bits)
    half = 1 << bits - 1
    if style == "neutral":
        return numbers.signed(random.choice([0, 0, 0, 1, 1, -1, -1, 2, half, half - 1]), bits)
    if style == "edge":
        power = 1 << random.choice([random.randrange(bits), 7, 8, 15, 16, 31, 32])
        near = random.choice([half, half, half, 0, power, -power])
        return numbers.signed(near + random.choice([0, 0, 0, -1, -1, 1, 2]), bits)
    return numbers.signed(random.getrandbits(bits), bits) >> random.choice([0, 0, random.randrange(bits)])


def real(random: Random, element: str, style: str) -> float:
    if style == "small":
        return numbers.nearest(random.randint(-4, 6), element)
    if style == "neutral":
        return numbers.nearest(random.choice([0.0, 0.0, -0.0, 1.0, -1.0, 2.0]), element)
    sign, step = random.choice([1, -1]), numbers.epsilon(element)
    if style == "edge":
        tiny, power = numbers.smallest_normal(element), 2.0 ** random.choice([7, 8, 11, 15, 16, 23, 24, 31, 32, 53, 63])
        ends = [numbers.largest(element), tiny, tiny * step, 1 + step, 0.5 - step / 4, power, power - 0.5, power - 1]
        # Just past half way between two narrower floats, where rounding twice shows.
        ends.append(1 + 2.0 ** -random.choice([8, 11, 24]) + step * random.randrange(2))
        return numbers.nearest(random.choice([random.choice(SPECIAL), sign * random.choice(ends)]), element)
    size = random.choice([random.uniform(0, 8), random.randrange(40) / 4, 2 ** random.uniform(-12, 40)])
    if element in numbers.SMALL and size > numbers.largest(element):
        size = random.uniform(0, numbers.largest(element))
    return numbers.nearest(sign * size, element)


def element(random: Random, ty: Type, index_bits: int, style: str) -> Any:
    if ty.kind == "integer":
        return integer(random, index_bits if ty.element == "index" else numbers.width(ty.element), style)
    if ty.kind == "float":
        return real(random, ty.element, style)
    return Complex(*(real(random, numbers.part(ty.element), style) for _ in range(2)))


def elements(random: Random, ty: Type, index_bits: int, style: str = "") -> tuple[Any, ...]:
    """A style is `small`, `neutral`, `edge` or `any`. Splats are common, since they have folds of their own."""
    styles = [style] if style else random.choice([["small"], ["small"], ["edge"], ["any"], ["edge", "any", "small"]])
    count = math.prod(ty.shape)
    if random.random() < (0.7 if style == "neutral" else 0.2):
        return (element(random, ty, index_bits, random.choice(styles)),) * count
    return tuple(element(random, ty, index_bits, random.choice(styles)) for _ in range(count))
