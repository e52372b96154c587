//! Reads and changes of the local tier. Each may block.

use super::{
    catalog::Catalog, files::Files, index::Index, load::load, memory::Memory, migrate::OldIndex,
    row::IndexRow,
};
use crate::{
    clock::Clock,
    counter::Counter,
    entry::Entry,
    id::{EntryId, Tenant},
    pins::Pin,
    record::{BlobRef, Record},
    seal::{self, damaged, is_damage},
    shares::Shares,
};
use kiln_proto::Digest;
use std::{
    collections::HashSet,
    io,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

pub struct BlockingTier {
    pub files: Files,
    pub clock: Arc<dyn Clock>,
    pub faults: Counter,
    pub shares: Shares,
    /// Never held across I/O, since every hit takes it.
    state: Mutex<State>,
    /// Held across each change, so that the files and the catalog change in one order.
    writer: Mutex<()>,
    /// Taken after `writer`, where both are.
    pub index: Mutex<Index>,
    pub old_index: OldIndex,
    is_closed: AtomicBool,
}

pub struct State {
    pub catalog: Catalog,
    pub memory: Memory,
}

pub type Writer<'a> = MutexGuard<'a, ()>;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl BlockingTier {
    pub fn new(files: Files, clock: Arc<dyn Clock>, shares: Shares, max_memory: u64) -> BlockingTier {
        BlockingTier {
            index: Mutex::new(Index::new(files.disk.clone(), files.root.join("usage"), shares.max_bytes)),
            state: Mutex::new(State { catalog: Catalog::default(), memory: Memory::new(max_memory) }),
            faults: Counter::default(),
            writer: Mutex::default(),
            old_index: OldIndex::default(),
            is_closed: AtomicBool::new(false),
            files,
            clock,
            shares,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn require_open(&self) -> io::Result<()> {
        if self.is_closed.load(SeqCst) { Err(io::Error::other("the daemon is stopping")) } else { Ok(()) }
    }

    /// The right to change the store. The first to ask loads the catalog, so that `--max-size` holds for it.
    pub fn writer(&self) -> io::Result<Writer<'_>> {
        let writer = lock(&self.writer);
        self.require_open()?;
        if !self.state().catalog.is_loaded {
            let catalog = load(&self.files, &mut lock(&self.index), &self.old_index, &self.faults)?;
            self.state().catalog.load(catalog);
            self.shrink(&writer);
        }
        Ok(writer)
    }

    pub fn record(&self, id: &EntryId) -> io::Result<Option<Record>> {
        let in_file = || Ok(self.files.read_record(id)?.map(|(record, _)| record));
        let found = match in_file() {
            Ok(Some(record)) => return Ok(Some(record)),
            Err(error) if !is_damage(&error) => return Err(error),
            // A migration may end between these reads, so the file is read again.
            _ => self.old_index.record(&self.files, id)?.map_or_else(in_file, |record| Ok(Some(record)))?,
        };
        if found.is_none() && self.state().catalog.get(id).is_some() {
            Err(damaged("the entry's file"))
        } else {
            Ok(found)
        }
    }

    pub fn entry(&self, id: &EntryId) -> io::Result<Option<Entry>> {
        self.record(id)?.map(|record| self.entry_of(id, record)).transpose()
    }

    pub fn entry_of(&self, id: &EntryId, Record { content, blobs, origin, .. }: Record) -> io::Result<Entry> {
        let blobs =
            blobs.iter().map(|blob| self.files.read_blob(&id.tenant, blob)).collect::<io::Result<_>>()?;
        Ok(Entry { record: content, blobs, origin })
    }

    /// For an entry that failed `check`. It may only have been replaced or evicted under its reader, so it is checked
    /// again while nothing can change, and goes only if its content fails again.
    pub fn drop_if_damaged<T>(
        &self,
        id: &EntryId,
        check: impl Fn(&BlockingTier) -> io::Result<T>,
    ) -> io::Result<T> {
        let writer = self.writer()?;
        match check(self) {
            Err(error) if is_damage(&error) => self.remove_locked(id, &writer).and(Err(error)),
            other => other,
        }
    }

    pub fn put(&self, id: &EntryId, entry: &Arc<Entry>, shared: bool) -> io::Result<()> {
        self.require_open()?;
        let mut record =
            Record { content: entry.record.clone(), origin: entry.origin.clone(), ..Default::default() };
        let mut staged_blobs = Vec::new();
        for body in &entry.blobs {
            let mut blob = BlobRef::of(body)?;
            if !blob.is_inline() {
                let (staged, file) = self.files.stage_blob(body)?;
                staged_blobs.push((staged, seal::digest(&file.hash)?));
                blob.file = Some(file);
            }
            record.blobs.push(blob);
        }

        let writer = self.writer()?;
        let old = self.state().catalog.get(id).cloned();
        (record.pinned, record.is_needed) =
            old.as_ref().map(|old| (old.pinned, old.is_needed)).unwrap_or_default();
        let (staged_record, bytes) = self.files.stage_record(id, &record)?;
        let label = (self.files.label_of)(id.space, &record.content);
        let usage = IndexRow { shared, last_used: self.clock.now(), ..IndexRow::of(&record, bytes, label) };
        if usage.disk_bytes() > self.shares.limit(&id.tenant) {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                "it is larger than --max-size or --tenant-size",
            ));
        }
        if old.as_ref().is_some_and(|old| old.files != usage.files) {
            lock(&self.index).forget(id);
            self.state().catalog.mark_unsaved(id);
        }
        // Written even where another entry has the blob, which mends it if it was damaged.
        let committed = staged_blobs
            .into_iter()
            .try_for_each(|(staged, hash)| staged.commit(&self.files.blob_path(&id.tenant, hash)))
            .and_then(|()| staged_record.commit(&self.files.entry_path(id)));
        if committed.is_err() {
            self.remove_unused_blobs(&id.tenant, usage.blobs().map(|(hash, _)| hash), &writer);
            return committed;
        }

        let mut state = self.state();
        let unused = state.catalog.insert(id, usage);
        state.catalog.mark_unsaved(id);
        if old.is_some() {
            state.memory.invalidate(id);
        }
        let generation = state.memory.generation();
        state.memory.keep(id, entry, generation);
        drop(state);
        self.remove_unused_blobs(&id.tenant, unused, &writer);
        self.shrink(&writer);
        Ok(())
    }

    /// Says whether there is such an entry.
    pub fn pin(&self, id: &EntryId, pin: Option<Pin>) -> io::Result<bool> {
        let (pinned, is_needed) = (pin.is_some(), pin == Some(Pin::Needed));
        let _writer = self.writer()?;
        let usage = self.state().catalog.get(id).cloned();
        let Some((usage, record)) = usage.zip(self.record(id)?) else { return Ok(false) };
        let (staged, record_bytes) = self.files.stage_record(id, &Record { pinned, is_needed, ..record })?;
        lock(&self.index).forget(id);
        self.state().catalog.mark_unsaved(id);
        staged.commit(&self.files.entry_path(id))?;
        let mut state = self.state();
        state
            .catalog
            .insert(id, IndexRow { pinned, is_needed, record_bytes, last_used: self.clock.now(), ..usage });
        state.catalog.mark_unsaved(id);
        Ok(true)
    }

    /// Says whether any was there. Someone who removes an entry wants it gone for good, so this waits for the disk. If
    /// that fails, the entry is still served no more, and another try finds what is left of it.
    pub fn remove(&self, ids: &[EntryId]) -> io::Result<bool> {
        let mut folders = HashSet::new();
        for id in ids {
            let (writer, path) = (self.writer()?, self.files.entry_path(id));
            folders.extend(path.parent().filter(|_| !self.state().catalog.lacks(id)).map(Path::to_owned));
            let removed =
                self.old_index.remove(&self.files, id, true).and_then(|()| self.files.disk.remove(&path));
            self.forget(id, &writer);
            removed?;
        }
        for folder in &folders {
            // An entry of format 1 may have had no file.
            self.files
                .disk
                .sync_folder(folder)
                .or_else(|error| if is_damage(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(!folders.is_empty())
    }

    fn remove_locked(&self, id: &EntryId, writer: &Writer) -> io::Result<()> {
        self.old_index.remove(&self.files, id, false)?;
        self.files.disk.remove(&self.files.entry_path(id)).map(|()| self.forget(id, writer))
    }

    pub fn forget(&self, id: &EntryId, writer: &Writer) {
        let mut state = self.state();
        state.memory.invalidate(id);
        let unused = state.catalog.remove(id);
        drop(state);
        self.remove_unused_blobs(&id.tenant, unused, writer);
    }

    fn remove_unused_blobs(&self, tenant: &Tenant, hashes: impl IntoIterator<Item = Digest>, _: &Writer) {
        for hash in hashes.into_iter().filter(|hash| !self.state().catalog.has_blob(&(tenant.clone(), *hash)))
        {
            if let Err(error) = self.files.disk.remove(&self.files.blob_path(tenant, hash)) {
                tracing::warn!("cannot remove a blob: {error}");
            }
        }
    }

    fn shrink(&self, writer: &Writer) {
        let next = || {
            let catalog = &mut self.state().catalog;
            let id = catalog.next_to_evict(&self.shares)?;
            catalog.stats_of(&id).evictions += 1;
            Some(id)
        };
        while let Some(id) = next() {
            // A file that will not go must not keep all others from going.
            if let Err(error) = self.remove_locked(&id, writer) {
                tracing::warn!("cannot evict an entry: {error}");
                self.forget(&id, writer);
            }
        }
    }

    /// Waits for the change in progress, and refuses all later ones.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        let _writer = lock(&self.writer);
        lock(&self.index).close();
        self.old_index.close();
    }
}
