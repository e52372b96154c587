//! Sending a module. Over a network it goes in content-defined chunks, and those that the server has are only named.

use crate::{Module, connection::Link};
use bytes::Bytes;
use fastcdc::v2020::FastCDC;
use futures_util::stream::{self, Iter};
use kiln_proto::{
    Address, CHUNK_BYTES, Digest, Fault, MAX_CHUNKS_PER_MESSAGE,
    v1::{Build, FindChunksRequest, UploadRequest},
};
use std::vec;
use tonic::{Code, Status};

/// Up to here, sending a module costs less than a round trip to ask what the server has.
pub const MAX_INLINE_BYTES: usize = 128 << 10;

pub type Upload = tonic::Request<Iter<vec::IntoIter<UploadRequest>>>;

pub struct Chunk {
    data: Bytes,
    digest: Digest,
}

/// An edit costs a chunk or two, and each chunk costs the server two files. Other sizes would give other cuts, and so
/// miss all that a server has.
pub fn cut(module: &Bytes) -> Vec<Chunk> {
    let pieces = FastCDC::new(module, 16 << 10, 64 << 10, 256 << 10)
        .map(|chunk| module.slice(chunk.offset..chunk.offset + chunk.length));
    pieces.map(|data| Chunk { digest: Digest::of(&data), data }).collect()
}

/// Makes `call`, which is `Upload`, `Explain`, `Check` or `Inspect`, with `module` as its messages.
pub async fn send<T, F>(
    mut link: Link,
    module: &Module,
    build: &Build,
    call: impl Fn(Link, Upload) -> F,
) -> Result<T, Status>
where
    F: Future<Output = Result<T, Status>>,
{
    let call = |link: &Link, mut messages: Vec<UploadRequest>| {
        messages[0].build = Some(build.clone());
        messages[0].input_digest = module.digest().to_string();
        call(link.clone(), link.with_setup(stream::iter(messages)))
    };
    // A Unix socket moves bytes faster than they can be cut, stored and read again.
    if matches!(link.address, Address::Unix(_)) || module.bytes().len() <= MAX_INLINE_BYTES {
        return call(&link, in_pieces(module.shared_bytes())).await;
    }
    let chunks = module.chunks().await;
    let kept = find(&mut link, chunks).await?;
    match call(&link, in_chunks(chunks, &kept)).await {
        // A chunk has gone, or a balancer chose another server than the one that was asked. An older one ignores the
        // names, and so finds the module's digest wrong.
        Err(status)
            if kept.contains(&true)
                && matches!(Fault::of_status(&status), Some(Fault::NotFound | Fault::Request)) =>
        {
            call(&link, in_chunks(chunks, &[])).await
        }
        answer => answer,
    }
}

/// Which of `chunks` the server has.
async fn find(link: &mut Link, chunks: &[Chunk]) -> Result<Vec<bool>, Status> {
    let mut kept = Vec::with_capacity(chunks.len());
    for batch in chunks.chunks(MAX_CHUNKS_PER_MESSAGE) {
        let digests = batch.iter().flat_map(|chunk| *chunk.digest.as_bytes()).collect();
        match link.rpc.find_chunks(FindChunksRequest { digests }).await {
            Ok(found) => kept.extend(found.into_inner().kept),
            Err(status) if status.code() == Code::Unimplemented => return Ok(Vec::new()),
            Err(status) => return Err(status),
        }
    }
    Ok(kept)
}

/// At least one message, even for an empty module.
fn in_pieces(module: Bytes) -> Vec<UploadRequest> {
    let piece = |start: usize| module.slice(start..module.len().min(start + CHUNK_BYTES));
    let starts = (0..module.len().max(1)).step_by(CHUNK_BYTES);
    starts.map(|start| UploadRequest { data: piece(start), ..Default::default() }).collect()
}

/// Those that are not `kept` are sent. Where none is, an older server sees an ordinary upload.
fn in_chunks(chunks: &[Chunk], kept: &[bool]) -> Vec<UploadRequest> {
    let is_kept = kept.iter().copied().chain(std::iter::repeat(false));
    let chunks: Vec<(&Chunk, bool)> = chunks.iter().zip(is_kept).collect();
    let runs = chunks.chunk_by(|a, b| a.1 && b.1).flat_map(|run| run.chunks(MAX_CHUNKS_PER_MESSAGE));
    runs.map(|run| match run {
        [(chunk, false)] => UploadRequest { data: chunk.data.clone(), is_chunk: true, ..Default::default() },
        _ => {
            let kept_chunks = run.iter().flat_map(|(chunk, _)| *chunk.digest.as_bytes()).collect();
            UploadRequest { kept_chunks, ..Default::default() }
        }
    })
    .collect()
}
