//! The tiers together. Reads go through the local tier to the shared one, and fill the first. Writes go to both, and
//! what the shared store did not get is sent when it is back.

use crate::{
    counter::Counter,
    entry::{Entry, Origin, Principal},
    entry_locks::EntryLocks,
    id::{EntryId, Rule, Space, Tenant},
    local::Local,
    remote::Away,
    shared::{ReadError, Shared, WriteError},
};
use bytes::Bytes;
use hashlink::LinkedHashMap;
use kiln_proto::Key;
use std::{
    collections::BTreeSet,
    fmt, io,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{sync::Notify, time::Instant};

pub struct Store {
    pub local: Local,
    pub shared: Option<Arc<Shared>>,
    /// This node's name, for the origin of what it stores.
    node: String,
    pub(crate) locks: EntryLocks,
    /// When the shared store last agreed with each replaceable entry here, the earliest first.
    confirmed: Mutex<LinkedHashMap<EntryId, Instant>>,
    /// So that a download that overlaps one does not bring its entry back.
    evictions: Counter,
    /// Up to this microsecond, the shared store has been told of this node's uses.
    pub(crate) reported: tokio::sync::Mutex<u64>,
    /// Told when an upload has failed.
    pub(crate) backlog: Notify,
}

/// How far a read goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Local,
    Shared,
}

/// Why no tier has what was put.
#[derive(Debug)]
pub enum PutError {
    /// It could not be written, or what the key has could not be read.
    Disk(io::Error),
    NoConditionalPuts,
    /// The value that the key has is pinned.
    Pinned,
}

impl fmt::Display for PutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PutError::Disk(error) => error.fmt(f),
            PutError::Pinned => f.write_str("the key is pinned, so an admin must unpin it first"),
            PutError::NoConditionalPuts => {
                f.write_str("the shared store lacks conditional puts, so one key could get two values")
            }
        }
    }
}

impl Store {
    /// For how long a node serves its own copy of a replaceable entry before it asks the shared store again.
    pub const MAX_STALENESS: Duration = Duration::from_secs(5);

    pub fn new(node: String, local: Local, shared: Option<Arc<Shared>>) -> Store {
        Store {
            reported: Default::default(),
            local,
            shared,
            node,
            locks: Default::default(),
            confirmed: Mutex::default(),
            evictions: Counter::default(),
            backlog: Notify::new(),
        }
    }

    /// The shared store, if there is one and this entry belongs in it.
    pub(crate) fn shared_for(&self, id: &EntryId) -> Option<&Arc<Shared>> {
        self.shared.as_ref().filter(|_| id.space.rule != Rule::Transient)
    }

    /// Whatever goes wrong, it is a miss.
    pub async fn get(&self, id: &EntryId, reach: Reach) -> Option<Arc<Entry>> {
        let held = self.local.get(id).await.ok().flatten();
        let Some(shared) = self.shared_for(id) else { return held };
        match (held, reach) {
            (Some(held), _) if self.is_current(id) => Some(held),
            (_, Reach::Local) => None,
            // Boxed, to keep the future of a local hit small.
            (Some(_), Reach::Shared) => Box::pin(self.refresh(shared, id)).await,
            (None, Reach::Shared) => Box::pin(self.download(shared, id)).await,
        }
    }

    /// False where the entry is known to be in no tier.
    pub fn may_have(&self, id: &EntryId) -> bool {
        self.shared_for(id).is_some() || !self.local.lacks(id)
    }

    /// [`Entry::record`] alone. Looking at it is no use of the entry.
    pub async fn record(&self, id: &EntryId) -> Option<Bytes> {
        self.record_and_origin(id).await.map(|(record, _)| record)
    }

    pub async fn record_and_origin(&self, id: &EntryId) -> Option<(Bytes, Origin)> {
        let record = match (self.local.whole_record(id).await, self.shared_for(id)) {
            (None, Some(shared)) => shared.or_miss(id, shared.record(id).await),
            (found, _) => found,
        };
        record.map(|record| (record.content, record.origin))
    }

    #[tracing::instrument(target = "trace::stage", name = "fetch", skip_all, fields(kiln.space = id.space.name()))]
    async fn download(&self, shared: &Shared, id: &EntryId) -> Option<Arc<Entry>> {
        // Each caller reads the record for itself: a read that it shared could have begun before the write that it
        // has just heard of.
        let evictions = self.evictions.get();
        let mut record = shared.or_miss(id, shared.record(id).await)?;
        let mut latest = self.locks.lock(id).await;
        if self.evictions.get() != evictions {
            record = shared.or_miss(id, shared.record(id).await)?;
        }
        if latest.is_none() {
            *latest = self.local.get(id).await.ok().flatten();
        }
        if latest.is_none() {
            let (evictions, entry) =
                (self.evictions.get(), shared.or_miss(id, shared.entry(id, record).await)?);
            // An eviction by a filter waits for no download.
            if self.evictions.get() != evictions {
                shared.or_miss(id, shared.record(id).await)?;
            }
            *latest = Some(self.adopt(id, entry).await);
        }
        latest.clone()
    }

    /// Holds this node's copy of a replaceable entry against the shared store's.
    async fn refresh(&self, shared: &Shared, id: &EntryId) -> Option<Arc<Entry>> {
        let _lock = self.locks.lock(id).await;
        self.local.load().await.ok()?;
        let held = self.local.get(id).await.ok()??;
        if self.is_current(id) {
            return Some(held);
        }
        let newer = match shared.record(id).await {
            Ok(record) if record.origin == held.origin => {
                self.confirm(id);
                return Some(held);
            }
            // Nobody can write a newer one just now.
            Err(ReadError::Failed(_)) if !shared.bucket.remote.is_up() => return Some(held),
            Ok(record) => shared.entry(id, record).await,
            Err(unread) => Err(unread),
        };
        Some(self.adopt(id, shared.or_miss(id, newer)?).await)
    }

    /// Keeps what the shared store has.
    pub(crate) async fn adopt(&self, id: &EntryId, entry: Entry) -> Arc<Entry> {
        let entry = Arc::new(entry);
        self.local.count_download(id);
        self.keep_shared(id, &entry).await;
        entry
    }

    async fn keep_shared(&self, id: &EntryId, entry: &Arc<Entry>) {
        if self.local.put(id, entry, true).await.is_ok() {
            self.confirm(id);
        } else if id.space.rule != Rule::Reproducible {
            // It may have another value.
            let _ = self.local.remove(id).await;
        }
    }

    fn is_current(&self, id: &EntryId) -> bool {
        let is_confirmed =
            || self.confirmed.lock().unwrap().get(id).is_some_and(|at| at.elapsed() < Store::MAX_STALENESS);
        id.space.rule != Rule::Replaceable || self.local.is_shared(id) == Some(false) || is_confirmed()
    }

    fn confirm(&self, id: &EntryId) {
        if id.space.rule == Rule::Replaceable {
            let mut confirmed = self.confirmed.lock().unwrap();
            confirmed.insert(id.clone(), Instant::now());
            while confirmed.front().is_some_and(|(_, at)| at.elapsed() >= Store::MAX_STALENESS) {
                confirmed.pop_front();
            }
        }
    }

    /// Stores an entry as its space's rule says. Gives the earlier entry where that stays.
    pub async fn put(
        &self,
        id: &EntryId,
        entry: Entry,
        writer: &Principal,
    ) -> Result<Option<Arc<Entry>>, PutError> {
        let mut latest = self.locks.lock(id).await;
        // This reads all of it, so that a damaged entry does not keep its key.
        if id.space.rule == Rule::FirstWins
            && let Some(first) = self.local.get(id).await.map_err(PutError::Disk)?
        {
            return Ok(Some(first));
        }
        if id.space.rule == Rule::Replaceable && self.is_pinned(id).await {
            return Err(PutError::Pinned);
        }
        let origin = Origin { writer: writer.name.clone(), node: self.node.clone(), made: self.local.now() };
        let entry = Arc::new(Entry { origin, ..entry });
        // The shared store first, so that no reader here sees an entry that turns out to have come second.
        let uploaded = match self.shared_for(id) {
            Some(shared) => Some(shared.write(id, &entry).await),
            None => None,
        };
        match uploaded {
            Some(Ok(())) => self.keep_shared(id, &entry).await,
            Some(Err(WriteError::Superseded(first))) => return Ok(Some(self.adopt(id, first).await)),
            Some(Err(WriteError::NoConditionalPuts)) => return Err(PutError::NoConditionalPuts),
            Some(Err(WriteError::Failed(_))) | None => {
                self.local.put(id, &entry, false).await.map_err(PutError::Disk)?;
                if self.shared_for(id).is_some() {
                    self.backlog.notify_one();
                }
            }
        }
        *latest = Some(entry);
        Ok(None)
    }

    /// Removes an entry from every tier, and says whether one had it.
    pub async fn evict(&self, id: &EntryId) -> Result<bool, String> {
        let mut latest = self.locks.lock(id).await;
        *latest = None;
        let in_shared = match self.shared_for(id) {
            Some(shared) => shared.evict(id, self.local.now()).await.map_err(|away| away.0),
            None => Ok(false),
        };
        let here =
            self.local.remove(id).await.map_err(|error| format!("the daemon cannot use its files: {error}"));
        self.evictions.add(1);
        Ok(here? | in_shared?)
    }

    /// Whether this node stored an entry first, and so is the one that uploads it.
    pub fn is_origin_of(&self, origin: &Origin) -> bool {
        origin.node == self.node
    }

    /// Whether the shared store has this very write of an entry, or is yet to be sent it.
    pub async fn is_or_will_be_shared(&self, id: &EntryId, origin: &Origin) -> bool {
        let Some(shared) = self.shared_for(id) else { return false };
        self.local.is_shared(id) == Some(false)
            || shared.record(id).await.is_ok_and(|record| record.origin == *origin)
    }

    /// Removes the shared store's copy alone, where the nodes are told in another way.
    pub async fn evict_shared(&self, id: &EntryId) -> Result<(), Away> {
        match self.shared_for(id) {
            Some(shared) => shared.evict(id, self.local.now()).await.map(drop),
            None => Ok(()),
        }
    }

    /// Removes this node's copy of an entry that another node has evicted, and says whether there was one.
    pub async fn evict_local(&self, id: &EntryId) -> io::Result<bool> {
        let mut latest = self.locks.lock(id).await;
        *latest = None;
        self.evictions.add(1);
        self.local.remove(id).await
    }

    /// The same for many, with one wait for the disk.
    pub async fn evict_all_local(&self, ids: Vec<EntryId>) -> io::Result<()> {
        self.evictions.add(1);
        if ids.is_empty() { Ok(()) } else { self.local.remove_all(ids).await }
    }

    /// Two of the keys in these spaces that start with these lower-case hexadecimal digits, or all if fewer.
    pub async fn keys_with_prefix(&self, tenant: &Tenant, spaces: &[Space], prefix: &str) -> Vec<Key> {
        let mut keys = BTreeSet::from_iter(self.local.keys_with_prefix(tenant, spaces, prefix).await);
        if let Some(shared) = &self.shared {
            let _ = shared.find_keys(tenant, spaces, prefix, &mut keys).await;
        }
        keys.into_iter().take(2).collect()
    }
}
