//! What hits and what misses.

use crate::{contains, modules};
use kiln_tests::{Daemon, Run};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use std::{cell::RefCell, collections::HashMap};

pub fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(2);
    TestRunner::new(Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 16,
        ..Config::default()
    })
}

/// `%a`, `%b` and so on are the names that [`Spelling`] replaces.
fn loops(scale: u32) -> String {
    format!(
        "func.func @scale(%a: memref<?xf32>, %b: memref<?xf32>) {{
  %c = arith.constant 0 : index
  %d = memref.dim %a, %c : memref<?xf32>
  %e = arith.constant {scale}.0 : f32
  affine.for %f = 0 to %d {{
    %g = affine.load %a[%f] : memref<?xf32>
    %h = arith.mulf %g, %e : f32
    %i = arith.addf %h, %g : f32
    %j = arith.mulf %i, %g : f32
    affine.store %j, %b[%f] : memref<?xf32>
  }}
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%b : memref<?xf32>)
  return
}}
"
    )
}

/// A way to write a module that does not change its meaning.
#[derive(Debug, Clone)]
struct Spelling {
    comment: String,
    value_prefix: String,
    line_end: &'static str,
    file_name: String,
    /// Flags for a pass-less trip through mlir-opt, if any.
    reprint: Option<&'static str>,
}

fn spellings() -> impl Strategy<Value = Spelling> {
    let reprints = [
        None,
        None,
        Some("--emit-bytecode"),
        Some("--mlir-print-op-generic"),
        Some("--mlir-print-debuginfo"),
    ];
    (
        "[ -~é]{0,20}",
        "[a-z_]{1,6}",
        select(&["\n", "\r\n", "\n\n\t"][..]),
        "[a-z é]{1,8}\\.(mlir|ll|txt)",
        select(reprints.to_vec()),
    )
        .prop_map(|(comment, value_prefix, line_end, file_name, reprint)| Spelling {
            comment,
            value_prefix,
            line_end,
            file_name,
            reprint,
        })
}

fn mlir_opt(daemon: &Daemon, flags: &[&str], source: &[u8]) -> Vec<u8> {
    Run::with_stdin(daemon.program("mlir-opt-22").args(flags), source).ok().stdout
}

impl Spelling {
    fn write(&self, daemon: &Daemon, source: &str) -> &str {
        let renamed = source.replace('%', &format!("%{}", self.value_prefix));
        let text = renamed.replace('\n', &format!(" // {}{}", self.comment, self.line_end)).into_bytes();
        daemon.write(
            &self.file_name,
            self.reprint.map_or(text.clone(), |flag| mlir_opt(daemon, &[flag], &text)),
        );
        &self.file_name
    }
}

#[test]
fn bytecode_with_an_aligned_resource_hits_the_entry_of_its_text() {
    let daemon = Daemon::start();
    let write = |alignment: u32| {
        let text = format!(
            r#"memref.global constant @w : memref<2xi32> = dense_resource<w>
               {{-# dialect_resources: {{ builtin: {{ w: "0x{:08x}0100000002000000" }} }} #-}}"#,
            alignment.swap_bytes()
        );
        daemon.write("k.mlir", &text);
        daemon.write("k.mlirbc", mlir_opt(&daemon, &["--emit-bytecode"], text.as_bytes()));
    };
    for alignment in [4, 64, 4096, 1 << 16] {
        write(alignment);
        let keys = ["k.mlir", "k.mlirbc"].map(|name| daemon.compile(name, "cpu", "k.o", &[]).ok().key());
        assert_eq!(keys[0], keys[1], "{alignment}");
    }
    write(1 << 17);
    daemon.compile("k.mlirbc", "cpu", "k.o", &[]).fails(1, "aligned to more than 64 KiB");
}

#[test]
fn every_spelling_of_a_module_hits_after_a_restart_with_the_same_bytes() {
    let mut daemon = Daemon::start();
    daemon.write("first.mlir", loops(3));
    let first = daemon.compile("first.mlir", "cpu", "first.o", &[]).ok();
    daemon.restart();
    let property = |spelling: Spelling| {
        let again = daemon.compile(spelling.write(&daemon, &loops(3)), "cpu", "again.o", &[]).ok();
        prop_assert_eq!((again.outcome(), again.key()), ("hit".into(), first.key()));
        prop_assert!(daemon.read("again.o") == daemon.read("first.o"));
        Ok(())
    };
    runner(32).run(&spellings(), property).unwrap();
    assert_eq!(daemon.stat("compiles"), 0);
}

#[test]
fn every_spelling_of_a_module_out_of_passes_shares_a_key() {
    let daemon = Daemon::start();
    let passes = [
        "--lower-affine",
        "--convert-linalg-to-loops",
        "--cse",
        "--canonicalize",
        "--loop-invariant-code-motion",
    ];
    let pipelines = (proptest::sample::subsequence(passes.to_vec(), 1..=4).prop_shuffle(), any::<bool>());
    let property = |((mut flags, to_the_end), spelling): ((Vec<&str>, bool), Spelling)| {
        if to_the_end {
            flags.extend([
                "--convert-linalg-to-loops",
                "--lower-affine",
                "--convert-scf-to-cf",
                "--convert-to-llvm",
            ]);
            flags.push("--reconcile-unrealized-casts");
        }
        let source = String::from_utf8(mlir_opt(&daemon, &flags, loops(3).as_bytes())).unwrap();
        daemon.write("k.mlir", &source);
        flags.push("--emit-bytecode");
        daemon.write("k.mlirbc", mlir_opt(&daemon, &flags, loops(3).as_bytes()));
        let text = daemon.compile("k.mlir", "cpu", "k.o", &["-O0"]).ok();
        let bytecode = daemon.compile("k.mlirbc", "cpu", "k.o", &["-O0"]).ok();
        prop_assert_eq!((bytecode.outcome(), bytecode.key()), ("hit".into(), text.key()));
        let respelt = daemon.compile(spelling.write(&daemon, &source), "cpu", "k.o", &["-O0"]).ok();
        prop_assert_eq!((respelt.outcome(), respelt.key()), ("hit".into(), text.key()));
        Ok(())
    };
    runner(10).run(&(pipelines, spellings()), property).unwrap();
}

#[test]
fn a_request_hits_exactly_when_its_constant_option_and_features_were_seen() {
    let daemon = Daemon::start();
    let flags = ["-O3", "-O1", "--c-interface", "--index-bits=32"];
    let meanings = (1..3u32, select(flags.to_vec()), select(&["cpu:x86-64", "cpu:x86-64,+avx2"][..]));
    let seen = RefCell::new(HashMap::new());
    let property = |(meaning, spelling): ((u32, &'static str, &'static str), Spelling)| {
        let (constant, flag, target) = meaning;
        let run = daemon.compile(spelling.write(&daemon, &loops(constant)), target, "k.o", &[flag]).ok();
        let mut seen = seen.borrow_mut();
        let twins = seen.values().filter(|key| **key == run.key()).count();
        match seen.insert(meaning, run.key()) {
            Some(key) => prop_assert_eq!((run.outcome(), run.key(), twins), ("hit".into(), key, 1)),
            None => prop_assert_eq!((run.outcome(), twins), ("compiled".into(), 0)),
        }
        Ok(())
    };
    runner(32).run(&(meanings, spellings()), property).unwrap();
    assert!((8..32).contains(&seen.borrow().len()), "the cases should have both hits and misses");
}

#[test]
fn each_flag_reaches_the_key_and_its_default_does_not() {
    let daemon = Daemon::start();
    daemon.write("k.mlir", modules::add(1));
    daemon.write(
        "gpu.mlir",
        modules::KERNEL.replace("attributes {known_block_size = array<i32: 64, 1, 1>}", ""),
    );
    let outcome = |input, target, flags: &str| {
        daemon.compile(input, target, "out", &flags.split_whitespace().collect::<Vec<_>>()).ok().outcome()
    };
    for flags in [
        "",
        "-O 2",
        "-g",
        "--allocator aligned_alloc",
        "--index-width 32",
        "--allow-function-features",
        "--emit asm",
    ] {
        assert_eq!(outcome("k.mlir", "cpu", flags), "compiled", "{flags}");
    }
    assert_eq!(
        outcome("k.mlir", "LLVM", "-O0 -O3 --allocator malloc --index-bits 64 --emit obj --abi kiln"),
        "hit"
    );
    for flags in ["", "--abi memref", "--workgroup-size 32"] {
        assert_eq!(outcome("gpu.mlir", "sm_80", flags), "compiled", "{flags}");
    }
    assert_eq!(outcome("gpu.mlir", "cuda:sm_80", "--workgroup-size 32,1,1"), "hit");
}

#[test]
fn every_family_hits_after_a_restart_with_no_worker_and_equals_a_fresh_compile() {
    let (mut daemon, fresh) = (Daemon::start(), Daemon::start());
    let input = daemon.write("k.mlir", modules::KERNEL);
    let targets = ["cpu:native", "nvvm:sm_80", "rocdl:gfx942", "spirv"];
    for target in targets {
        assert_eq!(daemon.compile(&input, target, "out", &[]).ok().outcome(), "compiled");
    }
    daemon.restart();
    for target in targets {
        let (hit, compiled) =
            (daemon.compile(&input, target, "out", &[]).ok(), fresh.compile(&input, target, "out", &[]).ok());
        assert_eq!((hit.outcome(), hit.key()), ("hit".into(), compiled.key()));
        assert!(daemon.read("out") == fresh.read("out"), "{target}");
    }
    assert_eq!(["hits", "compiles", "workers"].map(|name| daemon.stat(name)), [4, 0, 0]);
    assert_eq!(daemon.log().matches("took the toolchain's fingerprints").count(), 1);
}

#[test]
fn locations_are_in_both_key_and_output_or_in_neither() {
    let daemon = Daemon::start();
    let source = "func.func @f(%ok: i1) {\n  cf.assert %ok, \"not ok\"\n  return\n}\n";
    daemon.write("alice.mlir", source);
    daemon.write("bob.mlir", source);
    let compile =
        |input, flags| (daemon.compile(input, "cpu", "k.o", flags).ok().outcome(), daemon.read("k.o"));

    assert!(!contains(&compile("alice.mlir", &[]).1, b"alice"));
    assert_eq!(compile("bob.mlir", &[]).0, "hit");
    assert!(contains(&compile("alice.mlir", &["-g"]).1, b"alice.mlir"));
    let (outcome, object) = compile("bob.mlir", &["-g"]);
    assert!(outcome == "compiled" && contains(&object, b"bob.mlir") && !contains(&object, b"alice"));
    daemon.write("bob.mlir", format!("\n{source}"));
    assert_eq!([compile("bob.mlir", &["-g"]).0, compile("bob.mlir", &[]).0], ["compiled", "hit"]);
}
