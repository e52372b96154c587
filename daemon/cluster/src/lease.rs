//! Leases: names in a table that forgets them unless they are renewed. They know nothing of what they guard, and are
//! only hints: two holders at once cost a second compile.

use crate::wire::Ending;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use kiln_proto::{Failure, Scope, v1::Outcome};
use kiln_store::remote::Away;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::task::TaskTracker;

/// Word of an ending can be lost, and a dead node sends none, so a waiter also checks this often.
pub const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// Where a fleet keeps its leases.
#[async_trait]
pub trait LeaseTable: Send + Sync {
    /// What holders of `name` say from now on, as they release it.
    async fn endings(&self, name: &str) -> Result<BoxStream<'static, Bytes>, Away>;
    /// `None` where another has it.
    async fn create(&self, name: &str) -> Result<Option<Grant>, Away>;
    /// Gives the new revision.
    async fn renew(&self, name: &str, revision: u64) -> Option<u64>;
    /// Frees it, and only then tells the waiters, so that one who finds no result can take over at once.
    async fn release(&self, name: &str, revision: u64, ending: Bytes);
    /// Whether it is held, and its holder's result could reach this node.
    async fn is_worth_waiting_for(&self, name: &str) -> bool;
}

pub struct Grant {
    /// Every change names it, so that a holder who has lost the lease cannot harm the next one's.
    pub revision: u64,
    pub renewal_period: Duration,
}

pub struct Leases {
    /// `None` on a single machine, which has every lease.
    table: Option<Arc<dyn LeaseTable>>,
    /// The longest wait for another node.
    patience: Duration,
    tasks: TaskTracker,
    /// Has a token for each lease of another's that is being waited for.
    awaited: TaskTracker,
}

pub enum Attempt {
    Acquired(Lease),
    /// Ends when the lease has, or when waiting is no more use; with the holder's failure, if all would share it.
    Taken(BoxFuture<'static, Result<(), Failure>>),
}

/// The right to make something while others wait. It is renewed until it is dropped. The waiters then look for the
/// result, and the first that misses takes over.
#[derive(Default)]
pub struct Lease(Option<oneshot::Sender<Failure>>);

impl Lease {
    /// Spares the waiters a try of their own, where it would fail alike.
    pub fn fail(self, failure: &Failure) {
        if let Some(sender) = self.0.filter(|_| failure.scope == Scope::Fleet) {
            let _ = sender.send(failure.clone());
        }
    }
}

impl Leases {
    pub fn new(table: Option<Arc<dyn LeaseTable>>, patience: Duration, tasks: TaskTracker) -> Leases {
        Leases { table, patience, tasks, awaited: TaskTracker::new() }
    }

    pub fn awaited(&self) -> usize {
        self.awaited.len()
    }

    /// Tries for a lease, for a caller that began to want it at `since`. Where leases cannot be had, or the caller has
    /// waited long enough, it gets one that excludes nobody. Dropping this halfway could leave the lease taken.
    pub async fn acquire(&self, name: &str, since: Instant) -> Attempt {
        let deadline = since + self.patience;
        let attempt = match self.table.clone().filter(|_| Instant::now() < deadline) {
            Some(table) => self.try_table(table, name.into(), deadline).await.ok(),
            None => None,
        };
        attempt.unwrap_or(Attempt::Acquired(Lease::default()))
    }

    async fn try_table(
        &self,
        table: Arc<dyn LeaseTable>,
        name: String,
        deadline: Instant,
    ) -> Result<Attempt, Away> {
        // Before the try, so that no ending falls between the two.
        let endings = table.endings(&name).await?;
        let Some(grant) = table.create(&name).await? else {
            return Ok(Attempt::Taken(
                self.awaited.track_future(wait(table, name, endings, deadline)).boxed(),
            ));
        };
        let (sender, dropped) = oneshot::channel();
        self.tasks.spawn(hold(table, name, grant, dropped));
        Ok(Attempt::Acquired(Lease(Some(sender))))
    }
}

async fn hold(
    table: Arc<dyn LeaseTable>,
    name: String,
    grant: Grant,
    mut dropped: oneshot::Receiver<Failure>,
) {
    let mut revision = grant.revision;
    let failure = loop {
        tokio::select! {
            failure = &mut dropped => break failure.ok(),
            () = sleep(grant.renewal_period) => revision = table.renew(&name, revision).await.unwrap_or(revision),
        }
    };
    table.release(&name, revision, Ending::write(failure.map_or(Ok(Outcome::Joined.into()), Err))).await;
}

async fn wait(
    table: Arc<dyn LeaseTable>,
    name: String,
    mut endings: BoxStream<'static, Bytes>,
    deadline: Instant,
) -> Result<(), Failure> {
    while Instant::now() < deadline {
        let check = deadline.min(Instant::now() + CHECK_PERIOD);
        if let Ok(Some(ending)) = timeout_at(check, endings.next()).await {
            return Ending::read(&ending)
                .err()
                .filter(|failure| failure.scope == Scope::Fleet)
                .map_or(Ok(()), Err);
        }
        if !table.is_worth_waiting_for(&name).await {
            break;
        }
    }
    Ok(())
}
