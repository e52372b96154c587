//! `--http`: the metrics, the probes, the status page, and who may see them.

mod access;
mod browser;
mod metrics;
mod names;
mod probes;
mod reasons;
mod tenants;

use kiln_tests::{Daemon, Run, Sandbox, binary};
use std::{fs::File, net::TcpListener};

const HTTP: [&str; 2] = ["--http", "127.0.0.1:0"];

fn monitored(flags: &[&str]) -> Daemon {
    monitored_in(Sandbox::new(), flags)
}

fn monitored_in(sandbox: Sandbox, flags: &[&str]) -> Daemon {
    Daemon::in_sandbox(sandbox, &[&HTTP, flags].concat())
}

/// A node without workers whose NATS never answers, for as long as the listener is kept.
fn away_from_its_fleet(shared: &Sandbox) -> (Daemon, TcpListener) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = format!("--shared-store=file://{}", shared.dir().display());
    let nats = format!("--nats=nats://{}", silent.local_addr().unwrap());
    (monitored(&["--workers=0", &store, &nats, "--fleet-timeout=0.2"]), silent)
}

fn compile(daemon: &Daemon, module: &str, target: &str, flags: &[&str]) -> Run {
    daemon.write("k.mlir", module);
    daemon.compile("k.mlir", target, "out", flags)
}

/// Adds a token to the file `tokens`.
fn token(sandbox: &Sandbox, may: &str) -> String {
    let mut kilnd = sandbox.program(binary("kilnd"));
    Run::of(kilnd.args(["token", may, "--may", may, "--tokens", "tokens"])).ok().text().trim().into()
}

/// Gives a daemon with `--no-confinement` a ptxas that waits, and then fails.
fn hold_ptxas(sandbox: &mut Sandbox) {
    let hold = format!("[ \"$1\" = --version ] || read line < {}; exit 1", sandbox.path("gate").display());
    Run::of(sandbox.program("mkfifo").arg("gate")).ok();
    sandbox.set("KILN_PTXAS", sandbox.script("ptxas", &hold));
}

/// Returns once that ptxas waits. It goes on when this is dropped.
fn wait_for_ptxas(daemon: &Daemon) -> File {
    File::options().write(true).open(daemon.path("gate")).unwrap()
}
