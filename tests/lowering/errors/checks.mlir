// targets: cpu
// flags: --checks --emit program
// error: --checks does not take StableHLO
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.abs %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
// -----
// targets: cpu
// flags: --checks -g
func.func @f() {
  omp.teams { omp.terminator }  // error: `omp.teams` is not among
  return
}
