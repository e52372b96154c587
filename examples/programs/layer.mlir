// A layer on tensors, for any number of rows: relu(x @ w), and the sum of each of its rows.
//
//   kiln run examples/programs/layer.mlir -t cpu --arg x.npy --arg w.npy --save out

func.func @main(%x: tensor<?x64xf32>, %w: tensor<64x32xf32>) -> (tensor<?x32xf32>, tensor<?xf32>) {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %first : tensor<?x64xf32>
  %zeros = tensor.splat %zero[%rows] : tensor<?x32xf32>
  %product = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x32xf32>) outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  %y = arith.maximumf %product, %zeros : tensor<?x32xf32>
  %nothing = tensor.splat %zero[%rows] : tensor<?xf32>
  %sums = linalg.reduce { arith.addf } ins(%y : tensor<?x32xf32>) outs(%nothing : tensor<?xf32>) dimensions = [1]
  return %y, %sums : tensor<?x32xf32>, tensor<?xf32>
}
