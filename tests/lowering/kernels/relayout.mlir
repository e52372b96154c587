// Slices and tiles whose numbers and sizes are known only at run time. None of this needs a heap.
//
// run:
// arg: plain = integers(i32, 5, 7)
// arg: packed = np.zeros((3, 3, 3, 2), i32)
// arg: again = np.zeros((5, 7), i32)
// arg: whole = integers(i32, 3, 200)
// arg: places = np.array([[199], [0], [130]], np.uint8).view(i8)
// arg: picked = np.zeros((3, 3), i32)
// expect: packed = np.pad(plain, [(0, 1), (0, 2)], constant_values=-1).reshape(3, 2, 3, 3).transpose(2, 0, 3, 1)
// expect: again = plain
// expect: picked = whole[:, [199, 0, 130]].T
// expect: whole = np.where(np.isin(np.arange(200), [199, 0, 130]), -whole, whole)

gpu.module @m {
  gpu.func @k(%plain: memref<?x?xi32>, %packed: memref<?x?x?x?xi32>, %again: memref<?x?xi32>,
              %whole: memref<3x?xi32>, %places: memref<3x1xi8>, %picked: memref<3x3xi32>) kernel {
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %padding = arith.constant -1 : i32
    %columns = memref.dim %packed, %c2 : memref<?x?x?x?xi32>
    %rows = memref.dim %packed, %c3 : memref<?x?x?x?xi32>
    %0 = bufferization.to_tensor %plain restrict : memref<?x?xi32> to tensor<?x?xi32>
    %1 = bufferization.to_tensor %packed restrict writable : memref<?x?x?x?xi32> to tensor<?x?x?x?xi32>
    %2 = bufferization.to_tensor %again restrict writable : memref<?x?xi32> to tensor<?x?xi32>
    %3 = linalg.pack %0 padding_value(%padding : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
      inner_tiles = [%columns, %rows] into %1 : tensor<?x?xi32> -> tensor<?x?x?x?xi32>
    %4 = linalg.unpack %3 outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
      inner_tiles = [%columns, %rows] into %2 : tensor<?x?x?x?xi32> -> tensor<?x?xi32>
    bufferization.materialize_in_destination %3 in writable %packed : (tensor<?x?x?x?xi32>, memref<?x?x?x?xi32>) -> ()
    bufferization.materialize_in_destination %4 in writable %again : (tensor<?x?xi32>, memref<?x?xi32>) -> ()

    %5 = bufferization.to_tensor %whole restrict writable : memref<3x?xi32> to tensor<3x?xi32>
    %6 = bufferization.to_tensor %places restrict : memref<3x1xi8> to tensor<3x1xi8>
    %7 = tensor.gather %5[%6] gather_dims([1]) : (tensor<3x?xi32>, tensor<3x1xi8>) -> tensor<3x3xi32>
    bufferization.materialize_in_destination %7 in writable %picked : (tensor<3x3xi32>, memref<3x3xi32>) -> ()
    %zeros = arith.constant dense<0> : tensor<3x3xi32>
    %8 = arith.subi %zeros, %7 : tensor<3x3xi32>
    %9 = tensor.scatter %8 into %5[%6] scatter_dims([1]) unique
      : (tensor<3x3xi32>, tensor<3x?xi32>, tensor<3x1xi8>) -> tensor<3x?xi32>
    bufferization.materialize_in_destination %9 in writable %whole : (tensor<3x?xi32>, memref<3x?xi32>) -> ()
    gpu.return
  }
}
