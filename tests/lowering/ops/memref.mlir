// targets: all
!part = memref<2x2xf32, strided<[4, 1], offset: ?>>
gpu.module @ops {
  memref.global "private" constant @shape : memref<2xi32> = dense<[4, 2]>
  gpu.func @k(%n: index, %first: memref<8xf32>, %second: memref<32xi8>) kernel {
    %c0 = arith.constant 0 : index
    %m, %bytes = memref.distinct_objects %first, %second : memref<8xf32>, memref<32xi8>
    %aligned = memref.assume_alignment %m, 4 : memref<8xf32>
    %rows = memref.expand_shape %aligned [[0, 1]] output_shape [2, 4] : memref<8xf32> into memref<2x4xf32>
    %part = memref.subview %rows[0, %n] [2, 2] [1, 1] : memref<2x4xf32> to !part
    %turned = memref.transpose %part (i, j) -> (j, i) : !part to memref<2x2xf32, strided<[1, 4], offset: ?>>
    %own = memref.alloc() : memref<2x2xf32>
    memref.copy %turned, %own : memref<2x2xf32, strided<[1, 4], offset: ?>> to memref<2x2xf32>
    %flat = memref.collapse_shape %own [[0, 1]] : memref<2x2xf32> into memref<4xf32>
    %open = memref.cast %flat : memref<4xf32> to memref<?xf32>
    %size = memref.dim %open, %c0 : memref<?xf32>
    %rank = memref.rank %open : memref<?xf32>
    %x = memref.alloca_scope -> f32 {
      %tag = memref.alloca() : memref<i32>
      memref.dma_start %m[%c0], %flat[%c0], %size, %tag[] : memref<8xf32>, memref<4xf32>, memref<i32>
      memref.dma_wait %tag[], %size : memref<i32>
      %loaded = memref.load %open[%rank] : memref<?xf32>
      memref.alloca_scope.return %loaded : f32
    }
    memref.dealloc %own : memref<2x2xf32>
    %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %part : !part -> memref<f32>, index, index, index, index, index
    %again = memref.reinterpret_cast %base to offset: [0], sizes: [8], strides: [1] : memref<f32> to memref<8xf32>
    memref.prefetch %again[%offset], read, locality<3>, data : memref<8xf32>
    %old = memref.atomic_rmw addf %x, %again[%sizes#0] : (f32, memref<8xf32>) -> f32
    %older = memref.generic_atomic_rmw %m[%strides#1] : memref<8xf32> {
    ^update(%current: f32):
      memref.atomic_yield %old : f32
    }
    %floats = memref.view %bytes[%c0][] : memref<32xi8> to memref<8xf32>
    %shape = memref.get_global @shape : memref<2xi32>
    %tall = memref.reshape %floats(%shape) : (memref<8xf32>, memref<2xi32>) -> memref<4x2xf32>
    %global = memref.memory_space_cast %tall : memref<4x2xf32> to memref<4x2xf32, 1>
    memref.store %older, %global[%n, %c0] : memref<4x2xf32, 1>
    gpu.return
  }
}

// -----
func.func @f(%m: memref<?xf32>, %n: index) -> index {
  %larger = memref.realloc %m(%n) : memref<?xf32> to memref<?xf32>
  %address = memref.extract_aligned_pointer_as_index %larger : memref<?xf32> -> index
  return %address : index
}
