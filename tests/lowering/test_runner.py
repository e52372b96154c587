"""What `kiln run` has in common with MLIR's own runner: entry points in the `llvm` dialect, and helper functions."""

import re

from harness import run_program

LIFETIME = """
llvm.func @putchar(i32) -> i32
llvm.mlir.global_ctors ctors = [@second, @first], priorities = [2 : i32, 1 : i32], data = [#llvm.zero, #llvm.zero]
llvm.mlir.global_dtors dtors = [@last], priorities = [1 : i32], data = [#llvm.zero]
""" + "".join(
    f"""llvm.func {"" if name == "entry" else "internal"} @{name}() {{
      %letter = llvm.mlir.constant({ord(letter)} : i32) : i32
      llvm.call @putchar(%letter) : (i32) -> i32
      llvm.return
    }}\n"""
    for name, letter in {"first": "a", "second": "b", "entry": "c", "last": "d"}.items()
)

HELPERS = """
func.func private @rtsrand(i64) -> !llvm.ptr
func.func private @rtrand(!llvm.ptr, i64) -> i64
func.func private @rtdrand(!llvm.ptr)
func.func private @mlirAlignedAlloc(i64, i64) -> i64
func.func private @mlirAlignedFree(i64)
func.func private @shuffle(memref<?xi64>, !llvm.ptr) attributes {llvm.emit_c_interface}
func.func private @stdSortI64(index, memref<?xi64>) attributes {llvm.emit_c_interface}
func.func private @printMemrefVector4x4xf32(memref<?x?xvector<4x4xf32>>) attributes {llvm.emit_c_interface}
func.func @entry() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0 : i64
  %page = arith.constant 4096 : i64
  %generator = call @rtsrand(%page) : (i64) -> !llvm.ptr
  %list = memref.alloca(%c9) : memref<?xi64>
  call @shuffle(%list, %generator) : (memref<?xi64>, !llvm.ptr) -> ()
  call @stdSortI64(%c9, %list) : (index, memref<?xi64>) -> ()
  %sorted = vector.load %list[%c0] : memref<?xi64>, vector<9xi64>
  vector.print %sorted : vector<9xi64>
  %only = call @rtrand(%generator, %zero) : (!llvm.ptr, i64) -> i64
  vector.print %only : i64
  call @rtdrand(%generator) : (!llvm.ptr) -> ()
  %address = call @mlirAlignedAlloc(%page, %page) : (i64, i64) -> i64
  %rest = arith.remui %address, %page : i64
  vector.print %rest : i64
  call @mlirAlignedFree(%address) : (i64) -> ()
  %matrices = memref.alloca(%c1, %c1) : memref<?x?xvector<4x4xf32>>
  %matrix = arith.constant dense<2.5> : vector<4x4xf32>
  memref.store %matrix, %matrices[%c0, %c0] : memref<?x?xvector<4x4xf32>>
  call @printMemrefVector4x4xf32(%matrices) : (memref<?x?xvector<4x4xf32>>) -> ()
  return
}"""


def test_an_llvm_function_runs_between_constructors_and_destructors(kiln):
    (source := kiln.folder / "k.mlir").write_text(LIFETIME)
    assert kiln("run", source, "-t", "cpu") == "abcd"


def test_beside_a_plain_function_an_llvm_function_runs_by_name(kiln):
    (source := kiln.folder / "k.mlir").write_text(
        """llvm.func @half() -> f32 {
          %x = llvm.mlir.constant(0.5 : f32) : f32
          llvm.return %x : f32
        }
        func.func @two() -> i32 {
          %x = arith.constant 2 : i32
          return %x : i32
        }"""
    )
    assert (kiln("run", source, "-t", "cpu"), kiln("run", source, "-t", "cpu", "--entry=half")) == ("2\n", "0.5\n")


def test_a_variable_names_each_tensor_file(kiln, monkeypatch):
    (source := kiln.folder / "k.mlir").write_text(
        """func.func private @getTensorFilename(index) -> !llvm.ptr
        llvm.func @puts(!llvm.ptr) -> i32
        func.func @main() {
          %c1 = arith.constant 1 : index
          %name = call @getTensorFilename(%c1) : (index) -> !llvm.ptr
          llvm.call @puts(%name) : (!llvm.ptr) -> i32
          return
        }"""
    )
    monkeypatch.setenv("TENSOR1", "a.mtx")
    assert kiln("run", source, "-t", "cpu") == "a.mtx\n"


def test_helpers_do_as_those_of_mlirs_libraries(kiln):
    (source := kiln.folder / "k.mlir").write_text(HELPERS)
    own, stock = kiln("run", source, "-t", "cpu"), run_program(kiln.compile(source, "cpu", "obj").path, "entry")
    assert re.sub(r"0x\w+", "", own) == re.sub(r"0x\w+", "", stock)
