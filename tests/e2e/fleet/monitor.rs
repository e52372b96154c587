//! What `--http` shows of a fleet.

use crate::fleet::{Fleet, PATIENT};
use kiln_tests::{Browser, modules, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

#[test]
fn a_miss_is_listed_once_by_the_node_that_was_asked_and_by_the_one_that_compiled() {
    let fleet = Fleet::start(PATIENT);
    let [compiler, cache] =
        ["1", "0"].map(|workers| fleet.node(&["--workers", workers, "--http", "127.0.0.1:0"]));
    for (node, level) in [(&cache, "-O3"), (&cache, "-O1"), (&compiler, "-O0")] {
        node.write("k.mlir", modules::add(1));
        assert_eq!(node.compile("k.mlir", "cpu", "k.o", &[level]).outcome(), "compiled");
    }
    let column = |rows: &Value, path: &str| -> Value {
        rows.as_array().unwrap().iter().map(|row| row.pointer(path).cloned().unwrap_or_default()).collect()
    };
    assert_eq!(column(&compiler.status()["compiles"], "/here"), json!([true, true, true]));
    wait_until("the nodes have answered", || cache.status()["fleet"]["count"] == 2);
    let status = cache.status();
    assert_eq!(column(&status["compiles"], "/here"), json!([false, false]));
    assert_eq!(column(&status["compiles"], "/reason/differences/0/name"), json!(["opt_level", null]));
    assert_eq!(column(&status["fleet"]["nodes"], "/name"), json!(["node1", "node2"]));

    let (asked, compiled) = (cache.metrics(), compiler.metrics());
    assert_eq!((asked["kiln_nats_up"], asked["kiln_fleet_jobs_queued_total"]), (1.0, 2.0));
    assert_eq!((asked["kiln_compiles_total"], compiled["kiln_compiles_total"]), (0.0, 3.0));
}

#[test]
fn the_page_shows_the_fleet_and_stays_live_while_a_node_hangs_or_nats_is_away() {
    let mut fleet = Fleet::start(&["--fleet-timeout", "5", "--lease", "60"]);
    let [compiler, cache] =
        ["1", "0"].map(|workers| fleet.node(&["--workers", workers, "--http", "127.0.0.1:0"]));
    let mut hung = fleet.cache_only_node();
    for number in [1, 2] {
        cache.write("k.mlir", modules::add(number));
        cache.compile("k.mlir", "cpu", "k.o", &[]).ok();
    }
    hung.signal(Signal::STOP);
    let browser = Browser::open(&cache.url());
    browser.wait_for("#notices", "1 node of the fleet did not answer");
    let nodes = browser.text("#nodes");
    for expected in ["no answer", "node1 cpu, nvvm, rocdl, spirv", "node2 cache only"] {
        assert!(nodes.contains(expected), "{expected:?} is not in: {nodes}");
    }
    assert!(browser.text("#nodes-age").starts_with("as of "));
    let rows = browser.text("#compiles");
    assert!(rows.contains("obj, in the fleet") && rows.contains("changed the file was edited"), "{rows}");

    fleet.nats[0].kill();
    browser.post("/url", json!({ "url": compiler.url() }));
    browser.wait_for("#notices", "NATS is away");
    browser.wait_for("#nodes", "The other nodes are not shown");
    let rows = browser.text("#compiles");
    assert!(rows.contains("k.mlir add") && rows.contains("changed the file was edited"), "{rows}");
    assert_eq!(browser.text("#old"), "");
    browser.assert_no_errors();
}
