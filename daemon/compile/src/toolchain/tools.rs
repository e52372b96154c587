//! The current snapshot, and a request's hold on it.

use super::{record::Record, snapshot::Snapshot};
use kiln_proto::{Failure, Family, Fault, Kind, local, v1};
use kiln_store::StateFile;
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub struct Toolchains {
    /// Those that this node has workers for. With none, it never looks for the worker program.
    pub families: Vec<Family>,
    /// The worker program, where a flag names it.
    program: Option<PathBuf>,
    /// Where the last record is kept.
    file: StateFile,
    current: Mutex<Option<Arc<Snapshot>>>,
    /// Held while a snapshot is taken, so that a burst of requests takes one. It counts them.
    generation: tokio::sync::Mutex<u64>,
}

/// The tools behind one output kind of one family.
#[derive(Clone)]
pub struct Tools {
    snapshot: Arc<Snapshot>,
    output: (Family, Kind),
}

impl Tools {
    pub fn toolchain(&self) -> &Arc<v1::Toolchain> {
        &self.snapshot.outputs[&self.output].toolchain
    }

    /// Whether the fingerprint is still that of the files on disk.
    pub fn unchanged(&self) -> bool {
        self.snapshot.unchanged_for(self.output)
    }

    pub fn program(&self) -> &Path {
        &self.snapshot.program
    }

    /// Rises with each snapshot. A worker may only serve the one that it was started under.
    pub fn generation(&self) -> u64 {
        self.snapshot.generation
    }
}

impl Toolchains {
    pub fn new(families: Vec<Family>, program: Option<PathBuf>, file: StateFile) -> Toolchains {
        Toolchains { families, program, file, current: Mutex::default(), generation: Default::default() }
    }

    /// `None` where this node has no workers for `family`.
    pub async fn tools(&self, family: Family, kind: Kind) -> Result<Option<Tools>, Failure> {
        if !self.families.contains(&family) {
            return Ok(None);
        }
        let output = (family, kind);
        let snapshot = self.snapshot_where(|snapshot| snapshot.unchanged_for(output)).await?;
        if !snapshot.outputs.contains_key(&output) {
            return Err(Failure::new(
                Fault::Toolchain,
                format!("this kiln-worker cannot emit {kind} for {family}"),
            ));
        }
        Ok(Some(Tools { snapshot, output }))
    }

    /// This node's own families, and their tools as they are now.
    pub async fn report(&self, with_architectures: bool) -> Result<v1::GetTargetsResponse, Failure> {
        if self.families.is_empty() {
            return Ok(v1::GetTargetsResponse::default());
        }
        Ok(self.snapshot_where(Snapshot::unchanged).await?.report(&self.families, with_architectures))
    }

    async fn snapshot_where(&self, holds: impl Fn(&Snapshot) -> bool) -> Result<Arc<Snapshot>, Failure> {
        let current = || {
            let snapshot = self.current.lock().unwrap().clone();
            snapshot.filter(|snapshot| holds(snapshot))
        };
        if let Some(snapshot) = current() {
            return Ok(snapshot);
        }
        let mut generation = self.generation.lock().await;
        if let Some(snapshot) = current() {
            return Ok(snapshot);
        }
        let program =
            self.program.clone().or_else(|| local::find_program("kiln-worker")).ok_or_else(|| {
                Failure::new(Fault::Toolchain, "kiln-worker is neither beside kilnd nor on the daemon's PATH")
            })?;
        let record = Record::load_or_take(&program, &self.file).await?;
        *generation += 1;
        let snapshot = Arc::new(Snapshot::new(record, program, *generation));
        *self.current.lock().unwrap() = Some(snapshot.clone());
        Ok(snapshot)
    }
}
