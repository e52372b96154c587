//! Telling by its key which tool asks, for what the protocols do not say: whether it will write what it misses, how
//! long it can be kept waiting, and whether it can bear an error.

use bytes::Bytes;
use std::time::Duration;

/// A kernel has fewer than ten.
const MAX_TRITON_FILES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// One of Inductor's compiled graphs.
    TorchGraph,
    /// Any other of PyTorch's caches. Their entries are written after a first run, which in a distributed job needs
    /// the very ranks that would be waiting.
    Torch,
    /// The list of a kernel's files, which is written after them.
    TritonGroup,
    Triton,
    Ccache,
    Sccache,
    /// What sccache reads and writes as it starts. It does not start if it may not read this.
    SccacheCheck,
    /// An action result, for Bazel or Buck2.
    Action,
    Unknown,
}

impl Tool {
    /// sccache is left unknown: it has a few connections for all its compiles, and may wait only half a second.
    pub fn of_redis_key(key: &[u8]) -> Tool {
        match key {
            _ if key.starts_with(b"pt2:fx-graph") => Tool::TorchGraph,
            _ if key.starts_with(b"pt2:") => Tool::Torch,
            _ if key.windows(7).any(|part| part == b"__grp__") => Tool::TritonGroup,
            _ if key.starts_with(b"triton:") => Tool::Triton,
            _ if key.starts_with(b"ccache:") => Tool::Ccache,
            _ if key.ends_with(b".sccache_check") => Tool::SccacheCheck,
            _ => Tool::Unknown,
        }
    }

    /// `parts` are those of the path. ccache can lay out its keys as Bazel does.
    pub fn of_path(parts: &[&[u8]], user_agent: &[u8]) -> Tool {
        match parts {
            _ if user_agent.starts_with(b"ccache/") => Tool::Ccache,
            [.., b".sccache_check"] => Tool::SccacheCheck,
            [.., [a], [b], [c], hash] if hash.len() == 64 && hash.starts_with(&[*a, *b, *c]) => Tool::Sccache,
            [.., b"ac", _] => Tool::Action,
            _ => Tool::Unknown,
        }
    }

    /// How long a miss may be held while another client makes the entry: a little under the tool's own timeout.
    pub fn patience(self) -> Option<Duration> {
        match self {
            Tool::TorchGraph | Tool::TritonGroup => Some(Duration::MAX),
            Tool::Ccache => Some(Duration::from_secs(8)),
            Tool::Sccache | Tool::Action => Some(Duration::from_secs(45)),
            Tool::Torch | Tool::Triton | Tool::SccacheCheck | Tool::Unknown => None,
        }
    }

    /// Whether it has no setting that makes it read and not write.
    pub fn always_writes(self) -> bool {
        matches!(self, Tool::TorchGraph | Tool::TritonGroup)
    }

    /// Whether one process asks over several connections that outlast a compile.
    pub fn pools_connections(self) -> bool {
        matches!(self, Tool::Sccache | Tool::Action)
    }

    /// Whether an error in place of a value or of `OK` may stop the user's program.
    pub fn raises_errors(self) -> bool {
        matches!(self, Tool::TorchGraph | Tool::Torch | Tool::TritonGroup | Tool::Triton)
    }

    /// Whether even being asked for a token does, since it can send none.
    pub fn has_no_token(self) -> bool {
        matches!(self, Tool::TritonGroup | Tool::Triton)
    }
}

/// ccache reads one of these on the way to each result, so only the result saves the compile's time.
pub fn is_ccache_manifest(value: &[u8]) -> bool {
    matches!(value, [0xcc, 0xac, _, 1, ..])
}

/// The keys of the files that one of Triton's groups lists. Triton 3.3 fails if it finds the list and not a file.
pub fn triton_files(key: &[u8], value: &[u8]) -> Option<Vec<Bytes>> {
    let (before, rest) = str::from_utf8(key).ok()?.rsplit_once("__grp__")?;
    let ((_, after), list) =
        (rest.rsplit_once(".json")?, serde_json::from_slice::<serde_json::Value>(value).ok()?);
    let names = list["child_paths"].as_array().filter(|names| names.len() <= MAX_TRITON_FILES)?;
    names.iter().map(|name| Some(format!("{before}{}{after}", name.as_str()?).into())).collect()
}
