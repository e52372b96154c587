//! Finding, listing, evicting and verifying stored entries.

use super::calls::{Call, Messages};
use crate::spaces::{self, WITH_MANIFEST};
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_cluster::Cluster;
use kiln_compile::{ARTIFACTS, Artifact, REQUESTS, UNITS};
use kiln_proto::{
    Failure, Fault,
    v1::{Damage, Entry, Group, ListResponse, Manifest, VerifyResponse},
};
use kiln_store::{EntryId, Listing, Store, Tenant, Verified, bulk};
use std::sync::Arc;

const ENTRIES_PER_MESSAGE: usize = 256;
const NAMES_PER_SUMMARY: usize = 4;
const EVICTIONS_AT_ONCE: usize = 16;

/// A reply names this many damaged entries at most, so that it fits in a message.
const MAX_NAMED: usize = 1000;

pub fn unknown(key: impl std::fmt::Display) -> Failure {
    Failure::new(Fault::NotFound, format!("no artifact has the key {key}"))
}

/// The artifact or group that has this key, or a key that starts so.
pub async fn find(store: &Store, tenant: &Tenant, prefix: &str) -> Result<EntryId, Failure> {
    if !(1..=64).contains(&prefix.len()) || !prefix.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(Failure::new(Fault::Request, "a key is 64 hexadecimal digits, or the start of them"));
    }
    if let Ok(key) = prefix.parse() {
        return Ok(spaces::id_of(tenant, key));
    }
    match store.keys_with_prefix(tenant, &WITH_MANIFEST, &prefix.to_ascii_lowercase()).await[..] {
        [] => Err(unknown(prefix)),
        [key] => Ok(spaces::id_of(tenant, key)),
        [a, b, ..] => Err(Failure::new(Fault::Request, format!("{prefix} is ambiguous: {a} or {b}"))),
    }
}

/// Each message is read only when the client has room for it.
pub async fn list(store: Arc<Store>, call: Call) -> Result<Messages<ListResponse>, Failure> {
    let listing =
        store.local.list(|id| id.tenant == call.who().tenant && WITH_MANIFEST.contains(&id.space)).await?;
    let next_page = |(store, mut listing, replying): (Arc<Store>, Listing, _)| async move {
        let page = listing.entries.split_off(listing.entries.len().saturating_sub(ENTRIES_PER_MESSAGE));
        if page.is_empty() {
            return Ok(None);
        }
        let reader = store.clone();
        let entries =
            bulk(move || page.iter().rev().filter_map(|(id, used)| summary(&reader, id, *used)).collect())
                .await;
        Ok(Some((ListResponse { entries }, (store, listing, replying))))
    };
    Ok(stream::try_unfold((store, listing, call.into_reply()), next_page).boxed())
}

fn summary(store: &Store, id: &EntryId, last_used: u64) -> Option<Entry> {
    let manifest = spaces::manifest(id.space, &store.local.record_blocking(id)?.0)?;
    let Manifest { key, target, kind, size, kernels, functions, group, .. } = manifest;
    let Group { name, files } = group.unwrap_or_default();
    let own_key = name.as_ref().filter(|_| files.is_empty()).map(|name| name.key.clone());
    let target = name.map_or(target, |name| name.namespace);
    let names = kernels.into_iter().map(|kernel| kernel.name);
    let names = names.chain(functions.into_iter().map(|function| function.name));
    let names =
        names.chain(files.into_iter().map(|file| file.name)).chain(own_key).take(NAMES_PER_SUMMARY).collect();
    Some(Entry { key, target, kind, size, last_used: last_used / 1_000_000, names })
}

/// Says whether any node had it. An artifact's units go first, or the next request would only link them again.
pub async fn evict(cluster: &Cluster, id: &EntryId) -> Result<bool, Failure> {
    let record = if id.space == ARTIFACTS { cluster.store.record(id).await } else { None };
    let units = record.map(|record| Artifact::units_in(&record)).unwrap_or_default();
    let evict_unit =
        |key| async move { cluster.evict(&EntryId::new(&id.tenant, UNITS, key)).await.map(drop) };
    stream::iter(units).map(Ok).try_for_each_concurrent(EVICTIONS_AT_ONCE, evict_unit).await?;
    cluster.evict(id).await
}

/// Checks every entry of this node's, and drops what is damaged. None of it counts as a use.
pub async fn verify(store: &Store, tenant: &Tenant) -> Result<VerifyResponse, Failure> {
    let (mut report, mut unreadable) = (VerifyResponse::default(), Ok(()));
    let listing = store.local.list(|id| id.tenant == *tenant).await?;
    for (id, _) in &listing.entries {
        match store.local.verify(id, |id, entry| spaces::is_sound(id, entry) != Some(false)).await {
            Ok(Verified::Sound(size)) => report.bytes += size,
            Ok(Verified::Dropped(reason)) => {
                report.dropped += 1;
                if report.damaged.len() < MAX_NAMED {
                    report.damaged.push(Damage {
                        key: id.key.to_string(),
                        kind: id.space.name().into(),
                        reason,
                    });
                }
            }
            Ok(Verified::Gone) => continue,
            Err(error) => unreadable = unreadable.and(Err(error)),
        }
        match id.space {
            ARTIFACTS => report.artifacts += 1,
            REQUESTS => report.requests += 1,
            crate::groups::GROUPS => report.groups += 1,
            _ => {}
        }
    }
    report.stray_files = store.local.sweep().await?;
    Ok(unreadable.map(|()| report)?)
}
