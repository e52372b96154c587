// The ops that upstream serialises with code of their own, and not by a table.
// targets: spirv
spirv.module Logical GLSL450 requires #spirv.vce<v1.0, [Shader], []> {
  spirv.GlobalVariable @count : !spirv.ptr<i32, Workgroup>
  spirv.SpecConstant @limit = 4 : i32
  spirv.SpecConstantComposite @limits (@limit, @limit) : vector<2xi32>
  spirv.ARM.Graph @graph(%t: !spirv.arm.tensor<1xi8>) -> !spirv.arm.tensor<1xi8> { spirv.ARM.GraphOutputs %t : !spirv.arm.tensor<1xi8> } // refused
  spirv.func @k() "None" {
    %count = spirv.mlir.addressof @count : !spirv.ptr<i32, Workgroup>
    %limit = spirv.mlir.referenceof @limit : i32
    %one = spirv.Constant 1 : i32
    %end = spirv.SpecConstantOperation wraps "spirv.IAdd"(%limit, %one) : (i32, i32) -> i32
    spirv.mlir.loop {
      spirv.Branch ^test
    ^test:
      %n = spirv.Load "Workgroup" %count : i32
      %more = spirv.SLessThan %n, %end : i32
      spirv.BranchConditional %more, ^step, ^done
    ^step:
      spirv.Store "Workgroup" %count, %end : i32
      spirv.Branch ^test
    ^done:
      spirv.mlir.merge
    }
    %any = spirv.Undef : i1
    spirv.mlir.selection {
      spirv.BranchConditional %any, ^then, ^after
    ^then:
      spirv.Store "Workgroup" %count, %one : i32
      spirv.Branch ^after
    ^after:
      spirv.mlir.merge
    }
    spirv.Return
  }
  spirv.EntryPoint "GLCompute" @k
  spirv.ExecutionMode @k "LocalSize", 1, 1, 1
}
