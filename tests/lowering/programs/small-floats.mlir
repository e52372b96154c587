// Floats of 8 bits or fewer in plain functions: printed, passed, in globals, and from integers of 128 bits.
memref.global @counts : memref<2xf6E3M2FN> = dense<[7.0, 24.0]>

func.func @twice(%v: vector<2x2xf8E5M2>) -> vector<2x2xf8E5M2> {
  %sum = arith.addf %v, %v : vector<2x2xf8E5M2>
  return %sum : vector<2x2xf8E5M2>
}

func.func @main() {
  %v = arith.constant dense<[[1.0, -3.0], [5.0, 448.0]]> : vector<2x2xf8E5M2>
  %twice = func.call @twice(%v) : (vector<2x2xf8E5M2>) -> vector<2x2xf8E5M2>
  // prints: ( ( 2, -6 ), ( 10, 896 ) )
  vector.print %twice : vector<2x2xf8E5M2>

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %counts = memref.get_global @counts : memref<2xf6E3M2FN>
  %seven = memref.load %counts[%c0] : memref<2xf6E3M2FN>
  %old = memref.atomic_rmw assign %seven, %counts[%c1] : (f6E3M2FN, memref<2xf6E3M2FN>) -> f6E3M2FN
  %both = vector.load %counts[%c0] : memref<2xf6E3M2FN>, vector<2xf6E3M2FN>
  %total = vector.reduction <add>, %both, %old : vector<2xf6E3M2FN> into f6E3M2FN
  // prints: 28
  vector.print %total : f6E3M2FN

  // Just below halfway from 2^80 to 2^81, which an f64 cannot tell.
  %large = arith.constant 0x17FFFFFFFFFFFFFFFFFFF : i128
  %scale = arith.uitofp %large : i128 to f8E8M0FNU
  %code = arith.bitcast %scale : f8E8M0FNU to i8
  %exponent = arith.extui %code : i8 to i32
  // prints: 207
  vector.print %exponent : i32
  return
}
