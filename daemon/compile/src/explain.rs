//! Whether a request would hit, and if not, how it differs from the nearest one whose artifact is stored.

use crate::{
    artifact::{ARTIFACTS, Alias, Artifact, REQUESTS},
    compiler::Compiler,
    lowering::{Canonical, Lowering},
    nearest::{Candidate, Relation, candidates, nearest, relation},
    plan::Plan,
    source::Source,
    trace::Trace,
    workers::Claim,
};
use bytes::Bytes;
use kiln_proto::{
    Failure, Recipe,
    v1::ExplainResponse,
    worker::{Outline, job::Step},
};
use kiln_store::{Body, EntryId, Local, Principal, Reach, blocking};
use std::{
    collections::{HashMap, HashSet},
    io::Read,
    sync::Arc,
    time::Instant,
};

/// How much of a module is searched for the names of kernels.
const SEARCHED_BYTES: u64 = 16 << 20;

/// How many functions are named for each way in which they can differ.
const MAX_NAMED: usize = 1000;

/// How many stored requests of each relation are held at once: the most recently used.
const MAX_KEPT: usize = 2048;

/// What is known of the request.
struct Asked<'a> {
    trace: Trace,
    /// Empty where this node has no workers for it.
    outline: &'a Outline,
    /// Of its text, and the names in its outline.
    words: HashSet<&'a [u8]>,
}

/// An earlier request, the id of its artifact, and as in [`Asked::edits`].
type Found = (Arc<Trace>, EntryId, Option<usize>);

pub async fn explain(
    compiler: &Arc<Compiler>,
    who: &Principal,
    recipe: &Recipe,
    source: Source,
    input: Body,
) -> Result<ExplainResponse, Failure> {
    let plan = Arc::new(Plan { source, ..compiler.plan(recipe).await? });
    let (store, readable) = (compiler.store.clone(), Vec::from_iter(who.readable().cloned()));
    let (request, mut known) = (recipe.request_key(input.digest, &plan.toolchain), None);
    for tenant in &readable {
        if known.is_none()
            && let Some(entry) = store.get(&EntryId::new(tenant, REQUESTS, request), Reach::Shared).await
        {
            known = Alias::read(&entry.record);
        }
    }
    let _place = compiler.queue.enter(&who.tenant)?;
    let mut form = None;
    if known.is_none() && plan.tools.is_some() {
        form = Some(Lowering::afresh(compiler, &plan, &who.tenant).canonicalize(input.clone()).await?.0);
    }
    let canonical = form.as_ref().map(|form| form.digest);
    let key = known
        .as_ref()
        .map(|alias| alias.artifact)
        .or(canonical.map(|form| recipe.artifact_key(form, &plan.toolchain)));
    let (mut response, lately) =
        (ExplainResponse::default(), compiler.history.traces(&who.tenant, Instant::now()));
    if let Some(key) = key {
        response.key = key.to_string();
        for tenant in &readable {
            response.hit =
                response.hit || store.record(&EntryId::new(tenant, ARTIFACTS, key)).await.is_some();
        }
        response.evicted =
            !response.hit && (known.is_some() || lately.iter().any(|then| then.key == response.key));
    }
    if response.hit || response.evicted {
        return Ok(response);
    }
    let mut outline = Outline::default();
    if let Some(Canonical { form, .. }) = form {
        outline = compiler
            .workers
            .run(Step::Outline, &plan, form, &Claim::of(&who.tenant))
            .await?
            .reply
            .outline
            .unwrap_or_default();
    }
    let listing = store
        .local
        .list(|id| readable.contains(&id.tenant) && [REQUESTS, ARTIFACTS].contains(&id.space))
        .await?;
    blocking(move || {
        let (local, mut text) = (&store.local, Vec::new());
        input.reader()?.take(SEARCHED_BYTES).read_to_end(&mut text)?;
        let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$.".contains(byte));
        let words = words.chain(outline.symbols.iter().map(|symbol| symbol.name.as_bytes())).collect();
        let asked =
            Asked { trace: Trace::of(&plan, input.digest, canonical, None), outline: &outline, words };

        // The store does not say which files have hit.
        let of_this_file = lately.into_iter().filter(|then| then.file != 0 && then.file == asked.trace.file);
        let of_this_file = of_this_file.filter_map(|then| {
            let key = then.key.parse().ok()?;
            let mut ids = readable.iter().map(|tenant| EntryId::new(tenant, ARTIFACTS, key));
            ids.find_map(|id| local.record_blocking(&id).map(|(record, _)| (then.clone(), id, record)))
        });
        let stored = Trace::stored(local, listing.entries.iter().rev().map(|(id, _)| id), u64::MAX);
        let stored = stored.filter_map(|(id, then, record)| {
            let id = EntryId::new(&id.tenant, ARTIFACTS, then.key.parse().ok()?);
            Some((Arc::new(then), id, record))
        });
        Ok(asked.answer(local, &asked.shortlist(of_this_file.chain(stored)), response))
    })
    .await
}

impl Asked<'_> {
    /// How many symbols of an artifact's module differ from this one's. `None` where they have no kernel's name in common.
    fn edits(&self, then: &Trace, record: &[u8]) -> Option<usize> {
        let has = |name: &str| self.words.contains(name.as_bytes());
        let is_namesake =
            then.names.iter().any(|name| has(name) || name.split("_kernel").next().is_some_and(has));
        is_namesake.then(|| edits(&Artifact::outline_in(record).unwrap_or_default(), self.outline).0)
    }

    /// Those that could be the nearest, in their order. Of unrelated modules, that is only one.
    fn shortlist(&self, all: impl Iterator<Item = (Arc<Trace>, EntryId, Bytes)>) -> Vec<Found> {
        let (now, mut kept, mut counts, mut other) = (&self.trace, Vec::new(), [0; 3], None);
        for (then, id, record) in all {
            let edits = self.edits(&then, &record);
            match relation(now, now.canonical.as_slice(), &then, edits.is_some()) {
                Relation::Other => {
                    let distance = Candidate::new(now, &then, Relation::Other, edits).distance();
                    if other.as_ref().is_none_or(|(least, _)| distance < *least) {
                        other = Some((distance, (then, id, edits)));
                    }
                }
                related if counts[related as usize] < MAX_KEPT => {
                    counts[related as usize] += 1;
                    kept.push((then, id, edits));
                }
                _ => {}
            }
        }
        kept.extend(other.map(|(_, found)| found));
        kept
    }

    fn answer(&self, local: &Local, found: &[Found], response: ExplainResponse) -> ExplainResponse {
        let by_key: HashMap<_, _> = found.iter().map(|(then, id, edits)| (&then.key, (id, *edits))).collect();
        let earlier = Vec::from_iter(found.iter().map(|(then, ..)| &**then));
        let candidates = candidates(&self.trace, &earlier, |then| by_key[&then.key].1, Relation::Other);
        let Some(chosen) = nearest(&candidates) else { return response };
        let (nearest, differences) = (chosen.trace.key.clone(), chosen.differences(&self.trace));
        // A symbol's hash takes in its locations, if it has any.
        let [then, now] = [chosen.trace, &self.trace].map(|trace| &trace.recipe);
        let is_comparable = (then.settings.keeps_locations(), &then.input_name)
            == (now.settings.keeps_locations(), &now.input_name);
        let is_changed = differences.iter().any(|difference| difference.field == "module");
        let record = local.record_blocking(by_key[&nearest].0).filter(|_| is_changed && is_comparable);
        let outline = record.and_then(|(record, _)| Artifact::outline_in(&record)).unwrap_or_default();
        let (relation, (_, [changed, added, removed])) =
            (chosen.relation.name().into(), edits(&outline, self.outline));
        ExplainResponse { nearest, differences, changed, added, removed, relation, ..response }
    }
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
