//! The shared store's garbage collector: the least recently used entries go, by age and then by size.
//!
//! It takes no lock against readers or writers and needs none. It spares what is new, and removes a record before its
//! blobs; the worst that a race can leave is a miss, which the next write mends.

use super::{
    bucket::Bucket,
    garbage::{Listed, size},
    layout::{COLLECTED, Object, ROOTS},
    reports::MAX_USES_PER_REPORT,
};
use crate::{id::EntryId, remote::Away, shares::Shares};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};
use tokio::time::Instant;

const PARALLEL_REQUESTS: usize = 8;

pub struct Collector {
    pub shares: Shares,
    pub max_age: Duration,
    pub period: Duration,
    /// Younger entries stay, since the nodes that waited for them may not have read them yet.
    pub grace: Duration,
}

impl Collector {
    /// A node that is away for longer may bring back what was evicted.
    pub const EVICTION_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

    /// Whether no node has collected within the period.
    pub async fn is_due(&self, bucket: &Bucket) -> Result<bool, Away> {
        let last = bucket.head(&COLLECTED.into()).await?.map(|marker| SystemTime::from(marker.last_modified));
        Ok(last.and_then(|last| last.elapsed().ok()).is_none_or(|since| since >= self.period))
    }

    pub async fn collect(&self, bucket: &Bucket) -> Result<(), Away> {
        // Ages are by the store's own clock, so a node whose clock is wrong removes nothing early.
        let marker = COLLECTED.into();
        bucket.write(&marker, Default::default()).await?;
        let Some(now) = bucket.head(&marker).await?.map(|marker| marker.last_modified) else { return Ok(()) };

        let (mut listing, start) = (Vec::new(), Instant::now());
        for root in ROOTS {
            let see = |meta: object_store::ObjectMeta| {
                let age = (now - meta.last_modified).to_std().unwrap_or_default();
                listing.extend(Object::at(&meta.location).map(|object| Listed {
                    object,
                    bytes: meta.size,
                    age,
                }));
            };
            bucket.list(root, see).await?;
        }
        let reports =
            Vec::from_iter(listing.extract_if(.., |listed| matches!(listed.object, Object::Report(_))));
        let uses = last_uses(bucket, &listing, &reports).await?;
        let (listed, mut garbage) = (listing.len(), self.choose(listing, &uses));
        let (entries, bytes) = (garbage.len(), garbage.iter().map(|entry| size(entry)).sum::<u64>());
        // Reports are merged, so that their number does not grow with time. A store that is full must still be emptied.
        let merge = async {
            for some in Vec::from_iter(uses).chunks(MAX_USES_PER_REPORT) {
                bucket
                    .write_report(some.iter().map(|(id, idle)| (id.clone(), *idle + start.elapsed())))
                    .await?;
            }
            Ok::<_, Away>(())
        };
        if reports.len() > 1 && merge.await.is_ok() {
            garbage.extend(reports.into_iter().map(|report| vec![report]));
        }
        let remove = |entry: Vec<Listed>| async move {
            for listed in entry {
                if let Err(Away(reason)) = bucket.delete(&listed.object.path()).await {
                    // One object that will not go must not keep the others.
                    bucket.remote.ready().await?;
                    tracing::warn!(?reason, "cannot remove an object of the shared store");
                    break;
                }
            }
            Ok(())
        };
        stream::iter(garbage).map(Ok::<_, Away>).try_for_each_concurrent(PARALLEL_REQUESTS, remove).await?;
        tracing::info!(listed, entries, bytes, "collected the shared store's garbage");
        Ok(())
    }
}

/// The time since the last use of each entry that is listed, where that was after it was written.
async fn last_uses(
    bucket: &Bucket,
    listing: &[Listed],
    reports: &[Listed],
) -> Result<HashMap<EntryId, Duration>, Away> {
    let written = listing.iter().filter_map(|listed| match &listed.object {
        Object::Record(id) => Some((id, listed.age)),
        _ => None,
    });
    let (written, mut uses) = (HashMap::<_, _>::from_iter(written), HashMap::new());
    let read = |report: Listed| async move {
        bucket.read_report(report.object).await.map(|uses| (report.age, uses))
    };
    let mut reports = stream::iter(reports.to_vec()).map(read).buffer_unordered(PARALLEL_REQUESTS);
    while let Some((age, reported)) = reports.try_next().await? {
        for (id, idle) in reported.into_iter().map(|(id, idle)| (id, idle.saturating_add(age))) {
            if uses.get(&id).or(written.get(&id)).is_some_and(|known| idle < *known) {
                uses.insert(id, idle);
            }
        }
    }
    Ok(uses)
}
