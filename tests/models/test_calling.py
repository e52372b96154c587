"""Calling a program from Python, C and the command line."""

import contextlib
import multiprocessing
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import kiln
import ml_dtypes
import numpy as np
import pytest

LAYER = harness.ROOT / "examples/programs/layer.mlir"
X, W = (np.random.default_rng(0).standard_normal(shape).astype("f4") for shape in ((700, 64), (64, 32)))

SMALL = """
func.func @scale(%x: tensor<?xf32>, %by: f32, %size: index) -> (tensor<?xf32>, index) {
  %first = arith.constant 0 : index
  %own = tensor.dim %x, %first : tensor<?xf32>
  %fits = arith.cmpi ule, %own, %size : index
  cf.assert %fits, "it is too long"
  %all = tensor.splat %by[%own] : tensor<?xf32>
  %y = arith.mulf %x, %all : tensor<?xf32>
  return %y, %own : tensor<?xf32>, index
}
func.func @square(%size: index) -> tensor<?x?xi8> {
  %one = arith.constant 1 : i8
  %all = tensor.splat %one[%size, %size] : tensor<?x?xi8>
  return %all : tensor<?x?xi8>
}
func.func @add(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %sum = arith.addi %a, %b : tensor<?xi32>
  return %sum : tensor<?xi32>
}
func.func @copy(%to: memref<?xf32>, %from: memref<?xf32>) {
  linalg.negf ins(%from : memref<?xf32>) outs(%to : memref<?xf32>)
  return
}
func.func @pairs(%x: tensor<4xf32>, %starts: tensor<1xi32>) -> tensor<1xf32> {
  %one = arith.constant 1 : index
  %all = tensor.generate {
  ^body(%i: index):
    %number = tensor.extract %starts[%i] : tensor<1xi32>
    %start = arith.index_cast %number : i32 to index
    %pair = tensor.extract_slice %x[%start] [2] [1] : tensor<4xf32> to tensor<2xf32>
    %second = tensor.extract %pair[%one] : tensor<2xf32>
    tensor.yield %second : f32
  } : tensor<1xf32>
  return %all : tensor<1xf32>
}
func.func @columns(%x: tensor<3x4xf32>, %n: index) -> tensor<?xf32> {
  %four = arith.constant 4 : index
  %first = arith.constant 0 : index
  %positive = arith.maxsi %n, %first : index
  %count = arith.remui %positive, %four : index
  %some = tensor.extract_slice %x[0, 0] [3, %count] [1, 1] : tensor<3x4xf32> to tensor<3x?xf32>
  %flat = tensor.collapse_shape %some [[0, 1]] : tensor<3x?xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}
func.func @on_the_stack(%at: index) -> index {
  %all = memref.alloca() : memref<4000000xindex>
  %first = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = arith.constant 4000000 : index
  scf.for %i = %first to %end step %one {
    memref.store %i, %all[%i] : memref<4000000xindex>
  }
  %own = memref.load %all[%at] : memref<4000000xindex>
  return %own : index
}
func.func @negate(%m: memref<2x?xf32>) -> memref<2x?xf32> {
  linalg.negf ins(%m : memref<2x?xf32>) outs(%m : memref<2x?xf32>)
  return %m : memref<2x?xf32>
}
"""


def in_order(x, w):
    """What plain loops give, to the last bit."""
    product = np.zeros((len(x), w.shape[1]), "f4")
    for level in range(len(w)):
        product += x[:, level, None] * w[level]
    y = np.maximum(product, 0)
    return y, np.add.accumulate(y, 1)[:, -1]


@pytest.mark.parametrize("rows", [0, 1, 70])
def test_exact_math_gives_the_bits_of_plain_loops_on_every_target(check, rows):
    check(LAYER, [X[:rows], W], in_order(X[:rows], W), simulated=rows == 70, tolerance=0)


def test_fast_math_gives_the_same_bits_on_any_number_of_threads():
    one, two = (kiln.load(LAYER, threads=threads, options=kiln.Options(math="Fast")).main(X, W) for threads in (1, 2))
    assert [array.tobytes() for array in one] == [array.tobytes() for array in two]
    np.testing.assert_allclose(one[1], in_order(X, W)[1], 1e-5)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_calls_from_many_threads(target):
    main = kiln.load(LAYER, target).main
    with ThreadPoolExecutor(8) as pool:
        for rows, (_, sums) in enumerate(pool.map(lambda rows: main(X[: rows * 7], W), range(100))):
            np.testing.assert_allclose(sums, np.maximum(X[: rows * 7] @ W, 0).sum(1), 1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_call():
    main = kiln.load(LAYER).main
    expected = main(X, W)[1]
    child = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_equal(main(X, W)[1], expected))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_arrays_of_any_layout():
    main, unaligned = kiln.load(LAYER).main, np.frombuffer(b"\0" + X.tobytes(), "f4", offset=1).reshape(X.shape)
    for x in (np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 0)[::2], unaligned):
        np.testing.assert_array_equal(main(x, W)[0], in_order(X, W)[0])


def test_a_memref_is_written_in_place():
    negate, array = kiln.load(SMALL)["negate"], np.ones((2, 6), "f4")
    assert (negate(array) == -1).all()
    negate(array[:, ::2])
    assert array[0].tolist() == [1, -1] * 3
    kiln.load(SMALL).copy(array[1, ::2], array[1, ::2])
    assert (array[1] == -1).all()


def test_a_call_has_a_large_stack_of_its_own():
    assert kiln.load(SMALL).on_the_stack(77) == 77


def test_a_slice_outside_a_constant_fails_the_call():
    ty = "tensor<8x8xf32>"
    main = kiln.load(f"""func.func @main(%x: {ty}) -> {ty} {{
      %w = arith.constant dense<{X[:8, :8].tolist()}> : {ty}
      %four = arith.constant 4 : index
      %part = tensor.extract_slice %w[%four, 0] [8, 8] [1, 1] : {ty} to {ty}
      %y = linalg.matmul ins(%x, %part : {ty}, {ty}) outs(%x : {ty}) -> {ty}
      return %y : {ty}
    }}""").main
    with pytest.raises(kiln.Error, match="takes 8 elements from 4 on"):
        main(X[:8, :8])


def test_a_size_may_be_a_remainder():
    x = X[:3, :4]
    assert kiln.load(SMALL).columns(x, 6).tolist() == x[:, :2].ravel().tolist()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X,), "`main` takes 2 arguments, and got 1"),
        ((X, 1.0, 2), "`main` takes 2 arguments, and got 3"),
        ((X, W.astype("f8")), "argument 1 of `main`, tensor<64x32xf32>: it needs float32, and got float64"),
        ((X.T, W), r"argument 0 .* needs the shape \(\?, 64\), and got \(64, 700\)"),
        ((X, None), "argument 1 .* needs an array, and got a NoneType"),
        ((X, np.array(["a"])), "argument 1 .* needs numbers"),
    ],
)
def test_a_wrong_argument_is_named(arguments, words):
    with pytest.raises(kiln.ArgumentError, match=words):
        kiln.load(LAYER).main(*arguments)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_a_failure_is_an_error_and_the_program_goes_on(target):
    program = kiln.load(SMALL, target)
    for call, words in [
        (lambda: program.scale(X[0], 2, 63), "`scale`: it is too long"),
        (lambda: program.scale(X[0], 2, 0.5), "argument 2 .* needs index"),
        (lambda: program.square(2**23), "cannot allocate|holds at most"),
        (lambda: program.square(2**32), "too large for any memory"),
        (
            lambda: program.pairs(X[0, :4], np.array([2**30], "i4")),
            r"takes 2 elements from \? on, of an axis that has 4",
        ),
        (lambda: program.square(-1), "has a size of -1"),
        (lambda: program.add(np.ones(2, "i4"), np.ones(3, "i4")), "equal, and they are 2 and 3"),
    ]:
        with pytest.raises(kiln.Error, match=words):
            call()
    y, size = program.scale(X[0], 2, 64)
    assert (y.tolist(), size) == ((X[0] * 2).tolist(), 64)


def test_calls_leak_nothing():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    program, ones = kiln.load(SMALL), np.ones(3, "i4")

    def call(times):
        for _ in range(times // 100):
            for _ in range(99):
                program.add(ones, ones)
            with contextlib.suppress(kiln.Error):
                program.add(ones, ones[:2])

    call(10_000)
    before = resident()
    call(200_000)
    assert resident() - before < 200_000 * 8, "the smallest allocation is 16 bytes"


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_the_command_compiles_a_program_and_runs_it_without_a_daemon(command, tmp_path, target):
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "w.npy", W)
    given = [f"--arg={tmp_path}/x.npy", f"--arg={tmp_path}/w.npy", "--threads=2", f"--save={tmp_path}"]
    program = command.compile(LAYER, target, "program").path
    for run in (
        lambda: command("run", LAYER, "-t", target, *given),
        lambda: harness.Kiln("unix:/none", tmp_path)("run", program, *given),
    ):
        assert run() == ""
        np.testing.assert_array_equal(np.load(tmp_path / "result1.npy"), in_order(X, W)[1])
        (tmp_path / "result1.npy").unlink()
    assert kiln.Client("unix:/none", fallback=False).load(program).main(X, W)[0].shape == (700, 32)


def test_a_comment_does_not_change_how_the_command_runs_a_module(command, tmp_path):
    source = tmp_path / "seven.mlir"
    source.write_text("""// Once a gpu.launch
func.func @seven() -> tensor<i32> {
  %seven = stablehlo.constant dense<7> : tensor<i32>
  return %seven : tensor<i32>
}
func.func @same(%x: tensor<i32>) -> tensor<i32> {
  return %x : tensor<i32>
}""")
    assert command("run", source, "-t", "cpu") == "7\n"
    assert command("run", source, "-t", "spirv", "--arg=8") == "8\n"


def test_a_file_that_is_no_whole_program_is_refused(command):
    whole = command.compile(LAYER, "cpu", "program").path.read_bytes()
    for file in (whole[: len(whole) // 2], whole[:-99], command.compile(LAYER, "cpu", "so").path.read_bytes()):
        with pytest.raises(kiln.Error, match="this is not a program"):
            kiln.load(file)


def test_a_program_of_format_1_still_runs():
    """`kiln compile examples/programs/layer.mlir -t TARGET --emit program` made each, for x86-64."""
    for name in ("program-1-cpu.so", "program-1-spirv.so"):
        np.testing.assert_array_equal(
            kiln.load(harness.ROOT / "tests/fixtures" / name).main(X, W)[1], in_order(X, W)[1]
        )


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]])
def test_the_example_in_c(command, tmp_path, compiler):
    program = command.compile(LAYER, "cpu", "program", f"--header={tmp_path}/layer.h").path
    libraries = [f"-L{harness.BINARIES}", f"-Wl,-rpath,{harness.BINARIES}", "-lkiln_runtime", "-fsanitize=leak"]
    source = harness.ROOT / "examples/programs/layer.c"
    harness.tool(*compiler, "-Wall", "-Wextra", "-Werror", f"-I{tmp_path}", source, *libraries, "-o", tmp_path / "main")
    assert harness.tool(tmp_path / "main", program) == "3 rows, and the last has the sum 2048\n"
    missing = subprocess.run([tmp_path / "main", "missing.so"], capture_output=True, text=True)
    assert (missing.returncode, missing.stderr.split(":")[:2]) == (1, ["missing.so", " cannot read it"])


@pytest.mark.parametrize("ty", ["f16", "bf16", "f32", "f64"])
def test_each_function_gives_the_same_in_vectors_as_alone(ty):
    unary = (
        "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2"
    )
    unary += " round roundeven rsqrt sin sinh sqrt tan tanh trunc"
    floats, words = f"tensor<?x{ty}>", "tensor<?xi32>"
    ops = [f"math.{name} %x : {floats}" for name in unary.split()]
    ops += [f"{name} %x, %y : {floats}" for name in ("math.atan2", "math.powf", "math.copysign", "arith.remf")]
    ops += [f"math.fma %x, %y, %x : {floats}", f"math.fpowi %x, %n : {floats}, {words}"]
    # They are added up, so that one kernel has them all.
    body = "".join(
        f"%v{nth} = {op}\n%b{nth} = math.isfinite %v{nth} : {floats}\n"
        f"%k{nth} = arith.select %b{nth}, %v{nth}, %y : tensor<?xi1>, {floats}\n"
        f"%s{nth + 1} = arith.addf %s{nth}, %k{nth} : {floats}\n"
        for nth, op in enumerate(ops)
    )
    head = f"func.func @main(%x: {floats}, %y: {floats}, %s0: {floats}, %n: {words}) -> {floats}"
    main = kiln.load(f"{head} {{\n{body}return %s{len(ops)} : {floats}\n}}").main
    dtype = {"f16": "f2", "bf16": ml_dtypes.bfloat16, "f32": "f4", "f64": "f8"}[ty]
    arguments = [*X[:3, :41].astype(dtype), np.arange(41, dtype="i4") % 7 - 3]
    alone = [main(*(array[nth : nth + 1] for array in arguments)) for nth in range(41)]
    assert main(*arguments).tobytes() == np.concatenate(alone).tobytes()
