//! Taking jobs from the queues, one for each free worker, and running them.

use super::{
    Finished,
    lanes::{CallsHeard, Lane},
};
use crate::{
    membership::Offer,
    nats::{Nats, Session},
    turns::{Turn, Turns},
    wire::{self, Ending, Tries},
};
use async_nats::jetstream::{
    AckKind, Message,
    consumer::{AckPolicy, PullConsumer, pull},
};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use kiln_proto::{Failure, Fault, Key};
use kiln_store::{Counter, Tenant, remote::Away};
use prost::Message as _;
use std::{
    convert::Infallible,
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::TaskTracker;

/// A job that has killed this many workers or nodes is given up.
const MAX_TRIES: u32 = 3;

/// Another lane's puller may hold a free slot for as long as it takes to see an empty lane.
const SLOT_PATIENCE: Duration = Duration::from_millis(100);

/// A lane that no node pulls from any more is removed after this.
const CONSUMER_LIFE: Duration = Duration::from_secs(24 * 3600);

/// Each node with a free worker has one pull waiting. The default allows 512.
const MAX_WAITING_PULLS: i64 = 65536;

#[async_trait]
pub trait JobRunner: Send + Sync {
    async fn run(&self, key: Key, payload: Bytes, slot: Slot) -> Result<Finished, Failure>;
}

/// A pulled job's hold on one of this node's workers. While all are held, the node pulls no more. Any clone can give
/// it up, as a job does when it begins to wait for another.
#[derive(Clone, Default)]
pub struct Slot(Option<Arc<Mutex<Option<Turn>>>>);

impl Slot {
    pub fn release(&self) {
        self.0.as_ref().map(|turn| turn.lock().unwrap().take());
    }
}

pub struct Puller {
    pub nats: Arc<Nats>,
    pub offered: watch::Receiver<Option<Offer>>,
    /// One for each worker.
    pub slots: Turns,
    pub tasks: TaskTracker,
    pub pulled: Counter,
}

impl Puller {
    /// Pulls from each queue that this node offers to serve.
    pub async fn pull_jobs(self: &Arc<Self>, runner: Arc<dyn JobRunner>) -> Infallible {
        let mut offers = self.offered.clone();
        loop {
            let queues = offers.borrow_and_update().clone().map(|offer| offer.queues).unwrap_or_default();
            let pullers = queues.iter().map(async |queue| {
                loop {
                    // Only an outage ends it.
                    let _ = self.serve(&runner, &self.nats.next_session().await, queue).await;
                }
            });
            tokio::select! {
                _ = join_all(pullers), if !queues.is_empty() => {}
                _ = offers.changed() => {}
            }
        }
    }

    /// Pulls from the default tenant's lane of a queue, and from each that is called for.
    async fn serve(
        self: &Arc<Self>,
        runner: &Arc<dyn JobRunner>,
        session: &Arc<Session>,
        queue: &str,
    ) -> Result<Infallible, Away> {
        let mut calls = session.call(session.client.subscribe(session.names.call(queue))).await?;
        let heard = CallsHeard::default();
        let pull = |tenant| self.pull(runner, session, Lane { queue: queue.into(), tenant }, &heard);
        let mut lanes = FuturesUnordered::from_iter([pull(Tenant::default())]);
        loop {
            tokio::select! {
                Some(left) = lanes.next() => left?,
                Some(call) = calls.next() => {
                    let tenant = str::from_utf8(&call.payload).ok().and_then(Tenant::named);
                    lanes.extend(tenant.filter(|tenant| heard.hear(tenant)).map(pull));
                }
            }
        }
    }

    /// Ends when the lane is empty, and is no longer called for.
    async fn pull(
        self: &Arc<Self>,
        runner: &Arc<dyn JobRunner>,
        session: &Arc<Session>,
        lane: Lane,
        heard: &CallsHeard,
    ) -> Result<(), Away> {
        let name = wire::consumer_name(&lane);
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: session.names.job(&lane, "*"),
            ack_policy: AckPolicy::Explicit,
            ack_wait: session.lease,
            max_ack_pending: -1,
            max_waiting: MAX_WAITING_PULLS,
            inactive_threshold: CONSUMER_LIFE,
            ..Default::default()
        };
        let jobs = session.call(session.jobs.get_or_create_consumer(&name, config)).await?;
        loop {
            // Under load the tenants take turns at the slots, and so do one tenant's queues.
            let slot = self.slots.take(&lane.tenant).await;
            let (message, slot) = match session.call(next_if_any(&jobs)).await? {
                Some(message) => (message, Some(slot)),
                None => {
                    // One free worker waits on every lane, so it cannot be kept for any.
                    slot.pass();
                    match next_within(&jobs, session).await {
                        Some(message) => {
                            (message, timeout(SLOT_PATIENCE, self.slots.take(&lane.tenant)).await.ok())
                        }
                        None if heard.leave(&lane.tenant) => return Ok(()),
                        None => continue,
                    }
                }
            };
            let (pulled, goes_back) =
                (Pulled { puller: self.clone(), session: session.clone(), message }, slot.is_none());
            let handled = self.tasks.spawn(pulled.handle(runner.clone(), slot));
            // Or the tenant's next turn could find the lane empty.
            if goes_back {
                let _ = handled.await;
            }
        }
    }
}

async fn next_if_any(queue: &PullConsumer) -> Result<Option<Message>, Box<dyn Error + Send + Sync>> {
    queue.fetch().max_messages(1).messages().await?.next().await.transpose()
}

/// A pull that waits is lost without a word when its server dies. The next one finds that out.
async fn next_within(queue: &PullConsumer, session: &Session) -> Option<Message> {
    let pull = async {
        queue.batch().max_messages(1).expires(session.beat()).messages().await.ok()?.next().await?.ok()
    };
    timeout(session.beat() + session.remote.deadline, pull).await.ok()?
}

struct Pulled {
    puller: Arc<Puller>,
    session: Arc<Session>,
    message: Message,
}

impl Pulled {
    async fn handle(self, runner: Arc<dyn JobRunner>, slot: Option<Turn>) {
        let key = self.message.subject.rsplit('.').next().and_then(|key| key.parse::<Key>().ok());
        let Some((key, tries)) = key.zip(Tries::decode(&self.message.payload[..]).ok()) else {
            tracing::warn!(subject = ?self.message.subject.as_str(), "dropping a job that cannot be read");
            return self.acknowledge(AckKind::Term).await;
        };
        let deliveries = self.message.info().map_or(1, |info| info.delivered as u32);
        let earlier_tries = tries.earlier.saturating_add(deliveries.saturating_sub(1));
        if slot.is_none() {
            return self
                .hand_back((earlier_tries != tries.earlier).then_some(Tries { earlier: earlier_tries }))
                .await;
        }

        let result = if earlier_tries >= MAX_TRIES {
            Err(Failure::new(Fault::Crash, "the node that took it stopped answering"))
        } else {
            self.puller.pulled.add(1);
            tokio::select! {
                result = runner.run(key, self.message.payload.clone(), Slot(Some(Arc::new(slot.into())))) => result,
                never = self.show_progress(key) => match never {},
            }
        };
        let result = match result {
            // The fault may be this machine's, so another gets the chance.
            Err(Failure { fault: Fault::Crash, .. }) if earlier_tries < MAX_TRIES - 1 => {
                return self.acknowledge(AckKind::Nak(None)).await;
            }
            Err(failure @ Failure { fault: Fault::Crash, .. }) => {
                let summary = format!("gave up on this module after {MAX_TRIES} tries: {}", failure.summary);
                Err(Failure { summary, ..failure })
            }
            other => other,
        };
        self.session.tell(self.session.names.result(key), Ending::write(result)).await;
        self.acknowledge(AckKind::Ack).await;
    }

    /// Keeps the job from being given to another node, and its asker from giving up when this node
    /// no longer offers to serve the queue.
    async fn show_progress(&self, key: Key) -> Infallible {
        let mut offers = self.puller.offered.clone();
        offers.mark_unchanged();
        loop {
            let _ = timeout(self.session.beat(), offers.changed()).await;
            self.session.tell(self.session.names.result(key), Default::default()).await;
            self.acknowledge(AckKind::Progress).await;
        }
    }

    /// For a job that came when another had just taken the last worker. It goes back as a copy,
    /// because a refusal would count as a try.
    async fn hand_back(&self, tries: Option<Tries>) {
        let payload =
            [self.message.payload.clone(), tries.as_ref().map(wire::encode).unwrap_or_default()].concat();
        if self.session.append(self.message.subject.to_string(), payload.into()).await.is_ok() {
            self.acknowledge(AckKind::Ack).await;
        }
    }

    /// If this is lost the job comes again, and is then a hit.
    async fn acknowledge(&self, kind: AckKind) {
        self.session.send(self.message.ack_with(kind)).await;
    }
}
