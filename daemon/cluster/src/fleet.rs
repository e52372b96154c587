//! The other nodes, reached through NATS.

use crate::{
    broadcast::{self, Responder},
    census::NodeClass,
    evictions::Evictions,
    membership::{Membership, Offer},
    nats::{Nats, NatsConfig},
    nats_leases::NatsLeases,
    queue::{Job, JobEnd, JobRunner, Puller, Submitter},
    turns::Turns,
    wire::{Broadcast, MATCHING},
};
use bytes::Bytes;
use futures_util::FutureExt;
use kiln_proto::v1;
use kiln_store::{Counter, EntryId, Shared, StateFile, Store, remote::Away};
use std::{collections::BTreeSet, io, sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const EVICTION_POLL_PERIOD: Duration = Duration::from_millis(100);

pub struct FleetConfig {
    pub nats: NatsConfig,
    /// The same after a restart, and with nothing that means something in a subject.
    pub node_id: String,
    /// How many jobs this node runs at once.
    pub slots: u32,
    /// The longest wait for another node.
    pub patience: Duration,
    /// For how far this node has followed the evictions.
    pub cursor_file: StateFile,
}

pub struct Fleet {
    pub patience: Duration,
    pub shared: Arc<Shared>,
    pub(crate) lease_table: Arc<NatsLeases>,
    nats: Arc<Nats>,
    membership: Membership,
    evictions: Evictions,
    puller: Arc<Puller>,
    submitter: Submitter,
}

impl Fleet {
    /// It connects to nothing until [`Fleet::start`].
    pub async fn new(config: FleetConfig, store: Arc<Store>, tasks: TaskTracker) -> io::Result<Fleet> {
        let shared = store.shared.clone().ok_or_else(|| io::Error::other("a fleet needs a shared store"))?;
        let nats = Arc::new(Nats::new(&config.nats).await?);
        let membership = Membership::new(config.node_id.clone(), nats.clone(), shared.clone());
        let (offered, slots) = (membership.offered.subscribe(), Turns::new(config.slots as usize));
        Ok(Fleet {
            patience: config.patience,
            lease_table: Arc::new(NatsLeases {
                nats: nats.clone(),
                shared: shared.clone(),
                holder: config.node_id.into(),
            }),
            evictions: Evictions::load(store, config.cursor_file).await,
            puller: Arc::new(Puller {
                nats: nats.clone(),
                offered,
                slots,
                tasks,
                pulled: Counter::default(),
            }),
            submitter: Submitter::default(),
            shared,
            nats,
            membership,
        })
    }

    /// Takes part in the fleet, for as long as `background` lives. Each duty is a task, so none can hold up another.
    pub fn start(
        self: &Arc<Self>,
        background: &mut JoinSet<io::Result<()>>,
        runner: Arc<dyn JobRunner>,
        responder: Arc<dyn Responder>,
        stopping: CancellationToken,
    ) {
        let fleet = self.clone();
        background.spawn(async move { Err(fleet.nats.keep().await) });
        let (fleet, evictor) = (self.clone(), responder.clone());
        background.spawn(async move { match fleet.evictions.follow(&fleet.nats, &*evictor).await {} });
        let fleet = self.clone();
        background.spawn(async move { match fleet.puller.pull_jobs(runner).await {} });
        let fleet = self.clone();
        background.spawn(async move { fleet.membership.announce(&stopping).map(Ok).await });
        let fleet = self.clone();
        background.spawn(async move {
            broadcast::answer(&fleet.nats, &fleet.membership.id, &fleet.evictions, &*responder).map(Ok).await
        });
    }

    /// Resolves when the node has tried once to announce itself.
    pub async fn introduced(&self) {
        self.membership.introduced.cancelled().await;
    }

    /// Resolves when it has tried once to apply the evictions that it missed.
    pub async fn caught_up(&self) {
        self.evictions.caught_up.cancelled().await;
    }

    /// Once the daemon is stopping: resolves when the other nodes have been told.
    pub async fn left(&self) {
        self.membership.left.cancelled().await;
    }

    /// With `None`, the node takes no jobs.
    pub fn set_offer(&self, offer: Option<Offer>) {
        self.membership.possible.send_if_modified(|current| std::mem::replace(current, offer) != *current);
    }

    /// The class that the node is announced in, if it takes jobs.
    pub fn own_class(&self) -> Option<String> {
        self.membership.offered.borrow().as_ref().map(|offer| offer.class.clone())
    }

    /// The classes of node that take jobs, as of the last beat.
    pub fn classes(&self) -> watch::Receiver<Vec<NodeClass>> {
        self.membership.census.classes.subscribe()
    }

    /// The same, as of now.
    pub async fn current_classes(&self) -> Result<Vec<NodeClass>, Away> {
        self.membership.census.refresh(&*self.nats.session().await?, Duration::ZERO).await?;
        Ok(self.classes().borrow().clone())
    }

    /// Fails unless some node would take `job`.
    pub async fn check_for_nodes(&self, job: &Job<'_>) -> Result<(), Away> {
        job.check_for_nodes(&*self.nats.session().await?, &self.membership.census).await
    }

    /// Has whichever node is free do `job`.
    pub async fn submit(&self, job: &Job<'_>) -> Result<JobEnd, Away> {
        let session = self.nats.session().await?;
        self.submitter.submit(&session, &self.membership.census, &self.shared.bucket.remote, job).await
    }

    /// Makes every node forget an entry, and says whether one had it.
    pub(crate) async fn evict(&self, id: &EntryId) -> Result<bool, Away> {
        let (session, evict) = (self.nats.session().await?, id.to_bytes());
        let sequence = session.append(session.names.subject("evicted"), evict.clone().into()).await?;
        let (answers, _) = broadcast::ask_all(
            &session,
            &Broadcast { evict, sequence, ..Default::default() },
            &BTreeSet::new(),
        )
        .await?;
        Ok(answers.iter().any(|node| node.evicted))
    }

    /// Has every node, now or when it is back, remove its copies of what `filter` matches. Gives the ids of those
    /// that are announced and have not done so: they are silent, too old, or have taken too long.
    pub async fn evict_matching(&self, filter: &[u8]) -> Result<Vec<String>, Away> {
        let (session, deadline) = (self.nats.session().await?, Instant::now() + self.patience);
        let sequence =
            session.append(session.names.subject("evicted"), [MATCHING, filter].concat().into()).await?;
        loop {
            let (mut answers, silent) =
                broadcast::ask_all(&session, &Broadcast { sequence, ..Default::default() }, &BTreeSet::new())
                    .await?;
            answers.retain(|node| node.followed.is_none_or(|followed| followed < sequence));
            if Instant::now() >= deadline || answers.iter().all(|node| node.followed.is_none()) {
                return Ok(answers.into_iter().map(|node| node.id).chain(silent).collect());
            }
            sleep(EVICTION_POLL_PERIOD).await;
        }
    }

    /// What [`Responder::answer`] gives on every node, this one included, by name. One that is silent has only
    /// its id for a name; those that are `absent` are not waited for.
    pub async fn ask(
        &self,
        question: Bytes,
        absent: &BTreeSet<String>,
    ) -> Result<Vec<(v1::Node, Option<Bytes>)>, Away> {
        let (session, message) = (self.nats.session().await?, Broadcast { question, ..Default::default() });
        let (answers, silent) = broadcast::ask_all(&session, &message, absent).await?;
        let silent = silent.into_iter().map(|name| (v1::Node { name, ..Default::default() }, None));
        let mut nodes: Vec<_> =
            answers.into_iter().map(|status| (status.node, status.answer)).chain(silent).collect();
        nodes.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        Ok(nodes)
    }

    /// Fills in how the node stands with the fleet.
    pub fn report_state(&self, stats: &mut v1::GetStatsResponse) {
        stats.nats = self.nats.remote.status();
        stats.in_fleet = self.membership.is_member();
    }

    /// Fills in what it has counted of the fleet.
    pub fn report_traffic(&self, stats: &mut v1::GetStatsResponse) {
        stats.nats_messages = self.nats.traffic();
        stats.jobs_queued = self.submitter.queued.get();
        stats.jobs_pulled = self.puller.pulled.get();
    }
}
