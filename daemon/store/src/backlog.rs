//! Uploading what the local tier has and the shared store lacks.

use crate::{
    entry::Entry,
    id::EntryId,
    local::Listed,
    remote::Away,
    shared::{Shared, WriteError},
    store::Store,
};
use futures_util::{StreamExt, stream};
use std::{convert::Infallible, time::Duration};
use tokio::time::sleep;

/// Few, so that catching up leaves the store's connections to requests.
const BACKLOG_UPLOADS: usize = 4;
const FIRST_BACKLOG_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_BACKLOG_PAUSE: Duration = Duration::from_secs(60);

impl Store {
    /// Sends this node's copy of an entry to a shared store that may have lost it. Says whether there is such a copy.
    pub async fn upload_again(&self, id: &EntryId) -> bool {
        let _lock = self.locks.lock(id).await;
        let Ok(Some(entry)) = self.local.get(id).await else { return false };
        if let Some(shared) = self.shared_for(id)
            && self.upload(shared, id, &entry).await.is_err()
        {
            let _ = self.local.load().await;
            self.local.set_shared(id, false);
            self.backlog.notify_one();
        }
        true
    }

    /// The same, if the shared store says that it lacks the entry.
    pub async fn ensure_shared(&self, id: &EntryId) {
        if let Some(shared) = self.shared_for(id)
            && let Ok(false) = shared.has(id).await
        {
            self.upload_again(id).await;
        }
    }

    /// For an entry that the local tier has.
    async fn upload(&self, shared: &Shared, id: &EntryId, entry: &Entry) -> Result<(), Away> {
        // It was pinned before this machine became a node.
        if let Some(Listed { pin: Some(pin), disk_bytes, .. }) = self.local.listed(id)
            && !shared.is_pinned(id).await?
        {
            shared.pin(id, Some((pin, disk_bytes))).await?;
        }
        match shared.write(id, entry).await {
            Ok(()) => self.local.set_shared(id, true),
            // It was written while the shared store was away.
            Err(WriteError::Superseded(first)) => drop(self.adopt(id, first).await),
            // It stays this node's alone.
            Err(WriteError::NoConditionalPuts) => {}
            Err(WriteError::Failed(away)) => return Err(away),
        }
        Ok(())
    }

    /// Uploads what the shared store has missed, now and after each later failure. The local tier remembers what has
    /// not been sent, so the backlog outlasts a restart and needs no limit of its own.
    pub async fn send_backlog(&self) -> Infallible {
        let Some(shared) = &self.shared else { return std::future::pending().await };
        let mut pause = FIRST_BACKLOG_PAUSE;
        loop {
            shared.bucket.remote.until_up().await;
            match self.send_unshared(shared).await {
                Ok(()) => {
                    pause = FIRST_BACKLOG_PAUSE;
                    self.backlog.notified().await;
                }
                Err(Away(reason)) => {
                    tracing::warn!(?reason, "cannot upload what the shared store has missed");
                    sleep(pause).await;
                    pause = LONGEST_BACKLOG_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// One entry that cannot be sent keeps back no other.
    async fn send_unshared(&self, shared: &Shared) -> Result<(), Away> {
        self.local.load().await.map_err(|error| Away::new(error.to_string()))?;
        let send = |id: EntryId| async move {
            shared.bucket.remote.ready().await?;
            let mut latest = self.locks.lock(&id).await;
            let entry = self.local.peek(&id).await.map_err(|error| Away::new(error.to_string()))?;
            let Some(entry) = entry.filter(|_| self.local.is_shared(&id) == Some(false)) else {
                return Ok(());
            };
            *latest = None;
            if !shared.is_obsolete(&id, entry.origin.made).await? {
                self.upload(shared, &id, &entry).await?;
                // An upload takes a while.
                if !shared.is_evicted(&id, entry.origin.made).await? {
                    return Ok(());
                }
                shared.remove(&id).await?;
            }
            self.local.remove(&id).await.map(drop).map_err(|error| Away::new(error.to_string()))
        };
        let results = stream::iter(self.local.unshared()).map(send).buffer_unordered(BACKLOG_UPLOADS);
        results.fold(Ok(()), |first, next| std::future::ready(first.and(next))).await
    }
}
