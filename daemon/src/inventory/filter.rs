//! Which entries a caller means, and what it is told of each. No I/O.

use crate::{
    auth::{Caller, Need},
    caches::{Record, VALUES},
    spaces,
};
use kiln_compile::{ARTIFACTS, Artifact, UNITS};
use kiln_proto::{Failure, Family, Fault, Target, check_namespace, v1};
use kiln_store::{EntryId, Origin, Tenant};

const ALL_TENANTS: &str = "*";
const NAMES_PER_SUMMARY: usize = 4;

/// Keeps a page of summaries small, however long a kernel's name is.
const MAX_NAME_BYTES: usize = 1024;

/// It has been checked, and names its tenant, so it means the same to every node.
#[derive(Clone)]
pub struct Filter {
    pub wire: v1::Filter,
    /// `None` for all.
    pub tenant: Option<Tenant>,
}

impl Filter {
    /// With `is_change`, the caller is going to remove what it matches.
    pub fn new(
        mut wire: v1::Filter,
        caller: &Caller,
        is_change: bool,
        method: &str,
    ) -> Result<Filter, Failure> {
        if wire.tenant == ALL_TENANTS {
            caller.require(Need::Govern, method)?;
        } else if wire.tenant.is_empty() && wire.writer.is_some() && caller.governs_daemon() {
            wire.tenant = ALL_TENANTS.into();
        } else {
            wire.tenant = caller.tenant_named(&wire.tenant, is_change, method)?.to_string();
        }
        // Nobody knows when an entry of the first release was made, and with a `since` it does not match.
        wire.since = wire.since.or(wire.before.map(|_| 0.0));
        if !wire.namespace.is_empty() {
            check_namespace(&wire.namespace)?;
        }
        wire.target = match wire.target.parse::<Family>() {
            Ok(family) => family.to_string(),
            Err(_) if wire.target.is_empty() => String::new(),
            Err(_) => wire.target.parse::<Target>()?.to_string(),
        };
        if wire.since.into_iter().chain(wire.before).any(|time| !time.is_finite())
            || wire.writer.as_ref().is_some_and(|name| name.len() > 64)
        {
            return Err(Failure::new(
                Fault::Request,
                "a time is a number, and a token's name is at most 64 bytes long",
            ));
        }
        Filter::from_node(wire).ok_or_else(|| Failure::new(Fault::Request, "the filter names no tenant"))
    }

    pub fn from_node(wire: v1::Filter) -> Option<Filter> {
        let tenant = if wire.tenant == ALL_TENANTS { None } else { Some(Tenant::named(&wire.tenant)?) };
        Some(Filter { wire, tenant })
    }

    /// The tenant is the caller's to compare.
    pub fn matches(&self, id: &EntryId, record: &[u8], origin: &Origin) -> bool {
        let (v1::Filter { writer, namespace, target, since, before, .. }, made) =
            (&self.wire, origin.made as f64 / 1e6);
        // Without its units, an artifact is compiled again, and not just linked.
        let is_for_target = || {
            let manifest =
                [ARTIFACTS, UNITS].contains(&id.space).then(|| Artifact::manifest_in(record)).flatten();
            manifest.is_some_and(|manifest| covers(target, &manifest.target))
        };
        writer.as_ref().is_none_or(|writer| *writer == origin.writer)
            && since.is_none_or(|since| made >= since && origin.made > 0)
            && before.is_none_or(|before| made < before)
            && (namespace.is_empty() || *namespace == spaces::namespace_of(id.space, record))
            && (target.is_empty() || is_for_target())
    }
}

/// Both are normalised.
fn covers(wanted: &str, target: &str) -> bool {
    let (mut wanted, mut target) = (wanted.split(','), target.split(','));
    let (name, theirs, features) = (wanted.next(), target.next(), Vec::from_iter(target));
    (name == theirs || name == theirs.and_then(|theirs| theirs.split(':').next()))
        && wanted.all(|feature| features.contains(&feature))
}

/// `None` for an entry that users do not see. `last_used` is in microseconds.
pub fn summary(
    id: &EntryId,
    record: &[u8],
    origin: Origin,
    last_used: u64,
    pinned: bool,
) -> Option<v1::Entry> {
    let v1::Manifest { key, target, kind, size, kernels, functions, group, .. } =
        spaces::manifest(id.space, record)?;
    let v1::Group { name, files } = group.unwrap_or_default();
    let v1::GroupName { namespace, key: own_key } = name.unwrap_or_default();
    let title = (id.space == VALUES).then(|| Record::read(record)).flatten().map(|record| record.title);
    let own_names =
        title.into_iter().chain(files.is_empty().then_some(own_key)).filter(|name| !name.is_empty());
    let names = kernels
        .into_iter()
        .map(|kernel| kernel.name)
        .chain(functions.into_iter().map(|function| function.name));
    let names = names.chain(files.into_iter().map(|file| file.name)).chain(own_names).take(NAMES_PER_SUMMARY);
    Some(v1::Entry {
        target: if namespace.is_empty() { target } else { namespace.clone() },
        names: names.map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()).collect(),
        last_used: last_used.max(origin.made) / 1_000_000,
        made: origin.made / 1_000_000,
        writer: origin.writer,
        node: origin.node,
        tenant: id.tenant.to_string(),
        key,
        kind,
        size,
        pinned,
        namespace,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_covers_itself_with_more_features_and_a_family_all_its_targets() {
        for wanted in ["nvvm", "nvvm:sm_90", "nvvm:sm_90,+ptx80"] {
            assert!(covers(wanted, "nvvm:sm_90,+ptx80"), "{wanted}");
        }
        for wanted in ["cpu", "nvvm:sm_9", "nvvm:sm_90a", "nvvm:sm_90,+ptx81"] {
            assert!(!covers(wanted, "nvvm:sm_90,+ptx80"), "{wanted}");
        }
    }
}
