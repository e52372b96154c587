//! The index's copy in memory: what the store holds for each tenant, and whose turn it is to make room. No I/O.

use super::{
    row::IndexRow,
    shelf::{Shelf, SpaceStats},
};
use crate::{
    id::{EntryId, Rule, Tenant},
    shares::Shares,
};
use kiln_proto::Digest;
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Catalog {
    /// Until it is, it holds no entries, only their uses.
    pub is_loaded: bool,
    early_uses: HashMap<EntryId, u64>,
    pub shelves: HashMap<Tenant, Shelf>,
    /// Of all shelves.
    disk_bytes: u64,
    /// The tenants that may be over their own limits.
    grown: HashSet<Tenant>,
    /// Entries whose rows are out of date, or must go.
    unsaved: HashSet<EntryId>,
    /// With a shared store: the microseconds without a use after which that may have dropped an entry.
    pub long_idle: Option<u64>,
    /// The entries that have been used after so long.
    pub revived: HashSet<EntryId>,
}

impl Catalog {
    /// Takes in all that is on disk, and with it the uses so far.
    pub fn load(&mut self, mut loaded: Catalog) {
        for (tenant, early) in self.shelves.drain() {
            for (space, counted) in early.usage.spaces {
                let stats =
                    loaded.shelves.entry(tenant.clone()).or_default().usage.spaces.entry(space).or_default();
                *stats = SpaceStats { entries: stats.entries, record_bytes: stats.record_bytes, ..counted };
            }
        }
        let mut uses = Vec::from_iter(self.early_uses.drain());
        uses.sort_unstable_by_key(|(_, time)| *time);
        *self = Catalog { is_loaded: true, long_idle: self.long_idle, ..loaded };
        uses.iter().for_each(|(id, time)| self.touch(id, *time));
    }

    pub fn len(&self) -> usize {
        self.shelves.values().map(Shelf::len).sum()
    }

    pub fn get(&self, id: &EntryId) -> Option<&IndexRow> {
        self.shelves.get(&id.tenant)?.get(id)
    }

    /// Whether the entry is known not to be stored.
    pub fn lacks(&self, id: &EntryId) -> bool {
        self.is_loaded && self.get(id).is_none()
    }

    pub fn has_blob(&self, (tenant, hash): &(Tenant, Digest)) -> bool {
        self.shelves.get(tenant).is_some_and(|shelf| shelf.has_blob(hash))
    }

    /// Each tenant's least recently used first.
    pub fn iter(&self) -> impl Iterator<Item = (&EntryId, &IndexRow)> {
        self.shelves.values().flat_map(Shelf::iter)
    }

    pub fn stats_of(&mut self, id: &EntryId) -> &mut SpaceStats {
        self.shelves.entry(id.tenant.clone()).or_default().usage.spaces.entry(id.space).or_default()
    }

    /// While a tenant or the store has too much: the least recently used entry, of those that are not pinned, of the
    /// tenant that must make room.
    pub fn next_to_evict(&mut self, shares: &Shares) -> Option<EntryId> {
        while let Some(tenant) = self.grown.iter().next().cloned() {
            let (shelf, limit) = (self.shelves.get_mut(&tenant)?, shares.limit(&tenant));
            if let Some(id) = shelf.transient.next_to_evict(limit) {
                return Some(id);
            }
            if shelf.usage.disk_bytes > limit
                && let Some(id) = shelf.next_to_evict()
            {
                return Some(id.clone());
            }
            self.grown.remove(&tenant);
        }
        if self.disk_bytes <= shares.max_bytes {
            return None;
        }
        let (mut usage, mut oldest) = (Vec::new(), HashMap::new());
        for (tenant, shelf) in &mut self.shelves {
            usage.push((tenant, shelf.usage.disk_bytes));
            oldest.extend(shelf.next_to_evict().map(|id| (tenant, id)));
        }
        Some(oldest[shares.furthest_over(&usage, |tenant| oldest.contains_key(tenant))?].clone())
    }

    /// How many more bytes a tenant may pin.
    pub fn room_for_pins(&self, tenant: &Tenant, shares: &Shares) -> u64 {
        let pinned = |shelf: &Shelf| shelf.usage.pinned_bytes;
        let present = self.shelves.iter().filter(|(_, shelf)| shelf.len() > 0).map(|(tenant, _)| tenant);
        let own = shares.pin_room(tenant, present).saturating_sub(self.shelves.get(tenant).map_or(0, pinned));
        own.min(shares.max_bytes.saturating_sub(self.shelves.values().map(pinned).sum()))
    }

    /// Notes a use.
    pub fn touch(&mut self, id: &EntryId, now: u64) {
        if !self.is_loaded {
            self.early_uses.insert(id.clone(), now);
        } else if let Some(before) = self.shelves.get_mut(&id.tenant).and_then(|shelf| shelf.touch(id, now)) {
            // Each use of a replaceable entry asks the shared store anyway.
            let is_unchecked = matches!(id.space.rule, Rule::Reproducible | Rule::FirstWins);
            if is_unchecked && self.long_idle.is_some_and(|idle| now.saturating_sub(before) > idle) {
                self.revived.insert(id.clone());
            }
            self.mark_unsaved(id);
        }
    }

    pub fn set_shared(&mut self, id: &EntryId, shared: bool) {
        if self.shelves.get_mut(&id.tenant).is_some_and(|shelf| shelf.set_shared(id, shared)) {
            self.mark_unsaved(id);
        }
    }

    pub fn set_label(&mut self, id: &EntryId, label: String) {
        self.change(id, |shelf| shelf.set_label(id, label));
        self.mark_unsaved(id);
    }

    pub fn mark_unsaved(&mut self, id: &EntryId) {
        self.unsaved.insert(id.clone());
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_unsaved(&mut self) -> Vec<EntryId> {
        Vec::from_iter(std::mem::take(&mut self.unsaved))
    }

    /// Adds an entry at the end of its tenant's order. Gives the blobs that only the one in its place needed.
    pub fn insert(&mut self, id: &EntryId, row: IndexRow) -> Vec<Digest> {
        self.grown.insert(id.tenant.clone());
        self.change(id, |shelf| shelf.insert(id.clone(), row))
    }

    /// Forgets an entry, and gives the blobs that no other needs.
    pub fn remove(&mut self, id: &EntryId) -> Vec<Digest> {
        if self.get(id).is_none() {
            return Vec::new();
        }
        self.mark_unsaved(id);
        self.change(id, |shelf| shelf.remove(id))
    }

    fn change<T>(&mut self, id: &EntryId, change: impl FnOnce(&mut Shelf) -> T) -> T {
        let shelf = self.shelves.entry(id.tenant.clone()).or_default();
        let (before, result) = (shelf.usage.disk_bytes, change(shelf));
        self.disk_bytes = self.disk_bytes + shelf.usage.disk_bytes - before;
        result
    }
}
