//! From a store of format 1, whose records were in sled, to format 2. Its blobs stay where they are.
//!
//! ```text
//! DIR/store/index/  a sled 0.34 database of rows
//! row = id -> sealed(id, record)  |  "u" id -> sealed("u" id, Usage1)
//! id  = "a" artifact-key:32  |  "r" request-key:32
//! ```
//!
//! Until an entry has its file, it is served, listed and evicted from there, so nothing waits for the migration, or
//! for room to do it. The database goes only when all of its entries have files that outlast a power cut. A migration
//! that is cut short thus starts again.

use super::{files::Files, row::IndexRow};
use crate::{
    disk::Table,
    format1,
    id::EntryId,
    record::{BlobFile, Record},
    seal::{self, is_damage},
};
use kiln_proto::Key;
use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

const USAGE_PREFIX: &[u8] = b"u";

#[derive(prost::Message)]
struct Usage1 {
    #[prost(uint64, tag = "1")]
    last_used: u64,
    #[prost(uint64, tag = "2")]
    record_bytes: u64,
    #[prost(bytes = "vec", tag = "3")]
    blob: Vec<u8>,
    #[prost(uint64, tag = "4")]
    blob_bytes: u64,
    #[prost(bool, tag = "5")]
    shared: bool,
}

impl From<Usage1> for IndexRow {
    fn from(Usage1 { last_used, record_bytes, blob, blob_bytes, shared }: Usage1) -> IndexRow {
        let files = Vec::from_iter((!blob.is_empty()).then_some(BlobFile { hash: blob, bytes: blob_bytes }));
        // As format 1 reckoned a record's space.
        let old_charge = Some(record_bytes.saturating_add(160).saturating_mul(4));
        IndexRow { last_used, record_bytes, files, shared, old_charge, ..Default::default() }
    }
}

#[derive(Default)]
enum State {
    #[default]
    Unopened,
    Open(Arc<dyn Table>),
    Absent,
}

/// The database of format 1, while the folder has one.
#[derive(Default)]
pub struct OldIndex {
    state: Mutex<State>,
    /// The entries that may have no file yet. The next is the last.
    pending: Mutex<Vec<EntryId>>,
}

fn path(files: &Files) -> PathBuf {
    files.root.join("index")
}

fn row_of(id: &EntryId) -> Vec<u8> {
    [if id.space == format1::REQUESTS { b"r" } else { b"a" }, &id.key.as_bytes()[..]].concat()
}

fn id_of(row: &[u8]) -> Option<EntryId> {
    let (tag, key) = row.split_first()?;
    let key = Key::from_bytes(key.try_into().ok()?);
    match tag {
        b'a' => Some(format1::artifact_id(key)),
        b'r' => Some(format1::request_id(key)),
        _ => None,
    }
}

fn usage_row_of(id: &EntryId) -> Vec<u8> {
    [USAGE_PREFIX, &row_of(id)].concat()
}

impl OldIndex {
    fn table(&self, files: &Files) -> io::Result<Option<Arc<dyn Table>>> {
        let mut state = self.state.lock().unwrap();
        if let State::Unopened = *state {
            *state = match files.disk.list(&path(files)) {
                Err(error) if is_damage(&error) => State::Absent,
                listed => match listed.and_then(|_| files.disk.open_table(&path(files))) {
                    Err(error) if is_damage(&error) => set_aside(files, &error).map(|()| State::Absent)?,
                    table => State::Open(table?),
                },
            };
        }
        Ok(if let State::Open(table) = &*state { Some(table.clone()) } else { None })
    }

    /// Opens it, if the folder has one.
    pub fn is_there(&self, files: &Files) -> io::Result<bool> {
        Ok(self.table(files)?.is_some())
    }

    pub fn record(&self, files: &Files, id: &EntryId) -> io::Result<Option<Record>> {
        let Some(table) = self.table(files)?.filter(|_| format1::has(id)) else { return Ok(None) };
        let (row, usage_row) = (row_of(id), usage_row_of(id));
        let Some((record, usage)) = table.get(&row)?.zip(table.get(&usage_row)?) else { return Ok(None) };
        let mut record = format1::read(id.space, seal::unseal(row, &record)?)?;
        let usage: Usage1 = seal::decode(seal::unseal(usage_row, &usage)?)?;
        record
            .blobs
            .iter_mut()
            .flat_map(|blob| &mut blob.file)
            .for_each(|file| file.bytes = usage.blob_bytes);
        Ok(Some(record))
    }

    /// What the new index would say of each entry. From then on, these are pending.
    pub fn rows(&self, files: &Files) -> io::Result<HashMap<EntryId, IndexRow>> {
        let mut rows = HashMap::new();
        let Some(table) = self.table(files)? else { return Ok(rows) };
        let scanned = table.scan(USAGE_PREFIX, &mut |row, sealed| {
            let usage = seal::unseal(row, sealed).and_then(seal::decode::<Usage1>).ok().map(IndexRow::from);
            rows.extend(id_of(&row[USAGE_PREFIX.len()..]).zip(usage.filter(IndexRow::is_plausible)));
        });
        match scanned {
            Err(error) if is_damage(&error) => tracing::warn!("leaving behind what cannot be read: {error}"),
            other => other?,
        }
        tracing::info!(entries = rows.len(), "migrating the store from format 1");
        // In the order of the keys, sled reads each page once.
        let mut pending = Vec::from_iter(rows.keys().cloned());
        pending.sort_unstable_by_key(|id| (id.space == format1::REQUESTS, id.key));
        *self.pending.lock().unwrap() = pending;
        Ok(rows)
    }

    /// Gives up to `count` pending entries to `copy`, and says whether more are left.
    pub fn copy_some(&self, count: usize, copy: impl Fn(&EntryId) -> io::Result<()>) -> io::Result<bool> {
        let mut pending = self.pending.lock().unwrap();
        for _ in 0..count {
            // One that cannot be copied goes to the end of the line, so that it keeps back no other.
            pending.last().map(&copy).transpose().inspect_err(|_| pending.rotate_right(1))?;
            pending.pop();
        }
        Ok(!pending.is_empty())
    }

    /// Keeps an entry that is being removed from coming back. With `for_good`, also after a crash.
    pub fn remove(&self, files: &Files, id: &EntryId, for_good: bool) -> io::Result<()> {
        let Some(table) = self.table(files)?.filter(|_| format1::has(id)) else { return Ok(()) };
        let removed =
            table.remove(&usage_row_of(id)).and_then(|()| if for_good { table.flush() } else { Ok(()) });
        // sled refuses all writes after one has failed, until it is opened again. That needs room, and reading does not.
        if removed.is_err() && files.require_room(0).is_ok() {
            *self.state.lock().unwrap() = State::Unopened;
        }
        removed
    }

    /// Once none is pending, and their files and their rows in the new index are synced.
    pub fn retire(&self, files: &Files) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        // By one call, since half a database could still be opened.
        let removed = files.scratch_path()?;
        files.disk.rename(&path(files), &removed)?;
        *state = State::Absent;
        drop(state);
        tracing::info!("migrated the store to format 2");
        files.disk.remove(&removed)
    }

    pub fn close(&self) {
        *self.state.lock().unwrap() = State::Absent;
    }
}

fn set_aside(files: &Files, why: &io::Error) -> io::Result<()> {
    let aside = files.root.join("index.damaged");
    tracing::warn!(path = ?aside, "the index of format 1 cannot be read, is set aside, and may be deleted: {why}");
    files.disk.remove(&aside).and_then(|()| files.disk.rename(&path(files), &aside))
}
