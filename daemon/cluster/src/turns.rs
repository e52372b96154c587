//! A semaphore that tenants share evenly.
//!
//! A free place goes to the waiting tenant that holds the fewest, and among those to the one that has gone longest
//! since it came or last finished a turn. One tenant's waiters are served in order.

use kiln_store::Tenant;
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};
use tokio::sync::oneshot;

#[derive(Clone)]
pub struct Turns(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    free: usize,
    /// Only those that hold a place or wait for one.
    tenants: HashMap<Tenant, Share>,
    /// Orders arrivals and endings.
    clock: u64,
}

#[derive(Default)]
struct Share {
    held: usize,
    since: u64,
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place, until it is dropped.
pub struct Turn {
    turns: Turns,
    tenant: Tenant,
    number: u64,
    was_used: bool,
}

impl Turns {
    pub fn new(places: usize) -> Turns {
        Turns(Arc::new(Mutex::new(State { free: places, ..Default::default() })))
    }

    pub async fn take(&self, tenant: &Tenant) -> Turn {
        let (grant, granted) = oneshot::channel();
        // It exists before it is granted, so that a caller who leaves at any moment gives up what it has.
        let mut turn = {
            let mut state = self.0.lock().unwrap();
            let number = state.tick();
            let newcomer = || Share { since: number, ..Default::default() };
            state.tenants.entry(tenant.clone()).or_insert_with(newcomer).waiting.insert(number, grant);
            state.hand_out();
            Turn { turns: self.clone(), tenant: tenant.clone(), number, was_used: false }
        };
        let _ = granted.await;
        turn.was_used = true;
        turn
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn hand_out(&mut self) {
        while self.free > 0
            && let Some(share) = (self.tenants.values_mut())
                .filter(|share| !share.waiting.is_empty())
                .min_by_key(|share| (share.held, share.since))
            && let Some((_, grant)) = share.waiting.pop_first()
        {
            share.held += 1;
            self.free -= 1;
            let _ = grant.send(());
        }
    }
}

impl Turn {
    /// For a turn that found nothing to do. Its tenant keeps its place in the order.
    pub fn pass(mut self) {
        self.was_used = false;
    }

    /// Whether the place would go to another tenant, for want of a waiter of its own.
    pub fn would_change_hands(&self) -> bool {
        let state = self.turns.0.lock().unwrap();
        state.tenants[&self.tenant].waiting.is_empty()
            && state.tenants.values().any(|share| !share.waiting.is_empty())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let state = &mut *self.turns.0.lock().unwrap();
        let now = state.tick();
        let Some(share) = state.tenants.get_mut(&self.tenant) else { return };
        if share.waiting.remove(&self.number).is_none() {
            share.held -= 1;
            state.free += 1;
        }
        if self.was_used {
            share.since = now;
        }
        if share.held == 0 && share.waiting.is_empty() {
            state.tenants.remove(&self.tenant);
        }
        state.hand_out();
    }
}
