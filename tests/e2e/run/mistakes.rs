//! Wrong arguments and faulty kernels end in a clear message, and save nothing.

use crate::{SAXPY, daemon_with, kernel, kiln, npy};
use kiln_tests::Sandbox;

#[test]
fn a_wrong_argument_is_named() {
    let daemon = daemon_with(kernel("%s: i8, %m: memref<?x2xf32>", ""));
    npy::write(&daemon, "good.npy", &[1, 2], &[0f32; 2]);
    npy::write(&daemon, "double.npy", &[1, 2], &[0f64; 2]);
    npy::write(&daemon, "flat.npy", &[2], &[0f32; 2]);
    npy::write(&daemon, "wide.npy", &[1, 3], &[0f32; 3]);
    daemon.write("cut.npy", npy::file("<f4", false, &[4, 2], &[0; 31]));
    daemon.write("huge.npy", npy::file("<f4", false, &[1 << 62, 1 << 62], &[]));
    daemon.write("text.npy", npy::file("<U1", false, &[1, 2], &[0; 8]));
    daemon.write("table.csv", "1,2\n");
    let run = |flags: &str| kiln(&daemon, &format!("run k.mlir -t cpu --save out {flags}"));
    for (given, words) in [
        ("double.npy", "the array is float64, and f32 takes float32"),
        ("flat.npy", "the array has the shape (2,), and it must be (?, 2)"),
        ("wide.npy", "the array has the shape (1, 3), and it must be (?, 2)"),
        ("cut.npy", "its header promises 32 bytes of data, and it holds 31"),
        ("huge.npy", "its shape (4611686018427387904, 4611686018427387904) is too large"),
        ("text.npy", "its dtype '<U1' is not a number's"),
        ("table.csv", "not a .npy file"),
        ("absent.npy", "cannot read it: No such file"),
        ("3", "it takes a .npy file, not a number"),
    ] {
        let message = format!("argument 1 ({given}) of `k`, memref<?x2xf32>: {words}");
        run(&format!("--arg 1 --arg {given}")).fails(2, &message);
    }
    for (flags, words) in [
        ("--arg 1", "`k` takes 2 --arg, and got 1\n  0: i8\n  1: memref<?x2xf32>"),
        ("--arg good.npy --arg good.npy", "argument 0 (good.npy) of `k`, i8: \"good.npy\" is not an integer"),
        ("--arg 256 --arg good.npy", "256 does not fit in 8 bits"),
        ("--arg 1 --arg good.npy --constant 1", "--constant is for HAL kernels"),
        ("--arg 1 --arg good.npy --device 0", "--device chooses a GPU"),
        ("--arg 1 --arg good.npy --workgroup-memory 8", "no dynamic workgroup memory"),
        ("--arg 1 --arg good.npy --grid 4294967295,4294967295,9", "the grid is too large"),
        ("--grid 1,0", "each from 1"),
        ("--grid 1,1,1,1", "X,Y,Z"),
        ("--save good.npy/out", "good.npy is not a folder"),
        ("--emit obj", "obj cannot be launched"),
    ] {
        run(flags).fails(2, words);
    }
    assert!(!daemon.path("out").exists());
}

#[test]
fn the_entry_point_must_be_clear() {
    let daemon = daemon_with(
        "func.func @first() { return }
         func.func @takes(%n: i32) { return }
         func.func @host() {
           %c1 = arith.constant 1 : index
           gpu.launch blocks(%x, %y, %z) in (%a = %c1, %b = %c1, %c = %c1)
                      threads(%i, %j, %k) in (%d = %c1, %e = %c1, %f = %c1) {
             gpu.printf \"launched\\n\"
             gpu.terminator
           }
           return
         }",
    );
    let run = |flags: &str| kiln(&daemon, &format!("run k.mlir -t cpu {flags}"));
    run("").fails(2, "choose what to run with --entry\n  the entry points are: host_kernel, first\n");
    run("--entry frist").fails(2, "did you mean `first`");
    assert_eq!(run("--entry host").ok().text(), "launched\n");
    run("--entry takes").fails(2, "`takes` takes 1 argument, and got 0");
    run("--entry first --arg 1").fails(2, "takes no --arg");
    assert_eq!(run("--entry host_kernel").ok().text(), "launched\n");
}

#[test]
fn a_module_that_does_not_compile_is_shown_at_its_line() {
    let daemon = daemon_with("func.func @f() {\n  return %nothing : i32\n}");
    kiln(&daemon, "run k.mlir -t cpu").fails(1, "k.mlir:2:10: error");
}

#[test]
fn a_target_that_cannot_run_here_needs_no_daemon_to_be_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("k.mlir", SAXPY);
    kiln(&sandbox, "run k.mlir -t gfx942").fails(2, "cannot launch rocdl code");
    let foreign = if cfg!(target_arch = "aarch64") { "x86_64" } else { "aarch64" };
    kiln(&sandbox, &format!("run k.mlir -t cpu:{foreign}")).fails(2, "cannot run on this machine");
    assert!(!sandbox.path("own").exists());
}

#[test]
fn a_kernel_that_strays_from_a_buffer_is_caught() {
    let daemon = daemon_with(kernel(
        "%other: memref<?xf32>, %at: index, %m: memref<?xf32>",
        "%one = arith.constant 1.0 : f32
         memref.store %one, %m[%at] : memref<?xf32>",
    ));
    npy::write(&daemon, "m.npy", &[5], &[0f32; 5]);
    daemon.write("out/2.npy", "earlier");
    for (at, words) in [
        (5, "`k` wrote outside argument 2 (m.npy)"),
        (-1, "`k` wrote outside argument 2 (m.npy)"),
        (16, "`k` crashed: it reached outside argument 2 (m.npy)"),
        (-100_000, "`k` crashed: it reached outside argument 2 (m.npy)"),
        (1i64 << 60, "`k` crashed: it used an invalid address"),
    ] {
        let line = format!("run k.mlir -t cpu --grid 64 --arg m.npy --arg {at} --arg m.npy --save out");
        assert_eq!(kiln(&daemon, &line).fails(1, words).stderr.lines().count(), 1);
    }
    assert_eq!((daemon.read("out/2.npy"), daemon.path("out/0.npy").exists()), (b"earlier".into(), false));
}

#[test]
fn a_crash_is_explained_and_keeps_what_was_printed() {
    let daemon = daemon_with(
        r#"func.func @asserts() {
          %no = arith.constant false
          cf.assert %no, "it cannot be"
          return
        }
        func.func @traps() {
          vector.print str "before\n"
          "llvm.intr.trap"() : () -> ()
          return
        }
        func.func @recurses() {
          func.call @recurses() : () -> ()
          vector.print str "never\n"
          return
        }"#,
    );
    let run = |entry: &str| kiln(&daemon, &format!("run k.mlir -t cpu -O0 --entry {entry}"));
    assert!(run("asserts").fails(1, "`asserts` aborted").text().contains("it cannot be"));
    assert_eq!(run("traps").fails(1, "`traps` crashed: it reached a trap").text(), "before\n");
    run("recurses").fails(1, "ran out of stack");
}

#[test]
fn timeout_ends_code_that_never_does() {
    let daemon = daemon_with("func.func @spins() {\ncf.br ^again\n^again:\ncf.br ^again\n}");
    kiln(&daemon, "compile k.mlir -t cpu -O0 -o k.so --manifest k.json").ok();
    kiln(&daemon, "run k.so --manifest k.json --timeout 0.5").fails(3, "gave up");
}
