// What each op gives is in ../programs/shapes.mlir.
!extents = tensor<?xindex>
func.func @f(%t: tensor<?x4xf32>, %numbers: tensor<2xi32>, %n: index) -> (index, !extents) {
  %of = shape.shape_of %t : tensor<?x4xf32> -> !shape.shape
  %constant = shape.const_shape [1, 4] : !shape.shape
  %two = shape.const_size 2
  %size = shape.index_to_size %n
  %listed = shape.from_extents %two, %size : !shape.size, !shape.size
  %valued = shape.value_as_shape %numbers : tensor<2xi32> -> !extents
  %given = shape.from_extent_tensor %valued : !extents
  %0 = shape.broadcast %of, %constant : !shape.shape, !shape.shape -> !shape.shape
  %1 = shape.max %0, %listed : !shape.shape, !shape.shape -> !shape.shape
  %2 = shape.min %1, %given : !shape.shape, !shape.shape -> !shape.shape
  %3 = shape.meet %2, %of : !shape.shape, !shape.shape -> !shape.shape
  %4 = shape.any %3, %of : !shape.shape, !shape.shape -> !shape.shape
  %head, %tail = "shape.split_at"(%4, %n) : (!shape.shape, index) -> (!shape.shape, !shape.shape)
  %5 = shape.concat %tail, %head : !shape.shape, !shape.shape -> !shape.shape
  %rank = shape.rank %5 : !shape.shape -> !shape.size
  %extent = shape.get_extent %5, %two : !shape.shape, !shape.size -> !shape.size
  %rows = shape.dim %t, %size : tensor<?x4xf32>, !shape.size -> !shape.size
  %count = shape.num_elements %5 : !shape.shape -> !shape.size
  %6 = shape.mul %rank, %extent : !shape.size, !shape.size -> !shape.size
  %7 = shape.div %6, %rows : !shape.size, !shape.size -> !shape.size
  %8 = shape.reduce(%5, %7) : !shape.shape -> !shape.size {
  ^step(%axis: index, %one: !shape.size, %sum: !shape.size):
    %next = shape.add %sum, %one : !shape.size, !shape.size -> !shape.size
    shape.yield %next : !shape.size
  }
  %same = shape.shape_eq %5, %of : !shape.shape, !shape.shape
  %fits = shape.is_broadcastable %5, %of : !shape.shape, !shape.shape
  %required = shape.cstr_require %same, "they differ"
  %equal = shape.cstr_eq %5, %of : !shape.shape, !shape.shape
  %fitting = shape.cstr_broadcastable %5, %of : !shape.shape, !shape.shape
  %true = shape.const_witness true
  %all = shape.assuming_all %required, %equal, %fitting, %true
  %9 = shape.assuming %all -> !shape.size {
    %chosen = arith.select %fits, %8, %count : !shape.size
    shape.assuming_yield %chosen : !shape.size
  }
  %10 = shape.size_to_index %9 : !shape.size
  %11 = shape.to_extent_tensor %5 : !shape.shape -> !extents
  return %10, %11 : index, !extents
}

// -----
shape.function_library @library { shape.func @same(%s: !shape.shape) -> !shape.shape { shape.return %s : !shape.shape } } mapping {} // refused
func.func @f(%t: tensor<?xf32>, %extents: tensor<1xindex>, %pair: !llvm.ptr) {
  shape.with_shape %t, %extents : tensor<?xf32>, tensor<1xindex> // refused
  %0 = builtin.unrealized_conversion_cast %pair : !llvm.ptr to !shape.value_shape shape.value_of %0 : tensor<?xf32> // refused
  %1 = shape.const_size 1 "shape.debug_print"(%1) : (!shape.size) -> !shape.size // refused
  return
}
