//! The shared tier: an object store that a fleet's nodes read and write through. `layout` has its format.

mod bucket;
mod collect;
mod garbage;
mod inventory;
mod layout;
mod open;
mod reports;
mod tier;

pub use bucket::{Bucket, ReadError};
pub use collect::Collector;
pub use inventory::SharedRecord;
pub use open::open_object_store;
pub(crate) use reports::MAX_USES_PER_REPORT;
pub use tier::{Shared, WriteError};
