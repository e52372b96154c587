omp.critical.declare @lock
omp.private {type = private} @own : i32
omp.declare_reduction @sum : i32 init {
^first(%any: i32):
  %zero = llvm.mlir.constant(0 : i32) : i32
  omp.yield(%zero : i32)
} combiner {
^step(%a: i32, %b: i32):
  %total = llvm.add %a, %b : i32
  omp.yield(%total : i32)
}
func.func @f(%n: i32, %p: !llvm.ptr, %q: !llvm.ptr) {
  omp.parallel private(@own %q -> %mine : !llvm.ptr) {
    omp.wsloop reduction(@sum %p -> %part : !llvm.ptr) {
      omp.simd {
        omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) {
          llvm.store %i, %part : i32, !llvm.ptr
          omp.yield
        }
      } {omp.composite}
    } {omp.composite}
    omp.wsloop ordered(0) { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.ordered.region { omp.terminator } omp.yield } }
    omp.taskgroup { omp.task { omp.taskyield omp.terminator } omp.terminator }
    omp.taskwait
    omp.barrier
    omp.flush
    omp.critical(@lock) { omp.terminator }
    omp.master { omp.terminator }
    omp.masked { omp.terminator }
    omp.single { omp.terminator }
    omp.sections { omp.section { omp.terminator } omp.terminator }
    omp.atomic.write %p = %n : !llvm.ptr, i32
    omp.atomic.capture {
      omp.atomic.read %mine = %p : !llvm.ptr, !llvm.ptr, i32
      omp.atomic.update %p : !llvm.ptr {
      ^update(%old: i32):
        %new = llvm.add %old, %n : i32
        omp.yield(%new : i32)
      }
    }
    omp.terminator
  }
  return
}

// -----
omp.declare_reduction @sum : i32 init { ^first(%any: i32): omp.yield(%any : i32) } combiner { ^step(%a: i32, %b: i32): omp.yield(%a : i32) }
omp.declare_mapper @mapper : i32 { ^map(%p: !llvm.ptr): %info = omp.map.info var_ptr(%p : !llvm.ptr, i32) map_clauses(to) capture(ByRef) -> !llvm.ptr omp.declare_mapper.info map_entries(%info : !llvm.ptr) } // refused
llvm.mlir.global internal @count(0 : i32) : i32
func.func @f(%n: i32, %p: !llvm.ptr, %wide: i64, %address: memref<i64>) {
  omp.taskloop { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.yield } } // refused
  omp.teams { omp.distribute { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.yield } } omp.terminator } // refused
  omp.parallel { omp.cancel cancellation_construct_type(parallel) omp.terminator } // refused
  omp.parallel { omp.cancellation_point cancellation_construct_type(parallel) omp.terminator } // refused
  omp.wsloop ordered(1) { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { %j = llvm.sext %i : i32 to i64 omp.ordered depend_type(dependsource) depend_vec(%j : i64) {doacross_num_loops = 1 : i64} omp.yield } } // refused
  %count = llvm.mlir.addressof @count : !llvm.ptr %own = omp.threadprivate %count : !llvm.ptr -> !llvm.ptr llvm.store %n, %own : i32, !llvm.ptr // refused
  %loop = omp.new_cli omp.canonical_loop(%loop) %i : i32 in range(%n) { omp.terminator } omp.unroll_heuristic(%loop) // refused
  %whole = omp.new_cli %grid = omp.new_cli %tile = omp.new_cli omp.canonical_loop(%whole) %i : i32 in range(%n) { omp.terminator } omp.tile (%grid, %tile) <- (%whole) sizes(%n : i32) // refused
  omp.wsloop reduction(mod: inscan, @sum %p -> %part : !llvm.ptr) { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.scan inclusive(%part : !llvm.ptr) omp.yield } } // refused
  omp.loop { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.yield } } // refused
  omp.workshare { omp.workshare.loop_wrapper { omp.loop_nest (%i) : i32 = (%n) to (%n) step (%n) { omp.yield } } omp.terminator } // refused
  omp.teams { omp.workdistribute { omp.terminator } omp.terminator } // refused
  omp.allocate_dir (%p : !llvm.ptr) // refused
  omp.target { omp.terminator } // refused
  %0 = omp.map.bounds lower_bound(%wide : i64) upper_bound(%wide : i64) %1 = omp.map.info var_ptr(%p : !llvm.ptr, i32) map_clauses(to) capture(ByRef) bounds(%0) -> !llvm.ptr omp.target_data map_entries(%1 : !llvm.ptr) { omp.terminator } // refused
  %2 = omp.map.info var_ptr(%p : !llvm.ptr, i32) map_clauses(to) capture(ByRef) -> !llvm.ptr omp.target_enter_data map_entries(%2 : !llvm.ptr) // refused
  %3 = omp.map.info var_ptr(%p : !llvm.ptr, i32) map_clauses(from) capture(ByRef) -> !llvm.ptr omp.target_exit_data map_entries(%3 : !llvm.ptr) // refused
  %4 = omp.map.info var_ptr(%p : !llvm.ptr, i32) map_clauses(to) capture(ByRef) -> !llvm.ptr omp.target_update map_entries(%4 : !llvm.ptr) // refused
  %5 = omp.target_allocmem %n : i32, i32 memref.store %5, %address[] : memref<i64> // refused
  omp.target_freemem %n, %wide : i32, i64 // refused
  return
}
