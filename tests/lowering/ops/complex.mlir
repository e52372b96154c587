// targets: all
gpu.module @ops {
  gpu.func @k(%x: f32, %n: i32, %out: memref<f32>) kernel {
    %z = complex.create %x, %x : complex<f32>
    %0 = complex.conj %z : complex<f32>
    %1 = complex.cos %0 : complex<f32>
    %2 = complex.exp %1 : complex<f32>
    %3 = complex.expm1 %2 : complex<f32>
    %4 = complex.log %3 : complex<f32>
    %5 = complex.log1p %4 : complex<f32>
    %6 = complex.neg %5 : complex<f32>
    %7 = complex.rsqrt %6 : complex<f32>
    %8 = complex.sign %7 : complex<f32>
    %9 = complex.sin %8 : complex<f32>
    %10 = complex.sqrt %9 : complex<f32>
    %11 = complex.tan %10 : complex<f32>
    %12 = complex.tanh %11 : complex<f32>
    %13 = complex.add %12, %z : complex<f32>
    %14 = complex.atan2 %13, %z : complex<f32>
    %15 = complex.div %14, %z : complex<f32>
    %16 = complex.mul %15, %z : complex<f32>
    %17 = complex.pow %16, %z : complex<f32>
    %18 = complex.sub %17, %z : complex<f32>
    %power = complex.powi %18, %n : complex<f32>, i32
    %bits = complex.bitcast %power : complex<f32> to i64
    %w = complex.bitcast %bits : i64 to complex<f32>
    %unit = complex.constant [0.0 : f32, 1.0 : f32] : complex<f32>
    %equal = complex.eq %w, %unit : complex<f32>
    %unequal = complex.neq %w, %z : complex<f32>
    %abs = complex.abs %w : complex<f32>
    %angle = complex.angle %w : complex<f32>
    %re = complex.re %w : complex<f32>
    %im = complex.im %w : complex<f32>
    %polar = arith.select %equal, %abs, %angle : f32
    %part = arith.select %unequal, %re, %im : f32
    %sum = arith.addf %polar, %part : f32
    memref.store %sum, %out[] : memref<f32>
    gpu.return
  }
}
