//! The local tier for async callers. Its failure policy is here, once: a read that fails is a miss, only a failed
//! check of content drops an entry, and a write that fails is logged and counted.

use super::{blocking::BlockingTier, files::Files, shelf::Usage, transient::SHARE_DIVISOR};
use crate::{
    blocking::{blocking, bulk},
    body::Body,
    clock::Clock,
    disk::{self, Disk},
    entry::{Entry, Origin},
    id::{EntryId, Space, Tenant},
    pins::Pin,
    record::Record,
    seal::{damaged, is_damage},
    shares::Shares,
};
use bytes::Bytes;
use kiln_proto::{CHUNK_BYTES, Digest};
use std::{
    collections::{HashMap, HashSet},
    io::{self, Read},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::Semaphore;

/// More changes than this wait without a thread, so that a slow disk leaves threads for hits.
const MAX_WRITERS: usize = 16;

pub struct LocalConfig {
    /// [`crate::Folder::store`].
    pub root: PathBuf,
    pub shares: Shares,
    pub max_memory: u64,
    /// What to count an entry under in [`Usage::labels`], by its record. Empty for nothing.
    pub label_of: fn(Space, &[u8]) -> String,
}

pub struct Local {
    pub(super) tier: Arc<BlockingTier>,
    writers: Arc<Semaphore>,
    /// Why the catalog could not be loaded, when that was last tried.
    load_failure: Mutex<Option<String>>,
    /// So that a full disk is logged once, and not for each entry.
    was_full: AtomicBool,
    is_swept: AtomicBool,
}

pub enum Verified {
    /// With the size of its blobs.
    Sound(u64),
    /// With the reason.
    Dropped(String),
    /// It was evicted meanwhile.
    Gone,
}

enum Effort {
    Light,
    Bulk,
}

impl Local {
    /// It touches no file.
    pub fn new(config: LocalConfig, disk: Arc<dyn Disk>, clock: Arc<dyn Clock>) -> Local {
        let LocalConfig { root, shares, max_memory, label_of } = config;
        Local {
            tier: Arc::new(BlockingTier::new(Files::new(disk, root, label_of), clock, shares, max_memory)),
            writers: Arc::new(Semaphore::new(MAX_WRITERS)),
            load_failure: Mutex::default(),
            was_full: AtomicBool::new(false),
            is_swept: AtomicBool::new(false),
        }
    }

    pub fn now(&self) -> u64 {
        self.tier.clock.now()
    }

    /// Reads an entry, and counts that as a use. An error means that it may be there, but cannot be read now.
    pub(crate) async fn get(&self, id: &EntryId) -> io::Result<Option<Arc<Entry>>> {
        let generation = {
            let (now, mut state) = (self.now(), self.tier.state());
            if let Some(entry) = state.memory.get(id) {
                state.catalog.touch(id, now);
                state.catalog.stats_of(id).memory_reads += 1;
                return Ok(Some(entry));
            }
            state.memory.generation()
        };
        let entry = match self.read(id, Effort::Light, read_if_small).await? {
            Some(None) => self.peek(id).await?,
            small => small.flatten(),
        };
        let Some(entry) = entry.map(Arc::new) else { return Ok(None) };
        let (now, mut state) = (self.now(), self.tier.state());
        state.catalog.touch(id, now);
        state.catalog.stats_of(id).disk_reads += 1;
        state.memory.keep(id, &entry, generation);
        Ok(Some(entry))
    }

    /// Reads an entry without counting a use, and leaves its blobs in their files.
    pub async fn peek(&self, id: &EntryId) -> io::Result<Option<Entry>> {
        self.read(id, Effort::Bulk, BlockingTier::entry).await
    }

    /// [`Entry::record`] alone. Looking at it is no use of the entry.
    pub async fn record(&self, id: &EntryId) -> Option<Bytes> {
        Some(self.whole_record(id).await?.content)
    }

    pub(crate) async fn whole_record(&self, id: &EntryId) -> Option<Record> {
        self.read(id, Effort::Light, BlockingTier::record).await.ok()?
    }

    /// The same with its origin, for a caller that reads many and may block. It leaves damage to be found by others.
    pub fn record_blocking(&self, id: &EntryId) -> Option<(Bytes, Origin)> {
        self.try_record_blocking(id).ok()?
    }

    /// The same, for a caller that must not pass over an entry that cannot be read now.
    pub fn try_record_blocking(&self, id: &EntryId) -> io::Result<Option<(Bytes, Origin)>> {
        match self.tier.record(id) {
            Err(error) if is_damage(&error) => Ok(None),
            read => Ok(read?.map(|record| (record.content, record.origin))),
        }
    }

    async fn read<T: Send + 'static>(
        &self,
        id: &EntryId,
        effort: Effort,
        read: fn(&BlockingTier, &EntryId) -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        if self.lacks(id) {
            return Ok(None);
        }
        match self.check(id, effort, read).await {
            Err(error) if is_damage(&error) => Ok(None),
            other => other,
        }
    }

    /// Runs `check` on an entry, and drops the entry if that finds damage.
    async fn check<T: Send + 'static>(
        &self,
        id: &EntryId,
        effort: Effort,
        check: impl Fn(&BlockingTier, &EntryId) -> io::Result<T> + Copy + Send + 'static,
    ) -> io::Result<T> {
        let (tier, owned) = (self.tier.clone(), id.clone());
        let work = move || check(&tier, &owned);
        let mut result = match effort {
            Effort::Light => blocking(work).await,
            Effort::Bulk => bulk(work).await,
        };
        if result.as_ref().is_err_and(is_damage) {
            let id = id.clone();
            result = self.change(move |tier| tier.drop_if_damaged(&id, |tier| check(tier, &id))).await;
        }
        result.inspect_err(|error| {
            self.tier.faults.add(1);
            let what = if is_damage(error) { "dropping a damaged entry" } else { "cannot read an entry" };
            tracing::warn!(%id, "{what}: {error}");
        })
    }

    /// Goes further than a hit does: every blob is decompressed and hashed, and `is_sound` judges the record. It
    /// fails where the entry cannot be read, and then drops nothing.
    pub async fn verify(&self, id: &EntryId, is_sound: fn(&EntryId, &Entry) -> bool) -> io::Result<Verified> {
        let check = move |tier: &BlockingTier, id: &EntryId| {
            let Some(entry) = tier.entry(id)? else { return Ok(Verified::Gone) };
            for blob in &entry.blobs {
                if Digest::of_reader(blob.reader()?).map_err(from_zstd)? != blob.digest {
                    return Err(damaged("the content"));
                }
            }
            if is_sound(id, &entry) { Ok(Verified::Sound(entry.size())) } else { Err(damaged("the record")) }
        };
        match self.check(id, Effort::Bulk, check).await {
            Err(error) if is_damage(&error) => Ok(Verified::Dropped(error.to_string())),
            other => other,
        }
    }

    pub(crate) async fn put(&self, id: &EntryId, entry: &Arc<Entry>, shared: bool) -> io::Result<()> {
        let (id, entry) = (id.clone(), entry.clone());
        self.log_failure("store an entry", self.change(move |tier| tier.put(&id, &entry, shared)).await)
    }

    pub(crate) async fn pin(&self, id: &EntryId, pin: Option<Pin>) -> io::Result<bool> {
        let id = id.clone();
        self.change(move |tier| tier.pin(&id, pin)).await
    }

    pub(crate) async fn remove(&self, id: &EntryId) -> io::Result<bool> {
        let id = id.clone();
        self.change(move |tier| tier.remove(&[id])).await
    }

    pub(crate) async fn remove_all(&self, ids: Vec<EntryId>) -> io::Result<()> {
        self.change(move |tier| tier.remove(&ids).map(drop)).await
    }

    /// Resolves when every entry is known. Hits do not need that; changes, listings and [`Local::stats`] do.
    pub async fn load(&self) -> io::Result<()> {
        if self.tier.state().catalog.is_loaded {
            return Ok(());
        }
        let loaded = self.change(|tier| tier.writer().map(drop)).await;
        *self.load_failure.lock().unwrap() = loaded.as_ref().err().map(io::Error::to_string);
        loaded
    }

    /// False, too, until the catalog is loaded.
    pub fn contains(&self, id: &EntryId) -> bool {
        self.tier.state().catalog.get(id).is_some()
    }

    /// As [`Local::contains`], and counts a use.
    pub fn touch(&self, id: &EntryId) -> bool {
        let (now, mut state) = (self.now(), self.tier.state());
        let is_there = state.catalog.get(id).is_some();
        if is_there {
            state.catalog.touch(id, now);
        }
        is_there
    }

    /// The most disk space that a tenant's transient entries take together. Past it, they make room for each other.
    pub fn transient_room(&self, tenant: &Tenant) -> u64 {
        self.tier.shares.limit(tenant) / SHARE_DIVISOR
    }

    pub fn shares(&self) -> &Shares {
        &self.tier.shares
    }

    pub(crate) fn room_for_pins(&self, tenant: &Tenant) -> u64 {
        self.tier.state().catalog.room_for_pins(tenant, &self.tier.shares)
    }

    /// From now on, notes the entries that are used after so long without a use.
    pub(crate) fn watch_revivals(&self, idle: Duration) {
        self.tier.state().catalog.long_idle = Some(idle.as_micros() as u64);
    }

    pub(crate) fn take_revived(&self) -> HashSet<EntryId> {
        std::mem::take(&mut self.tier.state().catalog.revived)
    }

    pub(crate) fn count_download(&self, id: &EntryId) {
        self.tier.state().catalog.stats_of(id).shared_reads += 1;
    }

    pub(crate) fn lacks(&self, id: &EntryId) -> bool {
        self.tier.state().catalog.lacks(id)
    }

    /// `None` where the entry is not known.
    pub(crate) fn is_shared(&self, id: &EntryId) -> Option<bool> {
        self.tier.state().catalog.get(id).map(|usage| usage.shared)
    }

    pub(crate) fn set_shared(&self, id: &EntryId, shared: bool) {
        self.tier.state().catalog.set_shared(id, shared);
    }

    /// Each tenant's least recently used first.
    pub(crate) fn unshared(&self) -> Vec<EntryId> {
        let state = self.tier.state();
        let unshared = state.catalog.shelves.values().flat_map(|shelf| {
            shelf.iter().filter(|(_, row)| !row.shared).take(shelf.usage.unshared as usize)
        });
        unshared.map(|(id, _)| id.clone()).collect()
    }

    /// Of all tenants together, without labels.
    pub fn stats(&self) -> Usage {
        let mut total = Usage::default();
        self.tier.state().catalog.shelves.values().for_each(|shelf| total.add(&shelf.usage));
        total
    }

    /// Of each tenant that is `wanted`, and has used this store.
    pub fn stats_by_tenant(&self, wanted: impl Fn(&Tenant) -> bool) -> HashMap<Tenant, Usage> {
        let state = self.tier.state();
        let shelves = state.catalog.shelves.iter().filter(|(tenant, _)| wanted(tenant));
        shelves.map(|(tenant, shelf)| (tenant.clone(), shelf.usage.clone())).collect()
    }

    /// Reads and writes that failed or found damage.
    pub fn faults(&self) -> u64 {
        self.tier.faults.get()
    }

    /// Why nothing is being stored just now, if that is so.
    pub fn outage(&self) -> Option<String> {
        let is_loaded = self.tier.state().catalog.is_loaded;
        let load_failure = || self.load_failure.lock().unwrap().clone().filter(|_| !is_loaded);
        self.tier.files.require_room(0).err().map(|full| full.to_string()).or_else(load_failure)
    }

    /// To be called before the daemon listens. sled must not run out of descriptors while it opens a database of format
    /// 1, which has the only copy of its records.
    pub async fn prepare(&self) {
        let _ =
            self.log_failure("open the index of format 1", self.change(BlockingTier::has_old_index).await);
    }

    /// To be called every second or so. It saves the order of use, clears away what a crash left, and migrates.
    pub async fn maintain(&self) {
        let maintained = async {
            self.load().await?;
            let flushed = self.change(BlockingTier::flush).await;
            if !self.is_swept.swap(true, Relaxed) {
                self.sweep().await?;
            }
            while self.change(BlockingTier::migrate_some).await? {}
            flushed
        };
        let _ = self.log_failure("keep the store's index up to date", maintained.await);
    }

    /// Removes the blobs that no entry names, and counts them.
    pub async fn sweep(&self) -> io::Result<u64> {
        self.change(BlockingTier::sweep).await
    }

    /// Saves the order of use, and then leaves the folder alone. Entries can still be read.
    pub async fn close(&self) {
        let tier = self.tier.clone();
        let closed = blocking(move || {
            let flushed = tier.flush();
            tier.close();
            flushed
        });
        let _ = self.log_failure("save the index", closed.await);
    }

    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&BlockingTier) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (tier, permit) = (self.tier.clone(), self.writers.clone().acquire_owned().await);
        blocking(move || {
            let _until_it_is_done = permit;
            change(&tier)
        })
        .await
    }

    fn log_failure<T>(&self, what: &str, result: io::Result<T>) -> io::Result<T> {
        let is_fault = result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::FileTooLarge);
        self.tier.faults.add(is_fault.into());
        match &result {
            Err(error) if !disk::is_full(error) => tracing::warn!("cannot {what}: {error}"),
            Err(error) if !self.was_full.swap(true, Relaxed) => tracing::warn!(
                "cannot {what}: {error}; compiling without caching until there is space, or a lower --max-size"
            ),
            Ok(_) if self.was_full.load(Relaxed) && self.outage().is_none() => {
                self.was_full.store(false, Relaxed);
                tracing::info!("the store's disk has space again");
            }
            _ => {}
        }
        result
    }
}

/// The entry with its blobs in memory, or `Some(None)` where they are too large for that.
fn read_if_small(tier: &BlockingTier, id: &EntryId) -> io::Result<Option<Option<Entry>>> {
    let Some(record) = tier.record(id)? else { return Ok(None) };
    if record.size() > CHUNK_BYTES as u64 {
        return Ok(Some(None));
    }
    let mut entry = tier.entry_of(id, record)?;
    for blob in entry.blobs.iter_mut().filter(|blob| blob.in_memory().is_none()) {
        let mut bytes = Vec::with_capacity(blob.size as usize);
        blob.reader()?.take(blob.size).read_to_end(&mut bytes).map_err(from_zstd)?;
        let read = Some(Body::from_bytes(bytes.into()))
            .filter(|read| (read.digest, read.size) == (blob.digest, blob.size));
        *blob = read.ok_or_else(|| damaged("a blob"))?;
    }
    Ok(Some(Some(entry)))
}

/// zstd's own errors, unlike those of the file that it reads, have no number.
fn from_zstd(error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() { error } else { damaged("a blob") }
}
