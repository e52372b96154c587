//! The data of the status page's chart: a timeline for the daemon, and one for each tenant that has made a request.

use crate::{
    auth::View,
    node::Node,
    telemetry::{
        TenantCounters,
        timeline::{Counts, SAMPLE_PERIOD, SPANS, Timeline},
    },
};
use kiln_store::Tenant;
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};
use tokio::time::{MissedTickBehavior, interval};

pub struct Chart {
    node: Arc<Node>,
    timelines: Mutex<Timelines>,
}

#[derive(Default)]
struct Timelines {
    all: Timeline,
    by_tenant: HashMap<Tenant, Timeline>,
}

fn counts(counters: &TenantCounters) -> Counts {
    // A request is counted before its outcome, so in this order there are never more hits than requests.
    let (hits, joined) = (counters.hits.get(), counters.joined.get());
    [counters.requests.get(), hits, joined]
}

impl Chart {
    pub fn start(node: Arc<Node>) -> Arc<Chart> {
        let chart = Arc::new(Chart { node, timelines: Mutex::default() });
        tokio::spawn(chart.clone().keep_sampling());
        chart
    }

    async fn keep_sampling(self: Arc<Self>) {
        let (started, counters) = (self.node.started, &self.node.counters);
        let mut ticks = interval(SAMPLE_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        ticks.reset_at(started.into());
        loop {
            ticks.tick().await;
            let (mut timelines, now) = (self.timelines.lock().unwrap(), started.elapsed());
            timelines.all.sample(now, counts(&counters.total()));
            for (tenant, counters) in counters.tenants() {
                timelines.by_tenant.entry(tenant).or_default().sample(now, counts(&counters));
            }
        }
    }

    /// One item for each span of time.
    pub fn describe(&self, view: &View) -> Vec<Value> {
        let (timelines, empty, counters) =
            (self.timelines.lock().unwrap(), Timeline::default(), &self.node.counters);
        let (timeline, totals) = match view {
            View::Tenant(own) => (timelines.by_tenant.get(own).unwrap_or(&empty), counts(&counters.of(own))),
            View::All | View::Untenanted => (&timelines.all, counts(&counters.total())),
        };
        let now = self.node.started.elapsed();
        let describe = |(span, (seconds, _))| json!({ "step_seconds": seconds, "buckets": timeline.buckets(span, now, totals) });
        SPANS.into_iter().enumerate().map(describe).collect()
    }
}
