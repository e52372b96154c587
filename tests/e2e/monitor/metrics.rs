use crate::{compile, monitored, monitored_in};
use kiln_tests::{Run, Sandbox, modules, site::Metrics};
use std::collections::BTreeSet;

fn requests(metrics: &Metrics, target: &str, outcome: &str) -> f64 {
    metrics[&format!(r#"kiln_requests_total{{outcome="{outcome}",target="{target}"}}"#)]
}

fn targets(metrics: &Metrics) -> BTreeSet<&str> {
    metrics.keys().filter_map(|series| series.split_once("target=\"")?.1.split('"').next()).collect()
}

#[test]
fn outcomes_and_times_are_counted_by_target() {
    let daemon = monitored(&[]);
    for target in ["sm_80", "cuda:SM_80", "nvvm:sm_80", "spirv"] {
        compile(&daemon, modules::KERNEL, target, &[]).ok();
    }
    compile(&daemon, modules::UNDEFINED_VALUE, "sm_80", &[]).fails(1, "undeclared");
    let metrics = daemon.metrics();
    for (outcome, count) in [("compiled", 1.0), ("hit", 2.0), ("failed", 1.0), ("joined", 0.0)] {
        assert_eq!(requests(&metrics, "nvvm:sm_80", outcome), count, "{outcome}");
        let timed =
            format!(r#"kiln_request_duration_seconds_count{{outcome="{outcome}",target="nvvm:sm_80"}}"#);
        assert_eq!(metrics[&timed], count, "{outcome}");
    }
    assert_eq!(requests(&metrics, "spirv", "compiled"), 1.0);
    assert_eq!(metrics[r#"kiln_failures_total{cause="input"}"#], 1.0);
    assert_eq!(metrics[r#"kiln_compile_duration_seconds_count{target="nvvm:sm_80"}"#], 1.0);
    let compile_time = metrics[r#"kiln_compile_duration_seconds_sum{target="nvvm:sm_80"}"#];
    assert!(compile_time > 0.0 && (metrics["kiln_saved_seconds_total"] - 2.0 * compile_time).abs() < 1e-5);
    assert_eq!(metrics["kiln_compiles_total"], 2.0);
    assert_eq!(metrics["kiln_store_entries"], 2.0);
    assert!(!metrics.contains_key("kiln_nats_up") && !metrics.contains_key("kiln_shared_store_up"));
}

#[test]
fn requests_for_large_modules_and_for_groups_add_up_to_the_stats() {
    let daemon = monitored(&[]);
    let large = modules::table(&modules::noise(1, 300_000), 1);
    for _ in 0..2 {
        compile(&daemon, &large, "cpu", &[]).ok();
        daemon.kiln(["exec", "--", "echo", "made"]).ok();
    }
    let metrics = daemon.metrics();
    assert_eq!(requests(&metrics, "group", "hit"), 1.0);
    let counted = metrics.iter().filter(|(series, _)| series.starts_with("kiln_requests_total"));
    assert_eq!(counted.map(|(_, count)| count).sum::<f64>(), daemon.stat("requests") as f64);
}

#[test]
fn each_tier_counts_the_artifacts_that_it_gave() {
    let shared = Sandbox::new();
    let store = format!("file://{}", shared.dir().display());
    let [mut first, second] = [(); 2].map(|()| monitored(&["--shared-store", &store]));
    compile(&first, &modules::add(1), "cpu", &[]).ok();
    first.restart();
    for daemon in [&first, &first, &first, &second] {
        assert_eq!(compile(daemon, &modules::add(1), "cpu", &[]).outcome(), "hit");
    }
    let reads = |metrics: Metrics| {
        ["memory", "disk", "shared"]
            .map(|tier| metrics[&format!(r#"kiln_tier_reads_total{{tier="{tier}"}}"#)])
    };
    assert_eq!(reads(first.metrics()), [2.0, 1.0, 0.0]);
    assert_eq!(reads(second.metrics()), [0.0, 0.0, 1.0]);
    assert_eq!(second.metrics()["kiln_shared_store_up"], 1.0);
}

#[test]
fn clients_cannot_make_labels_without_end() {
    let daemon = monitored(&[]);
    let before = daemon.metrics();
    for number in 0..3 {
        assert_ne!(compile(&daemon, modules::KERNEL, &format!("rocdl:nonsense{number}"), &[]).status, 0);
    }
    assert_eq!(targets(&daemon.metrics()), targets(&before));
    assert_eq!(requests(&daemon.metrics(), "rocdl:other", "failed"), 3.0);

    let chips = "900 902 904 906 908 909 90a 90c 942 950 1010 1011 1012 1030 1031 1032 1100 1101";
    let targets_flags = chips.split(' ').map(|chip| format!("--target=gfx{chip}"));
    Run::of(daemon.command().args(["compile", "k.mlir", "--emit=llvm", "--out-dir=all"]).args(targets_flags))
        .ok();
    let metrics = daemon.metrics();
    assert_eq!(targets(&metrics).len(), targets(&before).len() + 16);
    assert_eq!(requests(&metrics, "rocdl:other", "compiled"), 2.0);
}

#[test]
fn features_are_no_part_of_a_label() {
    let daemon = monitored(&[]);
    for target in ["gfx90a,+xnack", "gfx90a,-xnack"] {
        compile(&daemon, modules::KERNEL, target, &["--emit=llvm"]).ok();
    }
    assert_eq!(requests(&daemon.metrics(), "rocdl:gfx90a", "compiled"), 2.0);
}

#[test]
fn crashes_are_counted() {
    let mut sandbox = Sandbox::new();
    // A confined job cannot be signalled.
    sandbox.set("TMPDIR", sandbox.dir().to_owned());
    sandbox.set("KILN_PTXAS", sandbox.script("ptxas", modules::PTXAS_THAT_KILLS_ITS_JOB));
    let daemon = monitored_in(sandbox, &["--no-confinement"]);
    compile(&daemon, &modules::ptx(1), "sm_80", &["--emit=cubin"]).fails(3, "crashed");
    let metrics = daemon.metrics();
    for series in ["kiln_crashes_total", r#"kiln_failures_total{cause="crash"}"#, "kiln_workers_unconfined"] {
        assert_eq!(metrics[series], 1.0, "{series}");
    }
}

#[test]
fn evictions_are_counted() {
    let daemon = monitored(&["--max-size", "1MiB"]);
    for seed in 0..4 {
        compile(&daemon, &modules::table(&modules::noise(seed, 300_000), 1), "cpu", &[]).ok();
    }
    let metrics = daemon.metrics();
    assert!(metrics["kiln_evictions_total"] >= 1.0);
    assert_eq!(metrics["kiln_evictions_total"] + metrics["kiln_store_entries"], 4.0);
    assert_eq!(metrics["kiln_store_limit_bytes"], 1048576.0);
}
