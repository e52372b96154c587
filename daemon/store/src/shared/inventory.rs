//! Finding out what the shared store has, and what is pinned there.

use super::{
    bucket::ReadError,
    layout::{self, Object, Pin},
    tier::Shared,
};
use crate::{
    entry::Origin,
    id::{EntryId, Space, Tenant},
    remote::Away,
    seal,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_proto::Key;
use std::collections::{BTreeSet, HashSet};

const READS_AT_ONCE: usize = 16;

pub struct SharedRecord {
    pub id: EntryId,
    pub record: Bytes,
    pub origin: Origin,
}

/// One that has gone since it was listed, or is damaged, is no entry.
fn if_sound<T>(read: Result<T, ReadError>) -> Result<Option<T>, Away> {
    match read {
        Err(ReadError::Failed(away)) => Err(away),
        other => Ok(other.ok()),
    }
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
    pub(crate) async fn pin(&self, id: &EntryId, bytes: Option<u64>) -> Result<(), Away> {
        match (Object::Pin(id.clone()), bytes) {
            (pin, Some(bytes)) => self.bucket.write_sealed(pin, &Pin { bytes }).await,
            (pin, None) => self.bucket.delete(&pin.path()).await,
        }
    }

    pub(crate) async fn is_pinned(&self, id: &EntryId) -> Result<bool, Away> {
        Ok(self.bucket.head(&Object::Pin(id.clone()).path()).await?.is_some())
    }

    pub async fn pins(&self, tenant: &Tenant) -> Result<HashSet<EntryId>, Away> {
        let mut pins = HashSet::new();
        for folder in
            [format!("v2/{tenant}/pins")].into_iter().chain(tenant.is_default().then(|| "v1/pins".into()))
        {
            let see = |object: object_store::ObjectMeta| {
                if let Some(Object::Pin(id)) = Object::at(&object.location) {
                    pins.insert(id);
                }
            };
            self.bucket.list(&folder, see).await?;
        }
        Ok(pins)
    }

    pub(crate) async fn pinned_bytes(&self, pins: HashSet<EntryId>) -> Result<u64, Away> {
        let read =
            |id| async move { if_sound(self.bucket.read_sealed(Object::Pin(id), seal::decode::<Pin>).await) };
        let add = |sum: u64, pin: Option<Pin>| {
            std::future::ready(Ok(sum.saturating_add(pin.unwrap_or_default().bytes)))
        };
        stream::iter(pins).map(read).buffer_unordered(READS_AT_ONCE).try_fold(0, add).await
    }
}
