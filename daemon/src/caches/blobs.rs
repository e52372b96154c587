//! The hashes by which clients name blobs.
//!
//! A path of Bazel's HTTP cache does not say which function made its hash, so a blob is kept under the hash alone,
//! and any function of that length may vouch for it.

use super::item::{BLOBS, Item, id_of};
use bazel_remote_apis::build::bazel::remote::execution::v2::Digest;
use data_encoding::HEXLOWER;
use kiln_proto::{Failure, Fault};
use kiln_store::{Body, EntryId, Reach, Store, Tenant, bulk};
use ring::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use std::{
    io::{self, BufRead, BufReader},
    sync::LazyLock,
};

/// Up to this size, hashing takes less time than getting a thread for it.
const SMALL_BYTES: u64 = 64 << 10;
const READ_BYTES: usize = 128 << 10;

/// Those of the empty blob, which nobody uploads and everybody may ask for.
static EMPTY: LazyLock<[String; 3]> = LazyLock::new(|| {
    let [sha1, sha256] =
        [&SHA1, &SHA256].map(|function| HEXLOWER.encode(Context::new(function).finish().as_ref()));
    [sha1, sha256, kiln_proto::Digest::of(b"").to_string()]
});

/// A SHA-256, BLAKE3 or SHA-1 hash in hexadecimal, with the blob's size where the protocol gives that.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Hash {
    pub hex: String,
    pub size: Option<u64>,
}

impl Hash {
    pub fn parse(hex: &str) -> Option<Hash> {
        let fits = matches!(hex.len(), 40 | 64) && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        fits.then(|| Hash { hex: hex.to_ascii_lowercase(), size: None })
    }

    pub fn of(digest: Option<&Digest>) -> Result<Hash, Failure> {
        let hash = digest.and_then(|Digest { hash, size_bytes }| {
            Some(Hash { size: Some(u64::try_from(*size_bytes).ok()?), ..Hash::parse(hash)? })
        });
        let rule =
            "a digest is a SHA-256, BLAKE3 or SHA-1 hash in hexadecimal, and a size that is not negative";
        hash.ok_or_else(|| Failure::new(Fault::Request, rule))
    }

    pub fn is_of_nothing(&self) -> bool {
        self.size.unwrap_or(0) == 0 && EMPTY.contains(&self.hex)
    }

    pub fn id(&self, tenant: &Tenant, namespace: &str) -> EntryId {
        id_of(tenant, BLOBS, namespace, 0, self.hex.as_bytes())
    }

    /// The blob, read and checked. That counts as a use of it.
    pub async fn find(&self, store: &Store, tenant: &Tenant, namespace: &str, reach: Reach) -> Option<Body> {
        if self.is_of_nothing() {
            return Some(Body::from_bytes(Default::default()));
        }
        let Item { body, .. } = Item::read(&*store.get(&self.id(tenant, namespace), reach).await?)?;
        self.size.is_none_or(|size| size == body.size).then_some(body)
    }

    pub async fn check(&self, body: &Body) -> Result<(), Failure> {
        let function = if self.hex.len() == 40 { &SHA1 } else { &SHA256 };
        let hash = async |body: Body| match body.size {
            ..=SMALL_BYTES => hash_of(function, &body),
            _ => bulk(move || hash_of(function, &body)).await,
        };
        if self.size.is_none_or(|size| size == body.size)
            && (body.digest.to_string() == self.hex || hash(body.clone()).await? == self.hex)
        {
            return Ok(());
        }
        Err(Failure::new(Fault::Request, "the upload does not have the hash and size that it named"))
    }
}

fn hash_of(function: &'static Algorithm, body: &Body) -> io::Result<String> {
    let (mut context, mut reader) =
        (Context::new(function), BufReader::with_capacity(READ_BYTES, body.reader()?));
    while let piece @ [_, ..] = reader.fill_buf()? {
        context.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    Ok(HEXLOWER.encode(context.finish().as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hashes of "abc" are from FIPS 180 and from BLAKE3's reference program.
    #[tokio::test]
    async fn each_function_vouches_for_its_own_blob_and_no_other() {
        for hex in [
            "a9993e364706816aba3e25717850c26c9cd0d89d",
            "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD",
            "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85",
        ] {
            let (hash, body) =
                (Hash::parse(hex).unwrap(), |text: &'static str| Body::from_bytes(text.into()));
            assert!(hash.check(&body("abc")).await.is_ok() && hash.check(&body("abd")).await.is_err());
            assert!(Hash { size: Some(4), ..hash }.check(&body("abc")).await.is_err());
        }
    }
}
