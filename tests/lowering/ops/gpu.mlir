// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @ops {
  gpu.func @k(%n: i32, %x: f32) kernel {
    %0 = gpu.thread_id x
    %1 = gpu.block_id x
    %2 = gpu.block_dim x
    %3 = gpu.grid_dim x
    %4 = gpu.global_id x
    %5 = gpu.lane_id
    %6 = gpu.subgroup_id : index
    %7 = gpu.subgroup_size : index
    %8 = gpu.num_subgroups : index
    gpu.printf "%d %d %d %d %d %d %d %d %d", %0, %1, %2, %3, %4, %5, %6, %7, %8 : index, index, index, index, index, index, index, index, index
    %shuffled, %valid = gpu.shuffle xor %x, %n, %n : f32
    %sum = gpu.subgroup_reduce add %shuffled : (f32) -> f32
    %total = gpu.all_reduce %sum uniform {
    ^step(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      gpu.yield %both : f32
    } : (f32) -> f32
    %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %floats = memref.view %bytes[%0][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<f32, #gpu.address_space<workgroup>>
    gpu.barrier
    scf.if %valid { memref.store %total, %floats[] : memref<f32, #gpu.address_space<workgroup>> }
    gpu.return
  }
}

// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @ops {
  gpu.func @k(%x: f32, %out: memref<f32>) kernel {
    %rotated, %valid = gpu.rotate %x, 1, 16 : f32
    %first = gpu.subgroup_broadcast %rotated, first_active_lane : f32
    scf.if %valid { memref.store %first, %out[] : memref<f32> }
    gpu.return
  }
}

// -----
// targets: nvvm:sm_90
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf16, "COp">
gpu.module @ops {
  gpu.func @k(%x: f16, %m: memref<64x64xf16>) kernel {
    %0 = gpu.cluster_id x
    %1 = gpu.cluster_dim x
    %2 = gpu.cluster_dim_blocks x
    %3 = gpu.cluster_block_id x
    %a = gpu.subgroup_mma_load_matrix %m[%0, %1] {leadDimension = 64 : index} : memref<64x64xf16> -> !a
    %b = gpu.subgroup_mma_load_matrix %m[%2, %3] {leadDimension = 64 : index} : memref<64x64xf16> -> !b
    %c = gpu.subgroup_mma_constant_matrix %x : !c
    %product = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
    %sum = gpu.subgroup_mma_elementwise addf %product, %c : (!c, !c) -> !c
    gpu.subgroup_mma_store_matrix %sum, %m[%0, %1] {leadDimension = 64 : index} : !c, memref<64x64xf16>
    %own = gpu.subgroup_mma_extract_thread_local %sum[%0] : !c -> f16 memref.store %own, %m[%0, %0] : memref<64x64xf16> // refused
    %new = gpu.subgroup_mma_insert_thread_local %x, %sum[%0] : f16, !c -> !c gpu.subgroup_mma_store_matrix %new, %m[%0, %1] {leadDimension = 64 : index} : !c, memref<64x64xf16> // refused
    gpu.warp_execute_on_lane_0(%0)[32] { memref.store %x, %m[%0, %0] : memref<64x64xf16> } // refused
    gpu.return
  }
}

// -----
// flags: --emit program
module attributes {gpu.container_module} {
  gpu.module @ops {
    gpu.func @k(%m: memref<4xf32>) kernel { gpu.return }
  }
  func.func @main(%m: memref<4xf32>, %x: f32) {
    %c1 = arith.constant 1 : index
    %device = arith.constant 0 : i32
    gpu.set_default_device %device
    %any = memref.cast %m : memref<4xf32> to memref<*xf32>
    gpu.host_register %any : memref<*xf32>
    %own = gpu.alloc() : memref<4xf32>
    gpu.memset %own, %x : memref<4xf32>, f32
    gpu.launch_func @ops::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%own : memref<4xf32>)
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      memref.store %x, %own[%tx] : memref<4xf32>
      gpu.terminator
    }
    gpu.wait
    gpu.memcpy %m, %own : memref<4xf32>, memref<4xf32>
    gpu.dealloc %own : memref<4xf32>
    gpu.host_unregister %any : memref<*xf32>
    return
  }
}

// -----
!dense = !gpu.sparse.dntensor_handle
!sparse = !gpu.sparse.spmat_handle
!product = !gpu.sparse.spgemmop_handle
!m = memref<?xi32>
gpu.binary @compiled [#gpu.object<#nvvm.target, "">] // refused
func.func @f(%n: index, %m: !m, %p: !llvm.ptr) {
  %d = builtin.unrealized_conversion_cast %p : !llvm.ptr to !dense
  %s = builtin.unrealized_conversion_cast %p : !llvm.ptr to !sparse
  %g = builtin.unrealized_conversion_cast %p : !llvm.ptr to !product
  gpu.create_dn_tensor %m, %n : index into !m // refused
  gpu.create_coo %n, %n, %n, %m, %m, %m : !m, !m, !m // refused
  gpu.create_coo_aos %n, %n, %n, %m, %m : !m, !m // refused
  gpu.create_csr %n, %n, %n, %m, %m, %m : !m, !m, !m // refused
  gpu.create_csc %n, %n, %n, %m, %m, %m : !m, !m, !m // refused
  gpu.create_bsr %n, %n, %n, %n, %n, %m, %m, %m : !m, !m, !m // refused
  gpu.create_2to4_spmat {PRUNE_AND_CHECK} %n, %n, %m : !m // refused
  gpu.destroy_dn_tensor %d // refused
  gpu.destroy_sp_mat %s // refused
  gpu.set_csr_pointers %s, %m, %m, %m : !m, !m, !m // refused
  gpu.spmat_get_size %s // refused
  gpu.spmv_buffer_size %s, %d, %d into i32 // refused
  gpu.spmv %s, %d, %d, %m : !m into i32 // refused
  gpu.spmm_buffer_size %s, %d, %d : index into i32 // refused
  gpu.spmm %s, %d, %d, %m : !m into i32 // refused
  gpu.sddmm_buffer_size %d, %d, %s into i32 // refused
  gpu.sddmm %d, %d, %s, %m : !m into i32 // refused
  gpu.spgemm_create_descr // refused
  gpu.spgemm_work_estimation_or_compute {COMPUTE} %s, %s, %s, %g, %n, %m : i32 into !m // refused
  gpu.spgemm_copy %s, %s, %s, %g : i32 // refused
  gpu.spgemm_destroy_descr %g // refused
  return
}
