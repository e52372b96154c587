//! The entries of [`Rule::Transient`] spaces, as a part of a shelf with an order of use and a limit of its own.

use super::row::IndexRow;
use crate::id::{EntryId, Rule};
use hashlink::LinkedHashMap;

/// A tenant's take at most this part of its limit together.
pub const SHARE_DIVISOR: u64 = 8;

#[derive(Default)]
pub struct Transient {
    /// The least recently used first, with the disk space that each would take if it shared no blob.
    entries: LinkedHashMap<EntryId, u64>,
    disk_bytes: u64,
}

impl Transient {
    /// Like the other methods, it ignores an entry of another rule.
    pub fn insert(&mut self, id: &EntryId, usage: &IndexRow) {
        if id.space.rule == Rule::Transient && !usage.pinned {
            self.disk_bytes += usage.disk_bytes();
            self.disk_bytes -= self.entries.insert(id.clone(), usage.disk_bytes()).unwrap_or(0);
        }
    }

    pub fn touch(&mut self, id: &EntryId) {
        if id.space.rule == Rule::Transient {
            self.entries.to_back(id);
        }
    }

    pub fn remove(&mut self, id: &EntryId) {
        self.disk_bytes -= self.entries.remove(id).unwrap_or(0);
    }

    /// The least recently used, while they take more than their part of `max_bytes`.
    pub fn next_to_evict(&self, max_bytes: u64) -> Option<EntryId> {
        let (id, _) = self.entries.front().filter(|_| self.disk_bytes > max_bytes / SHARE_DIVISOR)?;
        Some(id.clone())
    }
}
