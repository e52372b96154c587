// A slice with gaps, of a tensor that dies with its block, is copied for whoever receives it. That needs no heap.
//
// run: --entry pass --workgroup-size 2
// arg: out = np.zeros((2, 3), i32)
// expect: out = [[0, 2, 4], [11, 13, 15]]
//
// run: --entry yield --workgroup-size 2
// arg: out = np.zeros((2, 3), i32)
// expect: out = [[0 + 4 + 0, 2 + 4 + 2, 4 + 4 + 4], [1 + 4 + 1, 3 + 4 + 3, 5 + 4 + 5]]
//
// run: --entry mixed --workgroup-size 2
// arg: out = np.zeros(2, i32)
// expect: out = [32 * 31 + 2 * 15, 1000 + 32 * 31 + 2 * 15]
//
// run: --entry backwards --workgroup-size 2
// arg: out = np.zeros(2, i32)
// expect: out = [2999 - 2800, 10000 + 2998 - 2800]

gpu.module @m {
  // The inner stride is open, and must be chosen to fit inside the outer one.
  gpu.func @mixed(%out: memref<2xi32>) kernel {
    %i = gpu.thread_id x
    %group = gpu.block_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c15 = arith.constant 15 : index
    %c31 = arith.constant 31 : index
    %step = arith.addi %group, %c2 : index
    %empty = tensor.empty() : tensor<32x32xi32>
    %none = tensor.extract_slice %empty[0, 0] [32, 16] [1, %step] : tensor<32x32xi32> to tensor<32x16xi32>
    %last = scf.for %trip = %c0 to %c1 step %c1 iter_args(%old = %none) -> tensor<32x16xi32> {
      %whole = tensor.generate {
      ^element(%row: index, %column: index):
        %sum = affine.apply affine_map<(i, r, c) -> (1000 * i + 32 * r + c)>(%i, %row, %column)
        %value = arith.index_cast %sum : index to i32
        tensor.yield %value : i32
      } : tensor<32x32xi32>
      %slice = tensor.extract_slice %whole[0, 0] [32, 16] [1, %step] : tensor<32x32xi32> to tensor<32x16xi32>
      scf.yield %slice : tensor<32x16xi32>
    }
    %corner = tensor.extract %last[%c31, %c15] : tensor<32x16xi32>
    memref.store %corner, %out[%i] : memref<2xi32>
    gpu.return
  }

  gpu.func @backwards(%out: memref<2xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %start = affine.apply affine_map<(i) -> (2999 - i)>(%i)
    %empty = tensor.empty() : tensor<3000xi32>
    %none = tensor.extract_slice %empty[%start] [3] [-1400] : tensor<3000xi32> to tensor<3xi32>
    %last = scf.for %trip = %c0 to %c1 step %c1 iter_args(%old = %none) -> tensor<3xi32> {
      %whole = tensor.generate {
      ^element(%j: index):
        %sum = affine.apply affine_map<(i, j) -> (10000 * i + j)>(%i, %j)
        %value = arith.index_cast %sum : index to i32
        tensor.yield %value : i32
      } : tensor<3000xi32>
      %slice = tensor.extract_slice %whole[%start] [3] [-1400] : tensor<3000xi32> to tensor<3xi32>
      scf.yield %slice : tensor<3xi32>
    }
    %end = tensor.extract %last[%c2] : tensor<3xi32>
    memref.store %end, %out[%i] : memref<2xi32>
    gpu.return
  }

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
