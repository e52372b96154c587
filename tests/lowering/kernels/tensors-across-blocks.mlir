// A tensor keeps its value when another block updates it, or an earlier trip round a cycle of blocks.
//
// run: --entry joined --workgroup-size 1
// arg: out = np.zeros(2, i32)
// expect: out = [9, 7]
//
// run: --entry looped --workgroup-size 1
// arg: out = np.zeros(3, i32)
// expect: out = [7, 7 + 9, 7 + 9 + 9]
//
// run: --entry called --workgroup-size 1
// arg: out = np.zeros(2, i32)
// expect: out = [9, 7]
//
// run: --entry nested --workgroup-size 1
// arg: out = np.zeros((3, 3), i32)
// expect: out = [[7 + 9, 7, 9]] * 3
//
// run: --entry tiled --workgroup-size 1
// arg: out = np.zeros(3, i32)
// expect: out = [0, 1, 2]

gpu.module @m {
  // Nothing reads the output's elements, so each trip writes in place.
  gpu.func @tiled(%out: memref<3xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %always = arith.cmpi eq, %zero, %c0 : index
    %whole = bufferization.to_tensor %out restrict writable : memref<3xi32> to tensor<3xi32>
    cf.br ^body(%c0 : index)
  ^body(%trip: index):
    scf.if %always {
      %number = arith.index_cast %trip : index to i32
      %tile = tensor.splat %number : tensor<1xi32>
      %place = tensor.extract_slice %whole[%trip] [1] [1] : tensor<3xi32> to tensor<1xi32>
      %done = bufferization.materialize_in_destination %tile in %place : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    }
    %size = tensor.dim %whole, %c0 : tensor<3xi32>
    %next = arith.addi %trip, %c1 : index
    %goes_on = arith.cmpi ult, %next, %size : index
    cf.cond_br %goes_on, ^body(%next : index), ^end
  ^end:
    gpu.return
  }

  gpu.func @nested(%out: memref<3x3xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %seven = arith.constant 7 : i32
    %nine = arith.constant 9 : i32
    %always = arith.cmpi eq, %zero, %c0 : index
    %a = tensor.splat %seven : tensor<4xi32>
    %b = tensor.splat %seven : tensor<5xi32>
    cf.br ^head(%c0 : index)
  ^head(%trip: index):
    %part = tensor.extract_slice %a[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
    scf.if %always {
      %kept = tensor.extract %b[%zero] : tensor<5xi32>
      memref.store %kept, %out[%trip, %c1] : memref<3x3xi32>
    }
    cf.br ^body
  ^body:
    scf.if %always {
      %old = tensor.extract %part[%zero] : tensor<2xi32>
      %sum = arith.addi %old, %nine : i32
      %updated = tensor.insert %sum into %part[%c0] : tensor<2xi32>
      %new = tensor.extract %updated[%zero] : tensor<2xi32>
      memref.store %new, %out[%trip, %c0] : memref<3x3xi32>
    }
    %nines = linalg.fill ins(%nine : i32) outs(%b : tensor<5xi32>) -> tensor<5xi32>
    %filled = tensor.extract %nines[%zero] : tensor<5xi32>
    memref.store %filled, %out[%trip, %c2] : memref<3x3xi32>
    %next = arith.addi %trip, %c1 : index
    %goes_on = arith.cmpi ule, %next, %c2 : index
    cf.cond_br %goes_on, ^head(%next : index), ^end
  ^end:
    gpu.return
  }

  gpu.func @joined(%out: memref<2xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %seven = arith.constant 7 : i32
    %nine = arith.constant 9 : i32
    %always = arith.cmpi eq, %zero, %c0 : index
    %a = tensor.splat %seven : tensor<4xi32>
    %b = tensor.splat %nine : tensor<4xi32>
    cf.cond_br %always, ^join(%a : tensor<4xi32>), ^join(%b : tensor<4xi32>)
  ^unreached(%x: tensor<4xi32>):
    cf.br ^unreached_too(%x : tensor<4xi32>)
  ^unreached_too(%y: tensor<4xi32>):
    %z = tensor.insert %nine into %y[%c0] : tensor<4xi32>
    cf.br ^unreached(%z : tensor<4xi32>)
  ^join(%old: tensor<4xi32>):
    cf.br ^update
  ^update:
    %new = tensor.insert %nine into %old[%zero] : tensor<4xi32>
    %first = tensor.extract %new[%c0] : tensor<4xi32>
    %second = tensor.extract %old[%c0] : tensor<4xi32>
    memref.store %first, %out[%c0] : memref<2xi32>
    memref.store %second, %out[%c1] : memref<2xi32>
    gpu.return
  }

  gpu.func @looped(%out: memref<3xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %seven = arith.constant 7 : i32
    %nine = arith.constant 9 : i32
    %start = tensor.splat %seven : tensor<4xi32>
    cf.br ^head(%c0, %start : index, tensor<4xi32>)
  ^head(%trip: index, %old: tensor<4xi32>):
    %goes_on = arith.cmpi ult, %trip, %c3 : index
    cf.cond_br %goes_on, ^body, ^end
  ^body:
    %before = tensor.extract %old[%c0] : tensor<4xi32>
    %sum = arith.addi %before, %nine : i32
    %new = tensor.insert %sum into %old[%c0] : tensor<4xi32>
    %still = tensor.extract %old[%zero] : tensor<4xi32>
    memref.store %still, %out[%trip] : memref<3xi32>
    %next = arith.addi %trip, %c1 : index
    cf.br ^head(%next, %new : index, tensor<4xi32>)
  ^end:
    gpu.return
  }

  func.func private @update(%old: tensor<4xi32>, %at: index) -> (i32, i32) {
    %c0 = arith.constant 0 : index
    %nine = arith.constant 9 : i32
    cf.br ^update
  ^update:
    %new = tensor.insert %nine into %old[%at] : tensor<4xi32>
    %first = tensor.extract %new[%c0] : tensor<4xi32>
    %second = tensor.extract %old[%c0] : tensor<4xi32>
    return %first, %second : i32, i32
  }

  gpu.func @called(%out: memref<2xi32>) kernel {
    %zero = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %seven = arith.constant 7 : i32
    %sevens = tensor.splat %seven : tensor<4xi32>
    %both:2 = func.call @update(%sevens, %zero) : (tensor<4xi32>, index) -> (i32, i32)
    memref.store %both#0, %out[%c0] : memref<2xi32>
    memref.store %both#1, %out[%c1] : memref<2xi32>
    gpu.return
  }
}
