// Tokens, values, groups and errors. Every line is the same for any number of threads.

async.func private @fibonacci(%n: i32) -> !async.value<i32> {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %is_leaf = arith.cmpi slt, %n, %two : i32
  %result = scf.if %is_leaf -> i32 {
    scf.yield %n : i32
  } else {
    %m = arith.subi %n, %one : i32
    %l = arith.subi %n, %two : i32
    %a = async.call @fibonacci(%m) : (i32) -> !async.value<i32>
    %b = async.call @fibonacci(%l) : (i32) -> !async.value<i32>
    %x = async.await %a : !async.value<i32>
    %y = async.await %b : !async.value<i32>
    %sum = arith.addi %x, %y : i32
    scf.yield %sum : i32
  }
  return %result : i32
}

// A loop carries the value, and chooses between two.
func.func private @chain() {
  %one = arith.constant 1 : i64
  %ten = arith.constant 10 : i64
  %token, %start = async.execute -> !async.value<i64> { async.yield %ten : i64 }
  %last = scf.for %i = %one to %ten step %one iter_args(%earlier = %start) -> !async.value<i64> : i64 {
    %done, %next = async.execute [%token] (%earlier as %digits: !async.value<i64>) -> !async.value<i64> {
      %shifted = arith.muli %digits, %ten : i64
      %more = arith.addi %shifted, %i : i64
      async.yield %more : i64
    }
    %is_odd = arith.trunci %i : i64 to i1
    %chosen = arith.select %is_odd, %next, %earlier : !async.value<i64>
    scf.yield %chosen : !async.value<i64>
  }
  %digits = async.await %last : !async.value<i64>
  // prints: 1013579
  vector.print %digits : i64
  return
}

func.func private @types() {
  %c2 = arith.constant 2 : index
  %token, %values:3 = async.execute -> (!async.value<vector<2x2xf64>>, !async.value<memref<?xindex>>, !async.value<complex<f32>>) {
    %matrix = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : vector<2x2xf64>
    %list = memref.alloc(%c2) : memref<?xindex>
    linalg.fill ins(%c2 : index) outs(%list : memref<?xindex>)
    %number = complex.constant [5.0 : f32, 6.0 : f32] : complex<f32>
    async.yield %matrix, %list, %number : vector<2x2xf64>, memref<?xindex>, complex<f32>
  }
  %matrix = async.await %values#0 : !async.value<vector<2x2xf64>>
  %list = async.await %values#1 : !async.value<memref<?xindex>>
  %number = async.await %values#2 : !async.value<complex<f32>>
  %c1 = arith.constant 1 : index
  %last = memref.load %list[%c1] : memref<?xindex>
  %imaginary = complex.im %number : complex<f32>
  // prints: ( ( 1, 2 ), ( 3, 4 ) )
  vector.print %matrix : vector<2x2xf64>
  // prints: 2
  vector.print %last : index
  // prints: 6
  vector.print %imaginary : f32
  memref.dealloc %list : memref<?xindex>
  return
}

// One member fails, inside a loop. Whoever awaits the group fails too, and the others still run.
func.func private @group() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %out = memref.alloca() : memref<4xindex>
  %group = async.create_group %c4 : !async.group
  scf.for %i = %c0 to %c4 step %c1 {
    %token, %value = async.execute -> !async.value<index> {
      memref.store %i, %out[%i] : memref<4xindex>
      scf.for %j = %c0 to %i step %c1 {
        %next = arith.addi %j, %c1 : index
        %is_small = arith.cmpi ult, %next, %c3 : index
        cf.assert %is_small, "too large"
      }
      async.yield %i : index
    }
    %rank = async.add_to_group %value, %group : !async.value<index>
  }
  %after = async.execute {
    async.await_all %group
    vector.print str "not reached\n"
    async.yield
  }
  async.runtime.await %after : !async.token
  %has_failed = async.runtime.is_error %after : !async.token
  %all = vector.load %out[%c0] : memref<4xindex>, vector<4xindex>
  // prints: 1
  vector.print %has_failed : i1
  // prints: ( 0, 1, 2, 3 )
  vector.print %all : vector<4xindex>
  return
}

// The task starts only once its maker has changed the tensor and is done with it.
func.func private @tensors(%x: i32, %size: index) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %gate = async.runtime.create : !async.token
  %all = tensor.splat %x[%size] : tensor<?xi32>
  %token, %value = async.execute [%gate] -> !async.value<i32> {
    %squares = arith.muli %all, %all : tensor<?xi32>
    %first = tensor.extract %squares[%c0] : tensor<?xi32>
    async.yield %first : i32
  }
  %changed = tensor.insert %zero into %all[%c0] : tensor<?xi32>
  %own = tensor.extract %changed[%c0] : tensor<?xi32>
  async.runtime.set_available %gate : !async.token
  %square = async.await %value : !async.value<i32>
  %sum = arith.addi %square, %own : i32
  // prints: 225
  vector.print %sum : i32
  return
}

// It has returned, and its stack has been used again, before its task looks at the unranked memref.
func.func private @size_later(%gate: !async.token, %list: memref<?xi8>) -> !async.value<index> attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %any = memref.cast %list : memref<?xi8> to memref<*xi8>
  %token, %value = async.execute [%gate] -> !async.value<index> {
    %size = memref.dim %any, %c0 : memref<*xi8>
    async.yield %size : index
  }
  return %value : !async.value<index>
}

func.func @entry() {
  %n = arith.constant 15 : i32
  %size = arith.constant 3 : index
  %gate = async.runtime.create : !async.token
  %list = memref.alloca(%size) : memref<?xi8>
  %sized = call @size_later(%gate, %list) : (!async.token, memref<?xi8>) -> !async.value<index>
  call @chain() : () -> ()
  call @types() : () -> ()
  call @group() : () -> ()
  call @tensors(%n, %size) : (i32, index) -> ()
  %later = async.call @fibonacci(%n) : (i32) -> !async.value<i32>
  %number = async.await %later : !async.value<i32>
  // prints: 610
  vector.print %number : i32
  async.runtime.set_available %gate : !async.token
  %found = async.await %sized : !async.value<index>
  // prints: 3
  vector.print %found : index
  return
}
