//! The service `ByteStream`, for blobs of any size. An upload that breaks off is not kept, so it starts again.

use super::{RemoteCache, blobs::missing, names::Resource};
use crate::api::grpc::{Messages, Reply};
use bazel_remote_apis::google::bytestream::*;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use kiln_proto::{Failure, Fault};
use kiln_store::{Body, bulk};
use std::{io, ops::Range};
use tonic::{Request, Response, Status, Streaming};

/// The fastest, as in the store.
const ZSTD_LEVEL: i32 = 1;

/// Up to this size, compressing takes less time than getting a thread for it.
const SMALL_BYTES: usize = 16 << 10;

/// It has at least one piece, which may be empty.
fn pieces_within(
    body: &Body,
    range: Range<u64>,
) -> impl futures_util::Stream<Item = io::Result<Bytes>> + use<> {
    let (mut next, end) = (0, range.end);
    let placed = body.pieces().map_ok(move |piece| {
        next += piece.len() as u64;
        (next - piece.len() as u64, piece)
    });
    placed.try_take_while(move |(start, _)| ready(Ok(*start <= end))).try_filter_map(move |(start, piece)| {
        let [from, to] =
            [range.start, range.end].map(|at| at.saturating_sub(start).min(piece.len() as u64) as usize);
        ready(Ok((from < to || start == 0).then(|| piece.slice(from..to))))
    })
}

/// Each piece becomes a frame, and frames one after another are one stream to a decoder.
async fn compress(piece: Bytes) -> io::Result<Bytes> {
    let (is_small, work) = (piece.len() <= SMALL_BYTES, move || zstd::bulk::compress(&piece, ZSTD_LEVEL));
    Ok(if is_small { work() } else { bulk(work).await }?.into())
}

fn wrong(why: &str) -> Failure {
    Failure::new(Fault::Request, why)
}

#[tonic::async_trait]
impl byte_stream_server::ByteStream for RemoteCache {
    type ReadStream = Messages<ReadResponse>;

    async fn read(&self, request: Request<ReadRequest>) -> Reply<Self::ReadStream> {
        let (call, ReadRequest { resource_name, read_offset, read_limit }) = self.0.begin(request);
        let Resource { instance, hash, size, is_compressed } = Resource::parse(&resource_name)?;
        let start = u64::try_from(read_offset).ok().filter(|start| *start <= size);
        let start = start.ok_or_else(|| Status::out_of_range("the offset is outside the blob"))?;
        let end = match read_limit {
            0 => size,
            1.. if !is_compressed => size.min(start + read_limit as u64),
            _ => return Err(wrong("a limit is not negative, and a compressed read has none").into()),
        };
        let body = self.open(&call, &instance)?.get_blob(&hash).await.ok_or_else(missing)?;
        let replying = call.into_reply();
        let pieces = pieces_within(&body, start..end);
        let pieces = pieces.and_then(move |piece| async move {
            if is_compressed { compress(piece).await } else { Ok(piece) }
        });
        let messages = pieces.map(move |piece| {
            let _until_the_last_piece = &replying;
            let unread = |error| Fault::Unavailable.to_status(format!("cannot read the blob: {error}"));
            Ok(ReadResponse { data: piece.map_err(unread)?.into() })
        });
        Ok(Response::new(messages.boxed()))
    }

    async fn write(&self, request: Request<Streaming<WriteRequest>>) -> Reply<WriteResponse> {
        let ((call, mut rest), stalls) = (self.0.begin(request), &self.0.stalls);
        let first = stalls.next_piece(&mut rest).await?.unwrap_or_default();
        let Resource { instance, hash, size, is_compressed } = Resource::parse(&first.resource_name)?;
        let cache = self.open(&call, &instance)?;
        let writer = cache.writer("Write")?;
        let committed = |size| Ok(Response::new(WriteResponse { committed_size: size }));
        // Where all of it has come, an early end saves nothing, and some clients take one for an error.
        if !first.finish_write && cache.has_blob(&hash).await {
            return committed(if is_compressed { -1 } else { size as i64 });
        }
        let upload = writer.begin(Some(size))?;
        let most =
            if is_compressed { zstd::zstd_safe::compress_bound(size as usize) as u64 * 2 } else { size };
        let pieces = stream::try_unfold((Some(first), 0, &mut rest), |(message, offset, rest)| async move {
            let Some(WriteRequest { write_offset, finish_write, data, .. }) = message else {
                return Ok(None);
            };
            let end = offset + data.len() as u64;
            if write_offset != offset as i64 || end > most {
                return Err(wrong(
                    "an upload starts at offset 0, has no gaps, and is no longer than its name says",
                ));
            }
            let unfinished = || wrong("the upload ended before `finish_write`");
            let next = if finish_write {
                None
            } else {
                Some(stalls.next_piece(rest).await?.ok_or_else(unfinished)?)
            };
            Ok(Some((data.into(), (next, end, rest))))
        });
        let sent = upload.receive(pieces).await?;
        let sent_bytes = sent.size as i64;
        writer
            .put_blob(&hash, if is_compressed { cache.caches.decompress(sent, size).await? } else { sent })
            .await?;
        committed(sent_bytes)
    }

    async fn query_write_status(
        &self,
        request: Request<QueryWriteStatusRequest>,
    ) -> Reply<QueryWriteStatusResponse> {
        let (call, QueryWriteStatusRequest { resource_name }) = self.0.begin(request);
        let Resource { instance, hash, size, is_compressed } = Resource::parse(&resource_name)?;
        let complete = self.open(&call, &instance)?.has_blob(&hash).await;
        let committed_size = match complete {
            true if is_compressed => -1,
            true => size as i64,
            false => 0,
        };
        Ok(Response::new(QueryWriteStatusResponse { committed_size, complete }))
    }
}
