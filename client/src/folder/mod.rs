//! Snapshots of a folder, for tools whose cache is one.
//!
//! A snapshot is an action result of Bazel's remote API with one output directory, so the daemon has nothing to know
//! of folders. Its action's hash is that of `SCHEMA` and the name; its files are blobs under their BLAKE3 hashes. The
//! daemon gives it out only while it has them all. Later releases must read these, and so keep the schema.

mod remote;
mod restore;
mod scan;
mod tree;

use crate::{Client, Error};
use kiln_proto::{Fault, Hasher, check_namespace};
use remote::Remote;
use scan::Scan;
use serde::Serialize;
use std::path::{Path, PathBuf};
use tree::{Blob, Snapshot};

const SCHEMA: &str = "kiln dir 1";

/// How often a save starts again because the folder has changed under it.
const TRIES: usize = 3;

/// Named snapshots in one namespace; see [`Client::folders`].
#[derive(Clone)]
pub struct Folders {
    client: Client,
    namespace: String,
}

/// What a save or a restore has done.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// Of the snapshot.
    pub files: u64,
    pub bytes: u64,
    /// Those that the other side lacked, with each content once.
    pub files_moved: u64,
    pub bytes_moved: u64,
    /// What a save has passed over: sockets, pipes, devices, and links that lead out of the folder.
    pub left_out: Vec<PathBuf>,
}

impl Transfer {
    fn new(snapshot: &Snapshot, moved: &[Blob]) -> Transfer {
        Transfer {
            files: snapshot.files().count() as u64,
            bytes: snapshot.files().map(|(_, blob, _)| blob.size).sum(),
            files_moved: moved.len() as u64,
            bytes_moved: moved.iter().map(|blob| blob.size).sum(),
            left_out: Vec::new(),
        }
    }
}

impl Client {
    pub fn folders(&self, namespace: impl Into<String>) -> Folders {
        Folders { client: self.clone(), namespace: namespace.into() }
    }
}

impl Folders {
    fn action(&self, name: &str) -> Result<Blob, Error> {
        check_namespace(&self.namespace)?;
        if ["blobs", "compressed-blobs", "uploads"].contains(&&*self.namespace) {
            return Err(Error::new(
                Fault::Request,
                format!("{} is a word of Bazel's remote API; choose another namespace", self.namespace),
            ));
        }
        if name.is_empty() {
            return Err(Error::new(Fault::Request, "a snapshot needs a name"));
        }
        let mut hasher = Hasher::default();
        Ok(Blob { digest: hasher.field(SCHEMA).field(name).digest(), size: hasher.length() })
    }

    /// Stores `folder` as it is at one moment under `name`, in the place of any earlier snapshot.
    pub async fn save(&self, name: &str, folder: &Path) -> Result<Transfer, Error> {
        let action = self.action(name)?;
        for _ in 0..TRIES {
            let Some(scan) = &Scan::of(folder).await? else { continue };
            let saved = self.client.persist(|link| async move {
                let remote = Remote::new(link, &self.namespace);
                let sent = remote.send_files(scan).await;
                // A file that changes fails its check at the daemon.
                if !scan.is_current().await? {
                    return Ok(None);
                }
                let sent = sent?;
                remote.put_snapshot(action, name, &scan.snapshot).await.map(|()| Some(sent))
            });
            if let Some(sent) = saved.await? {
                return Ok(Transfer {
                    left_out: scan.left_out.clone(),
                    ..Transfer::new(&scan.snapshot, &sent)
                });
            }
        }
        let why = format!("{} keeps changing; save it when nothing writes to it", folder.display());
        Err(Error::new(Fault::Input, why))
    }

    /// Makes `folder` the snapshot `name`, and nothing else: what it had beyond that is removed. If this fails, the
    /// folder is as it was.
    pub async fn restore(&self, name: &str, folder: &Path) -> Result<Transfer, Error> {
        let action = self.action(name)?;
        let unknown = || {
            let why = format!(
                "the namespace {} has no snapshot {name:?}, or has lost a part of it",
                self.namespace
            );
            Error::new(Fault::NotFound, why)
        };
        self.client
            .persist(|link| async move {
                let remote = Remote::new(link, &self.namespace);
                let snapshot = remote.get_snapshot(action).await?.ok_or_else(unknown)?;
                let received = restore::install(&remote, &snapshot, folder).await?;
                Ok(Transfer::new(&snapshot, &received))
            })
            .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Fault::Service, error.to_string()))?
}
