// Floats of 8, 6 and 4 bits in constants, globals, arguments, vectors, tensors, reductions and atomics. Arrays hold their bits.
// run: --entry vectors --workgroup-size 1
// arg: a = np.uint8([0x58, 0x38, 0x38, 0xC4, 0x38, 0x3C, 0xD8, 0xB8])
// arg: out = np.zeros(10, f32)
// arg: factor = "0x40"
// expect: out = [16, -1, 28, 3, 12, 6, 2, -0.25, 5, 7.5]
// run: --entry atomics --workgroup-size 8
// arg: bytes = np.uint8([0, 0x38, 0xFE, 0x11])
// arg: nibbles = np.uint8([0xF0, 0xF])
// arg: sums = np.zeros(8, f32)
// expect: bytes = [0x50, 0x78, 0x38, 0x38]
// expect: nibbles = [6, 2]
// expect: sums = [8] * 8
gpu.module @m {
  memref.global "private" constant @table : memref<4xf4E2M1FN> = dense<[0.5, -6.0, 3.0, 1.5]>

  gpu.func @vectors(%a: memref<8xf8E4M3FN>, %out: memref<10xf32>, %factor: f8E4M3FN) kernel {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    // 16, 1, 1, -3 and 1, 1.5, -16, -1.
    %low = vector.load %a[%c0] : memref<8xf8E4M3FN>, vector<4xf8E4M3FN>
    %high = vector.load %a[%c4] : memref<8xf8E4M3FN>, vector<4xf8E4M3FN>

    // Each 1 is lost in the 16.
    %three = arith.constant dense<[true, true, true, false]> : vector<4xi1>
    %sum = vector.mask %three { vector.reduction <add>, %low : vector<4xf8E4M3FN> into f8E4M3FN } : vector<4xi1> -> f8E4M3FN
    // The type has no infinity for the lanes that are off.
    %last = arith.constant dense<[false, false, true, true]> : vector<4xi1>
    %most = vector.mask %last { vector.reduction <maximumf>, %high : vector<4xf8E4M3FN> into f8E4M3FN } : vector<4xi1> -> f8E4M3FN
    %weights = arith.constant dense<[1.5, 2.0, 2.0, 0.0]> : vector<4xf8E4M3FN>
    %zero = arith.constant 0.0 : f8E4M3FN
    %dot = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]}
        %low, %weights, %zero : vector<4xf8E4M3FN>, vector<4xf8E4M3FN> into f8E4M3FN
    %outer = vector.outerproduct %weights, %weights : vector<4xf8E4M3FN>, vector<4xf8E4M3FN>
    %corner = vector.extract %outer[0, 1] : f8E4M3FN from vector<4x4xf8E4M3FN>
    %six = arith.constant 6.0 : f8E4M3FN
    %scaled = arith.mulf %six, %factor : f8E4M3FN
    %bytes = vector.from_elements %sum, %most, %dot, %corner, %scaled : vector<5xf8E4M3FN>
    %first = arith.extf %bytes : vector<5xf8E4M3FN> to vector<5xf32>
    vector.store %first, %out[%c0] : memref<10xf32>, vector<5xf32>

    // 9 saturates.
    %table = memref.get_global @table : memref<4xf4E2M1FN>
    %entry = memref.load %table[%c2] : memref<4xf4E2M1FN>
    %square = arith.mulf %entry, %entry : f4E2M1FN
    %wide_square = arith.extf %square : f4E2M1FN to f32
    // Nor has this type an infinity to start from.
    %least = affine.parallel (%i) = (2) to (4) reduce ("maximumf") -> f4E2M1FN {
      %each = memref.load %table[%i] : memref<4xf4E2M1FN>
      %one = arith.constant 1.0 : f4E2M1FN
      %less = arith.subf %each, %one : f4E2M1FN
      affine.yield %less : f4E2M1FN
    }
    %wide_least = arith.extf %least : f4E2M1FN to f32
    %z = complex.constant [0.0 : f8E5M2, 0.5 : f8E5M2] : complex<f8E5M2>
    %zz = complex.mul %z, %z : complex<f8E5M2>
    %real = complex.re %zz : complex<f8E5M2>
    %wide_real = arith.extf %real : f8E5M2 to f32
    %left = arith.constant dense<[[1.0, 2.0], [3.0, 7.0]]> : tensor<2x2xf6E2M3FN>
    %right = arith.constant dense<[1.0, 2.0]> : tensor<2xf6E2M3FN>
    %zeros = arith.constant dense<0.0> : tensor<2xf6E2M3FN>
    %product = linalg.matvec ins(%left, %right : tensor<2x2xf6E2M3FN>, tensor<2xf6E2M3FN>) outs(%zeros : tensor<2xf6E2M3FN>) -> tensor<2xf6E2M3FN>
    %wide = arith.extf %product : tensor<2xf6E2M3FN> to tensor<2xf32>
    %c1 = arith.constant 1 : index
    %top = tensor.extract %wide[%c0] : tensor<2xf32>
    %bottom = tensor.extract %wide[%c1] : tensor<2xf32>
    %second = vector.from_elements %wide_square, %wide_least, %wide_real, %top, %bottom : vector<5xf32>
    %c5 = arith.constant 5 : index
    vector.store %second, %out[%c5] : memref<10xf32>, vector<5xf32>
    gpu.return
  }

  gpu.func @atomics(%bytes: memref<4xf8E4M3FN>, %nibbles: memref<2xf4E2M1FN>, %sums: memref<8xf32>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %one = arith.constant 1.0 : f8E4M3FN
    %two = arith.constant 2.0 : f8E4M3FN
    %0 = memref.atomic_rmw addf %one, %bytes[%c0] : (f8E4M3FN, memref<4xf8E4M3FN>) -> f8E4M3FN
    %1 = memref.atomic_rmw mulf %two, %bytes[%c1] : (f8E4M3FN, memref<4xf8E4M3FN>) -> f8E4M3FN
    %2 = memref.atomic_rmw maximumf %one, %bytes[%c2] : (f8E4M3FN, memref<4xf8E4M3FN>) -> f8E4M3FN
    %3 = memref.atomic_rmw assign %one, %bytes[%c3] : (f8E4M3FN, memref<4xf8E4M3FN>) -> f8E4M3FN
    // The bits above a nibble may be anything. 4 + 1 rounds to 4.
    %unit = arith.constant 1.0 : f4E2M1FN
    %4 = memref.atomic_rmw addf %unit, %nibbles[%c0] : (f4E2M1FN, memref<2xf4E2M1FN>) -> f4E2M1FN
    %5 = memref.generic_atomic_rmw %nibbles[%c1] : memref<2xf4E2M1FN> {
    ^update(%old: f4E2M1FN):
      %new = arith.maxnumf %old, %unit : f4E2M1FN
      memref.atomic_yield %new : f4E2M1FN
    }
    %i = gpu.thread_id x
    %sum = gpu.all_reduce add %one {} : (f8E4M3FN) -> f8E4M3FN
    %wide = arith.extf %sum : f8E4M3FN to f32
    memref.store %wide, %sums[%i] : memref<8xf32>
    gpu.return
  }
}
