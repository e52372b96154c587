//! The calls that find, list, evict, pin and verify stored entries.

use super::calls::{Call, Messages};
use crate::{
    inventory::{self, Filter, Survey, unknown},
    node::Node,
    spaces::{self, WITH_MANIFEST},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_compile::{ARTIFACTS, REQUESTS};
use kiln_proto::{Failure, Fault, v1::*};
use kiln_store::{EntryId, Store, Verified};
use std::sync::Arc;

const ENTRIES_PER_MESSAGE: usize = 256;

/// A reply names this many damaged entries at most, so that it fits in a message.
const MAX_NAMED: usize = 1000;

/// The entry that a caller means and may read.
pub async fn find_readable(store: &Store, call: &Call, key: &str) -> Result<EntryId, Failure> {
    let tenants = match call.tenant.as_str() {
        "" => call.who().readable().cloned().collect(),
        named => vec![call.caller.tenant_named(named, false, "reading by key")?],
    };
    inventory::find(store, &tenants, key).await
}

async fn find_own(store: &Store, call: &Call, key: &str, method: &str) -> Result<EntryId, Failure> {
    inventory::find(store, &[call.caller.tenant_named(&call.tenant, true, method)?], key).await
}

pub async fn manifest(
    store: &Store,
    call: &Call,
    request: GetManifestRequest,
) -> Result<GetManifestResponse, Failure> {
    let id = find_readable(store, call, &request.key).await?;
    let (record, origin) = store.record_and_origin(&id).await.ok_or_else(|| unknown(&request.key))?;
    let manifest = spaces::manifest(id.space, &record).ok_or_else(|| unknown(&request.key))?;
    let (is_pinned, here) = (store.is_pinned(&id).await, store.local.listed(&id));
    let entry = inventory::summary(&id, &record, origin, here.map_or(0, |here| here.last_used), is_pinned);
    Ok(GetManifestResponse { manifest: Some(manifest), entry })
}

/// Entries are read only as the client has room for them.
pub async fn list(
    node: &Arc<Node>,
    call: Call,
    request: ListMatchingRequest,
) -> Result<Messages<ListResponse>, Failure> {
    let filter =
        Filter::new(request.filter.unwrap_or_default(), &call.caller, false, "/kiln.v1.Kiln/ListMatching")?;
    let pages = if request.fleet {
        let next = async |survey: Option<Survey>| {
            let Some(mut survey) = survey else { return Ok(None) };
            Ok(Some(match survey.next().await? {
                Some(found) => (ListResponse { entries: found.entries, unreached: Vec::new() }, Some(survey)),
                None => (
                    ListResponse { entries: Vec::new(), unreached: survey.unreached.into_iter().collect() },
                    None,
                ),
            }))
        };
        stream::try_unfold(Some(Survey::begin(node.clone(), filter, &WITH_MANIFEST).await?), next).boxed()
    } else {
        let pages = inventory::walk_here(node.store().clone(), filter).map_err(Failure::from);
        pages.map_ok(|entries| ListResponse { entries, unreached: Vec::new() }).boxed()
    };
    let replying = call.into_reply();
    let messages = pages.map_err(tonic::Status::from).map_ok(move |ListResponse { entries, unreached }| {
        let _until_the_last_page = &replying;
        let some = entries
            .chunks(ENTRIES_PER_MESSAGE)
            .map(|some| ListResponse { entries: some.into(), unreached: Vec::new() });
        let last = (!unreached.is_empty()).then_some(ListResponse { entries: Vec::new(), unreached });
        stream::iter(Vec::from_iter(some.chain(last))).map(Ok::<_, tonic::Status>)
    });
    Ok(messages.try_flatten().boxed())
}

pub async fn evict(
    node: &Node,
    call: &Call,
    EvictRequest { key }: EvictRequest,
) -> Result<EvictResponse, Failure> {
    let id = find_own(node.store(), call, &key, "/kiln.v1.Kiln/Evict").await?;
    if !inventory::evict(&node.cluster, &id).await? {
        return Err(unknown(id.key));
    }
    call.counters.removals.add(1);
    call.caller.audit("evicted on request", &id.to_string());
    Ok(EvictResponse { key: id.key.to_string() })
}

pub async fn evict_matching(
    node: &Arc<Node>,
    call: Call,
    request: EvictMatchingRequest,
) -> Result<EvictMatchingResponse, Failure> {
    let EvictMatchingRequest { filter, dry_run } = request;
    let everything =
        || Failure::new(Fault::Request, "name a writer, a namespace, a target, a time or a tenant");
    let filter = filter.filter(|filter| *filter != Default::default()).ok_or_else(everything)?;
    let (filter, node) =
        (Filter::new(filter, &call.caller, true, "/kiln.v1.Kiln/EvictMatching")?, node.clone());
    // A task, so that a client that leaves does not cut it off between the shared store and the nodes.
    let evicted = tokio::spawn(async move {
        let (named, evicted) =
            (serde_json::json!(filter.wire), inventory::evict_matching(&node, filter, dry_run).await);
        if !dry_run {
            call.counters.removals.add(evicted.as_ref().map_or(0, |evicted| evicted.entries));
            let result = evicted
                .as_ref()
                .map_or_else(|failure| failure.summary.clone(), |done| serde_json::json!(done).to_string());
            call.caller.audit("evicted by a filter", &format!("{named}: {result}"));
        }
        evicted
    });
    evicted.await.unwrap_or_else(|_| Err(Failure::new(Fault::Service, "the daemon failed; see its log")))
}

pub async fn pin(
    node: &Node,
    call: &Call,
    PinRequest { key, unpin }: PinRequest,
) -> Result<PinResponse, Failure> {
    let id = find_own(node.store(), call, &key, "/kiln.v1.Kiln/Pin").await?;
    let bytes = match unpin {
        true => inventory::unpin(&node.cluster, &id).await.map(|()| 0)?,
        false => inventory::pin(node.store(), &id, &node.config.collector().shares).await?,
    };
    call.caller.audit(if unpin { "unpinned" } else { "pinned" }, &id.to_string());
    Ok(PinResponse { key: id.key.to_string(), bytes })
}

/// Checks every entry on this node that the caller governs, and drops what is damaged. None of it counts as a use.
pub async fn verify(store: &Store, call: &Call) -> Result<VerifyResponse, Failure> {
    let (mut report, mut unreadable) = (VerifyResponse::default(), Ok(()));
    let governs_daemon = call.caller.governs_daemon();
    let listing = store.local.list(|id| governs_daemon || id.tenant == call.who().tenant).await?;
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
    if governs_daemon {
        report.stray_files = store.local.sweep().await?;
    }
    Ok(unreadable.map(|()| report)?)
}
