//! The daemon, the client and the protocol, end to end with the real worker.

mod access;
mod audit;
mod batches;
mod bundles;
mod chaos;
mod chunks;
mod command_line;
mod confinement;
mod crashes;
mod descriptors;
mod diagnostics;
mod exec;
mod exec_files;
mod explain;
mod flights;
mod formats;
mod full_disk;
mod groups;
mod grpc;
mod interrupted;
mod keys;
mod large;
mod lifetime;
mod limits;
mod meaning;
mod network;
mod own_daemon;
mod pinned;
mod processes;
mod programs;
mod relay;
mod remarks;
mod stages;
mod stalls;
mod store;
mod toolchain;
mod units;
mod workers;

use kiln::{Client, Config, Module, Request, Target};
use kiln_tests::{Daemon, modules};

/// The library's client for `daemon`, for tests that need many requests at once.
fn client(daemon: &Daemon) -> Client {
    Client::new(Config::default().server(daemon.address().parse().unwrap()).fallback(false))
}

fn request(source: impl Into<Vec<u8>>, target: &str) -> Request {
    Request::new(Module::new("k.mlir", source), Target::parse_here(target).unwrap())
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
