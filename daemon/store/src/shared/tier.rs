//! Entries as objects. A blob is written before its record and removed after it, and all that is read is checked.

use super::{
    bucket::{Bucket, ReadError},
    inventory::KnownPins,
    layout::{Object, Tombstone},
};
use crate::{
    blocking::blocking,
    body::Body,
    counter::Counter,
    entry::Entry,
    format1,
    id::{EntryId, Rule, Space, Tenant},
    record::{BlobRef, Record},
    remote::Away,
    seal,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use std::{collections::HashMap, convert::Infallible, io, sync::Mutex};

/// Of one entry's blobs.
const PARALLEL_TRANSFERS: usize = 8;

/// How far two nodes' clocks may differ, in microseconds. What was made within this time after an eviction counts as
/// made before it, which costs at most a miss.
const CLOCK_SKEW: u64 = 60_000_000;

pub struct Shared {
    pub bucket: Bucket,
    /// The most that this node downloads for one entry of a space.
    max_size: Box<dyn Fn(Space) -> u64 + Send + Sync>,
    /// Entries that were found damaged or unreadable.
    pub faults: Counter,
    pub(super) known_pins: Mutex<HashMap<Tenant, KnownPins>>,
}

/// Why the shared store does not have what it was given.
pub enum WriteError {
    /// It may take it later.
    Failed(Away),
    /// It cannot say which write came first.
    NoConditionalPuts,
    /// It has this in its place, by the space's rule.
    Superseded(Entry),
}

impl From<Away> for WriteError {
    fn from(away: Away) -> WriteError {
        WriteError::Failed(away)
    }
}

impl Shared {
    pub fn new(bucket: Bucket, max_size: impl Fn(Space) -> u64 + Send + Sync + 'static) -> Shared {
        Shared {
            bucket,
            max_size: Box::new(max_size),
            faults: Counter::default(),
            known_pins: Mutex::default(),
        }
    }

    /// Keeps in touch with the store, and finds out early what it lacks.
    pub async fn stay_connected(&self) -> Infallible {
        let remote = &self.bucket.remote;
        let examine = async {
            remote.until_up().await;
            // A node that may only read cannot tell, and has no need to.
            if let Ok(false) = self.bucket.has_conditional_puts().await {
                tracing::warn!("the shared store lacks conditional puts, so groups of files will be refused");
            }
            std::future::pending().await
        };
        tokio::select! {
            never = remote.keep(|| self.bucket.probe(remote.deadline)) => never,
            never = examine => never,
        }
    }

    /// Whatever went wrong with a read, it is a miss.
    pub(crate) fn or_miss<T>(&self, id: &EntryId, read: Result<T, ReadError>) -> Option<T> {
        match &read {
            Err(ReadError::Damaged) => tracing::warn!(%id, "ignoring a damaged entry of the shared store"),
            Err(ReadError::Failed(Away(reason))) if self.bucket.remote.is_up() => {
                tracing::warn!(%id, ?reason, "ignoring an entry of the shared store that cannot be read")
            }
            _ => return read.ok(),
        }
        self.faults.add(1);
        None
    }

    pub(crate) async fn record(&self, id: &EntryId) -> Result<Record, ReadError> {
        let decode = |bytes: &[u8]| {
            if format1::has(id) { format1::read(id.space, bytes) } else { seal::decode(bytes) }
        };
        self.bucket.read_sealed(Object::Record(id.clone()), decode).await
    }

    /// The entry that `record` describes.
    pub(crate) async fn entry(&self, id: &EntryId, record: Record) -> Result<Entry, ReadError> {
        if record.size() > (self.max_size)(id.space) {
            return Err(ReadError::Missing);
        }
        let read = |blob: BlobRef| async move {
            if blob.is_inline() {
                return blob.inline_body().map_err(|_| ReadError::Damaged);
            }
            let digest = blob.digest().map_err(|_| ReadError::Damaged)?;
            let object = Object::content(id, digest);
            let body = self.bucket.read_body(&object.path(), digest, blob.size).await;
            // A writer takes a blob that is there for sound, so only its removal gets it mended.
            if let (Err(ReadError::Damaged), Object::Blob(..)) = (&body, &object) {
                let _ = self.bucket.delete(&object.path()).await;
            }
            body
        };
        let blobs: Vec<_> =
            stream::iter(record.blobs).map(read).buffered(PARALLEL_TRANSFERS).try_collect().await?;
        Ok(Entry { record: record.content, blobs, origin: record.origin })
    }

    /// Writes an entry as its space's rule says. A damaged one gives way under any rule.
    #[tracing::instrument(target = "trace::stage", name = "upload", skip_all, fields(kiln.space = id.space.name()))]
    pub(crate) async fn write(&self, id: &EntryId, entry: &Entry) -> Result<(), WriteError> {
        self.bucket.remote.ready().await?;
        let is_conditional = id.space.rule == Rule::FirstWins;
        if is_conditional && !self.bucket.has_conditional_puts().await? {
            return Err(WriteError::NoConditionalPuts);
        }
        let (path, sealed) = (Object::Record(id.clone()).path(), self.write_blobs(id, entry).await?);
        if is_conditional {
            if self.bucket.create(&path, sealed.clone()).await? {
                return Ok(());
            }
            match async { self.entry(id, self.record(id).await?).await }.await {
                // It is this very write, whose answer was lost, or whose upload is repeated.
                Ok(first) if first.is_copy_of(entry) => return Ok(()),
                Ok(first) => return Err(WriteError::Superseded(first)),
                Err(ReadError::Failed(away)) => return Err(away.into()),
                Err(ReadError::Missing | ReadError::Damaged) => {}
            }
        }
        Ok(self.bucket.write(&path, sealed).await?)
    }

    /// Gives the sealed record that names them.
    async fn write_blobs(&self, id: &EntryId, entry: &Entry) -> Result<Bytes, Away> {
        let bodies = entry.blobs.clone();
        let blobs = blocking(move || bodies.iter().map(BlobRef::of).collect::<io::Result<Vec<_>>>()).await;
        let blobs = blobs.map_err(|error| Away::new(error.to_string()))?;
        let apart: Vec<_> = entry
            .blobs
            .iter()
            .zip(&blobs)
            .filter(|(_, blob)| !blob.is_inline())
            .map(|(body, _)| body.clone())
            .collect();
        let write = |body: Body| async move {
            let content = Object::content(id, body.digest);
            if let Object::Blob(..) = content {
                // First, so that the collector sees the blob in use.
                self.bucket.write(&Object::Use(id.clone(), body.digest).path(), Bytes::new()).await?;
                if self.bucket.head(&content.path()).await?.is_some() {
                    return Ok(());
                }
            }
            self.bucket.write_body(&content.path(), &body).await
        };
        stream::iter(apart).map(Ok).try_for_each_concurrent(PARALLEL_TRANSFERS, write).await?;
        let record = Record {
            content: entry.record.clone(),
            blobs,
            origin: entry.origin.clone(),
            ..Default::default()
        };
        let content = if format1::has(id) { format1::write(&record) } else { record.encode_to_vec() };
        Ok(seal::seal(Object::Record(id.clone()).path().as_ref(), &content).into())
    }

    /// Whether an entry that was `made` then has been evicted since.
    pub(crate) async fn is_evicted(&self, id: &EntryId, made: u64) -> Result<bool, Away> {
        match self.bucket.read_sealed(Object::Tombstone(id.clone()), seal::decode).await {
            Ok(Tombstone { evicted }) => Ok(made < evicted.saturating_add(CLOCK_SKEW)),
            Err(ReadError::Damaged) => Ok(true),
            Err(ReadError::Missing) => Ok(false),
            Err(ReadError::Failed(away)) => Err(away),
        }
    }

    /// Whether it has been evicted or replaced, or another value is pinned, so that it must not be uploaded late.
    pub(crate) async fn is_obsolete(&self, id: &EntryId, made: u64) -> Result<bool, Away> {
        let is_evicted = self.is_evicted(id, made).await?;
        if is_evicted || id.space.rule != Rule::Replaceable {
            return Ok(is_evicted);
        }
        match self.record(id).await {
            Err(ReadError::Failed(away)) => Err(away),
            Ok(Record { origin, .. }) => {
                Ok(origin.made > made || origin.made < made && self.is_pinned(id).await?)
            }
            Err(_) => Ok(false),
        }
    }

    /// Says whether there was a record.
    pub(crate) async fn evict(&self, id: &EntryId, now: u64) -> Result<bool, Away> {
        self.bucket.write_sealed(Object::Tombstone(id.clone()), &Tombstone { evicted: now }).await?;
        self.remove(id).await
    }

    /// A blob that others may share, or whose record cannot be read, is left to the collector.
    pub(crate) async fn remove(&self, id: &EntryId) -> Result<bool, Away> {
        let blobs = match self.record(id).await {
            Err(ReadError::Missing) => return Ok(false),
            found => found.map(|record| record.blobs).unwrap_or_default(),
        };
        let uses = blobs.iter().filter(|blob| !blob.is_inline()).filter_map(|blob| blob.digest().ok());
        let uses: Vec<_> = uses.map(|digest| Object::Use(id.clone(), digest)).collect();
        for object in [Object::Record(id.clone()), Object::Pin(id.clone())].into_iter().chain(uses) {
            self.bucket.delete(&object.path()).await?;
        }
        Ok(true)
    }
}
