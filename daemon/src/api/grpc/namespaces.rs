//! The gRPC service `Namespaces`. A lease lasts no longer than the call that it was given to.

use super::{
    calls::{Call, Calls, Messages, Reply},
    replies,
};
use crate::{
    auth::Need,
    groups::{Claimed, GROUPS, Group, Holder},
};
use bytesize::ByteSize;
use futures_util::{StreamExt, future::OptionFuture, stream};
use kiln_cluster::Memoized;
use kiln_proto::{
    Digest, Failure, Fault, Key,
    v1::{claim_response::Event, *},
};
use kiln_store::EntryId;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};
use tonic::{Request, Response, Status, Streaming};

const WAITING_PERIOD: Duration = Duration::from_secs(1);
const RESET_PATIENCE: Duration = Duration::from_secs(60);
const MAX_OWNER_BYTES: usize = 128;

/// Keeps a client's figure from overflowing the sum of time saved.
const MAX_SECONDS: f64 = 1e7;

type Events = mpsc::Sender<Result<ClaimResponse, Status>>;

#[derive(Clone)]
pub struct Namespaces(pub Arc<Calls>);

fn event(event: Event) -> Result<ClaimResponse, Status> {
    Ok(ClaimResponse { event: Some(event) })
}

fn namespace_of(name: Option<&GroupName>) -> &str {
    name.map_or("", |name| &name.namespace)
}

fn id_of(call: &Call, name: &Option<GroupName>) -> Result<EntryId, Failure> {
    Ok(EntryId::new(&call.who().tenant, GROUPS, name.clone().unwrap_or_default().cache_key()?))
}

/// The same, for a caller that may write to the group's namespace.
fn writable_id_of(call: &Call, method: &str, name: &Option<GroupName>) -> Result<EntryId, Failure> {
    let (id, namespace) = (id_of(call, name)?, namespace_of(name.as_ref()));
    call.caller.require(Need::Write(namespace), method)?;
    Ok(id)
}

fn unknown() -> Status {
    Fault::NotFound.to_status("the namespace has no group with this key")
}

fn stopping() -> Failure {
    Failure::new(Fault::Unavailable, "the daemon is stopping")
}

impl Namespaces {
    fn send(
        &self,
        Memoized { value: group, outcome }: Memoized<Group>,
        call: Call,
    ) -> Messages<ArtifactResponse> {
        self.0.node.metrics.group(Some(outcome));
        let Manifest { size, compile_seconds, .. } = *group.manifest;
        let namespace = namespace_of(group.manifest.group.as_ref().and_then(|group| group.name.as_ref()));
        call.counters.count_found(namespace, outcome, size, compile_seconds);
        replies::log(&group.manifest, outcome);
        replies::send(replies::head(Arc::unwrap_or_clone(group.manifest), outcome), &group.body, call)
    }

    fn count_miss(&self, call: &Call, name: Option<&GroupName>) {
        call.counters.count_miss(namespace_of(name));
        self.0.node.metrics.group(None);
    }

    /// Sends the messages of one `Claim` call. It returns a failure, or the pieces of a group, for the caller to send.
    async fn serve_claim(
        &self,
        id: EntryId,
        ClaimRequest { name, owner, max_wait_seconds }: ClaimRequest,
        requests: &mut Streaming<ClaimRequest>,
        events: &Events,
        call: Call,
    ) -> Result<Option<Messages<ArtifactResponse>>, Status> {
        if owner.len() > MAX_OWNER_BYTES || max_wait_seconds.is_some_and(|wait| wait.is_nan() || wait < 0.0) {
            let rules =
                format!("an owner is at most {MAX_OWNER_BYTES} bytes long, and a wait is not negative");
            return Err(Fault::Request.to_status(rules));
        }
        let deadline =
            max_wait_seconds.map(|wait| Instant::now() + Duration::from_secs_f64(wait.min(MAX_SECONDS)));
        let give_up = async {
            tokio::select! {
                () = until_closed(requests) => Ok(Ending::Released),
                () = say_waiting(events) => Ok(Ending::Released),
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => Ok(Ending::WaitedTooLong),
                () = self.0.node.stopping.cancelled() => Err(stopping()),
            }
        };
        let ending = match self.0.node.groups.claim(call.who(), &id, &owner, give_up).await? {
            Claimed::Found(group) => return Ok(Some(self.send(group, call))),
            Claimed::Yours(holder) => {
                self.count_miss(&call, name.as_ref());
                self.hold(holder, requests, events).await?
            }
            Claimed::Ended(ending) => {
                self.count_miss(&call, name.as_ref());
                ending
            }
        };
        if matches!(ending, Ending::Expired | Ending::HeldTooLong) {
            tracing::warn!(key = %id.key, why = ending.as_str_name(), "took a lease from its client");
        }
        // A client that reads nothing must not keep the daemon in its folder.
        let _replying = call.into_reply();
        let _ = events.send(event(Event::Ended(ending.into()))).await;
        Ok(None)
    }

    /// Keeps a lease for a client until one of the ways in which it can end.
    async fn hold(
        &self,
        mut holder: Holder,
        requests: &mut Streaming<ClaimRequest>,
        events: &Events,
    ) -> Result<Ending, Failure> {
        let (expiry, deadline) = (self.0.node.config.group_expiry, holder.deadline());
        let max_hold_seconds = deadline.saturating_duration_since(Instant::now()).as_secs_f64();
        let renewals = async {
            // A client that reads nothing must not keep its lease by that.
            let lease = event(Event::Lease(Lease { expiry_seconds: expiry.as_secs_f64(), max_hold_seconds }));
            let _ = tokio::time::timeout(expiry, events.send(lease)).await;
            loop {
                match tokio::time::timeout(expiry, requests.message()).await {
                    Ok(Ok(Some(_))) => {}
                    Ok(_) => return Ending::Released,
                    Err(_) => return Ending::Expired,
                }
            }
        };
        tokio::select! {
            biased;
            ending = renewals => Ok(ending),
            ending = holder.ended() => Ok(ending),
            () = events.closed() => Ok(Ending::Released),
            () = sleep_until(deadline) => Ok(Ending::HeldTooLong),
            // The holder's put could not reach this daemon any more.
            () = self.0.node.stopping.cancelled() => Err(stopping()),
        }
    }

    async fn receive(
        &self,
        call: &Call,
        key: Key,
        first: PutGroupRequest,
        mut rest: Streaming<PutGroupRequest>,
    ) -> Result<Group, Failure> {
        let PutGroupRequest { group, digest, seconds, data } = first;
        let (group, promised) = (group.unwrap_or_default(), digest.parse::<Digest>()?);
        let (size, limit) = (group.size(), self.0.node.config.max_group);
        if size > limit {
            let (size, limit) = (ByteSize(size), ByteSize(limit));
            let summary =
                format!("a group of {size} is larger than the daemon's limit of {limit} (--max-group)");
            return Err(Failure::new(Fault::TooLarge, summary));
        }
        if !(0.0..=MAX_SECONDS).contains(&seconds) {
            return Err(Failure::new(Fault::Request, format!("`seconds` is from 0 to {MAX_SECONDS}")));
        }
        let _place = self.0.node.queue.enter(&call.who().tenant)?;
        let mismatch =
            || Failure::new(Fault::Request, "the files do not have the sizes and digest that were named");
        let fits = |received| if received > size { Err(mismatch()) } else { Ok(()) };
        let body = self.0.receive(data, &mut rest, |piece| piece.data, fits).await?;
        let body =
            Some(body).filter(|body| (body.size, body.digest) == (size, promised)).ok_or_else(mismatch)?;
        Ok(Group::new(key, group, seconds, body))
    }
}

async fn until_closed(requests: &mut Streaming<ClaimRequest>) {
    while let Ok(Some(_)) = requests.message().await {}
}

/// Ends when the client has gone.
async fn say_waiting(events: &Events) {
    while tokio::time::timeout(WAITING_PERIOD, events.closed()).await.is_err() {
        let _ = events.try_send(event(Event::Waiting(Waiting {})));
    }
}

#[tonic::async_trait]
impl namespaces_server::Namespaces for Namespaces {
    type GetStream = Messages<ArtifactResponse>;
    type ClaimStream = Messages<ClaimResponse>;

    async fn get(&self, request: Request<GetGroupRequest>) -> Reply<Self::GetStream> {
        let (call, GetGroupRequest { name }) = self.0.begin(request);
        let Some(value) = self.0.node.groups.get(call.who(), &id_of(&call, &name)?).await else {
            self.count_miss(&call, name.as_ref());
            return Err(unknown());
        };
        Ok(Response::new(self.send(Memoized { value, outcome: Outcome::Hit }, call)))
    }

    async fn claim(&self, request: Request<Streaming<ClaimRequest>>) -> Reply<Self::ClaimStream> {
        let (this, (call, mut requests)) = (self.clone(), self.0.begin(request));
        let first = self.0.stalls.next_piece(&mut requests).await?.unwrap_or_default();
        let id = writable_id_of(&call, "/kiln.v1.Namespaces/Claim", &first.name)?;
        let ((events, mut sent), (ended, ending)) = (mpsc::channel(2), oneshot::channel());
        let (sending, until_sent) = oneshot::channel::<()>();
        // A task, since a lease must expire whether or not the client reads its replies.
        tokio::spawn(async move {
            drop(ended.send(this.serve_claim(id, first, &mut requests, &events, call).await));
            drop(events);
            // Dropping the requests resets the stream, and some libraries then discard replies unread.
            let _ = until_sent.await;
            let _ = tokio::time::timeout(RESET_PATIENCE, until_closed(&mut requests)).await;
        });
        // A group is read only as the client has room for it.
        let rest = stream::once(ending).flat_map(move |ending| {
            let _until_the_last_piece = &sending;
            match ending {
                Ok(Ok(Some(pieces))) => pieces.map(|piece| event(Event::Group(piece?.into()))).boxed(),
                Ok(Err(status)) => stream::iter([Err(status)]).boxed(),
                Ok(Ok(None)) | Err(_) => stream::empty().boxed(),
            }
        });
        Ok(Response::new(stream::poll_fn(move |context| sent.poll_recv(context)).chain(rest).boxed()))
    }

    async fn put(&self, request: Request<Streaming<PutGroupRequest>>) -> Reply<PutGroupResponse> {
        let ((call, mut pieces), groups) = (self.0.begin(request), &self.0.node.groups);
        let first = self.0.stalls.next_piece(&mut pieces).await?.unwrap_or_default();
        let files = first.group.clone().unwrap_or_default();
        let id = writable_id_of(&call, "/kiln.v1.Namespaces/Put", &files.name)?;
        let key = files.cache_key().map_err(Failure::from)?;
        let group = self.receive(&call, key, first, pieces).await.inspect_err(|failure| {
            if failure.fault == Fault::TooLarge {
                groups.refuse(&id, failure);
            }
        })?;
        call.caller.require_unrevoked("/kiln.v1.Namespaces/Put")?;
        let (Group { manifest, .. }, stored) = groups.put(call.who(), &id, group).await?;
        let namespace = namespace_of(files.name.as_ref());
        if stored {
            call.counters.groups_stored.add(1);
            call.counters.namespace(namespace, true).count_write(manifest.size);
        }
        tracing::info!(%key, namespace, size = manifest.size, stored, "was given a group");
        Ok(Response::new(PutGroupResponse { manifest: Some(Arc::unwrap_or_clone(manifest)), stored }))
    }

    async fn remove(&self, request: Request<RemoveGroupRequest>) -> Reply<RemoveGroupResponse> {
        let (call, RemoveGroupRequest { name }) = self.0.begin(request);
        let id = id_of(&call, &name)?;
        if !self.0.node.cluster.evict(&id).await? {
            return Err(unknown());
        }
        call.counters.removals.add(1);
        call.caller.audit("evicted on request", &id.to_string());
        Ok(Response::new(RemoveGroupResponse {}))
    }
}
