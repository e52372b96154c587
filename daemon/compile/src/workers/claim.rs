//! Whose turn at the workers a job takes.

use kiln_cluster::{Slot, Turn, Turns};
use kiln_store::Tenant;
use std::sync::{Arc, Mutex};

/// Its clones are the same claim.
#[derive(Clone)]
pub(crate) struct Claim {
    pub tenant: Tenant,
    /// Where another node asked.
    slot: Slot,
    /// The turn that a miss keeps from its parse to its lowering.
    kept: Option<Arc<Mutex<Option<Turn>>>>,
}

impl Claim {
    /// Each job waits for a turn of its own.
    pub fn of(tenant: &Tenant) -> Claim {
        Claim { tenant: tenant.clone(), slot: Slot::default(), kept: None }
    }

    /// For a miss, which must [`Claim::release`] it before it waits for another's work.
    pub fn for_miss(tenant: &Tenant, slot: Slot) -> Claim {
        Claim { tenant: tenant.clone(), slot, kept: Some(Arc::default()) }
    }

    /// Lets others have the worker that was held for the next step.
    pub fn release(&self) {
        self.slot.release();
        self.take_kept();
    }

    pub(super) async fn turn(&self, turns: &Turns) -> Turn {
        match self.take_kept() {
            Some(turn) => turn,
            None => turns.take(&self.tenant).await,
        }
    }

    /// Otherwise a small miss would wait for another tenant's job twice. The worker is idle during one look-up.
    pub(super) fn keep(&self, turn: Turn) {
        if let Some(kept) = self.kept.as_ref().filter(|_| turn.would_change_hands()) {
            *kept.lock().unwrap() = Some(turn);
        }
    }

    fn take_kept(&self) -> Option<Turn> {
        self.kept.as_ref()?.lock().unwrap().take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use std::pin::pin;

    #[test]
    fn a_miss_keeps_its_worker_from_another_tenant_and_not_from_its_own() {
        let own = Tenant::default();
        for (waiter, is_kept) in [(Tenant::named("other").unwrap(), true), (own.clone(), false)] {
            let (turns, claim) = (Turns::new(1), Claim::for_miss(&own, Slot::default()));
            let parse = claim.turn(&turns).now_or_never().unwrap();
            let mut next = pin!(turns.take(&waiter));
            assert!(next.as_mut().now_or_never().is_none());
            claim.keep(parse);
            let lowering = claim.turn(&turns).now_or_never();
            assert_eq!(lowering.is_some(), is_kept);
            lowering.into_iter().for_each(|turn| claim.keep(turn));
            claim.release();
            assert!(next.now_or_never().is_some());
        }
    }
}
