// Loops under each schedule, and reductions. Every line is the same for any number of threads.

omp.declare_reduction @add : i64 init {
^bb0(%original: i64):
  %zero = arith.constant 0 : i64
  omp.yield(%zero : i64)
} combiner {
^bb0(%a: i64, %b: i64):
  %sum = arith.addi %a, %b : i64
  omp.yield(%sum : i64)
}

// It starts from the original, and takes addresses.
omp.declare_reduction @greatest : !llvm.ptr alloc {
  %one = llvm.mlir.constant(1 : i64) : i64
  %own = llvm.alloca %one x f32 : (i64) -> !llvm.ptr
  omp.yield(%own : !llvm.ptr)
} init {
^bb0(%original: !llvm.ptr, %own: !llvm.ptr):
  %start = llvm.load %original : !llvm.ptr -> f32
  llvm.store %start, %own : f32, !llvm.ptr
  omp.yield(%own : !llvm.ptr)
} combiner {
^bb0(%a: !llvm.ptr, %b: !llvm.ptr):
  %x = llvm.load %a : !llvm.ptr -> f32
  %y = llvm.load %b : !llvm.ptr -> f32
  %most = arith.maximumf %x, %y : f32
  llvm.store %most, %a : f32, !llvm.ptr
  omp.yield(%a : !llvm.ptr)
}

func.func private @visit(%counts: memref<12xi32>, %i: index) {
  %one = arith.constant 1 : i32
  %old = memref.atomic_rmw addi %one, %counts[%i] : (i32, memref<12xi32>) -> i32
  return
}

func.func private @show(%counts: memref<12xi32>) {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0> : vector<12xi32>
  omp.single {
    %all = vector.load %counts[%c0] : memref<12xi32>, vector<12xi32>
    vector.print %all : vector<12xi32>
    vector.store %zeros, %counts[%c0] : memref<12xi32>, vector<12xi32>
    omp.terminator
  }
  return
}

func.func private @schedules() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c11 = arith.constant 11 : index
  %down = arith.constant -3 : index
  %two = arith.constant 2 : i32
  %zero = arith.constant 0 : i32
  %counts = memref.alloca() : memref<12xi32>
  linalg.fill ins(%zero : i32) outs(%counts : memref<12xi32>)
  omp.parallel num_threads(%c3 : index) {
    omp.wsloop nowait { omp.loop_nest (%i) : index = (%c0) to (%c11) step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop nowait schedule(static = %two : i32) { omp.loop_nest (%i) : index = (%c0) to (%c11) step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop nowait schedule(dynamic = %c3 : index) { omp.loop_nest (%i) : index = (%c0) to (%c11) step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop nowait schedule(guided) { omp.loop_nest (%i) : index = (%c0) to (%c11) step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop schedule(runtime) { omp.loop_nest (%i) : index = (%c0) to (%c11) inclusive step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    // prints: ( 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 1 )
    func.call @show(%counts) : (memref<12xi32>) -> ()

    omp.wsloop nowait schedule(dynamic) { omp.loop_nest (%i) : index = (%c3) to (%c3) step (%c1) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop { omp.loop_nest (%i) : index = (%c11) to (%c2) step (%down) {
      func.call @visit(%counts, %i) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    // prints: ( 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1 )
    func.call @show(%counts) : (memref<12xi32>) -> ()

    omp.wsloop nowait { omp.loop_nest (%i, %j) : index = (%c0, %c1) to (%c11, %c3) step (%c4, %c1) collapse(2) {
      %n = arith.addi %i, %j : index
      func.call @visit(%counts, %n) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    omp.wsloop { omp.loop_nest (%i, %j) : index = (%c0, %c0) to (%c11, %c2) step (%c4, %c1) {
      %n = arith.addi %i, %j : index
      func.call @visit(%counts, %n) : (memref<12xi32>, index) -> ()
      omp.yield
    } }
    // prints: ( 1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1, 0 )
    func.call @show(%counts) : (memref<12xi32>) -> ()
    omp.terminator
  }
  return
}

func.func private @in_order() {
  %low = arith.constant 1 : i64
  %high = arith.constant 8 : i64
  %ten = arith.constant 10 : i64
  %threads = arith.constant 3 : i32
  %digits = memref.alloca() : memref<i64>
  memref.store %high, %digits[] : memref<i64>
  omp.parallel num_threads(%threads : i32) {
    omp.wsloop ordered(0) schedule(dynamic) { omp.loop_nest (%i) : i64 = (%low) to (%high) step (%low) {
      omp.ordered.region {
        %old = memref.load %digits[] : memref<i64>
        %shifted = arith.muli %old, %ten : i64
        %new = arith.addi %shifted, %i : i64
        memref.store %new, %digits[] : memref<i64>
        omp.terminator
      }
      omp.yield
    } }
    omp.wsloop ordered(0) { omp.loop_nest (%i) : i64 = (%low) to (%high) step (%low) {
      omp.ordered.region {
        %old = memref.load %digits[] : memref<i64>
        %shifted = arith.muli %old, %ten : i64
        %new = arith.addi %shifted, %i : i64
        memref.store %new, %digits[] : memref<i64>
        omp.terminator
      }
      omp.yield
    } }
    omp.terminator
  }
  %all = memref.load %digits[] : memref<i64>
  // prints: 812345671234567
  vector.print %all : i64
  return
}

func.func private @reductions() {
  %one = arith.constant 1 : i64
  %count = arith.constant 1000 : i64
  %start = arith.constant -1.0 : f32
  %sum = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %most = llvm.alloca %one x f32 : (i64) -> !llvm.ptr
  %squares = memref.alloca() : memref<i64>
  llvm.store %one, %sum : i64, !llvm.ptr
  llvm.store %start, %most : f32, !llvm.ptr
  memref.store %one, %squares[] : memref<i64>
  omp.parallel reduction(@add %squares -> %own_squares : memref<i64>) {
    omp.wsloop reduction(@add %sum -> %part, byref @greatest %most -> %own_most : !llvm.ptr, !llvm.ptr) {
      omp.simd reduction(@add %part -> %lane : !llvm.ptr) {
        omp.loop_nest (%i) : i64 = (%one) to (%count) inclusive step (%one) {
          %a = llvm.load %lane : !llvm.ptr -> i64
          %b = arith.addi %a, %i : i64
          llvm.store %b, %lane : i64, !llvm.ptr
          %x = llvm.load %own_most : !llvm.ptr -> f32
          %y = arith.sitofp %i : i64 to f32
          %z = arith.maximumf %x, %y : f32
          llvm.store %z, %own_most : f32, !llvm.ptr
          %square = arith.muli %i, %i : i64
          %c = memref.load %own_squares[] : memref<i64>
          %d = arith.addi %c, %square : i64
          memref.store %d, %own_squares[] : memref<i64>
          omp.yield
        }
      } {omp.composite}
    } {omp.composite}
    omp.terminator
  }
  %a = llvm.load %sum : !llvm.ptr -> i64
  %b = llvm.load %most : !llvm.ptr -> f32
  %c = memref.load %squares[] : memref<i64>
  // prints: 500501
  vector.print %a : i64
  // prints: 1000
  vector.print %b : f32
  // prints: 333833501
  vector.print %c : i64
  return
}

// Each iteration updates the one tensor from outside, and has stack memory, and must see no other's changes.
func.func private @tensors(%given: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %ones = tensor.splat %given : tensor<4xi32>
  %out = memref.alloca() : memref<4x4xi32>
  omp.parallel num_threads(%c4 : index) {
    omp.wsloop { omp.loop_nest (%i) : index = (%c0) to (%c4) step (%c1) {
      %scratch = memref.alloca() : memref<i32>
      %x = arith.index_cast %i : index to i32
      memref.store %x, %scratch[] : memref<i32>
      %y = memref.load %scratch[] : memref<i32>
      %own = tensor.insert %y into %ones[%i] : tensor<4xi32>
      %twice = arith.addi %own, %own : tensor<4xi32>
      %row = vector.transfer_read %twice[%c0], %x : tensor<4xi32>, vector<4xi32>
      vector.store %row, %out[%i, %c0] : memref<4x4xi32>, vector<4xi32>
      omp.yield
    } }
    omp.terminator
  }
  %all = vector.transfer_read %out[%c0, %c0], %given : memref<4x4xi32>, vector<4x4xi32>
  // prints: ( ( 0, 14, 14, 14 ), ( 14, 2, 14, 14 ), ( 14, 14, 4, 14 ), ( 14, 14, 14, 6 ) )
  vector.print %all : vector<4x4xi32>
  return
}

func.func @entry() {
  %seven = arith.constant 7 : i32
  call @schedules() : () -> ()
  call @in_order() : () -> ()
  call @reductions() : () -> ()
  call @tensors(%seven) : (i32) -> ()
  return
}
