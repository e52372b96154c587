//! `/metrics`: the labelled metrics, and a reading of the counts that the node keeps anyway.

use super::breakdown;
use crate::{
    auth::{Caller, View},
    node::Node,
    stats::entry_stats,
    telemetry::metrics::register,
};
use prometheus::{Counter, Gauge, GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};

pub async fn exposition(node: &Node, caller: &Caller) -> prometheus::Result<String> {
    let (view, config, registry) = (caller.view(), &node.config, Registry::new());
    let (stats, usage) = (node.stats(&view).await, node.usage(&view));
    breakdown::add(&registry, &stats, &node.access.expiries(caller));
    let counter =
        |name: &str, value: f64, help: &str| register(&registry, Counter::new(name, help)).inc_by(value);
    let count = |name: &str, value: u64, help: &str| counter(name, value as f64, help);
    let gauge = |name: &str, value: f64, help: &str| register(&registry, Gauge::new(name, help)).set(value);
    let level = |name: &str, value: u64, help: &str| gauge(name, value as f64, help);

    let info = Opts::new("kiln_build_info", "Always 1; the label has the daemon's version.");
    register(&registry, GaugeVec::new(info, &["version"]))
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1.0);
    gauge("kiln_uptime_seconds", stats.uptime_seconds, "The time since the daemon started.");
    counter(
        "kiln_saved_seconds_total",
        stats.seconds_saved,
        "The compile time of every artifact that a hit gave.",
    );

    let reads = Opts::new("kiln_tier_reads_total", "Artifacts that were read, by the tier that had them.");
    let reads = register(&registry, IntCounterVec::new(reads, &["tier"]));
    reads.with_label_values(&["memory"]).inc_by(entry_stats(&usage, |space| space.memory_reads));
    reads.with_label_values(&["disk"]).inc_by(entry_stats(&usage, |space| space.disk_reads));
    reads.with_label_values(&["shared"]).inc_by(stats.shared_downloads);
    level("kiln_store_entries", stats.entries, "Artifacts and groups in this node's store.");
    level("kiln_store_bytes", stats.disk_bytes, "The disk space that the store is reckoned to take.");
    level("kiln_store_limit_bytes", stats.max_disk_bytes, "The store's limit, --max-size.");
    count("kiln_evictions_total", stats.evictions, "Artifacts that were removed to stay under that limit.");
    count("kiln_store_faults_total", stats.store_faults, "Reads and writes that failed or found damage.");
    level(
        "kiln_store_up",
        stats.store_outage.is_empty().into(),
        "0 while nothing is stored, as on a full disk.",
    );
    count(
        "kiln_failed_checks_total",
        stats.failed_checks,
        "Hits that differed from a fresh compile, under --check.",
    );
    count("kiln_groups_stored_total", stats.groups_stored, "Groups of files that clients stored.");

    level("kiln_queue_length", stats.queued.into(), "Distinct misses that are in progress.");
    level("kiln_queue_limit", config.max_queue.into(), "The most that there may be, --max-queue.");
    count(
        "kiln_refusals_total",
        stats.refusals,
        "Calls turned away by that limit, or by --max-client-requests.",
    );
    level("kiln_workers", stats.workers.into(), "Worker processes that are alive.");
    level("kiln_workers_busy", stats.busy_workers.into(), "Workers that have a job.");
    level("kiln_workers_limit", config.workers().into(), "The most that there may be, --workers.");
    level(
        "kiln_workers_unconfined",
        node.compiler.workers.unconfined.is_some().into(),
        "1 if jobs are not confined.",
    );
    count(
        "kiln_compiles_total",
        stats.compiles,
        "Modules that this node lowered or cut, failed ones included.",
    );
    count("kiln_units_compiled_total", stats.units_compiled, "Units that it lowered. A small module is one.");
    count("kiln_crashes_total", stats.crashes, "Jobs that crashed, or passed the time or memory limit.");

    // A node that lacks a part has no metrics for it, so no alert takes the part for down.
    if !stats.shared_store.is_empty() {
        level("kiln_shared_store_up", (stats.shared_store == "ok").into(), "1 if the shared store answers.");
        count("kiln_shared_requests_total", stats.shared_requests, "Requests to the shared store.");
        count(
            "kiln_shared_faults_total",
            stats.shared_faults,
            "Entries of it that were found damaged or unreadable.",
        );
        level("kiln_shared_backlog", stats.unshared, "Entries that it has yet to be sent.");
    }
    if !stats.nats.is_empty() {
        level("kiln_nats_up", (stats.nats == "ok").into(), "1 if NATS answers.");
        count("kiln_nats_messages_total", stats.nats_messages, "Messages sent to NATS and received from it.");
        count("kiln_fleet_jobs_queued_total", stats.jobs_queued, "Jobs that this node gave to the fleet.");
        count("kiln_fleet_jobs_pulled_total", stats.jobs_pulled, "Jobs that it took from the fleet.");
    }
    // Those by target are of all tenants together.
    let by_target = if let View::Tenant(_) = view { Vec::new() } else { node.metrics.gather() };
    TextEncoder::new().encode_to_string(&[by_target, registry.gather()].concat())
}
