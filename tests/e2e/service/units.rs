//! Large modules are lowered in units. What the linked code does is tested in `tests/lowering/units/`.

use crate::store::files;
use kiln_tests::{Daemon, Run, binary, modules, wait_until};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};
use std::{fs, path::PathBuf};

fn compile(daemon: &Daemon, source: &[String], target: &str, flags: &[&str]) -> Value {
    daemon.write("k.mlir", source.concat());
    daemon.compile("k.mlir", target, "k.out", flags).ok().json()
}

fn stored_units(daemon: &Daemon) -> Vec<PathBuf> {
    let mut units = files(&daemon.path("cache/store/entries"));
    units.retain(|path| path.to_string_lossy().contains(".unit."));
    units.sort();
    units
}

#[test]
fn an_edit_compiles_one_unit_with_one_worker_and_explain_names_it() {
    let (daemon, mut source) = (Daemon::with_flags(&["--workers", "1"]), modules::functions(40));
    let cold = compile(&daemon, &source, "cpu", &[]);
    let units = cold["units"].as_u64().unwrap();
    assert!(units >= 6 && cold["units_compiled"] == units, "{cold}");
    let hit = compile(&daemon, &source, "cpu", &[]);
    assert_eq!(
        [&hit["outcome"], &hit["units"], &hit["units_compiled"]],
        [&json!("hit"), &json!(units), &json!(0)]
    );

    source[7] = modules::looping("f7", 700, None);
    let edited = compile(&daemon, &source, "cpu", &[]);
    assert_eq!([&edited["outcome"], &edited["units_compiled"]], [&json!("compiled"), &json!(1)]);
    assert_eq!(["compiles", "units_compiled", "entries"].map(|name| daemon.stat(name)), [2, units + 1, 2]);
    assert_eq!(compile(&daemon, &source, "cpu", &["--emit", "so"])["units_compiled"], 0);

    (source[3], source[9]) = (modules::looping("f3", 300, None), modules::looping("new", 9, None));
    daemon.write("k.mlir", source.concat());
    let answer = daemon.kiln(["explain", "k.mlir", "-t", "cpu", "--json"]).ok().json();
    let told = ["nearest", "changed", "added", "removed"].map(|field| answer[field].clone());
    assert_eq!(told, [edited["key"].clone(), json!(["f3"]), json!(["new"]), json!(["f9"])]);
    assert!(
        daemon.kiln(["explain", "k.mlir", "-t", "cpu"]).ok().text().contains("differs\n    changed: f3\n")
    );
}

#[test]
fn a_small_module_is_one_unit_and_stores_none() {
    let daemon = Daemon::start();
    let line = compile(&daemon, &modules::functions(3), "cpu", &[]);
    assert_eq!([&line["units"], &line["units_compiled"]], [1, 1]);
    assert_eq!((daemon.stat("units_compiled"), stored_units(&daemon).len()), (1, 0));
}

#[test]
fn evicting_an_artifact_takes_its_units_and_a_bundle_has_none() {
    let (daemon, source) = (Daemon::start(), modules::functions(20));
    let first = compile(&daemon, &source, "cpu", &[]);
    daemon.kiln(["export", "all.kiln"]).ok();
    assert!(daemon.read("all.kiln").starts_with(b"kiln bundle 1\n"));
    assert_eq!(daemon.kiln(["verify", "--json"]).ok().json()["dropped"], 0);
    daemon.kiln(["evict", first["key"].as_str().unwrap()]).ok();
    assert_eq!(compile(&daemon, &source, "cpu", &[]), first);
}

#[test]
fn the_first_error_is_at_its_line_in_each_file_and_the_other_units_are_kept() {
    let (daemon, good) = (Daemon::start(), modules::functions(40));
    let mut bad = good.clone();
    for index in [11, 30] {
        bad[index] = bad[index].replace("  return", "  amdgpu.lds_barrier\n  return");
    }
    for above in ["", "// two more\n// lines\n"] {
        let text = format!("{above}{}", bad.concat());
        let line = text.lines().position(|line| line.contains("amdgpu")).unwrap() + 1;
        daemon.write("bad.mlir", text);
        let run = daemon
            .compile("bad.mlir", "cpu", "k.o", &[])
            .fails(1, &format!("bad.mlir:{line}:3: error: `amdgpu"));
        assert_eq!(run.stderr.matches("error").count(), 1);
    }
    assert!(compile(&daemon, &good, "cpu", &[])["units_compiled"].as_u64() <= Some(2));
}

#[test]
fn a_stored_units_warning_is_at_its_line_in_another_module() {
    let daemon = Daemon::start();
    let warns =
        "func.func @wide() -> index {\n  %0 = arith.constant 5000000000 : index\n  return %0 : index\n}\n";
    let mut source = modules::functions(20);
    for (place, compiles) in [(20, true), (3, false)] {
        source.insert(place, warns.into());
        daemon.write("k.mlir", source.concat());
        let line = source[..place].concat().lines().count() + 2;
        let run = daemon.compile("k.mlir", "cpu", "k.o", &["--index-bits", "32"]).ok();
        assert!(run.stderr.starts_with(&format!("k.mlir:{line}:")), "{}", run.stderr);
        assert_eq!(run.json()["units_compiled"] != 0, compiles);
        source.remove(place);
    }
}

#[test]
fn a_small_request_passes_a_module_of_many_units_whose_progress_a_terminal_shows() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    daemon.write("large.mlir", modules::functions(400).concat());
    daemon.write("small.mlir", modules::add(1));
    let command = format!("'{}' compile large.mlir -t cpu -o large.o", binary("kiln").display());
    let mut script = daemon.program("script");
    let large = Run::spawn(script.env("KILN_SERVER", daemon.address()).env("TERM", "xterm").args([
        "-qec",
        &command,
        "/dev/null",
    ]));
    wait_until("units are being lowered", || daemon.stat("units_compiled") > 0);
    daemon.compile("small.mlir", "cpu", "small.o", &[]).ok();
    let by_then = daemon.stat("units_compiled");
    let (shown, units) = (Run::finish(large).ok().text(), daemon.stat("units_compiled") - 1);
    assert!(by_then < units / 2, "{by_then} of {units}");
    assert!(
        shown.contains(&format!("/{units} units")) && shown.contains(&format!("{units} of {units} units")),
        "{shown}"
    );
}

#[test]
fn the_time_limit_holds_for_all_units_together_and_each_try_gets_further() {
    let (unlimited, source) = (Daemon::with_flags(&["--workers", "1"]), modules::functions(800));
    compile(&unlimited, &source, "cpu", &["--manifest", "k.json"]);
    let manifest: Value = serde_json::from_slice(&unlimited.read("k.json")).unwrap();
    // On any machine that is far more than one job takes, and far less than all do.
    let limit = (manifest["compile_seconds"].as_f64().unwrap() / 3.0).to_string();

    let daemon = Daemon::with_flags(&["--workers", "1", "--job-timeout", &limit]);
    daemon.write("k.mlir", source.concat());
    let shown = daemon.compile("k.mlir", "cpu", "k.o", &["--timings"]).fails(3, "time limit of");
    assert!(
        shown.stderr.contains("llvm-codegen") && !shown.stderr.contains("did not fail"),
        "{}",
        shown.stderr
    );
    let first = stored_units(&daemon).len();
    daemon.compile("k.mlir", "cpu", "k.o", &[]);
    assert!(0 < first && first < stored_units(&daemon).len());
}

#[derive(Debug, Clone)]
enum Change {
    Edit(Index, Option<Index>),
    Insert(Index),
    Delete(Index),
    Swap(Index, Index),
    LoseUnit(Index),
    DamageUnit(Index),
}

/// Its number, its constant, and the number of a function that it calls while that exists.
type Function = (u32, u32, Option<u32>);

fn source(functions: &[Function], target: &str) -> Vec<String> {
    let spell = |&(number, constant, callee): &Function| {
        // Every third is a helper, which calls nothing.
        let callee = callee.filter(|&callee| {
            callee % 3 == 0 && number % 3 != 0 && functions.iter().any(|other| other.0 == callee)
        });
        let text = modules::looping(
            &format!("f{number}"),
            constant,
            callee.map(|callee| format!("f{callee}")).as_deref(),
        );
        match (number % 3, target) {
            (0, _) => text.replace("func.func", "func.func private"),
            (_, "cpu") => text,
            _ => text
                .replace("func.func", "gpu.func")
                .replacen(") {", ") kernel {", 1)
                .replace("return", "gpu.return"),
        }
    };
    let all = Vec::from_iter(functions.iter().map(spell));
    if target == "cpu" { all } else { vec![format!("gpu.module @m {{\n{}}}", all.concat())] }
}

fn change() -> impl Strategy<Value = Change> {
    let index = any::<Index>;
    prop_oneof![
        (index(), any::<Option<Index>>()).prop_map(|(at, callee)| Change::Edit(at, callee)),
        index().prop_map(Change::Insert),
        index().prop_map(Change::Delete),
        (index(), index()).prop_map(|(one, other)| Change::Swap(one, other)),
        index().prop_map(Change::LoseUnit),
        index().prop_map(Change::DamageUnit),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3, max_shrink_iters: 8, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

    #[test]
    fn after_any_changes_the_artifact_is_that_of_a_fresh_daemon(workers in 1..4u32, rounds in vec(vec(change(), 1..5), 3)) {
        for target in ["cpu", "nvvm:sm_80", "rocdl:gfx942", "spirv"] {
            let daemon = Daemon::with_flags(&["--workers", &workers.to_string(), "--memory-cache", "0"]);
            let mut functions = Vec::<Function>::from_iter((0..18).map(|number| (number, number, Some(number / 2 / 3 * 3))));
            compile(&daemon, &source(&functions, target), target, &[]);
            let mut fresh_number = 100;
            for round in &rounds {
                for change in round {
                    let (count, units) = (functions.len(), stored_units(&daemon));
                    fresh_number += 1;
                    match change {
                        Change::Edit(at, callee) => {
                            let callee = callee.map(|callee| callee.get(&functions).0);
                            functions[at.index(count)] = (at.get(&functions).0, fresh_number, callee);
                        }
                        Change::Insert(at) => functions.insert(at.index(count), (fresh_number, 1, Some(0))),
                        Change::Delete(at) => _ = functions.remove(at.index(count)),
                        Change::Swap(one, other) => functions.swap(one.index(count), other.index(count)),
                        Change::LoseUnit(which) if !units.is_empty() => fs::remove_file(which.get(&units)).unwrap(),
                        Change::DamageUnit(which) if !units.is_empty() => {
                            let mut bytes = fs::read(which.get(&units)).unwrap();
                            *which.get_mut(&mut bytes) ^= 1;
                            fs::write(which.get(&units), bytes).unwrap();
                        }
                        _ => {}
                    }
                }
                compile(&daemon, &source(&functions, target), target, &[]);
            }
            let (last, fresh) = (compile(&daemon, &source(&functions, target), target, &["--check"]), Daemon::start());
            prop_assert!(last["units"].as_u64() > Some(1));
            prop_assert_eq!(&compile(&fresh, &source(&functions, target), target, &[])["digest"], &last["digest"]);
        }
    }
}
