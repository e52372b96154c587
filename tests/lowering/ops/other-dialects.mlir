// One op of each dialect that kiln does not take, and TOSA's op for such.
// targets: cpu,triple=aarch64-linux-gnu,+sve
irdl.dialect @own {} // refused
pdl.pattern @pattern : benefit(1) { %op = pdl.operation pdl.rewrite %op with "other" } // refused
pdl_interp.func @match(%op: !pdl.operation) { pdl_interp.finalize } // refused
shard.grid @grid(shape = 2) // refused
wasmssa.memory @memory !wasmssa<limit[0:1]> // refused
func.func @f(%m: memref<8x8xf32>, %bytes: vector<8xi8>, %lanes: vector<[4]xi1>, %shorts: memref<vector<8xi16>>, %p: !llvm.ptr,
             %t: tensor<1xf32>) {
  acc.init // refused
  %0 = arm_neon.intr.smull %bytes, %bytes : vector<8xi8> to vector<8xi16> memref.store %0, %shorts[] : memref<vector<8xi16>> // refused
  "arm_sme.intr.zero"() {tile_mask = 1 : i32} : () -> () // refused
  %1 = arm_sve.convert_to_svbool %lanes : vector<[4]xi1> llvm.store %1, %p : vector<[16]xi1>, !llvm.ptr // refused
  emitc.verbatim "int x;" // refused
  smt.solver() : () -> () {} // refused
  tosa.custom %t {operator_name = "f", domain_name = "d", implementation_attrs = ""} : (tensor<1xf32>) -> () // refused
  transform.print {name = "all"} // refused
  %2 = llvm.load %p : !llvm.ptr -> vector<4xf32> "vcix.v.iv"(%2) {opcode = 3 : i64, imm = 1 : i64} : (vector<4xf32>) -> vector<4xf32> // refused
  xegpu.fence memory_kind = global, fence_scope = workgroup // refused
  xevm.memfence <{addrspace = #xevm.addr_space<global>, scope = #xevm.mem_scope<workgroup>}> // refused
  return
}
