"""TOSA's casts and rescaling, between its specification's types and `i64`. The dialect allows any pair of them."""

from ..ir import Type, Value, listed, types
from ..reference import tosa
from . import data
from .builder import Builder, Statement

INTEGERS = ["i8", "i16", "i32", "i64"]
ELEMENTS = ["i1", *INTEGERS, "f16", "bf16", "f32"]


def tensor(g: Builder, elements: list[str]) -> Value:
    if g.chance(0.3):
        return g.some("tensor", test=lambda ty: ty.element in elements and not ty.dynamic)
    ty = Type(g.choice(elements), "tensor", g.some("tensor").type.shape)
    splat = data.element(g.random, ty, 64, g.choice(["any", "edge"]))
    return g.given(ty, g.choice(["", splat]), g.choice(["input", "tosa.const"]))


def cast(g: Builder) -> None:
    a = tensor(g, ELEMENTS)
    for _ in range(g.choice([1, 1, 2])):
        ty = a.type.of(g.choice([each for each in ELEMENTS if each != a.type.element]))
        a = g.lanewise(f"tosa.cast {a} : ({a.type}) -> {ty}", ty, tosa.cast, a.type.element, ty.element)


def rescale(g: Builder) -> None:
    a = tensor(g, INTEGERS)
    ty, per_channel, wide = a.type.of(g.choice(INTEGERS)), g.chance(0.3), g.chance(0.7)
    twice, count, bits = wide and g.chance(0.5), ty.shape[-1] if per_channel else 1, 31 if wide else 15
    multipliers = [g.choice([1 << bits - 1, (1 << bits) - 1, g.random.getrandbits(bits)]) for _ in range(count)]
    shifts = [bits + g.choice([-3, 0, 1, 2, 5, 20]) for _ in range(count)]
    numbers = [("i32" if wide else "i16", multipliers), ("i8", shifts)]
    numbers += [(each.element, [g.random.randint(-128, 127) * (each.element == "i8")]) for each in (a.type, ty)]
    operands = [a, *(g.given(Type(name, "tensor", (len(each),)), each, "tosa.const") for name, each in numbers)]
    flags = f"input_unsigned = false, output_unsigned = false, per_channel = {per_channel}, scale32 = {wide}".lower()
    text = f"tosa.rescale {listed(operands)} {{{flags}, rounding_mode = {'DOUBLE' if twice else 'SINGLE'}_ROUND}}"
    g.op(f"{text} : ({types(operands)}) -> {ty}", ty, tosa.rescale, ty.element, twice)


STATEMENTS: list[Statement] = [cast, cast, rescale]
