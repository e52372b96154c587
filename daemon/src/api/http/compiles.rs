//! The status page's rows of misses: those in progress, and the last that ended.

use crate::node::Node;
use kiln_compile::history::{Compile, OpenMiss};
use kiln_store::Tenant;
use serde_json::{Value, json};
use std::{sync::Arc, time::Instant};

const SHOWN: usize = 50;

/// What one caller is shown.
pub struct Rows {
    /// `None` for those of all tenants.
    pub tenant: Option<Tenant>,
    /// Errors quote their modules.
    pub with_errors: bool,
}

/// Tells a row from the others at each refresh. A serial number would tell of other tenants' compiles.
fn row_id(node: &Node, when: Instant) -> String {
    when.duration_since(node.started).as_nanos().to_string()
}

pub fn in_progress(node: &Node, rows: &Rows) -> Vec<Value> {
    let describe = |open: OpenMiss| {
        json!({
            "id": row_id(node, open.start),
            "tenant": open.request.tenant.to_string(),
            "name": open.plan.source.name,
            "target": open.plan.recipe.target.to_string(),
            "kind": open.plan.recipe.kind.to_string(),
            "seconds": open.start.elapsed().as_secs_f64(),
            "here": open.here,
            "has_worker": open.has_worker(),
        })
    };
    node.compiler.history.open(rows.tenant.as_ref(), SHOWN).into_iter().map(describe).collect()
}

/// The latest first. It finds their reasons, so it may take a while.
pub fn ended(node: &Node, rows: &Rows) -> Vec<Value> {
    let history = &node.compiler.history;
    let describe = |compile: Arc<Compile>| {
        let trace = &compile.trace;
        let result = match &compile.result {
            Ok(size) => json!({ "key": trace.key, "size": size, "names": trace.names }),
            Err((fault, error)) => {
                json!({ "cause": fault.name(), "error": rows.with_errors.then_some(error) })
            }
        };
        json!({
            "id": row_id(node, compile.end),
            "tenant": compile.tenant.to_string(),
            "name": compile.name,
            "input": trace.input.map(|digest| digest.to_string()),
            "age_seconds": compile.end.elapsed().as_secs_f64(),
            "seconds": compile.took.map(|took| took.as_secs_f64()),
            "waited_seconds": compile.waited.as_secs_f64(),
            "here": compile.here,
            "target": trace.recipe.target.to_string(),
            "kind": trace.recipe.kind.to_string(),
            "result": result,
            "reason": history.reason(&compile),
        })
    };
    history.ended(rows.tenant.as_ref(), SHOWN).into_iter().map(describe).collect()
}
