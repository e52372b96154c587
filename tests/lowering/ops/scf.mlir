// targets: all
gpu.module @ops {
  gpu.func @k(%n: index, %holds: i1, %out: memref<4xindex>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%c0) -> index {
      scf.reduce(%i : index) {
      ^step(%a: index, %b: index):
        %total = arith.addi %a, %b : index
        scf.reduce.return %total : index
      }
    }
    %least = scf.while (%x = %sum) : (index) -> index {
      %more = arith.cmpi ugt, %x, %n : index
      scf.condition(%more) %x : index
    } do {
    ^step(%y: index):
      %less = arith.subi %y, %c1 : index
      scf.yield %less : index
    }
    %chosen = scf.index_switch %n -> index case 2 { scf.yield %least : index } default { scf.yield %sum : index }
    %same = scf.execute_region -> index { scf.yield %chosen : index }
    %empty = tensor.empty() : tensor<4xindex>
    %all = scf.forall (%j) in (4) shared_outs(%shared = %empty) -> tensor<4xindex> {
      %one = tensor.splat %same : tensor<1xindex>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %one into %shared[%j] [1] [1] : tensor<1xindex> into tensor<4xindex>
      }
    }
    scf.for %k = %c0 to %n step %c1 {
      scf.if %holds {
        bufferization.materialize_in_destination %all in writable %out : (tensor<4xindex>, memref<4xindex>) -> ()
      }
    }
    gpu.return
  }
}
