// targets: all
gpu.module @ops {
  gpu.func @k(%n: index, %m: memref<8x8xf32>) kernel {
    %tag = memref.alloca() : memref<1xi32>
    %low = affine.min affine_map<()[n] -> (n, 2)>()[%n]
    %high = affine.max affine_map<()[n] -> (n, 3)>()[%n]
    affine.for %i = %low to %high {
      %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
      affine.prefetch %m[%next, 0], read, locality<3>, data : memref<8x8xf32>
      affine.if affine_set<(i) : (i - 2 >= 0)>(%i) {
        %row = affine.vector_load %m[%i, 0] : memref<8x8xf32>, vector<4xf32>
        affine.vector_store %row, %m[%i, 4] : memref<8x8xf32>, vector<4xf32>
      }
    }
    %sum = affine.parallel (%j) = (0) to (8) reduce ("addf") -> f32 {
      %x = affine.load %m[0, %j] : memref<8x8xf32>
      affine.yield %x : f32
    }
    %outer, %inner = affine.delinearize_index %n into (4, 2) : index, index
    %turned = affine.linearize_index [%inner, %outer] by (2, 4) : index
    affine.store %sum, %m[symbol(%turned), 0] : memref<8x8xf32>
    affine.dma_start %m[0, 0], %m[4, 0], %tag[0], %n : memref<8x8xf32>, memref<8x8xf32>, memref<1xi32>
    affine.dma_wait %tag[0], %n : memref<1xi32>
    gpu.return
  }
}
