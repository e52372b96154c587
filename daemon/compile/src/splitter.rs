//! Reading a body in parts, none of which has to fit in memory.

use bytes::Bytes;
use futures_util::{TryStreamExt, stream::BoxStream};
use kiln_store::{Body, Spool};
use std::io;

pub struct Splitter {
    pieces: BoxStream<'static, io::Result<Bytes>>,
    /// What is left of the last piece.
    piece: Bytes,
}

impl Splitter {
    pub fn new(body: &Body) -> Splitter {
        Splitter { pieces: body.pieces(), piece: Bytes::new() }
    }

    /// Adds the next `size` bytes to `spool`.
    pub async fn take(&mut self, mut size: u64, mut spool: Spool) -> io::Result<Spool> {
        while size > 0 {
            let part = self.at_most(size).await?;
            size -= part.len() as u64;
            spool = spool.push(part).await?;
        }
        Ok(spool)
    }

    /// The next `size` bytes, which do have to fit.
    pub async fn bytes(&mut self, size: u64) -> io::Result<Bytes> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < size {
            bytes.extend_from_slice(&self.at_most(size - bytes.len() as u64).await?);
        }
        Ok(bytes.into())
    }

    async fn at_most(&mut self, size: u64) -> io::Result<Bytes> {
        if self.piece.is_empty() {
            self.piece = self.pieces.try_next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        Ok(self.piece.split_to(size.min(self.piece.len() as u64) as usize))
    }
}
