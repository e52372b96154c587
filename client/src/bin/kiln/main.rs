//! The `kiln` command. Each subcommand has a file of its own.

mod arguments;
mod breakdown;
mod bundle;
mod check;
mod compile;
mod completions;
mod dir;
mod doctor;
mod env;
mod evict;
mod exec;
mod explain;
mod fetch;
mod filter;
mod inspect;
mod list;
mod local;
mod math;
mod options;
mod outputs;
mod pin;
mod progress;
mod reproducer;
mod run;
mod show;
mod signals;
mod stats;
mod stop;
mod targets;
mod terminal;
mod timings;
mod verify;

use clap::{Parser, Subcommand};
use futures_util::future::LocalBoxFuture;
use kiln::{Address, Client, Config, Credentials, Error, Fault};
use std::{process::ExitCode, time::Duration};

/// Compile compute kernels once, through a shared cache.
#[derive(Parser)]
#[command(name = "kiln", version, args_override_self = true, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The daemon to use: unix:PATH, HOST:PORT or https://HOST:PORT; several, to fail over, with commas
    /// or by repeating the flag [default: $KILN_SERVER, or your own, started on demand]
    #[arg(long, global = true, value_name = "ADDR", value_parser = Address::list, help_heading = "Daemon")]
    server: Vec<Addresses>,

    /// Fail if no named server is available, instead of compiling with your own daemon
    #[arg(long, global = true, help_heading = "Daemon")]
    no_fallback: bool,

    /// Give up after this long. A compile that has begun is still finished and cached
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds, help_heading = "Daemon")]
    timeout: Option<Duration>,
}

/// Has a name, so that clap takes it for one value.
type Addresses = Vec<Address>;

const AFTER_HELP: &str = "\
An argument @FILE stands for the lines of FILE, one argument a line.

KILN_TOKEN is the token for a server that wants one. For https://, KILN_TLS_CA names a private authority, \
and KILN_TLS_CERT and KILN_TLS_KEY your own certificate.

Exit status: 0 done; 1 the input does not compile or crashes, or the key is unknown; 2 wrong usage; \
3 daemon, network, toolchain or device trouble.";

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Compile modules, or get them from the cache
    Compile(compile::Args),
    /// Compile a module and run one of its kernels, with .npy files in and out
    Run(Box<run::Args>),
    /// Run a deterministic command once for the whole fleet, and replay its outputs
    Exec(exec::Args),
    /// Save a folder in the cache, or restore one, for tools that only know a folder
    #[command(subcommand)]
    Dir(dir::Args),
    /// Print the settings that point other tools' caches at the daemon
    Env(env::Args),
    /// Get a stored artifact by its key
    Fetch(fetch::Args),
    /// Print a stored artifact's manifest
    Show(show::Args),
    /// List the stored entries, the most recently used first
    List(list::Args),
    /// Remove entries from the cache, by their keys or by a filter
    Evict(evict::Args),
    /// Keep entries, and all that they need, from being removed by any limit
    Pin(pin::Args),
    /// End that
    Unpin(pin::Args),
    /// Say whether a compile would hit, and if not, what has changed
    Explain(explain::Args),
    /// Check all that is stored, and drop what is damaged
    Verify(verify::Args),
    /// Write entries of the cache to a file
    Export(bundle::Export),
    /// Add the entries of such a file to the cache
    Import(bundle::Import),
    /// Print the daemon's counters, or every node's
    Stats(stats::Args),
    /// List the target families, or one family's processors and features
    Targets(targets::Args),
    /// Check the daemon and its tools
    Doctor(doctor::Args),
    /// Stop the daemon, once it has finished its work
    Stop,
    /// Print a shell's completion script
    Completions(completions::Args),
    #[command(hide = true, subcommand)]
    Local(local::Args),
}

/// An exit status where the command has reported for itself, or an error to report.
type Exit = Result<u8, Error>;

fn main() -> ExitCode {
    keep_freed_memory();
    let exit = arguments::expand(std::env::args_os()).and_then(|arguments| {
        let cli = Cli::parse_from(arguments);
        // Starting more threads would take a quarter of a hit's time.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::new(Fault::Service, error.to_string()))?;
        let exit = runtime.block_on(run_in_time(cli));
        // A lookup of a host name cannot be cancelled, and must not delay the exit.
        runtime.shutdown_background();
        exit
    });
    ExitCode::from(exit.unwrap_or_else(|error| terminal::fail(&error)))
}

/// glibc would give a download's buffers back to the kernel, and fault them in again for the next piece. These are the
/// limits that it comes to by itself in a program that frees large blocks.
#[allow(unsafe_code)]
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets two numbers, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

async fn run_in_time(cli: Cli) -> Exit {
    let Some(limit) = cli.timeout else { return run(cli).await };
    let late = || Error::new(Fault::Timeout, format!("gave up after {} s (--timeout)", limit.as_secs_f64()));
    tokio::time::timeout(limit, run(cli)).await.unwrap_or_else(|_| Err(late()))
}

async fn run(cli: Cli) -> Exit {
    let config = if cli.server.is_empty() {
        Config::from_env()?
    } else {
        Config::default().servers(cli.server.concat()).credentials(Credentials::from_env())
    };
    let notice = |error: &Error| terminal::say("warning", &format!("{error}; using the local daemon"));
    let client = &Client::new(config.fallback(!cli.no_fallback).on_fallback(notice));
    match cli.command {
        Command::Compile(args) => apart(|| compile::run(client, args)).await,
        Command::Run(args) => apart(|| run::run(client, *args)).await,
        Command::Exec(args) => apart(|| exec::run(client, args, cli.no_fallback)).await,
        Command::Dir(args) => apart(|| dir::run(client, args)).await,
        Command::Env(args) => apart(|| env::run(client, args)).await,
        Command::Fetch(args) => apart(|| fetch::run(client, args)).await,
        Command::Show(args) => apart(|| show::run(client, args)).await,
        Command::List(args) => apart(|| list::run(client, args)).await,
        Command::Evict(args) => apart(|| evict::run(client, args)).await,
        Command::Pin(args) => apart(|| pin::run(client, args, true)).await,
        Command::Unpin(args) => apart(|| pin::run(client, args, false)).await,
        Command::Explain(args) => apart(|| explain::run(client, args)).await,
        Command::Verify(args) => apart(|| verify::run(client, args)).await,
        Command::Export(args) => apart(|| bundle::export(client, args)).await,
        Command::Import(args) => apart(|| bundle::import(client, args)).await,
        Command::Stats(args) => apart(|| stats::run(client, args)).await,
        Command::Targets(args) => apart(|| targets::run(client, args)).await,
        Command::Doctor(args) => apart(|| doctor::run(client, args)).await,
        Command::Stop => apart(|| stop::run(client)).await,
        Command::Completions(args) => completions::run(args),
        Command::Local(args) => apart(|| local::run(args)).await,
    }
}

/// Keeps a subcommand's state off the stack of all the others, where each page would cost a fault.
#[inline(never)]
fn apart<'a, F: Future<Output = Exit> + 'a>(start: impl FnOnce() -> F) -> LocalBoxFuture<'a, Exit> {
    Box::pin(start())
}

fn usage(message: impl Into<String>) -> Error {
    Error::new(Fault::Request, message)
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0 && *seconds < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "write a number of seconds above 0".into())
}
