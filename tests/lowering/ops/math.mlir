// targets: all
gpu.module @ops {
  gpu.func @k(%x: f32, %n: i32, %out: memref<4xi1>) kernel {
    %0 = math.absf %x : f32
    %1 = math.acos %0 : f32
    %2 = math.acosh %1 : f32
    %3 = math.asin %2 : f32
    %4 = math.asinh %3 : f32
    %5 = math.atan %4 : f32
    %6 = math.atanh %5 : f32
    %7 = math.cbrt %6 : f32
    %8 = math.ceil %7 : f32
    %9 = math.cos %8 : f32
    %10 = math.cosh %9 : f32
    %11 = math.erf %10 : f32
    %12 = math.erfc %11 : f32
    %13 = math.exp %12 : f32
    %14 = math.exp2 %13 : f32
    %15 = math.expm1 %14 : f32
    %16 = math.floor %15 : f32
    %17 = math.log %16 : f32
    %18 = math.log10 %17 : f32
    %19 = math.log1p %18 : f32
    %20 = math.log2 %19 : f32
    %21 = math.round %20 : f32
    %22 = math.roundeven %21 : f32
    %23 = math.rsqrt %22 : f32
    %24 = math.sin %23 : f32
    %25 = math.sinh %24 : f32
    %26 = math.sqrt %25 : f32
    %27 = math.tan %26 : f32
    %28 = math.tanh %27 : f32
    %29 = math.trunc %28 : f32
    %30 = math.atan2 %29, %x : f32
    %31 = math.copysign %30, %x : f32
    %32 = math.powf %31, %x : f32
    %33 = math.absi %n : i32
    %34 = math.ctlz %33 : i32
    %35 = math.ctpop %34 : i32
    %36 = math.cttz %35 : i32
    %exponent = math.ipowi %36, %n : i32
    %power = math.fpowi %32, %exponent : f32, i32
    %sin, %cos = math.sincos %power : f32
    %fused = math.fma %sin, %cos, %x : f32
    %y = math.clampf %fused to [%sin, %cos] : f32
    %finite = math.isfinite %y : f32
    %infinite = math.isinf %y : f32
    %nan = math.isnan %y : f32
    %normal = math.isnormal %y : f32
    affine.store %finite, %out[0] : memref<4xi1>
    affine.store %infinite, %out[1] : memref<4xi1>
    affine.store %nan, %out[2] : memref<4xi1>
    affine.store %normal, %out[3] : memref<4xi1>
    gpu.return
  }
}
