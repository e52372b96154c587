//! Holds the cache to its promise: compiles a module afresh, and compares that with the hit.

use crate::{
    artifact::{ARTIFACTS, Answer, Artifact},
    compiler::Compiler,
    lowering::Lowering,
};
use kiln_cluster::Value;
use kiln_proto::{
    Failure, Fault, Recipe,
    v1::{CheckResponse, Manifest},
};
use kiln_store::{Body, EntryId, Principal, blocking};
use std::{
    io::{self, BufReader, Read},
    sync::Arc,
};

/// Uses no stored unit and stores nothing, so the first result stays whatever this finds.
pub async fn check(
    compiler: &Arc<Compiler>,
    who: &Principal,
    recipe: &Recipe,
    input: Body,
) -> Result<CheckResponse, Failure> {
    let plan = Arc::new(compiler.plan(recipe).await?);
    if plan.tools.is_none() {
        let why = "this daemon has no workers for the target, and so cannot check; ask a node that has";
        return Err(Failure::new(Fault::Toolchain, why));
    }
    let _place = compiler.queue.enter(&who.tenant)?;
    let hit = Answer::find_for(who, &compiler.store, &plan.request_id(&who.tenant, input.digest)).await;
    let lowering = Lowering::afresh(compiler, &plan, &who.tenant);
    let (canonical, reply) = lowering.canonicalize(input).await?;
    let key = recipe.artifact_key(canonical.digest, &plan.toolchain);
    let map = reply.source_map.unwrap_or_default();
    let fresh = lowering.run(key, canonical).await.map_err(|failure| failure.located(&[], &map))?;

    let stored = match hit {
        Some(hit) => Some(hit.artifact),
        None => Artifact::find_for(who, &compiler.store, &EntryId::new(&who.tenant, ARTIFACTS, key)).await,
    };
    let mut response = CheckResponse { fresh: Some(fresh.manifest().clone()), ..Default::default() };
    if let Some(stored) = stored {
        response.stored = Some(stored.manifest().clone());
        let fresh = fresh.clone();
        response.difference = blocking(move || difference(&stored, &fresh)).await?.unwrap_or_default();
    }
    if !response.difference.is_empty() {
        compiler.failed_checks.add(&who.tenant, 1);
        let (target, difference) = (&fresh.manifest().target, &response.difference);
        tracing::error!(%key, target, difference, "a fresh compile differs from the stored artifact");
    }
    Ok(response)
}

fn difference(stored: &Artifact, fresh: &Artifact) -> io::Result<Option<String>> {
    let timeless = |artifact: &Artifact| Manifest { compile_seconds: 0.0, ..artifact.manifest().clone() };
    Ok(if stored.body.digest != fresh.body.digest {
        let bytes = |artifact: &Artifact| artifact.body.reader().map(|reader| BufReader::new(reader).bytes());
        let pairs = bytes(stored)?.zip(bytes(fresh)?);
        let offset = pairs.take_while(|pair| matches!(pair, (Ok(old), Ok(new)) if old == new)).count();
        Some(format!("the bytes differ from offset {offset}"))
    } else if timeless(stored) != timeless(fresh) {
        Some("the manifests differ".into())
    } else {
        (stored.warnings() != fresh.warnings()).then(|| "the warnings differ".into())
    })
}
