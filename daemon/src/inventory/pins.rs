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
use kiln_store::{EntryId, PinError, Reach, Shares, Store, bulk, remote::Away};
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
    let mut ids = match id.space {
        ARTIFACTS => requests_for(store, id).await?,
        VALUES => needs_of(store, id).await.ok_or_else(|| unknown(id.key))?,
        _ => Vec::new(),
    };
    ids.push(id.clone());
    store.pin(&ids, shares).await.map_err(failed)
}

/// Unpins an entry, and what only it needed, in the shared store and on every node.
pub async fn unpin(cluster: &Cluster, id: &EntryId) -> Result<(), Failure> {
    let store = &cluster.store;
    let mut pins = store.pins(&id.tenant).await.map_err(failed)?;
    let mut freed = HashSet::new();
    if !pins.remove(id) {
        store.record(id).await.ok_or_else(|| unknown(id.key))?;
    } else if id.space == ARTIFACTS {
        for request in pins.into_iter().filter(|pin| pin.space == REQUESTS) {
            let alias = store.record(&request).await.and_then(|record| Alias::read(&record));
            freed.extend(alias.is_none_or(|alias| alias.artifact == id.key).then_some(request));
        }
    } else if id.space == VALUES {
        freed.extend(needs_of(store, id).await.unwrap_or_default());
        for other in pins.iter().filter(|pin| pin.space == VALUES) {
            for needed in needs_of(store, other).await.unwrap_or_default() {
                freed.remove(&needed);
            }
        }
    }
    let freed = Vec::from_iter(freed.into_iter().chain([id.clone()]));
    for id in &freed {
        store.unpin(id).await.map_err(failed)?;
    }
    let Some(fleet) = &cluster.fleet else { return Ok(()) };
    peers::unpin(fleet, &freed)
        .await
        .map_err(|Away(why)| Failure::new(Fault::Service, format!("it is not unpinned everywhere: {why}")))
}
