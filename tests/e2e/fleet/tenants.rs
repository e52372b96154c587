//! Two teams on a fleet: shares, provenance, pins and retention.

use crate::{
    block_on,
    fleet::{Fleet, PATIENT, wait_until_joined},
    tokens::Tokens,
};
use kiln_tests::{
    Daemon, Run, modules,
    protocols::{FLAGS, Remote, result_with},
    wait_until,
};
use rustix::process::Signal;
use serde_json::Value;
use std::{collections::BTreeSet, thread};

fn nodes<const N: usize>(fleet: &Fleet, tokens: &Tokens, flags: &[&str]) -> [Daemon; N] {
    std::array::from_fn(|_| fleet.node(&[&tokens.flags("1"), &FLAGS[..], flags].concat()))
}

#[track_caller]
fn kiln(node: &Daemon, token: &str, arguments: &str) -> Run {
    Run::of(node.command().env("KILN_TOKEN", token).args(arguments.split(' ')))
}

fn list(node: &Daemon, token: &str, flags: &str) -> Vec<Value> {
    kiln(node, token, format!("list --json {flags}").trim()).ok().json_lines()
}

fn compile(node: &Daemon, token: &str, number: u32) -> Run {
    node.write(format!("{number}.mlir"), modules::add(number));
    kiln(node, token, &format!("compile {number}.mlir -t cpu -o {number}.o --json")).ok()
}

fn tenant(node: &Daemon, name: &str) -> Value {
    let stats = node.kiln(["stats", "--json"]).ok().json();
    stats["tenants"].as_array().unwrap().iter().find(|row| row["name"] == name).cloned().unwrap_or_default()
}

/// An artifact, a value over each of two protocols, and an action result with its blob, all of which say `mark`.
fn write_all(node: &Daemon, token: &str, mark: u32) {
    let (text, key) = (mark.to_string(), format!("k{mark}"));
    assert_eq!(compile(node, token, mark).outcome(), "compiled");
    assert_eq!(node.redis("r", token).command(&["SET", &key, &text]), "+OK");
    assert_eq!(node.http(token, &format!("PUT /h/{key}"), text.as_bytes()).0, 201);
    block_on(async {
        let mut remote = Remote::new(node, token).await;
        remote.upload(text.as_bytes()).await;
        remote.update(&key, result_with(text.as_bytes())).await.unwrap();
    });
}

/// How many of those four are hits.
fn hits(node: &Daemon, token: &str, mark: u32) -> usize {
    let key = format!("k{mark}");
    node.write("asked.mlir", modules::add(mark));
    let found = [
        kiln(node, token, "explain asked.mlir -t cpu --json").json()["hit"] == true,
        node.redis("r", token).command(&["GET", &key]) == format!("${mark}"),
        node.http(token, &format!("GET /h/{key}"), b"").0 == 200,
        block_on(async { Remote::new(node, token).await.get(&key).await.is_ok() }),
    ];
    found.iter().filter(|is_hit| **is_hit).count()
}

/// Writes 6 MB, which no limit of these tests can hold.
fn flood(node: &Daemon, token: &str, seed: u32) {
    for number in 0..30 {
        assert_eq!(
            node.http(
                token,
                &format!("PUT /flood/{seed}-{number}"),
                &modules::noise(100 * seed + number, 200_000)
            )
            .0,
            201
        );
    }
}

fn shared_bytes(fleet: &Fleet, tenant: &str) -> u64 {
    fleet.store.listing(&format!("v2/{tenant}")).iter().map(|object| object.size).sum()
}

#[test]
fn one_command_removes_all_that_a_token_wrote_from_every_node_even_one_that_is_away() {
    let (fleet, tokens) = (Fleet::start(&["--fleet-timeout", "60", "--lease", "2"]), Tokens::new());
    let [leaked, good, other] =
        [("leaked", "a"), ("good", "a"), ("other", "b")].map(|(name, tenant)| tokens.admin(name, tenant));
    let pull = tokens.named("pull", &["--may", "compile,write:*", "--tenant", "pull", "--read-also", "a"]);
    let [one, two, mut three] = nodes(&fleet, &tokens, &[]);
    thread::scope(|scope| {
        for (node, token, mark) in [(&one, &leaked, 1), (&two, &good, 2), (&three, &other, 3)] {
            scope.spawn(move || write_all(node, token, mark));
        }
    });
    assert_eq!(
        [hits(&three, &good, 1), hits(&two, &pull, 1), hits(&two, &other, 1), hits(&one, &other, 3)],
        [4, 4, 0, 4]
    );
    write_all(&one, &pull, 4);
    assert_eq!([hits(&two, &pull, 4), hits(&two, &good, 4)], [4, 0]);

    // An entry that only nodes have is listed too, and each once.
    fleet.store.clear("v2/b");
    let (all, theirs) = (list(&three, &good, "--fleet"), list(&two, &other, "--fleet"));
    let writers = BTreeSet::from_iter(
        all.iter()
            .map(|it| format!("{} {}", it["writer"], it["node"] == "node3" && it["kind"] != "artifact")),
    );
    assert_eq!((all.len(), theirs.len(), writers.len()), (10, 5, 2), "{all:#?}");
    let counts =
        ["--namespace r", "--target cpu", "--target nvvm", "--since 1h", "--before 1h", "--writer other"];
    assert_eq!(
        counts.map(|filter| list(&one, &good, &format!("--fleet {filter}")).len()),
        [2, 2, 0, 10, 0, 0]
    );
    let value = &list(&two, &good, "--fleet --writer leaked --namespace h")[0];
    let shown = kiln(&two, &good, &format!("show --json {}", value["key"].as_str().unwrap())).ok().json();
    assert!(
        shown["writer"] == "leaked"
            && shown["node"] == "node1"
            && shown["made"] == value["made"]
            && value["made"] != 0
    );

    three.signal(Signal::KILL);
    wait_until("it is forgotten", || fleet.announcements() == 2);
    assert!(
        kiln(&two, "", "evict --writer leaked --dry-run").ok().text().starts_with("would remove 5 entries")
    );
    assert_eq!(hits(&one, &good, 1), 4);
    assert_eq!(kiln(&two, "", "evict --writer leaked --json").ok().json()["entries"], 5);
    three.restart();
    wait_until_joined(&three);
    wait_until("it has caught up", || list(&three, &good, "--writer leaked").is_empty());
    for node in [&one, &two, &three] {
        assert_eq!([hits(node, &good, 1), hits(node, &good, 2)], [0, 4]);
    }
}

#[test]
fn a_flood_evicts_only_its_own_tenants_entries_and_never_what_is_pinned() {
    let (fleet, tokens) = (Fleet::start(&["--fleet-timeout", "60", "--lease", "2"]), Tokens::new());
    let [quiet, capped, greedy] = ["quiet", "capped", "greedy"].map(|name| tokens.admin(name, name));
    let limits = "--max-size 4MB --shared-max-size 4MB --shared-gc-period 1 --tenant-size capped=1MB";
    let [one, two, three] = nodes(&fleet, &tokens, &Vec::from_iter(limits.split(' ')));
    write_all(&one, &quiet, 1);
    write_all(&one, &capped, 2);
    let pinned = Vec::from_iter(list(&one, &capped, "").into_iter().filter(|entry| entry["kind"] != "blob"));
    let keys = Vec::from_iter(pinned.iter().map(|entry| entry["key"].as_str().unwrap())).join(" ");
    kiln(&one, &capped, &format!("pin {keys}")).ok();
    assert!(list(&three, &capped, "--fleet").iter().all(|entry| entry["pinned"] == true));

    // Each of these fits, and not both, whichever nodes are asked.
    let pin_large = |node: &Daemon, name: &str| {
        node.http(&capped, &format!("PUT /{name}/k"), &modules::noise(name.len() as u32, 600_000));
        let key = list(node, &capped, &format!("--namespace {name}"))[0]["key"].as_str().unwrap().to_owned();
        (kiln(node, &capped, &format!("pin {key}")), key)
    };
    let (first, key) = pin_large(&two, "first");
    first.ok();
    pin_large(&three, "second").0.fails(1, "may pin");
    kiln(&three, &capped, &format!("unpin {key}")).ok();
    assert_eq!(tenant(&two, "capped")["pinned_bytes"], 0);

    thread::scope(|scope| {
        for (node, token, seed) in
            [(&one, &capped, 1), (&one, &greedy, 2), (&two, &capped, 3), (&three, &greedy, 4)]
        {
            scope.spawn(move || flood(node, token, seed));
        }
    });
    assert!(
        tenant(&one, "capped")["disk_bytes"].as_u64() <= Some(1_000_000)
            && one.stat("disk_bytes") <= 4_000_000
    );
    assert!(tenant(&one, "quiet")["evictions"] == 0 && tenant(&one, "greedy")["evictions"] != 0);
    wait_until("the shared store is within its limits", || {
        let [capped, greedy] = ["capped", "greedy"].map(|name| shared_bytes(&fleet, name));
        capped <= 1_000_000 && capped + greedy <= 4_000_000
    });
    assert_eq!([hits(&three, &quiet, 1), hits(&three, &capped, 2), hits(&one, &capped, 2)], [4; 3]);
}

#[test]
fn the_shared_store_keeps_what_a_node_serves_from_its_own_and_gets_back_what_is_used_again() {
    let (fleet, tokens) = (Fleet::start(&["--fleet-timeout", "60", "--lease", "2"]), Tokens::new());
    let token = tokens.admin("a", "a");
    let [node] = nodes(&fleet, &tokens, &["--shared-max-age", "8", "--shared-gc-period", "1"]);
    let [used, idle] = [1, 2].map(|number| compile(&node, &token, number).key());
    let written = |key: &str| {
        let records = fleet.store.listing("v2/a/records");
        records
            .iter()
            .find(|record| record.location.as_ref().contains(key))
            .map(|record| record.last_modified)
    };
    let first = written(&used);
    wait_until("the idle one has gone", || {
        compile(&node, &token, 1).outcome() == "hit" && written(&idle).is_none()
    });
    assert!(first.is_some() && written(&used) == first);
    assert_eq!(compile(&node, &token, 2).outcome(), "hit");
    wait_until("it is back", || written(&idle).is_some());
}

#[test]
fn a_pin_moves_to_the_snapshot_that_replaces_its_entry_on_any_node() {
    let (fleet, tokens) = (Fleet::start(PATIENT), Tokens::new());
    let token = tokens.admin("a", "a");
    let [one, two] = nodes(&fleet, &tokens, &[]);
    for (node, content) in [(&one, "old"), (&two, "new")] {
        node.write("folder/file", content);
        node.write("folder/both", "both");
    }
    kiln(&one, &token, "dir save kept folder").ok();
    let snapshot = list(&one, &token, "").into_iter().find(|entry| entry["names"][0] == "kept").unwrap();
    kiln(&one, &token, &format!("pin {}", snapshot["key"].as_str().unwrap())).ok();
    kiln(&two, &token, "dir save kept folder").ok();
    let all = list(&one, &token, "--fleet");
    let is_pinned = |content: &str| {
        all.iter().find(|it| it["names"][0] == kiln::Digest::of(content.as_bytes()).to_string()).unwrap()["pinned"]
            == true
    };
    assert_eq!(["old", "new", "both"].map(is_pinned), [false, true, true]);
}
