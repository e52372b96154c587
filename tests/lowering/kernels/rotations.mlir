// Rotations and broadcasts that all threads reach. Without subgroups, a broadcast is among 32 threads.
// run: --entry uniform --workgroup-size 24,3
// arg: a = np.arange(72, dtype=f32) * 3
// arg: out = np.zeros((5, 72), f32)
// arg: lane = 6
// expect: out = (lambda n, size: [a[n // 8 * 8 + (n + 3) % 8], np.where((n + 70) % 128 < 72, a[(n + 70) % 128 % 72], -1), a[n // size * size], a[n // size * size + 6], -a[n // size * size]])(np.arange(72), lanes or 32)
gpu.module @m {
  gpu.func @uniform(%a: memref<72xf32>, %out: memref<5x72xf32>, %lane: i32) kernel {
    %c0 = arith.constant 0 : index
    %c24 = arith.constant 24 : index
    %none = arith.constant -1.0 : f32
    %x = gpu.thread_id x
    %y = gpu.thread_id y
    %row = arith.muli %y, %c24 : index
    %i = arith.addi %row, %x : index
    %own = memref.load %a[%i] : memref<72xf32>
    %near, %always = gpu.rotate %own, 3, 8 : f32
    %far, %is_there = gpu.rotate %own, 70, 128 : f32
    %far_or_none = arith.select %is_there, %far, %none : f32
    %first = gpu.subgroup_broadcast %own, first_active_lane : f32
    %named = gpu.subgroup_broadcast %own, specific_lane %lane : f32
    %minus = arith.negf %own : f32
    %pair = complex.create %own, %minus : complex<f32>
    %first_pair = gpu.subgroup_broadcast %pair, first_active_lane : complex<f32>
    %imaginary = complex.im %first_pair : complex<f32>
    %all = vector.from_elements %near, %far_or_none, %first, %named, %imaginary : vector<5xf32>
    vector.transfer_write %all, %out[%c0, %i] {permutation_map = affine_map<(r, c) -> (r)>} : vector<5xf32>, memref<5x72xf32>
    gpu.return
  }
}
