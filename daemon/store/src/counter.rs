//! A count of events since the daemon started.

use crate::id::Tenant;
use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One for each tenant.
#[derive(Default)]
pub struct TenantCounter(Mutex<HashMap<Tenant, u64>>);

impl TenantCounter {
    pub fn add(&self, tenant: &Tenant, amount: u64) {
        *self.0.lock().unwrap().entry(tenant.clone()).or_default() += amount;
    }

    /// With `None`, the sum.
    pub fn get(&self, tenant: Option<&Tenant>) -> u64 {
        let counts = self.0.lock().unwrap();
        tenant.map_or_else(|| counts.values().sum(), |tenant| counts.get(tenant).copied().unwrap_or(0))
    }
}
