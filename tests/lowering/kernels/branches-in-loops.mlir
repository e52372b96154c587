// Blocks that pass on the tensors of the loop round them.
//
// run: --entry choose --workgroup-size 3
// arg: out = np.zeros((3, 2), i32)
// expect: out = [[10 + 3 * 1, 20 + 3 * 2], [10 * 2**3, 20 * 2**3], [10 * 2**3, 20 * 2**3]]
//
// run: --entry outside --workgroup-size 3
// arg: out = np.zeros(3, i32)
// expect: out = [3 * 1, 3 * 3, 3 * 4]

gpu.module @m {
  // These have dynamic sizes, so a copy would need a heap.
  gpu.func @outside(%out: memref<3xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %size = arith.addi %i, %c1 : index
    %is_first = arith.cmpi eq, %i, %c0 : index
    %numbers = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
    %front = tensor.extract_slice %numbers[0] [%size] [1] : tensor<4xi32> to tensor<?xi32>
    %back = tensor.extract_slice %numbers[1] [%size] [1] : tensor<4xi32> to tensor<?xi32>
    %zero = arith.constant 0 : i32
    %zeros = tensor.splat %zero : tensor<3xi32>
    %start = tensor.extract_slice %zeros[0] [%size] [1] : tensor<3xi32> to tensor<?xi32>
    %last = scf.for %trip = %c0 to %c3 step %c1 iter_args(%total = %start) -> tensor<?xi32> {
      %next = scf.execute_region -> tensor<?xi32> {
        cf.cond_br %is_first, ^add(%front : tensor<?xi32>), ^add(%back : tensor<?xi32>)
      ^add(%chosen: tensor<?xi32>):
        %x = tensor.extract %chosen[%i] : tensor<?xi32>
        %y = tensor.extract %total[%i] : tensor<?xi32>
        %sum = arith.addi %x, %y : i32
        %updated = tensor.insert %sum into %total[%i] : tensor<?xi32>
        cf.br ^end(%updated : tensor<?xi32>)
      ^end(%passed: tensor<?xi32>):
        scf.yield %passed : tensor<?xi32>
      }
      scf.yield %next : tensor<?xi32>
    }
    %result = tensor.extract %last[%i] : tensor<?xi32>
    memref.store %result, %out[%i] : memref<3xi32>
    gpu.return
  }

  gpu.func @choose(%out: memref<3x2xi32>) kernel {
    %i = gpu.thread_id x
    %case = arith.index_cast %i : index to i32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %first = arith.constant dense<[1, 2]> : tensor<2xi32>
    %second = arith.constant dense<[10, 20]> : tensor<2xi32>
    %last:2 = scf.for %trip = %c0 to %c3 step %c1 iter_args(%a = %first, %b = %second) -> (tensor<2xi32>, tensor<2xi32>) {
      %chosen = scf.execute_region -> tensor<2xi32> {
        cf.switch %case : i32, [default: ^other, 0: ^zero, 1: ^one]
      ^zero:
        cf.br ^end(%a : tensor<2xi32>)
      ^one:
        cf.br ^end(%b : tensor<2xi32>)
      ^other:
        cf.br ^end(%b : tensor<2xi32>)
      ^end(%joined: tensor<2xi32>):
        scf.yield %joined : tensor<2xi32>
      }
      %sum = arith.addi %chosen, %b : tensor<2xi32>
      scf.yield %chosen, %sum : tensor<2xi32>, tensor<2xi32>
    }
    %x = tensor.extract %last#1[%c0] : tensor<2xi32>
    %y = tensor.extract %last#1[%c1] : tensor<2xi32>
    memref.store %x, %out[%i, %c0] : memref<3x2xi32>
    memref.store %y, %out[%i, %c1] : memref<3x2xi32>
    gpu.return
  }
}
