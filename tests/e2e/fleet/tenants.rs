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
use std::thread;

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
    assert_eq!((all.len(), theirs.len()), (10, 5), "{all:#?}");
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
fn a_pin_holds_on_every_node_and_for_as_long_as_anything_that_was_asked_for_needs_it() {
    let (fleet, tokens) = (Fleet::start(PATIENT), Tokens::new());
    let token = tokens.admin("a", "a");
    let [mut one, two] = nodes(&fleet, &tokens, &[]);
    for (path, content) in [("x/1", "only x"), ("x/2", "both"), ("x/3", "asked"), ("y/2", "both")] {
        one.write(path, content);
    }
    let name_of = |content: &str| kiln::Digest::of(content.as_bytes()).to_string();
    let entry = |name: &str| {
        list(&two, &token, "--fleet").into_iter().find(|entry| entry["names"][0] == name).unwrap()
    };
    let key = |name: &str| entry(name)["key"].as_str().unwrap().to_owned();
    let pinned = || ["only x", "both", "asked"].map(|content| entry(&name_of(content))["pinned"] == true);
    ["x", "y"].iter().for_each(|name| drop(kiln(&one, &token, &format!("dir save {name} {name}")).ok()));
    kiln(&one, &token, &format!("pin {} {} {}", key("x"), key("y"), key(&name_of("asked")))).ok();

    two.write("x/1", "another");
    kiln(&two, &token, "dir save x x").fails(3, "the key is pinned");
    assert_eq!(two.http(&token, &format!("DELETE /dir/cas/{}", name_of("both")), b"").0, 403);
    kiln(&two, &token, &format!("unpin {}", key(&name_of("both")))).ok();
    assert_eq!(pinned(), [true; 3]);
    kiln(&two, &token, &format!("unpin {}", key("x"))).ok();
    assert_eq!(pinned(), [false, true, true]);

    one.stop();
    kiln(&two, &token, &format!("evict {}", key("y"))).ok();
    kiln(&two, &token, &format!("unpin {}", key(&name_of("asked")))).ok();
    one.restart();
    wait_until("the node that was away has found out", || tenant(&one, "a")["pinned_bytes"] == 0);
}

#[test]
fn neither_a_slow_upload_nor_a_late_one_outlives_the_eviction_of_its_writer() {
    let (mut fleet, tokens) = (Fleet::start(&["--fleet-timeout", "5", "--lease", "2"]), Tokens::new());
    let [good, leaked] = ["good", "leaked"].map(|name| tokens.admin(name, "a"));
    let [one, mut two] = nodes(&fleet, &tokens, &[]);
    let mut slow = one.connect("http");
    slow.send(format!(
        "PUT /n/slow HTTP/1.1\r\nAuthorization: Bearer {leaked}\r\nContent-Length: 2\r\n\r\na"
    ));
    fleet.store.kill();
    assert_eq!(two.http(&leaked, "PUT /n/late", b"v").0, 201);
    two.stop();
    fleet.store.start();

    let text = std::fs::read_to_string(&tokens.file).unwrap();
    std::fs::write(&tokens.file, text.lines().next().unwrap()).unwrap();
    wait_until("it is revoked", || one.http(&leaked, "GET /n/k", b"").0 == 401);
    wait_until("the fleet is whole", || kiln(&one, &good, "evict --writer leaked").status == 0);
    slow.send("b");
    assert_eq!(slow.response().0, 401);

    // Without NATS, it cannot know, and uploads.
    fleet.nats[0].signal(Signal::STOP);
    two.restart();
    wait_until("it has uploaded", || !fleet.store.listing("v2/a/records").is_empty());
    fleet.nats[0].signal(Signal::CONT);
    wait_until("it has taken that back", || fleet.store.listing("v2/a/records").is_empty());
}
