// Tasks, sections, locks and atomics. Every line is the same for any number of threads.

omp.critical.declare @counter

omp.private {type = firstprivate} @first : i32 copy {
^bb0(%original: !llvm.ptr, %own: !llvm.ptr):
  %value = llvm.load %original : !llvm.ptr -> i32
  llvm.store %value, %own : i32, !llvm.ptr
  omp.yield(%own : !llvm.ptr)
}

func.func private @add(%total: memref<i32>, %x: i32) {
  omp.atomic.update %total : memref<i32> {
  ^bb0(%old: i32):
    %new = arith.addi %old, %x : i32
    omp.yield(%new : i32)
  }
  return
}

func.func private @show(%total: memref<i32>) {
  %zero = arith.constant 0 : i32
  %seen = memref.alloca() : memref<i32>
  omp.atomic.capture {
    omp.atomic.read %seen = %total : memref<i32>, memref<i32>, i32
    omp.atomic.write %total = %zero : memref<i32>, i32
  }
  %value = memref.load %seen[] : memref<i32>
  vector.print %value : i32
  return
}

// Adds the nth Fibonacci number, with a tree of tasks that nothing but a group waits for.
func.func private @fibonacci(%total: memref<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %six = arith.constant 6 : i32
  %is_leaf = arith.cmpi slt, %n, %two : i32
  %is_small = arith.cmpi slt, %n, %six : i32
  scf.if %is_leaf {
    func.call @add(%total, %n) : (memref<i32>, i32) -> ()
  } else {
    omp.task final(%is_small) {
      %m = arith.subi %n, %one : i32
      func.call @fibonacci(%total, %m) : (memref<i32>, i32) -> ()
      omp.terminator
    }
    omp.task {
      %m = arith.subi %n, %two : i32
      func.call @fibonacci(%total, %m) : (memref<i32>, i32) -> ()
      omp.terminator
    }
  }
  return
}

func.func private @tasks(%total: memref<i32>) {
  %size = arith.constant 1 : i64
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nine = arith.constant 9 : i32
  %ten = arith.constant 10 : i32
  %twenty = arith.constant 20 : i32
  omp.taskgroup {
    func.call @fibonacci(%total, %twenty) : (memref<i32>, i32) -> ()
    omp.terminator
  }
  // prints: 6765
  call @show(%total) : (memref<i32>) -> ()

  // Each has the value that %digit had when it was made, and follows the one before.
  %digit = llvm.alloca %size x i32 : (i64) -> !llvm.ptr
  scf.for %i = %one to %nine step %one : i32 {
    llvm.store %i, %digit : i32, !llvm.ptr
    %is_odd = arith.trunci %i : i32 to i1
    omp.task if(%is_odd) depend(taskdependinout -> %total : memref<i32>) private(@first %digit -> %own : !llvm.ptr) {
      %old = memref.load %total[] : memref<i32>
      %last = llvm.load %own : !llvm.ptr -> i32
      %shifted = arith.muli %old, %ten : i32
      %new = arith.addi %shifted, %last : i32
      memref.store %new, %total[] : memref<i32>
      omp.terminator
    }
  }
  omp.task depend(taskdependin -> %total : memref<i32>) {
    // prints: 12345678
    func.call @show(%total) : (memref<i32>) -> ()
    omp.terminator
  }
  omp.taskyield
  omp.taskwait
  return
}

func.func private @omp_get_level() -> i32
func.func private @omp_init_lock(!llvm.ptr)
func.func private @omp_set_lock(!llvm.ptr)
func.func private @omp_test_lock(!llvm.ptr) -> i32
func.func private @omp_unset_lock(!llvm.ptr)

// Each copy is a cell on the heap, which starts as the original's.
omp.private {type = private} @boxed : !llvm.ptr init {
^bb0(%original: !llvm.ptr, %own: !llvm.ptr):
  %bytes = llvm.mlir.constant(4 : i64) : i64
  %cell = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
  %value = llvm.load %original : !llvm.ptr -> i32
  llvm.store %value, %cell : i32, !llvm.ptr
  omp.yield(%cell : !llvm.ptr)
} dealloc {
^bb0(%cell: !llvm.ptr):
  llvm.call @free(%cell) : (!llvm.ptr) -> ()
  omp.yield
}
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)

func.func private @nested(%total: memref<i32>) {
  %size = arith.constant 1 : i64
  %zero = arith.constant 0 : i32
  %forty = arith.constant 40 : i32
  %lock = llvm.alloca %size x i64 : (i64) -> !llvm.ptr
  %base = llvm.alloca %size x i32 : (i64) -> !llvm.ptr
  llvm.store %forty, %base : i32, !llvm.ptr
  call @omp_init_lock(%lock) : (!llvm.ptr) -> ()
  omp.parallel private(@boxed %base -> %own : !llvm.ptr) {
    omp.masked filter(%zero : i32) {
      omp.parallel {
        omp.single {
          func.call @omp_set_lock(%lock) : (!llvm.ptr) -> ()
          %level = func.call @omp_get_level() : () -> i32
          %value = llvm.load %own : !llvm.ptr -> i32
          func.call @add(%total, %level) : (memref<i32>, i32) -> ()
          func.call @add(%total, %value) : (memref<i32>, i32) -> ()
          llvm.store %zero, %own : i32, !llvm.ptr
          func.call @omp_unset_lock(%lock) : (!llvm.ptr) -> ()
          omp.terminator
        }
        omp.terminator
      }
      omp.terminator
    }
    omp.terminator
  }
  %is_free = call @omp_test_lock(%lock) : (!llvm.ptr) -> i32
  %unchanged = llvm.load %base : !llvm.ptr -> i32
  call @add(%total, %is_free) : (memref<i32>, i32) -> ()
  call @add(%total, %unchanged) : (memref<i32>, i32) -> ()
  // Three levels, 40 twice, and a lock that is free.
  // prints: 84
  call @show(%total) : (memref<i32>) -> ()
  return
}

func.func @entry() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %many = arith.constant 3000 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %ten = arith.constant 10 : i32
  %half = arith.constant 0.5 : f64
  %turn = complex.constant [0.0, 1.0] : complex<f64>
  %total = memref.alloca() : memref<i32>
  %named = memref.alloca() : memref<i32>
  %real = memref.alloca() : memref<f64>
  %seen = memref.alloca() : memref<f64>
  %wide = memref.alloca() : memref<complex<f64>>
  memref.store %zero, %total[] : memref<i32>
  memref.store %zero, %named[] : memref<i32>
  memref.store %half, %real[] : memref<f64>
  memref.store %turn, %wide[] : memref<complex<f64>>
  omp.parallel num_threads(%three : i32) {
    omp.single {
      func.call @tasks(%total) : (memref<i32>) -> ()
      omp.terminator
    }
    omp.single {
      func.call @nested(%total) : (memref<i32>) -> ()
      omp.terminator
    }
    omp.sections {
      omp.section {
        func.call @add(%total, %one) : (memref<i32>, i32) -> ()
        omp.terminator
      }
      omp.section {
        cf.br ^next(%ten : i32)
      ^next(%x: i32):
        func.call @add(%total, %x) : (memref<i32>, i32) -> ()
        omp.terminator
      }
      omp.terminator
    }
    omp.master {
      // prints: 11
      func.call @show(%total) : (memref<i32>) -> ()
      omp.terminator
    }
    omp.barrier
    omp.wsloop { omp.loop_nest (%i) : index = (%c0) to (%many) step (%c1) {
      omp.critical {
        %old = memref.load %total[] : memref<i32>
        %new = arith.addi %old, %one : i32
        memref.store %new, %total[] : memref<i32>
        omp.terminator
      }
      omp.critical(@counter) {
        %old = memref.load %named[] : memref<i32>
        %new = arith.addi %old, %three : i32
        memref.store %new, %named[] : memref<i32>
        omp.terminator
      }
      omp.atomic.update %real : memref<f64> {
      ^bb0(%old: f64):
        %new = arith.addf %old, %half : f64
        omp.yield(%new : f64)
      }
      omp.atomic.update %wide : memref<complex<f64>> {
      ^bb0(%old: complex<f64>):
        %new = complex.add %old, %turn : complex<f64>
        omp.yield(%new : complex<f64>)
      }
      omp.yield
    } }
    omp.flush
    omp.terminator
  }
  // prints: 3000
  call @show(%total) : (memref<i32>) -> ()
  // prints: 9000
  call @show(%named) : (memref<i32>) -> ()
  omp.atomic.capture {
    omp.atomic.update %real : memref<f64> {
    ^bb0(%old: f64):
      %new = arith.addf %old, %old : f64
      omp.yield(%new : f64)
    }
    omp.atomic.read %seen = %real : memref<f64>, memref<f64>, f64
  }
  %doubled = memref.load %seen[] : memref<f64>
  // prints: 3001
  vector.print %doubled : f64
  %sum = memref.load %wide[] : memref<complex<f64>>
  %turns = complex.im %sum : complex<f64>
  // prints: 3001
  vector.print %turns : f64
  return
}
