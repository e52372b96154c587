// targets: nvvm:sm_80 rocdl:gfx942 spirv
gpu.module @m {
  gpu.func @k() kernel {
    omp.barrier  // error: `omp.barrier` can be compiled for cpu, but not for
    gpu.return
  }
}
// -----
// targets: nvvm:sm_80 spirv
gpu.module @m {
  gpu.func @k() kernel {
    %token = async.execute { async.yield }  // error: `async.execute` can be compiled for cpu, but not for
    gpu.return
  }
}
// -----
// targets: cpu
func.func @f() {
  omp.teams { omp.terminator }  // error: `omp.teams` is not among the OpenMP constructs that kiln lowers
  return
}
// -----
// targets: cpu
func.func @f(%n: i32, %p: !llvm.ptr) {
  omp.parallel allocate(%p : !llvm.ptr -> %p : !llvm.ptr) {  // error: `omp.parallel` has the clause `allocate`
    omp.terminator
  }
  return
}
// -----
// targets: cpu
func.func @f(%t: tensor<2xf32>) {
  %token, %v = async.execute -> !async.value<tensor<2xf32>> {  // error: cannot pass a `!async.value<tensor<2xf32>>`
    async.yield %t : tensor<2xf32>
  }
  return
}
// -----
// targets: cpu
func.func @f(%token: !async.token) {
  async.runtime.drop_ref %token {count = 1 : i64} : !async.token  // error: counts the references itself
  return
}
// -----
// targets: cpu
func.func private @use(memref<?xf32>)
func.func @f(%size: index) {
  %token = async.execute {
    %m = memref.alloca(%size) : memref<?xf32>  // error: takes a varying amount of stack
    func.call @use(%m) : (memref<?xf32>) -> ()
    async.yield
  }
  return
}
// -----
// targets: cpu
// flags: --emit program
func.func @f(%n: index) {
  omp.parallel {  // error: `omp.parallel` needs the program's loader
    gpu.launch blocks(%a, %b, %c) in (%d = %n, %e = %n, %f = %n) threads(%x, %y, %z) in (%u = %n, %v = %n, %w = %n) {
      gpu.terminator
    }
    omp.terminator
  }
  return
}
// -----
// targets: cpu
func.func @f(%before: !async.token) {
  %token = async.execute {
    omp.taskgroup {
      async.await %before : !async.token  // error: may move its task to another thread inside `omp.taskgroup`
      omp.terminator
    }
    async.yield
  }
  return
}
