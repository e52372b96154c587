//! Entries that no limit removes, and no write replaces.
//!
//! A pin is set in the shared store and on the node that was asked; other nodes can always download the entry again.
//! Where there is a shared store, it has the last word on what is pinned.

use crate::{
    id::{EntryId, Tenant},
    remote::Away,
    shares::Shares,
    store::{Reach, Store},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_proto::Key;
use std::{collections::HashMap, io};

const PAGE: usize = 4096;
const AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    /// Someone has asked for it.
    Asked,
    /// Such an entry needs this one.
    Needed,
}

impl Pin {
    pub(crate) fn new(is_needed: bool) -> Pin {
        if is_needed { Pin::Needed } else { Pin::Asked }
    }
}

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
    /// To be held from reading a tenant's pins until they have been changed.
    pub async fn lock_pins(&self, tenant: &Tenant) -> impl Send + use<> {
        self.locks.lock(&EntryId::before(tenant, Key::from_bytes([0; 32]))).await
    }

    /// Pins an entry and those that it `needs`, or none if they do not fit. `shared_shares` are the collector's. Gives
    /// their disk space.
    pub async fn pin(
        &self,
        id: &EntryId,
        needs: &[EntryId],
        shared_shares: &Shares,
    ) -> Result<u64, PinError> {
        let (tenant, _alone) = (&id.tenant, self.lock_pins(&id.tenant).await);
        self.local.load().await?;
        let mut listed = Vec::new();
        for id in [id].into_iter().chain(needs) {
            let found = self.get(id, Reach::Shared).await.and_then(|_| self.local.listed(id));
            listed.push(found.ok_or_else(|| PinError::Gone(id.clone()))?);
        }
        let fit = |needed, room, is_shared| {
            if needed > room { Err(PinError::NoRoom { needed, room, is_shared }) } else { Ok(()) }
        };
        let needed = listed.iter().filter(|entry| entry.pin.is_none()).map(|entry| entry.disk_bytes).sum();
        fit(needed, self.local.room_for_pins(tenant), false)?;
        let kind = |other: &EntryId, held: Option<Pin>| {
            if other == id { Pin::Asked } else { held.unwrap_or(Pin::Needed) }
        };
        if let Some(shared) = &self.shared {
            let pins = shared.pins(tenant).await?;
            let needed = listed
                .iter()
                .filter(|entry| !pins.contains_key(&entry.id))
                .map(|entry| entry.disk_bytes)
                .sum();
            let room = shared_shares.pin_room(tenant, shared.tenants().await?.iter());
            fit(needed, room.saturating_sub(pins.values().map(|(_, bytes)| bytes).sum()), true)?;
            let pin = |(id, pin): (EntryId, (Pin, u64))| async move {
                // The pin first, so that no collection falls between the two.
                shared.pin(&id, Some(pin)).await?;
                self.ensure_shared(&id).await;
                Ok::<_, Away>(())
            };
            let held = |id| pins.get(id).map(|(pin, _)| *pin);
            let all = Vec::from_iter(
                listed.iter().map(|it| (it.id.clone(), (kind(&it.id, held(&it.id)), it.disk_bytes))),
            );
            stream::iter(all).map(Ok).try_for_each_concurrent(AT_ONCE, pin).await?;
        }
        for entry in &listed {
            let pin = async || self.local.pin(&entry.id, Some(kind(&entry.id, entry.pin))).await;
            // A write may have pushed it out since it was counted.
            if !(pin().await? || self.get(&entry.id, Reach::Shared).await.is_some() && pin().await?) {
                return Err(PinError::Gone(entry.id.clone()));
            }
        }
        Ok(listed.iter().map(|entry| entry.disk_bytes).sum())
    }

    /// Takes a pin away, in the shared store and here; or with `is_needed`, only the asking for it.
    pub async fn unpin(&self, id: &EntryId, is_needed: bool) -> Result<(), PinError> {
        let pin = is_needed.then_some(Pin::Needed);
        if let Some(shared) = &self.shared {
            let bytes = if is_needed {
                shared.pins(&id.tenant).await?.get(id).map_or(0, |(_, bytes)| *bytes)
            } else {
                0
            };
            shared.pin(id, pin.map(|pin| (pin, bytes))).await?;
        }
        self.local.load().await?;
        if self.local.listed(id).is_some_and(|entry| entry.pin.is_some()) {
            self.local.pin(id, pin).await?;
        }
        Ok(())
    }

    /// False, too, where that cannot be found out.
    pub async fn is_pinned(&self, id: &EntryId) -> bool {
        let here = async || {
            self.local.load().await.is_ok() && self.local.listed(id).is_some_and(|entry| entry.pin.is_some())
        };
        match self.shared_for(id) {
            Some(shared) if let Ok(is_pinned) = shared.is_pinned(id).await => is_pinned,
            _ => here().await,
        }
    }

    /// All of a tenant's.
    pub async fn pins(&self, tenant: &Tenant) -> Result<HashMap<EntryId, Pin>, PinError> {
        match &self.shared {
            Some(shared) => {
                Ok(shared.pins(tenant).await?.into_iter().map(|(id, (pin, _))| (id, pin)).collect())
            }
            None => Ok(self.local_pins(tenant).await?),
        }
    }

    async fn local_pins(&self, tenant: &Tenant) -> io::Result<HashMap<EntryId, Pin>> {
        let (mut pins, mut last) = (HashMap::new(), None);
        while let page @ [.., end] = &self.local.page(Some(tenant), last.as_ref(), PAGE).await?[..] {
            pins.extend(page.iter().filter_map(|entry| Some((entry.id.clone(), entry.pin?))));
            last = Some(end.id.clone());
        }
        Ok(pins)
    }

    /// Takes away the pins here that the shared store no longer has, of one tenant or of all. An entry that has yet to
    /// be uploaded takes its pin along then.
    pub async fn follow_shared_pins(&self, only: Option<&Tenant>) -> Result<(), PinError> {
        let Some(shared) = &self.shared else { return Ok(()) };
        self.local.load().await?;
        let usage = self.local.stats_by_tenant(|tenant| only.is_none_or(|only| only == tenant));
        for (tenant, _) in usage.into_iter().filter(|(_, usage)| usage.pinned_bytes > 0) {
            let _alone = self.lock_pins(&tenant).await;
            let mut here = Vec::from_iter(self.local_pins(&tenant).await?.into_keys());
            here.retain(|id| self.local.is_shared(id) == Some(true));
            let there = shared.pinned(&tenant).await?;
            for id in here.iter().filter(|id| !there.contains(id)) {
                self.local.pin(id, None).await?;
            }
        }
        Ok(())
    }
}
