//! One tenant's part of the catalog: its entries in their order of use, and the space that they take. No I/O.

use super::{
    row::{IndexRow, in_blocks},
    transient::Transient,
};
use crate::id::{EntryId, Rule, Space};
use kiln_proto::Digest;
use std::{
    collections::{BTreeMap, HashMap, hash_map},
    ops::Bound,
    sync::{Arc, Mutex, Weak},
};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct SpaceStats {
    pub entries: u64,
    pub record_bytes: u64,
    /// Since the daemon started: entries that were removed to make room, and reads from each tier.
    pub evictions: u64,
    pub memory_reads: u64,
    pub disk_reads: u64,
    pub shared_reads: u64,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct LabelStats {
    pub entries: u64,
    /// Of each entry as if it shared no blob.
    pub disk_bytes: u64,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Usage {
    pub spaces: HashMap<Space, SpaceStats>,
    pub labels: HashMap<String, LabelStats>,
    /// Of blobs in files, as stored, but for those that only transient entries name.
    pub blob_bytes: u64,
    pub disk_bytes: u64,
    /// Of each pinned entry as if it shared no blob.
    pub pinned_bytes: u64,
    /// Entries that no shared store has been sent.
    pub unshared: u64,
}

struct BlobUse {
    /// How many entries name it, and how many of those are not transient.
    users: u32,
    lasting_users: u32,
    bytes: u64,
}

/// How far a walk from the most recently used entry has got.
pub struct Position {
    /// What was last used before this is yet to be seen.
    before: u64,
    /// So are these, which a use has moved past it.
    overtaken: Vec<EntryId>,
}

#[derive(Default)]
pub struct Shelf {
    rows: BTreeMap<EntryId, IndexRow>,
    /// By [`IndexRow::last_used`], which no two share.
    order: BTreeMap<u64, EntryId>,
    /// All that was last used before this is pinned, so an eviction need not pass it again.
    pinned_before: u64,
    pub transient: Transient,
    blobs: HashMap<Digest, BlobUse>,
    walks: Vec<Weak<Mutex<Position>>>,
    pub usage: Usage,
}

impl Shelf {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn get(&self, id: &EntryId) -> Option<&IndexRow> {
        self.rows.get(id)
    }

    pub fn has_blob(&self, hash: &Digest) -> bool {
        self.blobs.contains_key(hash)
    }

    /// The least recently used first.
    pub fn iter(&self) -> impl Iterator<Item = (&EntryId, &IndexRow)> {
        self.order.values().map(|id| (id, &self.rows[id]))
    }

    fn latest_use(&self) -> u64 {
        self.order.last_key_value().map_or(0, |(time, _)| *time)
    }

    /// The least recently used entry that is not pinned.
    pub fn next_to_evict(&mut self) -> Option<&EntryId> {
        for (&time, id) in self.order.range(self.pinned_before..) {
            if !self.rows[id].pinned {
                return Some(id);
            }
            self.pinned_before = time + 1;
        }
        None
    }

    /// The time is made to increase, so that the order of use survives a clock that is set back.
    fn next_use(&self, now: u64) -> u64 {
        now.max(self.latest_use() + 1).max(self.pinned_before)
    }

    /// Notes a use, and gives the one before it.
    pub fn touch(&mut self, id: &EntryId, now: u64) -> Option<u64> {
        let now = self.next_use(now);
        let before = std::mem::replace(&mut self.rows.get_mut(id)?.last_used, now);
        self.tell_walks(id, before);
        self.transient.touch(id);
        let id = self.order.remove(&before)?;
        self.order.insert(now, id);
        Some(before)
    }

    fn tell_walks(&mut self, moved: &EntryId, from: u64) {
        self.walks.retain(|walk| {
            let Some(walk) = walk.upgrade() else { return false };
            let mut position = walk.lock().unwrap();
            if from < position.before {
                position.overtaken.push(moved.clone());
            }
            true
        });
    }

    pub fn begin_walk(&mut self) -> Arc<Mutex<Position>> {
        let position = Arc::new(Mutex::new(Position { before: self.next_use(0), overtaken: Vec::new() }));
        self.walks.retain(|walk| walk.strong_count() > 0);
        self.walks.push(Arc::downgrade(&position));
        position
    }

    /// A walk sees each entry once that was there at its start and still is, unless that was last used before `since`.
    pub fn step(&self, position: &mut Position, since: u64) -> Option<(&EntryId, &IndexRow)> {
        while let Some(id) = position.overtaken.pop() {
            if let Some(found) = self.rows.get_key_value(&id) {
                return Some(found);
            }
        }
        let (&time, id) =
            self.order.range(..position.before).next_back().filter(|(time, _)| **time >= since)?;
        position.before = time;
        self.rows.get_key_value(id)
    }

    /// In the order of their ids.
    pub fn after(&self, id: Option<&EntryId>) -> impl Iterator<Item = (&EntryId, &IndexRow)> {
        self.rows.range((id.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }

    /// Says whether that changes anything.
    pub fn set_shared(&mut self, id: &EntryId, shared: bool) -> bool {
        let Some(row) = self.rows.get_mut(id).filter(|row| row.shared != shared) else { return false };
        row.shared = shared;
        self.usage.unshared = if shared { self.usage.unshared - 1 } else { self.usage.unshared + 1 };
        true
    }

    pub fn set_label(&mut self, id: &EntryId, label: String) {
        if let Some(row) = self.rows.get_mut(id) {
            self.usage.count(id, row, u64::wrapping_sub);
            row.label = label;
            self.usage.count(id, row, u64::wrapping_add);
        }
    }

    /// Adds an entry at the end of the order. Gives the blobs that only the one in its place needed.
    pub fn insert(&mut self, id: EntryId, mut row: IndexRow) -> Vec<Digest> {
        let is_lasting = id.space.rule != Rule::Transient;
        // No shared store is owed a transient entry.
        row.shared |= !is_lasting;
        row.last_used = self.next_use(row.last_used);
        for (hash, bytes) in row.blobs() {
            let blob = self.blobs.entry(hash).or_insert_with(|| {
                self.usage.disk_bytes += in_blocks(bytes);
                BlobUse { users: 0, lasting_users: 0, bytes }
            });
            if is_lasting && blob.lasting_users == 0 {
                self.usage.blob_bytes += blob.bytes;
            }
            blob.users += 1;
            blob.lasting_users += u32::from(is_lasting);
        }
        if let Some(used) = self.rows.get(&id).map(|old| old.last_used) {
            self.tell_walks(&id, used);
        }
        let unused = self.remove(&id);
        self.usage.count(&id, &row, u64::wrapping_add);
        self.transient.insert(&id, &row);
        self.order.insert(row.last_used, id.clone());
        self.rows.insert(id, row);
        unused
    }

    /// Forgets an entry, and gives the blobs that no other needs.
    pub fn remove(&mut self, id: &EntryId) -> Vec<Digest> {
        let Some(row) = self.rows.remove(id) else { return Vec::new() };
        self.order.remove(&row.last_used);
        self.transient.remove(id);
        self.usage.count(id, &row, u64::wrapping_sub);
        row.blobs().map(|(hash, _)| hash).filter(|hash| self.release(id, *hash)).collect()
    }

    /// Says whether that was the blob's last user.
    fn release(&mut self, user: &EntryId, hash: Digest) -> bool {
        let hash_map::Entry::Occupied(mut found) = self.blobs.entry(hash) else { return false };
        let (blob, is_lasting) = (found.get_mut(), user.space.rule != Rule::Transient);
        blob.users -= 1;
        blob.lasting_users -= u32::from(is_lasting);
        if is_lasting && blob.lasting_users == 0 {
            self.usage.blob_bytes -= blob.bytes;
        }
        if blob.users > 0 {
            return false;
        }
        self.usage.disk_bytes -= in_blocks(found.remove().bytes);
        true
    }
}

impl Usage {
    /// Adds or takes away all of an entry but its blobs, which others may share.
    fn count(&mut self, id: &EntryId, row: &IndexRow, change: fn(u64, u64) -> u64) {
        let apply = |total: &mut u64, amount| *total = change(*total, amount);
        apply(&mut self.disk_bytes, row.record_disk_bytes());
        apply(&mut self.pinned_bytes, if row.pinned { row.disk_bytes() } else { 0 });
        apply(&mut self.unshared, (!row.shared).into());
        let space = self.spaces.entry(id.space).or_default();
        apply(&mut space.entries, 1);
        apply(&mut space.record_bytes, row.record_bytes);
        if !row.label.is_empty() {
            let label = self.labels.entry(row.label.clone()).or_default();
            apply(&mut label.entries, 1);
            apply(&mut label.disk_bytes, row.disk_bytes());
            if label.entries == 0 {
                self.labels.remove(&row.label);
            }
        }
    }

    /// Adds another tenant's, but for its labels.
    pub fn add(&mut self, other: &Usage) {
        self.blob_bytes += other.blob_bytes;
        self.disk_bytes += other.disk_bytes;
        self.pinned_bytes += other.pinned_bytes;
        self.unshared += other.unshared;
        for (space, theirs) in &other.spaces {
            let ours = self.spaces.entry(*space).or_default();
            ours.entries += theirs.entries;
            ours.record_bytes += theirs.record_bytes;
            ours.evictions += theirs.evictions;
            ours.memory_reads += theirs.memory_reads;
            ours.disk_reads += theirs.disk_reads;
            ours.shared_reads += theirs.shared_reads;
        }
    }
}
