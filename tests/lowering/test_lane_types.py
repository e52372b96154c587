"""Shuffles, rotations, broadcasts and subgroup reductions of each type, and by each op."""

import functools

import harness
import ml_dtypes
import numpy as np
import pytest
import simulator

VULKAN = "spirv,+Int64,+Float64,+GroupNonUniformArithmetic,+SignedZeroInfNanPreserve"
THREADS = 42


def run(kiln, target, body, stored, arrays, size=3):
    """Runs a body in which `%x` is the thread's element of the first array."""
    source = kiln.folder / "types.mlir"
    source.write_text(f"""gpu.module @m {{ gpu.func @k(%a: memref<?x{stored}>, %out: memref<?x?x{stored}>) kernel {{
        %i = gpu.global_id x
        %x = memref.load %a[%i] : memref<?x{stored}>
        {body}
        gpu.return
    }} }}""")
    runner = harness if target.startswith(("spirv", "cpu")) else simulator
    return runner.launch(kiln, source, arrays, "-t", target, f"--workgroup-size={size}", f"--grid={THREADS // size}")[1]


def store(value, row, stored):
    return (
        f"%row{row} = arith.constant {row} : index\nmemref.store {value}, %out[%row{row}, %i] : memref<?x?x{stored}>\n"
    )


def by_workgroup(combine, values):
    return [functools.reduce(combine, values[n // 3 * 3 :][:3]) for n in range(THREADS)]


@pytest.mark.parametrize("target", [*simulator.TARGETS[:2], VULKAN])
@pytest.mark.parametrize("bits", [1, 5, 8, 16, 32, 64])
def test_integers_reduce_by_every_op(kiln, target, bits):
    def signed(value):
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

    ops = {"add": int.__add__, "mul": int.__mul__, "and": int.__and__, "or": int.__or__, "xor": int.__xor__}
    for name, pick in [("min", min), ("max", max)]:
        ops |= {f"{name}si": pick, f"{name}ui": functools.partial(pick, key=lambda value: value % (1 << bits))}
    narrow, widen = ("arith.trunci", "arith.extsi") if bits < 64 else ("arith.bitcast",) * 2
    body = f"%narrow = {narrow} %x : i64 to i{bits}\n"
    for row, op in enumerate(ops):
        body += f"%r{row} = gpu.subgroup_reduce {op} %narrow : (i{bits}) -> i{bits}\n"
        body += f"%w{row} = {widen} %r{row} : i{bits} to i64\n" + store(f"%w{row}", row, "i64")
    values = np.random.default_rng(1).integers(-(2**63), 2**63, THREADS)
    out = run(kiln, target, body, "i64", [values, np.zeros((len(ops), THREADS), np.int64)])
    own = [signed(int(value)) for value in values]
    assert out.tolist() == [list(map(signed, by_workgroup(combine, own))) for combine in ops.values()]


@pytest.mark.parametrize("target", [*simulator.TARGETS[:2], VULKAN])
@pytest.mark.parametrize("ty", ["f8E5M2", "f16", "bf16", "f32", "f64"])
def test_floats_reduce_by_every_op(kiln, target, ty):
    def ordered(pick):
        return lambda a, b: np.nan if np.isnan(a + b) else pick(a, b, key=lambda x: (x, not np.signbit(x)))

    ops = {"add": np.add, "mul": np.multiply, "minnumf": np.fmin, "maxnumf": np.fmax}
    ops |= {"minimumf": ordered(min), "maximumf": ordered(max)}
    narrow, widen = ("arith.truncf", "arith.extf") if ty != "f64" else ("arith.bitcast",) * 2
    body = f"%narrow = {narrow} %x : f64 to {ty}\n"
    for row, op in enumerate(ops):
        body += f"%r{row} = gpu.subgroup_reduce {op} %narrow : ({ty}) -> {ty}\n"
        body += f"%w{row} = {widen} %r{row} : {ty} to f64\n" + store(f"%w{row}", row, "f64")
    # Sums and products of these are exact in every type of 16 bits or more.
    values = np.random.default_rng(1).choice([-3.0, -1.0, 0.5, 2.0], THREADS)
    values[:12] = [0.0, -0.0, 0.0, -0.0, 0.0, -0.0, np.nan, 1, 2, 1, 2, np.nan]
    out = run(kiln, target, body, "f64", [values, np.zeros((len(ops), THREADS))])
    expected = np.array([by_workgroup(combine, values) for combine in ops.values()])
    if ty == "f8E5M2":
        expected = expected.astype(ml_dtypes.float8_e5m2).astype(float)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.signbit(out[4:, :6]), np.signbit(expected[4:, :6]))


TYPES = {"i1": 1, "i37": 37, "i128": 128, "bf16": 16, "f64": 64, "f8E4M3FN": 8, "f4E2M1FN": 4}
TYPES |= {"vector<3xi8>": 24, "vector<5xi1>": 5, "vector<2xi4>": 8, "vector<3xf16>": 48}
# No exponent is all ones, so no float is a NaN.
PATTERNS = np.random.default_rng(1).integers(0, 2**63, THREADS) & 0x3FFF_BFFF_BFFF_BFFF


def exchanged(kiln, target, types, exchange, size=THREADS):
    """For each type, the bits that each thread has after `exchange`, which makes `%read#` of `%own#`."""
    body = "%one = arith.constant 1 : i32\n"
    for row, (ty, bits) in enumerate(types.items()):
        narrow, widen = "arith.trunci", "arith.extui"
        if bits >= 64:
            narrow, widen = (widen, narrow) if bits > 64 else ("arith.bitcast",) * 2
        cast = "arith.index_castui" if ty == "index" else "arith.bitcast"
        there, back = f"%own# = {cast} %int# : i{bits} to {ty}", f"%back# = {cast} %read# : {ty} to i{bits}"
        if ty.startswith("vector"):
            whole = f"vector<{'1x' * ty.count('x')}i{bits}>"
            there = f"""%one# = vector.broadcast %int# : i{bits} to {whole}
                %own# = vector.bitcast %one# : {whole} to {ty}"""
            back = f"""%all# = vector.bitcast %read# : {ty} to {whole}
                %back# = vector.extract %all#{[0] * ty.count("x")} : i{bits} from {whole}"""
        body += f"""%int# = {narrow} %x : i64 to i{bits}
            {there}
            {exchange} : {ty}
            {back}
            %w# = {widen} %back# : i{bits} to i64\n""".replace("#", str(row))
        body += store(f"%w{row}", row, "i64")
    return run(kiln, target, body, "i64", [PATTERNS, np.zeros((len(types), THREADS), np.int64)], size).tolist()


def taken_from(types, source):
    return [[int(PATTERNS[source(n)]) % (1 << bits) for n in range(THREADS)] for bits in types.values()]


@pytest.mark.parametrize("target", ["cpu", *simulator.TARGETS[:2]])
@pytest.mark.parametrize("width", [8, 128])
def test_shuffle_moves_every_bit_of_any_type(kiln, target, width):
    shuffle = f"%width# = arith.constant {width} : i32\n%read#, %valid# = gpu.shuffle xor %own#, %one, %width#"
    assert exchanged(kiln, target, TYPES, shuffle) == taken_from(TYPES, lambda n: n ^ 1)


def types_on(target):
    return {ty: bits for ty, bits in TYPES.items() if bits <= 64 or not target.startswith("spirv")}


@pytest.mark.parametrize("target", ["cpu", VULKAN, *simulator.TARGETS[:2]])
def test_rotate_moves_every_bit_of_any_type(kiln, target):
    types = types_on(target)
    read = exchanged(kiln, target, types, "%read#, %valid# = gpu.rotate %own#, 1, 2")
    assert read == taken_from(types, lambda n: n ^ 1)


@pytest.mark.parametrize(
    "target", ["cpu", "spirv,+Int64,+Float64", f"{VULKAN},+GroupNonUniformBallot", *simulator.TARGETS[:2]]
)
def test_broadcast_moves_every_bit_of_any_type(kiln, target):
    types = types_on(target) | {"index": 31, "vector<1x3xi8>": 24}
    read = exchanged(kiln, target, types, "%read# = gpu.subgroup_broadcast %own#, first_active_lane", 3)
    assert read == taken_from(types, lambda n: n // 3 * 3)
