//! Tells what happens in a compile. The module is compiled afresh for that, so a hit can be inspected too, and nothing
//! of it is stored, shared with another caller or used as an artifact.

mod report;
mod watch;

pub use report::responses;
pub(crate) use watch::{JobLog, Watch};

use crate::{
    compiler::Compiler,
    lowering::Lowering,
    plan::{Miss, Plan},
    workers::Claim,
};
use kiln_cluster::Slot;
use kiln_proto::{
    Failure, Fault, Recipe,
    v1::{InspectEnd, InspectOptions},
};
use kiln_store::{Body, Principal};
use std::sync::Arc;

/// The report, for [`responses`]. A node without workers for the target has another node make it.
pub async fn inspect(
    compiler: &Arc<Compiler>,
    who: &Principal,
    recipe: &Recipe,
    options: InspectOptions,
    input: Body,
) -> Result<Body, Failure> {
    let plan = Arc::new(compiler.plan(recipe).await?);
    let _place = compiler.queue.enter(&who.tenant)?;
    let miss = Miss { who: who.clone(), id: plan.request_id(&who.tenant, input.digest), plan, input };
    match &compiler.delegator {
        Some(delegator) if miss.plan.tools.is_none() => delegator.inspect(&miss, options).await,
        _ => with_own_workers(compiler, &miss, options, Slot::default()).await,
    }
}

pub(crate) async fn with_own_workers(
    compiler: &Arc<Compiler>,
    Miss { who, plan, input, .. }: &Miss,
    options: InspectOptions,
    slot: Slot,
) -> Result<Body, Failure> {
    let watch = Watch::new(options, &compiler.workers.scratch);
    let plan = Arc::new(Plan { watch: Some(watch.clone()), ..Plan::clone(plan) });
    let claim = Claim::for_miss(&who.tenant, slot);
    let lowering = Lowering { claim, ..Lowering::afresh(compiler, &plan, &who.tenant) };
    let compile = async {
        let (canonical, reply) = lowering.canonicalize(input.clone()).await?;
        watch.place_with(reply.source_map.unwrap_or_default());
        lowering.run(plan.recipe.artifact_key(canonical.digest, &plan.toolchain), canonical).await
    };
    let end = match compile.await.map(|artifact| artifact.into_parts().0) {
        Ok(manifest) => InspectEnd { key: manifest.key, digest: manifest.digest, ..Default::default() },
        // These say nothing about the module, and another try may do better.
        Err(failure @ Failure { fault: Fault::Busy | Fault::Unavailable | Fault::Service, .. }) => {
            return Err(failure);
        }
        Err(Failure { fault, summary, .. }) => {
            InspectEnd { fault: fault.name().into(), message: summary, ..Default::default() }
        }
    };
    Ok(watch.finish(end).await?)
}
