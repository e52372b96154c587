//! The shared store, format 2. It contains format 1: what that could hold, the default tenant's requests, artifacts
//! and groups, keeps its place and its form. So nothing is migrated, bucket policies hold, and nodes of both releases
//! share every such entry during an upgrade.
//!
//! ```text
//! v1/records/requests/XX/KEY       sealed(path, a record of format 1)
//! v1/records/artifacts/XX/KEY      the same
//! v1/blobs/XX/KEY.DIGEST           zstd: that artifact, unless its record has it inline
//! v1/groups/XX/KEY[.DIGEST]        a record and a blob, as for an artifact
//! v1/inputs/XX/KEY                 zstd: the input of the queued job with this key, or an inspection's report on its way back
//! v1/inputs/reports/XX/NAME        sealed(path, Report): what a node has used. Any node may write among the inputs
//! v1/collected                     empty; last written when garbage was last collected
//!
//! v2/TENANT/records/XX/ID          sealed(path, Record), for every other entry
//! v2/TENANT/blobs/XX/DIGEST        zstd: a blob, which the tenant's entries share
//! v2/TENANT/uses/XX/ID.DIGEST      empty: that entry needs that blob
//!
//! ROOT/pins/XX/ID                  sealed(path, PinNote): the collector spares it. ROOT is v1 or v2/TENANT, as for its record
//! ROOT/evictions/XX/ID             sealed(path, Tombstone)
//! ```
//!
//! XX is the start of the object's name. The collector reads only reports: names say the rest. An entry's age is that
//! of its record, or of its last reported use. A blob or an input is checked against a digest from elsewhere, so only records need
//! trusted writers.

use crate::{
    format1::{self, ARTIFACTS, GROUPS},
    id::{EntryId, Space, Tenant},
};
use kiln_proto::{Digest, Key};
use object_store::path::Path;

pub const ROOTS: [&str; 2] = ["v1", "v2"];
pub const COLLECTED: &str = "v1/collected";

/// Nothing is ever there. Every node may read it.
pub const ABSENT: &str = "v1/probe";

/// Says that an entry was evicted, for a node that has yet to upload it.
#[derive(prost::Message)]
pub struct Tombstone {
    /// Microseconds since 1970, by the clock of the node that evicted it.
    #[prost(uint64, tag = "1")]
    pub evicted: u64,
}

#[derive(Clone, Copy, prost::Message)]
pub struct PinNote {
    /// The entry's disk space on the node that pinned it.
    #[prost(uint64, tag = "1")]
    pub bytes: u64,
    /// It is pinned only because a pinned entry needs it.
    #[prost(bool, tag = "2")]
    pub is_needed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Object {
    Record(EntryId),
    /// In format 1, the entry's own copy of the blob. Otherwise a mark that it needs the [`Object::Blob`].
    Use(EntryId, Digest),
    Blob(Tenant, Digest),
    Pin(EntryId),
    Tombstone(EntryId),
    Input(Key),
    Report(Digest),
}

/// The folder that has the records of this space, by the start of their keys.
pub fn records_folder(tenant: &Tenant, space: Space) -> String {
    match space {
        format1::REQUESTS if tenant.is_default() => "v1/records/requests".into(),
        ARTIFACTS if tenant.is_default() => "v1/records/artifacts".into(),
        GROUPS if tenant.is_default() => "v1/groups".into(),
        _ => format!("v2/{tenant}/records"),
    }
}

impl Object {
    /// What has the bytes of one of an entry's blobs.
    pub fn content(id: &EntryId, digest: Digest) -> Object {
        if format1::has(id) {
            Object::Use(id.clone(), digest)
        } else {
            Object::Blob(id.tenant.clone(), digest)
        }
    }

    pub fn path(&self) -> Path {
        let within = |id: &EntryId, folder: &str| {
            if format1::has(id) { format!("v1/{folder}") } else { format!("v2/{}/{folder}", id.tenant) }
        };
        let (folder, name) = match self {
            Object::Record(id) if format1::has(id) => {
                (records_folder(&id.tenant, id.space), id.key.to_string())
            }
            Object::Record(id) => (within(id, "records"), id.to_string()),
            Object::Use(id, digest) if format1::has(id) => (
                within(id, if id.space == GROUPS { "groups" } else { "blobs" }),
                format!("{}.{digest}", id.key),
            ),
            Object::Use(id, digest) => (within(id, "uses"), format!("{id}.{digest}")),
            Object::Blob(tenant, digest) => (format!("v2/{tenant}/blobs"), digest.to_string()),
            Object::Pin(id) => (within(id, "pins"), id.to_string()),
            Object::Tombstone(id) => (within(id, "evictions"), id.to_string()),
            Object::Input(key) => ("v1/inputs".into(), key.to_string()),
            Object::Report(name) => ("v1/inputs/reports".into(), name.to_string()),
        };
        format!("{folder}/{}/{name}", &name[..2]).into()
    }

    /// `None` for anything that kiln would not have put there.
    pub fn at(path: &Path) -> Option<Object> {
        let parts: Vec<&str> = path.as_ref().split('/').collect();
        let (name, folders) = parts.split_last()?;
        let (id, key) = (|| EntryId::parse(name), || name.parse::<Key>().ok());
        let with_digest =
            || name.rsplit_once('.').and_then(|(start, digest)| Some((start, digest.parse().ok()?)));
        let object = match folders {
            ["v1", "records", "requests", _] => Object::Record(format1::request_id(key()?)),
            ["v1", "inputs", _] => Object::Input(key()?),
            ["v1", "inputs", "reports", _] => Object::Report(name.parse().ok()?),
            ["v1", "records", _, _] | ["v1", "blobs" | "groups", _] => match with_digest() {
                Some((key, digest)) => Object::Use(format1::artifact_id(key.parse().ok()?), digest),
                None => Object::Record(format1::artifact_id(key()?)),
            },
            ["v2", tenant, "blobs", _] => Object::Blob(Tenant::named(tenant)?, name.parse().ok()?),
            [.., "records", _] => Object::Record(id()?),
            [.., "uses", _] => {
                with_digest().and_then(|(id, digest)| Some(Object::Use(EntryId::parse(id)?, digest)))?
            }
            [.., "pins", _] => Object::Pin(id()?),
            [.., "evictions", _] => Object::Tombstone(id()?),
            _ => return None,
        };
        (object.path() == *path).then_some(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Rule;

    /// Buckets hold these objects, and their policies name these folders.
    #[test]
    fn the_layout_is_as_its_grammar_says() {
        let (key, digest) = (Key::from_bytes([0xab; 32]), Digest::from_bytes([0xcd; 32]));
        let group = kiln_proto::v1::GroupName::new("n", "k").cache_key().unwrap();
        let groups = format!("v1/groups/{:.2}", group.to_string());
        let (artifact, team) = (format1::artifact_id(key), Tenant::named("team").unwrap());
        let theirs = EntryId::new(&team, ARTIFACTS, key);
        let other = EntryId::new(&Tenant::default(), Space::new("http", Rule::Replaceable), key);
        for (object, path) in [
            (Object::Record(format1::artifact_id(group)), format!("{groups}/{group}")),
            (Object::content(&format1::artifact_id(group), digest), format!("{groups}/{group}.{digest}")),
            (Object::Record(format1::request_id(key)), format!("v1/records/requests/ab/{key}")),
            (Object::Record(artifact.clone()), format!("v1/records/artifacts/ab/{key}")),
            (Object::content(&artifact, digest), format!("v1/blobs/ab/{key}.{digest}")),
            (Object::Input(key), format!("v1/inputs/ab/{key}")),
            (Object::Report(digest), format!("v1/inputs/reports/cd/{digest}")),
            (Object::Tombstone(artifact.clone()), format!("v1/evictions/ab/{key}.artifact.same.default")),
            (Object::Pin(artifact), format!("v1/pins/ab/{key}.artifact.same.default")),
            (Object::Record(other), format!("v2/default/records/ab/{key}.http.last.default")),
            (Object::Record(theirs.clone()), format!("v2/team/records/ab/{key}.artifact.same.team")),
            (Object::content(&theirs, digest), format!("v2/team/blobs/cd/{digest}")),
            (
                Object::Use(theirs.clone(), digest),
                format!("v2/team/uses/ab/{key}.artifact.same.team.{digest}"),
            ),
            (Object::Pin(theirs), format!("v2/team/pins/ab/{key}.artifact.same.team")),
        ] {
            assert_eq!(object.path().as_ref(), path);
            assert_eq!(Object::at(&path.as_str().into()), Some(object));
            assert_eq!(Object::at(&format!("v3{}", &path[2..]).into()), None);
        }
    }
}
