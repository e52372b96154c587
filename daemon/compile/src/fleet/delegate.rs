//! Giving a miss to the fleet.

use super::{
    choice::Choice,
    wire::{CompileJob, CompileOffer, Inspection, StoredReport, input_key},
};
use crate::{
    artifact::UNITS,
    plan::{Miss, Plan},
    spans::TraceContext,
};
use futures_util::future::join_all;
use kiln_cluster::{Fleet, Job, JobEnd, Memoized, NodeClass, Value};
use kiln_proto::{
    Failure, Family, Key, Kind, Scope,
    v1::{self, InspectOptions, Outcome},
};
use kiln_store::{Body, ReadError, StateFile, Store, Tenant, remote::Away};
use prost::Message;
use std::{
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// How often a job is queued, where it is lost or its result does not arrive whole.
const ROUNDS: usize = 3;

/// For how long after its start a node that knows no toolchain waits for one, and how often it looks.
const CENSUS_PATIENCE: Duration = Duration::from_secs(3);
const CENSUS_POLL: Duration = Duration::from_millis(100);

pub struct Delegator {
    fleet: Arc<Fleet>,
    store: Arc<Store>,
    choice: Choice,
    started: Instant,
}

impl Delegator {
    /// `wanted` is from `--toolchain`, and `file` keeps the choice.
    pub async fn new(
        fleet: Arc<Fleet>,
        store: Arc<Store>,
        wanted: Vec<String>,
        file: StateFile,
    ) -> Delegator {
        Delegator { fleet, store, choice: Choice::load(wanted, file).await, started: Instant::now() }
    }

    /// Keeps the choice of toolchains up with the fleet.
    pub(crate) async fn follow_census(&self) -> Infallible {
        let mut classes = self.fleet.classes();
        loop {
            let current = classes.borrow_and_update().clone();
            self.choice.update(&current).await;
            let _ = classes.changed().await;
        }
    }

    /// The toolchain to ask for where this node has no workers.
    pub(crate) async fn toolchain(&self, family: Family, kind: Kind) -> Result<Arc<v1::Toolchain>, Away> {
        let choice = &self.choice;
        while choice.get((family, kind)).is_none() {
            choice.update(&self.fleet.current_classes().await?).await;
            // Nodes that start together announce themselves in any order.
            if choice.get((family, kind)).is_some() || self.started.elapsed() > CENSUS_PATIENCE {
                break;
            }
            sleep(CENSUS_POLL).await;
        }
        choice.get((family, kind)).ok_or_else(|| match &choice.wanted[..] {
            [] => Away(format!("no node of the fleet has workers for {family}")),
            wanted => Away(format!("no node has workers for {family} with --toolchain {}", wanted.join(","))),
        })
    }

    /// The kinds of output that other nodes make for a family.
    pub(crate) async fn describe(&self, family: Family) -> v1::TargetFamily {
        let kinds = family.kinds().iter().map(|&kind| async move {
            let toolchain = self.toolchain(family, kind).await.ok()?;
            Some(v1::OutputKind { name: kind.to_string(), toolchain: Some(v1::Toolchain::clone(&toolchain)) })
        });
        let kinds = join_all(kinds).await.into_iter().flatten().collect();
        v1::TargetFamily { name: family.to_string(), kinds, architectures: Vec::new() }
    }

    /// How many nodes could take a job with this plan, as of the last beat.
    pub(crate) fn nodes_for(&self, plan: &Plan, tenant: &Tenant) -> usize {
        let classes = self.fleet.classes().borrow().clone();
        let able = classes
            .iter()
            .filter(|class| CompileOffer::of(class).serves(&plan.toolchain.fingerprint, tenant));
        able.map(|class| class.nodes as usize).sum()
    }

    /// Has whichever node is free resolve a request key or lower a unit, and store the result.
    #[tracing::instrument(target = "trace::stage", skip_all, fields(otel.kind = "producer"))]
    pub(crate) async fn delegate<T: Value>(&self, miss: &Miss) -> Result<Memoized<T>, Failure> {
        let deadline = Instant::now() + self.fleet.patience;
        let (mut job, mut trouble) = (job_for(miss), String::new());
        for _ in 0..ROUNDS {
            let ended = self.round(miss, &job, input_key(&miss.id), deadline).await;
            // The round may have found that the fleet has moved on to another toolchain.
            let classes = self.fleet.classes().borrow().clone();
            self.choice.update(&classes).await;
            let outcome = match ended? {
                JobEnd::Done(finished) => finished.outcome,
                JobEnd::Lost => Outcome::Joined,
                JobEnd::Failed(failure) if failure.scope == Scope::Fleet => return Err(failure),
                JobEnd::Failed(failure) => {
                    trouble = format!("another node failed: {}", failure.summary);
                    continue;
                }
                JobEnd::Late => {
                    trouble = self.lateness();
                    break;
                }
            };
            if let Some(value) = T::find_for(&miss.who, &self.store, &miss.id).await {
                return Ok(Memoized { value, outcome });
            }
            job.repair = true;
            trouble = "the result did not arrive in the shared store".into();
        }
        Err(Away(trouble).into())
    }

    /// Has whichever node is free inspect a compile, and fetches its report. The client tries again where this fails.
    pub(crate) async fn inspect(&self, miss: &Miss, options: InspectOptions) -> Result<Body, Failure> {
        let inspection = Inspection { options, nonce: RandomState::new().hash_one(()) };
        let ([key, report_key], bucket) = (inspection.keys(&miss.id), &self.fleet.shared.bucket);
        let job = CompileJob { request_key: key.to_string(), inspection: Some(inspection), ..job_for(miss) };
        let fetch = async {
            let missing = || Away("the report did not arrive in the shared store".into());
            let stored = match self.round(miss, &job, key, Instant::now() + self.fleet.patience).await? {
                JobEnd::Done(finished) => StoredReport::decode(finished.detail).map_err(|_| missing())?,
                JobEnd::Failed(failure) => {
                    let summary = format!("another node could not inspect the compile: {}", failure.summary);
                    return Err(Failure { summary, ..failure });
                }
                JobEnd::Lost => return Err(missing().into()),
                JobEnd::Late => return Err(Away(self.lateness()).into()),
            };
            let digest = stored.digest.parse().map_err(|_| missing())?;
            bucket.input(report_key, digest, stored.size).await.map_err(|error| match error {
                ReadError::Failed(away) => away.into(),
                _ => missing().into(),
            })
        };
        let report = fetch.await;
        let _ = bucket.remove_input(report_key).await;
        report
    }

    fn lateness(&self) -> String {
        format!("no node has done the job in {} s (kilnd --fleet-wait)", self.fleet.patience.as_secs_f64())
    }

    /// `key` names the job, and its module in the shared store.
    async fn round(
        &self,
        miss: &Miss,
        job: &CompileJob,
        key: Key,
        deadline: Instant,
    ) -> Result<JobEnd, Away> {
        let (family, fingerprint) = (miss.plan.recipe.target.family(), &miss.plan.toolchain.fingerprint);
        let tenant = &miss.who.tenant;
        let require_nodes = &|classes: &[NodeClass]| {
            let missing = || {
                let knows = if tenant.is_default() { "" } else { ", and is of a release that knows tenants" };
                Away(format!(
                    "no node of the fleet has workers for {family} with the toolchain {fingerprint:.12}{knows}"
                ))
            };
            classes
                .iter()
                .any(|class| CompileOffer::of(class).serves(fingerprint, tenant))
                .then_some(())
                .ok_or_else(missing)
        };
        let (bucket, payload) = (&self.fleet.shared.bucket, Default::default());
        let mut queued = Job { queue: fingerprint, tenant, key, payload, require_nodes, deadline };
        self.fleet.check_for_nodes(&queued).await?;
        bucket.put_input(key, &miss.input).await?;
        // Only now does its wait in the queue begin.
        queued.payload = CompileJob { trace: TraceContext::current(), ..job.clone() }.encode_to_vec().into();
        let ended = self.fleet.submit(&queued).await;
        // The collector would in the end, but a user's module need not lie there till then.
        let _ = bucket.remove_input(key).await;
        ended
    }
}

fn job_for(miss: &Miss) -> CompileJob {
    CompileJob {
        request_key: miss.id.key.to_string(),
        build: v1::Build { source: Some(miss.plan.source.to_message()), ..miss.plan.recipe.to_build() },
        input_digest: miss.input.digest.to_string(),
        input_size: miss.input.size,
        tenant: miss.who.tenant.to_string(),
        writer: miss.who.name.clone(),
        also_reads: miss.who.also_reads.iter().map(Tenant::to_string).collect(),
        is_unit: miss.id.space == UNITS,
        ..Default::default()
    }
}
