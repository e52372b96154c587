// targets: cpu
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tosa.custom %x {operator_name = "f", domain_name = "d", implementation_attrs = ""}  // error: `tosa.custom` cannot be lowered
    : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// targets: cpu
func.func @f(%x: tensor<2xui8>, %m: tensor<1xi32>, %s: tensor<1xi8>, %iz: tensor<1xui8>, %oz: tensor<1xi8>) -> tensor<2xi8> {
  %0 = tosa.rescale %x, %m, %s, %iz, %oz {input_unsigned = false,  // error: has an unsigned type, and lacks `input_unsigned`
    output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<2xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<2xi8>
  return %0 : tensor<2xi8>
}
// -----
// targets: cpu
func.func @f(%x: tensor<2xi32>) -> tensor<2xi32> {
  %0 = tosa.exp %x : (tensor<2xi32>) -> tensor<2xi32>  // error: `tosa.exp` is not defined from `i32` to `i32`
  return %0 : tensor<2xi32>
}
// -----
// targets: cpu
func.func @f(%x: tensor<2xi128>, %t: tensor<256xi8>) -> tensor<2xi8> {
  %0 = tosa.table %x, %t : (tensor<2xi128>, tensor<256xi8>) -> tensor<2xi8>  // error: `tosa.table` cannot be lowered for `i128`
  return %0 : tensor<2xi8>
}
// -----
// targets: cpu
func.func @f() {
  %0 = "kiln.retype"() : () -> i32  // error: the dialect `kiln` is reserved
  return
}
// -----
// targets: cpu
func.func @f() {
  return
^unreached:
  %0 = tosa.identity %0 : (tensor<2xf32>) -> tensor<2xf32>  // error: `tosa.identity` depends on its own result
  return
}
// -----
// targets: cpu
func.func @f(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = tosa.abs %x : (tensor<*xf32>) -> tensor<*xf32>  // error: `tosa.abs` needs to know the rank of a `tensor<*xf32>`
  return %0 : tensor<*xf32>
}
// -----
// targets: cpu
func.func @f(%x: tensor<2xf32>, %z: tensor<1xf32>) -> tensor<*xf32> {
  %0 = tosa.abs %x : (tensor<2xf32>) -> tensor<*xf32>
  %1 = tosa.matmul %0, %0, %z, %z : (tensor<*xf32>, tensor<*xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<*xf32>  // error: operand #0 must be 3
  return %1 : tensor<*xf32>
}
// -----
// MLIR's verifier takes these two.
// targets: cpu
func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<1x4x2xf32>, %z: tensor<1xf32>) -> tensor<1x2x2xf32> {
  %0 = tosa.matmul %a, %b, %z, %z  // error: `tosa.matmul` cannot be lowered
    : (tensor<1x2x3xf32>, tensor<1x4x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}
// -----
// targets: cpu
func.func @f(%x: tensor<4xf32>) -> tensor<9xf32> {
  %four = tosa.dim %x {axis = 0 : i32} : (tensor<4xf32>) -> !tosa.shape<1>
  %0 = tosa.tile %x, %four : (tensor<4xf32>, !tosa.shape<1>) -> tensor<9xf32>  // error: `tosa.tile` gives the sizes [16], not a `tensor<9xf32>`
  return %0 : tensor<9xf32>
}
// -----
// targets: cpu
func.func @f() {
  %zero = tosa.const_shape {values = dense<0> : tensor<1xindex>} : () -> !tosa.shape<1>
  %0 = tosa.mod_shape %zero, %zero : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>  // error: `tosa.mod_shape` is not defined for 0
  return
}
// -----
// targets: cpu
tosa.variable @v : tensor<?xf32>  // error: the `tosa.variable` `v` needs a static shape
// -----
// targets: cpu
func.func @f(%x: f32) -> !quant.any<i8:f32> {
  %0 = quant.qcast %x : f32 to !quant.any<i8:f32>  // error: `quant.qcast` needs a `!quant.uniform` type
  return %0 : !quant.any<i8:f32>
}
