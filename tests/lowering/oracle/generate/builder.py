"""Appends ops to a program, running each at once, so that what is undefined is dropped where it arises."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

from ..ir import INDEX, Op, Region, Shape, Type, Value
from ..reference import lanes
from ..reference.machine import Machine, Platform, Undefined, require
from ..reference.numbers import SCALE
from . import data

T = TypeVar("T")
Statement = Callable[["Builder"], Any]
MOST_ELEMENTS, DEEPEST = 36, 2


@dataclass
class Theme:
    """The little that one stretch of a program is made of. With few types and ops, they meet each other often."""

    statements: list[Statement]
    elements: list[str]
    containers: list[str]
    shapes: list[Shape]


@dataclass
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    # What may be picked as an operand, the oldest first.
    values: list[Value] = field(default_factory=list)
    # Trips that may run at once must not write to memory.
    pure: bool = False
    # The body of a `linalg` op, say, has only scalars.
    scalar: bool = False
    # Counters that an affine map may take as dimensions.
    counters: list[Value] = field(default_factory=list)

    def end(self, terminator: str) -> Region:
        return Region(tuple(self.arguments), tuple(self.ops), terminator)


class Builder:
    def __init__(self, random: Random, platform: Platform, theme: Theme) -> None:
        self.random, self.theme = random, theme
        self.machine = Machine(platform)
        self.blocks = [Block()]
        self.count = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choice(self, options: Sequence[T]) -> T:
        require(options, "nothing to choose from")
        return self.random.choice(options)

    def recent(self, options: Sequence[T]) -> T:
        return self.choice(options[-self.random.choice([1, 1, 2, 3, 6, 100]) :])

    def __getitem__(self, value: Value) -> Any:
        """What a value is; in a loop, what it is in one trip."""
        return self.machine.values[value.name]

    def fresh(self, ty: Type, owner: str = "") -> Value:
        require(math.prod(ty.shape) <= MOST_ELEMENTS * (4 if ty.element == "i1" else 1), "too large to be quick")
        self.count += 1
        name = f"%v{self.count}"
        return Value(name, ty, owner or (name if ty.container == "memref" else ""))

    def append(self, op: Op, block: Block | None = None) -> list[Value]:
        block = block or self.blocks[-1]
        require(not (block.pure and op.writes), "a race")
        self.machine.execute(op)
        block.ops.append(op)
        block.values += [value for value in op.results if value.type.element != SCALE]
        return list(op.results)

    def many(self, text: str, types: Sequence[Type], meaning: Callable[..., Any], *attributes: Any) -> list[Value]:
        """Regions come last among the attributes."""
        regions = tuple(each for each in attributes if isinstance(each, Region))
        results = tuple(map(self.fresh, types))
        return self.append(Op(text, results, meaning, attributes[: len(attributes) - len(regions)], regions))

    def op(self, text: str, ty: Type, meaning: Callable[..., Any], *attributes: Any) -> Value:
        return self.many(text, [ty], meaning, *attributes)[0]

    def lanewise(self, text: str, ty: Type, meaning: Callable[..., Any], *attributes: Any) -> Value:
        return self.op(text, ty, lanes.lanewise, meaning, attributes)

    def view(self, text: str, ty: Type, source: Value, meaning: Callable[..., Any], *attributes: Any) -> Value:
        """Like `op`, where the result shares its memory with `source` if that has any."""
        return self.append(Op(text, (self.fresh(ty, source.owner),), meaning, attributes))[0]

    def given(self, ty: Type, elements: Any = "", word: str = "") -> Value:
        """A value from outside: these elements, or any of this style. It stands at the top, so it is a valid symbol."""
        if isinstance(elements, str):
            elements = data.elements(self.random, ty, self.machine.platform.index_bits, elements)
        elif not isinstance(elements, list | tuple):
            elements = [elements] * math.prod(ty.shape)
        op = Op(word or self.choice(["input", "input", "constant"]), (self.fresh(ty),), lanes.given, (ty, (*elements,)))
        return self.append(op, self.blocks[0])[0]

    def constant(self, ty: Type, elements: Any = "") -> Value:
        return self.given(ty, elements, "constant")

    def visible(self, test: Callable[[Type], Any]) -> list[Value]:
        scalar = self.blocks[-1].scalar
        everything = (value for block in self.blocks for value in block.values)
        return [value for value in everything if test(value.type) and not (scalar and value.type.container)]

    def pick(self, ty: Type) -> Value:
        options = self.visible(lambda each: each == ty)
        if options and self.chance(0.75):
            return self.recent(options)
        require(not ty.layout, "no such view")
        return self.constant(ty, self.choice(["neutral", "edge"])) if self.chance(0.25) else self.given(ty)

    def index(self, low: int, high: int) -> Value:
        """An `index` from `low` to `high`, computed if one is at hand."""
        options = [value for value in self.visible(lambda ty: ty == INDEX) if low <= self[value] <= high]
        if options and self.chance(0.6):
            return self.recent(options)
        require(low <= high, "an empty range")
        return self.given(INDEX, self.random.randint(low, high))

    def element(self, *kinds: str) -> str:
        kinds = kinds or ("integer", "float")
        fallback = {"integer": "i32", "float": "f32", "complex": "complex<f32>"}[kinds[0]]
        return self.choice([each for each in self.theme.elements if Type(each).kind in kinds] or [fallback])

    def some(self, container: str | None = None, *kinds: str, test: Callable[[Type], Any] = str) -> Value:
        """A value in this container, or in any that `arith` takes, with one of these kinds of element."""
        if container is None:
            container = "" if self.blocks[-1].scalar else self.choice(self.theme.containers)
        require(not (container and self.blocks[-1].scalar), "only scalars here")
        kinds = kinds or ("integer", "float")
        options = self.visible(lambda ty: ty.container == container and ty.kind in kinds and test(ty))
        if options and self.chance(0.85):
            return self.recent(options)
        shape = self.choice(self.theme.shapes) if container else ()
        ty = Type(self.element(*kinds), container, shape)
        require(test(ty), "no such value")
        return self.given(ty)

    @contextmanager
    def block(self, like: Sequence[Value] = (), pure: bool = False, scalar: bool = False) -> Iterator[Block]:
        """A block whose arguments are of the types of `like`, and are taken to be equal to them while it is built."""
        require(len(self.blocks) <= DEEPEST, "too deep")
        outer, arguments = self.blocks[-1], [self.fresh(value.type) for value in like]
        self.machine.values.update({new.name: self[old] for new, old in zip(arguments, like, strict=True)})
        block = Block(arguments, [], arguments[:], pure or outer.pure, scalar or outer.scalar, outer.counters[:])
        self.blocks.append(block)
        try:
            with self.machine.trial():
                yield block
        finally:
            self.blocks.pop()

    def attempt(self, statement: Statement) -> bool:
        """What a statement has appended before it fails is well defined, and stays."""
        try:
            statement(self)
        except Undefined:
            return False
        return True

    def statements(self, count: int) -> None:
        """Fewer the deeper they are, or nested regions would crowd out all else."""
        for _ in range(count if len(self.blocks) < 3 else min(count, 1)):
            any(self.attempt(self.choice(self.theme.statements)) for _ in range(3))
