//! From a module to an artifact. Start reading at [`Compiler::compile`], the way of a request.
//!
//! This crate knows no protocol, and never parses IR: its workers do.

mod artifact;
mod check;
mod compiler;
mod difference;
mod explain;
mod fleet;
pub mod history;
mod inspect;
mod lowering;
mod nearest;
mod plan;
mod progress;
pub mod reason;
mod runner;
mod shares;
mod source;
mod spans;
mod splitter;
mod stopwatch;
mod toolchain;
mod trace;
mod worker_command;
mod workers;

pub use artifact::{ARTIFACTS, Alias, Answer, Artifact, REQUESTS, UNITS};
pub use check::check;
pub use compiler::{Compiler, CompilerConfig};
pub use explain::explain;
pub use fleet::{Delegator, toolset_of};
pub use inspect::{inspect, responses};
pub use runner::Runner;
pub use source::Source;
pub use toolchain::Toolchains;
pub use workers::{Limits, MAX_RESULT_BYTES, Pool};
