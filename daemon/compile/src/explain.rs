//! Whether a request would hit, and if not, how it differs from the nearest one that was compiled.
//!
//! No record says which module an artifact came from. But its manifest has all else that its keys hash,
//! so hashing this module with that tells whether it is the same.

use crate::{
    artifact::{ARTIFACTS, Alias, Artifact, REQUESTS},
    compiler::Compiler,
    difference::{EDIT_DISTANCE, differences, distance},
    lowering::{Canonical, Lowering},
    plan::Plan,
};
use kiln_proto::{
    Digest, Failure, Key, Recipe,
    v1::{Build, Difference, ExplainResponse, Manifest},
    worker::{Outline, job::Step},
};
use kiln_store::{Body, EntryId, Principal, Reach, blocking};
use std::{
    collections::{HashMap, HashSet},
    io::Read,
    sync::Arc,
};

/// How much of a module is searched for the names of kernels.
const SEARCHED_BYTES: u64 = 16 << 20;

/// How many functions are named for each way in which they can differ.
const MAX_NAMED: usize = 1000;

/// What is known of the request's module.
struct Module<'a> {
    input: Digest,
    /// Unless this node has no workers for it.
    canonical: Option<Digest>,
    words: HashSet<&'a [u8]>,
}

pub async fn explain(
    compiler: &Arc<Compiler>,
    who: &Principal,
    recipe: &Recipe,
    input: Body,
) -> Result<ExplainResponse, Failure> {
    let (plan, store, tenant) =
        (Arc::new(compiler.plan(recipe).await?), compiler.store.clone(), who.tenant.clone());
    let known = store.get(&plan.request_id(&tenant, input.digest), Reach::Shared).await;
    let known = known.and_then(|entry| Alias::read(&entry.record));
    let _place = compiler.queue.enter()?;
    let mut form = None;
    if known.is_none() && plan.tools.is_some() {
        form = Some(Lowering::afresh(compiler, &plan).canonicalize(input.clone()).await?.0);
    }
    let canonical = form.as_ref().map(|form| form.digest);
    let key = known
        .as_ref()
        .map(|alias| alias.artifact)
        .or(canonical.map(|form| recipe.artifact_key(form, &plan.toolchain)));
    let mut response = ExplainResponse::default();
    if let Some(key) = key {
        response.key = key.to_string();
        response.hit = store.record(&EntryId::new(&tenant, ARTIFACTS, key)).await.is_some();
        response.evicted = !response.hit && known.is_some();
    }
    if response.hit || response.evicted {
        return Ok(response);
    }
    let mut outline = Outline::default();
    if let Some(Canonical { form, .. }) = form {
        outline = compiler.workers.run(Step::Outline, &plan, form).await?.reply.outline.unwrap_or_default();
    }
    let listing = store.local.list(|id| id.tenant == tenant && id.space == ARTIFACTS).await?;
    blocking(move || {
        let mut text = Vec::new();
        input.reader()?.take(SEARCHED_BYTES).read_to_end(&mut text)?;
        let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$.".contains(byte)).collect();
        let module = Module { input: input.digest, canonical, words };
        let stored =
            listing.entries.iter().rev().filter_map(|(id, _)| Some(store.local.record_blocking(id)?.0));
        let alias = |key| Alias::read(&store.local.record_blocking(&EntryId::new(&tenant, REQUESTS, key))?.0);
        let candidate = |record: bytes::Bytes| {
            let (distance, nearest, differences) =
                compare(alias, &plan, &module, Artifact::manifest_in(&record)?)?;
            let is_other = differences.iter().any(|difference| difference.field == "module");
            let earlier = Artifact::outline_in(&record).filter(|_| is_other).unwrap_or_default();
            let (edits, [changed, added, removed]) = edits(&earlier, &outline);
            Some((
                (distance, edits),
                ExplainResponse { nearest, differences, changed, added, removed, ..response.clone() },
            ))
        };
        // Of several that are as near, the first is the most recently used.
        let nearest = stored.filter_map(candidate).min_by_key(|(distance, _)| *distance);
        Ok(nearest.map_or(response, |(_, response)| response))
    })
    .await
}

/// How many symbols differ, and the names of those that are changed, added and removed. Modules with no name in common
/// are not versions of each other.
fn edits(earlier: &Outline, now: &Outline) -> (usize, [Vec<String>; 3]) {
    let [before, after] = [earlier, now].map(|outline| {
        HashMap::<&String, u64>::from_iter(outline.symbols.iter().map(|symbol| (&symbol.name, symbol.hash)))
    });
    if !after.keys().any(|name| before.contains_key(name)) {
        return (usize::MAX, Default::default());
    }
    let names = |outline: &Outline, is_listed: &dyn Fn(&String) -> bool| {
        Vec::from_iter(
            outline.symbols.iter().map(|symbol| &symbol.name).filter(|name| is_listed(name)).cloned(),
        )
    };
    let mut lists = [
        names(now, &|name| before.get(name).is_some_and(|hash| *hash != after[name])),
        names(now, &|name| !before.contains_key(name)),
        names(earlier, &|name| !after.contains_key(name)),
    ];
    let count = lists.iter().map(Vec::len).sum();
    lists.iter_mut().for_each(|list| list.truncate(MAX_NAMED));
    (count, lists)
}

/// How far an artifact is from the request, its key, and the differences.
fn compare(
    alias: impl Fn(Key) -> Option<Alias>,
    plan: &Plan,
    module: &Module,
    manifest: Manifest,
) -> Option<(usize, String, Vec<Difference>)> {
    let Manifest { key, target, kind, options, toolchain, kernels, functions, .. } = manifest;
    let earlier =
        Recipe::new(&Build { target, kind, options, input_name: plan.recipe.input_name.clone() }).ok()?;
    let toolchain = toolchain?;
    let mut differences = differences((&earlier, &toolchain), (&plan.recipe, &plan.toolchain));
    let mut distance = distance(&differences);

    let same_form =
        module.canonical.is_some_and(|form| earlier.artifact_key(form, &toolchain).to_string() == key);
    let same_input = || {
        alias(earlier.request_key(module.input, &toolchain))
            .is_some_and(|alias| alias.artifact.to_string() == key)
    };
    if !same_form && !same_input() {
        let mut names =
            kernels.iter().map(|kernel| &kernel.name).chain(functions.iter().map(|function| &function.name));
        let is_edit = names.any(|name| {
            module.words.contains(name.split("_kernel").next().unwrap_or(name).as_bytes())
                || module.words.contains(name.as_bytes())
        });
        distance += if is_edit { EDIT_DISTANCE } else { 1000 };
        // With locations in only one of the two, their canonical forms cannot be compared.
        if !is_edit || earlier.settings.debug_info == plan.recipe.settings.debug_info {
            differences.insert(0, Difference { field: "module".into(), ..Default::default() });
        }
    }
    Some((distance, key, differences))
}
