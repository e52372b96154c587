; targets: cpu
; flags: --checks
; error: --checks needs MLIR
define void @f() { ret void }
