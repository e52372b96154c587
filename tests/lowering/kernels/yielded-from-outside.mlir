// A loop's result keeps its value when the tensor that it was is updated afterwards.
//
// run: --entry later --workgroup-size 2
// arg: out = np.zeros((2, 2), i32)
// expect: out = [[7, 9]] * 2

gpu.module @m {
  gpu.func @later(%out: memref<2x2xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %nine = arith.constant 9 : i32
    %zeros = arith.constant dense<0> : tensor<2xi32>
    %sevens = arith.constant dense<7> : tensor<4xi32>
    %view = tensor.extract_slice %sevens[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %last = scf.for %trip = %c0 to %c2 step %c1 iter_args(%old = %zeros) -> tensor<2xi32> {
      scf.yield %view : tensor<2xi32>
    }
    %updated = tensor.insert %nine into %view[%i] : tensor<2xi32>
    %kept = tensor.extract %last[%i] : tensor<2xi32>
    %new = tensor.extract %updated[%i] : tensor<2xi32>
    memref.store %kept, %out[%i, %c0] : memref<2x2xi32>
    memref.store %new, %out[%i, %c1] : memref<2x2xi32>
    gpu.return
  }
}
