//! What `kiln` and `kilnd` agree on when they run on one machine.

use crate::Hasher;
use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

/// The request header that carries [`setup`].
pub const SETUP_HEADER: &str = "kiln-setup";

/// The variables that name a tool outright. Those that only steer a search, such as `PATH`, differ
/// from shell to shell, and must not make clients replace each other's daemon.
const TOOL_PATHS: [&str; 4] =
    ["KILN_PTXAS", "KILN_LIBDEVICE", "KILN_ROCM_DEVICE_LIBS", "KILN_TORCH_MLIR_OPT"];

fn path_variable(name: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(name)?).ok()
}

/// `KILN_DIR`, or `kiln` in the user's cache folder.
pub fn default_dir() -> Option<PathBuf> {
    let cache = || {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        named.or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    path_variable("KILN_DIR").or_else(|| Some(cache()?.join("kiln")))
}

/// Where the daemon of `dir` listens unless it is told otherwise.
pub fn socket(dir: &Path) -> PathBuf {
    dir.join("kilnd.sock")
}

/// The variables that name a tool and are set, made absolute: a daemon has another working folder.
pub fn tool_paths() -> Vec<(&'static str, PathBuf)> {
    TOOL_PATHS.into_iter().filter_map(|name| Some((name, path_variable(name)?))).collect()
}

/// The environment of Python's or conda's that this program is installed in. Workers use the tools in it.
fn environment() -> Option<PathBuf> {
    let prefix = env::current_exe().ok()?.parent()?.parent()?.to_owned();
    ["pyvenv.cfg", "conda-meta"].iter().any(|mark| prefix.join(mark).exists()).then_some(prefix)
}

/// A tag for this version of kiln, with this process's [`tool_paths`] and the environment that it is installed in.
pub fn setup() -> String {
    let mut hasher = Hasher::default();
    for (name, path) in tool_paths().into_iter().chain(environment().map(|prefix| ("environment", prefix))) {
        hasher.field(name).field(path.as_os_str().as_encoded_bytes());
    }
    format!("{}-{:.16}", env!("CARGO_PKG_VERSION"), hasher.digest().to_string())
}

/// One of kiln's programs: beside the running one, or else on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let beside = env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()));
    let search = env::var_os("PATH").unwrap_or_default();
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    let found = beside.into_iter().chain(env::split_paths(&search)).map(|dir| dir.join(name)).find(runs)?;
    path::absolute(found).ok()
}
