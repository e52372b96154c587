ml_program.global private mutable @state(dense<0.0> : tensor<4xf32>) : tensor<4xf32>
ml_program.global private @weights(dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>) : tensor<4xf32>
func.func @step() {
  %old = ml_program.global_load @state : tensor<4xf32>
  %weights = ml_program.global_load_const @weights : tensor<4xf32>
  %new = arith.addf %old, %weights : tensor<4xf32>
  ml_program.global_store @state = %new : tensor<4xf32>
  return
}

// -----
ml_program.global private mutable @state(0 : i32) : i32
ml_program.func @plain(%n: i32) -> i32 { ml_program.return %n : i32 } // refused
ml_program.subgraph @graph(%n: i32) -> i32 { ml_program.output %n : i32 } // refused
func.func @f(%n: i32) {
  %token = ml_program.token ml_program.global_store_graph @state = %n ordering(%token -> !ml_program.token) : i32 // refused
  ml_program.global_load_graph @state ordering(() -> !ml_program.token) : i32 // refused
  ml_program.global_store_graph @state = %n ordering(() -> !ml_program.token) : i32 // refused
  return
}
