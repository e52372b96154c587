//! A request, once its toolchain is known.

use crate::{
    artifact::{REQUESTS, UNITS},
    inspect::Watch,
    source::Source,
    stopwatch::Stopwatch,
    toolchain::Tools,
};
use kiln_proto::{Digest, Recipe, v1::Toolchain};
use kiln_store::{Body, EntryId, Principal, Tenant};
use std::sync::Arc;

/// A recipe, and the toolchain that it is keyed with.
#[derive(Clone)]
pub struct Plan {
    pub recipe: Recipe,
    pub toolchain: Arc<Toolchain>,
    /// That toolchain's files, where this node has workers for the recipe.
    pub tools: Option<Tools>,
    pub source: Source,
    /// Runs while a worker of this node has one of the request's jobs.
    pub(crate) work: Arc<Stopwatch>,
    /// Set where the compile is inspected.
    pub(crate) watch: Option<Watch>,
}

impl Plan {
    pub fn request_id(&self, tenant: &Tenant, input: Digest) -> EntryId {
        EntryId::new(tenant, REQUESTS, self.recipe.request_key(input, &self.toolchain))
    }

    pub fn unit_id(&self, tenant: &Tenant, form: Digest) -> EntryId {
        EntryId::new(tenant, UNITS, self.recipe.unit_key(form, &self.toolchain))
    }
}

/// A request or a unit whose key is in no tier.
pub struct Miss {
    pub who: Principal,
    pub plan: Arc<Plan>,
    pub id: EntryId,
    pub input: Body,
}
