// targets: nvvm:sm_80
!shared = memref<64x64xf16, 3>
!a = vector<4x2xf16>
!c = vector<2x2xf16>
gpu.module @ops {
  gpu.func @k(%i: index, %m: memref<64x64xf16>, %picks: memref<2xi16>, %floats: memref<4xf32>) workgroup(%shared: !shared) kernel {
    %copy = nvgpu.device_async_copy %m[%i, %i], %shared[%i, %i], 8 : memref<64x64xf16> to !shared
    %group = nvgpu.device_async_create_group %copy
    nvgpu.device_async_wait %group
    %a = nvgpu.ldmatrix %shared[%i, %i] {numTiles = 4 : i32, transpose = false} : !shared -> !a
    %b = nvgpu.ldmatrix %shared[%i, %i] {numTiles = 2 : i32, transpose = true} : !shared -> !c
    %dense = nvgpu.mma.sync (%a, %b, %b) {mmaShape = [16, 8, 16]} : (!a, !c, !c) -> !c
    %metadata = vector.load %picks[%i] : memref<2xi16>, vector<2xi16>
    %sparse = nvgpu.mma.sp.sync (%a, %a, %dense) metadata (%metadata) {mmaShape = [16, 8, 32]} : (!a, !a, !c) -> !c
    vector.store %sparse, %m[%i, %i] : memref<64x64xf16>, !c
    %x = vector.load %floats[%i] : memref<4xf32>, vector<4xf32>
    %inverse = nvgpu.rcp %x {rounding = approx, ftz} : vector<4xf32>
    vector.store %inverse, %floats[%i] : memref<4xf32>, vector<4xf32>
    gpu.return
  }
}

// -----
// targets: nvvm:sm_90a
!shared = memref<64x64xf16, 3>
!barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>
!map = !nvgpu.tensormap.descriptor<tensor = !shared, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
!operand = !nvgpu.warpgroup.descriptor<tensor = !shared>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
gpu.module @ops {
  func.func @f(%i: index, %pointer: !llvm.ptr, %shared: !shared, %out: memref<64x64xf32, 3>, %any: memref<*xf16>) -> (i32, i1) {
    %map = builtin.unrealized_conversion_cast %pointer : !llvm.ptr to !map
    %barriers = nvgpu.mbarrier.create -> !barriers
    %address = nvgpu.mbarrier.get %barriers[%i] : !barriers -> i32
    nvgpu.mbarrier.init %barriers[%i], %i : !barriers
    nvgpu.tma.fence.descriptor %map : !map
    nvgpu.tma.prefetch.descriptor %map : !map
    nvgpu.tma.async.load %map[%i, %i], %barriers[%i] to %shared : !map, !barriers -> !shared
    nvgpu.mbarrier.arrive.expect_tx %barriers[%i], %i : !barriers
    %early = nvgpu.mbarrier.arrive.nocomplete %barriers[%i], %i : !barriers -> !nvgpu.mbarrier.token
    %late = nvgpu.mbarrier.arrive %barriers[%i] : !barriers -> !nvgpu.mbarrier.token
    %phase = nvgpu.mbarrier.test.wait %barriers[%i], %early : !barriers, !nvgpu.mbarrier.token
    nvgpu.mbarrier.try_wait.parity %barriers[%i], %phase, %i : !barriers
    %done = nvgpu.mbarrier.test.wait %barriers[%i], %late : !barriers, !nvgpu.mbarrier.token
    %operand = nvgpu.warpgroup.generate.descriptor %shared, %map : !shared, !map -> !operand
    %zeros = nvgpu.warpgroup.mma.init.accumulator -> !sums
    %sums = nvgpu.warpgroup.mma %operand, %operand, %zeros {transposeB} : !operand, !operand, !sums -> !sums
    nvgpu.warpgroup.mma.store %sums, %out : !sums to memref<64x64xf32, 3>
    nvgpu.tma.async.store %shared to %map[%i, %i] : !shared -> !map
    %made = nvgpu.tma.create.descriptor %any box[%i, %i] : memref<*xf16> -> !map nvgpu.tma.prefetch.descriptor %made : !map // refused
    return %address, %done : i32, i1
  }
}
