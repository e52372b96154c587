//! How tenants divide a store. The local tier and the shared store's collector both go by this.

use crate::id::Tenant;
use std::collections::{HashMap, HashSet};

/// However much is promised to others, the tenants that have no size keep this part of a store between them.
const LEAST_LEFT_OVER: u64 = 8;

#[derive(Clone)]
pub struct Shares {
    /// Of the whole store.
    pub max_bytes: u64,
    /// The most that each of these may take, even while there is room.
    pub sizes: HashMap<Tenant, u64>,
}

impl From<u64> for Shares {
    fn from(max_bytes: u64) -> Shares {
        Shares { max_bytes, sizes: HashMap::new() }
    }
}

impl Shares {
    pub fn limit(&self, tenant: &Tenant) -> u64 {
        self.sizes.get(tenant).map_or(self.max_bytes, |size| self.max_bytes.min(*size))
    }

    /// The shares of a full store that has these tenants. Those with no size divide what the others leave.
    fn divide<'a>(&self, tenants: impl Iterator<Item = &'a Tenant>) -> impl Fn(&Tenant) -> u64 {
        let (mut promised, mut others) = (0u64, 0);
        for tenant in tenants {
            match self.sizes.get(tenant) {
                Some(size) => promised = promised.saturating_add(*size),
                None => others += 1,
            }
        }
        let left_over = self.max_bytes.saturating_sub(promised).max(self.max_bytes / LEAST_LEFT_OVER);
        move |tenant| if self.sizes.contains_key(tenant) { self.limit(tenant) } else { left_over / others }
    }

    /// Of these tenants with their bytes, the one that has most for its share, among those that `can_give`.
    pub fn furthest_over<'a>(
        &self,
        usage: &[(&'a Tenant, u64)],
        can_give: impl Fn(&Tenant) -> bool,
    ) -> Option<&'a Tenant> {
        let share = self.divide(usage.iter().filter(|(_, bytes)| *bytes > 0).map(|(tenant, _)| *tenant));
        let givers = usage.iter().filter(|(tenant, bytes)| *bytes > 0 && can_give(tenant));
        let fullness = givers.map(|(tenant, bytes)| (*bytes as f64 / share(tenant).max(1) as f64, *tenant));
        fullness.max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, tenant)| tenant)
    }

    /// Those of them that have more than their shares, where the shares are shrunk until they fit in `bytes`.
    pub fn over_share<'a>(&self, usage: &[(&'a Tenant, u64)], bytes: u64) -> HashSet<&'a Tenant> {
        let present = || usage.iter().filter(|(_, bytes)| *bytes > 0);
        let share = self.divide(present().map(|(tenant, _)| *tenant));
        let scale =
            (bytes as f64 / present().map(|(tenant, _)| share(tenant) as f64).sum::<f64>().max(1.0)).min(1.0);
        present()
            .filter(|(tenant, bytes)| *bytes as f64 > share(tenant) as f64 * scale)
            .map(|(tenant, _)| *tenant)
            .collect()
    }

    /// The most that a tenant may pin while the store has these others, and all that have a size: its share then.
    pub fn pin_room<'a>(&'a self, tenant: &'a Tenant, others: impl Iterator<Item = &'a Tenant>) -> u64 {
        self.divide(HashSet::<_>::from_iter(others.chain(self.sizes.keys()).chain([tenant])).into_iter())(
            tenant,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of tenants a, b, c, with their sizes and bytes, in a store of 1,000.
    fn giver(tenants: &[(Option<u64>, u64)]) -> String {
        let names = ["a", "b", "c"].map(|name| Tenant::named(name).unwrap());
        let sizes = names.iter().zip(tenants).filter_map(|(name, (size, _))| Some((name.clone(), (*size)?)));
        let usage = Vec::from_iter(names.iter().zip(tenants).map(|(name, (_, bytes))| (name, *bytes)));
        Shares { max_bytes: 1000, sizes: sizes.collect() }
            .furthest_over(&usage, |_| true)
            .unwrap()
            .to_string()
    }

    #[test]
    fn without_sizes_the_largest_gives() {
        assert_eq!(giver(&[(None, 300), (None, 401), (None, 300)]), "b");
    }

    #[test]
    fn a_size_is_safe_from_a_tenant_that_has_none() {
        assert_eq!(giver(&[(Some(800), 800), (None, 201)]), "b");
    }

    #[test]
    fn sizes_that_do_not_fit_shrink_alike_and_starve_nobody() {
        assert_eq!(giver(&[(Some(900), 600), (Some(450), 401)]), "b");
        assert_eq!(giver(&[(Some(1000), 950), (None, 51)]), "a");
    }
}
