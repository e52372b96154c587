// A sample of each op. test_tosa.py runs them, and describes their comments.
//
// Functions of floats.
// arg: x = uniform(f32, 6) * 4
// arg: p = uniform(f32, 6) + 1.5
// expect: abs(x)
// expect: np.ceil(x)
// expect: np.floor(x)
// expect: np.cos(x)
// expect: np.sin(x)
// expect: np.exp(x)
// expect: np.log(p)
// expect: np.tanh(x)
// expect: list(map(math.erf, x))
// expect: 1 / (1 + np.exp(-x))
// expect: 1 / p
// expect: p**-0.5
// expect: p**x
// expect: x
// tolerance: 1e-5
!t = tensor<6xf32>
func.func @main(%x: !t, %p: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = tosa.abs %x : (!t) -> !t
  %1 = tosa.ceil %x : (!t) -> !t
  %2 = tosa.floor %x : (!t) -> !t
  %3 = tosa.cos %x : (!t) -> !t
  %4 = tosa.sin %x : (!t) -> !t
  %5 = tosa.exp %x : (!t) -> !t
  %6 = tosa.log %p : (!t) -> !t
  %7 = tosa.tanh %x : (!t) -> !t
  %8 = tosa.erf %x : (!t) -> !t
  %9 = tosa.sigmoid %x : (!t) -> !t
  %10 = tosa.reciprocal %p : (!t) -> !t
  %11 = tosa.rsqrt %p : (!t) -> !t
  %12 = tosa.pow %p, %x : (!t, !t) -> !t
  %13 = tosa.identity %x : (!t) -> !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13 : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}
// -----
// Broadcasts, also of a dynamic size that turns out to be 1.
// arg: a = uniform(f32, 1, 3)
// arg: b = uniform(f32, 4, 1)
// arg: c = uniform(f32, 4, 3)
// expect: a + b
// expect: c - a
// expect: b * c
// expect: np.where(a > b, b, c)
!t = tensor<?x3xf32>
func.func @main(%a: tensor<?x3xf32>, %b: tensor<?x1xf32>, %c: tensor<?x?xf32>) -> (!t, !t, tensor<4x3xf32>, !t) {
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %0 = tosa.add %a, %b : (tensor<?x3xf32>, tensor<?x1xf32>) -> !t
  %1 = tosa.sub %c, %a : (tensor<?x?xf32>, tensor<?x3xf32>) -> !t
  %2 = tosa.mul %b, %c, %shift : (tensor<?x1xf32>, tensor<?x?xf32>, tensor<1xi8>) -> tensor<4x3xf32>
  %above = tosa.greater %a, %b : (tensor<?x3xf32>, tensor<?x1xf32>) -> tensor<?x3xi1>
  %3 = tosa.select %above, %b, %c : (tensor<?x3xi1>, tensor<?x1xf32>, tensor<?x?xf32>) -> !t
  return %0, %1, %2, %3 : !t, !t, tensor<4x3xf32>, !t
}
// -----
// NaNs and infinities.
// arg: a = f32([np.nan, 1, np.nan, -np.inf, 3])
// arg: b = f32([2, np.nan, np.nan, -1, 3])
// expect: np.maximum(a, b)
// expect: np.fmax(a, b)
// expect: np.minimum(a, b)
// expect: np.fmin(a, b)
// expect: np.clip(a, -2, 2)
// expect: [-2, 1, -2, -2, 2]
// expect: a == b
// expect: a >= b
// expect: -a
!t = tensor<5xf32>
func.func @main(%a: !t, %b: !t) -> (!t, !t, !t, !t, !t, !t, tensor<5xi1>, tensor<5xi1>, !t) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.maximum %a, %b : (!t, !t) -> !t
  %1 = tosa.maximum %a, %b {nan_mode = IGNORE} : (!t, !t) -> !t
  %2 = tosa.minimum %a, %b : (!t, !t) -> !t
  %3 = tosa.minimum %a, %b {nan_mode = IGNORE} : (!t, !t) -> !t
  %4 = tosa.clamp %a {min_val = -2.0 : f32, max_val = 2.0 : f32} : (!t) -> !t
  %5 = tosa.clamp %a {min_val = -2.0 : f32, max_val = 2.0 : f32, nan_mode = IGNORE} : (!t) -> !t
  %6 = tosa.equal %a, %b : (!t, !t) -> tensor<5xi1>
  %7 = tosa.greater_equal %a, %b : (!t, !t) -> tensor<5xi1>
  %8 = tosa.negate %a, %zero, %zero : (!t, tensor<1xf32>, tensor<1xf32>) -> !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : !t, !t, !t, !t, !t, !t, tensor<5xi1>, tensor<5xi1>, !t
}
// -----
// Integers and their bits.
// arg: a = integers(i32, 8)
// arg: b = i32([1, -1, 7, -7, 1000, -65536, 3, 2**30])
// arg: n = i32([0, 1, 2, 7, 15, 16, 30, 31])
// expect: a & b
// expect: a | b
// expect: a ^ b
// expect: ~a
// expect: a << n
// expect: (a.view(u32) >> n).astype(i32)
// expect: a >> n
// expect: (i64(a) + (1 << i64(n) >> 1)) >> n
// expect: [32 - int(x).bit_length() for x in n]
// expect: np.trunc(a / b)
// expect: abs(b)
// expect: (i64(a) * b + 2**30) >> 31
!t = tensor<8xi32>
func.func @main(%a: !t, %b: !t, %n: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %shift = "tosa.const"() {values = dense<31> : tensor<1xi8>} : () -> tensor<1xi8>
  %0 = tosa.bitwise_and %a, %b : (!t, !t) -> !t
  %1 = tosa.bitwise_or %a, %b : (!t, !t) -> !t
  %2 = tosa.bitwise_xor %a, %b : (!t, !t) -> !t
  %3 = tosa.bitwise_not %a : (!t) -> !t
  %4 = tosa.logical_left_shift %a, %n : (!t, !t) -> !t
  %5 = tosa.logical_right_shift %a, %n : (!t, !t) -> !t
  %6 = tosa.arithmetic_right_shift %a, %n {round = false} : (!t, !t) -> !t
  %7 = tosa.arithmetic_right_shift %a, %n {round = true} : (!t, !t) -> !t
  %8 = tosa.clz %n : (!t) -> !t
  %9 = tosa.intdiv %a, %b : (!t, !t) -> !t
  %10 = tosa.abs %b : (!t) -> !t
  %11 = tosa.mul %a, %b, %shift : (!t, !t, tensor<1xi8>) -> !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}
// -----
// Truth values.
// arg: a = np.array([[False], [True]])
// arg: b = np.array([[False, True]])
// expect: a & b
// expect: a | b
// expect: a ^ b
// expect: ~a
// expect: (a | b).all(1, keepdims=True)
// expect: (a & b).any(0, keepdims=True)
!t = tensor<2x2xi1>
func.func @main(%a: tensor<2x1xi1>, %b: tensor<1x2xi1>)
    -> (!t, !t, !t, tensor<2x1xi1>, tensor<2x1xi1>, tensor<1x2xi1>) {
  %0 = tosa.logical_and %a, %b : (tensor<2x1xi1>, tensor<1x2xi1>) -> !t
  %1 = tosa.logical_or %a, %b : (tensor<2x1xi1>, tensor<1x2xi1>) -> !t
  %2 = tosa.logical_xor %a, %b : (tensor<2x1xi1>, tensor<1x2xi1>) -> !t
  %3 = tosa.logical_not %a : (tensor<2x1xi1>) -> tensor<2x1xi1>
  %4 = tosa.reduce_all %1 {axis = 1 : i32} : (!t) -> tensor<2x1xi1>
  %5 = tosa.reduce_any %0 {axis = 0 : i32} : (!t) -> tensor<1x2xi1>
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, tensor<2x1xi1>, tensor<2x1xi1>, tensor<1x2xi1>
}
// -----
// Unsigned integers are numbers from 0 up.
// arg: a = u8([0, 200, 255, 100])
// arg: b = u8([255, 100, 128, 200])
// expect: np.maximum(a, b)
// expect: a > b
// expect: a
// expect: np.clip(a, 50, 210)
// expect: u32(a) * b
// expect: np.clip(280 - i32(a), 0, 255)
// expect: a.argmax()
// expect: [b.min()]
// expect: a
// expect: a
!t = tensor<4xui8>
func.func @main(%a: !t, %b: !t)
    -> (!t, tensor<4xi1>, !t, !t, tensor<4xui32>, !t, tensor<i32>, tensor<1xui8>, tensor<4xf32>, tensor<4xi32>) {
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero = "tosa.const"() {values = dense<140> : tensor<1xui8>} : () -> tensor<1xui8>
  %0 = tosa.maximum %a, %b : (!t, !t) -> !t
  %1 = tosa.greater %a, %b : (!t, !t) -> tensor<4xi1>
  %2 = tosa.abs %a : (!t) -> !t
  %3 = tosa.clamp %a {min_val = 50 : ui8, max_val = 210 : ui8} : (!t) -> !t
  %4 = tosa.mul %a, %b, %shift : (!t, !t, tensor<1xi8>) -> tensor<4xui32>
  %5 = tosa.negate %a, %zero, %zero : (!t, tensor<1xui8>, tensor<1xui8>) -> !t
  %6 = tosa.argmax %a {axis = 0 : i32} : (!t) -> tensor<i32>
  %7 = tosa.reduce_min %b {axis = 0 : i32} : (!t) -> tensor<1xui8>
  %8 = tosa.cast %a : (!t) -> tensor<4xf32>
  %9 = tosa.cast %a : (!t) -> tensor<4xi32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9 : !t, tensor<4xi1>, !t, !t, tensor<4xui32>, !t, tensor<i32>, tensor<1xui8>, tensor<4xf32>, tensor<4xi32>
}
// -----
// Casts round to even, and saturate.
// arg: x = f32([0.5, 1.5, -2.5, 254.5, 300, -300, 2**31, -np.inf])
// arg: n = i32([0, 256, -129, 2**24 + 1])
// expect: np.clip(np.rint(x), -128, 127)
// expect: np.clip(np.rint(x), 0, 255)
// expect: np.clip(np.rint(f64(x)), -(2**31), 2**31 - 1)
// expect: np.clip(np.rint(f64(x)), -32768, 32767)
// expect: np.where(abs(x) > 65504, x * np.inf, x).astype(ml_dtypes.bfloat16)
// expect: n.astype(i8)
// expect: f32(n)
// expect: n != 0
func.func @main(%x: tensor<8xf32>, %n: tensor<4xi32>)
    -> (tensor<8xi8>, tensor<8xui8>, tensor<8xi32>, tensor<8xi16>, tensor<8xbf16>, tensor<4xi8>, tensor<4xf32>, tensor<4xf32>) {
  %0 = tosa.cast %x : (tensor<8xf32>) -> tensor<8xi8>
  %1 = tosa.cast %x : (tensor<8xf32>) -> tensor<8xui8>
  %2 = tosa.cast %x : (tensor<8xf32>) -> tensor<8xi32>
  %half = tosa.cast %x : (tensor<8xf32>) -> tensor<8xf16>
  %3 = tosa.cast %half : (tensor<8xf16>) -> tensor<8xi16>
  %4 = tosa.cast %half : (tensor<8xf16>) -> tensor<8xbf16>
  %5 = tosa.cast %n : (tensor<4xi32>) -> tensor<4xi8>
  %6 = tosa.cast %n : (tensor<4xi32>) -> tensor<4xf32>
  %truth = tosa.cast %n : (tensor<4xi32>) -> tensor<4xi1>
  %7 = tosa.cast %truth : (tensor<4xi1>) -> tensor<4xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7 : tensor<8xi8>, tensor<8xui8>, tensor<8xi32>, tensor<8xi16>, tensor<8xbf16>, tensor<4xi8>, tensor<4xf32>, tensor<4xf32>
}
// -----
// Tables.
// arg: x = i8([-128, -1, 0, 77, 127])
// arg: y = i16([-32768, -129, 0, 12345, 32767])
// arg: bytes = integers(i8, 256)
// arg: words = integers(i16, 513) // 2
// expect: bytes[i32(x) + 128]
// expect: interpolated(y, words)
func.func @main(%x: tensor<5xi8>, %y: tensor<5xi16>, %bytes: tensor<256xi8>, %words: tensor<513xi16>)
    -> (tensor<5xi8>, tensor<5xi32>) {
  %0 = tosa.table %x, %bytes : (tensor<5xi8>, tensor<256xi8>) -> tensor<5xi8>
  %1 = tosa.table %y, %words : (tensor<5xi16>, tensor<513xi16>) -> tensor<5xi32>
  return %0, %1 : tensor<5xi8>, tensor<5xi32>
}
// -----
// Rescaling by channel, with scales and zero points that are not constants.
// arg: x = integers(i32, 4, 3) >> 16
// arg: m = i32([2**30, 2**31 - 1, 1234567890])
// arg: s = i8([38, 39, 31])
// arg: z = i8([-5])
// expect: np.clip(scaled(x, m, s, True) - 5, -128, 127)
// expect: scaled(x, m, s)
func.func @main(%x: tensor<?x3xi32>, %m: tensor<3xi32>, %s: tensor<3xi8>, %z: tensor<1xi8>)
    -> (tensor<?x3xi8>, tensor<?x3xi32>) {
  %none = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %0 = tosa.rescale %x, %m, %s, %none, %z {scale32 = true, per_channel = true, input_unsigned = false, output_unsigned = false, rounding_mode = DOUBLE_ROUND}
    : (tensor<?x3xi32>, tensor<3xi32>, tensor<3xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x3xi8>
  %1 = tosa.rescale %x, %m, %s, %none, %none {scale32 = true, per_channel = true, input_unsigned = false, output_unsigned = false, rounding_mode = INEXACT_ROUND}
    : (tensor<?x3xi32>, tensor<3xi32>, tensor<3xi8>, tensor<1xi32>, tensor<1xi32>) -> tensor<?x3xi32>
  return %0, %1 : tensor<?x3xi8>, tensor<?x3xi32>
}
// -----
// Rescaling of unsigned and wide integers.
// arg: x = u8([0, 100, 200, 255])
// arg: w = i64([-(2**59) - 12345, 2**58 + 987654321, -1, 2**33])
// arg: u = u32([0, 2**31, 2**32 - 1, 12345])
// expect: scaled(i32(x) - 200, 24576, 14) + 32768
// expect: scaled(w, 2**31 - 3, 62, True)
// expect: np.clip(scaled(w, 2**31 - 3, 20), -(2**63), 2**63 - 1)
// expect: scaled(u, 2**31 - 3, 20)
func.func @main(%x: tensor<4xui8>, %w: tensor<4xi64>, %u: tensor<4xui32>)
    -> (tensor<4xui16>, tensor<4xi64>, tensor<4xi64>, tensor<4xi64>) {
  %m = "tosa.const"() {values = dense<2147483645> : tensor<1xi32>} : () -> tensor<1xi32>
  %m16 = "tosa.const"() {values = dense<24576> : tensor<1xi16>} : () -> tensor<1xi16>
  %s14 = "tosa.const"() {values = dense<14> : tensor<1xi8>} : () -> tensor<1xi8>
  %s20 = "tosa.const"() {values = dense<20> : tensor<1xi8>} : () -> tensor<1xi8>
  %s62 = "tosa.const"() {values = dense<62> : tensor<1xi8>} : () -> tensor<1xi8>
  %z8 = "tosa.const"() {values = dense<200> : tensor<1xui8>} : () -> tensor<1xui8>
  %z16 = "tosa.const"() {values = dense<32768> : tensor<1xui16>} : () -> tensor<1xui16>
  %z32 = "tosa.const"() {values = dense<0> : tensor<1xui32>} : () -> tensor<1xui32>
  %z64 = "tosa.const"() {values = dense<0> : tensor<1xi64>} : () -> tensor<1xi64>
  %0 = tosa.rescale %x, %m16, %s14, %z8, %z16 {scale32 = false, per_channel = false, input_unsigned = true, output_unsigned = true, rounding_mode = SINGLE_ROUND}
    : (tensor<4xui8>, tensor<1xi16>, tensor<1xi8>, tensor<1xui8>, tensor<1xui16>) -> tensor<4xui16>
  %1 = tosa.rescale %w, %m, %s62, %z64, %z64 {scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false, rounding_mode = DOUBLE_ROUND}
    : (tensor<4xi64>, tensor<1xi32>, tensor<1xi8>, tensor<1xi64>, tensor<1xi64>) -> tensor<4xi64>
  %2 = tosa.rescale %w, %m, %s20, %z64, %z64 {scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false, rounding_mode = SINGLE_ROUND}
    : (tensor<4xi64>, tensor<1xi32>, tensor<1xi8>, tensor<1xi64>, tensor<1xi64>) -> tensor<4xi64>
  %3 = tosa.rescale %u, %m, %s20, %z32, %z64 {scale32 = true, per_channel = false, input_unsigned = true, output_unsigned = false, rounding_mode = SINGLE_ROUND}
    : (tensor<4xui32>, tensor<1xi32>, tensor<1xi8>, tensor<1xui32>, tensor<1xi64>) -> tensor<4xi64>
  return %0, %1, %2, %3 : tensor<4xui16>, tensor<4xi64>, tensor<4xi64>, tensor<4xi64>
}
// -----
// The scaling that other lowerings leave, on tensors, scalars and vectors.
// arg: x = i32([-100001, 2**30 + 12345])
// arg: m = i32([2**30, 1999999999])
// arg: s = i8([31, 40])
// expect: scaled(x, m, s, True)
// expect: [-50000, -25000]
func.func @main(%x: tensor<2xi32>, %m: tensor<2xi32>, %s: tensor<2xi8>) -> (tensor<2xi32>, tensor<2xi32>) {
  %0 = tosa.apply_scale %x, %m, %s {rounding_mode = DOUBLE_ROUND}
    : (tensor<2xi32>, tensor<2xi32>, tensor<2xi8>) -> tensor<2xi32>
  %c0 = arith.constant 0 : index
  %x0 = tensor.extract %x[%c0] : tensor<2xi32>
  %m0 = tensor.extract %m[%c0] : tensor<2xi32>
  %s0 = tensor.extract %s[%c0] : tensor<2xi8>
  %once = tosa.apply_scale %x0, %m0, %s0 {rounding_mode = SINGLE_ROUND} : (i32, i32, i8) -> i32
  %xs = vector.broadcast %once : i32 to vector<2xi32>
  %ms = vector.broadcast %m0 : i32 to vector<2xi32>
  %ss = vector.broadcast %s0 : i8 to vector<2xi8>
  %twice = tosa.apply_scale %xs, %ms, %ss {rounding_mode = SINGLE_ROUND} : (vector<2xi32>, vector<2xi32>, vector<2xi8>) -> vector<2xi32>
  %lane = vector.extract %twice[1] : i32 from vector<2xi32>
  %all = tensor.from_elements %once, %lane : tensor<2xi32>
  return %0, %all : tensor<2xi32>, tensor<2xi32>
}
// -----
// Reductions.
// arg: x = uniform(f32, 2, 4, 3)
// arg: h = np.ones(300, ml_dtypes.bfloat16)
// arg: odd = f32([[np.nan, -np.inf], [1, np.nan], [np.nan, np.nan]])
// expect: x.sum(1, keepdims=True)
// expect: x.prod(0, keepdims=True)
// expect: x.max(2, keepdims=True)
// expect: x.argmax(1)
// expect: [300]
// expect: [0, 1, 0]
// expect: [1, 0, 0]
// tolerance: 1e-6
func.func @main(%x: tensor<?x4x?xf32>, %h: tensor<300xbf16>, %odd: tensor<3x2xf32>)
    -> (tensor<?x1x?xf32>, tensor<1x4x?xf32>, tensor<?x4x1xf32>, tensor<?x?xi32>, tensor<1xbf16>, tensor<3xi32>, tensor<3xi32>) {
  %0 = tosa.reduce_sum %x {axis = 1 : i32} : (tensor<?x4x?xf32>) -> tensor<?x1x?xf32>
  %1 = tosa.reduce_product %x {axis = 0 : i32} : (tensor<?x4x?xf32>) -> tensor<1x4x?xf32>
  %2 = tosa.reduce_max %x {axis = 2 : i32} : (tensor<?x4x?xf32>) -> tensor<?x4x1xf32>
  %3 = tosa.argmax %x {axis = 1 : i32} : (tensor<?x4x?xf32>) -> tensor<?x?xi32>
  %4 = tosa.reduce_sum %h {axis = 0 : i32} : (tensor<300xbf16>) -> tensor<1xbf16>
  %5 = tosa.argmax %odd {axis = 1 : i32} : (tensor<3x2xf32>) -> tensor<3xi32>
  %6 = tosa.argmax %odd {axis = 1 : i32, nan_mode = IGNORE} : (tensor<3x2xf32>) -> tensor<3xi32>
  return %0, %1, %2, %3, %4, %5, %6 : tensor<?x1x?xf32>, tensor<1x4x?xf32>, tensor<?x4x1xf32>, tensor<?x?xi32>, tensor<1xbf16>, tensor<3xi32>, tensor<3xi32>
}
// -----
// Convolutions and products of floats.
// arg: x = uniform(f32, 2, 5, 6, 3)
// arg: w = uniform(f32, 4, 3, 2, 3)
// arg: d = uniform(f32, 2, 2, 3, 2)
// arg: bias = uniform(f32, 4)
// arg: a = uniform(f16, 2, 3, 5)
// arg: b = uniform(f16, 2, 5, 4)
// expect: conv(x, w, [1, 1, 0, 2], [2, 1], [1, 2]) + bias
// expect: depthwise_conv(x, d, [0, 1, 1, 1], [1, 2], [2, 1]) + 1
// expect: transpose_conv(x, w, [-1, 2, 1, -1], [2, 3]) + bias
// expect: f64(a) @ b
// tolerance: 1e-5
func.func @main(%x: tensor<?x?x?x3xf32>, %w: tensor<4x3x2x3xf32>, %d: tensor<2x2x3x2xf32>, %bias: tensor<4xf32>, %a: tensor<?x3x?xf16>, %b: tensor<2x5x4xf16>)
    -> (tensor<?x?x?x4xf32>, tensor<?x?x?x6xf32>, tensor<?x?x?x4xf32>, tensor<2x3x4xf32>) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %half_zero = "tosa.const"() {values = dense<0.0> : tensor<1xf16>} : () -> tensor<1xf16>
  %one = "tosa.const"() {values = dense<1.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.conv2d %x, %w, %bias, %zero, %zero {pad = array<i64: 1, 1, 0, 2>, stride = array<i64: 2, 1>, dilation = array<i64: 1, 2>, acc_type = f32}
    : (tensor<?x?x?x3xf32>, tensor<4x3x2x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?x4xf32>
  %1 = tosa.depthwise_conv2d %x, %d, %one, %zero, %zero {pad = array<i64: 0, 1, 1, 1>, stride = array<i64: 1, 2>, dilation = array<i64: 2, 1>, acc_type = f32}
    : (tensor<?x?x?x3xf32>, tensor<2x2x3x2xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?x6xf32>
  %2 = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero {out_pad = array<i64: -1, 2, 1, -1>, stride = array<i64: 2, 3>, acc_type = f32}
    : (tensor<?x?x?x3xf32>, tensor<4x3x2x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?x4xf32>
  %3 = tosa.matmul %a, %b, %half_zero, %half_zero
    : (tensor<?x3x?xf16>, tensor<2x5x4xf16>, tensor<1xf16>, tensor<1xf16>) -> tensor<2x3x4xf32>
  return %0, %1, %2, %3 : tensor<?x?x?x4xf32>, tensor<?x?x?x6xf32>, tensor<?x?x?x4xf32>, tensor<2x3x4xf32>
}
// -----
// Convolutions and products of bytes, whose padding counts as their zero point.
// arg: x = integers(i8, 1, 4, 4, 2)
// arg: w = integers(i8, 3, 3, 3, 2)
// arg: d = integers(i8, 3, 3, 2, 1)
// arg: v = integers(i8, 1, 3, 3, 3, 2)
// arg: k = integers(i8, 3, 2, 2, 1, 2)
// arg: a = integers(u8, 1, 9, 20)
// arg: b = integers(u8, 1, 20, 17)
// arg: xz = i8([-128])
// expect: conv(i32(x) + 128, i32(w) - 127, [1, 1, 1, 1], [1, 1], [1, 1]) + [1, -20, 300]
// expect: depthwise_conv(i32(x) + 128, i32(d) - 127, [0, 1, 0, 1], [2, 2], [1, 1]) + 1
// expect: transpose_conv(i32(x) + 128, i32(w) - 127, [0, -1, 0, 0], [2, 1]) + [1, -20, 300]
// expect: conv(i32(v) + 128, i32(k) - 127, [1, 0, 0, 0, 0, 0], [1, 1, 2], [1, 2, 1]) + 1
// expect: (i32(a) - 200) @ i32(b)
func.func @main(%x: tensor<1x4x4x2xi8>, %w: tensor<3x3x3x2xi8>, %d: tensor<3x3x2x1xi8>, %v: tensor<1x3x3x3x2xi8>, %k: tensor<3x2x2x1x2xi8>, %a: tensor<1x9x20xui8>, %b: tensor<1x20x17xui8>, %xz: tensor<1xi8>)
    -> (tensor<1x4x4x3xi32>, tensor<1x2x2x2xi32>, tensor<1x8x6x3xi32>, tensor<1x3x1x2x3xi32>, tensor<1x9x17xi32>) {
  %wz = "tosa.const"() {values = dense<127> : tensor<1xi8>} : () -> tensor<1xi8>
  %az = "tosa.const"() {values = dense<200> : tensor<1xui8>} : () -> tensor<1xui8>
  %bz = "tosa.const"() {values = dense<0> : tensor<1xui8>} : () -> tensor<1xui8>
  %bias = "tosa.const"() {values = dense<[1, -20, 300]> : tensor<3xi32>} : () -> tensor<3xi32>
  %one = "tosa.const"() {values = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %0 = tosa.conv2d %x, %w, %bias, %xz, %wz {pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = i32}
    : (tensor<1x4x4x2xi8>, tensor<3x3x3x2xi8>, tensor<3xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x4x3xi32>
  %1 = tosa.depthwise_conv2d %x, %d, %one, %xz, %wz {pad = array<i64: 0, 1, 0, 1>, stride = array<i64: 2, 2>, dilation = array<i64: 1, 1>, acc_type = i32}
    : (tensor<1x4x4x2xi8>, tensor<3x3x2x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x2x2xi32>
  %2 = tosa.transpose_conv2d %x, %w, %bias, %xz, %wz {out_pad = array<i64: 0, -1, 0, 0>, stride = array<i64: 2, 1>, acc_type = i32}
    : (tensor<1x4x4x2xi8>, tensor<3x3x3x2xi8>, tensor<3xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x8x6x3xi32>
  %3 = tosa.conv3d %v, %k, %one, %xz, %wz {pad = array<i64: 1, 0, 0, 0, 0, 0>, stride = array<i64: 1, 1, 2>, dilation = array<i64: 1, 2, 1>, acc_type = i32}
    : (tensor<1x3x3x3x2xi8>, tensor<3x2x2x1x2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x1x2x3xi32>
  %4 = tosa.matmul %a, %b, %az, %bz
    : (tensor<1x9x20xui8>, tensor<1x20x17xui8>, tensor<1xui8>, tensor<1xui8>) -> tensor<1x9x17xi32>
  return %0, %1, %2, %3, %4 : tensor<1x4x4x3xi32>, tensor<1x2x2x2xi32>, tensor<1x8x6x3xi32>, tensor<1x3x1x2x3xi32>, tensor<1x9x17xi32>
}
// -----
// 16 bits are summed in 48, and weights may have 4.
// arg: x = integers(i16, 1, 2, 2, 2)
// arg: y = i8([[[[100, -3]]]])
// expect: scaled([[[[i64(x).sum() * 127 - 2**33]]]], 20000, 35)
// expect: [[[[-721, 106]]]]
func.func @main(%x: tensor<1x2x2x2xi16>, %y: tensor<1x1x1x2xi8>) -> (tensor<1x1x1x1xi16>, tensor<1x1x1x2xi32>) {
  %w = "tosa.const"() {values = dense<127> : tensor<1x2x2x2xi8>} : () -> tensor<1x2x2x2xi8>
  %bias = "tosa.const"() {values = dense<-8589934592> : tensor<1xi48>} : () -> tensor<1xi48>
  %z16 = "tosa.const"() {values = dense<0> : tensor<1xi16>} : () -> tensor<1xi16>
  %z8 = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %z48 = "tosa.const"() {values = dense<0> : tensor<1xi48>} : () -> tensor<1xi48>
  %m = "tosa.const"() {values = dense<20000> : tensor<1xi16>} : () -> tensor<1xi16>
  %s = "tosa.const"() {values = dense<35> : tensor<1xi8>} : () -> tensor<1xi8>
  %nibbles = "tosa.const"() {values = dense<[[[[-7, 7]]], [[[1, -2]]]]> : tensor<2x1x1x2xi4>} : () -> tensor<2x1x1x2xi4>
  %z4 = "tosa.const"() {values = dense<0> : tensor<1xi4>} : () -> tensor<1xi4>
  %z32 = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %sum = tosa.conv2d %x, %w, %bias, %z16, %z8 {pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = i48}
    : (tensor<1x2x2x2xi16>, tensor<1x2x2x2xi8>, tensor<1xi48>, tensor<1xi16>, tensor<1xi8>) -> tensor<1x1x1x1xi48>
  %0 = tosa.rescale %sum, %m, %s, %z48, %z16 {scale32 = false, per_channel = false, input_unsigned = false, output_unsigned = false, rounding_mode = SINGLE_ROUND}
    : (tensor<1x1x1x1xi48>, tensor<1xi16>, tensor<1xi8>, tensor<1xi48>, tensor<1xi16>) -> tensor<1x1x1x1xi16>
  %1 = tosa.conv2d %y, %nibbles, %z32, %z8, %z4 {pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = i32}
    : (tensor<1x1x1x2xi8>, tensor<2x1x1x2xi4>, tensor<1xi32>, tensor<1xi8>, tensor<1xi4>) -> tensor<1x1x1x2xi32>
  return %0, %1 : tensor<1x1x1x1xi16>, tensor<1x1x1x2xi32>
}
// -----
// Pooling leaves its padding out.
// arg: x = uniform(f32, 2, 5, 4, 2) - 1
// arg: q = integers(i8, 1, 5, 4, 2)
// arg: u = integers(u8, 1, 5, 4, 2)
// expect: pool(x, [3, 2], [1, 1, 1, 0], [2, 1], max)
// expect: pool(u, [3, 2], [1, 1, 1, 0], [2, 1], max)
// expect: pool(x, [3, 2], [1, 1, 1, 0], [2, 1], average)
// expect: np.clip(pool(i32(q) + 7, [3, 2], [1, 1, 1, 0], [2, 1], average) + 20, -128, 127)
// expect: pool(i32(u) - 130, [3, 2], [1, 1, 1, 0], [2, 1], average) + 130
// tolerance: 1e-6
func.func @main(%x: tensor<?x?x?x?xf32>, %q: tensor<1x5x4x2xi8>, %u: tensor<1x5x4x2xui8>)
    -> (tensor<?x?x?x?xf32>, tensor<1x3x4x2xui8>, tensor<?x?x?x?xf32>, tensor<1x3x4x2xi8>, tensor<1x3x4x2xui8>) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %qz = "tosa.const"() {values = dense<-7> : tensor<1xi8>} : () -> tensor<1xi8>
  %oz = "tosa.const"() {values = dense<20> : tensor<1xi8>} : () -> tensor<1xi8>
  %uz = "tosa.const"() {values = dense<130> : tensor<1xui8>} : () -> tensor<1xui8>
  %0 = tosa.max_pool2d %x {kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>}
    : (tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32>
  %1 = tosa.max_pool2d %u {kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>}
    : (tensor<1x5x4x2xui8>) -> tensor<1x3x4x2xui8>
  %2 = tosa.avg_pool2d %x, %zero, %zero {kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>, acc_type = f32}
    : (tensor<?x?x?x?xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?x?xf32>
  %3 = tosa.avg_pool2d %q, %qz, %oz {kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>, acc_type = i32}
    : (tensor<1x5x4x2xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x4x2xi8>
  %4 = tosa.avg_pool2d %u, %uz, %uz {kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>, acc_type = i32}
    : (tensor<1x5x4x2xui8>, tensor<1xui8>, tensor<1xui8>) -> tensor<1x3x4x2xui8>
  return %0, %1, %2, %3, %4 : tensor<?x?x?x?xf32>, tensor<1x3x4x2xui8>, tensor<?x?x?x?xf32>, tensor<1x3x4x2xi8>, tensor<1x3x4x2xui8>
}
// -----
// Resizing.
// arg: x = uniform(f32, 1, 3, 3, 2)
// arg: u = integers(u8, 1, 3, 3, 1)
// expect: resize(x, [4, 2, 3, 2], [-1, 0], [1, 0], True)
// expect: resize(x, [4, 2, 3, 2], [-1, 0], [1, 0], False)
// expect: resize(u, [4, 2, 3, 2], [-1, 0], [1, 0], True)
// tolerance: 1e-6
func.func @main(%x: tensor<1x?x3x2xf32>, %u: tensor<1x3x3x1xui8>)
    -> (tensor<1x?x4x2xf32>, tensor<1x?x4x2xf32>, tensor<1x6x4x1xi32>) {
  %scale = tosa.const_shape {values = dense<[4, 2, 3, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %offset = tosa.const_shape {values = dense<[-1, 0]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %border = tosa.const_shape {values = dense<[1, 0]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}
    : (tensor<1x?x3x2xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x?x4x2xf32>
  %1 = tosa.resize %x, %scale, %offset, %border {mode = NEAREST_NEIGHBOR}
    : (tensor<1x?x3x2xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x?x4x2xf32>
  %2 = tosa.resize %u, %scale, %offset, %border {mode = BILINEAR}
    : (tensor<1x3x3x1xui8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x6x4x1xi32>
  return %0, %1, %2 : tensor<1x?x4x2xf32>, tensor<1x?x4x2xf32>, tensor<1x6x4x1xi32>
}
// -----
// Fourier transforms. The inverse one does not divide.
// arg: re = uniform(f32, 2, 4, 8)
// arg: im = uniform(f32, 2, 4, 8)
// arg: x = uniform(f32, 1, 2, 16)
// expect: np.fft.fft2(re + 1j * im).real
// expect: np.fft.fft2(re + 1j * im).imag
// expect: np.fft.ifft2(re + 1j * im).real * 32
// expect: np.fft.ifft2(re + 1j * im).imag * 32
// expect: np.fft.rfft2(x).real
// expect: np.fft.rfft2(x).imag
// tolerance: 1e-5
func.func @main(%re: tensor<?x4x8xf32>, %im: tensor<?x4x8xf32>, %x: tensor<1x2x?xf32>)
    -> (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<1x2x?xf32>, tensor<1x2x?xf32>) {
  %0, %1 = tosa.fft2d %re, %im {inverse = false}
    : (tensor<?x4x8xf32>, tensor<?x4x8xf32>) -> (tensor<?x4x8xf32>, tensor<?x4x8xf32>)
  %2, %3 = tosa.fft2d %re, %im {inverse = true}
    : (tensor<?x4x8xf32>, tensor<?x4x8xf32>) -> (tensor<?x4x8xf32>, tensor<?x4x8xf32>)
  %4, %5 = tosa.rfft2d %x : (tensor<1x2x?xf32>) -> (tensor<1x2x?xf32>, tensor<1x2x?xf32>)
  return %0, %1, %2, %3, %4, %5 : tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<1x2x?xf32>, tensor<1x2x?xf32>
}
// -----
// Moving elements.
// arg: x = integers(i16, 2, 3, 4)
// arg: filler = i16([-9])
// arg: rows = i32([[2, 0], [1, 2]])
// expect: np.concatenate([x, x])
// expect: np.pad(x, [(1, 0), (0, 2), (1, 1)], constant_values=-9)
// expect: x[::-1]
// expect: x.transpose(2, 0, 1)
// expect: x.transpose(2, 0, 1).reshape(4, -1, 2)
// expect: x[1:, 1:3, :3]
// expect: np.tile(x, [2, 1, 2])
// expect: [x[1, [2, 0]], x[0, [1, 2]]]
// expect: [[x[1, 0], x[0, 1], x[1, 2]], [x[1, 0], x[0, 1], x[0, 2]]]
// expect: [[-9]]
func.func @main(%x: tensor<?x3x4xi16>, %filler: tensor<1xi16>, %rows: tensor<2x2xi32>)
    -> (tensor<?x3x4xi16>, tensor<?x5x6xi16>, tensor<?x3x4xi16>, tensor<4x?x3xi16>, tensor<4x?x2xi16>, tensor<?x2x3xi16>, tensor<?x3x8xi16>, tensor<2x2x4xi16>, tensor<2x3x4xi16>, tensor<1x1xi16>) {
  %padding = tosa.const_shape {values = dense<[1, 0, 0, 2, 1, 1]> : tensor<6xindex>} : () -> !tosa.shape<6>
  %sizes = tosa.const_shape {values = dense<[4, -1, 2]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %start = tosa.const_shape {values = dense<[1, 1, 0]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %size = tosa.const_shape {values = dense<[-1, 2, 3]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %multiples = tosa.const_shape {values = dense<[2, 1, 2]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %none = tosa.const_shape {values = dense<> : tensor<0xindex>} : () -> !tosa.shape<0>
  %one = tosa.const_shape {values = dense<[1, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.concat %x, %x {axis = 0 : i32} : (tensor<?x3x4xi16>, tensor<?x3x4xi16>) -> tensor<?x3x4xi16>
  %1 = tosa.pad %x, %padding, %filler : (tensor<?x3x4xi16>, !tosa.shape<6>, tensor<1xi16>) -> tensor<?x5x6xi16>
  %2 = tosa.reverse %x {axis = 0 : i32} : (tensor<?x3x4xi16>) -> tensor<?x3x4xi16>
  %3 = tosa.transpose %x {perms = array<i32: 2, 0, 1>} : (tensor<?x3x4xi16>) -> tensor<4x?x3xi16>
  %4 = tosa.reshape %3, %sizes : (tensor<4x?x3xi16>, !tosa.shape<3>) -> tensor<4x?x2xi16>
  %5 = tosa.slice %x, %start, %size : (tensor<?x3x4xi16>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<?x2x3xi16>
  %6 = tosa.tile %x, %multiples : (tensor<?x3x4xi16>, !tosa.shape<3>) -> tensor<?x3x8xi16>
  %7 = tosa.gather %2, %rows : (tensor<?x3x4xi16>, tensor<2x2xi32>) -> tensor<2x2x4xi16>
  %8 = tosa.scatter %x, %rows, %7 : (tensor<?x3x4xi16>, tensor<2x2xi32>, tensor<2x2x4xi16>) -> tensor<2x3x4xi16>
  %scalar = tosa.reshape %filler, %none : (tensor<1xi16>, !tosa.shape<0>) -> tensor<i16>
  %9 = tosa.reshape %scalar, %one : (tensor<i16>, !tosa.shape<2>) -> tensor<1x1xi16>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9 : tensor<?x3x4xi16>, tensor<?x5x6xi16>, tensor<?x3x4xi16>, tensor<4x?x3xi16>, tensor<4x?x2xi16>, tensor<?x2x3xi16>, tensor<?x3x8xi16>, tensor<2x2x4xi16>, tensor<2x3x4xi16>, tensor<1x1xi16>
}
// -----
// Shapes from a dynamic size. Each is the padding before or after one element.
// arg: x = i8([1, 2, 3, 4, 5])
// expect: np.pad([1], (7, 3))
// expect: np.pad([1], (10, 2))
// expect: np.pad([1], (3, 2))
// expect: np.pad([1], (7, 5))
// expect: np.pad([1], (32, 2))
// expect: np.pad([1], (3, 2))
func.func @main(%x: tensor<?xi8>)
    -> (tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>) {
  %start = "tosa.const"() {values = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %count = "tosa.const"() {values = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %mark = "tosa.const"() {values = dense<1> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %two = tosa.const_shape {values = dense<[2]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %seven = tosa.const_shape {values = dense<[7]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %five = tosa.dim %x {axis = 0 : i32} : (tensor<?xi8>) -> !tosa.shape<1>
  %sum = tosa.add_shape %five, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %difference = tosa.sub_shape %five, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %product = tosa.mul_shape %five, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %floor = tosa.div_floor_shape %five, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %ceiling = tosa.div_ceil_shape %five, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %rest = tosa.mod_shape %seven, %five : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %larger = tosa.max_shape %five, %seven : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %smaller = tosa.min_shape %five, %seven : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %power = tosa.exp2_shape %five : (!tosa.shape<1>) -> !tosa.shape<1>
  %log_floor = tosa.log2_floor_shape %five : (!tosa.shape<1>) -> !tosa.shape<1>
  %log_ceiling = tosa.log2_ceil_shape %five : (!tosa.shape<1>) -> !tosa.shape<1>
  %pair0 = tosa.concat_shape %sum, %difference : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %0 = tosa.pad %mark, %pair0, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  %pair1 = tosa.concat_shape %product, %floor : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %1 = tosa.pad %mark, %pair1, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  %pair2 = tosa.concat_shape %ceiling, %rest : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %2 = tosa.pad %mark, %pair2, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  %pair3 = tosa.concat_shape %larger, %smaller : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %3 = tosa.pad %mark, %pair3, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  %pair4 = tosa.concat_shape %power, %log_floor : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %4 = tosa.pad %mark, %pair4, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  %three = tosa.concat_shape %seven, %log_ceiling, %two
    : (!tosa.shape<1>, !tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<3>
  %pair5 = tosa.slice_shape %three, %start, %count : (!tosa.shape<3>, tensor<1xi32>, tensor<1xi32>) -> !tosa.shape<2>
  %5 = tosa.pad %mark, %pair5, %zero : (tensor<1xi8>, !tosa.shape<2>, tensor<1xi8>) -> tensor<?xi8>
  return %0, %1, %2, %3, %4, %5 : tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>, tensor<?xi8>
}
// -----
// Ranks that follow from the operands.
// arg: x = uniform(f32, 2, 3)
// expect: abs(x).T.max(1, keepdims=True)
func.func @main(%x: tensor<2x3xf32>) -> (tensor<3x1xf32>) {
  %a = tosa.abs %x : (tensor<2x3xf32>) -> tensor<*xf32>
  %b = tosa.transpose %a {perms = array<i32: 1, 0>} : (tensor<*xf32>) -> tensor<*xf32>
  %0 = tosa.reduce_max %b {axis = 1 : i32} : (tensor<*xf32>) -> tensor<3x1xf32>
  return %0 : tensor<3x1xf32>
}
// -----
// Conditions and loops.
// arg: x = u8([1, 20, 30])
// arg: trips = np.array(3, i32)
// expect: x[::-1] * 4
!t = tensor<3xui8>
!n = tensor<i32>
func.func @main(%x: !t, %trips: !n) -> (!t) {
  %zero = "tosa.const"() {values = dense<0> : !n} : () -> !n
  %one = "tosa.const"() {values = dense<1> : !n} : () -> !n
  %last:2 = tosa.while_loop (%i = %zero, %y = %x) : (!n, !t) -> (!n, !t) {
    %goes_on = tosa.greater %trips, %i : (!n, !n) -> tensor<i1>
    tosa.yield %goes_on : tensor<i1>
  } do {
  ^body(%i: !n, %y: !t):
    %is_second = tosa.equal %i, %one : (!n, !n) -> tensor<i1>
    %next = tosa.cond_if %is_second (%z = %y) : tensor<i1> (!t) -> !t {
    ^then(%z: !t):
      %reversed = tosa.reverse %z {axis = 0 : i32} : (!t) -> !t
      tosa.yield %reversed : !t
    } else {
    ^else(%z: !t):
      %doubled = tosa.add %z, %z : (!t, !t) -> !t
      tosa.yield %doubled : !t
    }
    %j = tosa.add %i, %one : (!n, !n) -> !n
    tosa.yield %j, %next : !n, !t
  }
  %r = tosa.identity %last#1 : (!t) -> !t
  return %r : !t
}
// -----
// Variables. What has been read keeps its value.
// families: cpu nvvm rocdl
// arg: x = u8([10, 20])
// expect: [1, 200]
// expect: [11, 220]
// expect: [[0, 0]]
tosa.variable @total = dense<[1, 200]> : tensor<2xui8>
tosa.variable @unset : tensor<1x2xf32>
func.func @main(%x: tensor<2xui8>) -> (tensor<2xui8>, tensor<2xui8>, tensor<1x2xf32>) {
  %before = tosa.variable_read @total : tensor<2xui8>
  %sum = tosa.add %before, %x : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  tosa.variable_write @total, %sum : tensor<2xui8>
  %after = tosa.variable_read @total : tensor<2xui8>
  %zeros = tosa.variable_read @unset : tensor<1x2xf32>
  return %before, %after, %zeros : tensor<2xui8>, tensor<2xui8>, tensor<1x2xf32>
}
// -----
// Blocks that share a scale.
// arg: x = uniform(f32, 2, 1, 64) * f32([[[1]], [[0]]]) + f32(np.arange(64) == 40) * 255
// arg: y = uniform(f32, 1, 2, 64) * 1000
// expect: (a := np.clip(to_blocks(x, 448)[0], -448, 448).astype(ml_dtypes.float8_e4m3fn))
// expect: (a_scales := to_blocks(x, 448)[1])
// expect: (b := np.clip(to_blocks(y, 448)[0], -448, 448).astype(a.dtype) * to_blocks(y, 448)[1].repeat(32, 2))
// expect: (a * a_scales.repeat(32, 2)) @ b.transpose(0, 2, 1)
// expect: np.clip(np.rint(to_blocks(y, 1)[0] * 64), -128, 127) / 64 * to_blocks(y, 1)[1].repeat(32, 2)
// tolerance: 1e-6
func.func @main(%x: tensor<2x1x64xf32>, %y: tensor<1x2x64xf32>)
    -> (tensor<2x1x64xf8E4M3FN>, tensor<2x1x2xf8E8M0FNU>, tensor<1x2x64xf32>, tensor<2x1x2xf32>, tensor<1x2x64xf32>) {
  %0, %1 = tosa.cast_to_block_scaled %x {block_size = BLOCK_SIZE_32}
    : (tensor<2x1x64xf32>) -> (tensor<2x1x64xf8E4M3FN>, tensor<2x1x2xf8E8M0FNU>)
  %2, %3 = tosa.cast_to_block_scaled %y {block_size = BLOCK_SIZE_32}
    : (tensor<1x2x64xf32>) -> (tensor<1x2x64xf8E4M3FN>, tensor<1x2x2xf8E8M0FNU>)
  %4 = tosa.cast_from_block_scaled %2, %3 {block_size = BLOCK_SIZE_32}
    : (tensor<1x2x64xf8E4M3FN>, tensor<1x2x2xf8E8M0FNU>) -> tensor<1x2x64xf32>
  %5 = tosa.matmul_t_block_scaled %0, %1, %2, %3 {block_size = BLOCK_SIZE_32}
    : (tensor<2x1x64xf8E4M3FN>, tensor<2x1x2xf8E8M0FNU>, tensor<1x2x64xf8E4M3FN>, tensor<1x2x2xf8E8M0FNU>) -> tensor<2x1x2xf32>
  %6, %7 = tosa.cast_to_block_scaled %y {block_size = BLOCK_SIZE_32}
    : (tensor<1x2x64xf32>) -> (tensor<1x2x64x!tosa.mxint8>, tensor<1x2x2xf8E8M0FNU>)
  %8 = tosa.cast_from_block_scaled %6, %7 {block_size = BLOCK_SIZE_32}
    : (tensor<1x2x64x!tosa.mxint8>, tensor<1x2x2xf8E8M0FNU>) -> tensor<1x2x64xf32>
  return %0, %1, %4, %5, %8 : tensor<2x1x64xf8E4M3FN>, tensor<2x1x2xf8E8M0FNU>, tensor<1x2x64xf32>, tensor<2x1x2xf32>, tensor<1x2x64xf32>
}
// -----
// A block with an infinity.
// arg: x = f32([1, np.inf] * 16)
// expect: np.zeros(32)
// expect: [np.nan]
func.func @main(%x: tensor<32xf32>) -> (tensor<32xf8E4M3FN>, tensor<1xf8E8M0FNU>) {
  %0, %1 = tosa.cast_to_block_scaled %x {block_size = BLOCK_SIZE_32}
    : (tensor<32xf32>) -> (tensor<32xf8E4M3FN>, tensor<1xf8E8M0FNU>)
  return %0, %1 : tensor<32xf8E4M3FN>, tensor<1xf8E8M0FNU>
}
// -----
// On quantized types, TOSA's ops see the stored integers.
// arg: x = integers(u8, 1, 2, 2, 2)
// expect: x.max((1, 2), keepdims=True)
// expect: np.clip(scaled((i32(x) - 128) @ [[1, 3], [-2, 4]] + [5, -6], 1, 3) - 3, -3, 127)
!x = !quant.uniform<u8:f32, 0.5:128>
!w = !quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25}>
!sum = !quant.uniform<i32:f32, 1.0>
!y = !quant.uniform<i8:f32, 2.0:-3>
func.func @main(%x: tensor<1x2x2x2x!x>) -> (tensor<1x1x1x2x!x>, tensor<1x2x2x2x!y>) {
  %w = "tosa.const"() {values = dense<[[[[1, -2]]], [[[3, 4]]]]> : tensor<2x1x1x2xi8>} : () -> tensor<2x1x1x2x!w>
  %bias = "tosa.const"() {values = dense<[5, -6]> : tensor<2xi32>} : () -> tensor<2x!sum>
  %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tosa.const"() {values = dense<30> : tensor<1xi8>} : () -> tensor<1xi8>
  %s3 = "tosa.const"() {values = dense<33> : tensor<1xi8>} : () -> tensor<1xi8>
  %xz = "tosa.const"() {values = dense<128> : tensor<1xui8>} : () -> tensor<1xui8>
  %z8 = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %z32 = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %yz = "tosa.const"() {values = dense<-3> : tensor<1xi8>} : () -> tensor<1xi8>
  %0 = tosa.max_pool2d %x {kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x2x2x2x!x>) -> tensor<1x1x1x2x!x>
  %signed = tosa.rescale %x, %m, %s, %xz, %z8 {scale32 = true, per_channel = false, input_unsigned = true, output_unsigned = false, rounding_mode = SINGLE_ROUND}
    : (tensor<1x2x2x2x!x>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<1x2x2x2x!y>
  %sum = tosa.conv2d %signed, %w, %bias, %z8, %z8 {pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = i32}
    : (tensor<1x2x2x2x!y>, tensor<2x1x1x2x!w>, tensor<2x!sum>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x2x2x!sum>
  %y = tosa.rescale %sum, %m, %s3, %z32, %yz {scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false, rounding_mode = SINGLE_ROUND}
    : (tensor<1x2x2x2x!sum>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x2x2x2x!y>
  %1 = tosa.clamp %y {min_val = -3 : i8, max_val = 127 : i8} : (tensor<1x2x2x2x!y>) -> tensor<1x2x2x2x!y>
  return %0, %1 : tensor<1x1x1x2x!x>, tensor<1x2x2x2x!y>
}
