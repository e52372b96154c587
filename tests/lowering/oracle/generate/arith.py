"""`arith`, `index` and the exact part of `math`, on scalars, vectors and tensors."""

import math

from ..ir import BOOL, INDEX, Type, Value
from ..reference import floats, integers, lanes
from ..reference.machine import require
from ..reference.numbers import FORMATS, NIBBLE, SCALE, SMALL, nearest, width
from .builder import Builder, Statement

INTEGERS = ["i1", "i2", "i3", "i4", "i7", "i8", "i13", "i16", "i24", "i32", "i33", "i48", "i64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
FLOAT_OPS = ["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf", "minnumf", "maxnumf"]
SUMS = ["addi", "subi", "muli", "xori"]
INVERSES = {
    "integer": [
        *[("addi", "subi"), ("subi", "addi"), ("xori", "xori"), ("andi", "ori"), ("ori", "andi"), ("minsi", "maxsi")],
        *[
            pair
            for name in integers.EXACT
            if "div" in name or "rem" in name
            for pair in [("muli", name), (name, "muli")]
        ],
        *[("shli", "shrsi"), ("shli", "shrui"), ("shrsi", "shli"), ("shrui", "shli")],
    ],
    "float": [("addf", "subf"), ("subf", "addf"), ("mulf", "divf"), ("divf", "mulf"), ("minimumf", "maximumf")],
}


def binary(g: Builder, name: str, a: Value, b: Value) -> Value:
    ty = a.type
    if ty.kind == "float":
        return g.lanewise(f"arith.{name} {a}, {b} : {ty}", ty, floats.arithmetic, name, ty.element)
    if ty == INDEX and g.chance(0.5):
        return g.lanewise(f"index.{name[:-1]} {a}, {b}", ty, integers.binary, name, ty.element, "")
    flag = g.choice(["nsw", "nuw"]) if name in ("addi", "subi", "muli", "shli") and g.chance(0.1) else ""
    text = f"arith.{name} {a}, {b}{f' overflow<{flag}>' if flag else ''} : {ty}"
    return g.lanewise(text, ty, integers.binary, name, ty.element, flag)


def second(g: Builder, name: str, ty: Type) -> Value:
    """A right operand that stands a chance of being defined."""
    if name.startswith("sh") and g.chance(0.8):
        bits = g.machine.bits(ty.element)
        return g.given(ty, g.choice([0, 1 % bits, bits - 1, g.random.randrange(bits)]))
    if ty.kind == "integer" and ("div" in name or "rem" in name) and g.chance(0.5):
        divisor = g.choice([1, 2, 3, 4, 7, 8, 1000, -1, -2, -3])
        return g.given(ty, integers.resize(g.machine, False, "i64", ty.element, divisor))
    return g.pick(ty)


def any_binary(g: Builder, ty: Type) -> str:
    return g.choice(FLOAT_OPS if ty.kind == "float" else list(integers.EXACT) + SUMS)


def arithmetic(g: Builder) -> None:
    a = g.some()
    name = any_binary(g, a.type)
    binary(g, name, a, second(g, name, a.type))


def at_the_edge(g: Builder) -> None:
    a = g.given(g.some().type, "edge")
    name = any_binary(g, a.type)
    binary(g, name, a, second(g, name, a.type))


def with_identity(g: Builder) -> None:
    a = g.some()
    operands = [a, g.constant(a.type, "neutral")]
    binary(g, any_binary(g, a.type), *operands[:: g.choice([1, 1, -1])])


def undone(g: Builder) -> None:
    a = g.some()
    there, back = g.choice(INVERSES[a.type.kind])
    b = second(g, back if there == "muli" else there, a.type)
    operands = [binary(g, there, a, b), g.choice([a, b, b, b])]
    binary(g, back, *operands[:: g.choice([1, 1, 1, -1])])


def chained(g: Builder) -> None:
    """Ops with constants, which invite folding the constants together."""
    a = g.some()
    names = [any_binary(g, a.type)] if g.chance(0.5) or a.type.kind == "float" else SUMS
    for _ in range(2):
        a = binary(g, g.choice(names), *[a, g.constant(a.type)][:: g.choice([1, 1, -1])])


def compare(g: Builder, a: Value, b: Value, predicate: str = "") -> Value:
    ty, result = a.type, a.type.of("i1")
    if ty.kind == "float":
        predicate = g.choice(floats.PREDICATES)
        return g.lanewise(f"arith.cmpf {predicate}, {a}, {b} : {ty}", result, floats.compare, predicate, ty.element)
    predicate = predicate or g.choice(integers.PREDICATES)
    text = f"arith.cmpi {predicate}, {a}, {b} : {ty}"
    if ty == INDEX and g.chance(0.6):
        text = f"index.cmp {predicate}({a}, {b})"
    return g.lanewise(text, result, integers.compare, predicate, ty.element)


def comparison(g: Builder) -> None:
    a = g.some()
    compare(g, a, g.pick(a.type))


def against_zero(g: Builder) -> None:
    a = g.some()
    names = ["subf", "addf", "mulf"] if a.type.kind == "float" else ["subi", "subi", "subi", "andi", *SUMS]
    result = binary(g, g.choice(names), a, g.pick(a.type))
    zero = g.constant(a.type, 0.0 if a.type.kind == "float" else 0)
    left, right = [result, zero][:: g.choice([1, 1, -1])]
    compare(g, left, right)


def condition(g: Builder) -> Value:
    """Often one that is in use already."""
    known = g.visible(lambda ty: ty == BOOL)
    if known and g.chance(0.6):
        return g.recent(known)
    a = g.some("")
    return compare(g, a, g.pick(a.type))


def selection(g: Builder) -> None:
    a = g.some()
    b = g.pick(a.type)
    on = condition(g) if g.chance(0.3) else compare(g, a, b) if g.chance(0.5) else g.pick(a.type.of("i1"))
    a, b = g.random.sample([a, b], 2)
    g.lanewise(f"arith.select {on}, {a}, {b} : {on.type}, {a.type}", a.type, lanes.select)


def unary(g: Builder) -> None:
    a = g.some()
    ty = a.type
    if ty.kind == "integer":
        name = g.choice(["absi", "ctlz", "cttz", "ctpop"])
        g.lanewise(f"math.{name} {a} : {ty}", ty, integers.unary, name, ty.element)
        return
    name = g.choice(["negf", "negf", "absf", "floor", "ceil", "trunc", "round", "roundeven", "copysign", "fma"])
    rest = "".join(f", {g.pick(ty)}" for _ in range({"copysign": 1, "fma": 2}.get(name, 0)))
    text = f"{'arith' if name == 'negf' else 'math'}.{name} {a}{rest} : {ty}"
    g.lanewise(text, ty, floats.arithmetic, name, ty.element)


def extended(g: Builder) -> None:
    a, name = g.some(None, "integer"), g.choice(["addui_extended", "mulsi_extended", "mului_extended"])
    high = a.type.of("i1") if name == "addui_extended" else a.type
    text = f"arith.{name} {a}, {g.pick(a.type)} : {a.type}{f', {high}' if name == 'addui_extended' else ''}"
    g.many(text, [a.type, high], lanes.lanewise, integers.extended, (name, a.type.element))


def bitcast(g: Builder, a: Value, element: str) -> Value:
    ty = a.type.of(element)
    return g.lanewise(f"arith.bitcast {a} : {a.type} to {ty}", ty, floats.bitcast, a.type.element, element)


def cast(g: Builder, a: Value, element: str, sign: str = "") -> Value:
    source, ty, sign = a.type.element, a.type.of(element), sign or g.choice("su")
    if source == element:
        return a
    if a.type.kind == ty.kind == "integer":
        if "index" not in (source, element):
            name = "arith.trunci" if width(element) < width(source) else f"arith.ext{sign}i"
        elif not ty.container and g.chance(0.3):
            name = f"index.cast{sign}"
        else:
            name = "arith.index_cast" + "ui" * (sign == "u")
        return g.lanewise(f"{name} {a} : {a.type} to {ty}", ty, integers.resize, sign == "u", source, element)
    if "index" in (source, element):
        return cast(g, cast(g, a, "i32", sign), element, sign)
    if a.type.kind != ty.kind:
        name = f"{sign}itofp" if ty.kind == "float" else f"fpto{sign}i"
    elif width(source) == width(element):
        return cast(g, cast(g, a, "f32"), element)
    else:
        name = "extf" if width(element) > width(source) else "truncf"
    return g.lanewise(f"arith.{name} {a} : {a.type} to {ty}", ty, floats.convert, name, source, element)


def other_element(g: Builder, ty: Type) -> str:
    others = [*INTEGERS, "index"] if ty.kind == "integer" else FLOATS + SMALL * (ty.element in SMALL)
    return g.element() if g.chance(0.4) else g.choice(others)


def conversion(g: Builder) -> None:
    a = g.some()
    element = g.choice([other_element(g, a.type), g.choice(INTEGERS + FLOATS)])
    if a.type.element != "index" and g.chance(0.2):
        bits = width(a.type.element)
        bitcast(g, a, g.choice([each for each in INTEGERS + FLOATS if width(each) == bits]))
    else:
        cast(g, a, element)


def there_and_back(g: Builder) -> None:
    a, sign = g.some(), g.choice(["s", "u", ""])
    there = cast(g, a, other_element(g, a.type), sign)
    cast(g, there, a.type.element if g.chance(0.7) else other_element(g, a.type), sign)


def widened(g: Builder) -> None:
    """An op on two values that were cast alike, which invites doing it before the cast."""
    a, sign = g.some(), g.choice(["s", "u", ""])
    element = other_element(g, a.type)
    x, y = (cast(g, each, element, sign) for each in (a, g.pick(a.type)))
    if g.chance(0.3):
        compare(g, x, g.choice([y, g.constant(x.type)]))
    else:
        cast(g, binary(g, any_binary(g, x.type), x, y), a.type.element)


def tiny_float(g: Builder) -> None:
    """The formats of OCP's microscaling."""
    tiny, like = g.choice([SCALE, NIBBLE]), g.some(g.choice(["", "vector"]), "float")
    bits = like.type.of(f"i{width(tiny)}")
    if g.chance(0.6):
        value = bitcast(g, g.given(bits, g.choice(["neutral", "any"])), tiny)
    else:
        size = [nearest(g.random.randrange(1, 49) / 8, like.type.element) for _ in range(math.prod(like.type.shape))]
        value = cast(g, g.choice([like, g.given(like.type, size)]), tiny)
        bitcast(g, value, bits.element)
    cast(g, value, like.type.element)


def scaling(g: Builder) -> None:
    wide = g.some(g.choice(["", "vector"]), "float", test=lambda ty: ty.element in ("f32", "bf16")).type
    narrow, exponents = wide.of(NIBBLE), g.given(wide.of("i8"), g.choice([127, 126, -128, -126, 100]))
    a, scale = bitcast(g, g.given(wide.of("i4"), "any"), NIBBLE), bitcast(g, exponents, SCALE)
    text = f"arith.scaling_extf {a}, {scale} : {narrow}, {scale.type} to {wide}"
    b = g.choice([g.lanewise(text, wide, floats.scaled, "extf", NIBBLE, wide.element), g.given(wide, "small")])
    text = f"arith.scaling_truncf {b}, {scale} : {wide}, {scale.type} to {narrow}"
    bitcast(g, g.lanewise(text, narrow, floats.scaled, "truncf", wide.element, NIBBLE), "i4")


def rounding(g: Builder) -> None:
    a = g.some(None, "float", test=lambda ty: ty.element in ("f32", "f64"))
    ty = a.type.of(g.choice([each for each in FLOATS * 3 + SMALL if width(each) < width(a.type.element)]))
    mode = g.choice(["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"])
    g.lanewise(f"arith.truncf {a} {mode} : {a.type} to {ty}", ty, floats.directed, mode, a.type.element, ty.element)


def mix(g: Builder, a: Value, b: Value) -> Value:
    """Something of the type of `a` that depends on both."""
    require(a.type.of("") == b.type.of("") and {a.type.kind, b.type.kind} <= {"integer", "float"}, "unlike values")
    names = ["addf", "subf"] if a.type.element in FORMATS else ["addi", "addi", "subi", "xori"]
    return binary(g, g.choice(names), a, cast(g, b, a.type.element))


STATEMENTS: list[Statement] = [arithmetic, arithmetic, at_the_edge, with_identity, undone, chained, comparison]
STATEMENTS += [against_zero, selection, unary, extended, conversion, there_and_back, widened]
FLOAT_STATEMENTS: list[Statement] = [unary, unary, conversion, tiny_float, tiny_float, tiny_float, scaling, rounding]
