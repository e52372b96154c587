"""Seeded random functions on sparse tensors in random formats, and what NumPy makes of the same steps on dense arrays.

All numbers are small integers, so no order of sums changes a result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

# A body on %a, %b, the output's %o and the loop numbers %i and %j, which gives %r; and the same in NumPy.
BODIES: list[tuple[str, Callable[..., Any]]] = [
    ("%r = arith.addf %a, %b", lambda a, b, o, i, j: a + b),
    ("%r = arith.subf %a, %b", lambda a, b, o, i, j: a - b),
    ("%r = arith.mulf %a, %b", lambda a, b, o, i, j: a * b),
    ("%r = arith.maximumf %a, %b", lambda a, b, o, i, j: np.maximum(a, b)),
    ("%r = arith.addf %a, %two", lambda a, b, o, i, j: a + 2),
    ("%r = arith.mulf %o, %two", lambda a, b, o, i, j: o * 2),
    ("%r = arith.mulf %o, %a", lambda a, b, o, i, j: o * a),
    ("%r = arith.subf %a, %o", lambda a, b, o, i, j: a - o),
    ("%r = math.absf %a", lambda a, b, o, i, j: abs(a)),
    ("%r = arith.maximumf %two, %a", lambda a, b, o, i, j: np.maximum(a, 2)),
    ("%t = arith.mulf %a, %b; %r = arith.addf %o, %t", lambda a, b, o, i, j: o + a * b),
    ("%t = arith.maximumf %b, %two; %r = arith.addf %o, %t", lambda a, b, o, i, j: o + np.maximum(b, 2)),
    ("%t = arith.mulf %a, %i; %r = arith.subf %t, %b", lambda a, b, o, i, j: a * i - b),
    ("%t = arith.mulf %a, %j; %r = arith.mulf %t, %b", lambda a, b, o, i, j: a * j * b),
    ("%t = arith.cmpf oeq, %a, %b; %r = arith.uitofp %t : i1 to f64", lambda a, b, o, i, j: a == b),
    ("%t = arith.cmpf olt, %a, %b; %r = arith.uitofp %t : i1 to f64", lambda a, b, o, i, j: a < b),
    ("%t = arith.cmpf ole, %a, %two; %r = arith.uitofp %t : i1 to f64", lambda a, b, o, i, j: a <= 2),
    ("%t = arith.cmpf ogt, %a, %two; %r = arith.select %t, %a, %b", lambda a, b, o, i, j: np.where(a > 2, a, b)),
    ("%t = arith.cmpf ogt, %a, %zero; %r = arith.select %t, %a, %zero", lambda a, b, o, i, j: np.maximum(a, 0)),
    ("%t = arith.cmpf olt, %a, %zero; %r = arith.select %t, %a, %zero", lambda a, b, o, i, j: np.minimum(a, 0)),
]


@dataclass
class Tensor:
    name: str
    type: str
    array: Any


class Function:
    def __init__(self, seed: int, steps: int = 3):
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.arguments: list[Tensor] = []
        self.made: list[Tensor] = []
        self.lines: list[str] = []
        kinds = [self.elementwise] * 3 + [self.contract] * 2 + [self.convolve, self.convert, self.concatenate]
        kinds += [self.reshape, self.slice, self.insert, self.carry]
        for _ in range(steps):
            self.random.choice(kinds)()
        # Some results die inside the function, and one is returned twice.
        self.results = [*self.random.sample(self.made, max(1, steps - 1)), self.made[-1]]
        arguments = ", ".join(f"{tensor.name}: {tensor.type}" for tensor in self.arguments)
        names, types = (", ".join(getattr(tensor, part) for tensor in self.results) for part in ["name", "type"])
        constants = [f"%c{number} = arith.constant {number} : index" for number in range(37)]
        constants += ["%zero = arith.constant 0.0 : f64", "%two = arith.constant 2.0 : f64"]
        body = "\n".join([*constants, *self.lines, f"return {names} : {types}"])
        self.text = f"func.func @entry({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def encoding(self, array: Any) -> str:
        random, levels = self.random, [f"d{axis}" for axis in range(array.ndim)]
        dimensions = ", ".join(levels)
        if random.random() < 0.5:
            random.shuffle(levels)
        last = int(levels[-1][1:])
        shape = random.choice(["plain"] * 4 + ["list", "list", "blocks", "loose", "unordered", "batch", "structured"])
        kinds = [random.choice(["dense", "compressed", "compressed"]) for _ in levels]
        if shape == "blocks":
            split = [level for level in levels if array.shape[int(level[1:])] % 2 == 0 and random.random() < 0.8]
            levels = [f"{level} floordiv 2" if level in split else level for level in levels]
            levels += [f"{level} mod 2" for level in random.sample(split, len(split))]
            kinds += [random.choice(["dense", "dense", "compressed"]) for _ in split]
        elif shape == "list" and array.ndim > 1:
            first, flags = random.randrange(array.ndim - 1), random.choice([[], [], ["nonordered"]])
            own, head = flags + random.choice([[], ["soa"]]), random.choice(["compressed"] * 3 + ["loose_compressed"])
            middle = [("singleton", ["nonunique", *own])] * (array.ndim - first - 2)
            rest = [(head, ["nonunique", *flags]), *middle, ("singleton", own)]
            kinds[first:] = [f"{kind}({', '.join(flags)})" if flags else kind for kind, flags in rest]
        elif shape in ["loose", "unordered"]:
            kinds[random.randrange(len(kinds))] = "loose_compressed" if shape == "loose" else "compressed(nonordered)"
        elif shape == "batch" and array.ndim > 1:
            kinds[0] = "batch"
        elif shape == "structured" and array.shape[last] % 2 == 0:
            needed = max(1, np.count_nonzero(np.moveaxis(array, last, -1).reshape(-1, 2), axis=1).max())
            levels[-1:] = [f"d{last} floordiv 2", f"d{last} mod 2"]
            kinds = ["dense"] * array.ndim + [f"structured[{needed}, 2]"]
        widths = random.choice(["", "", ", posWidth = 32, crdWidth = 8", ", posWidth = 16, crdWidth = 64"])
        spelt = ", ".join(f"{level} : {kind}" for level, kind in zip(levels, kinds, strict=True))
        return f", #sparse_tensor.encoding<{{ map = ({dimensions}) -> ({spelt}){widths} }}>"

    def type(self, array: Any, static: bool = False, sparse: float = 0.8) -> str:
        is_open = not static and self.random.random() < 0.3
        sizes = "".join("?x" if is_open else f"{size}x" for size in array.shape)
        return f"tensor<{sizes}f64{self.encoding(array) if array.ndim and self.random.random() < sparse else ''}>"

    def shape(self, rank: int) -> tuple[int, ...]:
        return tuple(self.random.choice([2, 3, 4, 4, 6]) for _ in range(rank))

    def define(self, op: str, array: Any, spelt: str) -> Tensor:
        tensor = Tensor(f"%v{len(self.lines)}", spelt, np.array(array, np.float64))
        self.lines.append(f"{tensor.name} = {op}")
        return tensor

    def operand(self, shape: tuple[int, ...], static: bool = False) -> Tensor:
        """An earlier tensor of this shape, or a new argument."""
        fitting = [one for one in self.made + self.arguments if one.array.shape == shape]
        fitting = [one for one in fitting if not (static and "?" in one.type)]
        if fitting and self.random.random() < 0.5:
            return self.random.choice(fitting)
        density = self.random.choice([0, 0.2, 0.4, 0.4, 0.9])
        array = np.array(self.numbers.integers(-3, 6, shape) * (self.numbers.random(shape) < density), np.float64)
        self.arguments.append(Tensor(f"%x{len(self.arguments)}", self.type(array, static), array))
        return self.arguments[-1]

    def any_operand(self, static: bool = False) -> Tensor:
        shapes = [one.array.shape for one in self.made if 0 < one.array.ndim < 4 and max(one.array.shape) < 7]
        return self.operand(self.random.choice([*shapes, self.shape(self.random.choice([1, 2, 2, 3]))]), static)

    def empty(self, array: Any) -> Tensor:
        """A tensor of zeros in a format that can hold `array`."""
        spelt = self.type(array)
        sizes = ", ".join(f"%c{size}" for size in array.shape if "?" in spelt)
        empty = self.define(f"tensor.empty({sizes}) : {spelt}", array * 0, spelt)
        if "#" in spelt:
            return empty
        return self.define(f"linalg.fill ins(%zero : f64) outs({empty.name} : {spelt}) -> {spelt}", array * 0, spelt)

    def generic(self, operands: list[Tensor], maps: list[str], body: str, result: Callable[[Any], Any]) -> None:
        """`maps` have a letter for each loop, and the last is the output's. `result` gets what that held."""
        array = np.array(result(0), np.float64)
        output = self.operand(array.shape) if self.random.random() < 0.4 else None
        if output is None or "structured[1" in output.type:
            output = self.empty(array)
        loops = sorted({letter for letters in maps for letter in letters if letter.isalpha()})
        spelt = ", ".join(f"affine_map<({', '.join(loops)}) -> ({letters})>" for letters in maps)
        kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
        names, types = (", ".join(getattr(tensor, part) for tensor in operands) for part in ["name", "type"])
        lines = [line if " : " in line else f"{line} : f64" for line in body.split("; ")]
        for name, loop in [("%i", 0), ("%j", len(loops) - 1)]:
            if name in body:
                lines[:0] = [f"%n = linalg.index {loop} : index", "%w = arith.index_cast %n : index to i64"]
                lines[2:2] = [f"{name} = arith.sitofp %w : i64 to f64"]
        block = f"^bb0({'%a: f64, %b: f64' if len(operands) == 2 else '%a: f64'}, %o: f64):\n" + "\n".join(lines)
        op = f"linalg.generic {{indexing_maps = [{spelt}], iterator_types = [{kinds}]}}\nins({names} : {types})\n"
        op += f"outs({output.name} : {output.type}) {{\n{block}\nlinalg.yield %r : f64\n}} -> {output.type}"
        self.made.append(self.define(op, result(output.array), output.type))

    def elementwise(self) -> None:
        first, (body, compute) = self.any_operand(), self.random.choice(BODIES)
        shape, loops = first.array.shape, "pqr"[: first.array.ndim]
        own = self.random.choice([loops, "".join(self.random.sample(loops, self.random.randint(1, len(loops))))])
        second = self.operand(tuple(shape[loops.index(loop)] for loop in own))
        spread = np.einsum(f"{own},{loops}->{loops}", second.array, np.ones(shape))
        i, j = np.indices(shape)[[0, -1]]
        maps = [", ".join(letters) for letters in [loops, own, loops]]
        self.generic([first, second], maps, body, lambda o: compute(first.array, spread, o + np.zeros(shape), i, j))

    def contract(self) -> None:
        formula = self.random.choice(
            ["pr,rq->pq", "rp,rq->pq", "pr,qr->qp", "pq,q->p", "pq,p->q", "pq,pq->", "pqr,r->pq"]
        )
        sizes, maps = dict(zip("pqr", self.shape(3), strict=True)), formula.replace("->", ",").split(",")
        left, right = (self.operand(tuple(sizes[loop] for loop in letters)) for letters in maps[:2])
        spelt = [", ".join(letters) for letters in maps]
        if self.random.random() < 0.7:
            body = "%t = arith.mulf %a, %b; %r = arith.addf %o, %t"
            return self.generic([left, right], spelt, body, lambda o: o + np.einsum(formula, left.array, right.array))
        axes = tuple(range(self.random.randint(1, left.array.ndim)))
        name, fold = self.random.choice([("addf", np.add), ("maximumf", np.maximum), ("minimumf", np.minimum)])
        spelt = [", ".join("pqr"[start : left.array.ndim]) for start in [0, len(axes)]]
        return self.generic(
            [left], spelt, f"%r = arith.{name} %o, %a", lambda o: fold(o, fold.reduce(left.array, axes))
        )

    def convolve(self) -> None:
        rank, stride, dilation = self.random.randint(1, 2), *self.random.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
        window, shape = self.operand((2,) * rank), tuple(self.random.randint(2, 3) for _ in range(rank))
        image = self.operand(tuple((size - 1) * stride + dilation + 1 for size in shape))
        total = np.zeros(shape)
        for place in np.ndindex(window.array.shape):
            part = image.array[tuple(slice(start * dilation, None, stride) for start in place)]
            total += window.array[place] * part[tuple(map(slice, shape))]
        sums = [f"{outer} * {stride} + {inner} * {dilation}" for outer, inner in [("p", "r"), ("q", "s")][:rank]]
        maps = [", ".join(letters) for letters in [sums, "rs"[:rank], "pq"[:rank]]]
        self.generic([image, window], maps, "%t = arith.mulf %a, %b; %r = arith.addf %o, %t", lambda o: o + total)

    def convert(self) -> None:
        source = self.any_operand(static=True)
        spelt = self.type(source.array)
        self.made.append(
            self.define(f"sparse_tensor.convert {source.name} : {source.type} to {spelt}", source.array, spelt)
        )

    def concatenate(self) -> None:
        first = self.any_operand(static=True)
        axis, second = self.random.randrange(first.array.ndim), self.operand(first.array.shape, static=True)
        array = np.concatenate([first.array, second.array], axis)
        spelt = self.type(array, static=True)
        op = f"sparse_tensor.concatenate {first.name}, {second.name} {{dimension = {axis} : index}}"
        self.made.append(self.define(f"{op} : {first.type}, {second.type} to {spelt}", array, spelt))

    def reshape(self) -> None:
        rows, columns, more = self.shape(3)
        shapes = [(rows, columns, more), (rows * columns, more)]
        expands = self.random.random() < 0.5
        source = self.operand(shapes[expands], static=True)
        array = source.array.reshape(shapes[not expands])
        spelt, sizes = self.type(array, static=True), f"output_shape [{rows}, {columns}, {more}]" * expands
        op = f"tensor.{'expand' if expands else 'collapse'}_shape {source.name} [[0, 1], [2]] {sizes}"
        self.made.append(self.define(f"{op} : {source.type} into {spelt}", array, spelt))

    def slice(self) -> None:
        source = self.any_operand()
        offsets, strides = ([self.random.randint(least, least + 1) for _ in source.array.shape] for least in [0, 1])
        array = source.array[tuple(map(slice, offsets, source.array.shape, strides))]
        spelt = self.type(array, static=True, sparse=1 if "#" in source.type else 0)
        op = f"tensor.extract_slice {source.name}{offsets}{list(array.shape)}{strides} : {source.type} to {spelt}"
        self.made.append(self.define(op, array, spelt))

    def insert(self) -> None:
        """Moves numbers into a new tensor or an old one, in any order, and perhaps twice to one place."""
        source = self.any_operand()
        tensor = self.operand(source.array.shape)
        if "structured[1" in tensor.type or self.random.random() < 0.7:
            tensor = self.empty(np.ones(source.array.shape))
        for _ in range(3):
            here, there = (tuple(map(self.random.randrange, source.array.shape)) for _ in range(2))
            read, written = (", ".join(f"%c{index}" for index in place) for place in [here, there])
            number = self.define(f"tensor.extract {source.name}[{read}] : {source.type}", 0, "f64")
            array = tensor.array.copy()
            array[there] = source.array[here]
            tensor = self.define(
                f"tensor.insert {number.name} into {tensor.name}[{written}] : {tensor.type}", array, tensor.type
            )
        self.made.append(tensor)

    def carry(self) -> None:
        """A loop that doubles a tensor on some trips, and hands it on as it is on the others."""
        first, trips, limit = self.any_operand(), self.random.randrange(4), self.random.randrange(3)
        op = f"""scf.for %trip = %c0 to %c{trips} step %c1 iter_args(%old = {first.name}) -> ({first.type}) {{
            %early = arith.cmpi ult, %trip, %c{limit} : index
            %new = scf.if %early -> ({first.type}) {{
              %sum = arith.addf %old, {self.random.choice(["%old", first.name])} : {first.type}
              scf.yield %sum : {first.type}
            }} else {{
              scf.yield %old : {first.type}
            }}
            scf.yield %new : {first.type}
            }}"""
        count = min(trips, limit)
        self.made.append(self.define(op, first.array * (2**count if "%old, %old" in op else count + 1), first.type))
