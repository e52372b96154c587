// Ops, and forms of them, that upstream does not lower.
//
// run: --entry exact
// arg: signed = integers(i32, 3, 4)
// arg: unsigned = integers(np.uint32, 3, 4)
// arg: floats = f32([1.5, np.nan, -2.5])
// arg: totals = np.zeros(7, i32)
// arg: matrix = integers(i32, 4, 6)
// arg: moved = np.zeros((2, 5), i32)
// arg: words = i32([0x40003C00, 7])
// expect: totals = [signed.max(), signed.min(), *np.array([unsigned.max(), unsigned.min()]).view(i32), np.bitwise_xor.reduce(signed, None), 3, -5]
// expect: moved = [[0, *matrix.flat[10:14]], [matrix.flat[14], *matrix[1:3, 2:4].flat]]
// expect: words = [0x3C004000, 0x40003C00]
// spirv: +SignedZeroInfNanPreserve
//
// run: --entry shares
// arg: rows = uniform(f32, 2, 3)
// expect: rows = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
// tolerance: 1e-5

gpu.module @m {
  gpu.func @exact(%signed: memref<3x4xsi32>, %unsigned: memref<3x4xui32>, %floats: memref<3xf32>, %totals: memref<7xi32>,
                  %matrix: memref<4x6xi32>, %moved: memref<2x5xi32>, %words: memref<2xi32>) workgroup(%block: memref<4xi32, 3>) kernel {
    %r:5 = affine.parallel (%i, %j) = (0, 0) to (3, 4) reduce ("maxs", "mins", "maxu", "minu", "xori") -> (si32, si32, ui32, ui32, si32) {
      %s = affine.load %signed[%i, %j] : memref<3x4xsi32>
      %u = affine.load %unsigned[%i, %j] : memref<3x4xui32>
      affine.yield %s, %s, %u, %u, %s : si32, si32, ui32, ui32, si32
    }
    %most, %least = affine.parallel (%i) = (0) to (3) reduce ("maxnumf", "minnumf") -> (f32, f32) {
      %x = affine.load %floats[%i] : memref<3xf32>
      %twice = arith.addf %x, %x : f32
      affine.yield %twice, %twice : f32, f32
    }
    %0 = builtin.unrealized_conversion_cast %r#0 : si32 to i32
    %1 = builtin.unrealized_conversion_cast %r#1 : si32 to i32
    %2 = builtin.unrealized_conversion_cast %r#2 : ui32 to i32
    %3 = builtin.unrealized_conversion_cast %r#3 : ui32 to i32
    %4 = builtin.unrealized_conversion_cast %r#4 : si32 to i32
    %5 = arith.fptosi %most : f32 to i32
    %6 = arith.fptosi %least : f32 to i32
    %all = vector.from_elements %0, %1, %2, %3, %4, %5, %6 : vector<7xi32>
    affine.vector_store %all, %totals[0] : memref<7xi32>, vector<7xi32>

    // Five elements across the ends of rows, and then a block of two by two through workgroup memory.
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c5 = arith.constant 5 : index
    %c6 = arith.constant 6 : index
    %tag = memref.alloca() : memref<1xi32>
    affine.dma_start %matrix[%c1, %c2 + 2], %moved[0, %c1], %tag[0], %c5 : memref<4x6xi32>, memref<2x5xi32>, memref<1xi32>
    affine.dma_wait %tag[0], %c5 : memref<1xi32>
    memref.dma_start %matrix[%c1, %c2], %block[%c0], %c4, %tag[%c0], %c6, %c2 : memref<4x6xi32>, memref<4xi32, 3>, memref<1xi32>
    memref.dma_wait %tag[%c0], %c4 : memref<1xi32>
    memref.dma_start %block[%c0], %moved[%c1, %c1], %c4, %tag[%c0], %c1, %c1 : memref<4xi32, 3>, memref<2x5xi32>, memref<1xi32>
    memref.dma_wait %tag[%c0], %c4 : memref<1xi32>

    %given = affine.load %words[0] : memref<2xi32>
    %z = complex.bitcast %given : i32 to complex<f16>
    %re = complex.re %z : complex<f16>
    %one = arith.constant 1.0 : f16
    %two = arith.addf %re, %one : f16
    %w = complex.create %two, %one : complex<f16>
    %swapped = complex.bitcast %w : complex<f16> to i32
    affine.store %swapped, %words[0] : memref<2xi32>
    memref.generic_atomic_rmw %words[%c1] : memref<2xi32> {
    ^update(%old: i32):
      memref.atomic_yield %given : i32
    }
    gpu.return
  }

  gpu.func @shares(%rows: memref<2x3xf32>) kernel {
    linalg.softmax dimension(1) ins(%rows : memref<2x3xf32>) outs(%rows : memref<2x3xf32>)
    gpu.return
  }
}
