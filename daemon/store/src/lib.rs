//! Entries and their blobs, in memory, on disk and in an object store. Start reading at [`Store`].
//!
//! This crate knows no compiler and no protocol: an entry's record is bytes to it. The one exception is
//! `format1`, which has to know what the first release stored.

mod backlog;
mod blocking;
mod body;
pub mod bundle;
mod clock;
mod counter;
pub mod disk;
mod entry;
mod entry_locks;
mod folder;
mod format1;
mod id;
mod local;
mod pins;
mod record;
pub mod remote;
mod retention;
mod seal;
mod shared;
mod shares;
mod store;
#[cfg(test)]
mod tests;

pub use blocking::{blocking, bulk};
pub use body::{Body, Scratch, Spool};
pub use clock::{Clock, SystemClock};
pub use counter::{Counter, TenantCounter};
pub use entry::{Entry, Origin, Principal};
pub use folder::Folder;
pub use id::{EntryId, Rule, Space, Tenant};
pub use local::{LabelStats, Listed, Listing, Local, LocalConfig, SpaceStats, Usage, Verified, Walk};
pub use pins::{Pin, PinError};
pub use seal::StateFile;
pub use shared::{Bucket, Collector, ReadError, Shared, SharedRecord, open_object_store};
pub use shares::Shares;
pub use store::{PutError, Reach, Store};
