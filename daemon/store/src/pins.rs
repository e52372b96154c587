//! Entries that no limit removes. A pin is set in the shared store and on the node that was asked; other nodes can
//! always download the entry again.

use crate::{
    id::{EntryId, Tenant},
    remote::Away,
    shares::Shares,
    store::{Reach, Store},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::{collections::HashSet, io};

const PAGE: usize = 4096;
const AT_ONCE: usize = 16;

#[derive(Debug)]
pub enum PinError {
    /// This entry is in no tier, or cannot be kept in this node's.
    Gone(EntryId),
    /// In bytes, of the store that has too little.
    NoRoom {
        needed: u64,
        room: u64,
        is_shared: bool,
    },
    Failed(String),
}

impl From<Away> for PinError {
    fn from(away: Away) -> PinError {
        PinError::Failed(away.0)
    }
}

impl From<io::Error> for PinError {
    fn from(error: io::Error) -> PinError {
        PinError::Failed(format!("the daemon cannot use its files: {error}"))
    }
}

impl Store {
    /// Pins all of these, which are one tenant's, or none if they do not fit. `shared_shares` are the collector's.
    /// Gives their disk space.
    pub async fn pin(&self, ids: &[EntryId], shared_shares: &Shares) -> Result<u64, PinError> {
        let (Some(tenant), _alone) = (ids.first().map(|id| &id.tenant), self.pinning.lock().await) else {
            return Ok(0);
        };
        self.local.load().await?;
        let mut listed = Vec::new();
        for id in ids {
            let found = self.get(id, Reach::Shared).await.and_then(|_| self.local.listed(id));
            listed.push(found.ok_or_else(|| PinError::Gone(id.clone()))?);
        }
        let fit = |needed, room, is_shared| {
            if needed > room { Err(PinError::NoRoom { needed, room, is_shared }) } else { Ok(()) }
        };
        let needed = listed.iter().filter(|entry| !entry.pinned).map(|entry| entry.disk_bytes).sum();
        fit(needed, self.local.room_for_pins(tenant), false)?;
        if let Some(shared) = &self.shared {
            let pins = shared.pins(tenant).await?;
            let needed =
                listed.iter().filter(|entry| !pins.contains(&entry.id)).map(|entry| entry.disk_bytes).sum();
            let room = shared_shares.pin_room(tenant, shared.tenants().await?.iter());
            fit(needed, room.saturating_sub(shared.pinned_bytes(pins).await?), true)?;
            let pin = |(id, bytes): (EntryId, u64)| async move {
                // The pin first, so that no collection falls between the two.
                shared.pin(&id, Some(bytes)).await?;
                self.ensure_shared(&id).await;
                Ok::<_, Away>(())
            };
            let sized = Vec::from_iter(listed.iter().map(|entry| (entry.id.clone(), entry.disk_bytes)));
            stream::iter(sized).map(Ok).try_for_each_concurrent(AT_ONCE, pin).await?;
        }
        for id in ids {
            // A write may have pushed it out since it was counted.
            if !(self.local.pin(id, true).await?
                || self.get(id, Reach::Shared).await.is_some() && self.local.pin(id, true).await?)
            {
                return Err(PinError::Gone(id.clone()));
            }
        }
        Ok(listed.iter().map(|entry| entry.disk_bytes).sum())
    }

    /// In the shared store and here.
    pub async fn unpin(&self, id: &EntryId) -> Result<(), PinError> {
        if let Some(shared) = self.shared_for(id) {
            shared.pin(id, None).await?;
        }
        Ok(self.unpin_local(id).await?)
    }

    pub async fn unpin_local(&self, id: &EntryId) -> io::Result<()> {
        self.local.load().await?;
        if self.local.listed(id).is_some_and(|entry| entry.pinned) {
            self.local.pin(id, false).await?;
        }
        Ok(())
    }

    /// False, too, where that cannot be found out.
    pub async fn is_pinned(&self, id: &EntryId) -> bool {
        match self.shared_for(id) {
            _ if self.local.load().await.is_ok()
                && self.local.listed(id).is_some_and(|entry| entry.pinned) =>
            {
                true
            }
            Some(shared) => shared.is_pinned(id).await.unwrap_or(false),
            None => false,
        }
    }

    /// All of a tenant's, in either store.
    pub async fn pins(&self, tenant: &Tenant) -> Result<HashSet<EntryId>, PinError> {
        let (mut pins, mut last) = (HashSet::new(), None);
        while let page @ [.., end] = &self.local.page(Some(tenant), last.as_ref(), PAGE).await?[..] {
            pins.extend(page.iter().filter(|entry| entry.pinned).map(|entry| entry.id.clone()));
            last = Some(end.id.clone());
        }
        if let Some(shared) = &self.shared {
            pins.extend(shared.pins(tenant).await?);
        }
        Ok(pins)
    }
}
