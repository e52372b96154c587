// Which tensors are updated in place, in loops and through slices.

func.func private @opaque(%x: index) -> index { return %x : index }

func.func private @print(%t: tensor<2xi32>) {
  %c0 = arith.constant 0 : index
  %none = arith.constant 0 : i32
  %both = vector.transfer_read %t[%c0], %none : tensor<2xi32>, vector<2xi32>
  vector.print %both : vector<2xi32>
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i32
  %seven = arith.constant 7 : i32
  %zeros = arith.constant dense<0> : tensor<2xi32>
  %zero = func.call @opaque(%c0) : (index) -> index
  %two = func.call @opaque(%c2) : (index) -> index
  %sevens = tensor.from_elements %seven, %seven : tensor<2xi32>

  // The first region of a loop updates what the second yields: a tensor from outside, and one of two that are the same.
  %last:4 = scf.while (%a = %zeros, %b = %zeros, %c = %zeros, %i = %c0)
      : (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, index) -> (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, index) {
    %a0 = tensor.extract %a[%c0] : tensor<2xi32>
    %b0 = tensor.extract %b[%c0] : tensor<2xi32>
    %a1 = arith.addi %a0, %one : i32
    %b1 = arith.addi %b0, %one : i32
    %next_a = tensor.insert %a1 into %a[%c0] : tensor<2xi32>
    %next_b = tensor.insert %b1 into %b[%c0] : tensor<2xi32>
    %more = arith.cmpi ult, %i, %two : index
    scf.condition(%more) %next_a, %next_b, %c, %i : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, index
  } do {
  ^body(%a: tensor<2xi32>, %b: tensor<2xi32>, %c: tensor<2xi32>, %i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %sevens, %b, %b, %next : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, index
  }
  // prints: ( 8, 7 )
  // prints: ( 3, 0 )
  // prints: ( 2, 0 )
  // prints: ( 7, 7 )
  func.call @print(%last#0) : (tensor<2xi32>) -> ()
  func.call @print(%last#1) : (tensor<2xi32>) -> ()
  func.call @print(%last#2) : (tensor<2xi32>) -> ()
  func.call @print(%sevens) : (tensor<2xi32>) -> ()

  // A write reaches a memref through loops, and a slice whose stride is not a constant.
  %memory = memref.alloca() : memref<4xi32>
  linalg.fill ins(%one : i32) outs(%memory : memref<4xi32>)
  %whole = bufferization.to_tensor %memory restrict writable : memref<4xi32> to tensor<4xi32>
  %before = scf.for %i = %c0 to %two step %c1 iter_args(%old = %whole) -> tensor<4xi32> {
    %new = tensor.insert %one into %old[%i] : tensor<4xi32>
    scf.yield %new : tensor<4xi32>
  }
  %even = tensor.extract_slice %before[0] [2] [%two] : tensor<4xi32> to tensor<2xi32>
  %after = scf.for %i = %c0 to %two step %c1 iter_args(%old = %even) -> tensor<2xi32> {
    %new = tensor.insert %one into %old[%i] : tensor<2xi32>
    scf.yield %new : tensor<2xi32>
  }
  %written = bufferization.materialize_in_destination %sevens in %after : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %all = vector.load %memory[%c0] : memref<4xi32>, vector<4xi32>
  // prints: ( 7, 1, 7, 1 )
  vector.print %all : vector<4xi32>

  // A slice of a temporary that a loop carries has elements of its own, although its stride is zero.
  %pair = tensor.from_elements %one, %seven : tensor<2xi32>
  %unused = scf.for %i = %c0 to %c1 step %c1 iter_args(%old = %sevens) -> tensor<2xi32> {
    %same = tensor.extract_slice %old[0] [2] [%zero] : tensor<2xi32> to tensor<2xi32>
    %filled = bufferization.materialize_in_destination %pair in %same : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    // prints: ( 1, 7 )
    func.call @print(%filled) : (tensor<2xi32>) -> ()
    scf.yield %pair : tensor<2xi32>
  }
  return
}
