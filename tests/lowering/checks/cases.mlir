// Each function takes one number. Its `passes:` comment has one that is at the edge of what it allows, and its `fails`
// comment has one that is not, on the line of the op at fault and with the message.

// passes: 3
func.func @load(%n: index) -> f32 {
  %m = memref.alloca() : memref<2x4xf32>
  %c1 = arith.constant 1 : index
  %x = memref.load %m[%c1, %n] : memref<2x4xf32>  // fails -1: `memref.load` is out of bounds on axis 1: the index is -1, the size is 4
  return %x : f32
}

// passes: 4
func.func @affine(%n: index) {
  %m = memref.alloca() : memref<8xindex>
  affine.for %i = 0 to %n {
    affine.store %i, %m[2 * %i + 1] : memref<8xindex>  // fails 5: `affine.store` is out of bounds on axis 0: the index is 9, the size is 8
  }
  return
}

// passes: 3
func.func @extract(%n: index) -> index {
  %c2 = arith.constant 2 : index
  %t = tensor.splat %n[%n] : tensor<?xindex>
  %x = tensor.extract %t[%c2] : tensor<?xindex>  // fails 2: `tensor.extract` is out of bounds on axis 0: the index is 2, the size is 2
  return %x : index
}

// passes: 1
func.func @slice(%n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %t = arith.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi32>
  %part = tensor.extract_slice %t[%n] [3] [2] : tensor<6xi32> to tensor<3xi32>  // fails 2: `tensor.extract_slice` is out of bounds on axis 0: the first index is 2, the last is 6, the size is 6
  %x = tensor.extract %part[%c0] : tensor<3xi32>
  return %x : i32
}

// passes: 4
func.func @matmul(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %a = tensor.splat %one : tensor<2x4xf32>
  %b = tensor.splat %one[%n] : tensor<?x2xf32>
  %c = tensor.splat %one : tensor<2x2xf32>
  %d = linalg.matmul ins(%a, %b : tensor<2x4xf32>, tensor<?x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>  // fails 5: `linalg.matmul` has a wrong size on axis 0 of operand 1: it is 5, an earlier one of that loop is 4
  %x = tensor.extract %d[%c0, %c0] : tensor<2x2xf32>
  return %x : f32
}

// passes: 6
func.func @convolution(%n: index) {
  %image = memref.alloca(%n) : memref<?xf32>
  %filter = memref.alloca() : memref<3xf32>
  %out = memref.alloca() : memref<4xf32>
  linalg.conv_1d ins(%image, %filter : memref<?xf32>, memref<3xf32>) outs(%out : memref<4xf32>)  // fails 5: `linalg.conv_1d` is out of bounds on axis 0 of operand 0: the first index is 0, the last is 5, the size is 5
  return
}

// passes: 4
func.func @copy(%n: index) {
  %a = memref.alloca(%n) : memref<?xf32>
  %b = memref.alloca() : memref<4xf32>
  memref.copy %a, %b : memref<?xf32> to memref<4xf32>  // fails 3: `memref.copy` has operands of different sizes on axis 0: one is 3, the other is 4
  return
}

// passes: 4
func.func @cast(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %a = memref.alloca(%n) : memref<?xf32>
  %any = memref.cast %a : memref<?xf32> to memref<*xf32>
  %b = memref.cast %any : memref<*xf32> to memref<4xf32>  // fails 5: `memref.cast` has a source of another size on axis 0: the source's is 5, the result's is 4
  %x = memref.load %b[%c0] : memref<4xf32>
  return %x : f32
}

// passes: 3
func.func @expand(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c6 = arith.constant 6 : index
  %size = arith.maxui %c6, %n : index
  %a = memref.alloca(%size) : memref<?xf32>
  %b = memref.expand_shape %a [[0, 1]] output_shape [%n, 2] : memref<?xf32> into memref<?x2xf32>  // fails 2: `memref.expand_shape` splits axis 0 into sizes that do not fit it: its size is 6, their product is 4
  %x = memref.load %b[%c0, %c0] : memref<?x2xf32>
  return %x : f32
}

// passes: 0
func.func @allocate(%n: index) -> index {
  %m = memref.alloc(%n) : memref<?xf32>  // fails -2: `memref.alloc` has a negative size: it is -2
  %address = memref.extract_aligned_pointer_as_index %m : memref<?xf32> -> index
  return %address : index
}

// passes: 4
func.func @vector(%n: index) {
  %m = memref.alloca() : memref<8xf32>
  %v = arith.constant dense<0.0> : vector<4xf32>
  vector.transfer_write %v, %m[%n] : vector<4xf32>, memref<8xf32>
  vector.store %v, %m[%n] : memref<8xf32>, vector<4xf32>  // fails 5: `vector.store` is out of bounds on axis 0: the first index is 5, the last is 8, the size is 8
  return
}

// passes: 0
func.func @rows(%n: index) {
  %c1 = arith.constant 1 : index
  %m = memref.alloca() : memref<3x4xf32>
  %v = arith.constant dense<0.0> : vector<8xf32>
  vector.store %v, %m[%c1, %n] : memref<3x4xf32>, vector<8xf32>  // fails 1: `vector.store` is out of bounds of all its elements: the first index is 5, the last is 12, the size is 12
  return
}

// passes: 2
func.func @masked(%n: index) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %m = memref.alloca() : memref<2x3xf32>
  %v = arith.constant dense<0.0> : vector<8x4xf32>
  %mask = vector.create_mask %n, %c3 : vector<4x8xi1>
  vector.transfer_write %v, %m[%c0, %c0], %mask {in_bounds = [true, true], permutation_map = affine_map<(a, b) -> (b, a)>} : vector<8x4xf32>, memref<2x3xf32>  // fails 3: `vector.transfer_write` is out of bounds on axis 0: the first index is 0, the last is 2, the size is 2
  return
}

// passes: 2
func.func @scatter(%n: index) {
  %m = memref.alloca() : memref<8xf32>
  %v = arith.constant dense<0.0> : vector<3xf32>
  %offsets = arith.constant dense<[5, 99, -1]> : vector<3xi32>
  %mask = arith.constant dense<[true, false, true]> : vector<3xi1>
  vector.scatter %m[%n] [%offsets], %mask, %v : memref<8xf32>, vector<3xi32>, vector<3xi1>, vector<3xf32>  // fails 0: `vector.scatter` is out of bounds on axis 0: the first index is -1, the last is 5, the size is 8
  return
}

// passes: -1
func.func @divide(%n: index) -> index {
  %c7 = arith.constant 7 : index
  %x = arith.ceildivsi %c7, %n : index  // fails 0: `arith.ceildivsi` divides by zero
  return %x : index
}

// passes: -2
func.func @overflow(%n: index) -> i8 {
  %lowest = arith.constant -128 : i8
  %m = arith.index_cast %n : index to i8
  %x = arith.divsi %lowest, %m : i8  // fails -1: `arith.divsi` overflows: it divides the lowest number by -1
  return %x : i8
}

// passes: 1
func.func @elementwise(%n: index) -> index {
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %t = tensor.from_elements %c7, %n : tensor<2xindex>
  %q = arith.remui %t, %t : tensor<2xindex>  // fails 0: `arith.remui` divides by zero
  %x = tensor.extract %q[%c1] : tensor<2xindex>
  return %x : index
}

// passes: 4
func.func @forall(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %one = arith.constant dense<1.0> : tensor<1xf32>
  %all = scf.forall (%i) in (%n) shared_outs(%whole = %zeros) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %one into %whole[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>  // fails 5: `tensor.parallel_insert_slice` is out of bounds on axis 0: the first index is 4, the last is 4, the size is 4
    }
  }
  %x = tensor.extract %all[%c0] : tensor<4xf32>
  return %x : f32
}

// passes: 4
func.func @materialize(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %size = arith.maxui %c4, %n : index
  %t = tensor.splat %n[%size] : tensor<?xindex>
  %m = memref.alloca(%n) : memref<?xindex>
  bufferization.materialize_in_destination %t in writable %m : (tensor<?xindex>, memref<?xindex>) -> ()  // fails 2: `bufferization.materialize_in_destination` has operands of different sizes on axis 0: one is 4, the other is 2
  %x = memref.load %m[%c0] : memref<?xindex>
  return %x : index
}

// passes: 4
func.func @unranked(%n: index) {
  %a = memref.alloca(%n) : memref<2x?xf32>
  %b = memref.alloca() : memref<2x4xf32>
  %from = memref.cast %a : memref<2x?xf32> to memref<*xf32>
  %to = memref.cast %b : memref<2x4xf32> to memref<*xf32>
  memref.copy %from, %to : memref<*xf32> to memref<*xf32>  // fails 5: `memref.copy` has operands of different sizes: one is 5, the other is 4
  return
}

// passes: 0
func.func @axis(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %m = memref.alloca(%n) : memref<?xf32>
  %is_asked = arith.cmpi ne, %n, %c0 : index
  %size = scf.if %is_asked -> index {
    %x = memref.dim %m, %c2 : memref<?xf32>  // fails 1: `memref.dim` has no such axis: the axis is 2, the rank is 1
    scf.yield %x : index
  } else {
    scf.yield %c0 : index
  }
  return %size : index
}

// passes: -1
func.func @before(%n: index) {
  %m = memref.alloca() : memref<2xf32>
  %v = arith.constant dense<0.0> : vector<4xf32>
  %mask = arith.constant dense<[false, true, true, true]> : vector<4xi1>
  vector.transfer_write %v, %m[%n], %mask : vector<4xf32>, memref<2xf32>  // fails -2: `vector.transfer_write` is out of bounds on axis 0: the first index is -1
  return
}
