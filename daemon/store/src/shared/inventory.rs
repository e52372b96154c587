//! Finding out what the shared store has, and what is pinned there.

use super::{
    bucket::if_sound,
    layout::{self, Object, PinNote},
    tier::Shared,
};
use crate::{
    entry::Origin,
    id::{EntryId, Space, Tenant},
    pins::Pin,
    remote::Away,
    seal,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_proto::Key;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::SystemTime,
};

const READS_AT_ONCE: usize = 16;

/// Of an object: its time and its size.
type Version = (SystemTime, u64);

pub(super) type KnownPins = HashMap<EntryId, (Version, PinNote)>;

pub struct SharedRecord {
    pub id: EntryId,
    pub record: Bytes,
    pub origin: Origin,
}

fn roots(tenant: &Tenant, spaces: &[Space]) -> BTreeSet<String> {
    spaces.iter().map(|space| layout::records_folder(tenant, *space)).collect()
}

impl Shared {
    pub(crate) async fn has(&self, id: &EntryId) -> Result<bool, Away> {
        Ok(self.bucket.head(&Object::Record(id.clone()).path()).await?.is_some())
    }

    /// Those that may have entries here.
    pub async fn tenants(&self) -> Result<BTreeSet<Tenant>, Away> {
        let mut tenants: BTreeSet<_> =
            self.bucket.folders("v2").await?.iter().filter_map(|name| Tenant::named(name)).collect();
        if self.bucket.folders("v1").await?.iter().any(|name| ["records", "groups"].contains(&name.as_str()))
        {
            tenants.insert(Tenant::default());
        }
        Ok(tenants)
    }

    /// The bytes that a tenant's keys in these spaces may start with.
    pub async fn first_bytes(&self, tenant: &Tenant, spaces: &[Space]) -> Result<BTreeSet<u8>, Away> {
        let mut bytes = BTreeSet::new();
        for root in roots(tenant, spaces) {
            bytes.extend(
                self.bucket.folders(&root).await?.iter().filter_map(|name| u8::from_str_radix(name, 16).ok()),
            );
        }
        Ok(bytes)
    }

    async fn ids(&self, tenant: &Tenant, spaces: &[Space], first_byte: u8) -> Result<Vec<EntryId>, Away> {
        let mut ids = Vec::new();
        for root in roots(tenant, spaces) {
            let see = |object: object_store::ObjectMeta| match Object::at(&object.location) {
                Some(Object::Record(id)) if spaces.contains(&id.space) => ids.push(id),
                _ => {}
            };
            self.bucket.list(&format!("{root}/{first_byte:02x}"), see).await?;
        }
        Ok(ids)
    }

    /// What `keep` makes of each record whose key starts with this byte.
    pub async fn records<T>(
        &self,
        (tenant, first_byte): (&Tenant, u8),
        spaces: &[Space],
        keep: impl Fn(SharedRecord) -> Option<T>,
    ) -> Result<Vec<T>, Away> {
        let read = |id: EntryId| async move {
            let found = if_sound(self.record(&id).await)?;
            Ok::<_, Away>(found.map(|found| SharedRecord { id, record: found.content, origin: found.origin }))
        };
        let ids = self.ids(tenant, spaces, first_byte).await?;
        let (mut records, mut kept) =
            (stream::iter(ids).map(read).buffer_unordered(READS_AT_ONCE), Vec::new());
        while let Some(record) = records.try_next().await? {
            kept.extend(record.and_then(&keep));
        }
        Ok(kept)
    }

    /// Adds the keys in these spaces that start with `prefix`, until there are two.
    pub(crate) async fn find_keys(
        &self,
        tenant: &Tenant,
        spaces: &[Space],
        prefix: &str,
        keys: &mut BTreeSet<Key>,
    ) -> Result<(), Away> {
        for byte in
            (0..=u8::MAX).filter(|byte| format!("{byte:02x}").starts_with(&prefix[..prefix.len().min(2)]))
        {
            if keys.len() < 2 {
                let ids = self.ids(tenant, spaces, byte).await?;
                keys.extend(ids.iter().map(|id| id.key).filter(|key| key.to_string().starts_with(prefix)));
            }
        }
        Ok(())
    }

    /// With the entry's size, or with `None` to take the pin away.
    pub(crate) async fn pin(&self, id: &EntryId, pin: Option<(Pin, u64)>) -> Result<(), Away> {
        let object = Object::Pin(id.clone());
        match pin {
            Some((pin, bytes)) => {
                self.bucket.write_sealed(object, &PinNote { bytes, is_needed: pin == Pin::Needed }).await
            }
            None => self.bucket.delete(&object.path()).await,
        }
    }

    pub(crate) async fn is_pinned(&self, id: &EntryId) -> Result<bool, Away> {
        Ok(self.bucket.head(&Object::Pin(id.clone()).path()).await?.is_some())
    }

    async fn list_pins(&self, tenant: &Tenant) -> Result<HashMap<EntryId, Version>, Away> {
        let mut pins = HashMap::new();
        for folder in
            [format!("v2/{tenant}/pins")].into_iter().chain(tenant.is_default().then(|| "v1/pins".into()))
        {
            let see = |object: object_store::ObjectMeta| {
                if let Some(Object::Pin(id)) = Object::at(&object.location) {
                    pins.insert(id, (object.last_modified.into(), object.size));
                }
            };
            self.bucket.list(&folder, see).await?;
        }
        Ok(pins)
    }

    pub async fn pinned(&self, tenant: &Tenant) -> Result<HashSet<EntryId>, Away> {
        Ok(self.list_pins(tenant).await?.into_keys().collect())
    }

    /// Each with its entry's size. Only those that have changed since the last call are read.
    pub(crate) async fn pins(&self, tenant: &Tenant) -> Result<HashMap<EntryId, (Pin, u64)>, Away> {
        let known = self.known_pins.lock().unwrap().remove(tenant).unwrap_or_default();
        let read = |(id, version): (EntryId, Version)| {
            let note = known.get(&id).filter(|(known, _)| *known == version).map(|(_, note)| *note);
            async move {
                let note = match note {
                    Some(note) => note,
                    None => if_sound(self.bucket.read_sealed(Object::Pin(id.clone()), seal::decode).await)?
                        .unwrap_or_default(),
                };
                Ok::<_, Away>((id, (version, note)))
            }
        };
        let listed = stream::iter(self.list_pins(tenant).await?);
        let notes: KnownPins = listed.map(read).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        let pins = notes
            .iter()
            .map(|(id, (_, note))| (id.clone(), (Pin::new(note.is_needed), note.bytes)))
            .collect();
        self.known_pins.lock().unwrap().insert(tenant.clone(), notes);
        Ok(pins)
    }
}
