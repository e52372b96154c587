//! `/status.json`: all that the status page shows.

use super::{
    compiles,
    roster::{self, Roster},
};
use crate::{
    auth::{self, Caller, Need},
    node::Node,
    telemetry::timeline::{Counts, SAMPLE_PERIOD, Timeline},
};
use kiln_store::{Tenant, blocking};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::OnceCell,
    time::{MissedTickBehavior, interval},
};

/// The page's three spans of time, as seconds in a step and steps: ten minutes, two hours and a day.
const SPANS: [(u64, u32); 3] = [(10, 60), (120, 60), (1200, 72)];

/// What one caller is shown.
pub struct View {
    /// `None` for one who governs the daemon, and so sees all.
    pub tenant: Option<Tenant>,
    /// Errors quote their modules.
    pub with_errors: bool,
}

pub struct Status {
    node: Arc<Node>,
    timeline: Mutex<Timeline>,
    rosters: Mutex<HashMap<auth::View, Arc<Roster>>>,
    /// The microsecond of the daemon's start. What was stored before is read for the first who looks.
    start: u64,
    recalled: OnceCell<()>,
}

impl Status {
    /// Call this before any request is served.
    pub fn start(node: Arc<Node>) -> Arc<Status> {
        let ((timeline, rosters, recalled), start) = (Default::default(), node.store().local.now());
        let status = Arc::new(Status { node, timeline, rosters, start, recalled });
        tokio::spawn(status.clone().keep_sampling());
        status
    }

    async fn keep_sampling(self: Arc<Self>) {
        let started = self.node.started;
        let mut ticks = interval(SAMPLE_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        ticks.reset_at(started.into());
        loop {
            ticks.tick().await;
            self.timeline.lock().unwrap().sample(started.elapsed(), self.totals());
        }
    }

    fn totals(&self) -> Counts {
        let counters = self.node.counters.total();
        // A request is counted before its outcome, so in this order there are never more hits than requests.
        let (hits, joined) = (counters.hits.get(), counters.joined.get());
        [counters.requests.get(), hits, joined]
    }

    pub async fn report(&self, caller: &Caller) -> Value {
        let (node, tenant) = (&self.node, &caller.principal().tenant);
        let with_errors = caller.check(Need::Admin).is_ok();
        let view = View { tenant: (!caller.governs_daemon()).then(|| tenant.clone()), with_errors };
        let (asker, figures) = (node.clone(), caller.view());
        let roster = self.rosters.lock().unwrap().entry(figures.clone()).or_default().clone();
        let nodes = roster.get(async move { asker.nodes(&figures).await.map_err(|away| away.0) }).await;
        self.recalled.get_or_init(|| node.compiler.history.recall(node.store(), self.start)).await;
        let mut described = node.describe(&caller.view()).await;
        described.stats.get_or_insert_default().expiring = node.access.expiring(caller);
        let history = SPANS.map(|(seconds, count)| {
            let (timeline, now) = (self.timeline.lock().unwrap(), node.started.elapsed());
            let buckets = timeline.buckets(now, self.totals(), Duration::from_secs(seconds), count);
            json!({ "step_seconds": seconds, "buckets": buckets })
        });
        let viewer = json!({
            "token": caller.token_name(),
            "tenant": view.tenant.as_ref().map(Tenant::to_string),
            "may_sign_in": node.config.access.tokens.is_some(),
        });
        let (in_progress, reader) = (compiles::in_progress(node, &view), node.clone());
        let compiles = blocking(move || compiles::ended(&reader, &view)).await;
        json!({
            "viewer": viewer,
            "fleet": roster::describe(nodes, &described),
            "node": described,
            "unconfined": node.compiler.workers.unconfined,
            "max_queue": node.config.max_queue,
            "history": history,
            "in_progress": in_progress,
            "compiles": compiles,
        })
    }
}
