"""The casts of `quant`, with a scale for a tensor, for each channel, or for each block."""

import math
from typing import Any

import numpy as np

from ..ir import Type
from ..reference import floats, specification
from ..reference.lanes import known
from ..reference.machine import Machine, array, require
from ..reference.numbers import signed
from .builder import Builder, Statement

SCALES = [1.0, 0.5, 0.1, 3.0, 0.007, 1000.0]


def quantized(machine: Machine, bits: int, parameters: tuple[Any, ...], x: Any) -> Any:
    known(x.flat)
    require(not any(math.isnan(floats.kept(machine, "f32", each)) for each in x.flat), "a NaN has no integer")
    require(not machine.platform.vulkan or np.all(np.frexp(parameters[0])[0] == 0.5), "Vulkan's division is inexact")
    return array((signed(int(each), bits) for each in specification.quantize(x, *parameters).flat), x.shape)


def dequantized(machine: Machine, bits: int, parameters: tuple[Any, ...], x: Any) -> Any:
    known(x.flat)
    scales, zero_points, least, _ = parameters
    stored = x % (1 << bits) if least >= 0 else x
    return array(map(float, specification.dequantize(stored, scales, zero_points).flat), x.shape)


def cast(g: Builder) -> None:
    """The generator has no quantized values, so they stay in a region."""
    bits, sign, quantizes = g.choice([8, 8, 16, 32]), g.choice("iu"), g.chance(0.6)
    least, most = (0, (1 << bits) - 1) if sign == "u" else (-(1 << bits - 1), (1 << bits - 1) - 1)
    least, most = g.choice([(least, most), (least + 1, most - 9)])
    shape = g.choice(g.theme.shapes)
    real, stored = (Type(element, "tensor", shape) for element in ("f32", f"i{bits}"))
    axis, kind = g.random.randrange(len(shape)), g.choice(["tensor", "axis", "blocks"])
    blocks = [
        g.choice([n for n in range(1, size + 1) if size % n == 0]) if kind == "blocks" else size for size in shape
    ]
    blocks[axis] = 1 if kind == "axis" else blocks[axis]
    counts = tuple(size // block for size, block in zip(shape, blocks, strict=True))
    pairs = [(g.choice(SCALES), g.choice([max(least, 0), least, most])) for _ in range(math.prod(counts))]
    spelt = np.array([f"{scale}:{zero}" for scale, zero in pairs])
    where, table = {
        "tensor": ("", spelt[0]),
        "axis": (f":{axis}", spelt.tolist()),
        "blocks": (f":{dict(enumerate(blocks))}", spelt.reshape(counts).tolist()),
    }[kind]
    table = str(table).translate(str.maketrans("[]", "{}", "'"))
    ty = real.of(f"!quant.uniform<{sign}{bits}<{least}:{most}>:f32{where}, {table}>")
    scales, zeros = (np.kron(np.reshape(column, counts), np.ones(blocks)) for column in zip(*pairs, strict=True))
    source, result = (real, stored) if quantizes else (stored, real)
    first, second = ("qcast", "scast") if quantizes else ("scast", "dcast")
    text = f"%q = quant.{first} {g.pick(source)} : {source} to {ty}\n%r = quant.{second} %q : {ty} to {result}"
    text = f"scf.execute_region -> {result} {{\n{text}\nscf.yield %r : {result}\n}}"
    g.op(text, result, quantized if quantizes else dequantized, bits, (scales, zeros, least, most))


STATEMENTS: list[Statement] = [cast]
