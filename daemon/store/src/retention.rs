//! Keeping in the shared store what is in use, although nodes serve it from their own stores.
//!
//! A hit makes no request. Instead a node reports all that it has used in one object now and then, which the collector
//! reads.

use crate::{
    id::Rule,
    remote::Away,
    shared::{Collector, MAX_USES_PER_REPORT, Shared},
    store::Store,
};
use futures_util::{StreamExt, stream};
use std::{convert::Infallible, time::Duration};
use tokio::time::sleep;

const REVIVAL_PERIOD: Duration = Duration::from_secs(1);
const CHECKS_AT_ONCE: usize = 4;

/// The catalog is locked for a page.
const PAGE: usize = 1024;

impl Store {
    pub async fn keep_reporting_uses(&self, collector: &Collector) -> Infallible {
        let Some(shared) = &self.shared else { return std::future::pending().await };
        let period = collector.period.min(collector.max_age) / 4;
        // The last daemon in this folder may have been killed before its report.
        *self.reported.lock().await = self.local.now().saturating_sub(period.as_micros() as u64);
        self.local.watch_revivals(collector.period);
        let report = async {
            // Loading the catalog must not hold up the first hits.
            sleep(REVIVAL_PERIOD).await;
            loop {
                shared.bucket.remote.until_up().await;
                // This node may have been away when an entry was unpinned. A failure waits for the next round.
                let _ = self.follow_shared_pins(None).await;
                sleep(period).await;
                self.report_uses().await;
            }
        };
        let check = async {
            loop {
                sleep(REVIVAL_PERIOD).await;
                shared.bucket.remote.until_up().await;
                self.check_revived(shared).await;
            }
        };
        tokio::select! {
            never = report => never,
            never = check => never,
        }
    }

    /// Of what has been used since the last report that succeeded.
    pub async fn report_uses(&self) {
        let Some(shared) = self.shared.as_ref().filter(|shared| shared.bucket.remote.is_up()) else { return };
        let (mut reported, now) = (self.reported.lock().await, self.local.now());
        match self.send_uses(shared, *reported, now).await {
            Ok(()) => *reported = now,
            Err(Away(reason)) => tracing::warn!(?reason, "cannot tell the shared store what is in use"),
        }
    }

    async fn send_uses(&self, shared: &Shared, since: u64, now: u64) -> Result<(), Away> {
        let (unread, mut uses) = (|error: std::io::Error| Away::new(error.to_string()), Vec::new());
        self.local.load().await.map_err(unread)?;
        for tenant in self.local.tenants() {
            let walk = self.local.walk(&tenant, since).await.map_err(unread)?;
            while let page @ [_, ..] = &walk.next_page(PAGE)[..] {
                let lasting = page.iter().filter(|entry| entry.id.space.rule != Rule::Transient);
                uses.extend(lasting.map(|entry| {
                    (entry.id.clone(), Duration::from_micros(now.saturating_sub(entry.last_used)))
                }));
                if uses.len() + PAGE > MAX_USES_PER_REPORT {
                    shared.bucket.write_report(uses.drain(..)).await?;
                }
            }
        }
        if uses.is_empty() { Ok(()) } else { shared.bucket.write_report(uses.into_iter()).await }
    }

    /// The collector may have dropped an entry that was idle for long. Its user's next call may go to another node.
    async fn check_revived(&self, shared: &Shared) {
        let check = |id| async move {
            if self.local.is_shared(&id) == Some(true) && matches!(shared.has(&id).await, Ok(false)) {
                self.local.set_shared(&id, false);
                self.backlog.notify_one();
            }
        };
        stream::iter(self.local.take_revived()).for_each_concurrent(CHECKS_AT_ONCE, check).await;
    }
}
