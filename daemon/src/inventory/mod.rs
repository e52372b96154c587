//! What is stored, for those who look after a cache: finding, listing, evicting and pinning entries, on one node or in
//! a whole fleet.

mod evict;
mod filter;
mod pins;
mod scan;
mod survey;

pub use evict::{evict, evict_here, evict_matching};
pub use filter::{Filter, summary};
pub use pins::{needs_of, pin, unpin};
pub use scan::{Page, PageRequest, find, page_here, unknown, walk_here};
pub use survey::Survey;
