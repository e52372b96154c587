//! Counts of requests since the daemon started, for each tenant and each of its namespaces.

use kiln_proto::v1::Outcome;
use kiln_store::{Counter, Tenant};
use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
};
use tokio_util::task::TaskTracker;

/// Stands for the namespaces that have no counts of their own. No namespace can have this name.
const OTHER_NAMESPACES: &str = "(other)";

#[derive(Default)]
pub struct Counters(RwLock<HashMap<Tenant, Arc<TenantCounters>>>);

/// `GetStatsResponse` says what each means.
#[derive(Default)]
pub struct TenantCounters {
    pub requests: Counter,
    pub hits: Counter,
    pub joined: Counter,
    pub failures: Counter,
    pub refusals: Counter,
    pub removals: Counter,
    pub groups_stored: Counter,
    pub microseconds_saved: Counter,
    namespaces: RwLock<HashMap<String, Arc<NamespaceCounters>>>,
}

/// `NamespaceStats` says what each means.
#[derive(Default)]
pub struct NamespaceCounters {
    pub hits: Counter,
    pub misses: Counter,
    pub writes: Counter,
    pub refusals: Counter,
    pub bytes_read: Counter,
    pub bytes_written: Counter,
    pub microseconds_saved: Counter,
    /// Has a token for each client that waits.
    pub waiting: TaskTracker,
}

impl Counters {
    pub fn of(&self, tenant: &Tenant) -> Arc<TenantCounters> {
        let known = self.0.read().unwrap().get(tenant).cloned();
        known.unwrap_or_else(|| self.0.write().unwrap().entry(tenant.clone()).or_default().clone())
    }

    /// The tenants that have made a request.
    pub fn tenants(&self) -> Vec<(Tenant, Arc<TenantCounters>)> {
        self.0.read().unwrap().iter().map(|(tenant, counters)| (tenant.clone(), counters.clone())).collect()
    }

    /// The sums, without namespaces.
    pub fn total(&self) -> TenantCounters {
        let total = TenantCounters::default();
        for counters in self.0.read().unwrap().values() {
            total.sums().into_iter().zip(counters.sums()).for_each(|(sum, count)| sum.add(count.get()));
        }
        total
    }
}

impl TenantCounters {
    /// How many namespaces are counted apart. Any reader can miss in one that it makes up, so misses and refusals
    /// alone get only half of these places.
    pub const MAX_NAMESPACES: usize = 256;

    /// A request is counted before its outcome, so read in this order there are never more hits than requests.
    fn sums(&self) -> [&Counter; 8] {
        [
            &self.hits,
            &self.joined,
            &self.failures,
            &self.requests,
            &self.refusals,
            &self.removals,
            &self.groups_stored,
            &self.microseconds_saved,
        ]
    }

    pub fn namespace(&self, name: &str, is_in_use: bool) -> Arc<NamespaceCounters> {
        if let Some(known) = self.namespaces.read().unwrap().get(name) {
            return known.clone();
        }
        let mut namespaces = self.namespaces.write().unwrap();
        let has_room = namespaces.len() < Self::MAX_NAMESPACES / if is_in_use { 1 } else { 2 };
        namespaces.entry(if has_room { name } else { OTHER_NAMESPACES }.into()).or_default().clone()
    }

    pub fn namespaces(&self) -> HashMap<String, Arc<NamespaceCounters>> {
        self.namespaces.read().unwrap().clone()
    }

    /// Counts a request that has its answer, which took `seconds` to make.
    pub fn count_answer(&self, outcome: Outcome, seconds: f64) {
        self.requests.add(1);
        match outcome {
            Outcome::Hit => {
                self.hits.add(1);
                self.microseconds_saved.add((seconds * 1e6) as u64);
            }
            Outcome::Joined => self.joined.add(1),
            _ => {}
        }
    }

    /// The same, for a lookup in a namespace.
    pub fn count_found(&self, namespace: &str, outcome: Outcome, bytes: u64, seconds: f64) {
        self.count_answer(outcome, seconds);
        let counters = self.namespace(namespace, true);
        counters.hits.add(1);
        counters.bytes_read.add(bytes);
        counters.microseconds_saved.add(if outcome == Outcome::Hit { (seconds * 1e6) as u64 } else { 0 });
    }

    pub fn count_miss(&self, namespace: &str) {
        self.requests.add(1);
        self.namespace(namespace, false).misses.add(1);
    }
}

impl NamespaceCounters {
    pub fn count_write(&self, bytes: u64) {
        self.writes.add(1);
        self.bytes_written.add(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_namespaces_leave_room_for_real_ones() {
        let counters = TenantCounters::default();
        (0..1000).for_each(|number| counters.count_miss(&number.to_string()));
        counters.count_found("real", Outcome::Hit, 1, 0.0);
        let namespaces = counters.namespaces();
        assert!(namespaces.len() < TenantCounters::MAX_NAMESPACES && namespaces["real"].hits.get() == 1);
        assert_eq!(namespaces.values().map(|counted| counted.misses.get()).sum::<u64>(), 1000);
    }
}
