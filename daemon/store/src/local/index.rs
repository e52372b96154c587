//! The index on disk. It follows the catalog by up to a second, and the entries' files have the last word, so losing
//! it costs only the order of use and the note of what was uploaded.

use super::row::{IndexRow, ROW_BYTES};
use crate::{
    disk::{Disk, Table},
    id::EntryId,
    seal::{self, is_damage},
};
use prost::Message;
use std::{collections::HashMap, io, path::PathBuf, sync::Arc};

/// The index is written anew when it wastes this part of `--max-size`, and at least [`MIN_WASTE_BYTES`].
const WASTE_DIVISOR: u64 = 12;
const MIN_WASTE_BYTES: u64 = 4 << 20;

pub struct Index {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    /// `None` after a failure, since sled then refuses all writes until it is opened again.
    table: Option<Arc<dyn Table>>,
    max_waste: u64,
    /// The waste that writing it anew left, which doing so again would not remove.
    settled_waste: u64,
}

impl Index {
    pub fn new(disk: Arc<dyn Disk>, path: PathBuf, max_store_bytes: u64) -> Index {
        let max_waste = MIN_WASTE_BYTES.max(max_store_bytes / WASTE_DIVISOR);
        Index { disk, path, table: None, max_waste, settled_waste: 0 }
    }

    pub fn is_open(&self) -> bool {
        self.table.is_some()
    }

    pub fn close(&mut self) {
        self.table = None;
    }

    fn with<T>(&mut self, work: impl FnOnce(&dyn Table) -> io::Result<T>) -> io::Result<T> {
        let table = self.table.take().ok_or_else(|| io::Error::other("the index is closed"))?;
        work(&*table).inspect(|_| self.table = Some(table))
    }

    /// Opens it, and gives every sound row. `None` where it was damaged, and is now empty.
    pub fn open(&mut self) -> io::Result<Option<HashMap<EntryId, IndexRow>>> {
        let mut rows = HashMap::new();
        let mut see = |key: &[u8], value: &[u8]| {
            let id = str::from_utf8(key).ok().and_then(EntryId::parse);
            let usage = seal::unseal(key, value).and_then(seal::decode).ok();
            rows.extend(id.zip(usage.filter(IndexRow::is_plausible)));
        };
        self.table = None;
        match self.disk.open_table(&self.path).and_then(|table| table.scan(b"", &mut see).map(|()| table)) {
            Ok(table) => self.table = Some(table),
            // A file in its folder's place gives `AlreadyExists`.
            Err(error) if is_damage(&error) || error.kind() == io::ErrorKind::AlreadyExists => {
                tracing::warn!("rebuilding the index from the entries, as it cannot be read: {error}");
                self.disk.remove(&self.path)?;
                self.table = Some(self.disk.open_table(&self.path)?);
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
        Ok(Some(rows))
    }

    /// Writes or removes each row, and flushes.
    pub fn save(&mut self, rows: impl Iterator<Item = (EntryId, Option<IndexRow>)>) -> io::Result<()> {
        self.with(|table| write(table, rows))
    }

    /// For an entry that is about to name other blobs. A crash must not leave it with its old row, or the new blobs
    /// would be taken for strays.
    pub fn forget(&mut self, id: &EntryId) {
        let _ = self.with(|table| table.remove(id.to_string().as_bytes()));
    }

    /// sled reuses the space of rows that are gone, but never returns it.
    pub fn is_wasteful(&self, rows: usize) -> bool {
        self.waste(rows) > self.settled_waste + self.max_waste
    }

    fn waste(&self, rows: usize) -> u64 {
        self.disk.used(&self.path).saturating_sub(rows as u64 * ROW_BYTES)
    }

    /// Writes these rows to a new index at `staged`, which then takes this one's place.
    pub fn rewrite(
        &mut self,
        staged: PathBuf,
        rows: impl ExactSizeIterator<Item = (EntryId, Option<IndexRow>)>,
    ) -> io::Result<()> {
        let count = rows.len();
        let replaced = self.disk.open_table(&staged).and_then(|table| write(&*table, rows)).and_then(|()| {
            self.table = None;
            self.disk.remove(&self.path)?;
            self.disk.rename(&staged, &self.path)
        });
        if replaced.is_err() {
            let _ = self.disk.remove(&staged);
            return replaced;
        }
        self.table = Some(self.disk.open_table(&self.path)?);
        self.settled_waste = self.waste(count);
        tracing::info!(rows = count, "rewrote the index");
        Ok(())
    }
}

fn write(table: &dyn Table, rows: impl Iterator<Item = (EntryId, Option<IndexRow>)>) -> io::Result<()> {
    for (id, usage) in rows {
        let key = id.to_string();
        match usage {
            Some(usage) => table.insert(key.as_bytes(), &seal::seal(&key, &usage.encode_to_vec()))?,
            None => table.remove(key.as_bytes())?,
        }
    }
    table.flush()
}
