//! `/status.json`: all that the status page shows.

use super::{
    chart::Chart,
    compiles::{self, Rows},
    roster::{self, Nodes, Roster},
};
use crate::{
    auth::{Caller, Need, View},
    node::Node,
};
use kiln_store::blocking;
use serde_json::{Value, json};
use std::{
    cmp::Reverse,
    collections::HashMap,
    mem::take,
    sync::{Arc, Mutex},
};
use tokio::sync::OnceCell;

/// Of tenants, and of namespaces.
const SHOWN_ROWS: usize = 100;

pub struct Status {
    node: Arc<Node>,
    chart: Arc<Chart>,
    rosters: Mutex<HashMap<View, Arc<Roster>>>,
    /// The microsecond of the daemon's start. What was stored before is read for the first who looks.
    start: u64,
    recalled: OnceCell<()>,
}

impl Status {
    /// Call this before any request is served.
    pub fn start(node: Arc<Node>) -> Status {
        let ((rosters, recalled), start) = (Default::default(), node.store().local.now());
        Status { chart: Chart::start(node.clone()), node, rosters, start, recalled }
    }

    pub async fn report(&self, caller: &Caller) -> Value {
        let (node, view) = (&self.node, caller.view());
        let roster = self.rosters.lock().unwrap().entry(view.clone()).or_default().clone();
        let nodes = roster.get(ask_nodes(node.clone(), view.clone())).await;
        self.recalled.get_or_init(|| node.compiler.history.recall(node.store(), self.start)).await;

        let mut described = node.describe(&view).await;
        let stats = described.stats.get_or_insert_default();
        stats.expiring = node.access.expiring(caller);
        let (tenant_count, tenants) = busiest(take(&mut stats.tenants), |row| (row.requests, row.disk_bytes));
        let (namespace_count, namespaces) = busiest(take(&mut stats.namespaces), |row| {
            (row.hits + row.misses + row.writes, row.stored_bytes)
        });

        // One who only monitors has every tenant's figures, but not the names of their files and kernels.
        let tenant = (!caller.governs_daemon()).then(|| caller.principal().tenant.clone());
        let (rows, reader) = (Rows { tenant, with_errors: caller.may(Need::Admin) }, node.clone());
        let in_progress = compiles::in_progress(node, &rows);
        let compiles = blocking(move || compiles::ended(&reader, &rows)).await;
        json!({
            "viewer": { "token": caller.token_name(), "may_sign_in": node.config.access.tokens.is_some() },
            "fleet": roster::describe(nodes, &described),
            "node": described,
            "tenants": { "rows": tenants, "count": tenant_count },
            "namespaces": { "rows": namespaces, "count": namespace_count },
            "unconfined": node.compiler.workers.unconfined,
            "max_queue": node.config.max_queue,
            "history": self.chart.describe(&view),
            "in_progress": in_progress,
            "compiles": compiles,
        })
    }
}

/// The page has only a line for each, so their own tables are dropped.
async fn ask_nodes(node: Arc<Node>, view: View) -> Nodes {
    let mut nodes = node.nodes(&view).await.map_err(|away| away.0)?;
    for stats in nodes.iter_mut().filter_map(|node| node.stats.as_mut()) {
        (stats.tenants, stats.namespaces) = Default::default();
    }
    Ok(nodes)
}

/// How many rows there are, and those that are shown. They keep their order, so that none jumps about at a refresh.
fn busiest<T>(rows: Vec<T>, weight: impl Fn(&T) -> (u64, u64)) -> (usize, Vec<T>) {
    let (count, mut rows) = (rows.len(), Vec::from_iter(rows.into_iter().enumerate()));
    rows.sort_by_key(|(_, row)| Reverse(weight(row)));
    rows.truncate(SHOWN_ROWS);
    rows.sort_by_key(|(place, _)| *place);
    (count, rows.into_iter().map(|(_, row)| row).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_thousand_rows_the_busiest_are_shown_in_their_order() {
        let shown = busiest(Vec::from_iter(0..1000), |row| (u64::from(row % 10 == 3), *row));
        assert_eq!(shown, (1000, Vec::from_iter((3..1000).step_by(10))));
    }
}
