// What a thread or a task may count on being its own.

func.func private @usleep(i32) -> i32
func.func private @omp_get_thread_num() -> i32

func.func private @pause() {
  %microseconds = arith.constant 10000 : i32
  %ignored = func.call @usleep(%microseconds) : (i32) -> i32
  return
}

// Each iteration's slot is its own, and lasts until the team ends.
func.func private @slots() {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %six = arith.constant 6 : i64
  %sum = memref.alloca() : memref<i64>
  memref.store %zero, %sum[] : memref<i64>
  omp.parallel {
    omp.wsloop nowait { omp.loop_nest (%i) : i64 = (%zero) to (%six) step (%one) {
      %slot = memref.alloca() : memref<i64>
      memref.store %i, %slot[] : memref<i64>
      omp.task {
        func.call @pause() : () -> ()
        %x = memref.load %slot[] : memref<i64>
        %old = memref.atomic_rmw addi %x, %sum[] : (i64, memref<i64>) -> i64
        omp.terminator
      }
      omp.yield
    } }
    omp.terminator
  }
  %total = memref.load %sum[] : memref<i64>
  // prints: 15
  vector.print %total : i64
  return
}

omp.private {type = private} @wide : vector<64xf32>

func.func private @aligned() {
  %one = arith.constant 1 : i64
  %bytes = arith.constant 256 : i64
  %original = llvm.alloca %one x vector<64xf32> : (i64) -> !llvm.ptr
  omp.task private(@wide %original -> %own : !llvm.ptr) {
    %address = llvm.ptrtoint %own : !llvm.ptr to i64
    %rest = arith.remui %address, %bytes : i64
    // prints: 0
    vector.print %rest : i64
    omp.terminator
  }
  omp.taskwait
  return
}

// A thread gets the same iterations of two static loops, though the runtime shares out the one that is ordered.
func.func private @same_threads() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %differences = memref.alloca() : memref<6xi32>
  omp.parallel {
    %thread = func.call @omp_get_thread_num() : () -> i32
    omp.wsloop schedule(static) { omp.loop_nest (%i) : index = (%c0) to (%c6) step (%c1) {
      memref.store %thread, %differences[%i] : memref<6xi32>
      omp.yield
    } }
    omp.wsloop ordered(0) schedule(static) { omp.loop_nest (%i) : index = (%c0) to (%c6) step (%c1) {
      %earlier = memref.load %differences[%i] : memref<6xi32>
      %difference = arith.subi %thread, %earlier : i32
      memref.store %difference, %differences[%i] : memref<6xi32>
      omp.yield
    } }
    omp.terminator
  }
  %all = vector.load %differences[%c0] : memref<6xi32>, vector<6xi32>
  // prints: ( 0, 0, 0, 0, 0, 0 )
  vector.print %all : vector<6xi32>
  return
}

func.func @entry() {
  call @slots() : () -> ()
  call @aligned() : () -> ()
  call @same_threads() : () -> ()
  return
}
