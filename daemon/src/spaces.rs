//! The spaces that this daemon has, and what `kiln list`, `verify`, `fetch` and `import` must know of each.

use crate::{
    caches::{BLOBS, Item, Record, VALUES},
    groups::{GROUPS, Group},
};
use kiln_compile::{ARTIFACTS, Alias, Artifact, REQUESTS, UNITS};
use kiln_proto::{Key, v1::Manifest};
use kiln_store::{Entry, EntryId, Space, Tenant};

/// Those whose entries have a manifest and one blob. Users see them, and name them by their keys.
pub const WITH_MANIFEST: [Space; 4] = [ARTIFACTS, GROUPS, VALUES, BLOBS];

pub const IN_SHARED_STORE: [Space; 6] = [REQUESTS, UNITS, ARTIFACTS, GROUPS, VALUES, BLOBS];

/// The entry that a user means by a key.
pub fn id_of(tenant: &Tenant, key: Key) -> EntryId {
    let space = if key.is_group() { GROUPS } else { Record::space_of(key).unwrap_or(ARTIFACTS) };
    EntryId::new(tenant, space, key)
}

pub fn manifest(space: Space, record: &[u8]) -> Option<Manifest> {
    match space {
        ARTIFACTS => Artifact::manifest_in(record),
        GROUPS => Group::manifest_in(record),
        VALUES | BLOBS => Record::read(record)?.manifest(space),
        _ => None,
    }
}

/// Empty for what is in none.
pub fn namespace_of(space: Space, record: &[u8]) -> String {
    let named = || Some(manifest(space, record)?.group?.name?.namespace);
    if space == ARTIFACTS { String::new() } else { named().unwrap_or_default() }
}

/// Whether an entry is what its id says. `None` for a space that no bundle may hold: chunks, or one of a later release.
pub fn is_sound(id: &EntryId, entry: &Entry) -> Option<bool> {
    let has_key =
        |manifest: &Manifest| manifest.key == id.key.to_string() && *id == id_of(&id.tenant, id.key);
    Some(match id.space {
        REQUESTS => entry.blobs.is_empty() && Alias::read(&entry.record).is_some(),
        ARTIFACTS => Artifact::read(entry).is_some_and(|artifact| has_key(artifact.manifest())),
        UNITS => Artifact::read(entry).is_some_and(|unit| unit.manifest().key == id.key.to_string()),
        GROUPS => {
            Group::read(entry).is_some_and(|group| has_key(&group.manifest) && group.lists_its_files(id.key))
        }
        VALUES | BLOBS => Item::read(entry).is_some_and(|item| item.record.id(&id.tenant, id.space) == *id),
        _ => return None,
    })
}
