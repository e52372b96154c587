//! The spaces of values and of blobs. Later releases must read their record: add fields, and never renumber one.
//!
//! ```text
//! key = blake3(field(SCHEMA) field(space) field(namespace) field(database:u32le) field(client's key))[..24] MARK
//! ```
//!
//! A blob's own key is its hash, in lower-case hexadecimal.

use super::actions;
use bytes::Bytes;
use kiln_cluster::Value;
use kiln_proto::{Digest, Hasher, Key, MANIFEST_FORMAT, v1};
use kiln_store::{Body, Entry, EntryId, Reach, Rule, Space, Store, Tenant};
use prost::Message;

const SCHEMA: &str = "kiln cache 1";

/// Clients write these again with other content.
pub const VALUES: Space = Space::new("value", Rule::Replaceable);

/// Each was checked against the hash that names it.
pub const BLOBS: Space = Space::new("blob", Rule::Reproducible);

/// As a group's does, the end of a key tells its space, so that a user can name an entry by its key alone.
const MARKS: [(Space, [u8; 8]); 2] = [(VALUES, 1u64.to_be_bytes()), (BLOBS, 2u64.to_be_bytes())];

#[derive(Clone, Message)]
pub struct Record {
    #[prost(string, tag = "1")]
    pub namespace: String,
    /// Redis has several in a namespace. The other protocols use number 0.
    #[prost(uint32, tag = "2")]
    pub database: u32,
    #[prost(bytes = "bytes", tag = "3")]
    pub key: Bytes,
    /// Of the entry's one blob.
    #[prost(bytes = "bytes", tag = "4")]
    pub digest: Bytes,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    /// Microseconds since 1970, from when on it is a miss.
    #[prost(uint64, optional, tag = "6")]
    pub expires: Option<u64>,
    /// It is an `ActionResult` of Bazel's remote API, and of no use without the blobs that it names.
    #[prost(bool, tag = "7")]
    pub is_action: bool,
    /// How long it took to make, where that is known.
    #[prost(double, tag = "8")]
    pub seconds: f64,
    /// For `kiln list`: an action's first output, which for a folder's snapshot is its name.
    #[prost(string, tag = "9")]
    pub title: String,
    /// The keys of other values, without which it is of no use.
    #[prost(bytes = "bytes", repeated, tag = "10")]
    pub needs: Vec<Bytes>,
}

#[derive(Clone)]
pub struct Item {
    pub record: Record,
    pub body: Body,
}

pub fn id_of(tenant: &Tenant, space: Space, namespace: &str, database: u32, key: &[u8]) -> EntryId {
    let mut hasher = Hasher::default();
    hasher.field(SCHEMA).field(space.name()).field(namespace).field(database.to_le_bytes()).field(key);
    let mut bytes = *hasher.digest().as_bytes();
    MARKS
        .iter()
        .filter(|(marked, _)| *marked == space)
        .for_each(|(_, mark)| bytes[24..].copy_from_slice(mark));
    EntryId::new(tenant, space, Key::from_bytes(bytes))
}

impl Record {
    /// `None` for a key of neither space.
    pub fn space_of(key: Key) -> Option<Space> {
        MARKS.iter().find(|(_, mark)| key.as_bytes().ends_with(mark)).map(|(space, _)| *space)
    }

    pub fn read(record: &[u8]) -> Option<Record> {
        Record::decode(record).ok()
    }

    pub fn id(&self, tenant: &Tenant, space: Space) -> EntryId {
        id_of(tenant, space, &self.namespace, self.database, &self.key)
    }

    pub fn needed(&self, tenant: &Tenant) -> impl Iterator<Item = EntryId> {
        self.needs.iter().map(move |key| id_of(tenant, VALUES, &self.namespace, self.database, key))
    }

    /// For `kiln show` and `kiln fetch`. It is like a group's with no files.
    pub fn manifest(self, space: Space) -> Option<v1::Manifest> {
        let key = self.id(&Tenant::default(), space).key;
        let name = v1::GroupName::new(self.namespace, String::from_utf8_lossy(&self.key));
        Some(v1::Manifest {
            format: MANIFEST_FORMAT,
            key: key.to_string(),
            kind: if self.is_action { "action" } else { space.name() }.into(),
            digest: Digest::from_bytes(self.digest[..].try_into().ok()?).to_string(),
            size: self.size,
            compile_seconds: self.seconds,
            group: Some(v1::Group { name: Some(name), files: Vec::new() }),
            ..Default::default()
        })
    }
}

impl Item {
    /// It fills in what `record` says of the body.
    pub fn new(record: Record, body: Body) -> Item {
        let digest = Bytes::copy_from_slice(body.digest.as_bytes());
        Item { record: Record { digest, size: body.size, ..record }, body }
    }

    /// `None` unless the entry's blob is the one that its record names.
    pub fn read(entry: &Entry) -> Option<Item> {
        let (record, [body]) = (Record::decode(entry.record.clone()).ok()?, &entry.blobs[..]) else {
            return None;
        };
        let fits = record.digest == body.digest.as_bytes()[..] && record.size == body.size;
        fits.then(|| Item { record, body: body.clone() })
    }

    pub fn to_entry(&self) -> Entry {
        Entry::new(self.record.encode_to_vec(), vec![self.body.clone()])
    }
}

impl Value for Item {
    async fn find(store: &Store, id: &EntryId, reach: Reach) -> Option<Item> {
        let item = Item::read(&*store.get(id, reach).await?)?;
        if item.record.expires.is_some_and(|end| end <= store.local.now()) {
            return None;
        }
        // Boxed, to keep the future of any other hit small.
        if item.record.is_action && !Box::pin(actions::has_outputs(store, &id.tenant, &item, reach)).await {
            return None;
        }
        for needed in item.record.needed(&id.tenant) {
            Box::pin(store.get(&needed, reach)).await?;
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stores and bundles hold entries under these keys.
    #[test]
    fn a_key_is_as_its_grammar_says() {
        for (space, mark) in [(VALUES, "0000000000000001"), (BLOBS, "0000000000000002")] {
            let fields: [&[u8]; 5] = [b"kiln cache 1", space.name().as_bytes(), b"ns", &[3, 0, 0, 0], b"k"];
            let bytes = fields.map(|field| [&(field.len() as u64).to_le_bytes(), field].concat()).concat();
            let key = id_of(&Tenant::default(), space, "ns", 3, b"k").key;
            assert_eq!(key.to_string(), format!("{:.48}{mark}", Digest::of(&bytes).to_string()));
            assert!(Record::space_of(key) == Some(space) && !key.is_group());
        }
    }
}
