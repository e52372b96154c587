"""`scf`, `cf` and calls."""

from collections.abc import Sequence
from functools import partial

from ..ir import INDEX, REGION, Op, Region, Type, Value, declared, listed, typed, types
from ..reference import control
from ..reference.machine import require
from ..reference.numbers import signed
from . import arith, data
from .builder import Block, Builder, Statement

BODY = f"{{\n{REGION}\n}}"


def state(g: Builder) -> list[Value]:
    """Values for an op to carry or choose between. They are often of one type, so that they can trade places."""
    first = g.some()
    return [first, *(g.pick(first.type) if g.chance(0.6) else g.some() for _ in range(g.choice([0, 0, 1, 1, 2])))]


def results(g: Builder, like: Sequence[Value]) -> list[Value]:
    """Some statements, and then values of these types, of which two may well be the same."""
    g.statements(g.choice([0, 1, 1, 2, 3]))
    return [g.pick(value.type) for value in like]


def advanced(g: Builder, block: Block, carried: Sequence[Value]) -> list[Value]:
    """What a loop carries into its next trip: kept, traded, or made to depend on what this trip has computed."""
    picked = results(g, carried)
    sources = block.values[: len(block.arguments)] + block.values[-2:]
    for at, value in enumerate(carried):
        if g.chance(0.6):
            for source in (each for each in sources if each != value and g.chance(0.7)):
                g.attempt(partial(arith.mix, a=value, b=source))
                value = next(each for each in [*block.values[::-1], value] if each.type == value.type)
            picked[at] = value
    return picked


def arm(g: Builder, like: Sequence[Value], terminator: str = "scf.yield {}", passed: Sequence[Value] = ()) -> Region:
    with g.block(passed) as block:
        return block.end(terminator.format(typed(results(g, like))))


def initial(arguments: Sequence[Value], first: Sequence[Value]) -> str:
    return listed(f"{argument} = {value}" for argument, value in zip(arguments, first, strict=True))


def branch(g: Builder, on: Value | None = None) -> None:
    on, like = on or arith.condition(g), state(g)
    text = f"scf.if {on} -> ({types(like)}) {BODY} else {BODY}"
    g.many(text, [value.type for value in like], control.branch, arm(g, like), arm(g, like))


def bounds(g: Builder, ty: Type, is_unsigned: bool) -> list[Value]:
    """A few trips, over a short range or over most of the type's."""
    bits, trips = g.machine.bits(ty.element), g.choice([0, 1, 1, 2, 3, 5, 8])
    least = 0 if is_unsigned else -(1 << bits - 1)
    if g.chance(0.5):
        step = max(1, min((1 << bits) // (trips + g.choice([1, 2])), (1 << bits - 1) - 1) - g.random.randrange(3))
        start = least + g.random.randrange(max(1, (1 << bits) - trips * step))
    else:
        step, start = g.choice([1, 1, 2, 3]), data.integer(g.random, bits, g.choice(["small", "small", "edge"]))
    end = start + trips * step - g.choice([0, g.random.randrange(step)])
    word = g.choice(["constant", "input", ""])
    return [g.given(ty, signed(number, bits), word) for number in (start, end, step)]


def loop(g: Builder) -> None:
    ty, is_unsigned = Type(g.choice(["index", g.element("integer"), g.choice(arith.INTEGERS[2:])])), g.chance(0.25)
    (start, end, step), first = bounds(g, ty, is_unsigned), state(g)
    with g.block([start, *first]) as block:
        counter, *carried = block.arguments
        body = block.end(f"scf.yield {typed(advanced(g, block, carried))}")
    text = f"scf.for {'unsigned ' * is_unsigned}{counter} = {start} to {end} step {step}"
    text += f" iter_args({initial(carried, first)}) -> ({types(first)}) : {ty} {BODY}"
    g.many(text, [value.type for value in first], control.loop, ty.element, is_unsigned, body)


def counting(g: Builder) -> tuple[Value, Value, Value]:
    """A start, an end and a step."""
    ty, start = Type(g.choice(["index", "i8", "i32", "i64"])), g.random.randint(-2, 2)
    return g.given(ty, start), g.given(ty, start + g.random.randint(0, 5)), g.given(ty, g.choice([1, 1, 2]))


def while_loop(g: Builder) -> None:
    (start, end, step), first = counting(g), state(g)
    with g.block([start, *first]) as block:
        more = arith.compare(g, block.arguments[0], end, g.choice(["slt", "sle"]))
        if g.chance(0.4):
            g.attempt(branch)
        g.statements(g.choice([0, 0, 1, 2]))
        made = [value for value in block.values if value.type.container != "memref"]
        counter, *carried = block.arguments
        passed = [counter, *(advanced(g, block, carried) if g.chance(0.5) else carried)]
        passed += [g.recent(made) for _ in range(g.choice([0, 1, 2, 2, 3]))]
        before = block.end(f"scf.condition({more}) {typed(passed)}")
    with g.block(passed) as block:
        counter, *carried = block.arguments[: len(first) + 1]
        following = advanced(g, block, carried)
        after = block.end(f"scf.yield {typed([arith.binary(g, 'addi', counter, step), *following])}")
    text = f"scf.while ({initial(before.arguments, [start, *first])}) : ({types([start, *first])}) -> ({types(passed)})"
    text += f" {BODY} do {{\n^body({declared(after.arguments)}):\n{REGION}\n}}"
    g.many(text, [value.type for value in passed], control.while_loop, before, after)


def cases(g: Builder, ty: Type) -> tuple[Value, tuple[int, ...]]:
    """A value and cases for it, of which one is often the same, or differs in one bit."""
    bits = g.machine.bits(ty.element)
    value = g.choice([g.pick(ty), g.given(ty, "edge")])
    flipped = signed(g[value] ^ 1 << g.choice([bits - 1, bits // 2, g.random.randrange(bits)]), bits)
    options = [g[value], flipped, flipped, *(data.integer(g.random, bits, style) for style in ["small", "edge"])]
    return value, tuple(dict.fromkeys(g.random.sample(options, g.random.randint(1, 3))))


def index_switch(g: Builder) -> None:
    (value, numbers), like = cases(g, INDEX), state(g)
    require(not {2**63 - 1, 2**63 - 2, -(2**63)} & set(numbers), "MLIR's verifier marks its hash table with these")
    text = f"scf.index_switch {value} -> {types(like)}\n"
    text += "".join(f"case {number} {BODY}\n" for number in numbers) + f"default {BODY}"
    arms = [arm(g, like) for _ in range(len(numbers) + 1)]
    g.many(text, [value.type for value in like], control.switch, numbers, *arms)


def parallel(g: Builder) -> None:
    first, rank = g.some("", "integer"), g.choice([1, 2])
    starts, ends, steps = (
        [g.given(INDEX, g.random.randint(*r)) for _ in range(rank)] for r in [(-1, 1), (0, 4), (1, 2)]
    )
    name, ty = g.choice(["addi", "muli", "xori", "minsi", "maxui"]), first.type
    with g.block(starts, pure=True) as block:
        (value,) = results(g, [first])
        combined = f"%both = arith.{name} %left, %right : {ty}\nscf.reduce.return %both : {ty}"
        value = arith.mix(g, value, g.choice(block.arguments))
        body = block.end(f"scf.reduce({value} : {ty}) {{\n^pair(%left: {ty}, %right: {ty}):\n{combined}\n}}")
    text = f"scf.parallel ({listed(body.arguments)}) = ({listed(starts)}) to ({listed(ends)}) step ({listed(steps)})"
    g.op(f"{text} init ({first}) -> {ty} {BODY}", ty, control.parallel, name, ty.element, body)


def enclosed(g: Builder) -> None:
    like = state(g)
    text = g.choice([f"scf.execute_region -> ({types(like)}) {BODY}", "call"])
    terminator = "func.return {}" if text == "call" else "scf.yield {}"
    require(text != "call" or not g.blocks[-1].counters, "a dimension would become a symbol")
    g.many(text, [value.type for value in like], control.once, arm(g, like, terminator))


def blocks(g: Builder) -> None:
    """Branches between blocks, in the function itself or in an `scf.execute_region`."""
    require(not g.blocks[-1].counters and not g.blocks[-1].scalar, "only structured control flow here")
    like, label = state(g), f"^b{g.fresh(INDEX).name[2:]}_"
    leave = f"cf.br {label}end({{}})"
    op = g.choice([diamond, multiway, cycle])(g, like, label, leave)
    joined = tuple(g.fresh(value.type) for value in like)
    text = op.text + head(g, f"{label}end", joined)
    if len(g.blocks) > 1 or g.chance(0.5):
        inner = [Value(value.name.replace("v", "joined"), value.type) for value in joined]
        text = f"scf.execute_region -> ({types(like)}) {{\n{op.text}\n{label}end({declared(inner)}):"
        text += f"\nscf.yield {typed(inner)}\n}}"
    g.append(Op(text, joined, op.meaning, op.attributes, op.regions))


def head(g: Builder, name: str, arguments: Sequence[Value]) -> str:
    """The start of a block. Often it leaves at once, so that another block uses its arguments."""
    return f"\n{name}({declared(arguments)}):" + f"\ncf.br {name}_rest\n{name}_rest:" * g.chance(0.5)


def diamond(g: Builder, like: list[Value], label: str, leave: str) -> Op:
    on, passed = arith.condition(g), [like, [g.pick(value.type) for value in like]]
    arms = tuple(arm(g, like, leave, each) for each in passed)
    text = f"cf.cond_br {on}, " + listed(f"{label}{at}({typed(each)})" for at, each in enumerate(passed))
    text += "".join(head(g, f"{label}{at}", each.arguments) + f"\n{REGION}" for at, each in enumerate(arms))
    return Op(text, (), control.jump, (), arms)


def multiway(g: Builder, like: list[Value], label: str, leave: str) -> Op:
    ty = Type(g.choice(arith.INTEGERS[1:]))
    value, numbers = cases(g, ty)
    targets = [f"default: {label}{len(numbers)}", *(f"{number}: {label}{at}" for at, number in enumerate(numbers))]
    arms = tuple(arm(g, like, leave) for _ in targets)
    text = f"cf.switch {value} : {ty}, [{listed(targets)}]"
    text += "".join(f"\n{label}{at}:\n{REGION}" for at in range(len(arms)))
    return Op(text, (), control.switch, (numbers,), arms)


def cycle(g: Builder, like: list[Value], label: str, leave: str) -> Op:
    start, end, step = counting(g)
    with g.block([start, *like]) as block:
        counter, *carried = block.arguments
        again = [*advanced(g, block, carried)]
        onward = g.choice([again, carried])
        again = [arith.binary(g, "addi", counter, step), *again]
        more = arith.compare(g, counter, end, "slt")
        body = block.end(f"cf.cond_br {more}, {label}0({typed(again)}), {label}end({typed(onward)})")
    text = f"cf.br {label}0({typed([start, *like])}){head(g, f'{label}0', body.arguments)}\n{REGION}"
    return Op(text, (), control.cycle, (), (body,))


STATEMENTS: list[Statement] = [branch, loop, loop, while_loop, while_loop, index_switch, parallel, enclosed, blocks]
