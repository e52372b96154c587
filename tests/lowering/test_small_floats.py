"""Every code of each float of 8 bits or fewer, and every pair of them, beside Google's ml_dtypes."""

import harness
import ml_dtypes
import numpy as np
import pytest
import simulator
from oracle.reference import numbers as oracle_numbers

NAMES = ["f8E5M2", "f8E4M3", "f8E3M4", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E8M0FNU"]
NAMES += ["f6E2M3FN", "f6E3M2FN", "f4E2M1FN"]
TYPES = {name: getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}") for name in NAMES}
SCALE = "f8E8M0FNU"
VULKAN = "spirv,+SignedZeroInfNanPreserve"

# The types that each chip converts by itself, with the instructions that must then be in its code.
INSTRUCTIONS = {
    ("f8E4M3FN", "nvvm:sm_89"): ["cvt.rn.satfinite.e4m3x2.f32", "cvt.rn.f16x2.e4m3x2"],
    ("f8E5M2", "nvvm:sm_90"): ["cvt.rn.satfinite.e5m2x2.f32", "cvt.rn.f16x2.e5m2x2"],
    ("f6E2M3FN", "nvvm:sm_100a"): ["cvt.rn.satfinite.e2m3x2.f32", "cvt.rn.f16x2.e2m3x2"],
    ("f6E3M2FN", "nvvm:sm_100f"): ["cvt.rn.satfinite.e3m2x2.f32", "cvt.rn.f16x2.e3m2x2"],
    ("f4E2M1FN", "nvvm:sm_120a"): ["cvt.rn.satfinite.e2m1x2.f32", "cvt.rn.f16x2.e2m1x2"],
    ("f8E4M3FNUZ", "rocdl:gfx942"): ["v_cvt_pk_fp8_f32", "v_cvt_pk_f32_fp8"],
    ("f8E5M2FNUZ", "rocdl:gfx942"): ["v_cvt_pk_bf8_f32", "v_cvt_pk_f32_bf8"],
    ("f8E4M3FN", "rocdl:gfx950"): ["v_cvt_pk_fp8_f32", "v_cvt_pk_f32_fp8"],
    ("f8E5M2", "rocdl:gfx1201"): ["v_cvt_pk_bf8_f32", "v_cvt_pk_f32_bf8"],
    ("f4E2M1FN", "rocdl:gfx950"): ["v_cvt_scalef32_pk_fp4_f32", "v_cvt_scalef32_pk_f32_fp4"],
}
# Each of these has such instructions only for another type, or only in a later PTX.
WITHOUT_INSTRUCTIONS = [("f8E4M3FN", "rocdl:gfx942"), ("f4E2M1FN", "nvvm:sm_100"), ("f8E5M2", "nvvm:sm_89,+ptx78")]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def numbers_of(name):
    return np.arange(1 << int(name[1]), dtype=np.uint8).view(TYPES[name]).astype(np.float64)


def nearest(name, numbers):
    """ml_dtypes rounds to an `f32` first. If that is made odd wherever it is inexact, it does no harm."""
    single = np.float32(numbers)
    cut = np.where(abs(single) > abs(numbers), np.nextafter(single, np.float32(0)), single)
    odd = (cut.view(np.uint32) | (np.isfinite(numbers) & (cut != numbers))).view(np.float32)
    rounded = odd.astype(TYPES[name]).astype(np.float64)
    if name == SCALE:
        # ml_dtypes rounds every subnormal f32 up.
        return np.where((numbers > 0) & (numbers < 1.5 * 2.0**-127), 2.0**-127, rounded)
    # Where a type has no NaN, ml_dtypes takes a zero, and PTX the largest number.
    return np.where(np.isnan(numbers) & (name[1] != "8"), ml_dtypes.finfo(TYPES[name]).max, rounded)


def run(kiln, target, inputs, ops, lanes=1):
    """Each of `ops`, which are pairs of a text and a result's type, on the arrays of `inputs`, named `%a` and so on."""
    arrays, parameters, body = [], [], ""
    count = len(inputs[0][1])
    padded = -(-count // (64 * lanes)) * 64 * lanes
    for letter, (ty, array) in zip("abcde", inputs, strict=False):
        arrays.append(np.resize(array.astype(TYPES[ty]).view(np.uint8) if ty in TYPES else array, padded))
        parameters.append(f"%all_{letter}: memref<?x{ty}>")
        body += f"%{letter} = vector.load %all_{letter}[%i] : memref<?x{ty}>, vector<{lanes}x{ty}>\n"
    kinds = list(dict.fromkeys(ty for _, ty in ops))
    for ty in kinds:
        arrays.append(np.zeros((len(ops), padded), {"f32": np.float32, "i1": bool}.get(ty, np.uint8)))
        parameters.append(f"%out_{ty}: memref<?x?x{ty}>")
    for row, (text, ty) in enumerate(ops):
        body += f"""%r{row} = {text.replace("<", f"vector<{lanes}x")}
            %row{row} = arith.constant {row} : index
            vector.store %r{row}, %out_{ty}[%row{row}, %i] : memref<?x?x{ty}>, vector<{lanes}x{ty}>\n"""
    source = kiln.folder / "small.mlir"
    source.write_text(f"""gpu.module @m {{ gpu.func @k({", ".join(parameters)}) kernel {{
        %id = gpu.global_id x
        %i = affine.apply affine_map<(id) -> (id * {lanes})>(%id)
        {body}
        gpu.return
    }} }}""")
    runner = harness if target.startswith(("cpu", "spirv")) else simulator
    flags = ["-t", target, "--workgroup-size=64", f"--grid={padded // 64 // lanes}"]
    out = dict(zip(kinds, runner.launch(kiln, source, arrays, *flags)[len(inputs) :], strict=True))
    rows = [(out[ty][row, :count], ty) for row, (_, ty) in enumerate(ops)]
    return [(row & (1 << int(ty[1])) - 1).view(TYPES[ty]) if ty in TYPES else row for row, ty in rows]


def assert_same(actual, expected, what):
    actual, expected = np.float64(actual), np.float64(expected)
    np.testing.assert_array_equal(actual, expected, what)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]), what)


def hard_to_round(name):
    """Each number, each tie, and their neighbours in `f32`, up to the tie past the largest."""
    finite = np.unique([number for number in numbers_of(name) if np.isfinite(number)])
    past = 2 * finite[-1] if name == SCALE else 2 * finite[-1] - finite[-2]
    ladder = np.array([*finite, past] if name == SCALE else [-past, *finite, past])
    exact = np.float32([*finite, *(ladder[:-1] / 2 + ladder[1:] / 2)])
    far = [np.inf, np.nan, 3e38, 1e-30, 1e-44]
    far += [] if name == SCALE else [-0.0, *np.negative(far)]
    return np.float32([*exact, *np.nextafter(exact, -np.inf), *np.nextafter(exact, np.inf), *far])


def directed(name, numbers):
    """What IEEE 754's other modes make of `numbers`, from the type's numbers on either side."""
    finite = np.unique([number for number in numbers_of(name) if np.isfinite(number)])
    lowest = finite[0] if name == SCALE else -np.inf
    down = np.array([lowest, *finite])[np.searchsorted(finite, numbers, "right")]
    up = np.array([*finite, np.inf])[np.searchsorted(finite, numbers, "left")]
    inward = np.where(numbers > 0, down, up)
    modes = {"downward": down, "upward": up, "toward_zero": inward, "to_nearest_away": numbers * (1 + 2.0**-40)}
    return {
        mode: nearest(name, np.where(np.isfinite(numbers), np.copysign(chosen, numbers), numbers))
        for mode, chosen in modes.items()
    }


def check_conversions(kiln, name, target, lanes=1):
    near = hard_to_round(name)
    codes = np.resize(numbers_of(name), len(near))
    ops = [(f"arith.extf %a : <{name}> to <f32>", "f32"), (f"arith.truncf %b : <f32> to <{name}>", name)]
    extended, rounded = run(kiln, target, [(name, codes), ("f32", near)], ops, lanes)
    assert_same(extended, codes, "extf")
    assert_same(rounded, nearest(name, np.float64(near)), "truncf")
    if name[1] == "8":
        is_nan = np.isnan(np.float32(rounded))
        assert rounded[is_nan].tobytes() == near[is_nan].astype(TYPES[name]).tobytes()


@pytest.mark.parametrize(
    "name, target", [*((name, on) for name in TYPES for on in ["cpu", VULKAN]), *WITHOUT_INSTRUCTIONS]
)
def test_conversions_are_exact_or_round_to_nearest_even(kiln, name, target):
    check_conversions(kiln, name, target)


@pytest.mark.parametrize("name, target", INSTRUCTIONS)
def test_a_chips_own_instructions_convert_alike(kiln, name, target):
    check_conversions(kiln, name, target, lanes=3)
    source, is_nvidia = kiln.folder / "small.mlir", target.startswith("nvvm")
    code = kiln.compile(source, target, "ptx" if is_nvidia else "asm").path.read_text()
    assert [instruction for instruction in INSTRUCTIONS[name, target] if instruction not in code] == []
    if is_nvidia:
        versions = {"sm_89": "8.1", "sm_90": "7.8", "sm_100a": "8.6", "sm_100f": "8.8", "sm_120a": "8.7"}
        assert f".version {versions[target.removeprefix('nvvm:')]}\n" in code
        kiln.compile_for_gpu(source, target)


@pytest.mark.parametrize("name", TYPES)
def test_wider_numbers_round_once_and_in_any_mode(kiln, name):
    near = np.repeat(np.float64(hard_to_round(name)), 2)
    doubles = near * np.resize([1 - 2.0**-50, 1 + 2.0**-50], len(near))
    integers = np.int64(np.clip(np.nan_to_num(doubles), -(2.0**62), 2.0**62))
    modes = directed(name, near)
    ops = {f"arith.truncf %a {mode} : <f32> to <{name}>": expected for mode, expected in modes.items()}
    ops[f"arith.truncf %b : <f64> to <{name}>"] = nearest(name, doubles)
    ops[f"arith.truncf %b upward : <f64> to <{name}>"] = directed(name, doubles)["upward"]
    ops[f"arith.sitofp %c : <i64> to <{name}>"] = nearest(name, np.float64(integers))
    inputs = [("f32", np.float32(near)), ("f64", doubles), ("i64", integers)]
    for text, actual in zip(ops, run(kiln, "cpu", inputs, [(text, name) for text in ops]), strict=True):
        assert_same(actual, ops[text], text)


@pytest.mark.parametrize(
    "name, target", [*((name, "cpu") for name in TYPES), ("f8E5M2", VULKAN), ("f8E5M2FNUZ", "rocdl:gfx942")]
)
def test_arithmetic_on_every_pair_rounds_once(kiln, name, target):
    numbers = numbers_of(name)
    a, b = np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))
    c = np.random.default_rng(1).choice(numbers, len(a))
    # A double holds each product, and Knuth's two-sum gives what a sum loses.
    total = a * b + c
    lost = (a * b - (total - (total - a * b))) + (c - (total - a * b))
    fused = np.where(np.nan_to_num(lost) != 0, np.nextafter(total, lost * np.inf), total)
    larger = np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))
    exact = {"arith.addf %a, %b": a + b, "arith.subf %a, %b": a - b, "arith.remf %a, %b": np.fmod(a, b)}
    # Only for the scale can an f32 not hold these. ml_dtypes computes in that too.
    exact |= {"arith.mulf %a, %b": np.float32(a * b), "arith.divf %a, %b": np.float32(a) / np.float32(b)}
    exact |= {"arith.maximumf %a, %b": larger, "math.fma %a, %b, %c": fused, "arith.negf %a": -a}
    exact |= {"math.absf %a": abs(a), "math.sqrt %a": np.sqrt(a), "math.exp %a": np.float32(np.exp(a))}
    exact |= {"math.roundeven %a": np.rint(a), "math.copysign %a, %c": np.copysign(a, c)}
    ops = {(f"{text} : <{name}>", name): nearest(name, np.float64(result)) for text, result in exact.items()}
    is_normal = np.isfinite(a) & (abs(a) >= float(ml_dtypes.finfo(TYPES[name]).smallest_normal))
    truths = {"arith.cmpf ule, %a, %b": ~(a > b), "math.isinf %a": np.isinf(a), "math.isnormal %a": is_normal}
    ops |= {(f"{text} : <{name}>", "i1"): truth for text, truth in truths.items()}
    for op, actual in zip(ops, run(kiln, target, [(name, a), (name, b), (name, c)], list(ops)), strict=True):
        # The sign of a NaN is not promised.
        judged = ~np.isnan(c) if "copysign" in op[0] else slice(None)
        assert_same(actual[judged], ops[op][judged], op[0])


@pytest.mark.parametrize("name", ["f4E2M1FN", "f6E2M3FN", SCALE])
def test_a_softmax_needs_no_nan_or_zero_to_start_from(kiln, name):
    rows = np.float32([[1, 2, 1], [4, 4, 1]] if name == SCALE else [[-4, -6, -4], [-6, -6, -3]])
    ty, source = f"tensor<?x3x{name}>", kiln.folder / "softmax.mlir"
    source.write_text(f"""func.func @softmax(%a: {ty}) -> {ty} {{
        %0 = linalg.softmax dimension(1) ins(%a : {ty}) outs(%a : {ty}) -> {ty}
        return %0 : {ty}
    }}""")
    np.save(kiln.folder / "rows.npy", rows.astype(TYPES[name]).view(np.uint8))
    kiln("run", source, "-t", "cpu", "--arg", kiln.folder / "rows.npy", "--save", kiln.folder)
    expected = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
    assert_same(np.load(kiln.folder / "result0.npy").view(TYPES[name]), expected.astype(TYPES[name]), "softmax")


def test_an_f128_rounds_once(kiln):
    """It is just above halfway from 16 to 18, by less than an `f64` can tell."""
    source = kiln.folder / "quad.mlir"
    source.write_text("""func.func @main() {
        %quad = arith.constant 0x40031000000000000000000000000001 : f128
        %byte = arith.truncf %quad : f128 to f8E4M3FN
        vector.print %byte : f8E4M3FN
        return
    }""")
    assert kiln("run", source, "-t", "cpu", "--entry=main") == "18\n"


@pytest.mark.parametrize("name", oracle_numbers.SMALL)
def test_the_oracle_knows_each_type(name):
    codes = [(code, number) for code, number in enumerate(numbers_of(name)) if not np.isnan(number)]
    assert_same([oracle_numbers.decode(code, name) for code in range(1 << int(name[1]))], numbers_of(name), "decode")
    assert [oracle_numbers.encode(number, name) for _, number in codes] == [code for code, _ in codes]
    near = np.float64([number for number in hard_to_round(name) if not np.isnan(number)])
    assert_same([oracle_numbers.nearest(number, name) for number in near.tolist()], nearest(name, near), "nearest")
