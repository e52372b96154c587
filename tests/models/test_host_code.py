"""Host code that launches kernels, and the ops on tensors that only the host runs."""

import kiln
import numpy as np
import pytest

LAUNCHES = """
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @add(%to: memref<?xf32, strided<[2], offset: ?>>, %from: memref<?xf32>, %times: f64) kernel {
      %i = gpu.global_id x
      %narrow = arith.truncf %times : f64 to f32
      %old = memref.load %to[%i] : memref<?xf32, strided<[2], offset: ?>>
      %more = memref.load %from[%i] : memref<?xf32>
      %new = math.fma %more, %narrow, %old : f32
      memref.store %new, %to[%i] : memref<?xf32, strided<[2], offset: ?>>
      gpu.return
    }
  }

  func.func @main(%x: memref<?xf32>, %trips: index) -> memref<?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %one = arith.constant 1.0 : f32
    %three = arith.constant 3.0 : f64
    %n = memref.dim %x, %c0 : memref<?xf32>
    %twice = arith.muli %n, %c2 : index
    %start = gpu.wait async
    %device, %allocated = gpu.alloc async [%start] (%twice) : memref<?xf32>
    %set = gpu.memset async [%allocated] %device, %one : memref<?xf32>, f32
    gpu.wait [%set]
    %odd = memref.subview %device[%c1] [%n] [2] : memref<?xf32> to memref<?xf32, strided<[2], offset: ?>>
    scf.for %trip = %c0 to %trips step %c1 {
      gpu.launch_func @kernels::@add blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%odd : memref<?xf32, strided<[2], offset: ?>>, %x : memref<?xf32>, %three : f64)
    }
    %host = memref.alloc(%twice) : memref<?xf32>
    gpu.memcpy %host, %device : memref<?xf32>, memref<?xf32>
    gpu.dealloc %device : memref<?xf32>
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%i, %ty, %tz) in (%sx = %twice, %sy = %c1, %sz = %c1) {
      %old = memref.load %host[%i] : memref<?xf32>
      %new = arith.subf %one, %old : f32
      memref.store %new, %host[%i] : memref<?xf32>
      gpu.terminator
    }
    return %host : memref<?xf32>
  }
}
"""

ASSERTING = """
func.func @main(%size: index) {
  %c1 = arith.constant 1 : index
  %c50 = arith.constant 50 : index
  gpu.launch blocks(%i, %by, %bz) in (%gx = %size, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %holds = arith.cmpi ult, %i, %c50 : index
    cf.assert %holds, "too many workgroups"
    gpu.terminator
  }
  return
}
"""

BETWEEN = """
func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %squares = arith.muli %x, %x : tensor<?xi32>
  %sums = scf.for %i = %c1 to %n step %c1 iter_args(%t = %squares) -> tensor<?xi32> {
    %j = arith.subi %i, %c1 : index
    %a = tensor.extract %t[%j] : tensor<?xi32>
    %b = tensor.extract %t[%i] : tensor<?xi32>
    %sum = arith.addi %a, %b : i32
    %next = tensor.insert %sum into %t[%i] : tensor<?xi32>
    scf.yield %next : tensor<?xi32>
  }
  %y = arith.subi %sums, %squares : tensor<?xi32>
  return %y : tensor<?xi32>
}
"""


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_launches_and_the_devices_memory(target):
    x, main = np.arange(5, dtype="f4"), kiln.load(LAUNCHES, target).main
    for trips in (4, 0):
        assert main(x, trips).reshape(-1, 2).T.tolist() == [[0] * 5, (-3 * trips * x).tolist()]


@pytest.mark.parametrize("target", ["nvvm:sm_80", "rocdl:gfx942"])
def test_they_compile_for_the_other_targets(target):
    manifest = kiln.compile(LAUNCHES, target, emit="program").manifest
    assert sorted(kernel.name for kernel in manifest.kernels) == ["add", "main_kernel"]


def test_an_assertion_in_a_kernel_on_the_cpu_is_an_error():
    main = kiln.load(ASSERTING).main
    with pytest.raises(kiln.Error, match="too many workgroups"):
        main(1000)
    assert main(50) is None


def test_a_loop_over_elements_runs_on_the_host_between_dispatches():
    x = np.arange(9, dtype="i4")
    for target in ("cpu", "spirv"):
        assert kiln.load(BETWEEN, target).main(x).tolist() == ((x * x).cumsum() - x * x).tolist()
    (warning,) = kiln.compile(BETWEEN, "spirv", emit="program").warnings
    assert (warning.line, warning.message.split(",")[0]) == (7, "`scf.for` runs on the host")
