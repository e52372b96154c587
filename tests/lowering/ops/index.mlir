// targets: all
gpu.module @ops {
  gpu.func @k(%n: index, %out: memref<i32>) kernel {
    %0 = index.add %n, %n
    %1 = index.sub %0, %n
    %2 = index.mul %1, %n
    %3 = index.divs %2, %n
    %4 = index.divu %3, %n
    %5 = index.ceildivs %4, %n
    %6 = index.ceildivu %5, %n
    %7 = index.floordivs %6, %n
    %8 = index.rems %7, %n
    %9 = index.remu %8, %n
    %10 = index.and %9, %n
    %11 = index.or %10, %n
    %12 = index.xor %11, %n
    %13 = index.shl %12, %n
    %14 = index.shrs %13, %n
    %15 = index.shru %14, %n
    %16 = index.maxs %15, %n
    %17 = index.maxu %16, %n
    %18 = index.mins %17, %n
    %19 = index.minu %18, %n
    %bits = index.sizeof
    %seven = index.constant 7
    %below = index.cmp slt(%19, %bits)
    %true = index.bool.constant true
    %both = arith.andi %below, %true : i1
    %flag = index.castu %both : i1 to index
    %sum = index.add %flag, %seven
    %word = index.casts %sum : index to i32
    memref.store %word, %out[] : memref<i32>
    gpu.return
  }
}
