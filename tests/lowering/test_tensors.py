"""Tensors are values: arguments stay as they are, each result is the caller's own, and nothing else is left."""

import os

import pytest
from harness import ROOT, tool
from random_tensors import Function


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    path = tmp_path_factory.mktemp("caller") / "caller.o"
    tool("cc", "-c", ROOT / "tests/lowering/call_tensors.c", "-o", path)
    return path


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILN_TEST_SEEDS", 40))))
def test_random_function_keeps_its_arguments_and_frees_its_temporaries(kiln, caller, seed):
    source, program, function = kiln.folder / "tensors.mlir", kiln.folder / "program", Function(seed)
    source.write_text(function.text)
    artifact = kiln.compile(source, "cpu", "obj", "-O0", "--c-interface", "--allocator", "grab,drop")
    tool("cc", caller, artifact.path, "-o", program)
    results = function.evaluate((1, 2, 3, 4), (5, 7, 9, 11))
    assert tool(program).split() == [*(str(number) for result in results for number in result), "leaked", "0"]


def test_tensor_can_be_read_after_an_outside_function_got_it_unranked(kiln):
    source = kiln.folder / "unranked.mlir"
    source.write_text("""
        func.func private @printMemrefF32(tensor<*xf32>)
        func.func @main() {
          %x = arith.constant 7.0 : f32
          %t = tensor.splat %x : tensor<2xf32>
          %u = tensor.cast %t : tensor<2xf32> to tensor<*xf32>
          call @printMemrefF32(%u) : (tensor<*xf32>) -> ()
          %i = arith.constant 1 : index
          %y = tensor.extract %t[%i] : tensor<2xf32>
          vector.print %y : f32
          return
        }""")
    assert kiln("run", source, "-t", "cpu", "-O0").splitlines()[1:] == ["[7,  7]", "7"]
