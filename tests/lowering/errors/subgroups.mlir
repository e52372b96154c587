// targets: nvvm:sm_80 rocdl:gfx1100
gpu.module @m {
  gpu.func @k(%a: memref<64xi32>) kernel {
    %i = gpu.thread_id x
    %half = arith.constant 32 : i32
    %width = arith.addi %half, %half : i32
    %value = memref.load %a[%i] : memref<64xi32>
    %odd = arith.trunci %value : i32 to i1
    scf.if %odd {
      %0, %valid = gpu.shuffle xor %value, %half, %width : i32  // error: wider than the 32 threads of a subgroup
      memref.store %0, %a[%i] : memref<64xi32>
    }
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%out: memref<i32>, %x: i32) kernel {
    %0 = gpu.subgroup_reduce add %x cluster(size = 16, stride = 8) : (i32) -> i32  // error: do not fit in the
    memref.store %0, %out[] : memref<i32>
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80 rocdl:gfx1100
gpu.module @m {
  gpu.func @k(%out: memref<i32>, %x: i32) kernel
      attributes {spirv.entry_point_abi = #spirv.entry_point_abi<subgroup_size = 64>} {
    %0 = gpu.subgroup_reduce add %x : (i32) -> i32  // error: `k` is written for subgroups of 64 threads
    memref.store %0, %out[] : memref<i32>
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%out: memref<index>) kernel {
    %c0 = arith.constant 0 : index
    %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %0 = memref.dim %bytes, %c0 : memref<?xi8, #gpu.address_space<workgroup>>  // error: only the launch knows
    memref.store %0, %out[] : memref<index>
    gpu.return
  }
}
// -----
// targets: cpu nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%x: i64) kernel {
    %wide = arith.extsi %x : i64 to i128
    gpu.printf "%d", %wide : i128  // error: `gpu.printf` cannot print a `i128`
    gpu.return
  }
}
// -----
// targets: cpu
gpu.module @m {
  gpu.func @k(%a: memref<64xi32>) kernel {
    %i = gpu.thread_id x
    %value = memref.load %a[%i] : memref<64xi32>
    %odd = arith.trunci %value : i32 to i1
    scf.if %odd {
      %0 = gpu.subgroup_broadcast %value, first_active_lane : i32  // error: unless all threads of the workgroup reach it
      memref.store %0, %a[%i] : memref<64xi32>
    }
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%a: memref<i32>, %x: i32) kernel {
    %0 = gpu.subgroup_broadcast %a, first_active_lane : memref<i32>  // error: cannot move a `memref<i32>` between lanes
    memref.store %x, %0[] : memref<i32>
    gpu.return
  }
}
