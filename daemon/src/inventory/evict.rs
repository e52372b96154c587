//! Removing entries on request.

use super::{filter::Filter, pins::release, scan::PAGE, survey::Survey};
use crate::{node::Node, spaces::IN_SHARED_STORE};
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_cluster::Cluster;
use kiln_compile::{ARTIFACTS, Artifact, UNITS};
use kiln_proto::{Failure, Fault, v1::EvictMatchingResponse};
use kiln_store::{EntryId, Origin, Store, Tenant, bulk, remote::Away};
use prost::Message;
use std::{collections::HashSet, io, sync::Arc};

const AT_ONCE: usize = 16;

/// How far two nodes' clocks may differ.
const CLOCK_SKEW_SECONDS: f64 = 60.0;

/// Says whether any node had it. An artifact's units go first, or the next request would only link them again.
pub async fn evict(cluster: &Cluster, id: &EntryId) -> Result<bool, Failure> {
    let record = if id.space == ARTIFACTS { cluster.store.record(id).await } else { None };
    let units = record.map(|record| Artifact::units_in(&record)).unwrap_or_default();
    let evict_unit =
        |key| async move { cluster.evict(&EntryId::new(&id.tenant, UNITS, key)).await.map(drop) };
    stream::iter(units).map(Ok).try_for_each_concurrent(AT_ONCE, evict_unit).await?;
    let (was_pinned, was_there) = (cluster.store.is_pinned(id).await, cluster.evict(id).await?);
    if was_pinned {
        release(cluster, &id.tenant, None).await?;
    }
    Ok(was_there)
}

/// From the shared store first, or a node that has removed an entry could read it again.
pub async fn evict_matching(
    node: &Arc<Node>,
    mut filter: Filter,
    is_dry_run: bool,
) -> Result<EvictMatchingResponse, Failure> {
    let (store, mut response) = (node.store(), EvictMatchingResponse::default());
    let partly = |Away(why)| Failure::new(Fault::Service, format!("not all is evicted: {why}"));
    let mut survey = Survey::begin(node.clone(), filter.clone(), &IN_SHARED_STORE).await?;
    let mut had_pins = HashSet::new();
    while let Some(found) = survey.next().await? {
        let pinned = found.entries.iter().filter(|entry| entry.pinned && !is_dry_run);
        had_pins.extend(pinned.filter_map(|entry| Tenant::named(&entry.tenant)));
        response.entries += found.entries.len() as u64;
        response.bytes += found.entries.iter().map(|entry| entry.size).sum::<u64>();
        if !is_dry_run {
            let evict = |id| async move { store.evict_shared(&id).await };
            stream::iter(found.in_shared)
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, evict)
                .await
                .map_err(partly)?;
        }
    }
    // A node that is away applies the filter later, and must spare what has been made since.
    let now = store.local.now() as f64 / 1e6 + CLOCK_SKEW_SECONDS;
    filter.wire.before = Some(filter.wire.before.map_or(now, |before| before.min(now)));
    response.unreached = match &node.cluster.fleet {
        _ if is_dry_run => survey.unreached.into_iter().collect(),
        Some(fleet) => fleet.evict_matching(&filter.wire.encode_to_vec()).await.map_err(partly)?,
        None => evict_here(store, filter).await.map(|()| Vec::new())?,
    };
    for tenant in had_pins {
        release(&node.cluster, &tenant, None).await?;
    }
    Ok(response)
}

/// Removes this node's own copies.
pub async fn evict_here(store: &Arc<Store>, filter: Filter) -> io::Result<()> {
    let mut last = None;
    loop {
        let page = store.local.page(filter.tenant.as_ref(), last.as_ref(), PAGE).await?;
        let Some(end) = page.last() else { return Ok(()) };
        last = Some(end.id.clone());
        let (reader, filter) = (store.clone(), filter.clone());
        let read = move |id: EntryId| match reader.local.try_record_blocking(&id) {
            Ok(found) => {
                Ok((id.clone(), found.filter(|(record, origin)| filter.matches(&id, record, origin))?.1))
                    .into()
            }
            Err(error) => Some(Err(error)),
        };
        let matching: Vec<_> = bulk(move || {
            page.into_iter().map(|listed| listed.id).filter_map(read).collect::<io::Result<_>>()
        })
        .await?;
        // What this node has uploaded late, or has yet to, was not there when the shared store was gone through.
        let take_back = |(id, origin): (EntryId, Origin)| async move {
            if store.is_origin_of(&origin)
                && store.is_or_will_be_shared(&id, &origin).await
                && let Err(Away(reason)) = store.evict_shared(&id).await
            {
                tracing::warn!(%id, ?reason, "cannot evict a late upload from the shared store");
            }
            id
        };
        store
            .evict_all_local(stream::iter(matching).map(take_back).buffer_unordered(AT_ONCE).collect().await)
            .await?;
    }
}
