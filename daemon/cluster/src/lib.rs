//! Making each entry once, on one machine or in a fleet. Start reading at [`Memoizer::memoize`].
//!
//! This crate knows nothing of what is made: a job's payload, a node's offer and an entry's record are bytes to it.
//! `wire` has the subjects and messages on NATS.

mod broadcast;
mod census;
mod cluster;
mod evictions;
mod fleet;
mod lease;
mod limit;
mod membership;
mod memoize;
mod nats;
mod nats_leases;
mod queue;
#[cfg(test)]
mod tests;
mod turns;
mod wire;

pub use broadcast::Responder;
pub use census::NodeClass;
pub use cluster::Cluster;
pub use fleet::{Fleet, FleetConfig};
pub use limit::{Limit, Place};
pub use membership::Offer;
pub use memoize::{Made, Memoized, Memoizer, Value};
pub use nats::NatsConfig;
pub use queue::{Finished, Job, JobEnd, JobRunner, Slot};
pub use turns::{Turn, Turns};
