"""Makes a well-defined program from a seed.

A program is several stretches that share no values, each with a theme of its own. The statements favour what rewrites
look for: a recent result as an operand, an op beside its inverse, an identity, a value or a condition used twice.
"""

from contextlib import suppress
from random import Random

from ..ir import Op, Program, Value, walk
from ..reference.machine import Platform, Undefined, observe
from ..reference.numbers import SMALL
from . import (
    affine,
    arith,
    complexes,
    control,
    linalg,
    memrefs,
    quant,
    relayout,
    tensors,
    tosa,
    tosa_ops,
    transfers,
    vectors,
)
from .builder import Builder, Statement, Theme

STRETCHES, STATEMENTS = 5, 8
SHAPES = [
    (1,),
    (2,),
    (3,),
    (4,),
    (5,),
    (8,),
    (8,),
    (2, 2),
    (2, 3),
    (3, 2),
    (4, 3),
    (1, 4),
    (3, 1),
    (2, 1, 3),
    (2, 2, 2),
]
COMMON = ["i8", "i16", "i32", "i32", "i64", "index", "index", "f32", "f32"]

# The statements of each subject, the containers that `arith` works on beside them, and the elements that they need.
SUBJECTS: dict[str, tuple[list[Statement], list[str], list[str]]] = {
    "arith": (arith.STATEMENTS, ["", "", "vector"], []),
    "float": (arith.STATEMENTS + arith.FLOAT_STATEMENTS, ["", "", "vector"], arith.FLOATS),
    "small": (arith.STATEMENTS + arith.FLOAT_STATEMENTS[:3], ["", "", "vector"], SMALL),
    "index": (arith.STATEMENTS, [""], ["index"] * 4),
    "complex": (complexes.STATEMENTS, [""], ["complex<f32>", "complex<f64>"]),
    "affine": (affine.STATEMENTS, [""], ["index"]),
    "control": (control.STATEMENTS, [""], []),
    "vector": (vectors.STATEMENTS, ["vector"], []),
    "memref": (memrefs.STATEMENTS + linalg.STATEMENTS[2:], [""], []),
    "transfer": (transfers.STATEMENTS * 2 + memrefs.STATEMENTS[3:8], ["vector"], []),
    "tensor": (tensors.STATEMENTS + control.STATEMENTS[:3], ["tensor"], []),
    "buffers": (tensors.STATEMENTS + control.STATEMENTS, ["tensor"], []),
    "linalg": (linalg.STATEMENTS, ["tensor"], []),
    "relayout": (relayout.STATEMENTS * 3 + tensors.STATEMENTS[2:4], ["tensor"], []),
    "tosa": (tosa.STATEMENTS + tosa_ops.STATEMENTS + quant.STATEMENTS, ["tensor"], []),
}


def theme(random: Random, subjects: list[str]) -> Theme:
    elements = [random.choice(random.choice([COMMON, arith.INTEGERS + arith.FLOATS])) for _ in range(2)]
    result = Theme(random.sample(arith.STATEMENTS, 2), elements[: random.choice([1, 2])], [], random.sample(SHAPES, 2))
    for subject in random.choices(subjects, k=random.choice([1, 1, 2])):
        statements, containers, needed = SUBJECTS[subject]
        result.statements += random.choices(statements, k=8)
        result.containers += containers
        result.elements += needed
    return result


def observation(value: Value) -> Op:
    return Op(f"observe {value}", (), observe, (value.type,))


def stretch(g: Builder) -> None:
    """Ends by observing what nothing uses, all memory, and a little more: a rewrite may need a value's only use."""
    block = g.blocks[0]
    first, block.values = len(block.ops), []
    g.statements(STATEMENTS)
    used = {name for op in block.ops[first:] for name in op.uses}
    given = {op.results[0].name for op in walk(tuple(block.ops[first:])) if op.is_given}
    for value in block.values[:]:
        if value.name in given:
            wanted = value.name in used and (bool(value.owner) or (value.type.container == "tensor" and g.chance(0.3)))
        else:
            wanted = value.name not in used or g.chance(0.2)
        if wanted:
            with suppress(Undefined):
                g.append(observation(value))


def generate(seed: int, subjects: list[str] | None = None) -> Program:
    """All of the program is defined on one platform, which the seed chooses, and most of it on the others."""
    random, subjects = Random(seed), subjects or [*SUBJECTS, "vector"]
    g = Builder(random, random.choice([Platform(), Platform(), Platform(32, True)]), theme(random, subjects))
    for _ in range(STRETCHES):
        stretch(g)
        g.theme = theme(random, subjects)
    return tuple(g.blocks[0].ops)
