//! Runs kiln's real binaries for the end-to-end tests.
//!
//! The binaries are those beside the test executable, so build them first:
//! `cargo build --workspace && cargo test -p kiln-tests`.
//!
//! ```no_run
//! let daemon = kiln_tests::Daemon::start();
//! daemon.write("k.mlir", "func.func @f() { return }");
//! assert_eq!(daemon.compile("k.mlir", "cpu", "k.o", &[]).outcome(), "compiled");
//! assert_eq!(daemon.kiln(["compile", "k.mlir", "-t", "z80", "-o", "k.o"]).status, 2);
//! ```

mod browser;
mod daemon;
mod meter;
pub mod modules;
pub mod protocols;
mod run;
mod sandbox;
pub mod site;

pub use browser::Browser;
pub use daemon::Daemon;
pub use meter::Meter;
pub use run::Run;
pub use sandbox::Sandbox;

use std::{
    env,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

/// `kiln`, `kilnd` or `kiln-worker`, of the profile that this test was built in.
pub fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test has a path");
    let found = test.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run `cargo build --workspace` first"))
}

/// Where this machine has one of the worker's tools, such as `ptxas`.
pub fn installed(name: &str) -> PathBuf {
    let findings = Daemon::start().kiln(["doctor", "--json"]).ok().json();
    let tool = findings["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(tool["found"], true, "this test needs {name}: {}", tool["remedy"]);
    tool["path"].as_str().unwrap().into()
}

/// Waits for something that another process will bring about. The limit only ends a failing test.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
