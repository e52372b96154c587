// Memory that is larger than the values in it: more tiles than a source fills, and strides beside a tiled layout.

!tiled = memref<8xi32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
!gaps = memref<4xi32, strided<[2]>>

func.func private @size(%gaps: !gaps, %axis: index) -> index {
  %size = memref.dim %gaps, %axis : !gaps
  return %size : index
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %padding = arith.constant 9 : i32
  %source = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %empty = tensor.empty(%c3) : tensor<?x2xi32>
  %packed = linalg.pack %source padding_value(%padding : i32) inner_dims_pos = [0] inner_tiles = [2]
    into %empty : tensor<4xi32> -> tensor<?x2xi32>
  %all = vector.transfer_read %packed[%c0, %c0], %zero : tensor<?x2xi32>, vector<3x2xi32>
  // prints: ( ( 1, 2 ), ( 3, 4 ), ( 9, 9 ) )
  vector.print %all : vector<3x2xi32>
  %tiles = memref.alloca() : !tiled
  memref.store %padding, %tiles[%c0] : !tiled
  %gaps = memref.alloca() : !gaps
  %size = call @size(%gaps, %c0) : (!gaps, index) -> index
  // prints: 4
  vector.print %size : index
  return
}
