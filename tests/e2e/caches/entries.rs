//! Other tools' entries are entries like all others.

use crate::{daemon, guarded, key_of, namespace};
use kiln_tests::{Daemon, Run, Sandbox, modules::noise, protocols::FLAGS};
use std::fs;

#[test]
fn a_value_is_listed_shown_fetched_counted_and_evicted_and_its_key_stays_text() {
    let (daemon, key) = (daemon(&["--http", "127.0.0.1:0"]), "../\x1b[2J</script>");
    daemon.redis("", "").command(&["SET", key, "value"]);
    assert_eq!(daemon.redis("", "").command(&["GET", key]), "$value");
    let id = key_of(&daemon, key);
    assert_eq!(daemon.kiln(["fetch", &id[..12], "-o", "-"]).ok().text(), "value");
    assert!(
        [&["list"][..], &["show", &id]].iter().all(|words| !daemon.kiln(*words).ok().text().contains('\x1b'))
    );
    assert!(
        daemon
            .kiln(["stats"])
            .ok()
            .text()
            .lines()
            .any(|line| line.starts_with("redis") && line.contains("1 (100%)"))
    );
    assert_eq!(
        daemon.metrics()[r#"kiln_namespace_lookups_total{namespace="redis",outcome="hit",tenant="default"}"#],
        1.0
    );
    assert_eq!(daemon.status()["namespaces"]["rows"][0]["bytes_read"], 5);
    daemon.kiln(["evict", &id]).ok();
    assert_eq!(daemon.redis("", "").command(&["GET", key]), "$-1");
}

#[test]
fn a_damaged_value_is_a_miss_until_it_is_written_again() {
    let (daemon, value) = (daemon(&["--memory-cache", "0"]), noise(1, 100_000));
    daemon.http("", "PUT /n/k", &value);
    let found = Run::of(daemon.program("find").args(["cache/store/blobs", "-type", "f"])).ok().text();
    let mut bytes = daemon.read(found.trim());
    bytes[5000] ^= 1;
    daemon.write(found.trim(), bytes);
    assert_eq!(
        [("GET /n/k", &[][..]), ("PUT /n/k", &value)].map(|(it, body)| daemon.http("", it, body).0),
        [404, 201]
    );
    assert!(daemon.http("", "GET /n/k", b"") == (200, value));
}

/// `tests/fixtures/make-caches.sh` made this file, and it never changes.
#[test]
fn what_a_release_stored_for_other_tools_opens_whole_from_a_store_a_shared_store_and_a_bundle() {
    let (stored, archive) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/caches-1.tar.gz"));
    Run::of(stored.program("tar").args(["--no-same-owner", "-xf", archive])).ok();
    let (shared, bundle) = (format!("file://{}", stored.path("shared").display()), stored.path("all.kiln"));
    let (from_shared, imported) = (daemon(&["--shared-store", &shared]), daemon(&[]));
    imported.kiln(["import".as_ref(), bundle.as_os_str()]).ok();
    let opened = Daemon::in_sandbox(stored, &FLAGS);
    for daemon in [&opened, &from_shared, &imported] {
        assert_eq!(daemon.http("", "GET /plain/a/key", b""), (200, b"value".into()));
        daemon.kiln(["dir", "restore", "snapshot", "out"]).ok();
        assert_eq!(daemon.read("out/folder/link"), b"file\n");
        assert!(
            daemon.read("out/large").len() == 108_894
                && fs::read_dir(daemon.path("out/empty")).unwrap().count() == 0
        );
        assert_eq!(namespace(daemon, "plain")["entries"], 1);
    }
    for daemon in [&opened, &from_shared] {
        let shown = daemon.kiln(["show", "--json", &key_of(daemon, "snapshot")]).ok().json();
        assert!(shown["pinned"] == true && shown["node"] == "fixture");
    }
}

#[test]
fn env_names_the_ports_that_were_bound_and_says_what_a_daemon_lacks() {
    let (daemon, [token]) = guarded(["write:*"], &[]);
    let script = daemon.kiln(["env"]).ok().text() + "echo $SCCACHE_WEBDAV_ENDPOINT $SCCACHE_WEBDAV_TOKEN";
    let said = Run::of(daemon.program("sh").args(["-euc", &script])).ok().text();
    assert_eq!(
        said,
        format!("http://{}/sccache {token}\n", daemon.connect("http").0.get_ref().peer_addr().unwrap())
    );
    let plain = Daemon::start();
    plain.kiln(["env", "CCache"]).fails(2, "--cache-http");
    assert!(
        plain.kiln(["env", "--json"]).ok().json()["torch"]["note"]
            .as_str()
            .unwrap()
            .contains("--cache-redis")
    );
}

#[test]
fn the_new_ports_keep_strangers_out_as_the_others_do() {
    for flag in ["--cache-http", "--cache-redis"] {
        let sandbox = Sandbox::new();
        let start = |address| Run::of(sandbox.program(kiln_tests::binary("kilnd")).args([flag, address]));
        start("0.0.0.0:0").fails(2, "beyond loopback");
        start("https://127.0.0.1:0").fails(2, "--tls-cert");
    }
}
