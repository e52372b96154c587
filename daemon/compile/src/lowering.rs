//! From a canonical form to its artifact: one job for a small module, and for a large one a cut, its units and a link.

use crate::{
    artifact::{Artifact, Making},
    compiler::Compiler,
    plan::{Miss, Plan},
    progress::Progress,
    spans,
    splitter::Splitter,
    workers::{Claim, Done, Part, doing},
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use kiln_cluster::{Made, Memoized};
use kiln_proto::{
    Digest, Failure, Fault, Hasher, Key, Scope,
    v1::Outcome,
    worker::{self, Cut, Message, Reply, job::Step},
};
use kiln_store::{Body, Principal, Spool, Tenant};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::Semaphore;
use tracing::{Instrument, field::Empty};

/// How many of a module's units are looked for at once, at least. The daemon holds the form of each.
const LOOK_AHEAD: usize = 32;

/// As many as one job may report.
const MAX_WARNINGS: usize = 50;

pub(crate) struct Lowering {
    pub compiler: Arc<Compiler>,
    pub plan: Arc<Plan>,
    /// Whose units are used and stored. With `None`, this node lowers each afresh.
    pub cache_of: Option<Principal>,
    pub claim: Claim,
    pub progress: Arc<Progress>,
}

/// All that an artifact is made from.
pub(crate) struct Canonical {
    pub form: Body,
    /// A model's. Only the link needs them.
    weights: Option<Part>,
    /// Of both.
    pub digest: Digest,
}

/// The units that have been lowered so far.
struct Pieces {
    bytes: Spool,
    described: Vec<worker::Piece>,
    /// With the module's anchors, by unit.
    warnings: Vec<Vec<Message>>,
    making: Making,
}

/// What a module's units share.
struct Schedule {
    /// A module queues hardly more jobs than can run, so that others' jobs do not wait long.
    turns: Semaphore,
    /// The fleet has failed a unit, and the others need not wait to find that out.
    is_alone: AtomicBool,
}

/// Once a module has failed, its units that have not begun never do.
struct EndOnDrop(Arc<Schedule>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.turns.close();
    }
}

impl Lowering {
    /// With no unit taken from the cache, or left in it.
    pub fn afresh(compiler: &Arc<Compiler>, plan: &Arc<Plan>, tenant: &Tenant) -> Lowering {
        let (claim, progress) = (Claim::of(tenant), Arc::default());
        Lowering { compiler: compiler.clone(), plan: plan.clone(), cache_of: None, claim, progress }
    }

    /// The canonical form of an input. A model's goes through a unit, which its front end's tool makes.
    pub async fn canonicalize(&self, input: Body) -> Result<(Canonical, Reply), Failure> {
        let workers = &self.compiler.workers;
        let Done { mut reply, payload, .. } =
            workers.run(Step::Canonicalize, &self.plan, input, &self.claim).await?;
        let Some(cut) = reply.cut.take() else {
            return Ok((Canonical { digest: payload.digest, form: payload, weights: None }, reply));
        };
        self.claim.release();
        let (weights, of_weights) = (Some(after_forms(&cut, &payload)), cut.weights_digest.clone());
        let Pieces { bytes, .. } = self.units(cut, &payload, &Progress::default()).await?;
        let Done { reply, payload: form, .. } =
            workers.run(Step::Join, &self.plan, bytes.finish(), &self.claim).await?;
        let digest = Hasher::default().field(form.digest.as_bytes()).field(&of_weights).digest();
        Ok((Canonical { form, weights, digest }, reply))
    }

    /// Nothing here depends on who asked, or on what is cached. `key` is the artifact's.
    pub async fn run(self, key: Key, canonical: Canonical) -> Result<Artifact, Failure> {
        let workers = &self.compiler.workers;
        let mut first = workers.run(Step::Lower, &self.plan, canonical.form, &self.claim).await?;
        self.claim.release();
        let Some(cut) = first.reply.cut.take() else {
            return Ok(Artifact::of_whole(&self.plan, key, first));
        };
        let plan = after_forms(&cut, &first.payload);
        let Pieces { bytes, described, warnings, mut making } =
            self.units(cut, &first.payload, &self.progress).await?;
        let parts = Vec::from_iter([bytes.finish().into(), plan].into_iter().chain(canonical.weights));
        let mut linked = workers.link(&self.plan, described, &parts, &self.claim).await?;

        making.time += first.elapsed;
        let Done { reply, .. } = first;
        let all =
            reply.messages.into_iter().chain(warnings.into_iter().flatten()).chain(linked.reply.messages);
        linked.reply.messages = Vec::new();
        for warning in all {
            if linked.reply.messages.len() < MAX_WARNINGS && !linked.reply.messages.contains(&warning) {
                linked.reply.messages.push(warning);
            }
        }
        linked.reply.manifest.get_or_insert_default().left_out = reply.manifest.unwrap_or_default().left_out;
        linked.reply.outline = reply.outline;
        Ok(Artifact::new(&self.plan, key, linked, making))
    }

    /// After an error in the input it goes on, so that the same error wins every time, and the other units are kept.
    async fn units(&self, cut: Cut, forms: &Body, progress: &Progress) -> Result<Pieces, Failure> {
        let mut forms = Splitter::new(forms);
        let (compiler, scratch) = (&self.compiler, &self.compiler.workers.scratch);
        let plan = compiler.plan(&self.plan.recipe.for_units()).await?;
        let plan = Arc::new(Plan { work: self.plan.work.clone(), ..plan });
        let at_once = compiler.units_at_once(&plan, self.cache_of.as_ref());
        let schedule =
            EndOnDrop(Arc::new(Schedule { turns: Semaphore::new(at_once), is_alone: false.into() }));
        let (described, making, warnings) =
            (Vec::new(), Making::default(), vec![Vec::new(); cut.units.len()]);
        let mut pieces = Pieces { bytes: Spool::new(scratch), described, warnings, making };
        let (mut waiting, mut running) = (cut.units.iter().enumerate(), FuturesUnordered::new());
        let mut earliest: Option<((u32, usize), Failure)> = None;
        progress.begin(cut.units.len());
        loop {
            while running.len() < LOOK_AHEAD.max(2 * at_once)
                && let Some((index, unit)) = waiting.next()
            {
                let form = forms.take(unit.size, Spool::new(scratch)).await?.finish();
                pieces.making.units.push(plan.recipe.unit_key(form.digest, &plan.toolchain));
                let lowered = self.unit(self.watching(&plan, index, unit), form, &schedule.0);
                let span = tracing::info_span!(
                    target: "trace::stage",
                    "unit",
                    kiln.unit = index as i64,
                    kiln.outcome = Empty,
                    error.type = Empty,
                    otel.status_code = Empty,
                );
                running.push(async move {
                    let lowered = lowered.instrument(span.clone()).await;
                    spans::note_outcome(&span, lowered.as_ref().map(|unit| unit.outcome));
                    (index, lowered)
                });
            }
            let Some((index, lowered)) = running.next().await else { break };
            progress.advance();
            let anchored = |messages: &[Message]| {
                Vec::from_iter(messages.iter().map(|message| cut.units[index].anchor(message)))
            };
            match lowered {
                Ok(unit) => {
                    pieces.warnings[index] = anchored(unit.value.warnings());
                    pieces = pieces.add(index, unit).await?;
                    // The limit holds for the module, however it is cut, since the next try has less to do, and an
                    // inspection is of use as far as it got.
                    let may_stop = (self.cache_of.is_some() || self.plan.watch.is_some())
                        && (waiting.len() > 0 || running.len() > at_once);
                    if may_stop && pieces.making.time > compiler.workers.limits.time() {
                        return Err(compiler.workers.timed_out(doing(Step::Lower)));
                    }
                }
                Err(failure) => {
                    let failure = Failure { messages: anchored(&failure.messages), ..failure };
                    if failure.fault != Fault::Input {
                        return Err(failure);
                    }
                    let place = (
                        failure
                            .messages
                            .iter()
                            .map(|message| message.anchor)
                            .find(|&anchor| anchor > 0)
                            .unwrap_or(u32::MAX),
                        index,
                    );
                    if earliest.as_ref().is_none_or(|(other, _)| place < *other) {
                        earliest = Some((place, failure));
                    }
                }
            }
        }
        earliest.map_or(Ok(pieces), |(_, failure)| Err(failure))
    }

    /// The plan for one unit: that of all, unless the compile is inspected.
    fn watching(&self, plan: &Arc<Plan>, index: usize, unit: &worker::Unit) -> Arc<Plan> {
        match &self.plan.watch {
            Some(watch) => Arc::new(Plan { watch: Some(watch.of_unit(index, unit)), ..Plan::clone(plan) }),
            None => plan.clone(),
        }
    }

    async fn unit(
        &self,
        plan: Arc<Plan>,
        form: Body,
        schedule: &Arc<Schedule>,
    ) -> Result<Memoized<Artifact>, Failure> {
        let Some(who) = &self.cache_of else {
            let _turn = schedule.turns.acquire().await;
            return Ok(self.compiler.lower_unit(&plan, form, &self.claim).await?.result);
        };
        let id = plan.unit_id(&who.tenant, form.digest);
        let make = || {
            let miss = Miss { who: who.clone(), plan: plan.clone(), id: id.clone(), input: form };
            self.compiler.clone().resolve_unit(miss, schedule.clone())
        };
        self.compiler.units.memoize(&id, who, make, || ()).await
    }
}

fn after_forms(cut: &Cut, payload: &Body) -> Part {
    Part { body: payload.clone(), start: cut.units.iter().map(|unit| unit.size).sum() }
}

impl Pieces {
    async fn add(
        mut self,
        index: usize,
        Memoized { value, outcome }: Memoized<Artifact>,
    ) -> Result<Pieces, Failure> {
        let (manifest, body) = value.into_parts();
        if outcome == Outcome::Compiled {
            self.making.units_compiled += 1;
            self.making.time += Duration::try_from_secs_f64(manifest.compile_seconds).unwrap_or_default();
        }
        self.described.push(worker::Piece { unit: index as u32, size: body.size, manifest: Some(manifest) });
        Ok(Pieces { bytes: Splitter::new(&body).take(body.size, self.bytes).await?, ..self })
    }
}

impl Compiler {
    /// One more than there are workers, so that none is idle between two units.
    fn units_at_once(&self, plan: &Plan, in_fleet_for: Option<&Principal>) -> usize {
        let nodes = self
            .delegator
            .as_ref()
            .zip(in_fleet_for)
            .map_or(1, |(delegator, who)| delegator.nodes_for(plan, &who.tenant));
        nodes.max(1) * (self.workers.max_workers + 1)
    }

    /// In a fleet, whichever node is free does the work. This node does where the fleet cannot.
    async fn resolve_unit(
        self: Arc<Self>,
        miss: Miss,
        schedule: Arc<Schedule>,
    ) -> Result<Made<Artifact>, Failure> {
        let given_up = |_| Failure {
            scope: Scope::Caller,
            ..Failure::new(Fault::Unavailable, "the unit's module has failed")
        };
        let _turn = schedule.turns.acquire().await.map_err(given_up)?;
        if let Some(delegator) = self.delegator.as_ref().filter(|_| !schedule.is_alone.load(Relaxed)) {
            match delegator.delegate(&miss).await {
                Err(trouble) if trouble.scope != Scope::Fleet => schedule.is_alone.store(true, Relaxed),
                delegated => return delegated.map(|result| Made { result, entry: None }),
            }
        }
        self.lower_unit(&miss.plan, miss.input, &Claim::of(&miss.who.tenant)).await
    }

    pub(crate) async fn lower_unit(
        &self,
        plan: &Plan,
        form: Body,
        claim: &Claim,
    ) -> Result<Made<Artifact>, Failure> {
        let key = plan.recipe.unit_key(form.digest, &plan.toolchain);
        Ok(Artifact::of_whole(plan, key, self.workers.run(Step::LowerUnit, plan, form, claim).await?)
            .into_made())
    }
}
