//! What a caller can do in one namespace.

use super::{
    actions,
    blobs::Hash,
    item::{BLOBS, Item, Record, VALUES, id_of},
    tools::{is_ccache_manifest, triton_files},
    turns::{Account, Asker, Turns},
};
use crate::{
    auth::{Caller, Need},
    config::Config,
    telemetry::{Counters, NamespaceCounters, TenantCounters},
};
use bytes::Bytes;
use futures_util::Stream;
use kiln_cluster::{Cluster, Limit, Memoized, Place, Value};
use kiln_proto::{Failure, Fault, check_namespace, v1::Outcome};
use kiln_store::{Body, EntryId, PutError, Reach, Scratch, Store};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

const MAX_KEY_BYTES: usize = 1024;

pub struct Caches {
    cluster: Arc<Cluster>,
    turns: Turns,
    counters: Arc<Counters>,
    /// On the uploads in progress.
    queue: Limit,
    pub(super) scratch: Scratch,
    pub max_bytes: u64,
    pub max_stall: Duration,
}

/// One caller's view of a namespace. Its protocol has seen to it that the caller may read.
#[derive(Clone)]
pub struct Cache {
    pub caches: Arc<Caches>,
    caller: Caller,
    namespace: String,
    /// See [`Record::database`].
    pub database: u32,
    counters: Arc<TenantCounters>,
}

/// The right to write there.
#[derive(Clone, Copy)]
pub struct Writer<'a>(&'a Cache);

/// A place among the uploads in progress.
pub struct Upload<'a> {
    cache: &'a Cache,
    _place: Place,
}

impl Upload<'_> {
    pub async fn receive(self, pieces: impl Stream<Item = Result<Bytes, Failure>>) -> Result<Body, Failure> {
        self.cache.caches.spool(pieces).await.inspect_err(|_| self.cache.counted().refusals.add(1))
    }
}

/// How a value is stored.
#[derive(Default)]
pub struct Terms {
    pub life: Option<Duration>,
    /// Its key is one for an action result.
    pub may_be_action: bool,
}

impl Caches {
    pub fn new(
        config: &Config,
        cluster: Arc<Cluster>,
        counters: Arc<Counters>,
        queue: Limit,
        scratch: Scratch,
        stopping: CancellationToken,
    ) -> Caches {
        let turns = Turns::new(cluster.clone(), config.max_queue, config.caches.cache_wait, stopping);
        let (max_bytes, max_stall) = (config.caches.max_value, config.max_stall);
        Caches { cluster, turns, counters, queue, scratch, max_bytes, max_stall }
    }

    pub fn open(self: &Arc<Self>, caller: Caller, namespace: &str) -> Result<Cache, Failure> {
        check_namespace(namespace)?;
        let counters = self.counters.of(&caller.principal().tenant);
        Ok(Cache { caches: self.clone(), caller, namespace: namespace.into(), database: 0, counters })
    }
}

impl Cache {
    fn store(&self) -> &Store {
        &self.caches.cluster.store
    }

    fn id(&self, key: &[u8]) -> Result<EntryId, Failure> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Failure::new(Fault::Request, format!("a key is at most {MAX_KEY_BYTES} bytes long")));
        }
        Ok(id_of(&self.caller.principal().tenant, VALUES, &self.namespace, self.database, key))
    }

    /// For what shows that the namespace is in use.
    fn counted(&self) -> Arc<NamespaceCounters> {
        self.counters.namespace(&self.namespace, true)
    }

    pub fn may_write(&self) -> bool {
        self.caller.may(Need::Write(&self.namespace))
    }

    /// A refusal is counted, and logged as one of `method`.
    pub fn writer(&self, method: &str) -> Result<Writer<'_>, Failure> {
        let allowed = self.caller.require(Need::Write(&self.namespace), method).map(|()| Writer(self));
        allowed.inspect_err(|_| self.counters.namespace(&self.namespace, false).refusals.add(1))
    }

    /// The value under `key`. It may wait while another client makes it.
    pub async fn get(&self, key: &[u8], asker: &Asker) -> Result<Option<Item>, Failure> {
        let id = self.id(key)?;
        let found = match Item::find(self.store(), &id, Reach::Local).await {
            Some(value) => Some(Memoized { value, outcome: Outcome::Hit }),
            // Boxed, to keep the future of a hit small.
            None => {
                let client = (Account::new(&self.caller, &self.namespace), self.may_write());
                let waiting = || self.counted().waiting.token();
                Box::pin(self.caches.turns.find(&self.caller, &id, client, asker, waiting)).await
            }
        };
        let Some(Memoized { value, outcome }) = found else {
            self.counters.count_miss(&self.namespace);
            return Ok(None);
        };
        self.counters.count_found(&self.namespace, outcome, value.body.size, value.record.seconds);
        Ok(Some(value))
    }

    /// As [`Cache::get`], without a wait or a count.
    pub async fn peek(&self, key: &[u8]) -> Result<Option<Item>, Failure> {
        Ok(Item::find_for(self.caller.principal(), self.store(), &self.id(key)?).await)
    }

    /// A blob that is to be sent.
    pub async fn get_blob(&self, hash: &Hash) -> Option<Body> {
        self.peek_blob(hash).await.inspect(|body| self.counted().bytes_read.add(body.size))
    }

    pub async fn peek_blob(&self, hash: &Hash) -> Option<Body> {
        for tenant in self.caller.principal().readable() {
            if let Some(body) = hash.find(self.store(), tenant, &self.namespace, Reach::Shared).await {
                return Some(body);
            }
        }
        None
    }

    /// What is written next may be read on any node, so one that the shared store has dropped is sent there again.
    async fn has_own_blob(&self, hash: &Hash, reach: Reach) -> bool {
        let tenant = &self.caller.principal().tenant;
        let has = hash.find(self.store(), tenant, &self.namespace, reach).await.is_some();
        if has && self.may_write() && !hash.is_of_nothing() {
            self.store().ensure_shared(&hash.id(tenant, &self.namespace)).await;
        }
        has
    }

    /// Whether the caller need not upload a blob. A writer's results must not depend on another tenant's blobs, so
    /// one that only such a tenant has is copied.
    pub async fn has_blob(&self, hash: &Hash) -> bool {
        let who = self.caller.principal();
        if self.has_own_blob(hash, Reach::Shared).await {
            return true;
        }
        match if who.also_reads.is_empty() { None } else { self.peek_blob(hash).await } {
            Some(body) if self.may_write() => Writer(self).store_blob(hash, body).await.is_ok(),
            found => found.is_some(),
        }
    }
}

impl<'a> Writer<'a> {
    /// For a body that is about to come. `size` is what the client has announced, if anything.
    pub fn begin(self, size: Option<u64>) -> Result<Upload<'a>, Failure> {
        let caches = &self.0.caches;
        let place = caches
            .check_size(size.unwrap_or(0))
            .and_then(|()| caches.queue.enter(&self.0.caller.principal().tenant));
        Ok(Upload { cache: self.0, _place: place.inspect_err(|_| self.0.counted().refusals.add(1))? })
    }

    /// Stores a value in the place of any other, and gives it to those who wait for it.
    pub async fn put(self, key: &[u8], body: Body, terms: Terms) -> Result<(), Failure> {
        let (cache, id) = (self.0, self.0.id(key)?);
        cache.caches.check_size(body.size)?;
        let title = if terms.may_be_action { actions::title_of(&body).await? } else { None };
        let took = cache.caches.turns.note_write(&id, &Account::new(&cache.caller, &cache.namespace));
        let saves = took.filter(|_| !body.in_memory().is_some_and(|value| is_ccache_manifest(value)));
        let record = Record {
            namespace: cache.namespace.clone(),
            database: cache.database,
            key: Bytes::copy_from_slice(key),
            expires: terms.life.map(|life| cache.store().local.now().saturating_add(life.as_micros() as u64)),
            needs: body.in_memory().and_then(|value| triton_files(key, value)).unwrap_or_default(),
            is_action: title.is_some(),
            title: title.unwrap_or_default(),
            seconds: saves.unwrap_or_default().as_secs_f64(),
            ..Default::default()
        };
        let cache = cache.clone();
        // A task, so that a client that leaves cuts nothing short.
        let put = self.0.caches.cluster.tasks.spawn(async move {
            let stored = Writer(&cache).store(&id, Item::new(record, body)).await;
            cache.caches.turns.settle(&id);
            stored
        });
        put.await.unwrap_or_else(|_| Err(Failure::new(Fault::Service, "the daemon failed; see its log")))
    }

    pub async fn put_blob(self, hash: &Hash, body: Body) -> Result<(), Failure> {
        let checked = async { self.0.caches.check_size(body.size).and(hash.check(&body).await) };
        checked.await.inspect_err(|_| self.0.counted().refusals.add(1))?;
        // Bazel's HTTP client uploads every output, since it cannot ask.
        if self.0.has_own_blob(hash, Reach::Local).await { Ok(()) } else { self.store_blob(hash, body).await }
    }

    async fn store_blob(self, hash: &Hash, body: Body) -> Result<(), Failure> {
        let record = Record {
            namespace: self.0.namespace.clone(),
            key: hash.hex.clone().into(),
            ..Default::default()
        };
        self.store(&record.id(&self.0.caller.principal().tenant, BLOBS), Item::new(record, body)).await
    }

    async fn store(self, id: &EntryId, item: Item) -> Result<(), Failure> {
        let counted = self.0.counted();
        self.0.caller.require_unrevoked("an upload's end").inspect_err(|_| counted.refusals.add(1))?;
        if let Err(why) = self.0.store().put(id, item.to_entry(), self.0.caller.principal()).await {
            counted.refusals.add(1);
            let fault = if let PutError::Pinned = why { Fault::Denied } else { Fault::Service };
            return Err(Failure::new(fault, format!("the daemon could not store it: {why}")));
        }
        counted.count_write(item.body.size);
        Ok(())
    }

    /// Removes a value from every tier and node, and says whether there was one.
    pub async fn remove(self, key: &[u8]) -> Result<bool, Failure> {
        self.evict(self.0.id(key)?).await
    }

    pub async fn remove_blob(self, hash: &Hash) -> Result<bool, Failure> {
        self.evict(hash.id(&self.0.caller.principal().tenant, &self.0.namespace)).await
    }

    async fn evict(self, id: EntryId) -> Result<bool, Failure> {
        // An eviction leaves a tombstone and calls on every node, which a key that was never there is not worth.
        if self.0.store().record(&id).await.is_none() {
            return Ok(false);
        }
        if self.0.store().is_pinned(&id).await {
            return Err(Failure::new(Fault::Denied, PutError::Pinned.to_string()));
        }
        self.0.caches.cluster.evict(&id).await
    }
}
