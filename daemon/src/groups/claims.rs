//! Claiming a group, and storing one.

use super::{
    group::Group,
    lease::{ClientLease, Holder, Owners},
};
use kiln_cluster::{Cluster, Limit, Memoized, Memoizer, Value};
use kiln_proto::{
    Failure, Fault, Scope,
    v1::{Ending, GetStatsResponse, Outcome},
};
use kiln_store::{EntryId, Principal, PutError};
use std::{sync::Arc, time::Duration};
use tokio::{sync::oneshot, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub struct Groups {
    cluster: Arc<Cluster>,
    memoizer: Arc<Memoizer<Group>>,
    owners: Arc<Owners>,
    max_hold: Duration,
    /// These have a token for each lease, and for each claim that waits.
    held: TaskTracker,
    waiting: TaskTracker,
}

pub enum Claimed {
    Found(Memoized<Group>),
    Yours(Holder),
    /// There is no group, and no lease either.
    Ended(Ending),
}

impl Groups {
    pub fn new(cluster: Arc<Cluster>, max_claimed: u32, max_hold: Duration) -> Groups {
        let limit =
            Limit::new(max_claimed, format!("{max_claimed} groups are being made already (see --max-queue)"));
        let (owners, held, waiting) = Default::default();
        Groups {
            memoizer: Memoizer::new(cluster.clone(), Some(limit)),
            cluster,
            owners,
            max_hold,
            held,
            waiting,
        }
    }

    pub async fn get(&self, who: &Principal, id: &EntryId) -> Option<Group> {
        Group::find_for(who, &self.cluster.store, id).await
    }

    /// The group, or else the lease on it. A wait for another maker ends when `give_up` does.
    pub async fn claim(
        &self,
        who: &Principal,
        id: &EntryId,
        owner: &str,
        give_up: impl Future<Output = Result<Ending, Failure>>,
    ) -> Result<Claimed, Failure> {
        let ((grant, granted), (on_wait, has_to_wait)) = (oneshot::channel(), oneshot::channel());
        let (owner, held, max_hold) = (self.owners.enter(id, owner), self.held.clone(), self.max_hold);
        // The client makes the group. Its put settles the flight, which drops this.
        let make = || async move {
            let (put, released) = (CancellationToken::new(), CancellationToken::new());
            let _when_settled = put.clone().drop_guard();
            drop(grant.send(ClientLease::new(
                Instant::now() + max_hold,
                put,
                released.clone().drop_guard(),
                held.token(),
            )));
            released.cancelled().await;
            Err(Failure { scope: Scope::Caller, ..Failure::new(Fault::NotFound, "the client made no group") })
        };
        let wait = async {
            if has_to_wait.await.is_err() {
                return std::future::pending().await;
            }
            let _waiting = self.waiting.token();
            tokio::select! {
                biased;
                holder = owner.take_over() => Ok(Claimed::Yours(holder)),
                ending = give_up => ending.map(Claimed::Ended),
            }
        };
        let claimed = tokio::select! {
            biased;
            memoized = self.memoizer.memoize(id, who, make, || _ = on_wait.send(())) => match memoized {
                Ok(found) => Claimed::Found(found),
                Err(failure) if failure.fault == Fault::Busy => return Err(failure),
                Err(_) => Claimed::Ended(Ending::Put),
            },
            Ok(lease) = granted => Claimed::Yours(owner.hold(lease)),
            interrupted = wait => interrupted?,
        };
        // It may have been put on another node, without a lease.
        if let Claimed::Ended(_) = claimed
            && let Some(value) = self.get(who, id).await
        {
            return Ok(Claimed::Found(Memoized { value, outcome: Outcome::Joined }));
        }
        Ok(claimed)
    }

    /// Stores a group unless its key has one, and ends the lease on that key and every wait for it. Gives the group
    /// that the key has afterwards, and whether that is this one.
    pub async fn put(
        self: &Arc<Self>,
        who: &Principal,
        id: &EntryId,
        group: Group,
    ) -> Result<(Group, bool), Failure> {
        let (this, who, id) = (self.clone(), who.clone(), id.clone());
        // A task, so that a client that leaves cuts nothing short.
        let put = self.cluster.tasks.spawn(async move {
            let kept = match this.cluster.store.put(&id, group.to_entry(), &who).await {
                Ok(None) => Ok((group, true)),
                Ok(Some(first)) => Group::read(&first)
                    .map(|first| (first, false))
                    .ok_or_else(|| unstored("run `kiln verify`")),
                Err(PutError::Disk(_)) => Err(unstored("see its log and --max-size")),
                Err(why) => Err(unstored(why)),
            };
            this.memoizer.settle(&id, kept.clone().map(|(group, _)| group));
            kept
        });
        put.await.unwrap_or_else(|_| Err(unstored("see its log")))
    }

    /// For a put that was refused in a way that any other client's would be too.
    pub fn refuse(&self, id: &EntryId, failure: &Failure) {
        self.memoizer.settle(id, Err(failure.clone()));
    }

    /// Fills in the fields that are about groups.
    pub fn report(&self, stats: &mut GetStatsResponse) {
        (stats.group_leases, stats.group_waiters) = (self.held.len() as u32, self.waiting.len() as u32);
    }
}

fn unstored(why: impl std::fmt::Display) -> Failure {
    Failure::new(Fault::Service, format!("the daemon could not store the group; {why}"))
}
