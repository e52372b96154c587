#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
#coo = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>
#loose = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique, nonordered), j : singleton(nonordered))}>
#csc = #sparse_tensor.encoding<{map = (i, j) -> (j : dense, i : compressed)}>
#slice = #sparse_tensor.encoding<{map = (i : #sparse_tensor<slice(0, 2, 1)>, j : #sparse_tensor<slice(1, 2, 1)>) -> (i : dense, j : compressed)}>
!csr = tensor<4x4xf32, #csr>
!places = tensor<5xindex>
!m = memref<?xindex>
func.func @storage(%places: !places, %values: tensor<5xf32>, %n: index) -> (!places, !places, tensor<5xf32>) {
  %t = sparse_tensor.assemble (%places, %places), %values : (!places, !places), tensor<5xf32> to !csr
  %positions = sparse_tensor.positions %t {level = 1 : index} : !csr to !m
  %coordinates = sparse_tensor.coordinates %t {level = 1 : index} : !csr to !m
  memref.copy %positions, %coordinates : !m to !m
  %stored = sparse_tensor.values %t : !csr to memref<?xf32>
  %c1 = arith.constant 1 : index
  %size = sparse_tensor.lvl %t, %c1 : !csr
  %entries = sparse_tensor.number_of_entries %t : !csr
  %column, %row = sparse_tensor.crd_translate dim_to_lvl [%size, %entries] as #csc : index, index
  %x = memref.load %stored[%column] : memref<?xf32>
  memref.store %x, %stored[%row] : memref<?xf32>
  %starts, %columns, %numbers, %lengths:3 = sparse_tensor.disassemble %t : !csr out_lvls(%places, %places : !places, !places)
    out_vals(%values : tensor<5xf32>) -> (!places, !places), tensor<5xf32>, (index, index), index
  vector.print %lengths#2 : index
  %library = sparse_tensor.has_runtime_library
  vector.print %library : i1
  return %starts, %columns, %numbers : !places, !places, tensor<5xf32>
}
func.func @formats(%given: !csr, %loose: tensor<4x4xf32, #loose>, %out: !m) -> tensor<8x4xf32, #csr> {
  %sorted = sparse_tensor.reorder_coo insertion_sort_stable %loose : tensor<4x4xf32, #loose> to tensor<4x4xf32, #coo>
  %pairs = sparse_tensor.coordinates_buffer %sorted : tensor<4x4xf32, #coo> to !m
  memref.copy %pairs, %out : !m to !m
  %turned = sparse_tensor.reinterpret_map %given : !csr to tensor<4x4xf32, #csc>
  sparse_tensor.print %turned : tensor<4x4xf32, #csc>
  %rows = sparse_tensor.convert %sorted : tensor<4x4xf32, #coo> to !csr
  %both = sparse_tensor.concatenate %given, %rows {dimension = 0 : index} : !csr, !csr to tensor<8x4xf32, #csr>
  %part = tensor.extract_slice %given[0, 1] [2, 2] [1, 1] : !csr to tensor<2x2xf32, #slice>
  %offset = sparse_tensor.slice.offset %part at 1 : tensor<2x2xf32, #slice>
  %stride = sparse_tensor.slice.stride %part at 1 : tensor<2x2xf32, #slice>
  memref.store %offset, %out[%stride] : !m
  return %both : tensor<8x4xf32, #csr>
}

// -----
#sparse = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
!v = tensor<8xf32, #sparse>
#each = affine_map<(i) -> (i)>
#one = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
#two = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#all = {indexing_maps = [#each, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
func.func @f(%v: !v, %first: tensor<f32>) -> tensor<f32> {
  %unit = arith.constant 1.0 : f32
  %empty = tensor.empty() : !v
  %0 = linalg.generic #one ins(%v : !v) outs(%empty : !v) {
  ^element(%x: f32, %old: f32):
    %negated = sparse_tensor.unary %x : f32 to f32 present = {
    ^present(%a: f32):
      %less = arith.negf %a : f32
      sparse_tensor.yield %less : f32
    } absent = {}
    linalg.yield %negated : f32
  } -> !v
  %second = tensor.empty() : !v
  %1 = linalg.generic #two ins(%v, %0 : !v, !v) outs(%second : !v) {
  ^element(%x: f32, %y: f32, %old: f32):
    %joined = sparse_tensor.binary %x, %y : f32, f32 to f32 overlap = {
    ^both(%a: f32, %b: f32):
      sparse_tensor.yield %a : f32
    } left = identity right = {}
    linalg.yield %joined : f32
  } -> !v
  %third = tensor.empty() : !v
  %2 = linalg.generic #one ins(%1 : !v) outs(%third : !v) {
  ^element(%x: f32, %old: f32):
    %kept = sparse_tensor.select %x : f32 {
    ^test(%a: f32):
      %large = arith.cmpf ogt, %a, %unit : f32
      sparse_tensor.yield %large : i1
    }
    linalg.yield %kept : f32
  } -> !v
  %3 = linalg.generic #all ins(%2 : !v) outs(%first : tensor<f32>) {
  ^element(%x: f32, %old: f32):
    %total = sparse_tensor.reduce %x, %old, %unit : f32 {
    ^step(%a: f32, %b: f32):
      %product = arith.mulf %a, %b : f32
      sparse_tensor.yield %product : f32
    }
    linalg.yield %total : f32
  } -> tensor<f32>
  return %3 : tensor<f32>
}

// -----
#sparse = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
!v = tensor<8xf32, #sparse>
!m = memref<?xindex>
!specifier = !sparse_tensor.storage_specifier<#sparse>
func.func @build(%v: !v, %n: index) -> !v {
  sparse_tensor.foreach in %v : !v do {
  ^entry(%i: index, %x: f32):
    vector.print %x : f32
  }
  %empty = tensor.empty() : !v
  %values, %filled, %added, %count = sparse_tensor.expand %empty : !v to memref<?xf32>, memref<?xi1>, !m
  %compressed = sparse_tensor.compress %values, %filled, %added, %count into %empty[] : memref<?xf32>, memref<?xi1>, !m, !v
  %done = sparse_tensor.load %compressed hasInserts : !v
  return %done : !v
}
func.func @buffers(%m: !m, %n: index) -> (!m, index) {
  sparse_tensor.sort insertion_sort_stable %n, %m {perm_map = affine_map<(i) -> (i)>} : !m
  %longer, %length = sparse_tensor.push_back %n, %m, %n : index, !m, index
  %0 = sparse_tensor.storage_specifier.init : !specifier
  %1 = sparse_tensor.storage_specifier.set %0 lvl_sz at 0 with %length : !specifier
  %2 = sparse_tensor.storage_specifier.get %1 lvl_sz at 0 : !specifier
  return %longer, %2 : !m, index
}

// -----
#sparse = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
!v = tensor<8xf32, #sparse>
!space = !sparse_tensor.iter_space<#sparse, lvls = 0>
!iterator = !sparse_tensor.iterator<#sparse, lvls = 0>
func.func @iterate(%v: !v, %w: !v) {
  %space = sparse_tensor.extract_iteration_space %v lvls = 0 : !v -> !space
  sparse_tensor.iterate %entry in %space : !space {
    %x = sparse_tensor.extract_value %v at %entry : !v, !iterator
    vector.print %x : f32
  }
  %other = sparse_tensor.extract_iteration_space %w lvls = 0 : !v -> !space
  sparse_tensor.coiterate (%space, %other) at(%i) : (!space, !space) case %left, %right {
    vector.print %i : index
    "sparse_tensor.yield"() : () -> ()
  }
  return
}

// -----
#sparse = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
!v = tensor<8xf32, #sparse>
func.func @files(%v: !v, %name: !llvm.ptr) {
  %read = sparse_tensor.new %name : !llvm.ptr to !v sparse_tensor.print %read : !v // refused
  sparse_tensor.out %v, %name : !v, !llvm.ptr // refused
  return
}
