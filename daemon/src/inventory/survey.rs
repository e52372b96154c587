//! Going through a whole fleet's entries, each once, in little memory.
//!
//! Nodes give theirs in the order of their ids. The shared store lists in no order, but keeps a tenant's keys in a
//! folder for each first byte. So the two are merged one such *part* at a time, and memory goes with a 256th of a
//! tenant's entries.

use super::{
    filter::{Filter, summary},
    scan::{Page, PageRequest},
};
use crate::{node::Node, spaces};
use kiln_proto::{Failure, Fault, v1};
use kiln_store::{EntryId, Shared, SharedRecord, Space, Tenant, remote::Away};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    sync::Arc,
};

type Part = (Tenant, u8);

pub struct Survey {
    node: Arc<Node>,
    filter: Filter,
    /// Those to look for in the shared store.
    spaces: &'static [Space],
    /// What nodes have given and is yet to be passed on, and how far they have all got. `None` once all have ended.
    from_nodes: BTreeMap<EntryId, v1::Entry>,
    nodes_through: Option<Vec<u8>>,
    /// The shared store's tenants that are yet to be begun, and the parts and pins of the one in hand.
    tenants: BTreeSet<Tenant>,
    parts: VecDeque<Part>,
    pins: HashSet<EntryId>,
    pub unreached: BTreeSet<String>,
}

/// What one part has that matches.
#[derive(Default)]
pub struct Found {
    pub entries: Vec<v1::Entry>,
    /// Also of spaces that users do not see.
    pub in_shared: Vec<EntryId>,
}

/// Not `unavailable`: a client would try again and again.
fn failed(Away(why): Away) -> Failure {
    Failure::new(Fault::Service, why)
}

fn part_of(id: &EntryId) -> Part {
    (id.tenant.clone(), id.key.as_bytes()[0])
}

fn merge(entries: &mut BTreeMap<EntryId, v1::Entry>, id: EntryId, mut entry: v1::Entry) {
    if let Some(other) = entries.remove(&id) {
        let (last_used, pinned) = (entry.last_used.max(other.last_used), entry.pinned || other.pinned);
        entry = v1::Entry { last_used, pinned, ..if other.made > entry.made { other } else { entry } };
    }
    entries.insert(id, entry);
}

impl Survey {
    pub async fn begin(node: Arc<Node>, filter: Filter, spaces: &'static [Space]) -> Result<Survey, Failure> {
        let tenants = match (&node.store().shared, &filter.tenant) {
            (None, _) => BTreeSet::new(),
            (Some(_), Some(tenant)) => [tenant.clone()].into(),
            (Some(shared), None) => shared.tenants().await.map_err(failed)?,
        };
        let (from_nodes, parts, pins, unreached) = Default::default();
        Ok(Survey {
            node,
            filter,
            spaces,
            from_nodes,
            nodes_through: Some(Vec::new()),
            tenants,
            parts,
            pins,
            unreached,
        })
    }

    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Found>, Failure> {
        let shared = self.node.store().shared.clone();
        while let Some(shared) = shared.as_ref().filter(|_| self.parts.is_empty())
            && let Some(tenant) = self.tenants.pop_first()
        {
            let bytes = shared.first_bytes(&tenant, self.spaces).await.map_err(failed)?;
            self.pins = shared.pinned(&tenant).await.map_err(failed)?;
            self.parts.extend(bytes.into_iter().map(|byte| (tenant.clone(), byte)));
        }
        while self.from_nodes.is_empty() && self.nodes_through.is_some() {
            self.ask_nodes().await?;
        }
        let next_here = self.from_nodes.keys().next().map(part_of);
        let Some(part) = next_here.into_iter().chain(self.parts.front().cloned()).min() else {
            return Ok(None);
        };
        while self
            .nodes_through
            .as_deref()
            .and_then(EntryId::from_bytes)
            .is_some_and(|id| part_of(&id) <= part)
        {
            self.ask_nodes().await?;
        }
        let (mut entries, mut in_shared) = (BTreeMap::new(), Vec::new());
        while let Some(first) = self.from_nodes.first_entry().filter(|first| part_of(first.key()) == part) {
            entries.extend([first.remove_entry()]);
        }
        if let Some(shared) = shared.filter(|_| self.parts.pop_front_if(|next| *next == part).is_some()) {
            for (id, entry) in self.read_shared(&shared, &part).await? {
                entry.into_iter().for_each(|entry| merge(&mut entries, id.clone(), entry));
                in_shared.push(id);
            }
        }
        Ok(Some(Found { entries: entries.into_values().collect(), in_shared }))
    }

    async fn read_shared(
        &self,
        shared: &Shared,
        (tenant, byte): &Part,
    ) -> Result<Vec<(EntryId, Option<v1::Entry>)>, Failure> {
        let keep = |SharedRecord { id, record, origin }| {
            let matches = self.filter.matches(&id, &record, &origin);
            matches.then(|| (id.clone(), summary(&id, &record, origin, 0, self.pins.contains(&id))))
        };
        shared.records((tenant, *byte), self.spaces, keep).await.map_err(failed)
    }

    /// All are asked from the same id on. What lies beyond the shortest page is asked for again.
    async fn ask_nodes(&mut self) -> Result<(), Failure> {
        let request = PageRequest {
            filter: self.filter.wire.clone(),
            after: self.nodes_through.take().unwrap_or_default(),
        };
        let (pages, silent) = self.node.pages(request, &self.unreached).await.map_err(failed)?;
        self.unreached.extend(silent);
        let through = pages.iter().filter_map(|page| EntryId::from_bytes(&page.through)).min();
        for entry in pages.into_iter().flat_map(|Page { entries, .. }| entries) {
            let id = Tenant::named(&entry.tenant)
                .zip(entry.key.parse().ok())
                .map(|(tenant, key)| spaces::id_of(&tenant, key));
            if let Some(id) = id.filter(|id| through.as_ref().is_none_or(|through| id <= through)) {
                merge(&mut self.from_nodes, id, entry);
            }
        }
        self.nodes_through = through.map(|id| id.to_bytes());
        Ok(())
    }
}
