//! The spaces of a compile. Later releases must read their records: add fields, and never renumber one. The store
//! has the numbers 3, 4 and 15.

use crate::{plan::Plan, trace::Origin, workers::Done};
use bytes::Bytes;
use kiln_cluster::{Made, Memoized, Value};
use kiln_proto::{
    Key, MANIFEST_FORMAT,
    v1::{Diagnostic, Manifest, Outcome, Toolchain},
    worker,
};
use kiln_store::{Body, Entry, EntryId, Principal, Reach, Rule, Space, Store};
use prost::Message;
use std::{sync::Arc, time::Duration};

/// By artifact key: an [`Artifact`].
pub const ARTIFACTS: Space = Space::new("artifact", Rule::Reproducible);

/// By unit key: an [`Artifact`], which only a link can use.
pub const UNITS: Space = Space::new("unit", Rule::Reproducible);

/// By request key: an [`Alias`].
pub const REQUESTS: Space = Space::new("request", Rule::Reproducible);

/// It is shared by all who ask, so it has nothing of any one input's. A clone is cheap.
#[derive(Clone)]
pub struct Artifact {
    record: Arc<ArtifactRecord>,
    pub body: Body,
}

#[derive(Clone, Message)]
struct ArtifactRecord {
    #[prost(message, required, tag = "1")]
    manifest: Manifest,
    #[prost(message, repeated, tag = "2")]
    warnings: Vec<worker::Message>,
    /// The keys of its units, one after another. None where it was lowered whole.
    #[prost(bytes = "bytes", tag = "5")]
    units: Bytes,
    /// Like the manifest's `compile_seconds`, this tells of the compile that made it.
    #[prost(uint32, tag = "6")]
    units_compiled: u32,
    /// A [`worker::Outline`], which a hit need not decode.
    #[prost(bytes = "bytes", tag = "7")]
    outline: Bytes,
}

/// What went into an artifact before the job that gave it.
#[derive(Default)]
pub(crate) struct Making {
    pub units: Vec<Key>,
    pub units_compiled: u32,
    pub time: Duration,
}

impl Artifact {
    /// Completes a worker's half of the manifest with what the daemon knows for itself.
    pub(crate) fn new(
        plan: &Plan,
        key: Key,
        Done { reply, payload, elapsed }: Done,
        making: Making,
    ) -> Artifact {
        let manifest = Manifest {
            format: MANIFEST_FORMAT,
            key: key.to_string(),
            target: plan.recipe.target.to_string(),
            kind: plan.recipe.kind.to_string(),
            options: Some(plan.recipe.settings.to_options()),
            toolchain: Some(Toolchain::clone(&plan.toolchain)),
            digest: payload.digest.to_string(),
            size: payload.size,
            compile_seconds: (making.time + elapsed).as_secs_f64(),
            ..reply.manifest.unwrap_or_default()
        };
        let record = ArtifactRecord {
            manifest,
            warnings: reply.messages,
            units: making.units.iter().flat_map(|key| *key.as_bytes()).collect(),
            units_compiled: making.units_compiled,
            outline: reply.outline.unwrap_or_default().encode_to_vec().into(),
        };
        Artifact { record: Arc::new(record), body: payload }
    }

    /// One that a single job has made.
    pub(crate) fn of_whole(plan: &Plan, key: Key, done: Done) -> Artifact {
        Artifact::new(plan, key, done, Making::default())
    }

    pub(crate) fn into_made(self) -> Made<Artifact> {
        let entry = Entry::new(self.record.encode_to_vec(), vec![self.body.clone()]);
        Made { entry: Some(entry), result: Memoized { value: self, outcome: Outcome::Compiled } }
    }

    /// How many units it has, and how many of them were lowered for a request with this outcome.
    pub fn units(&self, outcome: Outcome) -> (u32, u32) {
        let units = (self.record.units.len() / size_of::<Key>()).max(1) as u32;
        let compiled = if self.record.units.is_empty() { 1 } else { self.record.units_compiled };
        (units, if outcome == Outcome::Compiled { compiled } else { 0 })
    }

    pub fn units_in(record: &[u8]) -> Vec<Key> {
        let units = ArtifactRecord::decode(record).unwrap_or_default().units;
        units.as_chunks().0.iter().copied().map(Key::from_bytes).collect()
    }

    pub(crate) fn outline_in(record: &[u8]) -> Option<worker::Outline> {
        worker::Outline::decode(ArtifactRecord::decode(record).ok()?.outline).ok()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.record.manifest
    }

    /// It copies nothing where this is the only clone, as for a hit.
    pub fn into_parts(self) -> (Manifest, Body) {
        (Arc::unwrap_or_clone(self.record).manifest, self.body)
    }

    /// With anchors, not places.
    pub(crate) fn warnings(&self) -> &[worker::Message] {
        &self.record.warnings
    }

    pub fn manifest_in(record: &[u8]) -> Option<Manifest> {
        Some(ArtifactRecord::decode(record).ok()?.manifest)
    }

    /// `None` unless the entry's blob is the one that its manifest names.
    pub fn read(entry: &Entry) -> Option<Artifact> {
        let (record, [body]) = (ArtifactRecord::decode(&entry.record[..]).ok()?, &entry.blobs[..]) else {
            return None;
        };
        let fits = record.manifest.digest.parse() == Ok(body.digest) && record.manifest.size == body.size;
        fits.then(|| Artifact { record: Arc::new(record), body: body.clone() })
    }
}

impl Value for Artifact {
    async fn find(store: &Store, id: &EntryId, reach: Reach) -> Option<Artifact> {
        Artifact::read(&*store.get(id, reach).await?)
    }
}

pub struct Alias {
    pub artifact: Key,
    /// Every warning of the compile, placed in the input that has this request key.
    pub warnings: Vec<Diagnostic>,
}

#[derive(Message)]
struct AliasRecord {
    #[prost(bytes = "vec", tag = "1")]
    artifact_key: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    warnings: Vec<Diagnostic>,
    /// An [`Origin`], which a hit need not decode. Like `compile_seconds`, it tells of the request that made it.
    #[prost(bytes = "vec", tag = "5")]
    origin: Vec<u8>,
}

impl Alias {
    pub fn read(record: &[u8]) -> Option<Alias> {
        let AliasRecord { artifact_key, warnings, .. } = AliasRecord::decode(record).ok()?;
        Some(Alias { artifact: Key::from_bytes(artifact_key.try_into().ok()?), warnings })
    }

    pub(crate) fn origin_in(record: &[u8]) -> Option<Origin> {
        Origin::decode(&AliasRecord::decode(record).ok()?.origin[..]).ok()
    }

    pub(crate) fn into_entry(self, origin: &Origin) -> Entry {
        let record = AliasRecord {
            artifact_key: self.artifact.as_bytes().into(),
            warnings: self.warnings,
            origin: origin.encode_to_vec(),
        };
        Entry::new(record.encode_to_vec(), Vec::new())
    }
}

/// What a request key leads to.
#[derive(Clone)]
pub struct Answer {
    pub artifact: Artifact,
    /// Placed in the requester's own input.
    pub warnings: Vec<Diagnostic>,
}

impl Value for Answer {
    async fn find(store: &Store, id: &EntryId, reach: Reach) -> Option<Answer> {
        let Alias { artifact, warnings } = Alias::read(&store.get(id, reach).await?.record)?;
        let artifact = Artifact::find(store, &EntryId::new(&id.tenant, ARTIFACTS, artifact), reach).await?;
        Some(Answer { artifact, warnings })
    }

    /// A tenant's own spelling of a module may name the artifact of another, whose entries it reads.
    async fn find_for(reader: &Principal, store: &Store, id: &EntryId) -> Option<Answer> {
        for tenant in reader.readable() {
            if let Some(entry) = store.get(&id.of(tenant), Reach::Shared).await
                && let Some(Alias { artifact, warnings }) = Alias::read(&entry.record)
                && let id = EntryId::new(tenant, ARTIFACTS, artifact)
                && let Some(artifact) = Artifact::find_for(reader, store, &id).await
            {
                return Some(Answer { artifact, warnings });
            }
        }
        None
    }
}
