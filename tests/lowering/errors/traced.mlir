// targets: rocdl:gfx942
gpu.module @m {
  gpu.func @k(%out: memref<f32>, %x: f32, %n: index, %i: index) kernel {
    %0 = tensor.splat %x[%n] : tensor<?xf32>  // error: `tensor.splat` cannot be lowered
    %1 = memref.load %out[] : memref<f32>
    %2 = tensor.insert %1 into %0[%i] : tensor<?xf32>
    %3 = arith.muli %i, %i : index
    %4 = tensor.extract %2[%3] : tensor<?xf32>
    memref.store %4, %out[] : memref<f32>
    gpu.return
  }
}
// error: this device has no heap
// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%m: memref<f128>) kernel {
    %0 = memref.load %m[] : memref<f128>
    %1 = arith.addf %0, %0 : f128  // error: has no arithmetic on floats of more than 64 bits
    memref.store %1, %m[] : memref<f128>
    gpu.return
  }
}
// -----
// targets: cpu:x86-64,triple=x86_64-linux-gnu nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%m: memref<index>) kernel {
    %0 = vector.vscale  // error: has no scalable vectors
    memref.store %0, %m[] : memref<index>
    gpu.return
  }
}
// -----
// targets: cpu:x86-64,triple=x86_64-linux-gnu rocdl:gfx942
gpu.module @m {
  gpu.func @k(%m: memref<i32>, %x: i32) kernel {
    %0 = llvm.inline_asm "no_such_thing $0, $1", "=r,r" %x : (i32) -> i32
    memref.store %0, %m[] : memref<i32>
    gpu.return
  }
}
// error: input:4:10: error: `llvm.inline_asm` cannot be lowered
// -----
// targets: nvvm:sm_80 rocdl:gfx942
gpu.module @m {
  gpu.func @k(%x: i32) kernel {
    vector.print %x : i32  // error: `vector.print` cannot be lowered
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80
gpu.module @m {
  gpu.func @other() kernel {
    gpu.return
  }
  gpu.func @k(%m: memref<f32>, %x: f32, %n: i32) kernel {  // error: `gpu.func` cannot be lowered: LLVM cannot compile this
    %0 = llvm.intr.powi(%x, %n) : (f32, i32) -> f32
    memref.store %0, %m[] : memref<f32>
    gpu.return
  }
}
// -----
// targets: spirv
gpu.module @m {
  gpu.func @k(%n: index) kernel {
    scf.index_switch %n  // error: `scf.index_switch` has the case 4294967296, and `index` has 32 bits here
    case 4294967296 { scf.yield }
    default { gpu.barrier  scf.yield }
    gpu.return
  }
}
