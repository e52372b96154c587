//! The work queue. A job is tried until one node has done it, and one that runs twice must give the same result.

mod lanes;
mod pull;
mod submit;

pub use lanes::Lane;
#[cfg(test)]
pub use lanes::{CallsHeard, CallsMade};
pub use pull::{JobRunner, Puller, Slot};
pub use submit::{Finished, Job, JobEnd, Submitter};
