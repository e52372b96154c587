//! Reading a body, whole or in pieces.

use super::frames::{self, FRAME_BYTES};
use crate::{
    blocking::bulk,
    disk::{Cursor, ReadAt},
};
use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::BoxFuture,
    stream::{self, BoxStream, StreamExt},
};
use kiln_proto::{CHUNK_BYTES, Digest};
use std::{
    io::{self, Read},
    sync::Arc,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::AbortOnDropHandle;

/// So many streams at a time may move large pieces, which is faster. The others move small ones, so that a crowd of
/// slow readers holds little.
static LARGE_PIECES: Semaphore = Semaphore::const_new(8);

/// Larger ones cost more in page faults than they save in calls.
const LARGE_PIECE_BYTES: usize = CHUNK_BYTES / 2;

/// Bytes that this daemon has checked itself. A clone is cheap.
///
/// A file is held open rather than named, so eviction cannot take it from a reader.
#[derive(Clone)]
pub struct Body {
    pub digest: Digest,
    pub size: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    File(Arc<dyn ReadAt>),
    Compressed(Arc<dyn ReadAt>),
}

impl Body {
    pub fn from_bytes(bytes: Bytes) -> Body {
        Body::hashed(Digest::of(&bytes), bytes)
    }

    pub(crate) fn hashed(digest: Digest, bytes: Bytes) -> Body {
        Body { digest, size: bytes.len() as u64, place: Place::Memory(bytes) }
    }

    pub(crate) fn in_file(file: Arc<dyn ReadAt>, digest: Digest, size: u64) -> Body {
        Body { digest, size, place: Place::File(file) }
    }

    pub(crate) fn compressed(file: Arc<dyn ReadAt>, digest: Digest, size: u64) -> Body {
        Body { digest, size, place: Place::Compressed(file) }
    }

    pub fn in_memory(&self) -> Option<&Bytes> {
        match &self.place {
            Place::Memory(bytes) => Some(bytes),
            Place::File(_) | Place::Compressed(_) => None,
        }
    }

    /// All of it, for a caller that has looked at its size.
    pub async fn bytes(&self) -> io::Result<Bytes> {
        if let Some(bytes) = self.in_memory() {
            return Ok(bytes.clone());
        }
        let (mut reader, mut bytes) = (self.reader()?, Vec::with_capacity(self.size as usize));
        bulk(move || reader.read_to_end(&mut bytes).map(|_| bytes.into())).await
    }

    /// Reading it may block.
    pub fn reader(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.place {
            Place::Memory(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Place::File(file) => Box::new(Cursor::new(file.clone())),
            Place::Compressed(file) => Box::new(zstd::Decoder::new(Cursor::new(file.clone()))?),
        })
    }

    /// At least one piece, each of at most [`CHUNK_BYTES`]. At most one is read before it is asked for.
    pub fn pieces(&self) -> BoxStream<'static, io::Result<Bytes>> {
        if let Some(bytes) = self.in_memory().filter(|bytes| bytes.len() <= FRAME_BYTES) {
            return stream::iter([Ok(bytes.clone())]).boxed();
        }
        let start = Pieces { body: self.clone(), offset: 0, source: None, large: None };
        let next = async |next: Next| {
            let Some((piece, rest)) = next.await? else { return Ok(None) };
            // The next large piece is read while this one is sent.
            let next = match rest.large.is_some() && rest.source.is_some() {
                true => AbortOnDropHandle::new(tokio::spawn(rest.next())).map(|read| read?).boxed(),
                false => rest.next().boxed(),
            };
            Ok(Some((piece, next)))
        };
        stream::try_unfold(start.next().boxed(), next).boxed()
    }
}

type Next = BoxFuture<'static, io::Result<Option<(Bytes, Pieces)>>>;

struct Pieces {
    body: Body,
    offset: u64,
    /// From the first read of a file on.
    source: Option<Source>,
    large: Option<SemaphorePermit<'static>>,
}

enum Source {
    Frames(Cursor),
    Stream(Box<dyn Read + Send>),
}

impl Pieces {
    async fn next(mut self) -> io::Result<Option<(Bytes, Pieces)>> {
        self.large = self.large.or_else(|| LARGE_PIECES.try_acquire().ok());
        let most = if self.large.is_some() { LARGE_PIECE_BYTES } else { FRAME_BYTES };
        let (start, length) =
            (self.offset as usize, (self.body.size - self.offset).min(most as u64) as usize);
        self.offset += length as u64;
        match self.body.in_memory() {
            _ if length == 0 => Ok(None),
            Some(bytes) => Ok(Some((bytes.slice(start..start + length), self))),
            None => bulk(move || Ok(Some((self.read(length)?.into(), self)))).await,
        }
    }

    fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let source = match (&mut self.source, &self.body.place) {
            (Some(source), _) => source,
            (none, Place::Compressed(file)) if frames::is_in_frames(file)? => {
                none.insert(Source::Frames(Cursor::new(file.clone())))
            }
            (none, _) => none.insert(Source::Stream(self.body.reader()?)),
        };
        match source {
            Source::Frames(cursor) => frames::read(cursor, length),
            Source::Stream(reader) => {
                let mut piece = vec![0; length];
                reader.read_exact(&mut piece).map(|()| piece)
            }
        }
    }
}
