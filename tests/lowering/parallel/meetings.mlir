// Pairs that can only end by running at the same time: each arrives, and then spins until the other has.

func.func private @meet(%arrived: memref<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %earlier = memref.atomic_rmw addi %one, %arrived[] : (i32, memref<i32>) -> i32
  scf.while : () -> () {
    %count = memref.atomic_rmw addi %zero, %arrived[] : (i32, memref<i32>) -> i32
    %is_alone = arith.cmpi ult, %count, %two : i32
    scf.condition(%is_alone)
  } do {
    scf.yield
  }
  return
}

func.func private @show(%arrived: memref<i32>) {
  %zero = arith.constant 0 : i32
  %count = memref.atomic_rmw assign %zero, %arrived[] : (i32, memref<i32>) -> i32
  vector.print %count : i32
  return
}

func.func @entry() {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %arrived = memref.alloca() : memref<i32>
  memref.store %zero, %arrived[] : memref<i32>
  %gate = async.runtime.create : !async.token
  %a = async.execute [%gate] {
    func.call @meet(%arrived) : (memref<i32>) -> ()
    async.yield
  }
  %b = async.execute [%gate] {
    func.call @meet(%arrived) : (memref<i32>) -> ()
    async.yield
  }
  async.runtime.set_available %gate : !async.token
  async.await %a : !async.token
  async.await %b : !async.token
  // prints: 2
  call @show(%arrived) : (memref<i32>) -> ()

  omp.parallel num_threads(%two : i32) {
    omp.wsloop { omp.loop_nest (%i) : i32 = (%zero) to (%two) step (%one) {
      func.call @meet(%arrived) : (memref<i32>) -> ()
      omp.yield
    } }
    omp.single {
      // prints: 2
      func.call @show(%arrived) : (memref<i32>) -> ()
      omp.task {
        func.call @meet(%arrived) : (memref<i32>) -> ()
        omp.terminator
      }
      omp.task {
        func.call @meet(%arrived) : (memref<i32>) -> ()
        omp.terminator
      }
      omp.terminator
    }
    omp.terminator
  }
  // prints: 2
  call @show(%arrived) : (memref<i32>) -> ()
  return
}
