"""The ops of the `sparse_tensor` dialect, and the checks and warnings that go with them."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import tool

FOLDER = Path(__file__).parent
CONVERSION = """
#format = #sparse_tensor.encoding<{{ map = (i) -> {levels} }}>
func.func @main() {{
  %numbers = arith.constant dense<1.0> : tensor<{size}xf32>
  %open = tensor.cast %numbers : tensor<{size}xf32> to tensor<?xf32>
  %0 = sparse_tensor.convert %open : tensor<?xf32> to tensor<?xf32, #format>
  sparse_tensor.print %0 : tensor<?xf32, #format>
  return
}}
"""
EXPONENTIAL = """
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
func.func @f(%t: tensor<4xf32, #list>) -> tensor<4xf32, #list> {
  %0 = arith.mulf %t, %t : tensor<4xf32, #list>
  %1 = math.exp %0 : tensor<4xf32, #list>
  return %1 : tensor<4xf32, #list>
}
"""


@pytest.mark.parametrize("flags", [["-O0", "--index-bits=32"], ["-O1"]], ids=["narrow-index", "optimised"])
def test_ops_print_what_their_comments_say_and_leak_nothing(kiln, flags):
    artifact = kiln.compile(FOLDER / "ops.mlir", "cpu", "obj", "--allocator", "grab,drop", *flags)
    tool("llvm-objcopy-22", "--redefine-sym", "main=entry", artifact.path)
    main, libraries = kiln.folder / "main.c", tool("llvm-config-22", "--libdir").strip()
    main.write_text("extern long live; void entry(void); int main(void) { entry(); return live != 0; }")
    runner = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lmlir_c_runner_utils"]
    tool("cc", main, FOLDER / "allocator.c", artifact.path, "-o", kiln.folder / "program", *runner)
    expected = re.findall(r"// prints: (.*)", (FOLDER / "ops.mlir").read_text())
    assert tool(kiln.folder / "program").splitlines() == expected


@pytest.mark.parametrize(
    "size, levels, message",
    [
        (257, "(i : compressed), crdWidth = 8", "does not fit in 8 bits"),
        (256, "(i : compressed), posWidth = 8", "does not fit in 8 bits"),
        (4, "(i floordiv 4 : dense, i mod 4 : structured[2, 4])", "more than 2 of 4 numbers are not zero"),
        (5, "(i floordiv 2 : compressed, i mod 2 : dense)", "not a multiple of its blocks'"),
    ],
)
def test_tensor_that_does_not_fit_its_format_stops_the_program(kiln, size, levels, message):
    source = kiln.folder / "convert.mlir"
    source.write_text(CONVERSION.format(size=size, levels=levels))
    done = subprocess.run(kiln.command("run", source, "-t", "cpu", "-O0"), capture_output=True, text=True)
    assert done.returncode == 1
    assert message in done.stdout + done.stderr


def test_only_an_op_that_needs_dense_copies_gets_a_warning(kiln):
    source = kiln.folder / "input"
    source.write_text(EXPONENTIAL)
    command = kiln.command("compile", source, "-t", "cpu", "-O0", "-o", kiln.folder / "output")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert set(re.findall(r"input:(\d+):\d+: warning: `(\S+)` works on a dense copy", done.stderr)) == {
        ("5", "math.exp")
    }
