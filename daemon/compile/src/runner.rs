//! Compiling for other nodes: what this node offers, and the jobs that it pulls.

use crate::{
    artifact::ARTIFACTS,
    compiler::Compiler,
    fleet::{CompileJob, CompileOffer, StoredReport, input_key},
    inspect,
    plan::{Miss, Plan},
    source::Source,
    spans::{self, TraceContext},
    workers::Claim,
};
use async_trait::async_trait;
use bytes::Bytes;
use kiln_cluster::{Finished, Fleet, Job, JobEnd, JobRunner, Made, NodeClass, Slot};
use kiln_proto::{Failure, Fault, Hasher, Key, Recipe, v1::Outcome};
use kiln_store::{Entry, EntryId, Principal, ReadError, Tenant, remote::Away};
use prost::Message;
use std::{convert::Infallible, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tracing::{Instrument, Span, field::display};

pub struct Runner {
    pub compiler: Arc<Compiler>,
    pub fleet: Arc<Fleet>,
    /// For messages.
    pub node_name: String,
}

impl Runner {
    /// A node whose tools are broken offers nothing.
    pub async fn update_offer(&self) {
        let families =
            self.compiler.toolchains.report(false).await.map(|targets| targets.families).unwrap_or_default();
        let offer = CompileOffer { families, limits: Some(self.compiler.workers.limits) };
        self.fleet.set_offer((!offer.families.is_empty()).then(|| offer.announcement()));
    }

    /// Keeps this node's offer up with its tools, and its choice of other nodes' tools up with theirs.
    pub async fn follow_toolchains(&self, period: Duration) -> Infallible {
        let own = async {
            loop {
                sleep(period).await;
                self.update_offer().await;
            }
        };
        match &self.compiler.delegator {
            Some(delegator) => tokio::select! {
                never = own => never,
                never = delegator.follow_census() => never,
            },
            None => own.await,
        }
    }

    fn unfit(&self, why: &str) -> Failure {
        Failure::new(Fault::Unavailable, format!("{} {why}", self.node_name))
    }

    /// Whatever queue the job came from, only the tools that are in its key may do it.
    async fn examine(&self, job: &CompileJob) -> Result<(Principal, Arc<Plan>, EntryId), Failure> {
        let (Ok(recipe), Ok(digest), Some(who)) =
            (Recipe::new(&job.build), job.input_digest.parse(), job.asker())
        else {
            return Err(self.unfit("is of a release that cannot read the job"));
        };
        let plan = Plan { source: Source::of(&job.build), ..self.compiler.plan(&recipe).await? };
        let tenant = &who.tenant;
        let id = if job.is_unit { plan.unit_id(tenant, digest) } else { plan.request_id(tenant, digest) };
        let key = job.inspection.as_ref().map_or(id.key, |inspection| inspection.keys(&id)[0]);
        if plan.tools.is_none() || key.to_string() != job.request_key {
            return Err(self.unfit("does not have the job's toolchain"));
        }
        Ok((who, Arc::new(plan), id))
    }

    async fn build(
        &self,
        job: &CompileJob,
        who: Principal,
        plan: Arc<Plan>,
        id: EntryId,
        slot: Slot,
    ) -> Result<Finished, Failure> {
        let (compiler, store) = (&self.compiler, &self.compiler.store);
        compiler.workers.limits.check_input(job.input_size)?;
        let bucket = &self.fleet.shared.bucket;
        let key = job.inspection.as_ref().map_or(input_key(&id), |inspection| inspection.keys(&id)[0]);
        let input = match bucket.input(key, job.input_digest.parse()?, job.input_size).await {
            Ok(input) => input,
            Err(ReadError::Failed(away)) => return Err(away.into()),
            Err(ReadError::Missing | ReadError::Damaged) => {
                return Err(self.unfit("did not find the module in the shared store"));
            }
        };
        let miss = Miss { who, plan, id, input };
        if let Some(inspection) = &job.inspection {
            let report = inspect::with_own_workers(compiler, &miss, inspection.options, slot.clone()).await?;
            slot.release();
            bucket.put_input(inspection.keys(&miss.id)[1], &report).await?;
            let stored = StoredReport { digest: report.digest.to_string(), size: report.size };
            return Ok(Finished { outcome: Outcome::Compiled, detail: stored.encode_to_vec().into() });
        }
        // The asker holds the key's lease, so this makes the entry on its behalf.
        let built = match job.is_unit {
            true => compiler
                .lower_unit(&miss.plan, miss.input.clone(), &Claim::of(&miss.who.tenant))
                .await
                .map(|made| (made.result.outcome, made.entry)),
            false => self.resolve_request(job, &miss, slot.clone()).await,
        };
        slot.release();
        let (outcome, entry) = match built {
            Err(_) if compiler.is_outdated(&miss.plan).await => {
                return Err(self.unfit("changed its toolchain"));
            }
            built => built?,
        };
        if let Some(entry) = entry {
            let _ = store.put(&miss.id, entry, &miss.who).await;
        }
        Ok(outcome.into())
    }

    /// Also gives the alias, unless that is not to be stored.
    async fn resolve_request(
        &self,
        job: &CompileJob,
        miss: &Miss,
        slot: Slot,
    ) -> Result<(Outcome, Option<Entry>), Failure> {
        let Made { result, entry } = self.compiler.build(miss, slot).await?;
        if job.repair && result.outcome != Outcome::Compiled {
            let key = result.value.artifact.manifest().key.parse()?;
            self.compiler.store.upload_again(&EntryId::new(&miss.who.tenant, ARTIFACTS, key)).await;
        }
        Ok((result.outcome, entry))
    }

    /// Hands a job that has passed one of this node's limits to the nodes with the highest such limit. `None` where no
    /// node could do it. Its needs rise each time, so it cannot go round.
    async fn pass_on(
        &self,
        key: Key,
        mut job: CompileJob,
        tenant: &Tenant,
        fingerprint: &str,
        fault: Fault,
    ) -> Result<Option<JobEnd>, Away> {
        job.trace = TraceContext::current().or(job.trace);
        job.needs.raise_past(&self.compiler.workers.limits, fault, job.input_size);
        let able = self.fleet.current_classes().await?.into_iter().filter_map(|class| {
            let offer = Some(CompileOffer::of(&class)).filter(|offer| offer.serves(fingerprint, tenant))?;
            offer
                .limits
                .filter(|limits| limits.covers(&job.needs))
                .map(|limits| (limits.against(fault), class.nodes, class.id))
        });
        let Some((.., queue)) = able.max() else { return Ok(None) };
        let require_nodes = &|classes: &[NodeClass]| {
            let gone = || Away("the nodes with higher limits have left the fleet".into());
            classes.iter().any(|class| class.id == queue).then_some(()).ok_or_else(gone)
        };
        // Its own key, or this node would take its own word of progress for that of the next.
        let key = Key::from_bytes(*Hasher::default().field(key.as_bytes()).field(&queue).digest().as_bytes());
        let deadline = Instant::now() + self.fleet.patience;
        let job =
            Job { queue: &queue, tenant, key, payload: job.encode_to_vec().into(), require_nodes, deadline };
        self.fleet.submit(&job).await.map(Some)
    }

    async fn run_or_pass_on(&self, key: Key, job: CompileJob, slot: Slot) -> Result<Finished, Failure> {
        let (who, plan, id) = self.examine(&job).await?;
        let tenant = who.tenant.clone();
        Span::current()
            .record("kiln.tenant", display(&tenant))
            .record("kiln.target", display(&plan.recipe.target));
        let failure = match self.build(&job, who, plan.clone(), id, slot.clone()).await {
            Err(failure) if failure.is_past_a_limit() => failure,
            result => return result,
        };
        slot.release();
        match self.pass_on(key, job, &tenant, &plan.toolchain.fingerprint, failure.fault).await? {
            None => Err(failure),
            Some(JobEnd::Done(finished)) => Ok(finished),
            Some(JobEnd::Failed(failure)) => Err(failure),
            Some(JobEnd::Lost | JobEnd::Late) => {
                Err(self.unfit("passed the job on, and heard no more of it"))
            }
        }
    }
}

#[async_trait]
impl JobRunner for Runner {
    async fn run(&self, key: Key, payload: Bytes, slot: Slot) -> Result<Finished, Failure> {
        let job = CompileJob::decode(payload)
            .map_err(|_| self.unfit("is of a release that cannot read the job"))?;
        let span = job.trace.as_ref().map_or_else(Span::none, TraceContext::resume);
        let result = self.run_or_pass_on(key, job, slot).instrument(span.clone()).await;
        spans::note_outcome(&span, result.as_ref().map(|finished| finished.outcome));
        result
    }
}
