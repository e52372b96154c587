//! Other tools' caches, protocol by protocol. `tests/caches` has their real clients.

mod bazel;
mod entries;
mod folders;
mod hostile;
mod http;
mod redis;
mod turns;

use kiln_tests::{Daemon, Run, Sandbox, binary, protocols::FLAGS};
use serde_json::Value;

fn daemon(flags: &[&str]) -> Daemon {
    Daemon::with_flags(&[&FLAGS, flags].concat())
}

/// With one token for each of `permissions`, named `t0`, `t1` and so on.
fn guarded<const N: usize>(permissions: [&str; N], flags: &[&str]) -> (Daemon, [String; N]) {
    let sandbox = Sandbox::new();
    let tokens = std::array::from_fn(|index| {
        let arguments = ["token", &format!("t{index}"), "--may", permissions[index], "--tokens", "tokens"];
        Run::of(sandbox.program(binary("kilnd")).args(arguments)).ok().text().trim().into()
    });
    let mut daemon = Daemon::in_sandbox(sandbox, &[&FLAGS, &["--tokens", "tokens"][..], flags].concat());
    daemon.set("KILN_TOKEN", &tokens[0]);
    (daemon, tokens)
}

/// `Null` until it has been used.
fn namespace(daemon: &Daemon, name: &str) -> Value {
    let stats = daemon.kiln(["stats", "--json"]).ok().json();
    stats["namespaces"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// The key of the entry that `kiln list` shows with this name.
fn key_of(daemon: &Daemon, name: &str) -> String {
    let entries = daemon.kiln(["list", "--json"]).ok().json_lines();
    let entry = entries.iter().find(|entry| entry["names"].as_array().unwrap().contains(&name.into()));
    entry.unwrap()["key"].as_str().unwrap().into()
}
