// A slice with a stride of zero is a tensor like any other: a write changes one element.
//
// run: --entry repeat --workgroup-size 1
// arg: out = np.zeros((2, 3), i32)
// expect: out = [[99, 7, 7], [7, 99, 7]]
//
// run: --entry destination --workgroup-size 1
// arg: out = np.zeros(4, i32)
// expect: out = [7, 0, 7, 0]

gpu.module @m {
  // Its stride might be zero, but no copy may stand in for it.
  gpu.func @destination(%out: memref<4xi32>) kernel {
    %zero = gpu.thread_id x
    %step = affine.apply affine_map<(i) -> (i + 2)>(%zero)
    %whole = bufferization.to_tensor %out restrict writable : memref<4xi32> to tensor<4xi32>
    %slice = tensor.extract_slice %whole[0] [2] [%step] : tensor<4xi32> to tensor<2xi32>
    %sevens = arith.constant dense<7> : tensor<2xi32>
    %done = bufferization.materialize_in_destination %sevens in %slice : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    gpu.return
  }

  gpu.func @repeat(%out: memref<2x3xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %seven = arith.constant 7 : i32
    %new = arith.constant 99 : i32
    %a = tensor.splat %seven : tensor<2xi32>
    %b = tensor.splat %seven : tensor<4xi32>
    %fixed = tensor.extract_slice %a[0] [3] [0] : tensor<2xi32> to tensor<3xi32>
    %open = tensor.extract_slice %b[0] [3] [%zero] : tensor<4xi32> to tensor<3xi32>
    %first = tensor.insert %new into %fixed[%c0] : tensor<3xi32>
    %second = tensor.insert %new into %open[%c1] : tensor<3xi32>
    scf.for %j = %c0 to %c3 step %c1 {
      %x = tensor.extract %first[%j] : tensor<3xi32>
      %y = tensor.extract %second[%j] : tensor<3xi32>
      memref.store %x, %out[%c0, %j] : memref<2x3xi32>
      memref.store %y, %out[%c1, %j] : memref<2x3xi32>
    }
    gpu.return
  }
}
