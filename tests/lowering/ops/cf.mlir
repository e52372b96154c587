// targets: cpu nvvm:sm_80 rocdl:gfx942
gpu.module @ops {
  gpu.func @k(%n: i32, %holds: i1) kernel {
    cf.switch %n : i32, [default: ^test, 1: ^check]
  ^test:
    cf.cond_br %holds, ^check, ^end
  ^check:
    cf.assert %holds, "it does not hold"
    cf.br ^end
  ^end:
    gpu.return
  }
}
