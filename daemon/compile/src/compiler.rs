//! The way of a request: two keys, each memoized.

use crate::{
    artifact::{ARTIFACTS, Alias, Answer, Artifact},
    fleet::Delegator,
    history::History,
    lowering::{Canonical, Lowering},
    plan::{Miss, Plan},
    source::Source,
    toolchain::Toolchains,
    trace::Origin,
    workers::{Claim, Pool},
};
use futures_util::future::join_all;
use kiln_cluster::{Cluster, Limit, Made, Memoized, Memoizer, Slot, Value};
use kiln_proto::{
    Digest, Failure, Family, Fault, Key, Recipe, Scope, Target,
    v1::{self, Manifest},
    worker::Reply,
};
use kiln_store::{Body, EntryId, Principal, Store, TenantCounter};
use std::{sync::Arc, time::Duration};

/// How often a request starts again because its toolchain was replaced under it.
const TOOLCHAIN_RETRIES: usize = 3;

type OnLowered = Box<dyn Fn(&Target, Duration) + Send + Sync>;

pub struct CompilerConfig {
    pub workers: Pool,
    pub toolchains: Toolchains,
    /// `None` on a single machine.
    pub delegator: Option<Delegator>,
    /// On the distinct misses in progress.
    pub queue: Limit,
    /// Told how long each lowering took that succeeded.
    pub on_lowered: OnLowered,
}

pub struct Compiler {
    pub workers: Pool,
    pub toolchains: Toolchains,
    pub history: History,
    /// Checks that found a difference.
    pub failed_checks: TenantCounter,
    pub(crate) store: Arc<Store>,
    pub(crate) delegator: Option<Delegator>,
    pub(crate) queue: Limit,
    requests: Arc<Memoizer<Answer>>,
    artifacts: Arc<Memoizer<Artifact>>,
    pub(crate) units: Arc<Memoizer<Artifact>>,
    on_lowered: OnLowered,
}

impl Compiler {
    pub fn new(cluster: &Arc<Cluster>, config: CompilerConfig) -> Compiler {
        let CompilerConfig { workers, toolchains, delegator, queue, on_lowered } = config;
        Compiler {
            history: History::default(),
            failed_checks: TenantCounter::default(),
            store: cluster.store.clone(),
            requests: Memoizer::new(cluster.clone(), Some(queue.clone())),
            artifacts: Memoizer::new(cluster.clone(), None),
            units: Memoizer::new(cluster.clone(), None),
            workers,
            toolchains,
            delegator,
            queue,
            on_lowered,
        }
    }

    /// The artifact for `input`, from a cache or from a worker.
    pub async fn compile(
        self: &Arc<Self>,
        who: &Principal,
        recipe: &Recipe,
        source: &Source,
        input: &Body,
    ) -> Result<Memoized<Answer>, Failure> {
        let mut retries = 0..TOOLCHAIN_RETRIES;
        loop {
            let plan = Arc::new(Plan { source: source.clone(), ..self.plan(recipe).await? });
            let id = plan.request_id(&who.tenant, input.digest);
            let miss = || Miss { who: who.clone(), plan: plan.clone(), id: id.clone(), input: input.clone() };
            match self.requests.memoize(&id, who, || self.clone().resolve(miss()), || ()).await {
                Err(_) if self.is_outdated(&plan).await && retries.next().is_some() => {}
                Ok(found) if found.outcome != v1::Outcome::Compiled => {
                    self.history.note_hit(&id, &plan, input.digest, &found.value);
                    return Ok(found);
                }
                result => return result,
            }
        }
    }

    /// In a fleet, whichever node is free does the work. This node does where the fleet cannot.
    async fn resolve(self: Arc<Self>, miss: Miss) -> Result<Made<Answer>, Failure> {
        let Some(delegator) = &self.delegator else { return self.build(&miss, Slot::default()).await };
        let note = self.history.begin(&self.store, &miss, false);
        match delegator.delegate(&miss).await.map(|result| Made { result, entry: None }) {
            Err(trouble) if trouble.scope != Scope::Fleet && miss.plan.tools.is_some() => {
                self.build(&miss, Slot::default()).await
            }
            delegated => note.end(delegated),
        }
    }

    /// Resolves a request key with this node's workers: the canonical form, then the artifact for that.
    pub(crate) async fn build(self: &Arc<Self>, miss: &Miss, slot: Slot) -> Result<Made<Answer>, Failure> {
        let mut note = self.history.begin(&self.store, miss, true);
        let (compiler, plan, cache_of) = (self.clone(), miss.plan.clone(), Some(miss.who.clone()));
        let claim = Claim::for_miss(&miss.who.tenant, slot);
        let lowering = Lowering { compiler, plan, cache_of, claim, progress: note.progress.clone() };
        let canonical = lowering.canonicalize(miss.input.clone()).await;
        note.canonical = canonical.as_ref().ok().map(|(canonical, _)| canonical.digest);
        note.end(async { self.build_from(miss, canonical?, lowering).await }.await)
    }

    /// The holder of an artifact's lease waits only for units, and holds no worker meanwhile, so nodes cannot deadlock.
    async fn build_from(
        self: &Arc<Self>,
        miss: &Miss,
        (canonical, reply): (Canonical, Reply),
        lowering: Lowering,
    ) -> Result<Made<Answer>, Failure> {
        let Miss { who, plan, .. } = miss;
        let id =
            EntryId::new(&who.tenant, ARTIFACTS, plan.recipe.artifact_key(canonical.digest, &plan.toolchain));
        let (map, while_waiting) = (reply.source_map.unwrap_or_default(), lowering.claim.clone());
        let origin = Origin::of(plan, miss.input.digest, canonical.digest);
        let lower = || self.clone().lower(lowering, id.key, canonical);
        let lowered = self.artifacts.memoize(&id, who, lower, move || while_waiting.release()).await;
        let Memoized { value: artifact, outcome } =
            lowered.map_err(|failure| failure.located(&reply.messages, &map))?;

        let warnings: Vec<_> =
            reply.messages.iter().chain(artifact.warnings()).map(|m| map.locate(m)).collect();
        // Otherwise an artifact that is too large to store could still evict through its alias.
        let entry = who
            .readable()
            .any(|tenant| self.store.may_have(&id.of(tenant)))
            .then(|| Alias { artifact: id.key, warnings: warnings.clone() }.into_entry(&origin));
        Ok(Made { result: Memoized { value: Answer { artifact, warnings }, outcome }, entry })
    }

    async fn lower(
        self: Arc<Self>,
        lowering: Lowering,
        key: Key,
        canonical: Canonical,
    ) -> Result<Made<Artifact>, Failure> {
        let plan = lowering.plan.clone();
        let artifact = lowering.run(key, canonical).await?;
        (self.on_lowered)(&plan.recipe.target, Duration::from_secs_f64(artifact.manifest().compile_seconds));
        Ok(artifact.into_made())
    }

    /// How far this node's workers have got with an input that has this digest.
    pub async fn progress(
        &self,
        who: &Principal,
        recipe: &Recipe,
        input: Digest,
    ) -> Result<v1::GetProgressResponse, Failure> {
        Ok(self.history.progress(&self.plan(recipe).await?.request_id(&who.tenant, input)))
    }

    /// What [`Compiler::compile`] would give for an input with this digest, if that is a hit.
    pub async fn lookup(
        &self,
        who: &Principal,
        recipe: &Recipe,
        source: &Source,
        input: Digest,
    ) -> Result<Option<Answer>, Failure> {
        let plan = Plan { source: source.clone(), ..self.plan(recipe).await? };
        let id = plan.request_id(&who.tenant, input);
        let found = Answer::find_for(who, &self.store, &id).await;
        Ok(found.inspect(|answer| self.history.note_hit(&id, &plan, input, answer)))
    }

    /// A node asks for its own toolchain where it has one.
    pub(crate) async fn plan(&self, recipe: &Recipe) -> Result<Plan, Failure> {
        let (family, kind) = (recipe.target.family(), recipe.kind);
        let tools = self.toolchains.tools(family, kind).await?;
        let toolchain = match (&tools, &self.delegator) {
            (Some(tools), _) => tools.toolchain().clone(),
            (None, Some(delegator)) => delegator.toolchain(family, kind).await?,
            (None, None) => {
                let why = format!(
                    "this daemon has no workers for {family} (see --workers and --targets), and is in no fleet"
                );
                return Err(Failure::new(Fault::Unavailable, why));
            }
        };
        let (source, work, watch) = Default::default();
        Ok(Plan { recipe: recipe.clone(), toolchain, tools, source, work, watch })
    }

    pub(crate) async fn is_outdated(&self, plan: &Plan) -> bool {
        match &plan.tools {
            Some(tools) => !tools.unchanged(),
            None => self.plan(&plan.recipe).await.is_ok_and(|now| now.toolchain != plan.toolchain),
        }
    }

    /// Whether requests to this node are keyed with the tools that made an artifact.
    pub async fn has_toolchain_of(&self, manifest: &Manifest) -> bool {
        let build =
            v1::Build { target: manifest.target.clone(), kind: manifest.kind.clone(), ..Default::default() };
        let Ok(recipe) = Recipe::new(&build) else { return false };
        self.plan(&recipe).await.is_ok_and(|plan| Some(&*plan.toolchain) == manifest.toolchain.as_ref())
    }

    /// This node's own families and tools, then the families that it has other nodes compile.
    pub async fn targets(&self, with_architectures: bool) -> Result<v1::GetTargetsResponse, Failure> {
        let mut targets = self.toolchains.report(with_architectures).await?;
        if let Some(delegator) = &self.delegator {
            let others = Family::ALL.into_iter().filter(|family| !self.toolchains.families.contains(family));
            let others = join_all(others.map(|family| delegator.describe(family))).await;
            targets.families.extend(others.into_iter().filter(|family| !family.kinds.is_empty()));
        }
        Ok(targets)
    }
}
