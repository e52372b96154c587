//! Today's programs beside those of the last release, which `scripts/released.sh` builds.
//! `make test-upgrade` runs these.

mod clients;
mod mixed;
mod rolling;
mod store;
mod tenants;

#[allow(dead_code, reason = "the fleet's tests use the rest")]
#[path = "../fleet/calls.rs"]
mod calls;
#[allow(dead_code, reason = "the fleet's tests use the rest")]
#[path = "../fleet/fleet.rs"]
mod fleet;
#[allow(dead_code, reason = "the fleet's tests use the rest")]
#[path = "../fleet/servers.rs"]
mod servers;
#[allow(dead_code, reason = "the fleet's tests use the rest")]
#[path = "../fleet/tokens.rs"]
mod tokens;

use calls::{block_on, client, compile, get, remove, request};
use fleet::Fleet;
use kiln::Group;
use kiln_tests::{Daemon, modules};
use std::path::{Path, PathBuf};

/// A path in the last release's folder.
fn released(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/released").join(name);
    assert!(path.exists(), "{} is missing; run scripts/released.sh", path.display());
    path
}

fn old_node(fleet: &Fleet, workers: &str) -> Daemon {
    let node = fleet.launch_as(released("bin/kilnd"), &["--workers", workers]);
    fleet::wait_until_joined(&node);
    node
}

/// Bytes of its own for each number. Every other one is too large for a record, and so has a blob.
fn content(number: u32) -> Vec<u8> {
    modules::noise(number, [100, 20_000][number as usize % 2])
}

/// A module whose object file holds [`content`].
fn kernel(number: u32) -> String {
    modules::table(&content(number), 1)
}

fn group(number: u32) -> Group {
    Group::default().with("file", content(number))
}

/// Whether `node` stored [`group`].
fn put(node: &Daemon, key: &str, number: u32) -> bool {
    calls::put(node, key, &content(number)).unwrap()
}
