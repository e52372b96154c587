//! Other tools' caches, whatever protocol they speak: values under keys of a client's own, and blobs under their
//! hashes. Start reading at [`Cache`].

mod actions;
mod blobs;
mod cache;
mod item;
mod tools;
mod turns;
mod upload;

pub use actions::{directories, is_well_formed};
pub use blobs::Hash;
pub use cache::{Cache, Caches, Terms, Writer};
pub use item::{BLOBS, Item, Record, VALUES};
pub use tools::Tool;
pub use turns::{Asker, Connection};
