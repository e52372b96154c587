// targets: cpu
func.func @f(%x: memref<2xf16>, %out: memref<2xbf16>) {
  linalg.copy ins(%x : memref<2xf16>) outs(%out : memref<2xbf16>)  // error: doesn't match the element type
  return
}
// -----
// targets: cpu spirv
#far = affine_map<(d0) -> (d0 * (-9223372036854775807 - 1))>
gpu.module @m {
  gpu.func @k(%a: memref<?xf32>, %b: memref<?xf32>) kernel {
    linalg.generic {indexing_maps = [#far, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} // error: `linalg.generic` has an affine expression that comes to -2^63
        ins(%a : memref<?xf32>) outs(%b : memref<?xf32>) {
    ^body(%x: f32, %y: f32):
      linalg.yield %x : f32
    }
    gpu.return
  }
}
