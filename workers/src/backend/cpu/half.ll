; Conversions from and to half that round to nearest, ties to even, under the names that LLVM calls.

define float @__extendhfsf2(half %value) nounwind {
  %narrow = bitcast half %value to i16
  %bits = zext i16 %narrow to i32
  %size = and i32 %bits, 32767
  %moved = shl i32 %size, 13
  ; The biases of the exponents differ by 112.
  %normal = add i32 %moved, u0x38000000
  %units = sitofp i32 %size to float
  %scaled = fmul float %units, 0x3E70000000000000
  %subnormal = bitcast float %scaled to i32
  %is_subnormal = icmp ult i32 %size, u0x400
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %is_nan = icmp ugt i32 %size, u0x7C00
  %top = select i1 %is_nan, i32 u0x7FC00000, i32 u0x7F800000
  %special = or i32 %moved, %top
  %is_finite = icmp ult i32 %size, u0x7C00
  %chosen = select i1 %is_finite, i32 %finite, i32 %special
  %low_sign = and i32 %bits, u0x8000
  %sign = shl i32 %low_sign, 16
  %signed = or i32 %chosen, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define half @__truncdfhf2(double %value) nounwind {
  %bits = bitcast double %value to i64
  %size = and i64 %bits, u0x7FFFFFFFFFFFFFFF
  %high = lshr i64 %size, 42
  %odd = and i64 %high, 1
  %half = add i64 %odd, u0x1FFFFFFFFFF
  %sum = add i64 %size, %half
  %rounded = lshr i64 %sum, 42
  ; The biases of the exponents differ by 1008.
  %unbounded = sub i64 %rounded, u0xFC000
  %normal = call i64 @llvm.umin.i64(i64 %unbounded, i64 u0x7C00)
  ; The last bit of 2^28 is that of a subnormal half, so this sum does the rounding.
  %absolute = bitcast i64 %size to double
  %aligned = fadd double %absolute, 0x41B0000000000000
  %subnormal = bitcast double %aligned to i64
  %is_subnormal = icmp ult i64 %size, u0x3F10000000000000
  %number = select i1 %is_subnormal, i64 %subnormal, i64 %normal
  %payload = and i64 %high, u0x3FF
  %nan = or i64 %payload, u0x7E00
  %is_nan = icmp ugt i64 %size, u0x7FF0000000000000
  %chosen = select i1 %is_nan, i64 %nan, i64 %number
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, u0x8000
  %signed = or i64 %chosen, %sign
  %narrow = trunc i64 %signed to i16
  %result = bitcast i16 %narrow to half
  ret half %result
}

define half @__truncsfhf2(float %value) nounwind {
  %wide = fpext float %value to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}
