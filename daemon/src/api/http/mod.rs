//! What `--http` serves: metrics, probes and the status page.
//!
//! A request only counts itself and, if it compiles, leaves a note. All that takes longer, such as finding the reason
//! for a miss, is done for whoever looks.

mod breakdown;
mod chart;
mod compiles;
mod gate;
mod page;
mod readings;
mod roster;
mod site;
mod status;

pub(super) use gate::Gate;
pub use site::Site;
