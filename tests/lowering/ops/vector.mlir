// targets: all
!v = vector<4xf32>
!mask = vector<4xi1>
!square = vector<2x2xf32>
#product = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
gpu.module @ops {
  gpu.func @k(%n: index, %x: f32, %m: memref<4xf32>) kernel {
    %some = vector.create_mask %n : !mask
    %three = vector.constant_mask [3] : !mask
    %steps = vector.step : vector<4xindex>
    %0 = vector.load %m[%n] : memref<4xf32>, !v
    %1 = vector.maskedload %m[%n], %some, %0 : memref<4xf32>, !mask, !v into !v
    %2 = vector.expandload %m[%n], %three, %1 : memref<4xf32>, !mask, !v into !v
    %3 = vector.gather %m[%n][%steps], %some, %2 : memref<4xf32>, vector<4xindex>, !mask, !v into !v
    %4 = vector.mask %some { vector.transfer_read %m[%n], %x : memref<4xf32>, !v } : !mask -> !v
    %5 = vector.broadcast %x : f32 to !v
    %6 = vector.fma %3, %4, %5 : !v
    %even, %odd = vector.deinterleave %6 : !v -> vector<2xf32>
    %7 = vector.outerproduct %even, %odd : vector<2xf32>, vector<2xf32>
    %8 = vector.transpose %7, [1, 0] : !square to !square
    %9 = vector.contract #product %7, %8, %7 : !square, !square into !square
    %sums, %totals = vector.scan <add>, %9, %even {inclusive = true, reduction_dim = 1 : i64} : !square, vector<2xf32>
    %10 = vector.multi_reduction <add>, %sums, %totals [0] : !square to vector<2xf32>
    %11 = vector.interleave %10, %odd : vector<2xf32> -> !v
    %12 = vector.shape_cast %sums : !square to !v
    %13 = vector.shuffle %11, %12 [7, 0, 5, 2] : !v, !v
    %14 = vector.extract_strided_slice %13 {offsets = [1], sizes = [2], strides = [1]} : !v to vector<2xf32>
    %15 = vector.insert_strided_slice %14, %13 {offsets = [2], strides = [1]} : vector<2xf32> into !v
    %16 = vector.reduction <add>, %15 : !v into f32
    %17 = vector.insert %16, %15[%n] : f32 into !v
    %18 = vector.extract %17[1] : f32 from !v
    %lanes:4 = vector.to_elements %17 : !v
    %19 = vector.from_elements %lanes#3, %lanes#2, %18, %lanes#0 : !v
    %places = vector.bitcast %19 : !v to vector<4xi32>
    vector.scatter %m[%n][%places], %some, %19 : memref<4xf32>, vector<4xi32>, !mask, !v
    vector.compressstore %m[%n], %some, %19 : memref<4xf32>, !mask, !v
    vector.maskedstore %m[%n], %some, %19 : memref<4xf32>, !mask, !v
    vector.transfer_write %19, %m[%n] : !v, memref<4xf32>
    vector.store %19, %m[%n] : memref<4xf32>, !v
    %whole = vector.type_cast %m : memref<4xf32> to memref<!v>
    memref.store %19, %whole[] : memref<!v>
    gpu.return
  }
}

// -----
// targets: cpu:neoverse-v2,triple=aarch64-linux-gnu
func.func @f(%long: vector<[4]xf32>) -> vector<[4]xf32> {
  %scale = vector.vscale
  vector.print %scale : index
  %short = vector.scalable.extract %long[0] : vector<4xf32> from vector<[4]xf32>
  %result = vector.scalable.insert %short, %long[4] : vector<4xf32> into vector<[4]xf32>
  return %result : vector<[4]xf32>
}
