//! Reading a folder.

use super::{
    blocking,
    tree::{Blob, MAX_ENTRIES, Node, Snapshot, stays_inside},
};
use crate::Error;
use kiln_proto::{Digest, Fault};
use std::{
    fs::{self, File, Metadata},
    io::{self, Seek},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use walkdir::WalkDir;

/// Starts the name of a restore's unfinished work, which is part of no snapshot.
pub const STAGING_PREFIX: &str = ".kiln-restore-";

pub struct Scan {
    pub folder: PathBuf,
    pub snapshot: Snapshot,
    pub left_out: Vec<PathBuf>,
    listing: Arc<Listing>,
}

/// All that is in a folder, by its path there.
pub type Listing = Vec<(PathBuf, Metadata)>;

/// What has gone since its folder was read is passed over.
pub fn list(folder: &Path) -> Result<Listing, Error> {
    let unread = |path: &Path, error| Error::file("read", path, error);
    fs::read_dir(folder).map_err(|error| unread(folder, error))?;
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let walk = walk
        .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()));
    let mut listing = Vec::new();
    for entry in walk {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) => {
                listing.push((path.strip_prefix(folder).unwrap_or(&path).into(), metadata))
            }
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                return Err(unread(&path, error.into()));
            }
        }
        if listing.len() > MAX_ENTRIES {
            let why = format!("{} has more than {MAX_ENTRIES} files and folders", folder.display());
            return Err(Error::new(Fault::TooLarge, why));
        }
    }
    Ok(listing)
}

pub fn hash(path: &Path) -> io::Result<Blob> {
    let mut file = File::open(path)?;
    Ok(Blob { digest: Digest::of_reader(&file)?, size: file.stream_position()? })
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// `None` for what no snapshot holds.
pub fn read_node(path: &Path, name: &str, metadata: &Metadata) -> io::Result<Option<Node>> {
    Ok(match metadata.file_type() {
        kind if kind.is_dir() => Some(Node::Folder),
        kind if kind.is_file() => {
            Some(Node::File { blob: hash(path)?, is_executable: is_executable(metadata) })
        }
        kind if kind.is_symlink() => {
            let target = fs::read_link(path)?.into_os_string().into_string().ok();
            target.filter(|target| stays_inside(name, target)).map(Node::Link)
        }
        _ => None,
    })
}

impl Scan {
    /// `None` where a file has gone before it could be read.
    pub async fn of(folder: &Path) -> Result<Option<Scan>, Error> {
        let folder = folder.to_owned();
        blocking(move || {
            let (listing, mut snapshot, mut left_out) = (list(&folder)?, Snapshot::default(), Vec::new());
            for (name, metadata) in &listing {
                let path = folder.join(name);
                let not_text = || Error::new(Fault::Input, format!("the name of {path:?} is not UTF-8"));
                let name = name.to_str().ok_or_else(not_text)?;
                match read_node(&path, name, metadata) {
                    Ok(Some(node)) => drop(snapshot.0.insert(name.into(), node)),
                    Ok(None) => left_out.push(path),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                    Err(error) => return Err(Error::file("read", &path, error)),
                }
            }
            Ok(Some(Scan { folder, snapshot, left_out, listing: Arc::new(listing) }))
        })
        .await
    }

    /// Whether nothing has changed since the scan began.
    pub async fn is_current(&self) -> Result<bool, Error> {
        let (folder, before) = (self.folder.clone(), self.listing.clone());
        let stamp = |(path, file): &(PathBuf, Metadata)| {
            // A folder's own time also moves with files that came and went.
            (
                path.clone(),
                (!file.is_dir()).then(|| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())),
            )
        };
        blocking(move || Ok(list(&folder)?.iter().map(stamp).eq(before.iter().map(stamp)))).await
    }
}
