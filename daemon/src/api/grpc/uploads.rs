//! Joining a module from the bytes that an upload sends and the chunks that it names.

use super::calls::Calls;
use crate::chunks::Chunks;
use futures_util::{StreamExt, stream};
use kiln_proto::{
    Digest, Failure, Fault, MAX_CHUNKS_PER_MESSAGE,
    v1::{FindChunksRequest, FindChunksResponse, UploadRequest},
};
use kiln_store::{Body, Principal, Spool};
use tonic::Streaming;

/// How many of an upload's chunks are read at a time.
const READ_AHEAD: usize = 4;

fn chunks_of(calls: &Calls, who: &Principal) -> Chunks {
    Chunks { store: calls.node.store().clone(), owner: who.clone() }
}

fn digests(joined: &[u8]) -> Result<Vec<Digest>, Failure> {
    match joined.as_chunks::<32>() {
        (digests, []) if digests.len() <= MAX_CHUNKS_PER_MESSAGE => {
            Ok(digests.iter().copied().map(Digest::from_bytes).collect())
        }
        _ => Err(Failure::new(
            Fault::Request,
            format!("a message names at most {MAX_CHUNKS_PER_MESSAGE} chunks, by 32 bytes each"),
        )),
    }
}

pub async fn find_chunks(
    calls: &Calls,
    who: &Principal,
    request: FindChunksRequest,
) -> Result<FindChunksResponse, Failure> {
    let digests = digests(&request.digests)?;
    Ok(FindChunksResponse { kept: chunks_of(calls, who).find(digests).await })
}

/// The module of `first` and the `rest`. Its digest is the caller's to check.
#[tracing::instrument(target = "trace::stage", name = "receive", skip_all)]
pub async fn join<T>(
    calls: &Calls,
    who: &Principal,
    first: UploadRequest,
    rest: &mut Streaming<T>,
    mut piece_of: impl FnMut(T) -> UploadRequest,
) -> Result<Body, Failure> {
    let (chunks, limits) = (&chunks_of(calls, who), &calls.node.compiler.workers.limits);
    let (mut spool, mut message) = (Spool::new(&calls.node.folder.scratch()), Some(first));
    // After one chunk that is not kept, the others would fail and be logged in the same way.
    let mut is_keeping = true;
    while let Some(UploadRequest { data, is_chunk, kept_chunks, .. }) = message {
        let offset = spool.size();
        limits.check_input(offset + data.len() as u64)?;
        if is_chunk && is_keeping {
            let (kept, pushed) = tokio::join!(chunks.keep(data.clone(), offset), spool.push(data));
            (is_keeping, spool) = (kept, pushed?);
        } else if !data.is_empty() {
            spool = spool.push(data).await?;
        }
        let mut named =
            stream::iter(digests(&kept_chunks)?).map(|digest| chunks.get(digest)).buffered(READ_AHEAD);
        while let Some(chunk) = named.next().await {
            let gone =
                || Failure::new(Fault::NotFound, "the upload names a chunk that the daemon does not have");
            let chunk = chunk.ok_or_else(gone)?;
            limits.check_input(spool.size() + chunk.len() as u64)?;
            spool = spool.push(chunk).await?;
        }
        message = calls.stalls.next_piece(rest).await?.map(&mut piece_of);
    }
    Ok(spool.finish())
}
