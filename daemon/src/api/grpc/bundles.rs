//! `Export` and `Import`: which entries go into a bundle, and which of a bundle's are taken.

use super::{
    calls::{Call, Calls, Messages},
    inventory::find_readable,
};
use crate::{
    auth::Caller,
    caches::{BLOBS, VALUES},
    chunks::CHUNKS,
    groups::GROUPS,
    inventory::{needs_of, unknown},
    node::Node,
    spaces,
};
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_compile::{ARTIFACTS, Alias, Artifact, REQUESTS, UNITS};
use kiln_proto::{
    Failure, Fault, Key,
    v1::{BundleContents, ExportResponse, ImportRequest, ImportResponse},
};
use kiln_store::{
    Entry, EntryId, Listing, Principal, Reach, Space, Store, blocking,
    bundle::{ImportLimits, Item, Reader, Writer, check_start},
};
use std::{collections::HashSet, io, sync::Arc};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::{Status, Streaming};

/// How many times larger than the store a bundle's entries may be, once decompressed.
const MAX_EXPANSION: u64 = 32;

fn count(contents: &mut BundleContents, space: Space, entry: &Entry) {
    match space {
        ARTIFACTS => contents.artifacts += 1,
        GROUPS => contents.groups += 1,
        REQUESTS => contents.requests += 1,
        VALUES => contents.values += 1,
        BLOBS => contents.blobs += 1,
        _ => {}
    }
    contents.bytes += entry.size();
}

/// An export in progress. It does nothing until its client has room for more.
struct Export {
    store: Arc<Store>,
    /// The entries that were asked for, and then those of this node's own that are left. The next is the last.
    named: Vec<EntryId>,
    listing: Listing,
    written: HashSet<Key>,
    writer: Writer,
    contents: BundleContents,
    _replying: TaskTrackerToken,
}

/// The entries with these keys, or with none, all of this node's own; and the requests that lead to them.
pub async fn export(
    store: Arc<Store>,
    prefixes: Vec<String>,
    call: Call,
) -> Result<Messages<ExportResponse>, Failure> {
    let (tenant, mut named) = (&call.who().tenant, Vec::new());
    for prefix in &prefixes {
        let id = find_readable(&store, &call, prefix).await?;
        if id.space == VALUES {
            named.extend(needs_of(&store, &id).await.ok_or_else(|| unknown(prefix))?);
        }
        named.push(id);
    }
    // Chunks are users' source, which nobody may read. Units serve no request, and the first release cannot read them.
    let is_wanted =
        |space| if prefixes.is_empty() { ![CHUNKS, UNITS].contains(&space) } else { space == REQUESTS };
    let mut listing = store.local.list(|id| id.tenant == *tenant && is_wanted(id.space)).await?;
    // The least recently used first, so that an importer gets the same order; and each request after its artifact.
    listing.entries.sort_by_key(|(id, last_used)| std::cmp::Reverse((id.space == REQUESTS, *last_used)));
    named.reverse();
    let writer = Writer::new(named.iter().chain(listing.entries.iter().map(|(id, _)| id)));
    let (written, contents) = Default::default();
    let export = Export { store, named, listing, written, writer, contents, _replying: call.into_reply() };
    let messages = stream::try_unfold(Some(export), async |export| match export {
        Some(export) => export.next_message().await.map(Some),
        None => Ok(None),
    });
    Ok(messages.map_err(Status::from).boxed())
}

impl Export {
    async fn next_message(mut self) -> Result<(ExportResponse, Option<Export>), Failure> {
        loop {
            if let Some(data) = self.writer.next_piece().await? {
                return Ok((ExportResponse { data, ..Default::default() }, Some(self)));
            }
            let Some((id, entry)) = self.next_entry().await? else {
                let (data, digest) = self.writer.finish().await?;
                return Ok((
                    ExportResponse { data, digest: digest.to_string(), contents: Some(self.contents) },
                    None,
                ));
            };
            count(&mut self.contents, id.space, &entry);
            self.writer.add(&id, entry);
        }
    }

    async fn next_entry(&mut self) -> Result<Option<(EntryId, Entry)>, Failure> {
        while let Some(id) = self.named.pop() {
            if self.written.insert(id.key) {
                let entry = self.store.get(&id, Reach::Shared).await.ok_or_else(|| unknown(id.key))?;
                return Ok(Some((id, Arc::unwrap_or_clone(entry))));
            }
        }
        while let Some((id, _)) = self.listing.entries.pop() {
            let Some(entry) = self.store.local.peek(&id).await? else { continue };
            let goes = match id.space {
                REQUESTS => {
                    Alias::read(&entry.record).is_some_and(|alias| self.written.contains(&alias.artifact))
                }
                _ => spaces::is_sound(&id, &entry) == Some(true),
            };
            if goes {
                self.written.extend((id.space == ARTIFACTS).then_some(id.key));
                return Ok(Some((id, entry)));
            }
        }
        Ok(None)
    }
}

fn refuse(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof | io::ErrorKind::Other => {
            Failure::new(Fault::Input, format!("the bundle is refused, and nothing was imported: {error}"))
        }
        _ => error.into(),
    }
}

/// All of the bundle is checked before any of it is stored.
pub async fn import(
    calls: &Calls,
    caller: &Caller,
    mut upload: Streaming<ImportRequest>,
) -> Result<ImportResponse, Failure> {
    let (node, room, who) = (&calls.node, calls.node.config.max_size, caller.principal());
    let _place = node.queue.enter(&who.tenant)?;
    let first = calls.stalls.next_piece(&mut upload).await?.unwrap_or_default().data;
    // A large file of another kind is refused before the rest of it is sent.
    if first.contains(&b'\n') {
        check_start(&first).map_err(refuse)?;
    }
    let fits = |size| {
        let why =
            || format!("the bundle is larger than the daemon's store of {} (--max-size)", ByteSize(room));
        if size > room { Err(Failure::new(Fault::TooLarge, why())) } else { Ok(()) }
    };
    let bundle = calls.receive(first, &mut upload, |piece| piece.data, fits).await?;

    let (scratch, limits, tenant) = (node.folder.scratch(), limits(node), who.tenant.clone());
    let checked = blocking(move || {
        Reader::check(&bundle)?;
        let (mut reader, mut contents) =
            (Reader::new(&bundle, &scratch, limits.clone())?, BundleContents::default());
        while let Some(Item { space, key, entry }) = reader.next_item()? {
            let why = match spaces::is_sound(&EntryId::new(&tenant, space, key), &entry) {
                Some(true) => None,
                Some(false) => Some("an entry is not what its key says"),
                None => Some("it has a kind of entry that this kiln does not know; upgrade the daemon"),
            };
            why.map_or(Ok(()), |why| Err(io::Error::new(io::ErrorKind::InvalidData, why)))?;
            count(&mut contents, space, &entry);
        }
        Ok((Reader::new(&bundle, &scratch, limits)?, contents))
    });
    let (reader, contents) = checked.await.map_err(refuse)?;
    caller.require_unrevoked("/kiln.v1.Kiln/Import")?;
    store_all(node, who, reader).await.map(|response| ImportResponse { contents: Some(contents), ..response })
}

fn limits(node: &Node) -> ImportLimits {
    let most = node.config.max_artifact;
    ImportLimits {
        entry: (
            most,
            format!("an entry is larger than the limit of {} (kilnd --max-artifact)", ByteSize(most)),
        ),
        total: (
            node.config.max_size.saturating_mul(MAX_EXPANSION),
            format!("it holds over {MAX_EXPANSION} times what the daemon's store does (--max-size)"),
        ),
    }
}

async fn store_all(node: &Node, who: &Principal, mut reader: Reader) -> Result<ImportResponse, Failure> {
    let (store, mut response, mut seen_by_users) = (node.store(), ImportResponse::default(), Vec::new());
    store.local.load().await?;
    loop {
        let item;
        (item, reader) = blocking(move || (reader.next_item(), reader)).await;
        let Some(Item { space, key, entry }) = item? else { break };
        let id = EntryId::new(&who.tenant, space, key);
        if let Some(artifact) = Artifact::read(&entry).filter(|_| space == ARTIFACTS) {
            response.other_toolchain += u64::from(!node.compiler.has_toolchain_of(artifact.manifest()).await);
        }
        let leads_nowhere = space == REQUESTS
            && Alias::read(&entry.record)
                .is_some_and(|alias| !store.may_have(&EntryId::new(&who.tenant, ARTIFACTS, alias.artifact)));
        // The node's own stays, unless it is damaged. The shared store may have lost it all the same.
        let was_stored = store.upload_again(&id).await;
        if !was_stored && !leads_nowhere {
            let _ = store.put(&id, entry, who).await;
        }
        if spaces::WITH_MANIFEST.contains(&space) {
            response.already_stored += u64::from(was_stored);
            seen_by_users.push(id);
        }
    }
    response.not_kept = seen_by_users.iter().filter(|id| !store.local.contains(id)).count() as u64;
    Ok(response)
}
