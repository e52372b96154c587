//! How a node is doing, as far as each caller may know.

use crate::{
    auth::View,
    node::Node,
    spaces::WITH_MANIFEST,
    telemetry::{NamespaceCounters, TenantCounters},
};
use kiln_compile::toolset_of;
use kiln_proto::{Family, v1};
use kiln_store::{LabelStats, SpaceStats, Tenant, Usage};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::time::timeout;

/// How long a report that others wait for waits itself for the store's catalog. Without that, it counts no entries.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// Of the entries that users see.
pub fn entry_stats(usage: &Usage, part: fn(&SpaceStats) -> u64) -> u64 {
    WITH_MANIFEST.iter().filter_map(|space| usage.spaces.get(space)).map(part).sum()
}

fn seconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e6
}

impl Node {
    pub fn usage(&self, view: &View) -> Usage {
        let local = &self.store().local;
        match view {
            View::Tenant(own) => {
                local.stats_by_tenant(|tenant| tenant == own).remove(own).unwrap_or_default()
            }
            View::All | View::Untenanted => local.stats(),
        }
    }

    pub async fn stats(&self, view: &View) -> v1::GetStatsResponse {
        let local = &self.store().local;
        let _ = timeout(LOAD_PATIENCE, local.load()).await;
        let (counters, max_disk_bytes) = match view {
            View::Tenant(tenant) => (self.counters.of(tenant), local.shares().limit(tenant)),
            View::All | View::Untenanted => (Arc::new(self.counters.total()), self.config.max_size),
        };
        let (stored, workers) = (self.usage(view), &self.compiler.workers);
        let tenant = if let View::Tenant(tenant) = view { Some(tenant) } else { None };
        let mut stats = v1::GetStatsResponse {
            hits: counters.hits.get(),
            joined: counters.joined.get(),
            failures: counters.failures.get(),
            requests: counters.requests.get(),
            refusals: counters.refusals.get(),
            compiles: workers.compiles.get(tenant),
            units_compiled: workers.units_compiled.get(tenant),
            crashes: workers.crashes.get(tenant),
            failed_checks: self.compiler.failed_checks.get(tenant),
            queued: tenant.map_or_else(|| self.queue.in_use(), |tenant| self.queue.in_use_by(tenant)),
            removals: counters.removals.get(),
            groups_stored: counters.groups_stored.get(),
            seconds_saved: seconds(counters.microseconds_saved.get()),
            entries: entry_stats(&stored, |space| space.entries),
            bytes: entry_stats(&stored, |space| space.record_bytes) + stored.blob_bytes,
            disk_bytes: stored.disk_bytes,
            max_disk_bytes,
            evictions: entry_stats(&stored, |space| space.evictions),
            store_outage: local.outage().unwrap_or_default(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            ..Default::default()
        };
        if let Some(shared) = &self.store().shared {
            stats.shared_store = shared.bucket.remote.status();
            stats.shared_downloads = entry_stats(&stored, |space| space.shared_reads);
            stats.unshared = stored.unshared;
        }
        if let Some(fleet) = &self.cluster.fleet {
            fleet.report_state(&mut stats);
        }
        match view {
            View::Tenant(tenant) => stats.tenant = tenant.to_string(),
            View::All | View::Untenanted => self.add_daemon(&mut stats),
        }
        self.add_tenants(&mut stats, view);
        stats
    }

    /// The figures that all tenants' work goes into.
    fn add_daemon(&self, stats: &mut v1::GetStatsResponse) {
        (stats.workers, stats.busy_workers) = self.compiler.workers.alive_and_busy();
        stats.store_faults = self.store().local.faults();
        stats.awaiting = self.cluster.awaited_leases() as u32;
        self.groups.report(stats);
        if let Some(shared) = &self.store().shared {
            stats.shared_requests = shared.bucket.remote.calls.get();
            stats.shared_faults = shared.faults.get();
        }
        if let Some(fleet) = &self.cluster.fleet {
            fleet.report_traffic(stats);
        }
    }

    fn add_tenants(&self, stats: &mut v1::GetStatsResponse, view: &View) {
        let local = &self.store().local;
        let (stored, sizes) = (local.stats_by_tenant(|tenant| view.shows(tenant)), &local.shares().sizes);
        let counted: HashMap<Tenant, _> = self.counters.tenants().into_iter().collect();
        let tenants =
            stored.keys().chain(counted.keys()).chain(sizes.keys()).filter(|tenant| view.shows(tenant));
        let (nothing_stored, nothing_counted) = (Usage::default(), Arc::default());
        for tenant in BTreeSet::from_iter(tenants) {
            let (usage, counters): (_, &Arc<TenantCounters>) = (
                stored.get(tenant).unwrap_or(&nothing_stored),
                counted.get(tenant).unwrap_or(&nothing_counted),
            );
            stats.tenants.push(v1::TenantStats {
                name: tenant.to_string(),
                hits: counters.hits.get(),
                joined: counters.joined.get(),
                failures: counters.failures.get(),
                requests: counters.requests.get(),
                seconds_saved: seconds(counters.microseconds_saved.get()),
                entries: entry_stats(usage, |space| space.entries),
                disk_bytes: usage.disk_bytes,
                max_disk_bytes: sizes.get(tenant).copied().unwrap_or(0),
                pinned_bytes: usage.pinned_bytes,
                evictions: entry_stats(usage, |space| space.evictions),
            });
            stats.namespaces.extend(namespaces(tenant, usage, counters));
        }
    }

    pub async fn describe(&self, view: &View) -> v1::Node {
        let class = self.cluster.fleet.as_ref().and_then(|fleet| fleet.own_class()).unwrap_or_default();
        v1::Node {
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            max_workers: self.config.workers(),
            families: self.compiler.toolchains.families.iter().map(Family::to_string).collect(),
            toolset: toolset_of(&class).into(),
            stats: Some(self.stats(view).await),
        }
    }
}

/// Those that have been used since the start, and the largest of the others that have entries.
fn namespaces(tenant: &Tenant, usage: &Usage, counters: &TenantCounters) -> Vec<v1::NamespaceStats> {
    let (counted, mut stored) = (counters.namespaces(), Vec::from_iter(&usage.labels));
    stored.sort_by_key(|(_, label)| std::cmp::Reverse(label.disk_bytes));
    let largest = stored.into_iter().map(|(name, _)| name).take(TenantCounters::MAX_NAMESPACES);
    let nothing_counted = Arc::<NamespaceCounters>::default();
    let describe = |name: &String| {
        let counters = counted.get(name).unwrap_or(&nothing_counted);
        let LabelStats { entries, disk_bytes } = usage.labels.get(name).copied().unwrap_or_default();
        v1::NamespaceStats {
            name: name.clone(),
            tenant: tenant.to_string(),
            hits: counters.hits.get(),
            misses: counters.misses.get(),
            writes: counters.writes.get(),
            refusals: counters.refusals.get(),
            bytes_read: counters.bytes_read.get(),
            bytes_written: counters.bytes_written.get(),
            entries,
            stored_bytes: disk_bytes,
            waiting: counters.waiting.len() as u64,
            seconds_saved: seconds(counters.microseconds_saved.get()),
        }
    };
    BTreeSet::from_iter(counted.keys().chain(largest)).into_iter().map(describe).collect()
}
