//! Pinning an entry with all that it needs: an artifact with the requests that lead to it, so that they hit without a
//! worker, and an action result or a folder's snapshot with its blobs.

use super::scan::{PAGE, unknown};
use crate::{
    caches::{Item, VALUES},
    peers,
};
use bytesize::ByteSize;
use kiln_cluster::Cluster;
use kiln_compile::{ARTIFACTS, Alias, REQUESTS};
use kiln_proto::{Failure, Fault};
use kiln_store::{EntryId, Pin, PinError, Reach, Shares, Store, Tenant, bulk};
use std::{collections::HashSet, sync::Arc};

fn failed(error: PinError) -> Failure {
    match error {
        PinError::Gone(id) => Failure::new(
            Fault::NotFound,
            format!("the entry {} is not stored, or does not fit in the store", id.key),
        ),
        PinError::NoRoom { needed, room, is_shared } => {
            let (needed, room) = (ByteSize(needed), ByteSize(room));
            let store = if is_shared {
                "the shared store (--shared-max-size"
            } else {
                "the daemon's store (--max-size"
            };
            let why = format!(
                "the pin needs {needed}, and the tenant may pin {room} more in {store}, --tenant-size)"
            );
            Failure::new(Fault::TooLarge, why)
        }
        PinError::Failed(why) => Failure::new(Fault::Service, why),
    }
}

/// What a value is of no use without. `None` where it, or a list of its blobs, is gone.
pub async fn needs_of(store: &Store, id: &EntryId) -> Option<Vec<EntryId>> {
    let item = Item::read(&*store.get(id, Reach::Shared).await?)?;
    let blobs = if item.record.is_action {
        item.outputs(store, &id.tenant, Reach::Shared).await?
    } else {
        HashSet::new()
    };
    let stored = blobs.into_iter().filter(|hash| !hash.is_of_nothing());
    Some(
        stored
            .map(|hash| hash.id(&id.tenant, &item.record.namespace))
            .chain(item.record.needed(&id.tenant))
            .collect(),
    )
}

/// Those that this node has. Any other is made again by a parse.
async fn requests_for(store: &Arc<Store>, artifact: &EntryId) -> Result<Vec<EntryId>, Failure> {
    let (mut requests, mut last) = (Vec::new(), None);
    loop {
        let page = store.local.page(Some(&artifact.tenant), last.as_ref(), PAGE).await?;
        let Some(end) = page.last() else { return Ok(requests) };
        last = Some(end.id.clone());
        let (store, key) = (store.clone(), artifact.key);
        let leads_there = move |id: &EntryId| {
            let record = (id.space == REQUESTS).then(|| store.local.record_blocking(id)).flatten();
            record.and_then(|(record, _)| Alias::read(&record)).is_some_and(|alias| alias.artifact == key)
        };
        requests.extend(
            bulk(move || Vec::from_iter(page.into_iter().map(|listed| listed.id).filter(leads_there))).await,
        );
    }
}

/// Gives the disk space of it all. `shares` are the shared store's.
pub async fn pin(store: &Arc<Store>, id: &EntryId, shares: &Shares) -> Result<u64, Failure> {
    store.record(id).await.ok_or_else(|| unknown(id.key))?;
    let needs = match id.space {
        ARTIFACTS => requests_for(store, id).await?,
        VALUES => needs_of(store, id).await.ok_or_else(|| unknown(id.key))?,
        _ => Vec::new(),
    };
    store.pin(id, &needs, shares).await.map_err(failed)
}

/// An entry that a pinned one needs stays for as long as that does.
pub async fn unpin(cluster: &Cluster, id: &EntryId) -> Result<(), Failure> {
    if !cluster.store.is_pinned(id).await {
        cluster.store.record(id).await.ok_or_else(|| unknown(id.key))?;
    }
    release(cluster, &id.tenant, Some(id)).await
}

/// Takes the pins off all that nobody has asked for and no such entry needs, where `unasked` no longer counts.
pub(super) async fn release(
    cluster: &Cluster,
    tenant: &Tenant,
    unasked: Option<&EntryId>,
) -> Result<(), Failure> {
    let store = &cluster.store;
    let alone = store.lock_pins(tenant).await;
    let pins = store.pins(tenant).await.map_err(failed)?;
    let is_asked = |id: &EntryId| pins.get(id) == Some(&Pin::Asked) && Some(id) != unasked;
    let (mut needed, mut is_unknown) = (HashSet::new(), false);
    for value in pins.keys().filter(|id| id.space == VALUES && is_asked(id)) {
        match needs_of(store, value).await {
            Some(needs) => needed.extend(needs),
            None => is_unknown = true,
        }
    }
    for (id, pin) in pins.iter().filter(|(id, _)| !is_asked(id)) {
        let is_needed = match id.space {
            REQUESTS => {
                let alias = store.record(id).await.and_then(|record| Alias::read(&record));
                alias.is_some_and(|alias| is_asked(&EntryId::new(tenant, ARTIFACTS, alias.artifact)))
            }
            // What cannot be read now may need any of them.
            _ => needed.contains(id) || is_unknown && *pin == Pin::Needed,
        };
        if !is_needed || *pin == Pin::Asked {
            store.unpin(id, is_needed).await.map_err(failed)?;
        }
    }
    drop(alone);
    if let Some(fleet) = &cluster.fleet {
        peers::follow_pins(fleet, tenant).await;
    }
    Ok(())
}
