//! Plain functions: their results, what they print, and the symbols that they need.

use crate::{cc, daemon_with, kiln};

#[test]
fn a_result_is_printed_as_its_type_means_it() {
    let cases = [
        ("1", "i1", "1"),
        ("-3", "i8", "-3"),
        ("-70000", "i32", "-70000"),
        ("-5000000000", "index", "-5000000000"),
        ("-1.5", "f16", "-1.5"),
        ("2.5", "bf16", "2.5"),
        ("0.1", "f32", "0.1"),
        ("1.0e300", "f64", "1e300"),
    ];
    let function = |(value, ty, _): (&str, &str, &str)| {
        format!("func.func @of_{ty}() -> {ty} {{\n%v = arith.constant {value} : {ty}\nreturn %v : {ty}\n}}\n")
    };
    let pair = "func.func @pair() -> (i1, i1) {\n%v = arith.constant true\nreturn %v, %v : i1, i1\n}";
    let daemon = daemon_with(cases.map(function).concat() + pair);
    for (_, ty, shown) in cases {
        assert_eq!(
            kiln(&daemon, &format!("run k.mlir -t cpu --entry of_{ty}")).ok().text(),
            format!("{shown}\n")
        );
    }
    assert_eq!(kiln(&daemon, "run k.mlir -t cpu --entry pair").ok().text(), "1\n1\n");
}

#[test]
fn vectors_and_memrefs_print_as_under_mlirs_runner() {
    let daemon = daemon_with(
        r#"func.func private @printMemrefF32(memref<*xf32>)
        func.func private @verifyMemRefF32(memref<*xf32>, memref<*xf32>) -> i64 attributes {llvm.emit_c_interface}
        memref.global "private" @table : memref<2x3xf32> = dense<[[1.0, 2.5, 3.0], [4.0, 2.5, 1.0e9]]>
        func.func @main() -> i64 {
          %halves = arith.constant dense<[0.5, -2.0]> : vector<2xf16>
          vector.print %halves : vector<2xf16>
          %table = memref.get_global @table : memref<2x3xf32>
          %left = memref.subview %table[0, 0] [2, 2] [1, 1] : memref<2x3xf32> to memref<2x2xf32, strided<[3, 1]>>
          %right = memref.subview %table[0, 1] [2, 2] [1, 1] : memref<2x3xf32> to memref<2x2xf32, strided<[3, 1], offset: 1>>
          %a = memref.cast %left : memref<2x2xf32, strided<[3, 1]>> to memref<*xf32>
          %b = memref.cast %right : memref<2x2xf32, strided<[3, 1], offset: 1>> to memref<*xf32>
          call @printMemrefF32(%b) : (memref<*xf32>) -> ()
          vector.print str "different: "
          %count = call @verifyMemRefF32(%a, %b) : (memref<*xf32>, memref<*xf32>) -> i64
          return %count : i64
        }"#,
    );
    for bits in [64, 32] {
        let text = kiln(&daemon, &format!("run k.mlir -t cpu --index-bits {bits}")).ok().text();
        let (before, after) = (text.split_once("0x").unwrap().0, text.split_once(" rank").unwrap().1);
        assert_eq!(before, "( 0.5, -2 )\nUnranked Memref base@ = ");
        assert_eq!(
            after,
            " = 2 offset = 1 sizes = [2, 2] strides = [3, 1] data = \n[[2.5,   3], \n [2.5,   1e+09]]\ndifferent: 4\n"
        );
    }
}

#[test]
fn a_library_supplies_missing_symbols_and_overrides_the_runtime() {
    let daemon = daemon_with(
        "func.func private @left() -> i64
         func.func private @right() -> i64
         func.func @main() -> i64 {
           %left = call @left() : () -> i64
           vector.print %left : i64
           %right = call @right() : () -> i64
           return %right : i64
         }",
    );
    daemon.write(
        "mine.c",
        "#include <math.h>
         #include <stdio.h>
         volatile double cube = 64;
         long left(void) { return lround(cbrt(cube)); }
         long right(void) { return 5; }
         void printI64(long value) { printf(\"<%ld>\", value); }",
    );
    cc(&daemon, "-shared -fPIC mine.c -o mine.so");
    kiln(&daemon, "run k.mlir -t cpu").fails(1, "symbols that nothing defines: left, right\n");
    kiln(&daemon, "run k.mlir -t cpu --library mine.c").fails(2, "cannot load the library mine.c");
    assert_eq!(kiln(&daemon, "run k.mlir -t cpu --library mine.so").ok().text(), "<4>\n5\n");
}
