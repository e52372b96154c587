//! The one kind of entry: a small record, and its blobs.

use crate::{body::Body, id::Tenant};
use bytes::Bytes;

#[derive(Clone)]
pub struct Entry {
    /// Its meaning is its space's.
    pub record: Bytes,
    pub blobs: Vec<Body>,
    pub origin: Origin,
}

impl Entry {
    /// The store fills in its origin.
    pub fn new(record: impl Into<Bytes>, blobs: Vec<Body>) -> Entry {
        Entry { record: record.into(), blobs, origin: Origin::default() }
    }

    pub(crate) fn is_copy_of(&self, other: &Entry) -> bool {
        let digests = |entry: &Entry| Vec::from_iter(entry.blobs.iter().map(|blob| blob.digest));
        (&self.origin, &self.record, digests(self)) == (&other.origin, &other.record, digests(other))
    }

    /// Of its blobs, before compression.
    pub fn size(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.size).sum()
    }
}

/// Who stored an entry. It is empty for one of format 1.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Origin {
    /// As in [`Principal::name`].
    #[prost(string, tag = "1")]
    pub writer: String,
    #[prost(string, tag = "2")]
    pub node: String,
    /// Microseconds since 1970, by that node's clock.
    #[prost(uint64, tag = "3")]
    pub made: u64,
}

/// For whom something is read or written.
#[derive(Clone, Default)]
pub struct Principal {
    pub tenant: Tenant,
    /// Its token's name. Empty where it has no token.
    pub name: String,
    /// The other tenants whose entries it may read.
    pub also_reads: Vec<Tenant>,
}

impl Principal {
    /// The tenants whose entries it may read, its own first.
    pub fn readable(&self) -> impl Iterator<Item = &Tenant> {
        [&self.tenant].into_iter().chain(&self.also_reads)
    }
}
