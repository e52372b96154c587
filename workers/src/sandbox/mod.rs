//! Confines a job, in two rings.
//!
//! The job's process, and each tool that it starts, can read only the toolchain, write only its scratch
//! folder, and reach no network and no other process. That is all that a module gains if it takes over
//! the compiler.
//!
//! The thread that runs LLVM and MLIR cannot name any file at all, so no input can read one or depend on
//! one, as `.incbin` would. What that thread needs of files and tools, it asks of the [`broker`].

pub mod broker;
mod files;
pub mod process;
mod system_calls;

use crate::report::{Failure, Result};
use kiln_proto::worker::Confinement;
use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

/// Applies a layer, if `mode` asks for that. It may fail only where `mode` says so.
fn apply<T, E: Display>(
    mode: Confinement,
    layer: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<Option<T>> {
    match mode {
        Confinement::Off => Ok(None),
        Confinement::WherePossible => Ok(layer().ok()),
        Confinement::Required => layer()
            .map(Some)
            .map_err(|why| Failure::toolchain(format!("the worker cannot confine itself: {why}"))),
    }
}

/// The part of the outer ring that the worker draws once, round itself and all its forks.
pub struct Inherited {
    mode: Confinement,
    readable: Vec<PathBuf>,
    /// A failure is for each job to report.
    system_calls: Result<()>,
}

impl Inherited {
    /// It confines the calling thread, so there must be no other.
    pub fn begin(mode: Confinement) -> Inherited {
        let readable = files::readable();
        Inherited { mode, readable, system_calls: apply(mode, system_calls::allow_for_worker).map(drop) }
    }
}

/// The outer ring, as far as it can be drawn before the job is known.
pub struct Outer {
    mode: Confinement,
    files: Option<files::Rules>,
}

impl Outer {
    /// It holds for this thread and all that it starts, so there must be no other yet.
    pub fn begin(Inherited { mode, readable, system_calls }: &Inherited) -> Result<Outer> {
        system_calls.clone()?;
        let files = apply(*mode, || files::Rules::new(readable))?;
        apply(*mode, system_calls::refuse_supervising)?;
        Ok(Outer { mode: *mode, files })
    }

    /// Only the compiler's thread may have been started since, as it can name no file anyway.
    pub fn finish(self, scratch: &Path) -> Result<()> {
        self.files.map_or(Ok(()), |files| apply(self.mode, || files.restrict(scratch)).map(drop))
    }
}

/// The inner ring, for the calling thread.
pub fn confine_compiler(mode: Confinement) -> Result<()> {
    apply(mode, system_calls::allow_for_compiler).map(drop)
}
