// A slice with gaps, of a tensor that dies with its block, is copied for whoever receives it. That needs no heap.
//
// run: --entry pass --workgroup-size 2
// arg: out = np.zeros((2, 3), i32)
// expect: out = [[0, 2, 4], [11, 13, 15]]
//
// run: --entry yield --workgroup-size 2
// arg: out = np.zeros((2, 3), i32)
// expect: out = [[0 + 4 + 0, 2 + 4 + 2, 4 + 4 + 4], [1 + 4 + 1, 3 + 4 + 3, 5 + 4 + 5]]

gpu.module @m {
  gpu.func @pass(%out: memref<2x3xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c10 = arith.constant 10 : index
    %base = arith.muli %i, %c10 : index
    %whole = tensor.generate {
    ^element(%j: index):
      %sum = arith.addi %base, %j : index
      %value = arith.index_cast %sum : index to i32
      tensor.yield %value : i32
    } : tensor<6xi32>
    %slice = tensor.extract_slice %whole[%i] [3] [2] : tensor<6xi32> to tensor<3xi32>
    %is_first = arith.cmpi eq, %i, %c0 : index
    cf.cond_br %is_first, ^first(%slice : tensor<3xi32>), ^second(%slice : tensor<3xi32>)
  ^first(%a: tensor<3xi32>):
    cf.br ^end(%a : tensor<3xi32>)
  ^second(%b: tensor<3xi32>):
    cf.br ^end(%b : tensor<3xi32>)
  ^end(%joined: tensor<3xi32>):
    scf.for %j = %c0 to %c3 step %c1 {
      %value = tensor.extract %joined[%j] : tensor<3xi32>
      memref.store %value, %out[%i, %j] : memref<2x3xi32>
    }
    gpu.return
  }

  gpu.func @yield(%out: memref<2x3xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %numbers = arith.constant dense<[0, 1, 2, 3, 4, 5]> : tensor<6xi32>
    %first = tensor.extract_slice %numbers[%i] [3] [2] : tensor<6xi32> to tensor<3xi32>
    %last = scf.for %trip = %c0 to %c1 step %c1 iter_args(%old = %first) -> tensor<3xi32> {
      %four = arith.constant dense<4> : tensor<6xi32>
      %whole = arith.addi %numbers, %four : tensor<6xi32>
      %slice = tensor.extract_slice %whole[%i] [3] [2] : tensor<6xi32> to tensor<3xi32>
      scf.yield %slice : tensor<3xi32>
    }
    scf.for %j = %c0 to %c3 step %c1 {
      %one = tensor.extract %first[%j] : tensor<3xi32>
      %other = tensor.extract %last[%j] : tensor<3xi32>
      %sum = arith.addi %one, %other : i32
      memref.store %sum, %out[%i, %j] : memref<2x3xi32>
    }
    gpu.return
  }
}
