//! What is known of a request, for comparing it with another: from the request itself, or from the store.

use crate::{
    artifact::{ARTIFACTS, Alias, Artifact, REQUESTS},
    plan::Plan,
};
use bytes::Bytes;
use kiln_proto::{
    Digest, Key, Recipe,
    v1::{Build, Manifest, Toolchain},
};
use kiln_store::{EntryId, Local};
use std::{collections::HashSet, sync::Arc};

const MAX_NAMES: usize = 8;
const MAX_NAME_BYTES: usize = 200;

pub struct Trace {
    pub recipe: Recipe,
    pub(crate) toolchain: Arc<Toolchain>,
    /// The artifact's. Empty where there is none.
    pub key: String,
    /// Of its first few kernels and functions.
    pub names: Vec<String>,
    pub input: Option<Digest>,
    pub(crate) canonical: Option<Digest>,
    /// For an alias of an earlier release, this is all that tells of its input.
    pub(crate) request: Option<Key>,
    /// As in [`crate::Source`]: 0 where unknown.
    pub(crate) file: u64,
    pub(crate) name_hash: u64,
    pub(crate) command: u64,
}

/// What an alias's record keeps of a trace, beyond what the artifact's manifest has. Add fields, and never renumber one.
#[derive(prost::Message)]
pub(crate) struct Origin {
    #[prost(bytes = "vec", tag = "1")]
    input: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    canonical: Vec<u8>,
    #[prost(fixed64, tag = "3")]
    file: u64,
    #[prost(fixed64, tag = "4")]
    name_hash: u64,
    /// Only with debug information, where the artifact has it too.
    #[prost(string, tag = "5")]
    input_name: String,
}

impl Origin {
    pub fn of(plan: &Plan, input: Digest, canonical: Digest) -> Origin {
        Origin {
            input: input.as_bytes().into(),
            canonical: canonical.as_bytes().into(),
            file: plan.source.file,
            name_hash: plan.source.name_hash(),
            input_name: plan.recipe.input_name.clone(),
        }
    }
}

impl Trace {
    pub(crate) fn of(
        plan: &Plan,
        input: Digest,
        canonical: Option<Digest>,
        made: Option<&Manifest>,
    ) -> Trace {
        Trace {
            recipe: plan.recipe.clone(),
            toolchain: plan.toolchain.clone(),
            key: made.map(|made| made.key.clone()).unwrap_or_default(),
            names: made.map(names_in).unwrap_or_default(),
            input: Some(input),
            canonical,
            request: None,
            file: plan.source.file,
            name_hash: plan.source.name_hash(),
            command: plan.source.command,
        }
    }

    /// The traces of these aliases and artifacts, each with its artifact's record. It blocks, and is no use of any entry.
    /// The aliases come first, and then the artifacts that none of them names.
    pub(crate) fn stored<'a>(
        local: &'a Local,
        ids: impl Iterator<Item = &'a EntryId> + Clone,
        made_before: u64,
    ) -> impl Iterator<Item = (&'a EntryId, Trace, Bytes)> {
        let read = move |id: &EntryId| {
            local
                .record_blocking(id)
                .filter(|(_, origin)| origin.made < made_before)
                .map(|(record, _)| record)
        };
        let (aliases, mut named) = (ids.clone().filter(|id| id.space == REQUESTS), HashSet::new());
        aliases.chain(ids.filter(|id| id.space == ARTIFACTS)).filter_map(move |id| {
            if id.space == ARTIFACTS {
                let record = (!named.contains(id)).then(|| read(id))??;
                return Some((id, Trace::of_record(&record, Origin::default(), None)?, record));
            }
            let alias = read(id)?;
            let artifact = EntryId::new(&id.tenant, ARTIFACTS, Alias::read(&alias)?.artifact);
            let (record, origin) = (read(&artifact)?, Alias::origin_in(&alias).unwrap_or_default());
            named.insert(artifact);
            Some((id, Trace::of_record(&record, origin, Some(id.key))?, record))
        })
    }

    fn of_record(artifact: &[u8], origin: Origin, request: Option<Key>) -> Option<Trace> {
        let manifest = Artifact::manifest_in(artifact)?;
        let names = names_in(&manifest);
        let Manifest { key, target, kind, options, toolchain, .. } = manifest;
        let Origin { input, canonical, file, name_hash, input_name } = origin;
        let [input, canonical] =
            [input, canonical].map(|bytes| bytes.try_into().ok().map(Digest::from_bytes));
        let recipe = Recipe::new(&Build { target, kind, options, input_name, source: None }).ok()?;
        let toolchain = toolchain?.into();
        Some(Trace { recipe, toolchain, key, names, input, canonical, request, file, name_hash, command: 0 })
    }
}

fn names_in(manifest: &Manifest) -> Vec<String> {
    let kernels = manifest.kernels.iter().map(|kernel| &kernel.name);
    let names = kernels.chain(manifest.functions.iter().map(|function| &function.name));
    names.take(MAX_NAMES).map(|name| cut(name, MAX_NAME_BYTES)).collect()
}

pub(crate) fn cut(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
