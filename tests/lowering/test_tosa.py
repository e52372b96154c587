"""Runs the samples of TOSA and `quant` in ops/, all in one module: in a kernel, and as a program.

Each sample is a function `main` on tensors. Its comments say:

    // arg: NAME = PYTHON    its next argument
    // expect: PYTHON        its next result, from NumPy and oracle/reference/specification.py
    // tolerance: 1e-5       for floats; otherwise results are exact
    // families: cpu nvvm    where its kernel is not for all four

Devices get only the small samples, unless KILN_TEST_EVERY_SAMPLE is set.
"""

import ctypes
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

import harness
import ml_dtypes
import numpy as np
import pytest
import simulator
from harness import ROOT, tool
from oracle.reference import specification
from test_kernels import directives, vocabulary

FILES = [ROOT / f"tests/lowering/ops/{dialect}.mlir" for dialect in ("tosa", "quant")]
OTHER_DTYPES = {"i1": bool, "bf16": "bfloat16", "f8E4M3FN": "float8_e4m3fn", "f8E8M0FNU": "float8_e8m0fnu"}


@dataclass
class Array:
    """An argument, or what is expected of a result."""

    type: str
    values: np.ndarray
    label: str = ""
    tolerance: float = 0

    def __post_init__(self):
        sizes, element = re.fullmatch(r"tensor<((?:[\d?]+x)*)(.*)>", self.type).groups()
        quantized = re.match(r"!quant.uniform<(\w+)", element)
        name = (quantized[1] if quantized else element).replace("ui", "u")
        self.bits = int(re.search(r"\d+", name)[0])
        self.dtype = np.dtype(OTHER_DTYPES.get(name) or f"{name[0]}{max(self.bits // 8, 1)}")
        self.values = np.asarray(self.values).astype(self.dtype)
        # The type without its quantization and the op that leads there, and the op from an element to its bits.
        self.element = f"i{self.bits}" if quantized else element
        self.plain, self.retype = f"tensor<{sizes}{self.element}>", "quant.scast" if quantized else "tensor.cast"
        self.cast = "builtin.unrealized_conversion_cast" if self.element.startswith("u") else "arith.bitcast"

    def check(self, actual):
        assert actual.shape == self.values.shape, self.label
        if self.dtype.kind in "biu":
            np.testing.assert_array_equal(actual.view(self.dtype), self.values, self.label)
        else:
            actual, wanted = actual.view(self.dtype).astype(float), self.values.astype(float)
            np.testing.assert_allclose(actual, wanted, self.tolerance, self.tolerance, err_msg=self.label)


@dataclass
class Sample:
    name: str
    text: str
    arguments: list[Array]
    results: list[Array]

    def call(self):
        operands = ", ".join(f"%{self.name}_in{nth}" for nth in range(len(self.arguments)))
        signature = f"({types(self.arguments)}) -> ({types(self.results)})"
        return f"%{self.name}:{len(self.results)} = func.call @{self.name}({operands}) : {signature}\n"


def types(arrays):
    return ", ".join(array.type for array in arrays)


def read(name, text):
    names = vocabulary("cpu") | vars(specification) | {"math": math, "ml_dtypes": ml_dtypes}
    names |= {"u8": np.uint8, "u32": np.uint32}
    for alias, meaning in re.findall(r"^(!\w+) = (.*)", text, re.MULTILINE):
        text = re.sub(rf"{alias}\b(?!\.)", meaning, text.replace(f"{alias} = {meaning}\n", ""))
    head = re.search(r"@main\((.*?)\)\s+-> \((.*?)\) \{", text)
    given, returned = (re.findall(r"tensor<.*?>(?=, %|, tensor|$)", part) for part in head.groups())
    arguments = []
    for ty, line in zip(given, directives(text, "arg"), strict=True):
        exec(line, names)
        arguments.append(Array(ty, names[line.split()[0]]))
    tolerance = float(next(iter(directives(text, "tolerance")), 0))
    expected = zip(returned, directives(text, "expect"), strict=True)
    results = [Array(ty, eval(source, names), f"{name}: {source}", tolerance) for ty, source in expected]
    return Sample(name, text.replace("@main", f"private @{name}"), arguments, results)


@pytest.fixture(scope="module")
def samples():
    cases = (enumerate(file.read_text().split("// -----\n"), 1) for file in FILES)
    return [read(f"{file.stem}{nth}", text) for file, each in zip(FILES, cases, strict=True) for nth, text in each]


def chosen(samples, target):
    """Large arrays take long to compile for a device, on lavapipe minutes."""
    if target == "cpu" or os.environ.get("KILN_TEST_EVERY_SAMPLE"):
        return samples
    return [sample for sample in samples if sum(it.values.size for it in sample.arguments + sample.results) < 50]


def test_each_op_has_a_sample():
    include = Path(tool("llvm-config-22", "--includedir").strip()) / "mlir/Dialect"
    headers = "".join((include / name).read_text() for name in ("Tosa/IR/TosaOps.h.inc", "Quant/IR/QuantOps.h.inc"))
    ops = set(re.findall(r'StringLiteral\("((?:tosa|quant)\.\w+)"\)', headers))
    sampled = set(re.findall(r"\w+\.\w+", "".join(file.read_text() for file in FILES)))
    assert ops - sampled == {"tosa.custom"}


def place(array, start):
    """The names of an element's indices, and an op that counts the elements up from `start`."""
    axes = range(array.values.ndim)
    indices = [f"%i{axis}" for axis in axes]
    terms = [str(start), *(f"i{axis} * {math.prod(array.values.shape[axis + 1 :])}" for axis in axes)]
    listed = ", ".join(indices)
    return indices, f"%place = affine.apply affine_map<({listed.replace('%', '')}) -> ({' + '.join(terms)})>({listed})"


def load(array, name, start):
    indices, count = place(array, start)
    static = f"tensor<{''.join(f'{size}x' for size in array.values.shape)}{array.element}>"
    return f"""{name}_static = tensor.generate {{
      ^body({", ".join(f"{index}: index" for index in indices)}):
        {count}
        %word = memref.load %in[%place] : memref<?xi64>
        %bits = arith.{"bitcast" if array.bits == 64 else "trunci"} %word : i64 to i{array.bits}
        %x = {array.cast} %bits : i{array.bits} to {array.element}
        tensor.yield %x : {array.element}
      }} : {static}
      {name}_plain = tensor.cast {name}_static : {static} to {array.plain}
      {name} = {array.retype} {name}_plain : {array.plain} to {array.type}
    """


def store(array, name, start):
    indices, count = place(array, start)
    loops = [f"affine.for {index} = 0 to {size} {{" for index, size in zip(indices, array.values.shape, strict=True)]
    return f"""affine.for %once = 0 to 1 {{
      %plain = {array.retype} {name} : {array.type} to {array.plain}
      {" ".join(loops)}
        {count}
        %x = tensor.extract %plain[{", ".join(indices)}] : {array.plain}
        %bits = {array.cast} %x : {array.element} to i{array.bits}
        %word = arith.{"bitcast" if array.bits == 64 else "extui"} %bits : i{array.bits} to i64
        memref.store %word, %out[%place] : memref<?xi64>
      {"}" * len(loops)}
    }}
    """


def kernel(samples):
    """It takes each element of each argument from a word of `%in`, and puts those of the results in `%out`."""
    text, loaded, stored = "", 0, 0
    for sample in samples:
        for nth, array in enumerate(sample.arguments):
            text += load(array, f"%{sample.name}_in{nth}", loaded)
            loaded += array.values.size
        text += sample.call()
        for nth, array in enumerate(sample.results):
            text += store(array, f"%{sample.name}#{nth}", stored)
            stored += array.values.size
    functions = "".join(sample.text for sample in samples)
    head = "gpu.func @all(%in: memref<?xi64>, %out: memref<?xi64>) kernel"
    return f"gpu.module @samples {{\n{functions}\n{head} {{\n{text}gpu.return\n}}\n}}"


@pytest.mark.parametrize("target", ["cpu", "spirv,+Int64,+SignedZeroInfNanPreserve", "nvvm:sm_80", "rocdl:gfx942"])
def test_samples_in_a_kernel(kiln, samples, target):
    family = re.match(r"\w+", target)[0]
    samples = [it for it in chosen(samples, target) if all(family in line for line in directives(it.text, "families"))]
    if family in ("spirv", "rocdl"):
        # They have no heap.
        samples = [sample for sample in samples if "?" not in sample.text]
    (kiln.folder / "samples.mlir").write_text(kernel(samples))
    arguments, results = ([array for it in samples for array in getattr(it, side)] for side in ("arguments", "results"))
    words = np.concatenate([array.values.ravel().view(f"u{array.dtype.itemsize}") for array in arguments], dtype="u8")
    out = np.zeros(sum(array.values.size for array in results), np.uint64)
    launch = (harness if family in ("cpu", "spirv") else simulator).launch
    out = launch(kiln, kiln.folder / "samples.mlir", [words, out], "--workgroup-size=1", "-O0", "-t", target)[1]
    for array in results:
        own, out = np.split(out, [array.values.size])
        array.check(own.astype(f"u{array.dtype.itemsize}").reshape(array.values.shape))


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_samples_as_a_program(kiln, samples, target):
    samples = chosen(samples, target)
    arguments = {f"{it.name}_in{nth}": array for it in samples for nth, array in enumerate(it.arguments)}
    results = {f"%{it.name}#{nth}": array for it in samples for nth, array in enumerate(it.results)}
    source, returned = kiln.folder / "samples.mlir", types(results.values())
    text = (
        f"func.func @main({', '.join(f'%{name}: {array.type}' for name, array in arguments.items())}) -> ({returned})"
    )
    text += f" {{\n{''.join(sample.call() for sample in samples)}return {', '.join(results)} : {returned}\n}}\n"
    source.write_text(text + "".join(sample.text for sample in samples))
    for name, array in arguments.items():
        np.save(kiln.folder / name, array.values)
    given = [f"--arg={kiln.folder / name}.npy" for name in arguments]
    kiln("run", source, "-t", target, "-O0", "--entry=main", "--save", kiln.folder, *given)
    for nth, array in enumerate(results.values()):
        actual = np.load(kiln.folder / f"result{nth}.npy")
        assert array.dtype.kind not in "iu" or actual.dtype == array.dtype, array.label
        array.check(actual)


def test_a_variable_keeps_its_value_between_calls(kiln):
    (kiln.folder / "double.mlir").write_text("""
        tosa.variable @power = dense<1> : tensor<i32>
        func.func @next() -> i32 {
          %old = tosa.variable_read @power : tensor<i32>
          %new = tosa.add %old, %old : (tensor<i32>, tensor<i32>) -> tensor<i32>
          tosa.variable_write @power, %new : tensor<i32>
          %number = tensor.extract %old[] : tensor<i32>
          return %number : i32
        }""")
    library = ctypes.CDLL(str(kiln.compile(kiln.folder / "double.mlir", "cpu", "so").path))
    assert [library.next() for _ in range(3)] == [1, 2, 4]


def test_long_integers(kiln):
    """Each function gives the high word of its result, from -3 * 2^100."""
    ty, x = "tensor<1xi128>", -3 << 100
    cases = {
        "bitwise_not": (f"%x : ({ty})", ~x),
        "abs": (f"%x : ({ty})", -x),
        "negate": (f"%x, %zero, %zero : ({ty}, {ty}, {ty})", -x),
        "reduce_max": (f"%x {{axis = 0 : i32}} : ({ty})", x),
        "reduce_min": (f"%x {{axis = 0 : i32}} : ({ty})", x),
        "cast": ("%huge : (tensor<1xf32>)", 2**127 - 1),
    }
    functions = (
        f"""func.func @{name}_high() -> i64 {{
          %x = arith.constant dense<{x}> : {ty}
          %zero = arith.constant dense<0> : {ty}
          %huge = arith.constant dense<3.0e38> : tensor<1xf32>
          %c0 = arith.constant 0 : index
          %c64 = arith.constant 64 : i128
          %result = tosa.{name} {operands} -> {ty}
          %number = tensor.extract %result[%c0] : {ty}
          %high = arith.shrui %number, %c64 : i128
          %word = arith.trunci %high : i128 to i64
          return %word : i64
        }}"""
        for name, (operands, _) in cases.items()
    )
    (kiln.folder / "long.mlir").write_text("\n".join(functions))
    library = ctypes.CDLL(str(kiln.compile(kiln.folder / "long.mlir", "cpu", "so").path))
    for name, (_, expected) in cases.items():
        assert ctypes.CFUNCTYPE(ctypes.c_int64)((f"{name}_high", library))() == expected >> 64, name


def test_blocks_out_of_order_and_tensors_without_a_rank(kiln):
    (kiln.folder / "odd.mlir").write_text("""
        func.func @pass(%c: tensor<i1>, %x: tensor<*xf32>, %y: tensor<*xf32>) -> tensor<*xf32> {
          %same = tosa.identity %x : (tensor<*xf32>) -> tensor<*xf32>
          %0 = tosa.cond_if %c (%a = %same) : tensor<i1> (tensor<*xf32>) -> tensor<*xf32> {
          ^then(%a: tensor<*xf32>):
            tosa.yield %a : tensor<*xf32>
          } else {
          ^else(%a: tensor<*xf32>):
            tosa.yield %y : tensor<*xf32>
          }
          return %0 : tensor<*xf32>
        }
        func.func @total() -> i32 {
          cf.br ^first
        ^second:
          %tiled = tosa.tile %wide, %thrice : (tensor<?xi32>, !tosa.shape<1>) -> tensor<?xi32>
          %sum = tosa.reduce_sum %tiled {axis = 0 : i32} : (tensor<?xi32>) -> tensor<1xi32>
          %c0 = arith.constant 0 : index
          %number = tensor.extract %sum[%c0] : tensor<1xi32>
          return %number : i32
        ^first:
          %bytes = "tosa.const"() <{values = sparse<[[1], [3]], [200, 7]> : tensor<4xui8>}> : () -> tensor<4xui8>
          %wide = tosa.cast %bytes : (tensor<4xui8>) -> tensor<?xi32>
          %thrice = tosa.const_shape {values = dense<3> : tensor<1xindex>} : () -> !tosa.shape<1>
          cf.br ^second
        }""")
    assert ctypes.CDLL(str(kiln.compile(kiln.folder / "odd.mlir", "cpu", "so").path)).total() == 3 * (200 + 7)
