//! Why a request missed, for the status page.

use crate::{
    nearest::{Relation, candidates, nearest},
    trace::Trace,
};
use kiln_proto::v1::Difference;
use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Reason {
    /// Nothing earlier was made of this module or file.
    New,
    /// This very artifact was made before.
    Evicted,
    /// This module or file was compiled before. The fields are as in `ExplainResponse`.
    Changed { nearest: String, differences: Vec<Difference> },
    /// A module that may be an earlier version of it was.
    Similar { nearest: String, differences: Vec<Difference> },
}

/// `earlier` has the latest first.
pub(crate) fn find(now: &Trace, earlier: &[&Trace]) -> Reason {
    if earlier.iter().any(|then| then.key == now.key) {
        return Reason::Evicted;
    }
    let edits = |then: &Trace| {
        let shared = now.names.iter().filter(|name| then.names.contains(name)).count();
        (shared > 0).then(|| now.names.len().max(then.names.len()) - shared)
    };
    let candidates = candidates(now, earlier, edits, Relation::Similar);
    let Some(found) = nearest(&candidates) else { return Reason::New };
    let (nearest, differences) = (found.trace.key.clone(), found.differences(now));
    match found.relation {
        Relation::Similar => Reason::Similar { nearest, differences },
        _ => Reason::Changed { nearest, differences },
    }
}
