// targets: rocdl:gfx950
!fat = memref<8xf32, #amdgpu.address_space<fat_raw_buffer>>
!shared = memref<64xf16, #gpu.address_space<workgroup>>
!bytes = vector<4xf8E4M3FN>
gpu.module @ops {
  func.func @memory(%n: i32, %i: index, %floats: memref<8xf32>, %words: memref<8xi32>, %halves: memref<64xf16, #gpu.address_space<global>>,
                    %shared: !shared) -> vector<4xf16> {
    %x = amdgpu.raw_buffer_load %floats[%n] : memref<8xf32>, i32 -> f32
    amdgpu.raw_buffer_atomic_fadd %x -> %floats[%n] : f32 -> memref<8xf32>, i32
    amdgpu.raw_buffer_atomic_fmax %x -> %floats[%n] : f32 -> memref<8xf32>, i32
    amdgpu.raw_buffer_atomic_smax %n -> %words[%n] : i32 -> memref<8xi32>, i32
    amdgpu.raw_buffer_atomic_umin %n -> %words[%n] : i32 -> memref<8xi32>, i32
    %old = amdgpu.raw_buffer_atomic_cmpswap %n, %n -> %words[%n] : i32 -> memref<8xi32>, i32
    amdgpu.raw_buffer_store %old -> %words[%n] : i32 -> memref<8xi32>, i32
    %fat = amdgpu.fat_raw_buffer_cast %floats : memref<8xf32> to !fat
    memref.store %x, %fat[%i] : !fat
    amdgpu.gather_to_lds %halves[%i], %shared[%i] : vector<2xf16>, memref<64xf16, #gpu.address_space<global>>, !shared
    amdgpu.memory_counter_wait load(0)
    amdgpu.lds_barrier
    amdgpu.sched_barrier allow = <none>
    %turned = amdgpu.transpose_load %shared[%i] : !shared -> vector<4xf16>
    return %turned : vector<4xf16>
  }
  func.func @lanes(%y: f32, %seed: i32) -> vector<2xf32> {
    %0 = amdgpu.dpp %y %y row_mirror : f32
    %1 = amdgpu.swizzle_bitmode %0 1 2 4 : f32
    %2 = amdgpu.permlane_swap %1 16 : f32
    %3 = amdgpu.packed_trunc_2xfp8 %2, %y into undef[word 0] : f32 to !bytes
    %4 = amdgpu.packed_stoch_round_fp8 %y + %seed into %3[2] : f32 to !bytes into !bytes
    %5 = amdgpu.ext_packed_fp8 %4[0] : !bytes to vector<2xf32>
    %6 = amdgpu.packed_scaled_trunc %5 into %4[1], %y : vector<2xf32> to !bytes into !bytes
    %7 = amdgpu.scaled_ext_packed %6[1], %y : !bytes to vector<2xf32>
    return %7 : vector<2xf32>
  }
  func.func @products(%a: vector<4xf16>, %b: vector<8xf16>, %c: vector<4xf32>, %picks: vector<4xi8>, %small: vector<32xf8E4M3FN>,
                      %scale: f8E8M0FNU) -> vector<4xf32> {
    %8 = amdgpu.mfma 16x16x16 %a * %a + %c blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
    %9 = amdgpu.sparse_mfma 16x16x32 %a * %b + %8 sparse(%picks : vector<4xi8>) : vector<4xf16>, vector<8xf16>, vector<4xf32>
    %10 = amdgpu.scaled_mfma 16x16x128 (%scale[0] * %small) * (%scale[0] * %small) + %9
      : f8E8M0FNU, vector<32xf8E4M3FN>, f8E8M0FNU, vector<32xf8E4M3FN>, vector<4xf32>
    return %10 : vector<4xf32>
  }
}

// -----
// targets: rocdl:gfx1250
!global = memref<64x64xi32>
!shared = memref<64x64xi32, #gpu.address_space<workgroup>>
!scales = vector<4xf8E8M0FNU>
gpu.module @ops {
  func.func @products(%few: vector<8xf8E4M3FN>, %many: vector<64xf8E4M3FN>, %scales: !scales, %a: vector<16xf16>) -> vector<8xf32> {
    %0 = amdgpu.scaled_ext_packed_matrix %few scale(%scales) blockSize(32) firstScaleLane(0) firstScaleByte(0)
      : vector<8xf8E4M3FN>, !scales -> vector<8xf32>
    %1 = amdgpu.wmma 16x16x32 %a * %a + %0 : vector<16xf16>, vector<16xf16>, vector<8xf32>
    %2 = amdgpu.scaled_wmma 16x16x128 (%scales * %many) * (%scales * %many) + %1 {a_first_scale_lane = 0 : i32, b_first_scale_lane = 0 : i32}
      : !scales, vector<64xf8E4M3FN>, !scales, vector<64xf8E4M3FN>, vector<8xf32>
    return %2 : vector<8xf32>
  }
  func.func @copies(%i: index, %global: !global, %shared: !shared, %rows: vector<4xi32>) {
    %3 = amdgpu.make_dma_base %global[%i, %i], %shared[%i, %i] : !global, !shared -> !amdgpu.tdm_base<i32>
    %4 = amdgpu.make_dma_descriptor %3 globalSize [64, 64] globalStride [64, 1] sharedSize [64, 64]
      : !amdgpu.tdm_base<i32> -> !amdgpu.tdm_descriptor
    amdgpu.tensor_store_from_lds %4 : !amdgpu.tdm_descriptor
    %5 = amdgpu.make_gather_dma_base %global[%i, %i], %shared[%i, %i] : !global, !shared -> !amdgpu.tdm_gather_base<i32, i32>
    %6 = amdgpu.make_gather_dma_descriptor %5[%rows] globalSize [64, 64] globalStride [64, 1] sharedSize [4, 64]
      : !amdgpu.tdm_gather_base<i32, i32>, vector<4xi32> -> !amdgpu.tdm_descriptor
    amdgpu.tensor_load_to_lds %6 : !amdgpu.tdm_descriptor
    return
  }
}
