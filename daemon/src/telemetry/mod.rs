//! What the daemon counts and tells of its requests.

mod collector;
mod counters;
pub mod metrics;
pub mod output;
pub mod timeline;
pub mod traces;

pub use counters::{Counters, NamespaceCounters, TenantCounters};
pub use metrics::Metrics;
