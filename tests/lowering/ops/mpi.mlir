func.func @session() {
  mpi.init
  mpi.finalize
  return
}
func.func @world() -> !mpi.comm { %0 = mpi.comm_world : !mpi.comm return %0 : !mpi.comm } // refused
func.func @rank(%c: !mpi.comm) -> i32 { %0 = mpi.comm_rank(%c) : i32 return %0 : i32 } // refused
func.func @size(%c: !mpi.comm) -> i32 { %0 = mpi.comm_size(%c) : i32 return %0 : i32 } // refused
func.func @split(%c: !mpi.comm, %n: i32) -> !mpi.comm { %0 = mpi.comm_split(%c, %n, %n) : !mpi.comm return %0 : !mpi.comm } // refused
func.func @send(%c: !mpi.comm, %m: memref<4xf32>, %n: i32) { mpi.send(%m, %n, %n, %c) : memref<4xf32>, i32, i32 return } // refused
func.func @recv(%c: !mpi.comm, %m: memref<4xf32>, %n: i32) { mpi.recv(%m, %n, %n, %c) : memref<4xf32>, i32, i32 return } // refused
func.func @isend(%c: !mpi.comm, %m: memref<4xf32>, %n: i32) { %0 = mpi.isend(%m, %n, %n, %c) : memref<4xf32>, i32, i32 -> !mpi.request return } // refused
func.func @irecv(%c: !mpi.comm, %m: memref<4xf32>, %n: i32) { %0 = mpi.irecv(%m, %n, %n, %c) : memref<4xf32>, i32, i32 -> !mpi.request return } // refused
func.func @wait(%r: !mpi.request) { "mpi.wait"(%r) : (!mpi.request) -> () return } // refused
func.func @sum(%c: !mpi.comm, %m: memref<4xf32>) { mpi.allreduce(%m, %m, MPI_SUM, %c) : memref<4xf32>, memref<4xf32> return } // refused
func.func @barrier(%c: !mpi.comm) { "mpi.barrier"(%c) : (!mpi.comm) -> () return } // refused
func.func @check(%r: !mpi.retval) -> i1 { %0 = mpi.retval_check %r = <MPI_SUCCESS> : i1 return %0 : i1 } // refused
func.func @class(%r: !mpi.retval) -> !mpi.retval { %0 = mpi.error_class %r : !mpi.retval return %0 : !mpi.retval } // refused
