//! The hash of some bytes.

use crate::BadRequest;
use std::{fmt, io, str::FromStr};

/// The BLAKE3 hash of a module, an artifact or a tool, as `b3sum` prints it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(blake3::hash(bytes).into())
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Digest> {
        Ok(Digest(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Digest {
        Digest(bytes)
    }

    /// Its start, where a collision costs no more than a wrong hint.
    pub fn short(&self) -> u64 {
        u64::from_le_bytes(self.as_bytes().as_chunks().0[0])
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for Digest {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Digest, BadRequest> {
        let hash = blake3::Hash::from_hex(text);
        hash.map(|hash| Digest(hash.into())).map_err(|_| BadRequest("a hash is 64 hexadecimal digits".into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Takes the [`Digest`] of bytes that come in pieces.
#[derive(Default)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// How many bytes it has been given.
    pub fn length(&self) -> u64 {
        self.0.count()
    }

    pub fn digest(&self) -> Digest {
        Digest(self.0.finalize().into())
    }

    /// Adds a field after its length, so that no two lists of fields give the same bytes.
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Hasher {
        self.update(&(bytes.as_ref().len() as u64).to_le_bytes());
        self.update(bytes.as_ref());
        self
    }
}
