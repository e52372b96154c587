// The globals of `ml_program`, and the pointers of `ptr`.

!p = !ptr.ptr<#ptr.generic_space>
!m = memref<4xi32, #ptr.generic_space>

ml_program.global private mutable @state(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
ml_program.global private mutable @calls(5 : i32) : i32
ml_program.global private @step(dense<10> : tensor<2xi32>) : tensor<2xi32>
module @inner {
  ml_program.global public mutable @far(3 : i32) : i32
}
// Nothing uses it, so it needs no value.
ml_program.global private @unused(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>

// It gives the tensor that it loaded, which the store must not change.
func.func private @advance() -> tensor<2xi32> {
  %old = ml_program.global_load @state : tensor<2xi32>
  %step = ml_program.global_load_const @step : tensor<2xi32>
  %new = arith.addi %old, %step : tensor<2xi32>
  ml_program.global_store @state = %new : tensor<2xi32>
  %calls = ml_program.global_load @calls : i32
  %twice = arith.addi %calls, %calls : i32
  ml_program.global_store @calls = %twice : i32
  return %old : tensor<2xi32>
}

func.func private @pointers() {
  %c0 = arith.constant 0 : index
  %numbers = arith.constant dense<[10, 20, 30, 40]> : vector<4xi32>
  %offsets = arith.constant dense<[8, 4, 0, -4]> : vector<4xi64>
  %mask = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %rest = arith.constant dense<-1> : vector<4xi32>
  %m = memref.alloca() : !m
  vector.store %numbers, %m[%c0] : !m, vector<4xi32>
  %first = ptr.to_ptr %m : !m -> !p
  %size = ptr.type_offset i32 : i32
  %second = ptr.ptr_add %first, %size : !p, i32
  %places = ptr.ptr_add %second, %offsets : !p, vector<4xi64>
  %gathered = ptr.gather %places, %mask, %rest : vector<4x!p> -> vector<4xi32>
  // prints: ( 40, -1, 20, 10 )
  vector.print %gathered : vector<4xi32>
  ptr.scatter %numbers, %places, %mask : vector<4xi32>, vector<4x!p>
  %loaded = ptr.masked_load %first, %mask, %rest : !p -> vector<4xi32>
  // prints: ( 40, -1, 30, 10 )
  vector.print %loaded : vector<4xi32>
  ptr.masked_store %rest, %first, %mask : vector<4xi32>, !p
  %x = ptr.load %second atomic acquire alignment = 4 : !p -> i32
  %back = ptr.ptr_diff %first, %second : !p -> i32
  %sum = arith.addi %x, %back : i32
  ptr.store %sum, %first : i32, !p
  %all = vector.load %m[%c0] : !m, vector<4xi32>
  // prints: ( 26, 30, -1, -1 )
  vector.print %all : vector<4xi32>
  %null = ptr.constant #ptr.null : !p
  %page = ptr.constant #ptr.address<0x1000> : !p
  %distance = ptr.ptr_diff %page, %null : !p -> index
  // prints: 4096
  vector.print %distance : index
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  call @pointers() : () -> ()
  %first = call @advance() : () -> tensor<2xi32>
  %second = call @advance() : () -> tensor<2xi32>
  %both = tensor.concat dim(0) %first, %second : (tensor<2xi32>, tensor<2xi32>) -> tensor<4xi32>
  %all = vector.transfer_read %both[%c0], %zero : tensor<4xi32>, vector<4xi32>
  // prints: ( 1, 2, 11, 12 )
  vector.print %all : vector<4xi32>
  %calls = ml_program.global_load @calls : i32
  // prints: 20
  vector.print %calls : i32
  %far = ml_program.global_load @inner::@far : i32
  // prints: 3
  vector.print %far : i32
  return
}
