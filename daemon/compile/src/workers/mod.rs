//! The pool of workers.

mod claim;
mod confinement;
mod limits;
mod pool;
mod process;

pub(crate) use claim::Claim;
pub use limits::Limits;
pub(crate) use pool::doing;
pub use pool::{Done, Pool};
pub use process::MAX_RESULT_BYTES;
pub(crate) use process::Part;
