//! The store in one process, with a clock that a test sets, and a disk and an object store that fail when told to.

mod bundles;
mod damage;
mod faulty_disk;
mod faulty_objects;
mod io_faults;
mod local;
mod migration;
mod shared;
mod support;
mod tenants;
mod transient;
