"""kiln against the reference evaluator, and the evaluator and the shrinker against what is known without either."""

import math
from dataclasses import replace

import numpy as np
import pytest
from oracle import report
from oracle.generate import generate, observation
from oracle.ir import INDEX, Op, Type, Value, needed, walk
from oracle.printer import Printer
from oracle.reference import affine, complexes, control, floats, integers, lanes, numbers, relayout, shaped, tosa
from oracle.reference.affine import Binary, Map
from oracle.reference.machine import Machine, Platform, Undefined, array, evaluate
from oracle.reference.numbers import Complex
from oracle.runs import Failure, Way, agrees, check, ways
from oracle.shrink import shrink, size

SEEDS = range(12)


@pytest.mark.parametrize("seed", SEEDS)
def test_program_gives_what_it_means_in_every_way(kiln, seed):
    program = generate(seed)
    for way in ways(seed):
        assert len(evaluate(program, way.platform)[1].observed) > 10
        if failure := check(kiln, program, way):
            small = shrink(failure, lambda candidate, way=way: check(kiln, candidate, way), most_runs=40)
            pytest.fail(report.save(small, kiln.folder / "failure.mlir", f"from --seed {seed}"), pytrace=False)


def count_trips(machine, element, is_unsigned, *bounds):
    return control.loop(machine, element, is_unsigned, lambda _, trips: [trips + 1], *bounds, 0)[0]


def packed(machine, lanes):
    return list(shaped.bitcast(machine, "i3", Type("i8", "vector", (3,)), array(lanes, (8,))))


def tiled(machine, numbers, tile, padding):
    tiling = relayout.Tiling((len(numbers),), (0,), (0,), (tile,))
    return relayout.pack(machine, tiling, (tile,), array(numbers, (-1,)), padding, None).tolist()


def one(expression):
    return Map(1, 0, (expression,))


# The first five are the examples in the descriptions of `arith`'s ops.
@pytest.mark.parametrize(
    "meaning, arguments, expected",
    [
        (integers.binary, ("divsi", "i32", "", 6, -2), -3),
        (integers.binary, ("ceildivsi", "i32", "", 7, -2), -3),
        (integers.binary, ("floordivsi", "i32", "", 5, -2), -3),
        (integers.binary, ("shrui", "i8", "", 160 - 256, 3), 20),
        (integers.binary, ("shrsi", "i8", "", 160 - 256, 3), -12),
        (integers.binary, ("ceildivsi", "i64", "", -(2**63), 1000), -9223372036854775),
        (integers.binary, ("divui", "i3", "", -1, 2), 3),
        (integers.extended, ("mului_extended", "i8", -1, -1), [1, -2]),
        (integers.compare, ("ugt", "index", -5, 0), -1),
        (integers.resize, (False, "index", "i8", 300), 44),
        (floats.arithmetic, ("addf", "f32", -0.0, 0.0), 0.0),
        (floats.arithmetic, ("minimumf", "f32", 0.0, -0.0), -0.0),
        (floats.arithmetic, ("maxnumf", "f32", math.nan, 2.0), 2.0),
        (floats.arithmetic, ("addf", "bf16", 256.0, 1.0), 256.0),
        (floats.arithmetic, ("addf", "bf16", 258.0, 1.0), 260.0),
        (floats.arithmetic, ("round", "f64", 0.49999999999999994), 0.0),
        (floats.arithmetic, ("fma", "f32", 1 + 2**-12, 1 + 2**-12, -1.0), 2**-11 + 2**-24),
        (floats.convert, ("truncf", "f32", "f16", 65520.0), math.inf),
        (floats.convert, ("truncf", "f32", "f4E2M1FN", 2.5), 2.0),
        (floats.directed, ("toward_zero", "f32", "f16", 1e9), 65504.0),
        (floats.directed, ("downward", "f32", "bf16", -257.0), -258.0),
        (floats.directed, ("to_nearest_away", "f32", "bf16", 257.0), 258.0),
        (floats.bitcast, ("i8", "f8E8M0FNU", 0), 2.0**-127),
        (floats.arithmetic, ("mulf", "f6E2M3FN", 3.0, -3.0), -7.5),
        (floats.arithmetic, ("negf", "f8E4M3FNUZ", 0.0), 0.0),
        (floats.bitcast, ("i4", "f4E2M1FN", -1), -6.0),
        (affine.apply, ("apply", one(Binary("mod", "d0", 4)), -7), 1),
        (affine.apply, ("apply", one(Binary("floordiv", "d0", 4)), -7), -2),
        (affine.delinearize, ((224, 224), False, 50176 * 3 + 224 * 2 + 1), [3, 2, 1]),
        (count_trips, ("i8", False, -100, 100, 25), 8),
        (count_trips, ("i8", True, 100, 200 - 256, 25), 4),
        (packed, ([1, 2, 3, -4, -3, -2, -1, 0],), [-47, 88, 31]),
        (tiled, ([1, 2, 3, 4, 5], 2, -1), [[1, 2], [3, 4], [5, -1]]),
        (tosa.cast, ("f32", "i8", 2.5), 2),
        (tosa.cast, ("f32", "i8", 900.0), 127),
        (tosa.cast, ("i32", "i1", 2), -1),
        (tosa.scale, ("i32", False, -101, 2**30, 31, 0, 0), -50),
    ],
)
def test_reference_gives_the_documented_value(meaning, arguments, expected):
    assert repr(meaning(Machine(Platform()), *arguments)) == repr(expected)


@pytest.mark.parametrize(
    "meaning, arguments",
    [
        (integers.binary, ("divsi", "i8", "", -128, -1)),
        (integers.binary, ("remui", "i8", "", 1, 0)),
        (integers.binary, ("shli", "i7", "", 1, 7)),
        (integers.binary, ("addi", "i8", "nsw", 127, 1)),
        (integers.binary, ("subi", "i8", "nuw", 0, 1)),
        (floats.convert, ("fptosi", "f32", "i8", 128.0)),
        (floats.arithmetic, ("maxnumf", "f32", 0.0, -0.0)),
        (floats.bitcast, ("f32", "i32", math.nan)),
        (affine.apply, ("apply", one(Binary("mod", 4, "d0")), 0)),
        (count_trips, ("i8", False, 0, 127, 100)),
        (lanes.in_any_order, ("addf", "f32", [2.0**24, 1.0, 1.0])),
        (shaped.extract, ((2,), array([1, 2], (2,)))),
    ],
)
def test_reference_refuses_what_has_no_one_meaning(meaning, arguments):
    with pytest.raises(Undefined):
        meaning(Machine(Platform()), *arguments)


@pytest.mark.parametrize("element, dtype", [("f16", np.float16), ("f32", np.float32)])
def test_rounding_and_bits_are_numpys(element, dtype):
    random = np.random.default_rng(0)
    doubles = np.ldexp(random.integers(-(2**13), 2**13, 2000), random.integers(-170, 130, 2000) // dtype().itemsize * 4)
    with np.errstate(over="ignore"):
        narrow = doubles.astype(dtype)
    for double, rounded, bits in zip(
        doubles.tolist(), narrow.tolist(), narrow.view(f"u{narrow.itemsize}"), strict=True
    ):
        assert numbers.nearest(double, element).hex() == rounded.hex() == numbers.decode(int(bits), element).hex()
        assert numbers.encode(rounded, element) == bits


def test_bound_on_a_complex_function_tells_branches_apart():
    machine = Machine(Platform())
    phase = complexes.apply(machine, "log", "f32", complexes.apply(machine, "exp", "f32", Complex(0.5, 5.0))).im
    assert agrees(phase, float(np.float32(5 - 2 * math.pi)))
    assert not agrees(phase, 5.0)


def shift_by(amount):
    a, b, result = (Value(f"%v{at}", INDEX) for at in range(3))
    inputs = [Op("input", (value,), lanes.given, (INDEX, (number,))) for value, number in [(a, 3), (b, amount)]]
    shift = Op(f"index.shl {a}, {b}", (result,), lanes.lanewise, (integers.binary, ("shli", "index", "")))
    return (*inputs, shift, observation(a), observation(result))


def test_op_is_dropped_with_its_users_only_where_it_is_undefined():
    wide, narrow = (evaluate(shift_by(40), Platform(bits))[1].observed for bits in (64, 32))
    assert (wide, narrow) == ([(INDEX, [3]), (INDEX, [3 << 40])], [(INDEX, [3])])


def test_seed_fixes_the_program():
    first, again, other = (Printer(generate(seed), Platform(), opaque=True).kernel() for seed in (1, 1, 2))
    assert first == again != other


def test_wrong_op_is_found_and_saved_with_its_values(kiln):
    """The program's text says `shru` where its meaning is `shl`, as if kiln had mixed them up."""
    program = tuple(replace(op, text=op.text.replace("shl", "shru")) for op in shift_by(1))
    for way in [Way("cpu"), Way("cpu", opaque=False), Way("cpu", plain=True)]:
        text = report.save(check(kiln, program, way), kiln.folder / "saved.mlir", "from a test")
        assert "// %v2 should be [6]\n// %v2 is        [1]\n" in text
    assert kiln("run", kiln.folder / "saved.mlir", "-t", "cpu", "--entry=main").split() == ["3", "1"]


def test_shrinker_leaves_little_but_the_op_that_fails():
    def refuses_subtraction(candidate):
        program, _ = evaluate(needed(candidate), Platform())
        guilty = any(op.name == "arith.subi" for op in walk(program))
        return Failure(Way("cpu"), program, "", [], 0, "error: no subtraction") if guilty else None

    failure = refuses_subtraction(generate(3, ["arith"]))
    small = shrink(failure, refuses_subtraction)
    assert size(failure.program) > 40
    assert "arith.subi" in report.op_names(small)
    assert size(small.program) <= 3
