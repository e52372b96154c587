//! Which tenants have jobs in a queue.
//!
//! Each tenant has a *lane* of its own in each queue, so that its jobs never stand behind another's. Nodes always pull
//! from the default tenant's. To pull from all the others too would cost messages for each idle tenant, so a node that
//! waits for a job *calls* for its lane, over and over, and the others pull from it for as long as that goes on.

use crate::lease::CHECK_PERIOD;
use kiln_store::Tenant;
use std::{collections::HashMap, sync::Mutex, time::Duration};
use tokio::time::Instant;

/// However many jobs a node has in a lane, it calls no more often. Each of them asks to at every [`CHECK_PERIOD`].
const CALL_PAUSE: Duration = CHECK_PERIOD.checked_div(2).unwrap();

/// A lane is left when it is empty and has had no call for this long. One call may be lost.
const LINGER: Duration = CHECK_PERIOD.saturating_mul(3);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    pub queue: String,
    pub tenant: Tenant,
}

/// When this node last called for each lane.
#[derive(Default)]
pub struct CallsMade(Mutex<HashMap<Lane, Instant>>);

impl CallsMade {
    /// Whether to call now, which it then takes for done.
    pub fn is_due(&self, lane: &Lane) -> bool {
        if lane.tenant.is_default() {
            return false;
        }
        let mut made = self.0.lock().unwrap();
        if made.get(lane).is_some_and(|at| at.elapsed() < CALL_PAUSE) {
            return false;
        }
        made.retain(|_, at| at.elapsed() < CALL_PAUSE);
        made.insert(lane.clone(), Instant::now());
        true
    }
}

/// The tenants whose lanes of one queue this node pulls from, and when each was last called for.
#[derive(Default)]
pub struct CallsHeard(Mutex<HashMap<Tenant, Instant>>);

impl CallsHeard {
    /// Says whether to begin pulling from the lane.
    pub fn hear(&self, tenant: &Tenant) -> bool {
        !tenant.is_default() && self.0.lock().unwrap().insert(tenant.clone(), Instant::now()).is_none()
    }

    /// For a lane that is empty. Says whether to stop pulling from it, until the next call.
    pub fn leave(&self, tenant: &Tenant) -> bool {
        let mut heard = self.0.lock().unwrap();
        heard.get(tenant).is_some_and(|at| at.elapsed() >= LINGER) && heard.remove(tenant).is_some()
    }
}
