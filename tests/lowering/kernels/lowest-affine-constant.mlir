// Affine expressions that fold to -2^63, which MLIR prints but cannot read. Their low bits are the same for any `index`.
//
// run: --entry lowest --workgroup-size 2
// arg: out = np.zeros((2, 2), i32)
// expect: out = [[0, 0], [1, 7]]

gpu.module @m {
  gpu.func @lowest(%out: memref<2x2xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %low = affine.apply affine_map<(d0) -> (d0 + (-9223372036854775807 - 1))>(%i)
    %bits = arith.index_cast %low : index to i32
    memref.store %bits, %out[%i, %c0] : memref<2x2xi32>
    affine.if affine_set<(d0) : (d0 * 9223372036854775807 + (-4611686018427387904 * 2) + 1 == 0)>(%i) {
      %seven = arith.constant 7 : i32
      memref.store %seven, %out[%i, %c1] : memref<2x2xi32>
    }
    gpu.return
  }
}
