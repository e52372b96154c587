//! The latest items of each tenant, within one limit for all.

use kiln_store::Tenant;
use std::collections::{HashMap, VecDeque};

/// Room is made at the cost of a tenant that has more than an even share, so a busy one cannot push out a quiet one.
pub(crate) struct Shares<T, const LIMIT: usize> {
    by_tenant: HashMap<Tenant, VecDeque<T>>,
    count: usize,
}

impl<T, const LIMIT: usize> Default for Shares<T, LIMIT> {
    fn default() -> Self {
        Shares { by_tenant: HashMap::new(), count: 0 }
    }
}

impl<T, const LIMIT: usize> Shares<T, LIMIT> {
    pub fn push(&mut self, tenant: &Tenant, item: T) {
        let own = self.by_tenant.entry(tenant.clone()).or_default();
        own.push_back(item);
        let held = own.len();
        if self.count < LIMIT {
            self.count += 1;
            return;
        }
        let share = LIMIT / self.by_tenant.len();
        let other = || self.by_tenant.iter().find(|(_, items)| items.len() > share).map(|(other, _)| other);
        let payer = if held > share { tenant } else { other().unwrap_or(tenant) }.clone();
        let Some(items) = self.by_tenant.get_mut(&payer) else { return };
        items.pop_front();
        if items.is_empty() {
            self.by_tenant.remove(&payer);
        } else if items.capacity() > 4 * items.len() {
            items.shrink_to_fit();
        }
    }

    /// The oldest first.
    pub fn of(&self, tenant: &Tenant) -> impl DoubleEndedIterator<Item = &T> + use<'_, T, LIMIT> {
        self.by_tenant.get(tenant).into_iter().flatten()
    }

    /// Each tenant's in their order.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.by_tenant.values().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_tenant_pushes_out_its_own_and_makes_room_for_a_newcomer() {
        let [quiet, busy, late] = ["quiet", "busy", "late"].map(|name| Tenant::named(name).unwrap());
        let mut shares = Shares::<u32, 6>::default();
        shares.push(&quiet, 0);
        (1..=100).for_each(|item| shares.push(&busy, item));
        (101..=102).for_each(|item| shares.push(&late, item));
        let kept = [quiet, busy, late].map(|tenant| Vec::from_iter(shares.of(&tenant).copied()));
        assert_eq!(kept, [vec![0], vec![98, 99, 100], vec![101, 102]]);
    }

    #[test]
    fn the_limit_holds_with_more_tenants_than_room() {
        let mut shares = Shares::<u32, 6>::default();
        (0..100).for_each(|item| shares.push(&Tenant::named(&item.to_string()).unwrap(), item));
        assert_eq!((shares.all().count(), shares.by_tenant.len()), (6, 6));
    }
}
