//! What the local tier does in the background: saving the index, clearing away strays, and migrating. Each may block.

use super::{
    blocking::{BlockingTier, Writer, lock},
    files::BLOBS,
};
use crate::{id::EntryId, seal::is_damage};
use std::io;

/// How many entries are migrated before other changes get their turn.
const MIGRATION_BATCH: usize = 64;

impl BlockingTier {
    /// Brings the index up to date. Changes go on meanwhile.
    pub fn flush(&self) -> io::Result<()> {
        drop(self.writer()?);
        let mut index = lock(&self.index);
        self.require_open()?;
        let all = || Vec::from_iter(self.state().catalog.iter().map(|(id, _)| id.clone()));
        let row = |id: EntryId| {
            let usage = self.state().catalog.get(&id).cloned();
            (id, usage)
        };
        let count = self.state().catalog.len();
        // An index that has failed may have missed anything.
        let is_rewritten = !index.is_open() || self.state().catalog.has_unsaved() && index.is_wasteful(count);
        if is_rewritten {
            self.files.require_room(0)?;
        }
        let changed = self.state().catalog.take_unsaved();
        let mut ids = if is_rewritten { all() } else { changed.clone() };
        ids.sort_unstable_by_key(|id| id.key);
        let saved = match ids.into_iter().map(row) {
            rows if is_rewritten => self.files.scratch_path().and_then(|staged| index.rewrite(staged, rows)),
            rows if rows.len() > 0 => index.save(rows),
            _ => Ok(()),
        };
        saved.inspect_err(|_| changed.iter().for_each(|id| self.state().catalog.mark_unsaved(id)))
    }

    /// Removes the blobs that no entry names, which a crash can leave, and counts them.
    pub fn sweep(&self) -> io::Result<u64> {
        let mut removed = 0;
        drop(self.writer()?);
        self.files.walk(BLOBS, |path| {
            let is_used =
                || self.files.blob_at(&path).is_some_and(|blob| self.state().catalog.has_blob(&blob));
            if !is_used() {
                let _writer = self.writer()?;
                // It may be one that was being written, or evicted, just now.
                if !is_used() && self.files.disk.open(&path).is_ok() {
                    self.files.disk.remove(&path)?;
                    removed += 1;
                }
            }
            Ok(())
        })?;
        Ok(removed)
    }

    /// Whether the folder still has a database of format 1, which this opens.
    pub fn has_old_index(&self) -> io::Result<bool> {
        self.old_index.is_there(&self.files)
    }

    /// Does the next step of the migration from format 1, if there is one, and says whether more are left.
    pub fn migrate_some(&self) -> io::Result<bool> {
        if !self.has_old_index()? {
            return Ok(false);
        }
        let writer = self.writer()?;
        if self.old_index.copy_some(MIGRATION_BATCH, |id| self.copy_from_old_index(id, &writer))? {
            return Ok(true);
        }
        drop(writer);
        self.flush()?;
        self.files.disk.sync_all(&self.files.root)?;
        let _writer = self.writer()?;
        self.old_index.retire(&self.files).map(|()| false)
    }

    fn copy_from_old_index(&self, id: &EntryId, writer: &Writer) -> io::Result<()> {
        let has_file = match self.files.read_record(id) {
            Err(error) if is_damage(&error) => false,
            found => found?.is_some(),
        };
        if has_file || self.state().catalog.lacks(id) {
            return Ok(());
        }
        match self.old_index.record(&self.files, id) {
            Ok(Some(record)) => {
                self.state().catalog.set_label(id, (self.files.label_of)(id.space, &record.content));
                return self.files.stage_record(id, &record)?.0.commit(&self.files.entry_path(id));
            }
            Err(error) if !is_damage(&error) => return Err(error),
            _ => tracing::warn!(%id, "leaving behind a damaged entry of format 1"),
        }
        self.faults.add(1);
        self.forget(id, writer);
        Ok(())
    }
}
