//! Going through all of the local tier's entries.

use super::{blocking::BlockingTier, row::IndexRow, shelf::Position, tier::Local};
use crate::{
    id::{EntryId, Space, Tenant},
    pins::Pin,
};
use kiln_proto::Key;
use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
};
use tokio::sync::{Semaphore, SemaphorePermit};

/// How many entries all listings in progress may hold together, and how many may run however long they are.
const MAX_LISTED: u32 = 1 << 20;
const MIN_LISTINGS: usize = 8;

static LISTED: Semaphore = Semaphore::const_new(MAX_LISTED as usize);

/// Entries with the microsecond of their last use, the least recently used first.
pub struct Listing {
    pub entries: Vec<(EntryId, u64)>,
    _share: SemaphorePermit<'static>,
}

/// One tenant's entries, the most recently used first, in little memory however many there are. One that is used
/// meanwhile may come early.
pub struct Walk {
    tier: Arc<BlockingTier>,
    tenant: Tenant,
    since: u64,
    position: Arc<Mutex<Position>>,
}

pub struct Listed {
    pub id: EntryId,
    /// Microseconds since 1970.
    pub last_used: u64,
    pub disk_bytes: u64,
    pub pin: Option<Pin>,
}

impl Walk {
    /// Empty at the end.
    pub fn next_page(&self, most: usize) -> Vec<Listed> {
        let state = self.tier.state();
        let (shelf, mut position) = (&state.catalog.shelves[&self.tenant], self.position.lock().unwrap());
        let rows = std::iter::from_fn(|| shelf.step(&mut position, self.since)).take(most);
        rows.map(Listed::of).collect()
    }
}

impl Listed {
    fn of((id, row): (&EntryId, &IndexRow)) -> Listed {
        Listed {
            id: id.clone(),
            last_used: row.last_used,
            disk_bytes: row.disk_bytes(),
            pin: row.pinned.then(|| Pin::new(row.is_needed)),
        }
    }
}

impl Local {
    /// Through the entries that have been used `since` that microsecond.
    pub async fn walk(&self, tenant: &Tenant, since: u64) -> io::Result<Walk> {
        self.load().await?;
        let position = self.tier.state().catalog.shelves.entry(tenant.clone()).or_default().begin_walk();
        Ok(Walk { tier: self.tier.clone(), tenant: tenant.clone(), since, position })
    }

    /// The next entries in the order of their ids: one tenant's, or all tenants'. Empty at the end.
    pub async fn page(
        &self,
        tenant: Option<&Tenant>,
        after: Option<&EntryId>,
        most: usize,
    ) -> io::Result<Vec<Listed>> {
        self.load().await?;
        let state = self.tier.state();
        let shelves =
            state.catalog.shelves.iter().filter(|(owner, _)| tenant.is_none_or(|tenant| tenant == *owner));
        let rows = BTreeMap::from_iter(shelves).into_values().flat_map(|shelf| shelf.after(after));
        Ok(rows.take(most).map(Listed::of).collect())
    }

    /// `None`, too, until the catalog is loaded.
    pub fn listed(&self, id: &EntryId) -> Option<Listed> {
        self.tier.state().catalog.get(id).map(|row| Listed::of((id, row)))
    }

    /// Those that have entries here.
    pub fn tenants(&self) -> Vec<Tenant> {
        let state = self.tier.state();
        state
            .catalog
            .shelves
            .iter()
            .filter(|(_, shelf)| shelf.len() > 0)
            .map(|(tenant, _)| tenant.clone())
            .collect()
    }

    /// The entries that are `wanted`. It fails with `WouldBlock` while other listings hold too much.
    pub async fn list(&self, wanted: impl Fn(&EntryId) -> bool) -> io::Result<Listing> {
        self.load().await?;
        let mut entries = {
            let state = self.tier.state();
            Vec::from_iter(
                state
                    .catalog
                    .iter()
                    .filter(|(id, _)| wanted(id))
                    .map(|(id, usage)| (id.clone(), usage.last_used)),
            )
        };
        let share = LISTED.try_acquire_many(entries.len().min(MAX_LISTED as usize / MIN_LISTINGS) as u32);
        let busy = |_| io::Error::new(io::ErrorKind::WouldBlock, "too many calls are listing the store");
        let _share = share.map_err(busy)?;
        entries.sort_by_key(|(_, last_used)| *last_used);
        Ok(Listing { entries, _share })
    }

    /// Up to two keys in these spaces that start with these lower-case hexadecimal digits.
    pub(crate) async fn keys_with_prefix(&self, tenant: &Tenant, spaces: &[Space], prefix: &str) -> Vec<Key> {
        let bound = |digit: &str| format!("{prefix}{}", digit.repeat(64 - prefix.len())).parse::<Key>();
        let (Ok(first), Ok(last), Ok(())) = (bound("0"), bound("f"), self.load().await) else {
            return Vec::new();
        };
        let state = self.tier.state();
        let start = EntryId::before(tenant, first);
        let ids = state
            .catalog
            .shelves
            .get(tenant)
            .into_iter()
            .flat_map(|shelf| shelf.after(Some(&start)))
            .map(|(id, _)| id);
        ids.take_while(|id| id.key <= last)
            .filter(|id| spaces.contains(&id.space))
            .map(|id| id.key)
            .take(2)
            .collect()
    }
}
