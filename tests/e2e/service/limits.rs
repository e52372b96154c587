//! Input that is past a limit, or made to hurt: each gets its own error, and others are served.

use crate::modules;
use kiln_tests::{Daemon, Run, Sandbox, wait_until};

/// The assembler repeats nothing, in constant memory, for some years.
const NEVER_ENDS: &str = r#"func.func @f() {
  llvm.inline_asm has_side_effects ".rept 100000000000000000\0A.endr", "" : () -> ()
  return
}
"#;

fn assert_serves_others(daemon: &Daemon, number: u32) {
    daemon.write("other.mlir", modules::add(number));
    let outcomes = [(); 2].map(|()| daemon.compile("other.mlir", "cpu", "other.o", &[]).ok().outcome());
    assert_eq!(outcomes, ["compiled", "hit"]);
}

#[test]
fn a_hundred_thousand_nested_regions_are_refused_at_their_line() {
    let daemon = Daemon::with_flags(&["--workers", "2"]);
    let nest = |depth| {
        let (open, close) = ("scf.execute_region {\n".repeat(depth), "scf.yield }\n".repeat(depth));
        format!("func.func @f() {{\n{open}{close}return }}\n")
    };
    daemon.write("deep.mlir", nest(100_000));
    let deep = Run::spawn(&mut daemon.compile_command("deep.mlir", "cpu", "k.o", &[]));
    assert_serves_others(&daemon, 1);
    Run::finish(deep).fails(1, "deep.mlir:1001:").fails(1, "nest more than 1000 deep");
    daemon.write("fine.mlir", nest(100));
    daemon.compile("fine.mlir", "cpu", "k.o", &[]).ok();
    assert_eq!(daemon.stat("crashes"), 0);
}

#[test]
fn text_that_would_take_a_parser_hours_is_refused_at_its_line() {
    let daemon = Daemon::with_flags(&["--job-timeout", "30"]);
    let many = |piece: &str| piece.repeat(100_000);
    let lines =
        |count, line: fn(usize) -> String| (0..count).map(|number| line(number) + "\n").collect::<String>();
    for (text, words) in [
        (format!("!t = {}i8{}", many("tuple<"), many(">")), "k:1:6011: error: brackets nest"),
        (format!("@g = external global {}i8{}", many("<1 x "), many(">")), "k:1:5022: error: brackets nest"),
        (format!("#m = affine_map<(i) -> ({}i)>", many("-")), "more than 1000 terms"),
        (format!("!t = tensor<{}f32>", many("1x")), "more than 1000 terms"),
        (format!("%a = arith.constant 0.{} : f32", many("9")), "k:1:21: error: this number"),
        (lines(64, |n| format!("!t{} = tuple<!t{n}, !t{n}>", n + 1)), "aliases expand"),
        (lines(100_000, |n| format!("%t{n} = type {{ %t{} }}", n + 1)), "k:1:1: error: this is defined"),
    ] {
        daemon.write("k", text);
        daemon.compile("k", "cpu", "k.o", &[]).fails(1, words);
    }
    assert_eq!(daemon.stat("crashes"), 0);
}

#[test]
fn bytecode_is_held_to_the_limit_on_nesting_too() {
    let daemon = Daemon::start();
    daemon.write("deep.mlir", format!("{}{}", "module {\n".repeat(1100), "}".repeat(1100)));
    let convert =
        "ulimit -s 65536; mlir-opt-22 --mlir-disable-threading deep.mlir --emit-bytecode -o deep.mlirbc";
    Run::of(daemon.program("sh").args(["-c", convert])).ok();
    daemon.compile("deep.mlirbc", "cpu", "k.o", &[]).fails(1, "regions nest more than 1000 deep");
}

#[test]
fn a_compile_that_never_ends_is_stopped_while_others_are_served() {
    let daemon = Daemon::with_flags(&["--workers", "2", "--job-timeout", "8"]);
    daemon.write("k.mlir", NEVER_ENDS);
    let endless = Run::spawn(&mut daemon.compile_command("k.mlir", "cpu", "k.o", &[]));
    wait_until("it is being lowered", || daemon.stat("compiles") == 1);
    assert_serves_others(&daemon, 1);
    Run::finish(endless).fails(3, "time limit of 8 s while lowering the module").fails(3, "--job-timeout");
    assert_eq!((daemon.stat("entries"), daemon.stat("busy_workers")), (1, 0));
    assert_serves_others(&daemon, 2);
}

#[test]
fn corrupt_bytecode_gets_an_error_that_says_so_while_others_are_served() {
    let daemon = Daemon::with_flags(&["--workers", "2", "--job-memory", "1GiB"]);
    daemon.write("k.mlir", modules::KERNEL);
    let bytecode = Run::of(daemon.program("mlir-opt-22").args(["k.mlir", "--emit-bytecode"])).ok().stdout;
    let mut refused = 0;
    for (number, at) in (0..).zip((8..bytecode.len()).step_by(bytecode.len() / 8)) {
        daemon.write("cut.mlirbc", &bytecode[..at]);
        daemon.write("flipped.mlirbc", [&bytecode[..at], &[!bytecode[at]], &bytecode[at + 1..]].concat());
        let [cut, flipped] = ["cut.mlirbc", "flipped.mlirbc"]
            .map(|input| Run::spawn(&mut daemon.compile_command(input, "cpu", &format!("{input}.o"), &[])));
        assert_serves_others(&daemon, number);
        Run::finish(cut).fails(1, "the bytecode is damaged");
        // A byte of a name or a location may change, and leave a valid module.
        let flipped = Run::finish(flipped);
        let is_clear = flipped.status == 1 && flipped.stderr.contains("error")
            || flipped.status == 3 && flipped.stderr.contains("while reading the module");
        assert!(flipped.status == 0 || is_clear, "byte {at}: {}", flipped.stderr);
        refused += usize::from(is_clear);
    }
    assert!(refused >= 3, "only {refused} were refused");
}

#[test]
fn an_artifact_past_its_limit_is_neither_made_nor_downloaded_nor_imported() {
    let (sandbox, limit) = (Sandbox::new(), ["--max-artifact", "100KiB"]);
    std::fs::create_dir(sandbox.path("shared")).unwrap();
    let store = format!("file://{}", sandbox.path("shared").display());
    let generous = Daemon::with_flags(&["--shared-store", &store]);
    // It compresses to almost nothing.
    let module = generous.write("k.mlir", "memref.global constant @ones : memref<100000xi32> = dense<1>\n");
    let key = generous.compile(&module, "cpu", "k.o", &[]).ok().key();
    let bundle = generous.path("bundle").display().to_string();
    generous.kiln(["export", &bundle]).ok();

    let strict = Daemon::with_flags(&[&limit[..], &["--shared-store", &store]].concat());
    strict.compile(&module, "cpu", "k.o", &[]).fails(1, "limit of 100.0 KiB (kilnd --max-artifact)");
    strict.kiln(["fetch", &key, "-o", "k.o"]).fails(1, "no artifact has the key");
    strict.kiln(["import", &bundle]).fails(1, "limit of 100.0 KiB (kilnd --max-artifact)");
    assert_eq!((strict.stat("entries"), strict.stat("shared_downloads")), (0, 0));
    assert_serves_others(&strict, 1);
}
