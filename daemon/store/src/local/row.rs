//! What the index knows of one entry, and the disk space that it is charged.

use crate::{
    record::{BlobFile, Record},
    seal,
};
use kiln_proto::Digest;

/// What an entry takes of the index and of its folder. sled's log keeps several old copies of each row.
pub const ROW_BYTES: u64 = 768;
const BLOCK_BYTES: u64 = 4096;

/// An entry's row in the index. Later releases must read it: add fields, and never renumber one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct IndexRow {
    /// Microseconds since 1970.
    #[prost(uint64, tag = "1")]
    pub last_used: u64,
    #[prost(uint64, tag = "2")]
    pub record_bytes: u64,
    #[prost(message, repeated, tag = "3")]
    pub files: Vec<BlobFile>,
    /// It has been sent to a shared store, or came from one.
    #[prost(bool, tag = "4")]
    pub shared: bool,
    #[prost(bool, tag = "5")]
    pub pinned: bool,
    /// What format 1 charged for the record. It is charged no more now, or a full store would shrink as it migrates.
    #[prost(uint64, optional, tag = "6")]
    pub old_charge: Option<u64>,
    /// See [`crate::LocalConfig::label_of`].
    #[prost(string, tag = "7")]
    pub label: String,
    /// As in the record.
    #[prost(bool, tag = "8")]
    pub is_needed: bool,
}

impl IndexRow {
    pub fn of(record: &Record, record_bytes: u64, label: String) -> IndexRow {
        let Record { origin, pinned, is_needed, .. } = record;
        IndexRow {
            last_used: origin.made,
            record_bytes,
            files: record.files(),
            shared: false,
            pinned: *pinned,
            is_needed: *is_needed,
            old_charge: None,
            label,
        }
    }

    /// Whether it names files that could be, and sums of such figures cannot overflow.
    pub fn is_plausible(&self) -> bool {
        let fits = |file: &BlobFile| file.bytes < 1 << 40 && seal::digest(&file.hash).is_ok();
        self.record_bytes < 1 << 36 && self.last_used < 1 << 62 && self.files.iter().all(fits)
    }

    /// The disk space for this entry, if it shares no blob.
    pub fn disk_bytes(&self) -> u64 {
        self.record_disk_bytes() + self.files.iter().map(|file| in_blocks(file.bytes)).sum::<u64>()
    }

    pub fn record_disk_bytes(&self) -> u64 {
        (in_blocks(self.record_bytes) + ROW_BYTES).min(self.old_charge.unwrap_or(u64::MAX))
    }

    pub fn blobs(&self) -> impl Iterator<Item = (Digest, u64)> {
        self.files.iter().filter_map(|file| Some((seal::digest(&file.hash).ok()?, file.bytes)))
    }
}

pub fn in_blocks(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}
