use crate::{compile, hold_ptxas, monitored, monitored_in, wait_for_ptxas};
use kiln_tests::{Daemon, Run, Sandbox, installed, modules, wait_until};
use serde_json::{Value, json};
use std::fs;

/// Compiles, which must miss, and gives the reason that the page has for it.
#[track_caller]
fn miss(daemon: &Daemon, module: &str, target: &str, flags: &[&str]) -> (String, Value) {
    let run = compile(daemon, module, target, flags).ok();
    let latest = &daemon.status()["compiles"][0];
    assert_eq!((run.outcome().as_str(), &latest["result"]["key"]), ("compiled", &run.key().into()));
    (run.key(), latest["reason"].clone())
}

fn changed(nearest: &str, [field, name, earlier, now]: [&str; 4]) -> Value {
    let difference = json!({ "field": field, "name": name, "earlier": earlier, "now": now });
    json!({ "kind": "changed", "nearest": nearest, "differences": [difference] })
}

#[test]
fn each_miss_names_what_changed_since_the_nearest_compile() {
    let daemon = monitored(&[]);
    let (first, reason) = miss(&daemon, modules::KERNEL, "sm_80", &[]);
    assert_eq!(reason, json!({ "kind": "new" }));
    assert_eq!(miss(&daemon, &modules::add(1), "cpu", &[]).1, json!({ "kind": "new" }));

    let respelt = format!("// A comment is no edit.\n{}", modules::KERNEL);
    let edited = modules::KERNEL.replace("addf", "mulf");
    for (module, target, flags, difference) in [
        (&respelt, "sm_80", &["-O1"][..], ["option", "opt_level", "3", "1"]),
        (&respelt, "sm_90", &[], ["architecture", "", "sm_80", "sm_90"]),
        (&respelt, "sm_80", &["-g"], ["option", "debug_info", "false", "true"]),
        (&edited, "sm_80", &[], ["module", "", "", ""]),
    ] {
        assert_eq!(miss(&daemon, module, target, flags).1, changed(&first, difference));
    }
    daemon.kiln(["evict", &first]).ok();
    assert_eq!(miss(&daemon, modules::KERNEL, "sm_80", &[]).1, json!({ "kind": "evicted" }));
}

#[test]
fn hits_are_in_the_history_and_are_not_compiles() {
    let daemon = monitored(&[]);
    for comment in ["", "", "// again\n"] {
        compile(&daemon, &(modules::add(1) + comment), "cpu", &[]).ok();
    }
    let status = daemon.status();
    assert_eq!(status["compiles"].as_array().unwrap().len(), 1);
    assert_eq!(status["compiles"][0]["result"]["names"], json!(["add"]));
    for span in status["history"].as_array().unwrap() {
        let sum = |i: usize| {
            span["buckets"].as_array().unwrap().iter().map(|step| step[i].as_u64().unwrap()).sum::<u64>()
        };
        assert_eq!([sum(0), sum(1), sum(2)], [3, 2, 0]);
    }
}

#[test]
fn a_new_toolchain_is_the_reason_after_a_restart() {
    let mut sandbox = Sandbox::new();
    let mut library = fs::read(installed("libdevice")).unwrap();
    sandbox.set("KILN_LIBDEVICE", sandbox.write("libdevice.bc", &library));
    let mut daemon = monitored_in(sandbox, &[]);
    let (first, _) = miss(&daemon, modules::KERNEL, "sm_80", &[]);
    daemon.stop();
    library.extend([0; 4]);
    daemon.write("libdevice.bc", library);
    daemon.restart();

    let (_, reason) = miss(&daemon, modules::KERNEL, "sm_80", &[]);
    let differences = reason["differences"].as_array().unwrap();
    let named: Vec<_> = differences.iter().map(|one| (one["field"].as_str(), one["name"].as_str())).collect();
    assert_eq!(
        (&reason["nearest"], &named[..]),
        (&first.into(), &[(Some("toolchain"), Some("libdevice"))][..])
    );
    assert_eq!(daemon.status()["compiles"].as_array().unwrap().len(), 1);
}

/// A reason in short: its kind, and the fields that differ.
fn summary(reason: &Value) -> String {
    let differences = reason["differences"].as_array().into_iter().flatten();
    let mut fields = Vec::from_iter(differences.map(|difference| difference["field"].as_str().unwrap()));
    fields.dedup();
    [reason["kind"].as_str().or(reason["relation"].as_str()).unwrap(), &fields.join(" ")]
        .join(" ")
        .trim()
        .into()
}

/// Runs `kiln compile`, and gives the reasons of its misses.
fn reasons(daemon: &Daemon, arguments: &str) -> Vec<String> {
    let run = daemon.kiln(format!("compile {arguments} --json").split(' ')).ok();
    let (misses, status) = (run.text().matches(r#""outcome":"compiled""#).count(), daemon.status());
    status["compiles"].as_array().unwrap()[..misses].iter().map(|row| summary(&row["reason"])).collect()
}

fn explained(daemon: &Daemon, arguments: &str) -> String {
    summary(&daemon.kiln(format!("explain {arguments} --json").split(' ')).ok().json())
}

#[test]
fn every_miss_of_a_command_that_is_run_again_names_the_change_also_after_a_restart() {
    let mut daemon = monitored(&[]);
    let write = |daemon: &Daemon, file, op| daemon.write(file, modules::KERNEL.replace("addf", op));
    write(&daemon, "a.mlir", "addf");
    write(&daemon, "b.mlir", "subf");
    let command = "a.mlir b.mlir -t sm_80 -t sm_86 -t sm_89 -t sm_90 --out-dir out";
    assert_eq!(reasons(&daemon, command), ["new"; 8]);
    write(&daemon, "a.mlir", "mulf");
    assert_eq!(reasons(&daemon, command), ["changed module"; 4]);

    daemon.restart();
    write(&daemon, "a.mlir", "divf");
    daemon.compile("a.mlir", "sm_80", "a.ptx", &[]).ok();
    assert_eq!(explained(&daemon, "a.mlir -t sm_86"), "edited module");
    assert_eq!(explained(&daemon, "b.mlir -t sm_86 -O1"), "same option");
    let text = daemon.kiln(["explain", "a.mlir", "-t", "sm_89"]).ok().text();
    assert!(
        text.ends_with("\n  the file was edited, so the module differs\n    changed: double\n"),
        "{text}"
    );
    assert_eq!(reasons(&daemon, command), ["changed module"; 3]);
    assert_eq!(reasons(&daemon, &format!("{command} -O1")), ["changed option"; 8]);
}

#[test]
fn an_untouched_file_is_not_called_edited() {
    let mut daemon = monitored(&[]);
    daemon.write("a.mlir", modules::KERNEL);
    daemon.write("b.mlir", modules::KERNEL.replace("addf", "subf"));
    assert_eq!(reasons(&daemon, "a.mlir -t cpu -g -o out"), ["new"]);
    assert_eq!(explained(&daemon, "b.mlir -t sm_80"), "other module family");
    assert_eq!(reasons(&daemon, "b.mlir -t sm_80 -g -o out"), ["new"]);
    daemon.restart();
    for (arguments, field) in
        [("./a.mlir -t cpu", "path"), ("a.mlir -t sm_80", "family"), ("a.mlir -t cpu:native", "feature")]
    {
        assert_eq!(explained(&daemon, &format!("{arguments} -g")), format!("same {field}"));
        assert_eq!(reasons(&daemon, &format!("{arguments} -g -o out")), [format!("changed {field}")]);
    }
}

#[test]
fn a_file_that_has_only_hit_can_be_edited() {
    let daemon = monitored(&[]);
    for file in ["a.mlir", "copy.mlir"] {
        daemon.write(file, modules::add(1));
        daemon.compile(file, "cpu", "out", &[]).ok();
    }
    daemon.write("copy.mlir", modules::add(2));
    assert_eq!(explained(&daemon, "copy.mlir -t cpu"), "edited module");
    assert_eq!(reasons(&daemon, "copy.mlir -t cpu -o out"), ["changed module"]);
}

#[test]
fn a_miss_that_waits_for_a_worker_says_so_and_the_wait_is_not_what_it_took() {
    let mut sandbox = Sandbox::new();
    hold_ptxas(&mut sandbox);
    let daemon = monitored_in(sandbox, &["--workers", "1", "--no-confinement"]);
    daemon.write("slow.ptx", modules::ptx(1));
    daemon.write("quick.mlir", modules::add(1));
    let slow = Run::spawn(&mut daemon.compile_command("slow.ptx", "sm_80", "out.cubin", &[]));
    let gate = wait_for_ptxas(&daemon);
    let quick = Run::spawn(&mut daemon.compile_command("quick.mlir", "cpu", "out.o", &[]));
    wait_until("both are in progress", || daemon.status()["in_progress"][1].is_object());
    let open = daemon.status()["in_progress"].take();
    let states = [0, 1].map(|row| json!([open[row]["name"], open[row]["has_worker"]]));
    assert_eq!(states, [json!(["slow.ptx", true]), json!(["quick.mlir", false])]);
    drop(gate);
    assert_ne!(Run::finish(slow).status, 0);
    Run::finish(quick).ok();

    let rows = daemon.status()["compiles"].take();
    let [slow, quick] = ["slow.ptx", "quick.mlir"]
        .map(|name| rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap());
    let held = open[1]["seconds"].as_f64();
    assert!(quick["waited_seconds"].as_f64() >= held && slow["seconds"].as_f64() >= held, "{rows}");
}
