//! `kilnd`, the compile server and cache. [`node`] puts the parts together, [`api`] has the ways in, and
//! [`kiln_compile::Compiler::compile`] is the way of a request.

mod api;
mod auth;
mod background;
mod caches;
mod chunks;
mod config;
mod groups;
mod inventory;
mod lifetime;
mod listen;
mod node;
mod peers;
mod spaces;
mod stats;
mod telemetry;

use auth::NewToken;
use clap::{Args, Command, CommandFactory, FromArgMatches};
use config::Config;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use std::{io, process::ExitCode, time::Duration};
use telemetry::traces::Traces;

fn main() -> ExitCode {
    let token = NewToken::augment_args(Command::new("token"));
    let matches =
        config::file::matches(Config::command().subcommand(token).args_conflicts_with_subcommands(true));
    if let Some(token) = matches.subcommand_matches("token") {
        let made = NewToken::from_arg_matches(token).unwrap_or_else(|error| error.exit()).run();
        return exit_code(made.inspect_err(|error| eprintln!("error: {error}")));
    }
    let config = Config::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());

    // Whoever can write the store or the socket chooses what code this user runs.
    umask(rustix::fs::Mode::from_raw_mode(0o077));
    // Each client is a descriptor, and a parallel build has more than the usual soft limit.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return exit_code(Err(error).inspect_err(|error| eprintln!("error: {error}"))),
    };
    let result = telemetry::output::start(&config, runtime.handle()).and_then(|traces| {
        let result = runtime.block_on(lifetime::run(config));
        traces.into_iter().for_each(Traces::finish);
        result
    });
    // Dropping the tasks that outlasted the grace period kills their workers.
    runtime.shutdown_timeout(Duration::from_secs(5));
    exit_code(result.inspect_err(|error| tracing::error!("{error}")))
}

fn exit_code(result: io::Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => ExitCode::from(if error.kind() == io::ErrorKind::InvalidInput { 2 } else { 3 }),
    }
}
