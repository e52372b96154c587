//! The local tier: memory over this node's disk.
//!
//! An entry is a file, so a hit needs nothing to be opened or loaded first. sled holds the index: the size, last use
//! and blobs of every entry, which eviction and listing need. `files` has the layout.

mod blocking;
mod catalog;
mod files;
mod index;
mod listing;
mod load;
mod memory;
mod migrate;
mod row;
mod shelf;
mod tier;
mod transient;
mod upkeep;

pub use listing::{Listed, Listing, Walk};
pub use shelf::{LabelStats, SpaceStats, Usage};
pub use tier::{Local, LocalConfig, Verified};
