// A rotation and broadcasts that only half of each eight lanes reach. No subgroup is smaller than that workgroup.
// families: nvvm rocdl spirv
// spirv: +GroupNonUniformShuffle,+GroupNonUniformBallot
// run: --workgroup-size 8 --grid 2
// arg: a = np.arange(16, dtype=i32) * 7
// arg: out = np.zeros((16, 3), i32)
// expect: out = [[a[n // 4 * 4 + (n + 1) % 4], a[n // 4 * 4], a[n // 8 * 8 + 6]] if n % 8 >= 4 else [0] * 3 for n in range(16)]
gpu.module @m {
  gpu.func @k(%a: memref<16xi32>, %out: memref<16x3xi32>) kernel {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %six = arith.constant 6 : i32
    %x = gpu.thread_id x
    %i = gpu.global_id x
    %own = memref.load %a[%i] : memref<16xi32>
    %is_upper = arith.cmpi uge, %x, %c4 : index
    scf.if %is_upper {
      %next, %valid = gpu.rotate %own, 1, 4 : i32
      %first = gpu.subgroup_broadcast %own, first_active_lane : i32
      %named = gpu.subgroup_broadcast %own, specific_lane %six : i32
      %all = vector.from_elements %next, %first, %named : vector<3xi32>
      vector.store %all, %out[%i, %c0] : memref<16x3xi32>, vector<3xi32>
    }
    gpu.return
  }
}
