//! Programs: functions on tensors, or host code that launches kernels, as one file that a loader can call.
//!
//! ```text
//! import      each function to a graph, with a formula for each tensor       expr, graph
//! fuse        decides which tensors get a buffer
//! dispatch    a kernel for each of those, in the kernel ABI                  code
//! host        the code that allocates and launches
//! ```
//!
//! [`cut`] does all that, and makes a unit of each kernel and of the host's code. [`unit`] lowers one with the ordinary
//! back ends, and [`link`] joins them with the constants.

mod code;
pub mod constant;
mod cut;
mod dispatch;
mod entry;
mod expr;
mod fuse;
mod graph;
mod host;
mod import;
mod link;
pub mod unit;

pub use cut::cut;
pub use link::link;

use kiln_proto::Digest;
use std::collections::BTreeMap;

/// On a module that came from a front end.
pub const IMPORTED: &str = "kiln.imported";

/// On a function whose type has lost the signs of its integers: the type with them.
pub const SIGNATURE: &str = "kiln.signature";

/// Why a call may fail. A message's number is a hash of it, so a kernel that holds one is the same in every program.
#[derive(Default)]
pub struct Messages(BTreeMap<u32, String>);

impl Messages {
    /// From 1 up to 2^31.
    fn number(&mut self, text: &str) -> u32 {
        let number = u32::from_le_bytes(Digest::of(text.as_bytes()).as_bytes().as_chunks().0[0]) >> 1 | 1;
        self.0.entry(number).or_insert_with(|| text.into());
        number
    }
}
