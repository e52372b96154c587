"""The `affine` dialect."""

from ..ir import INDEX, Value, listed, typed, types
from ..reference import affine, memory
from ..reference.affine import Binary, Expression, Map
from . import arith, control, data
from .builder import Builder, Statement
from .control import BODY

DIVISIONS = ["floordiv", "ceildiv", "mod"]
REDUCTIONS = {
    "integer": ["addi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui"],
    "float": ["addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"],
}


class Space:
    """Dimensions and symbols, and expressions over them that share their parts."""

    def __init__(self, g: Builder, wild: bool = False) -> None:
        self.g, self.wild = g, wild
        self.dimensions = [self.operand(g.blocks[-1].counters) for _ in range(g.choice([1, 1, 2]))]
        self.symbols = [g.given(INDEX, g.choice([1, 2, 3, 4, 5, 7, 12])) for _ in range(g.choice([0, 1, 1, 2]))]
        self.made: list[Expression] = []
        self.factors: list[Expression] = []

    def operand(self, counters: list[Value]) -> Value:
        g = self.g
        if counters and g.chance(0.7):
            return g.choice(counters)
        symbols = [value for value in g.blocks[0].values if value.type == INDEX]
        if symbols and g.chance(0.4):
            return g.recent(symbols)
        return g.given(INDEX, "edge" if self.wild else g.random.randint(-30, 50))

    def factor(self) -> Expression:
        """A positive constant or symbol, often the last one again."""
        g = self.g
        if not self.factors or g.chance(0.35):
            symbols = [f"s{at}" for at in range(len(self.symbols))]
            self.factors.append(g.choice(symbols) if symbols and g.chance(0.6) else g.choice([1, 2, 3, 4, 6, 8, 1000]))
        return self.factors[-1]

    def expression(self, depth: int) -> Expression:
        g = self.g
        if self.made and g.chance(0.15):
            return g.choice(self.made)
        if not depth:
            return g.choice(self.map().names[: len(self.dimensions)] * 3 + self.map().names)
        a, sign, offset = self.expression(g.random.randrange(depth)), g.choice("++-"), g.choice([-3, -1, -1, 1, 2, 8])
        match g.random.randrange(6):
            case 0:
                result = Binary(sign, a, self.expression(depth - 1))
            case 1:
                result = Binary(sign, a, g.choice([offset, self.factor()]))
            case 2:
                result = Binary("*", a, g.choice([offset, self.factor(), self.factor()]))
            case 3 | 4:
                result = Binary(g.choice(DIVISIONS), a, self.factor())
            case _:
                # A value beside its own rounding to a multiple, with any sign and a little more or less.
                rounded = Binary("*", Binary(g.choice(["floordiv", *DIVISIONS]), a, self.factor()), self.factor())
                result = Binary(sign, a, Binary(g.choice("+-*"), rounded, offset) if g.chance(0.6) else rounded)
        self.made.append(result)
        return result

    def small(self, size: int) -> Expression:
        return Binary("mod", self.expression(2), size)

    def map(self, *results: Expression) -> Map:
        return Map(len(self.dimensions), len(self.symbols), results)

    @property
    def head(self) -> str:
        names, count = self.map().names, len(self.dimensions)
        return f"({listed(names[:count])})[{listed(names[count:])}]"

    @property
    def operands(self) -> str:
        return f"({listed(self.dimensions)})[{listed(self.symbols)}]"

    def applied(self, function: Map) -> str:
        return f"affine_map<{self.head} -> ({listed(function.results)})>{self.operands}"


def apply(g: Builder) -> None:
    space, name = Space(g, g.chance(0.25)), g.choice(["apply", "apply", "apply", "min", "max"])
    count = 1 if name == "apply" else g.choice([2, 3])
    function = space.map(*(space.expression(1 if space.wild else g.choice([1, 2, 3])) for _ in range(count)))
    g.op(f"affine.{name} {space.applied(function)}", INDEX, affine.apply, name, function)


def basis(g: Builder, sizes: list[int]) -> tuple[tuple[int | None, ...], str]:
    written = [g.given(INDEX, size) if g.chance(0.3) else size for size in sizes]
    return tuple(size if isinstance(size, int) else None for size in written), f"({listed(written)})"


def radix(g: Builder) -> None:
    """Splits an index into digits and joins digits, often the same ones in the same basis."""
    sizes = [g.choice([1, 2, 3, 4, 5, 8]) for _ in range(g.choice([2, 3]))]
    digits = [g.index(-(not at), size - 1 + g.chance(0.1)) for at, size in enumerate(sizes)]
    index = g.choice([g.pick(INDEX), g.index(-9, 30)])
    for splits in g.choice([[True], [False], [True, False], [False, True]]):
        bounded, disjoint = g.chance(0.3), g.chance(0.5)
        static, text = basis(g, sizes[not bounded :] if g.chance(0.7) else sizes[::-1][not bounded :])
        if splits:
            text = f"affine.delinearize_index {index} into {text} : {types(digits)}"
            digits = g.many(text, [INDEX] * len(sizes), affine.delinearize, static, bounded)
        else:
            text = f"affine.linearize_index {'disjoint ' * disjoint}[{listed(digits)}] by {text} : index"
            index = g.op(text, INDEX, affine.linearize, static, bounded, disjoint)


def branch(g: Builder) -> None:
    space, like = Space(g), control.state(g)
    sides = space.map(*(space.expression(2) for _ in range(g.choice([1, 1, 2]))))
    equal = tuple(g.chance(0.25) for _ in sides.results)
    tests = listed(f"{side} {'==' if exact else '>='} 0" for side, exact in zip(sides.results, equal, strict=True))
    text = f"affine.if affine_set<{space.head} : ({tests})>{space.operands} -> ({types(like)}) {BODY} else {BODY}"
    arms = [control.arm(g, like, "affine.yield {}") for _ in range(2)]
    g.many(text, [value.type for value in like], affine.branch, sides, equal, *arms)


def loop(g: Builder) -> None:
    space, first, step = Space(g), control.state(g), g.choice([1, 1, 2, 3])
    # A map cannot spell the least `index`, which it reads as a negated constant.
    edge = max(data.integer(g.random, g.machine.bits("index"), "edge"), 1 - 2**63)
    base = g.choice([0, 0, -3, space.expression(1), edge])
    near = [Binary("+", base, g.choice([g.random.randint(-1, 6), space.small(5)])) for _ in range(3)]
    lower, upper = space.map(base, *near[: g.chance(0.2)]), space.map(*near[g.choice([1, 2, 2]) :])
    start = g.constant(INDEX, max(lower(g.machine, *(g[each] for each in space.dimensions + space.symbols))))
    with g.block([start, *first]) as block:
        counter, *carried = block.arguments
        block.counters.append(counter)
        body = block.end(f"affine.yield {typed(control.advanced(g, block, carried))}")
    text = f"affine.for {counter} = max {space.applied(lower)} to min {space.applied(upper)} step {step}"
    text += f" iter_args({control.initial(carried, first)}) -> ({types(first)}) {BODY}"
    g.many(text, [value.type for value in first], affine.loop, lower, upper, step, body)


def parallel(g: Builder) -> None:
    like, start, step = g.some("", test=lambda ty: ty != INDEX), g.random.randint(-2, 2), g.choice([1, 2])
    name = g.choice([*REDUCTIONS[like.type.kind], "assign"])
    end = g.given(INDEX, start + (1 if name == "assign" else g.random.randint(1, 5)))
    with g.block([g.constant(INDEX, start)], pure=True) as block:
        block.counters += block.arguments
        value = arith.mix(g, control.results(g, [like])[0], block.arguments[0])
        body = block.end(f"affine.yield {typed([value])}")
    spelt = name[:-1] if name.endswith(("si", "ui")) else name
    text = f"affine.parallel ({body.arguments[0]}) = ({start}) to (symbol({end})) step ({step})"
    text += f' reduce ("{spelt}") -> ({like.type}) {BODY}'
    g.op(text, like.type, affine.parallel, name, like.type.element, start, step, body)


def access(g: Builder) -> None:
    """In generic form, since the custom one has the operands inside the expressions."""
    buffer, space = g.some("memref"), Space(g)
    function = space.map(*map(space.small, buffer.type.shape))
    operands = [buffer, *space.dimensions, *space.symbols]
    attribute = f"<{{map = affine_map<{space.head} -> ({listed(function.results)})>}}>"
    if g.chance(0.5):
        text = f'"affine.load" ({listed(operands)}) {attribute} : ({types(operands)}) -> {buffer.type.element}'
        g.op(text, buffer.type.scalar, memory.affine_load, function)
    else:
        operands.insert(0, g.pick(buffer.type.scalar))
        text = f'"affine.store" ({listed(operands)}) {attribute} : ({types(operands)}) -> ()'
        g.many(text, [], memory.affine_store, function)


STATEMENTS: list[Statement] = [apply, apply, apply, apply, radix, branch, loop, parallel, access]
