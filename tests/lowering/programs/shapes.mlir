// The `shape` dialect, on its own types and on tensors of extents.

!extents = tensor<?xindex>

// The extents as the digits of one number, after a 9.
func.func private @show(%shape: !shape.shape) {
  %nine = shape.const_size 9
  %ten = shape.const_size 10
  %digits = shape.reduce(%shape, %nine) : !shape.shape -> !shape.size {
  ^step(%axis: index, %extent: !shape.size, %so_far: !shape.size):
    %shifted = shape.mul %so_far, %ten : !shape.size, !shape.size -> !shape.size
    %next = shape.add %shifted, %extent : !shape.size, !shape.size -> !shape.size
    shape.yield %next : !shape.size
  }
  %number = shape.size_to_index %digits : !shape.size
  vector.print %number : index
  return
}

func.func private @compare(%a: !shape.shape, %b: !shape.shape) {
  %equal = shape.shape_eq %a, %b : !shape.shape, !shape.shape
  %fits = shape.is_broadcastable %a, %b : !shape.shape, !shape.shape
  %both = vector.from_elements %equal, %fits : vector<2xi1>
  vector.print %both : vector<2xi1>
  return
}

func.func @main() {
  %minus_one = arith.constant -1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %t = tensor.empty(%c7) : tensor<3x1x?xf32>
  %any = tensor.cast %t : tensor<3x1x?xf32> to tensor<*xf32>
  %a = shape.shape_of %any : tensor<*xf32> -> !shape.shape
  %none = shape.const_shape [] : !shape.shape
  %b = shape.const_shape [0, 1] : !shape.shape
  %wide = shape.broadcast %a, %none, %b : !shape.shape, !shape.shape, !shape.shape -> !shape.shape
  // prints: 9307
  call @show(%wide) : (!shape.shape) -> ()
  %head, %tail = "shape.split_at"(%a, %minus_one) : (!shape.shape, index) -> (!shape.shape, !shape.shape)
  %turned = shape.concat %tail, %head : !shape.shape, !shape.shape -> !shape.shape
  // prints: 9731
  call @show(%turned) : (!shape.shape) -> ()
  %most = shape.max %a, %turned : !shape.shape, !shape.shape -> !shape.shape
  %least = shape.min %a, %turned : !shape.shape, !shape.shape -> !shape.shape
  // prints: 9737
  call @show(%most) : (!shape.shape) -> ()
  // prints: 9311
  call @show(%least) : (!shape.shape) -> ()

  %numbers = arith.constant dense<[1, 3, 1]> : tensor<3xi8>
  %longer = shape.value_as_shape %numbers : tensor<3xi8> -> !shape.shape
  %ranked = shape.shape_of %t : tensor<3x1x?xf32> -> tensor<3xindex>
  %same = shape.from_extent_tensor %ranked : tensor<3xindex>
  // prints: ( 1, 1 )
  call @compare(%a, %same) : (!shape.shape, !shape.shape) -> ()
  // prints: ( 0, 1 )
  call @compare(%head, %longer) : (!shape.shape, !shape.shape) -> ()
  // prints: ( 0, 1 )
  call @compare(%a, %least) : (!shape.shape, !shape.shape) -> ()
  // prints: ( 0, 0 )
  call @compare(%a, %turned) : (!shape.shape, !shape.shape) -> ()

  %holds = shape.cstr_eq %a, %ranked : !shape.shape, tensor<3xindex>
  %sizes = shape.assuming %holds -> !shape.shape {
    %extents = shape.to_extent_tensor %a : !shape.shape -> !extents
    %count = shape.num_elements %extents : !extents -> index
    %last = shape.dim %t, %c2 : tensor<3x1x?xf32>, index -> index
    %rows = shape.div %count, %last : index, index -> index
    %rank = shape.rank %b : !shape.shape -> !shape.size
    %first = shape.get_extent %turned, %rank : !shape.shape, !shape.size -> !shape.size
    %listed = shape.from_extents %rows, %last, %rank, %first : index, index, !shape.size, !shape.size
    shape.assuming_yield %listed : !shape.shape
  }
  // prints: 93721
  call @show(%sizes) : (!shape.shape) -> ()
  return
}
