//! Asking other nodes to compile. `crate::runner` is the other side.

mod choice;
mod delegate;
mod wire;

pub use delegate::Delegator;
pub use wire::{CompileJob, CompileOffer, StoredReport, input_key, toolset_of};
