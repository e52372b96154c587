// targets: cpu:sapphirerapids,+avx512vp2intersect,+avxneconvert,+avxvnniint8,triple=x86_64-linux-gnu
!wide = vector<16xf32>
!narrow = vector<8xf32>
func.func @avx512(%x: !wide, %n: vector<16xi32>, %halves: vector<32xbf16>, %bits: i16) -> vector<16xbf16> {
  %mode = arith.constant 4 : i32
  %one, %other = x86vector.avx512.vp2intersect %n, %n : vector<16xi32>
  %both = arith.andi %one, %other : vector<16xi1>
  %0 = x86vector.avx512.mask.compress %both, %x : !wide
  %1 = x86vector.avx512.mask.rndscale %0, %mode, %x, %bits, %mode : !wide
  %2 = x86vector.avx512.mask.scalef %1, %x, %x, %bits, %mode : !wide
  %3 = x86vector.avx512.dot %2, %halves, %halves : vector<32xbf16> -> !wide
  %4 = x86vector.avx512.cvt.packed.f32_to_bf16 %3 : !wide -> vector<16xbf16>
  return %4 : vector<16xbf16>
}
func.func @avx(%one: memref<1xbf16>, %all: memref<16xbf16>, %sums: vector<8xi32>, %bytes: vector<32xi8>) -> (!narrow, vector<8xi32>) {
  %5 = x86vector.avx.bcst_to_f32.packed %one : memref<1xbf16> -> !narrow
  %6 = x86vector.avx.cvt.packed.even.indexed_to_f32 %all : memref<16xbf16> -> !narrow
  %7 = x86vector.avx.cvt.packed.odd.indexed_to_f32 %all : memref<16xbf16> -> !narrow
  %8 = x86vector.avx.rsqrt %5 : !narrow
  %9 = x86vector.avx.intr.dot %6, %7 : !narrow
  %10 = arith.addf %8, %9 : !narrow
  %11 = x86vector.avx.dot.i8 %sums, %bytes, %bytes : vector<32xi8> -> vector<8xi32>
  return %10, %11 : !narrow, vector<8xi32>
}
