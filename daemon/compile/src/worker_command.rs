//! How `kiln-worker` is started.

use kiln_proto::{local, worker::TOOL_VARIABLES};
use std::{collections::BTreeMap, ffi::OsString, path::Path, process::Stdio};
use tokio::process::Command;

/// All that a worker gets of the daemon's environment.
pub fn environment() -> BTreeMap<&'static str, OsString> {
    let inherited = TOOL_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    inherited.chain(local::tool_paths().into_iter().map(|(name, path)| (name, path.into()))).collect()
}

/// `program` with piped streams, in a process group of its own: a terminal's Ctrl-C then leaves it
/// to finish, and one signal from the daemon ends it with its forks and tools.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(environment()).current_dir("/").process_group(0).kill_on_drop(true);
    // Otherwise each fork would look up again the symbols that its parent has not used.
    command.env("LD_BIND_NOW", "1");
    // A fork's heap then grows in few steps, and in huge pages where the system has them.
    command.env("GLIBC_TUNABLES", "glibc.malloc.top_pad=0x400000:glibc.malloc.hugetlb=1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}
