// targets: all
gpu.module @ops {
  gpu.func @k(%n: index, %x: f32, %out: memref<2x4xf32>) kernel {
    %c0 = arith.constant 0 : index
    %pair = tensor.from_elements %x, %x : tensor<2xf32>
    %padded = tensor.pad %pair low[1] high[1] { ^place(%i: index): tensor.yield %x : f32 } : tensor<2xf32> to tensor<4xf32>
    %open = tensor.cast %padded : tensor<4xf32> to tensor<?xf32>
    %size = tensor.dim %open, %c0 : tensor<?xf32>
    %rank = tensor.rank %open : tensor<?xf32>
    %element = tensor.extract %open[%rank] : tensor<?xf32>
    %made = tensor.generate { ^place(%j: index): tensor.yield %element : f32 } : tensor<4xf32>
    %both = tensor.concat dim(0) %padded, %made : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
    %changed = tensor.insert %x into %both[%size] : tensor<8xf32>
    %part = tensor.extract_slice %changed[%n] [2] [2] : tensor<8xf32> to tensor<2xf32>
    %whole = tensor.insert_slice %part into %changed[0] [2] [1] : tensor<2xf32> into tensor<8xf32>
    %bits = tensor.bitcast %whole : tensor<8xf32> to tensor<8xi32>
    %rows = tensor.expand_shape %bits [[0, 1]] output_shape [8, 1] : tensor<8xi32> into tensor<8x1xi32>
    %picked = tensor.gather %whole[%rows] gather_dims([0]) : (tensor<8xf32>, tensor<8x1xi32>) -> tensor<8x1xf32>
    %flat = tensor.collapse_shape %picked [[0, 1]] : tensor<8x1xf32> into tensor<8xf32>
    %placed = tensor.scatter %flat into %whole[%rows] scatter_dims([0]) unique
      : (tensor<8xf32>, tensor<8xf32>, tensor<8x1xi32>) -> tensor<8xf32>
    %shape = arith.constant dense<[2, 4]> : tensor<2xi32>
    %result = tensor.reshape %placed(%shape) : (tensor<8xf32>, tensor<2xi32>) -> tensor<2x4xf32>
    bufferization.materialize_in_destination %result in writable %out : (tensor<2x4xf32>, memref<2x4xf32>) -> ()
    gpu.return
  }
}
