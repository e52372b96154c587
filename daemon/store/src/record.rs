//! An entry as format 2 stores it, on disk and in the shared store. Later releases must read it: add fields, and
//! never renumber one.

use crate::{
    body::{self, Body},
    entry::Origin,
    seal::{self, damaged},
};
use bytes::Bytes;
use kiln_proto::Digest;
use prost::Message;
use std::io;

/// A blob of at most this size is in its record, which saves a file or a request.
const MAX_INLINE_BYTES: u64 = 16 << 10;

/// Keeps a record that has been replaced by something huge out of memory.
pub const MAX_RECORD_BYTES: u64 = 64 << 20;

#[derive(Clone, Message)]
pub struct Record {
    /// [`crate::Entry::record`].
    #[prost(bytes = "bytes", tag = "1")]
    pub content: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub blobs: Vec<BlobRef>,
    #[prost(message, required, tag = "3")]
    pub origin: Origin,
    /// On disk only.
    #[prost(bool, tag = "4")]
    pub pinned: bool,
    /// It is pinned only because a pinned entry needs it.
    #[prost(bool, tag = "5")]
    pub is_needed: bool,
}

#[derive(Clone, Message)]
pub struct BlobRef {
    /// The hash and the length of its bytes.
    #[prost(bytes = "vec", tag = "1")]
    pub digest: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    /// The bytes in zstd, or empty where they are kept apart.
    #[prost(bytes = "bytes", tag = "3")]
    pub inline: Bytes,
    /// On disk, where they are kept apart.
    #[prost(message, optional, tag = "4")]
    pub file: Option<BlobFile>,
}

/// A file of zstd frames.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct BlobFile {
    /// Of the file itself, so that it can be checked without being decompressed.
    #[prost(bytes = "vec", tag = "1")]
    pub hash: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
}

impl BlobRef {
    /// With the bytes inline if they are few. Otherwise the caller must store them.
    pub fn of(body: &Body) -> io::Result<BlobRef> {
        let mut inline = Vec::new();
        if body.size <= MAX_INLINE_BYTES {
            body::compress(body.reader()?, &mut inline)?;
        }
        Ok(BlobRef {
            digest: body.digest.as_bytes().into(),
            size: body.size,
            inline: inline.into(),
            file: None,
        })
    }

    pub fn is_inline(&self) -> bool {
        !self.inline.is_empty()
    }

    pub fn digest(&self) -> io::Result<Digest> {
        seal::digest(&self.digest)
    }

    pub fn inline_body(&self) -> io::Result<Body> {
        let bytes = zstd::bulk::decompress(&self.inline, self.size.min(MAX_INLINE_BYTES) as usize);
        let body = bytes.ok().map(|bytes| Body::from_bytes(bytes.into()));
        let named = (self.digest()?, self.size);
        body.filter(|body| (body.digest, body.size) == named).ok_or_else(|| damaged("a blob"))
    }
}

impl Record {
    /// Of its blobs, before compression.
    pub fn size(&self) -> u64 {
        self.blobs.iter().fold(0, |sum, blob| sum.saturating_add(blob.size))
    }

    pub fn files(&self) -> Vec<BlobFile> {
        self.blobs.iter().filter_map(|blob| blob.file.clone()).collect()
    }
}
