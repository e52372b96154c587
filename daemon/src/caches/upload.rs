//! Receiving a body from a client that may be slow, or send too much.

use super::cache::Caches;
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{Stream, TryStreamExt};
use kiln_proto::{Failure, Fault};
use kiln_store::{Body, Spool, bulk};
use std::{
    io::{self, Read},
    pin::pin,
};
use tokio::time::{Instant, timeout_at};

/// So much must come within each `--max-stall`, or a client could keep its upload open with a byte now and then.
const LEAST_PROGRESS: u64 = 16 << 10;

impl Caches {
    pub fn check_size(&self, size: u64) -> Result<(), Failure> {
        if size <= self.max_bytes {
            return Ok(());
        }
        let limit = ByteSize(self.max_bytes);
        Err(Failure::new(
            Fault::TooLarge,
            format!("it is larger than the daemon's limit of {limit} (--max-value)"),
        ))
    }

    /// Shows each piece to `take`, for as long as they come fast enough.
    pub async fn read_in_time<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        pieces: impl Stream<Item = Result<Bytes, Failure>>,
        mut state: T,
        take: impl Fn(T, Bytes) -> F,
    ) -> Result<T, Failure> {
        let (mut pieces, mut progress, mut deadline) = (pin!(pieces), 0, Instant::now() + self.max_stall);
        let stalled = |_| Failure::new(Fault::Timeout, "the upload stalled (--max-stall)");
        while let Some(piece) = timeout_at(deadline, pieces.try_next()).await.map_err(stalled)?? {
            progress += piece.len() as u64;
            state = take(state, piece).await?;
            if progress >= LEAST_PROGRESS {
                (progress, deadline) = (0, Instant::now() + self.max_stall);
            }
        }
        Ok(state)
    }

    pub(super) async fn spool(
        &self,
        pieces: impl Stream<Item = Result<Bytes, Failure>>,
    ) -> Result<Body, Failure> {
        let push = |spool: Spool, piece: Bytes| async move {
            self.check_size(spool.size() + piece.len() as u64)?;
            Ok(spool.push(piece).await?)
        };
        Ok(self.read_in_time(pieces, Spool::new(&self.scratch), push).await?.finish())
    }

    /// The bytes that `compressed` stands for. It stops a byte after `size`, however well they were compressed.
    pub async fn decompress(&self, compressed: Body, size: u64) -> Result<Body, Failure> {
        self.check_size(size)?;
        let mut spool = Spool::new(&self.scratch);
        let copied = bulk(move || {
            io::copy(&mut zstd::Decoder::new(compressed.reader()?)?.take(size + 1), &mut spool)
                .map(|_| spool.finish())
        });
        copied.await.map_err(|error| match error.kind() {
            io::ErrorKind::Other | io::ErrorKind::UnexpectedEof => {
                Failure::new(Fault::Request, format!("the upload is not zstd: {error}"))
            }
            _ => error.into(),
        })
    }
}
