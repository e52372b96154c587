//! A bound on work in progress, past which more is refused at once.
//!
//! Work that has been admitted cannot be taken back, so a tenant that had all places would shut the others out. There
//! are therefore twice `max` places, and a tenant gets another only while it holds fewer than are left. A lone tenant
//! stops at `max`, tenants that keep asking come to hold equally many, and one that holds none is never refused.

use kiln_proto::{Failure, Fault};
use kiln_store::Tenant;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

#[derive(Clone)]
pub struct Limit {
    pub max: u32,
    held: Arc<Mutex<Held>>,
    refusal: Arc<str>,
}

#[derive(Default)]
struct Held {
    total: u32,
    by_tenant: HashMap<Tenant, u32>,
}

/// Given up when it is dropped.
pub struct Place {
    held: Arc<Mutex<Held>>,
    tenant: Tenant,
}

impl Limit {
    pub fn new(max: u32, refusal: String) -> Limit {
        Limit { max, held: Arc::default(), refusal: refusal.into() }
    }

    pub fn enter(&self, tenant: &Tenant) -> Result<Place, Failure> {
        let Held { total, by_tenant } = &mut *self.held.lock().unwrap();
        let left = self.max.saturating_mul(2).saturating_sub(*total);
        if by_tenant.get(tenant).is_some_and(|own| *own >= left) {
            return Err(Failure::new(Fault::Busy, &*self.refusal));
        }
        *by_tenant.entry(tenant.clone()).or_default() += 1;
        *total += 1;
        Ok(Place { held: self.held.clone(), tenant: tenant.clone() })
    }

    /// By all tenants together.
    pub fn in_use(&self) -> u32 {
        self.held.lock().unwrap().total
    }

    pub fn in_use_by(&self, tenant: &Tenant) -> u32 {
        self.held.lock().unwrap().by_tenant.get(tenant).copied().unwrap_or(0)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Held { total, by_tenant } = &mut *self.held.lock().unwrap();
        *total -= 1;
        match by_tenant.get_mut(&self.tenant) {
            Some(own) if *own > 1 => *own -= 1,
            _ => drop(by_tenant.remove(&self.tenant)),
        }
    }
}
