func.func @f(%in: memref<4xf32>, %out: memref<4xf32>, %frees: i1) -> i1 {
  %t = bufferization.to_tensor %in restrict : memref<4xf32> to tensor<4xf32>
  %copy = bufferization.alloc_tensor() copy(%t) : tensor<4xf32>
  bufferization.materialize_in_destination %copy in writable %out : (tensor<4xf32>, memref<4xf32>) -> ()
  bufferization.dealloc_tensor %copy : tensor<4xf32>
  %buffer = bufferization.to_buffer %t read_only : tensor<4xf32> to memref<4xf32>
  %one = bufferization.clone %buffer : memref<4xf32> to memref<4xf32>
  %other = bufferization.clone %buffer : memref<4xf32> to memref<4xf32>
  %owns = bufferization.dealloc (%one, %other : memref<4xf32>, memref<4xf32>) if (%frees, %frees) retain (%out : memref<4xf32>)
  return %owns : i1
}
