//! The daemon's flags, and the file that can stand in for them.

mod caches;
pub mod file;
mod flags;
mod fleet;
mod units;

pub use flags::{Config, LogFormat};
pub use units::{seconds, tenant};
