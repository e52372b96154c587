func.func private @twice(%x: f32) -> f32 {
  %sum = arith.addf %x, %x : f32
  return %sum : f32
}
func.func @f(%x: f32) -> f32 {
  %function = func.constant @twice : (f32) -> f32
  %y = func.call_indirect %function(%x) : (f32) -> f32
  %z = func.call @twice(%y) : (f32) -> f32
  return %z : f32
}
