#each = affine_map<(i) -> (i)>
!mask = memref<?xi1>
!x0 = memref<f32>
!x1 = memref<?xf32>
!x2 = memref<?x?xf32>
!x3 = memref<?x?x?xf32>
!x4 = memref<?x?x?x?xf32>
!x5 = memref<?x?x?x?x?xf32>
!x6 = memref<?x?x?x?x?x?xf32>
!n1 = memref<?xi32>
!n2 = memref<?x?xi32>
!n3 = memref<?x?x?xi32>
!n4 = memref<?x?x?x?xi32>
!n5 = memref<?x?x?x?x?xi32>
func.func @named(%x0: !x0, %x1: !x1, %x2: !x2, %x3: !x3, %x4: !x4, %x5: !x5, %x6: !x6, %n1: !n1, %n2: !n2, %n3: !n3, %n4: !n4,
                 %n5: !n5, %mask: !mask, %x: f32, %zero: i32, %seed: i32, %bound: f64) {
  linalg.abs ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.ceil ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.copy ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.erf ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.exp ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.floor ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.log ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.negf ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.reciprocal ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.round ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.rsqrt ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.sqrt ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.square ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.tanh ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.add ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.div ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.max ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.min ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.mul ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.powf ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.sub ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.div_unsigned ins(%n1, %n1 : !n1, !n1) outs(%n1 : !n1)
  linalg.select ins(%mask, %x1, %x1 : !mask, !x1, !x1) outs(%x1 : !x1)
  linalg.fill ins(%x : f32) outs(%x1 : !x1)
  linalg.fill_rng_2d ins(%bound, %bound, %seed : f64, f64, i32) outs(%x2 : !x2)
  linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%x1 : !x1) outs(%x1 : !x1)
  linalg.dot ins(%x1, %x1 : !x1, !x1) outs(%x0 : !x0)
  linalg.matvec ins(%x2, %x1 : !x2, !x1) outs(%x1 : !x1)
  linalg.vecmat ins(%x1, %x2 : !x1, !x2) outs(%x1 : !x1)
  linalg.matmul ins(%x2, %x2 : !x2, !x2) outs(%x2 : !x2)
  linalg.batch_matvec ins(%x3, %x2 : !x3, !x2) outs(%x2 : !x2)
  linalg.batch_vecmat ins(%x2, %x3 : !x2, !x3) outs(%x2 : !x2)
  linalg.batch_matmul ins(%x3, %x3 : !x3, !x3) outs(%x3 : !x3)
  linalg.batch_reduce_matmul ins(%x3, %x3 : !x3, !x3) outs(%x2 : !x2)
  linalg.mmt4d ins(%x4, %x4 : !x4, !x4) outs(%x4 : !x4)
  linalg.batch_mmt4d ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_1d ins(%x1, %x1 : !x1, !x1) outs(%x1 : !x1)
  linalg.conv_2d ins(%x2, %x2 : !x2, !x2) outs(%x2 : !x2)
  linalg.conv_3d ins(%x3, %x3 : !x3, !x3) outs(%x3 : !x3)
  linalg.contract indexing_maps = [#each, #each, affine_map<(i) -> ()>] ins(%x1, %x1 : !x1, !x1) outs(%x0 : !x0)
  linalg.quantized_matmul ins(%n2, %n2, %zero, %zero : !n2, !n2, i32, i32) outs(%n2 : !n2)
  linalg.quantized_batch_matmul ins(%n3, %n3, %zero, %zero : !n3, !n3, i32, i32) outs(%n3 : !n3)
  linalg.conv_1d_ncw_fcw ins(%x3, %x3 : !x3, !x3) outs(%x3 : !x3)
  linalg.conv_1d_nwc_wcf ins(%x3, %x3 : !x3, !x3) outs(%x3 : !x3)
  linalg.conv_2d_nchw_fchw ins(%x4, %x4 : !x4, !x4) outs(%x4 : !x4)
  linalg.conv_2d_nchw_fchw_q ins(%n4, %n4, %zero, %zero : !n4, !n4, i32, i32) outs(%n4 : !n4)
  linalg.conv_2d_ngchw_fgchw ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_2d_ngchw_gfchw ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_2d_ngchw_gfchw_q ins(%n5, %n5, %zero, %zero : !n5, !n5, i32, i32) outs(%n5 : !n5)
  linalg.conv_2d_nhwc_fhwc ins(%x4, %x4 : !x4, !x4) outs(%x4 : !x4)
  linalg.conv_2d_nhwc_fhwc_q ins(%n4, %n4, %zero, %zero : !n4, !n4, i32, i32) outs(%n4 : !n4)
  linalg.conv_2d_nhwc_hwcf ins(%x4, %x4 : !x4, !x4) outs(%x4 : !x4)
  linalg.conv_2d_nhwc_hwcf_q ins(%n4, %n4, %zero, %zero : !n4, !n4, i32, i32) outs(%n4 : !n4)
  linalg.conv_2d_nhwgc_gfhwc ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_2d_nhwgc_gfhwc_q ins(%n5, %n5, %zero, %zero : !n5, !n5, i32, i32) outs(%n5 : !n5)
  linalg.conv_3d_ncdhw_fcdhw ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_3d_ndhwc_dhwcf ins(%x5, %x5 : !x5, !x5) outs(%x5 : !x5)
  linalg.conv_3d_ndhwc_dhwcf_q ins(%n5, %n5, %zero, %zero : !n5, !n5, i32, i32) outs(%n5 : !n5)
  linalg.depthwise_conv_1d_ncw_cw ins(%x3, %x2 : !x3, !x2) outs(%x3 : !x3)
  linalg.depthwise_conv_1d_nwc_wc ins(%x3, %x2 : !x3, !x2) outs(%x3 : !x3)
  linalg.depthwise_conv_1d_nwc_wcm ins(%x3, %x3 : !x3, !x3) outs(%x4 : !x4)
  linalg.depthwise_conv_2d_nchw_chw ins(%x4, %x3 : !x4, !x3) outs(%x4 : !x4)
  linalg.depthwise_conv_2d_nhwc_hwc ins(%x4, %x3 : !x4, !x3) outs(%x4 : !x4)
  linalg.depthwise_conv_2d_nhwc_hwc_q ins(%n4, %n3, %zero, %zero : !n4, !n3, i32, i32) outs(%n4 : !n4)
  linalg.depthwise_conv_2d_nhwc_hwcm ins(%x4, %x4 : !x4, !x4) outs(%x5 : !x5)
  linalg.depthwise_conv_2d_nhwc_hwcm_q ins(%n4, %n4, %zero, %zero : !n4, !n4, i32, i32) outs(%n5 : !n5)
  linalg.depthwise_conv_3d_ncdhw_cdhw ins(%x5, %x4 : !x5, !x4) outs(%x5 : !x5)
  linalg.depthwise_conv_3d_ndhwc_dhwc ins(%x5, %x4 : !x5, !x4) outs(%x5 : !x5)
  linalg.depthwise_conv_3d_ndhwc_dhwcm ins(%x5, %x5 : !x5, !x5) outs(%x6 : !x6)
  linalg.pooling_nchw_max ins(%x4, %x2 : !x4, !x2) outs(%x4 : !x4)
  linalg.pooling_nchw_sum ins(%x4, %x2 : !x4, !x2) outs(%x4 : !x4)
  linalg.pooling_ncw_max ins(%x3, %x1 : !x3, !x1) outs(%x3 : !x3)
  linalg.pooling_ncw_sum ins(%x3, %x1 : !x3, !x1) outs(%x3 : !x3)
  linalg.pooling_ndhwc_max ins(%x5, %x3 : !x5, !x3) outs(%x5 : !x5)
  linalg.pooling_ndhwc_min ins(%x5, %x3 : !x5, !x3) outs(%x5 : !x5)
  linalg.pooling_ndhwc_sum ins(%x5, %x3 : !x5, !x3) outs(%x5 : !x5)
  linalg.pooling_nhwc_max ins(%x4, %x2 : !x4, !x2) outs(%x4 : !x4)
  linalg.pooling_nhwc_max_unsigned ins(%n4, %n2 : !n4, !n2) outs(%n4 : !n4)
  linalg.pooling_nhwc_min ins(%x4, %x2 : !x4, !x2) outs(%x4 : !x4)
  linalg.pooling_nhwc_min_unsigned ins(%n4, %n2 : !n4, !n2) outs(%n4 : !n4)
  linalg.pooling_nhwc_sum ins(%x4, %x2 : !x4, !x2) outs(%x4 : !x4)
  linalg.pooling_nwc_max ins(%x3, %x1 : !x3, !x1) outs(%x3 : !x3)
  linalg.pooling_nwc_max_unsigned ins(%n3, %n1 : !n3, !n1) outs(%n3 : !n3)
  linalg.pooling_nwc_min ins(%x3, %x1 : !x3, !x1) outs(%x3 : !x3)
  linalg.pooling_nwc_min_unsigned ins(%n3, %n1 : !n3, !n1) outs(%n3 : !n3)
  linalg.pooling_nwc_sum ins(%x3, %x1 : !x3, !x1) outs(%x3 : !x3)
  linalg.softmax dimension(1) ins(%x2 : !x2) outs(%x2 : !x2)
  return
}

// -----
// targets: all
gpu.module @ops {
  gpu.func @k(%in: memref<2x3xf32>, %out: memref<2xf32>) kernel {
    %t = bufferization.to_tensor %in restrict : memref<2x3xf32> to tensor<2x3xf32>
    %sums = func.call @sums(%t) : (tensor<2x3xf32>) -> tensor<2xf32>
    bufferization.materialize_in_destination %sums in writable %out : (tensor<2xf32>, memref<2xf32>) -> ()
    gpu.return
  }
  func.func private @sums(%t: tensor<2x3xf32>) -> tensor<2xf32> {
    %tiles = tensor.empty() : tensor<1x3x2xf32>
    %packed = linalg.pack %t inner_dims_pos = [0] inner_tiles = [2] into %tiles : tensor<2x3xf32> -> tensor<1x3x2xf32>
    %unpacked = linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [2] into %t : tensor<1x3x2xf32> -> tensor<2x3xf32>
    %shares = linalg.softmax dimension(1) ins(%unpacked : tensor<2x3xf32>) outs(%t : tensor<2x3xf32>) -> tensor<2x3xf32>
    %tall = tensor.empty() : tensor<3x2xf32>
    %turned = linalg.transpose ins(%shares : tensor<2x3xf32>) outs(%tall : tensor<3x2xf32>) permutation = [1, 0]
    %pair = tensor.empty() : tensor<2xf32>
    %numbers = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%pair : tensor<2xf32>) {
    ^element(%old: f32):
      %i = linalg.index 0 : index
      %word = arith.index_cast %i : index to i32
      %number = arith.sitofp %word : i32 to f32
      linalg.yield %number : f32
    } -> tensor<2xf32>
    %rows = linalg.broadcast ins(%numbers : tensor<2xf32>) outs(%tall : tensor<3x2xf32>) dimensions = [0]
    %products = linalg.map { arith.mulf } ins(%turned, %rows : tensor<3x2xf32>, tensor<3x2xf32>) outs(%tall : tensor<3x2xf32>)
    %sums = linalg.reduce { arith.addf } ins(%products : tensor<3x2xf32>) outs(%numbers : tensor<2xf32>) dimensions = [0]
    return %sums : tensor<2xf32>
  }
}

// -----
!filter = tensor<2x3x3x5xf32>
!filters = tensor<6x6x5x2xf32>
!image = tensor<2x6x6x5xf32>
!tiles = tensor<6x6x1x1x2x5xf32>
!result = tensor<2x4x4x5xf32>
func.func private @filters(!filters)
func.func private @tiles(!tiles)
func.func private @result(!result)
func.func @winograd(%filter: !filter, %filters: !filters, %image: !image, %tiles: !tiles, %result: !result) {
  %0 = linalg.winograd_filter_transform fmr(F_4_3) ins(%filter : !filter) outs(%filters : !filters) -> !filters call @filters(%0) : (!filters) -> () // refused
  %1 = linalg.winograd_input_transform fmr(F_4_3) ins(%image : !image) outs(%tiles : !tiles) -> !tiles call @tiles(%1) : (!tiles) -> () // refused
  %2 = linalg.winograd_output_transform fmr(F_4_3) ins(%tiles : !tiles) outs(%result : !result) -> !result call @result(%2) : (!result) -> () // refused
  return
}
