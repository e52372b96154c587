// targets: cpu
func.func @f(%from: memref<8xf32>, %to: memref<8xf32>, %tag: memref<i32>, %n: index) {
  memref.dma_start %from[%n], %to[%n], %n, %tag[], %n, %n : memref<8xf32>, memref<8xf32>, memref<i32>  // error: neither memref is in a lower one
  return
}
// -----
// targets: cpu
func.func @f(%n: i32) -> i32 {
  %r = affine.parallel (%i) = (0) to (2) reduce ("maxnumf") -> i32 {  // error: `affine.parallel` cannot reduce `i32` with `maxnumf`
    affine.yield %n : i32
  }
  return %r : i32
}
// -----
// targets: cpu
ml_program.global public mutable @grows : tensor<?xf32>  // error: a global is a number or a tensor of a static size
// -----
// targets: cpu
ml_program.global public @far(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>  // error: needs its value in the module
// -----
// targets: cpu,triple=x86_64-linux-gnu cpu,triple=aarch64-linux-gnu
func.func @f(%x: vector<8xf32>) -> vector<8xf32> {
  %y = x86vector.avx.rsqrt %x : vector<8xf32>  // error: has no `avx`
  return %y : vector<8xf32>
}
// -----
// targets: cpu
!odd = memref<4xf32, affine_map<(i) -> (i mod 3)>>
memref.global @odd : !odd
func.func @f(%i: index) -> f32 {
  %m = memref.get_global @odd : !odd  // error: has a layout that is neither strided nor tiled
  %x = memref.load %m[%i] : !odd
  return %x : f32
}
// -----
// targets: cpu
!tiled = memref<8xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
!gaps = memref<2x2xf32, strided<[8, 2]>>
func.func private @outside(!gaps)  // error: in a module that has tiled layouts
func.func @f(%m: !tiled, %i: index) -> f32 {
  %gaps = memref.alloca() : !gaps
  call @outside(%gaps) : (!gaps) -> ()
  %x = memref.load %m[%i] : !tiled
  return %x : f32
}
// -----
// targets: cpu
module @inner {
  ml_program.global public mutable @count(1 : i32) : i32
}
ml_program.global public mutable @count(2 : i32) : i32
func.func @f() -> i32 {
  %n = ml_program.global_load @inner::@count : i32  // error: cannot reach a global of another module
  return %n : i32
}
// -----
// targets: cpu
func.func @f(%t: tensor<?xi32>) -> tensor<?xi32> {
  %r = affine.parallel (%i) = (0) to (2) reduce ("xori") -> tensor<?xi32> {  // error: cannot reduce `tensor<?xi32>` with `xori`
    affine.yield %t : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}
