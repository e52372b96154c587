//! Memoizing and leases in one process, on a clock that moves only when all wait for it.

mod flights;
mod leases;
mod shares;
mod support;
