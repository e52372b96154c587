// targets: nvvm:sm_80 rocdl:gfx942 spirv
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
gpu.module @m {
  gpu.func @k(%out: memref<index>) kernel {
    %0 = tensor.empty() : tensor<8xf32, #list>  // error: `tensor.empty` works on sparse storage, which can be compiled for cpu
    %1 = sparse_tensor.number_of_entries %0 : tensor<8xf32, #list>
    memref.store %1, %out[] : memref<index>
    gpu.return
  }
}
// -----
// targets: cpu nvvm:sm_80
// flags: --emit program
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
func.func @main(%t: tensor<8xf32, #list>) -> tensor<8xf32> {  // error: `func.func` has a sparse tensor
  %0 = sparse_tensor.convert %t : tensor<8xf32, #list> to tensor<8xf32>
  return %0 : tensor<8xf32>
}
// -----
// targets: cpu
func.func @f(%t: tensor<8xf32, #other.tiled>) {  // error: has a tensor with an encoding that kiln does not know
  return
}
// -----
// targets: cpu
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
func.func @f(%path: !llvm.ptr) {
  %0 = sparse_tensor.new %path : !llvm.ptr to tensor<8xf32, #list>  // error: `sparse_tensor.new` needs a library
  sparse_tensor.print %0 : tensor<8xf32, #list>
  return
}
// -----
// targets: cpu
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
func.func private @elsewhere(tensor<8xf32, #list>)  // error: so this module must define it
// -----
// targets: cpu
#blocks = #sparse_tensor.encoding<{ map = (i) -> (i floordiv 2 : compressed, i mod 2 : dense) }>
func.func @f(%t: tensor<7xf32, #blocks>) {  // error: whose size is not a multiple of its blocks'
  return
}
// -----
// targets: cpu
#odd = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : compressed) }>
func.func @f(%t: tensor<4x4xf32, #odd>) {  // error: with a `nonunique` level and no `singleton` after it
  return
}
// -----
// targets: cpu
#rows = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
func.func @diagonal(%t: tensor<4x4xf32, #rows>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}  // error: cannot loop over entries
      ins(%t : tensor<4x4xf32, #rows>) outs(%out : tensor<4xf32>) {
  ^bb0(%x: f32, %old: f32):
    %1 = sparse_tensor.unary %x : f32 to f32 present = {} absent = {}
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
// -----
// targets: cpu
!vector = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
#each = affine_map<(i) -> (i)>
func.func @fill_gaps(%a: !vector, %b: !vector, %one: f32) -> !vector {
  %out = tensor.empty() : !vector
  %0 = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}  // error: a value that may be missing
      ins(%a, %b : !vector, !vector) outs(%out : !vector) {
  ^bb0(%x: f32, %y: f32, %old: f32):
    %gap = sparse_tensor.unary %x : f32 to f32 present = {} absent = { sparse_tensor.yield %one : f32 }
    %1 = sparse_tensor.binary %gap, %y : f32, f32 to f32 overlap = {} left = identity right = identity
    linalg.yield %1 : f32
  } -> !vector
  return %0 : !vector
}
// -----
// targets: cpu
!bits = tensor<4xi1, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
#each = affine_map<(i) -> (i)>
func.func @keep_all(%a: !bits, %out: tensor<4xi1>, %keep: i1) -> tensor<4xi1> {
  %0 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}  // error: needs a new output
      ins(%a : !bits) outs(%out : tensor<4xi1>) {
  ^bb0(%x: i1, %old: i1):
    %1 = sparse_tensor.select %x : i1 {
    ^bb0(%own: i1):
      sparse_tensor.yield %keep : i1
    }
    linalg.yield %1 : i1
  } -> tensor<4xi1>
  return %0 : tensor<4xi1>
}
