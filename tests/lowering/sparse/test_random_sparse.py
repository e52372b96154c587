"""Sparse tensors are values, in any format, and are passed as the manifest says."""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import caller
import numpy as np
import pytest
from harness import tool
from random_sparse import Function

SPMV = """
#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 16 }>
func.func @spmv(%x: tensor<3xf32>, %a: tensor<?x3xf32, #csr>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.matvec ins(%a, %x : tensor<?x3xf32, #csr>, tensor<3xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
"""


@pytest.fixture(scope="module")
def allocator(tmp_path_factory):
    path = tmp_path_factory.mktemp("allocator") / "allocator.so"
    tool("cc", "-shared", "-fPIC", Path(__file__).with_name("allocator.c"), "-o", path)
    return path


def call(kiln, allocator, text, name, arrays, *flags):
    """In a process of its own, which may crash."""
    source = kiln.folder / "sparse.mlir"
    source.write_text(text)
    artifact = kiln.compile(source, "cpu", "so", "--c-interface", "--allocator", "grab,drop", *flags)
    (function,) = (function for function in artifact.manifest["functions"] if function["name"] == name)
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(caller.call, allocator, artifact.path, function, arrays).result()


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILN_TEST_SEEDS", 16))))
def test_random_function_gives_what_dense_arrays_give(kiln, allocator, seed):
    function = Function(seed)
    results = call(kiln, allocator, function.text, "entry", [tensor.array for tensor in function.arguments], "-O0")
    for result, expected in zip(results, function.results, strict=True):
        np.testing.assert_array_equal(result, expected.array, strict=True, err_msg=expected.name)


def test_manifest_and_show_name_each_buffer_of_an_argument(kiln, allocator):
    a, x, y = np.float32([[2, 0, 0], [0, 0, 0], [0, 7, 5], [1, 0, 3]]), np.float32([1, 2, 3]), np.float32([4, 5, 6, 7])
    assert call(kiln, allocator, SPMV, "spmv", [x, a, y])[0].tolist() == (y + a @ x).tolist()
    manifest = kiln.compile(kiln.folder / "sparse.mlir", "cpu", "obj").manifest
    assert manifest["functions"][0]["arguments"][1:6] == [
        "memref<?xi32>",
        "memref<?xi16>",
        "memref<?xf32>",
        "index",
        "index",
    ]
    shown = kiln("show", manifest["key"])
    assert "argument 1, a tensor<?x3xf32, #sparse_tensor" in shown
    assert "as 1: positions[1], 2: coordinates[1], 3: values, 4: size[0], 5: size[1]" in shown


def test_module_that_is_cut_into_units_passes_sparse_tensors_between_them(kiln, allocator):
    function = Function(0, steps=2)
    arguments, results = ([tensor.type for tensor in part] for part in [function.arguments, function.results])
    head = ", ".join(f"%x{number}: {spelt}" for number, spelt in enumerate(arguments))
    passed, given = ", ".join(f"%x{n}" for n in range(len(arguments))), ", ".join(f"%r{n}" for n in range(len(results)))
    filler = "linalg.fill ins(%x : f32) outs(%m : memref<?xf32>)\n" * 12
    text = function.text + "".join(
        f"""func.func @outer{number}({head}) -> ({", ".join(results)}) {{
          %x = arith.constant {number}.0 : f32
          %n = arith.constant 4 : index
          %m = memref.alloca(%n) : memref<?xf32>
          {filler}{given} = call @entry({passed}) : ({", ".join(arguments)}) -> ({", ".join(results)})
          return {given} : {", ".join(results)}
        }}\n"""
        for number in range(3)
    )
    (kiln.folder / "large.mlir").write_text(text)
    line = kiln("compile", kiln.folder / "large.mlir", "-t", "cpu", "-O0", "-o", kiln.folder / "large.o", "--json")
    assert json.loads(line)["units"] > 1
    got = call(kiln, allocator, text, "outer1", [tensor.array for tensor in function.arguments], "-O0")
    assert [array.tolist() for array in got] == [tensor.array.tolist() for tensor in function.results]
