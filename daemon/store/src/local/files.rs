//! The store on disk, format 2.
//!
//! ```text
//! DIR/kiln.format                   "kiln store 2\n"; a folder with a higher number is refused untouched
//! DIR/kilnd.lock                    PID [" stopping"] "\n"; its flock is held by the folder's one daemon
//! DIR/store/entries/XX/ID           sealed(ID, Record)
//! DIR/store/blobs/XX/HASH[.TENANT]  a BlobFile; without TENANT for the default one
//! DIR/store/usage/                  the index, a sled 0.34 database: ID -> sealed(ID, IndexRow)
//! DIR/store/NAME                    sealed(NAME, message), for the state files of other crates
//! DIR/store/scratch/                work in progress; emptied at every start
//! ```
//!
//! XX is the start of the file's name. An entry is written after its blobs and removed before them, each by one
//! call, so a crash leaves at most a stray blob. There is no fsync: a file that a power cut tears fails its check,
//! and is a miss.

use crate::{
    body::{self, Body},
    disk::{self, Cursor, Disk},
    id::{EntryId, Space, Tenant},
    record::{BlobFile, BlobRef, MAX_RECORD_BYTES, Record},
    seal::{self, damaged, is_damage},
};
use kiln_proto::{Digest, Hasher};
use prost::Message;
use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub const ENTRIES: &str = "entries";
pub const BLOBS: &str = "blobs";

pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
    pub label_of: fn(Space, &[u8]) -> String,
    /// Numbers the files in `scratch`.
    staged: AtomicU64,
}

/// A file in `scratch`, which is removed unless it is moved into place.
pub struct Staged<'a> {
    files: &'a Files,
    path: Option<PathBuf>,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, root: PathBuf, label_of: fn(Space, &[u8]) -> String) -> Files {
        Files { disk, root, label_of, staged: AtomicU64::new(0) }
    }

    fn path(&self, kind: &str, name: &str) -> PathBuf {
        self.root.join(kind).join(&name[..2]).join(name)
    }

    pub fn entry_path(&self, id: &EntryId) -> PathBuf {
        self.path(ENTRIES, &id.to_string())
    }

    pub fn blob_path(&self, tenant: &Tenant, hash: Digest) -> PathBuf {
        self.path(BLOBS, &if tenant.is_default() { hash.to_string() } else { format!("{hash}.{tenant}") })
    }

    pub fn entry_at(&self, path: &Path) -> Option<EntryId> {
        let name = path.file_name()?.to_str()?;
        EntryId::parse(name).filter(|_| path.parent().is_some_and(|folder| folder.ends_with(&name[..2])))
    }

    pub fn blob_at(&self, path: &Path) -> Option<(Tenant, Digest)> {
        let name = path.file_name()?.to_str()?;
        let (hash, tenant) = name.split_once('.').unwrap_or((name, "default"));
        Some((Tenant::named(tenant)?, hash.parse().ok()?))
    }

    /// Shows the path of every file under [`ENTRIES`] or [`BLOBS`] to `see`.
    pub fn walk(&self, kind: &str, mut see: impl FnMut(PathBuf) -> io::Result<()>) -> io::Result<()> {
        let list = |folder: PathBuf| match self.disk.list(&folder) {
            Ok(names) => Ok(names.into_iter().map(|name| folder.join(name)).collect()),
            Err(error) if is_damage(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        };
        list(self.root.join(kind))?
            .into_iter()
            .try_for_each(|folder| list(folder)?.into_iter().try_for_each(&mut see))
    }

    pub fn require_room(&self, bytes: u64) -> io::Result<()> {
        disk::require_room(self.disk.free(&self.root), bytes)
    }

    /// The record, and how long its file is. `None` where there is no file.
    pub fn read_record(&self, id: &EntryId) -> io::Result<Option<(Record, u64)>> {
        let (name, mut sealed) = (id.to_string(), Vec::with_capacity(4096));
        match self.disk.open(&self.path(ENTRIES, &name)) {
            Ok(file) => Cursor::new(file).take(MAX_RECORD_BYTES).read_to_end(&mut sealed)?,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        Ok(Some((seal::decode(seal::unseal(name, &sealed)?)?, sealed.len() as u64)))
    }

    /// A blob whose stored bytes have all been checked, so that a hit never breaks off. A file stays as it is: its
    /// hash, which the sealed record names, vouches for it without the cost of decompressing it twice.
    pub fn read_blob(&self, tenant: &Tenant, blob: &BlobRef) -> io::Result<Body> {
        let Some(BlobFile { hash, bytes }) = &blob.file else { return blob.inline_body() };
        let hash = seal::digest(hash)?;
        let file = self.disk.open(&self.blob_path(tenant, hash))?;
        let at = |offset| Cursor { file: file.clone(), offset };
        let ends_there = at(bytes.saturating_sub(1)).read(&mut [0; 2])? == 1;
        if !ends_there || Digest::of_file(*bytes, |buffer, offset| at(offset).read_exact(buffer))? != hash {
            return Err(damaged("a blob's file"));
        }
        Ok(Body::compressed(file, blob.digest()?, blob.size))
    }

    /// Gives the file's length too.
    pub fn stage_record(&self, id: &EntryId, record: &Record) -> io::Result<(Staged<'_>, u64)> {
        let sealed = seal::seal(id.to_string(), &record.encode_to_vec());
        if sealed.len() as u64 > MAX_RECORD_BYTES {
            return Err(io::Error::new(ErrorKind::FileTooLarge, "the entry's record is too large"));
        }
        let (staged, mut file) = self.stage(sealed.len() as u64)?;
        file.write_all(&sealed).map(|()| (staged, sealed.len() as u64))
    }

    pub fn stage_blob(&self, body: &Body) -> io::Result<(Staged<'_>, BlobFile)> {
        let (staged, file) = self.stage(body.size)?;
        let mut out = Hashing(file, Hasher::default());
        body::compress(body.reader()?, &mut out)?;
        Ok((staged, BlobFile { hash: out.1.digest().as_bytes().into(), bytes: out.1.length() }))
    }

    fn stage(&self, bytes: u64) -> io::Result<(Staged<'_>, Box<dyn Write>)> {
        self.require_room(bytes)?;
        let path = self.scratch_path()?;
        let file = self.disk.create(&path)?;
        Ok((Staged { files: self, path: Some(path) }, file))
    }

    /// A name in `scratch` that nothing has.
    pub fn scratch_path(&self) -> io::Result<PathBuf> {
        let folder = self.root.join("scratch");
        self.disk.make_folder(&folder)?;
        Ok(folder.join(format!("staged-{}-{}", std::process::id(), self.staged.fetch_add(1, Relaxed))))
    }
}

impl Staged<'_> {
    /// Takes the place of whatever is at `to`.
    pub fn commit(mut self, to: &Path) -> io::Result<()> {
        let (disk, from) = (&self.files.disk, self.path.as_deref().expect("only this takes it"));
        match disk.rename(from, to) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => disk.remove(to)?,
            Err(error) if is_damage(&error) => {
                let folders: Vec<_> = to.ancestors().skip(1).take(2).collect();
                folders.into_iter().rev().try_for_each(|folder| disk.make_folder(folder))?
            }
            renamed => return renamed.map(|()| self.path = None),
        }
        disk.rename(from, to).map(|()| self.path = None)
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = self.files.disk.remove(path);
        }
    }
}

/// Hashes what passes through.
struct Hashing(Box<dyn Write>, Hasher);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
