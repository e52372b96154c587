// targets: all
gpu.module @ops {
  gpu.func @k(%holds: i1, %x: f32, %out: memref<f32>) kernel {
    cf.cond_br %holds, ^store, ^never
  ^never:
    ub.unreachable
  ^store:
    %any = ub.poison : f32
    %y = arith.select %holds, %x, %any : f32
    %unset = ub.poison : tensor<f32>
    %set = tensor.insert %y into %unset[] : tensor<f32>
    bufferization.materialize_in_destination %set in writable %out : (tensor<f32>, memref<f32>) -> ()
    gpu.return
  }
}
