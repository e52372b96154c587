"""Cuts a failing program down. Each candidate is evaluated afresh, so what is left is still well defined."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .generate import observation
from .ir import Op, Program, Value, needed, walk
from .printer import parts
from .reference import lanes
from .reference.machine import contents, evaluate
from .reference.numbers import SCALE, Near
from .runs import Failure

Check = Callable[[Program], Failure | None]


def only(program: Program, observations: list[Op]) -> Program:
    return needed(tuple(op for op in program if op.name != "observe" or op in observations))


def halves(program: Program) -> list[Program]:
    """Two programs with half of the observations each; none if there is only one."""
    observations = [op for op in program if op.name == "observe"]
    middle = len(observations) // 2
    return [only(program, half) for half in (observations[:middle], observations[middle:]) if middle]


def substituted(ops: Program, results: tuple[Value, ...] | Op, instead: Program) -> Program:
    """Replaces an op at any depth. Ops around it are rebuilt, so one that has results is known by them."""
    changed: list[Op] = []
    for op in ops:
        if results in (op, op.results):
            changed += instead
        elif any(results in (inner, inner.results) for inner in walk((op,))):
            regions = tuple(replace(each, ops=substituted(each.ops, results, instead)) for each in op.regions)
            changed.append(replace(op, regions=regions))
        else:
            changed.append(op)
    return tuple(changed)


def as_inputs(op: Op, known: dict[str, Any]) -> Program | None:
    """Inputs in place of an op's results, with the values that those had last."""
    inputs = []
    for value in op.results:
        if value.name not in known or value.owner or value.type.element == SCALE:
            return None
        elements = tuple(contents(known[value.name]).flat)
        if any(each is None or isinstance(each, Near) for each in parts(elements)):
            return None
        inputs.append(Op("input", (value,), lanes.given, (value.type, elements)))
    return tuple(inputs)


class Shrinker:
    def __init__(self, failure: Failure, check: Check, most_runs: int) -> None:
        self.failure, self.check, self.runs_left = failure, check, most_runs

    def keeps_failing(self, program: Program) -> bool:
        self.runs_left -= 1
        failure = self.check(program) if self.runs_left >= 0 else None
        if failure is None or failure.complaint != self.failure.complaint:
            return False
        self.failure = failure
        return True

    def one_observation(self) -> None:
        if self.failure.wrong and self.keeps_failing(only(self.failure.program, [self.failure.wrong[0][0]])):
            return
        while any(map(self.keeps_failing, halves(self.failure.program))):
            pass

    def earliest(self) -> None:
        """Observes every value, to find the first that is wrong. The extra uses may hide the fault."""
        before, watched = self.failure, []
        for op in before.program:
            watched += [op, *(observation(value) for value in op.results if not op.is_given)]
        if self.keeps_failing(tuple(watched)):
            self.one_observation()
            if size(self.failure.program) > size(before.program) or len(self.failure.wrong) > 1:
                self.failure = before

    def fewer_ops(self) -> None:
        """Outer and late ops first, since dropping one of them drops the most."""
        known, tried = evaluate(self.failure.program, self.failure.way.platform)[1].values, set[Any]()
        while op := next((op for op in outermost_first(self.failure.program) if (op.results or op) not in tried), None):
            tried.add(op.results or op)
            if op.is_given or op.name == "observe" or self.runs_left <= 0:
                continue
            inputs = as_inputs(op, known)
            if inputs is not None:
                self.keeps_failing(substituted(self.failure.program, op.results or op, inputs))


def outermost_first(ops: Program) -> list[Op]:
    return [*ops[::-1], *(each for op in ops[::-1] for region in op.regions for each in outermost_first(region.ops))]


def size(program: Program) -> int:
    return sum(not op.is_given for op in walk(program))


def shrink(failure: Failure, check: Check, most_runs: int = 150) -> Failure:
    shrinker = Shrinker(failure, check, most_runs)
    shrinker.one_observation()
    shrinker.earliest()
    shrinker.fewer_ops()
    return shrinker.failure
