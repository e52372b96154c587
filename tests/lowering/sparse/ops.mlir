#rows = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#list = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton), crdWidth = 16 }>
#ones = #sparse_tensor.encoding<{ map = (i) -> (i : compressed), explicitVal = 1.0 : f32, implicitVal = 0.0 : f32 }>
#vector = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
#batches = #sparse_tensor.encoding<{ map = (i, j) -> (i : batch, j : compressed) }>
#half = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j floordiv 4 : dense, j mod 4 : structured[2, 4]) }>
#slice = #sparse_tensor.encoding<{
  map = (i : #sparse_tensor<slice(?, ?, ?)>, j : #sparse_tensor<slice(?, ?, ?)>) -> (i : dense, j : compressed)
}>
!rows = tensor<2x4xf32, #rows>
!list = tensor<2x4xf32, #list>
!vector = tensor<4xf32, #vector>
#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

func.func private @show(%t: !vector) {
  %zero = arith.constant 0 : index
  %pad = arith.constant -1.0 : f32
  %values = sparse_tensor.values %t : !vector to memref<?xf32>
  %v = vector.transfer_read %values[%zero], %pad : memref<?xf32>, vector<4xf32>
  vector.print %v : vector<4xf32>
  return
}

func.func private @storage(%dense: tensor<2x4xf32>) {
  %list = sparse_tensor.convert %dense : tensor<2x4xf32> to !list
  // prints: ---- Sparse Tensor ----
  // prints: nse = 3
  // prints: dim = ( 2, 4 )
  // prints: lvl = ( 2, 4 )
  // prints: pos[0] : ( 0, 3 )
  // prints: crd[0] : ( 0, 1, 1, 0, 1, 3 )
  // prints: values : ( 5, 6, 7 )
  // prints: ----
  sparse_tensor.print %list : !list

  %half = sparse_tensor.convert %list : !list to tensor<2x4xf32, #half>
  // prints: 4
  %stored = sparse_tensor.number_of_entries %half : tensor<2x4xf32, #half>
  vector.print %stored : index

  %p = tensor.empty() : tensor<2xindex>
  %c = arith.constant dense<9> : tensor<4x2xi16>
  %v = arith.constant dense<9.0> : tensor<4xf32>
  %positions, %coordinates, %values, %lengths:3 = sparse_tensor.disassemble %list : !list
    out_lvls(%p, %c : tensor<2xindex>, tensor<4x2xi16>) out_vals(%v : tensor<4xf32>)
    -> (tensor<2xindex>, tensor<4x2xi16>), tensor<4xf32>, (index, index), index
  // prints: 6
  vector.print %lengths#1 : index
  // The buffer that was given is a value, and stays as it was.
  // prints: 9
  %zero = arith.constant 0 : index
  %old = tensor.extract %v[%zero] : tensor<4xf32>
  vector.print %old : f32
  %again = sparse_tensor.assemble (%positions, %coordinates), %values : (tensor<2xindex>, tensor<4x2xi16>), tensor<4xf32> to !list
  %batches = sparse_tensor.convert %again : !list to tensor<2x4xf32, #batches>
  // prints: 5
  // prints: 6
  // prints: 7
  sparse_tensor.foreach in %batches : tensor<2x4xf32, #batches> do {
  ^bb0(%i: index, %j: index, %x: f32):
    vector.print %x : f32
  }
  return
}

func.func private @semirings(%a: !vector, %b: !vector) {
  %empty = tensor.empty() : !vector
  %hundred = arith.constant 100.0 : f32
  %either = linalg.generic #each ins(%a, %b : !vector, !vector) outs(%empty : !vector) {
  ^bb0(%x: f32, %y: f32, %old: f32):
    %0 = sparse_tensor.binary %x, %y : f32, f32 to f32 overlap = {} left = identity right = {
    ^bb0(%z: f32):
      %1 = arith.negf %z : f32
      sparse_tensor.yield %1 : f32
    }
    linalg.yield %0 : f32
  } -> !vector
  // prints: ( 2, -5, -1, -1 )
  call @show(%either) : (!vector) -> ()
  %gaps = linalg.generic #each ins(%a, %b : !vector, !vector) outs(%empty : !vector) {
  ^bb0(%x: f32, %y: f32, %old: f32):
    %0 = sparse_tensor.unary %x : f32 to f32 present = {} absent = { sparse_tensor.yield %hundred : f32 }
    linalg.yield %0 : f32
  } -> !vector
  // prints: ( 100, 100, -1, -1 )
  call @show(%gaps) : (!vector) -> ()
  %late = linalg.generic #each ins(%a, %b : !vector, !vector) outs(%empty : !vector) {
  ^bb0(%x: f32, %y: f32, %old: f32):
    %i = linalg.index 0 : index
    %0 = sparse_tensor.select %x : f32 {
    ^bb0(%z: f32):
      %first = arith.constant 0 : index
      %1 = arith.cmpi ne, %i, %first : index
      sparse_tensor.yield %1 : i1
    }
    linalg.yield %0 : f32
  } -> !vector
  // prints: ( 3, -1, -1, -1 )
  call @show(%late) : (!vector) -> ()
  %one = arith.constant 1.0 : f32
  %start = tensor.from_elements %one : tensor<f32>
  %product = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%a : !vector) outs(%start : tensor<f32>) {
  ^bb0(%x: f32, %old: f32):
    %0 = sparse_tensor.reduce %old, %x, %one : f32 {
    ^bb0(%p: f32, %q: f32):
      %1 = arith.mulf %p, %q : f32
      sparse_tensor.yield %1 : f32
    }
    linalg.yield %0 : f32
  } -> tensor<f32>
  // prints: 6
  %number = tensor.extract %product[] : tensor<f32>
  vector.print %number : f32
  return
}

func.func private @iterations(%list: !list, %a: !vector, %b: !vector) {
  %zero = arith.constant 0.0 : f32
  %rows = sparse_tensor.extract_iteration_space %list lvls = 0 : !list -> !sparse_tensor.iter_space<#list, lvls = 0>
  // prints: 5
  // prints: 18
  %sum = sparse_tensor.iterate %row in %rows iter_args(%before = %zero) : !sparse_tensor.iter_space<#list, lvls = 0> -> f32 {
    %columns = sparse_tensor.extract_iteration_space %list at %row lvls = 1
      : !list, !sparse_tensor.iterator<#list, lvls = 0> -> !sparse_tensor.iter_space<#list, lvls = 1>
    %after = sparse_tensor.iterate %column in %columns iter_args(%part = %before) : !sparse_tensor.iter_space<#list, lvls = 1> -> f32 {
      %x = sparse_tensor.extract_value %list at %column : !list, !sparse_tensor.iterator<#list, lvls = 1>
      %0 = arith.addf %part, %x : f32
      sparse_tensor.yield %0 : f32
    }
    vector.print %after : f32
    sparse_tensor.yield %after : f32
  }
  %left = sparse_tensor.extract_iteration_space %a lvls = 0 : !vector -> !sparse_tensor.iter_space<#vector, lvls = 0>
  %right = sparse_tensor.extract_iteration_space %b lvls = 0 : !vector -> !sparse_tensor.iter_space<#vector, lvls = 0>
  %empty = tensor.empty() : !vector
  %made = sparse_tensor.coiterate (%left, %right) at(%i) iter_args(%t = %empty)
      : (!sparse_tensor.iter_space<#vector, lvls = 0>, !sparse_tensor.iter_space<#vector, lvls = 0>) -> !vector
  case _, %only {
    %x = sparse_tensor.extract_value %b at %only : !vector, !sparse_tensor.iterator<#vector, lvls = 0>
    %0 = tensor.insert %x into %t[%i] : !vector
    sparse_tensor.yield %0 : !vector
  }
  case %both, %unused {
    %x = sparse_tensor.extract_value %a at %both : !vector, !sparse_tensor.iterator<#vector, lvls = 0>
    %0 = tensor.insert %x into %t[%i] : !vector
    sparse_tensor.yield %0 : !vector
  }
  // prints: ( 3, 5, -1, -1 )
  call @show(%made) : (!vector) -> ()
  return
}

func.func private @slices(%list: !list, %from: index) {
  %rows = sparse_tensor.convert %list : !list to !rows
  %two = arith.constant 2 : index
  %slice = tensor.extract_slice %rows[0, %from] [%two, %two] [1, %two] : !rows to tensor<?x?xf32, #slice>
  // prints: 2
  %stride = sparse_tensor.slice.stride %slice at 1 : tensor<?x?xf32, #slice>
  vector.print %stride : index
  // prints: 0
  // prints: 1
  sparse_tensor.foreach in %slice : tensor<?x?xf32, #slice> do {
  ^bb0(%i: index, %j: index, %x: f32):
    vector.print %j : index
  }
  return
}

// Goes round twice, and keeps what it was given.
func.func private @branches(%a: !vector, %b: !vector) -> !vector {
  %true = arith.constant true
  %false = arith.constant false
  cf.br ^head(%a, %true : !vector, i1)
^head(%t: !vector, %again: i1):
  %other = arith.select %again, %b, %a : !vector
  %sum = arith.addf %t, %other : !vector
  cf.cond_br %again, ^head(%sum, %false : !vector, i1), ^end
^end:
  return %sum : !vector
}

func.func private @sorts() {
  %zero = arith.constant 0 : index
  %four = arith.constant 4 : index
  %numbers = arith.constant dense<[7, 1, 9, 3]> : vector<4xindex>
  %buffer = memref.alloca() : memref<4xindex>
  vector.store %numbers, %buffer[%zero] : memref<4xindex>, vector<4xindex>
  sparse_tensor.sort hybrid_quick_sort %four, %buffer {perm_map = affine_map<(i) -> (i)>} : memref<4xindex>
  // prints: ( 1, 3, 7, 9 )
  %sorted = vector.load %buffer[%zero] : memref<4xindex>, vector<4xindex>
  vector.print %sorted : vector<4xindex>
  return
}

// The loop that reduces is the outer one.
func.func private @products(%list: !list) {
  %zero = arith.constant 0 : index
  %pad = arith.constant -1.0 : f32
  %out = arith.constant dense<100.0> : tensor<4xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>], iterator_types = ["reduction", "parallel"]}
      ins(%list : !list) outs(%out : tensor<4xf32>) {
  ^bb0(%x: f32, %old: f32):
    %one = arith.constant 1.0 : f32
    %1 = sparse_tensor.reduce %x, %old, %one : f32 {
    ^bb0(%p: f32, %q: f32):
      %2 = arith.mulf %p, %q : f32
      sparse_tensor.yield %2 : f32
    }
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  // prints: ( 6, 5, 1, 7 )
  %v = vector.transfer_read %0[%zero], %pad : tensor<4xf32>, vector<4xf32>
  vector.print %v : vector<4xf32>
  return
}

func.func @main() {
  %dense = arith.constant dense<[[0.0, 5.0, 0.0, 0.0], [6.0, 0.0, 0.0, 7.0]]> : tensor<2x4xf32>
  %list = sparse_tensor.convert %dense : tensor<2x4xf32> to !list
  %a = arith.constant dense<[2.0, 3.0, 0.0, 0.0]> : !vector
  %few = arith.constant sparse<[[3], [1]], [5.0, 4.0]> : tensor<4xf32>
  %b = sparse_tensor.convert %few : tensor<4xf32> to !vector
  %one = arith.constant 1 : index
  call @storage(%dense) : (tensor<2x4xf32>) -> ()
  call @semirings(%a, %b) : (!vector, !vector) -> ()
  call @iterations(%list, %a, %b) : (!list, !vector, !vector) -> ()
  call @slices(%list, %one) : (!list, index) -> ()
  call @sorts() : () -> ()
  call @products(%list) : (!list) -> ()
  // prints: ( 4, 10, 5, -1 )
  %sum = call @branches(%a, %b) : (!vector, !vector) -> !vector
  call @show(%sum) : (!vector) -> ()
  // prints: ( 2, 3, -1, -1 )
  call @show(%a) : (!vector) -> ()
  // prints: ( 1, 1, -1, -1 )
  %bits = arith.constant dense<[false, true, true, false]> : tensor<4xi1>
  %floats = arith.uitofp %bits : tensor<4xi1> to tensor<4xf32>
  %ones = sparse_tensor.convert %floats : tensor<4xf32> to tensor<4xf32, #ones>
  %plain = tensor.cast %ones : tensor<4xf32, #ones> to !vector
  call @show(%plain) : (!vector) -> ()
  return
}
