//! Action results, and the blobs that each needs.
//!
//! A build tool that has been given a result trusts its blobs to be there, and fails if one is not. So a result is a
//! hit only when this node has just read them all, which also puts them last in line for eviction.

use super::{blobs::Hash, item::Item};
use bazel_remote_apis::build::bazel::remote::execution::v2::{ActionResult, Digest, Directory, Tree};
use futures_util::{StreamExt, stream};
use kiln_proto::{Failure, Fault};
use kiln_store::{Body, Reach, Store, Tenant, bulk};
use prost::Message;
use std::collections::HashSet;

/// What gRPC takes by default.
const MAX_RESULT_BYTES: u64 = 4 << 20;

/// Of a `Tree`, or all of a tree's directories together. About 300,000 files fit.
const MAX_LISTING_BYTES: u64 = 32 << 20;

/// Up to this size, decoding takes less time than getting a thread for it.
const SMALL_BYTES: u64 = 64 << 10;

const LOOKUPS_AT_ONCE: usize = 16;
const MAX_TITLE_CHARS: usize = 200;

async fn decode<M: Message + Default + 'static>(body: &Body) -> Option<M> {
    let bytes = (body.size <= MAX_LISTING_BYTES).then_some(body)?.bytes().await.ok()?;
    if body.size <= SMALL_BYTES { M::decode(bytes).ok() } else { bulk(move || M::decode(bytes).ok()).await }
}

/// The path of the first output, which may be empty. `None` where `body` is no action result: ccache keeps values of
/// its own under such keys.
pub(super) async fn title_of(body: &Body) -> Result<Option<String>, Failure> {
    if body.size > MAX_RESULT_BYTES {
        return Err(Failure::new(Fault::TooLarge, "an action result is at most 4 MiB long"));
    }
    Ok(decode(body).await.map(|ActionResult { output_files, output_directories, .. }| {
        let mut paths = output_files
            .into_iter()
            .map(|file| file.path)
            .chain(output_directories.into_iter().map(|folder| folder.path));
        paths.next().unwrap_or_default().chars().take(MAX_TITLE_CHARS).collect()
    }))
}

/// Those that a result names itself, but for its directories.
fn files_of(result: &ActionResult) -> impl Iterator<Item = Option<&Digest>> {
    let streams = [&result.stdout_digest, &result.stderr_digest].into_iter().flatten().map(Some);
    result.output_files.iter().map(|file| file.digest.as_ref()).chain(streams)
}

/// Whether it could ever be a hit.
pub fn is_well_formed(result: &ActionResult) -> bool {
    let trees = result.output_directories.iter();
    let trees = trees.map(|output| output.tree_digest.as_ref().or(output.root_directory_digest.as_ref()));
    files_of(result).chain(trees).all(|digest| Hash::of(digest).is_ok())
}

/// The directory `root` and those below it, each once and with its hash. One that `read` cannot give is `None`.
pub async fn directories<F: Future<Output = Option<Body>>>(
    root: Hash,
    read: impl Fn(Hash) -> F,
) -> Vec<(Hash, Option<Directory>)> {
    let (mut seen, mut next) = (HashSet::from([root.clone()]), vec![root]);
    let (mut found, mut bytes) = (Vec::new(), 0u64);
    while let Some(hash) = next.pop() {
        bytes = bytes.saturating_add(hash.size.unwrap_or(0));
        let body = if bytes <= MAX_LISTING_BYTES { read(hash.clone()).await } else { None };
        let directory = if let Some(body) = body { decode::<Directory>(&body).await } else { None };
        let children = directory.iter().flat_map(|directory| &directory.directories);
        let children = children.filter_map(|child| Hash::of(child.digest.as_ref()).ok());
        next.extend(children.filter(|child| seen.insert(child.clone())));
        found.push((hash, directory));
    }
    found
}

impl Item {
    /// The blobs that this action result needs. `None` where a list of them is gone or damaged.
    pub async fn outputs(&self, store: &Store, tenant: &Tenant, reach: Reach) -> Option<HashSet<Hash>> {
        let result: ActionResult = decode(&self.body).await?;
        let read = |hash: Hash| async move { hash.find(store, tenant, &self.record.namespace, reach).await };
        let mut needed: HashSet<_> = files_of(&result).map(Hash::of).collect::<Result<_, _>>().ok()?;
        let mut listed = HashSet::new();
        for output in result.output_directories {
            if !listed.insert((output.tree_digest.clone(), output.root_directory_digest.clone())) {
                continue;
            }
            let mut folders = Vec::new();
            if output.tree_digest.is_some() || output.root_directory_digest.is_none() {
                let hash = Hash::of(output.tree_digest.as_ref()).ok()?;
                let Tree { root, children } = decode(&read(hash.clone()).await?).await?;
                folders.extend(root.into_iter().chain(children));
                needed.insert(hash);
            } else {
                for (hash, directory) in
                    directories(Hash::of(output.root_directory_digest.as_ref()).ok()?, read).await
                {
                    folders.push(directory?);
                    needed.insert(hash);
                }
            }
            for file in folders.iter().flat_map(|folder| &folder.files) {
                needed.insert(Hash::of(file.digest.as_ref()).ok()?);
            }
        }
        Some(needed)
    }
}

pub(super) async fn has_outputs(store: &Store, tenant: &Tenant, result: &Item, reach: Reach) -> bool {
    let Some(outputs) = result.outputs(store, tenant, reach).await else { return false };
    let namespace = &result.record.namespace;
    let has = |hash: Hash| async move { hash.find(store, tenant, namespace, reach).await.is_some() };
    stream::iter(outputs).map(has).buffer_unordered(LOOKUPS_AT_ONCE).all(std::future::ready).await
}
