// targets: all
gpu.module @ops {
  gpu.func @k(%n: i32, %x: f32, %out: memref<f32>) kernel {
    %0 = arith.addi %n, %n : i32
    %1 = arith.subi %0, %n : i32
    %2 = arith.muli %1, %n : i32
    %3 = arith.divsi %2, %n : i32
    %4 = arith.divui %3, %n : i32
    %5 = arith.ceildivsi %4, %n : i32
    %6 = arith.ceildivui %5, %n : i32
    %7 = arith.floordivsi %6, %n : i32
    %8 = arith.remsi %7, %n : i32
    %9 = arith.remui %8, %n : i32
    %10 = arith.andi %9, %n : i32
    %11 = arith.ori %10, %n : i32
    %12 = arith.xori %11, %n : i32
    %13 = arith.shli %12, %n : i32
    %14 = arith.shrsi %13, %n : i32
    %15 = arith.shrui %14, %n : i32
    %16 = arith.maxsi %15, %n : i32
    %17 = arith.maxui %16, %n : i32
    %18 = arith.minsi %17, %n : i32
    %19 = arith.minui %18, %n : i32
    %20 = arith.addf %x, %x : f32
    %21 = arith.subf %20, %x : f32
    %22 = arith.mulf %21, %x : f32
    %23 = arith.divf %22, %x : f32
    %24 = arith.remf %23, %x : f32
    %25 = arith.maximumf %24, %x : f32
    %26 = arith.minimumf %25, %x : f32
    %27 = arith.maxnumf %26, %x : f32
    %28 = arith.minnumf %27, %x : f32
    %low, %high = arith.mulsi_extended %19, %n : i32
    %ulow, %uhigh = arith.mului_extended %low, %high : i32
    %sum, %carry = arith.addui_extended %ulow, %uhigh : i32, i1
    %byte = arith.trunci %sum : i32 to i8
    %short = arith.extsi %byte : i8 to i16
    %word = arith.extui %short : i16 to i32
    %index = arith.index_cast %word : i32 to index
    %back = arith.index_castui %index : index to i32
    %signed = arith.sitofp %back : i32 to f32
    %whole = arith.fptoui %signed : f32 to i32
    %unsigned = arith.uitofp %whole : i32 to f32
    %half = arith.truncf %unsigned : f32 to f16
    %single = arith.extf %half : f16 to f32
    %scale = arith.truncf %single : f32 to f8E8M0FNU
    %small = arith.scaling_truncf %28, %scale : f32, f8E8M0FNU to f4E2M1FN
    %large = arith.scaling_extf %small, %scale : f4E2M1FN, f8E8M0FNU to f32
    %negated = arith.negf %large : f32
    %cut = arith.fptosi %negated : f32 to i32
    %bits = arith.bitcast %cut : i32 to f32
    %one = arith.constant 1.0 : f32
    %below = arith.cmpf olt, %bits, %one : f32
    %same = arith.cmpi eq, %below, %carry : i1
    %chosen = arith.select %same, %bits, %one : f32
    memref.store %chosen, %out[] : memref<f32>
    gpu.return
  }
}
