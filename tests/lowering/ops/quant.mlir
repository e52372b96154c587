// A sample of each op. test_tosa.py runs them, and describes their comments.
//
// One scale. Rounding is to even, and what is out of range saturates.
// arg: x = f32([0.25, 0.75, -0.8, 6, 70, -70, 3e9, 1e30, -np.inf])
// arg: y = i8([-128, 0, 127])
// expect: quantize(x, 0.5, 3, -128, 127)
// expect: (n := quantize(x, 0.1, 512, 10, 1023))
// expect: dequantize(n, 0.1, 512)
// expect: quantize(x, 1, 0, 0, 2**32 - 1)
// expect: dequantize(y, 0.5, 3)
// expect: y
!q = !quant.uniform<i8:f32, 0.5:3>
!narrow = !quant.uniform<u16<10:1023>:f32, 0.1:512>
!word = !quant.uniform<u32:f32, 1.0>
func.func @main(%x: tensor<?xf32>, %y: tensor<3x!q>)
    -> (tensor<?x!q>, tensor<?x!narrow>, tensor<?xf32>, tensor<?x!word>, tensor<3xf32>, tensor<3xi8>) {
  %0 = quant.qcast %x : tensor<?xf32> to tensor<?x!q>
  %1 = quant.qcast %x : tensor<?xf32> to tensor<?x!narrow>
  %2 = quant.dcast %1 : tensor<?x!narrow> to tensor<?xf32>
  %3 = quant.qcast %x : tensor<?xf32> to tensor<?x!word>
  %4 = quant.dcast %y : tensor<3x!q> to tensor<3xf32>
  %5 = quant.scast %y : tensor<3x!q> to tensor<3xi8>
  return %0, %1, %2, %3, %4, %5 : tensor<?x!q>, tensor<?x!narrow>, tensor<?xf32>, tensor<?x!word>, tensor<3xf32>, tensor<3xi8>
}
// -----
// Scalars, through a call and a loop.
// arg: x = i8([-16])
// expect: [240, 210]
!q = !quant.uniform<u8:f32, 0.25:200>
func.func private @halved(%q: !q) -> !q {
  %half = arith.constant 0.5 : f32
  %x = quant.dcast %q : !q to f32
  %y = arith.mulf %x, %half : f32
  %r = quant.qcast %y : f32 to !q
  return %r : !q
}
func.func @main(%x: tensor<1xi8>) -> (tensor<2x!q>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %bits = tensor.extract %x[%c0] : tensor<1xi8>
  %first = quant.scast %bits : i8 to !q
  %last = scf.for %i = %c0 to %c2 step %c1 iter_args(%q = %first) -> !q {
    %next = func.call @halved(%q) : (!q) -> !q
    scf.yield %next : !q
  }
  %both = tensor.from_elements %first, %last : tensor<2x!q>
  return %both : tensor<2x!q>
}
// -----
// A scale for each channel.
// arg: x = uniform(f32, 2, 3, 2) * 8
// expect: (q := quantize(x, s := [[0.1], [0.02], [3]], z := [[200], [0], [7]], 0, 255))
// expect: dequantize(q, s, z)
!q = !quant.uniform<u8:f32:1, {0.1:200, 0.02, 3.0:7}>
func.func @main(%x: tensor<?x?x2xf32>) -> (tensor<?x?x2x!q>, tensor<?x?x2xf32>) {
  %0 = quant.qcast %x : tensor<?x?x2xf32> to tensor<?x?x2x!q>
  %1 = quant.dcast %0 : tensor<?x?x2x!q> to tensor<?x?x2xf32>
  return %0, %1 : tensor<?x?x2x!q>, tensor<?x?x2xf32>
}
// -----
// A scale for each block.
// arg: x = uniform(f32, 2, 4) * 8
// expect: (q := quantize(x, s := f32([[0.5, 0.1], [0.25, 2]]).repeat(2, 1), z := f32([[200, 3], [130, 0]]).repeat(2, 1), 0, 255))
// expect: dequantize(q, s, z)
// expect: dequantize(quantize(x, s := [[1], [0.5]], z := [[-2], [1]], -8, 7), s, z)
!q = !quant.uniform<u8:f32:{0:1, 1:2}, {{0.5:200, 0.1:3}, {0.25:130, 2.0}}>
!rows = !quant.uniform<i4:f32:{0:1}, {{1.0:-2}, {0.5:1}}>
func.func @main(%x: tensor<2x4xf32>) -> (tensor<2x4x!q>, tensor<2x4xf32>, tensor<2x4xf32>) {
  %0 = quant.qcast %x : tensor<2x4xf32> to tensor<2x4x!q>
  %1 = quant.dcast %0 : tensor<2x4x!q> to tensor<2x4xf32>
  %2 = quant.qcast %x : tensor<2x4xf32> to tensor<2x4x!rows>
  %3 = quant.dcast %2 : tensor<2x4x!rows> to tensor<2x4xf32>
  return %0, %1, %3 : tensor<2x4x!q>, tensor<2x4xf32>, tensor<2x4xf32>
}
// -----
// An `f16` does not hold every stored integer.
// arg: x = f16([0, -0.5, -1000.5])
// expect: [65535, 65534, 63534]
// expect: x
!q = !quant.uniform<u16:f16, 0.5:65535>
func.func @main(%x: tensor<3xf16>) -> (tensor<3x!q>, tensor<3xf16>) {
  %0 = quant.qcast %x : tensor<3xf16> to tensor<3x!q>
  %1 = quant.dcast %0 : tensor<3x!q> to tensor<3xf16>
  return %0, %1 : tensor<3x!q>, tensor<3xf16>
}
