//! The metrics of each tenant, namespace and credential.

use crate::telemetry::metrics::register;
use kiln_proto::v1::{Expiry, GetStatsResponse, NamespaceStats, TenantStats};
use prometheus::{CounterVec, GaugeVec, Opts, Registry};

/// A metric's name and help, and its value in a row. It is a counter if its name says so.
type Column<T> = (&'static str, &'static str, fn(&T) -> f64);

const TENANTS: [Column<TenantStats>; 7] = [
    ("kiln_tenant_requests_total", "Requests to compile, and lookups.", |row| row.requests as f64),
    ("kiln_tenant_hits_total", "Those that were hits.", |row| row.hits as f64),
    ("kiln_tenant_saved_seconds_total", "The time that making them took.", |row| row.seconds_saved),
    ("kiln_tenant_store_bytes", "The disk space that its entries take.", |row| row.disk_bytes as f64),
    ("kiln_tenant_limit_bytes", "Its --tenant-size, or 0.", |row| row.max_disk_bytes as f64),
    ("kiln_tenant_pinned_bytes", "The disk space of its pinned entries.", |row| row.pinned_bytes as f64),
    ("kiln_tenant_evictions_total", "Entries that were removed to make room.", |row| row.evictions as f64),
];

const NAMESPACES: [Column<NamespaceStats>; 4] = [
    ("kiln_namespace_writes_total", "Entries that were stored.", |row| row.writes as f64),
    ("kiln_namespace_refusals_total", "Writes that were not.", |row| row.refusals as f64),
    ("kiln_namespace_saved_seconds_total", "The time that making its hits took.", |row| row.seconds_saved),
    ("kiln_namespace_stored_bytes", "The disk space that its entries take.", |row| row.stored_bytes as f64),
];

fn table<'a, const N: usize>(
    registry: &Registry,
    (name, help): (&str, &str),
    labels: [&str; N],
    rows: impl Iterator<Item = ([&'a str; N], f64)>,
) {
    if name.ends_with("_total") {
        let counters = register(registry, CounterVec::new(Opts::new(name, help), &labels));
        rows.for_each(|(labels, value)| counters.with_label_values(&labels).inc_by(value));
    } else {
        let gauges = register(registry, GaugeVec::new(Opts::new(name, help), &labels));
        rows.for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
    }
}

pub fn add(
    registry: &Registry,
    GetStatsResponse { tenants, namespaces, .. }: &GetStatsResponse,
    expiries: &[Expiry],
) {
    for (name, help, value) in TENANTS {
        table(registry, (name, help), ["tenant"], tenants.iter().map(|row| ([&*row.name], value(row))));
    }
    for (name, help, value) in NAMESPACES {
        let rows = namespaces.iter().map(|row| ([&*row.tenant, &row.name], value(row)));
        table(registry, (name, help), ["tenant", "namespace"], rows);
    }
    let split = |metric, label, parts: fn(&NamespaceStats) -> [(&'static str, u64); 2]| {
        let rows = namespaces
            .iter()
            .flat_map(|row| parts(row).map(|(part, n)| ([&*row.tenant, &row.name, part], n as f64)));
        table(registry, metric, ["tenant", "namespace", label], rows);
    };
    split(("kiln_namespace_lookups_total", "Lookups, by how they ended."), "outcome", |row| {
        [("hit", row.hits), ("miss", row.misses)]
    });
    split(("kiln_namespace_bytes_total", "Bytes, before compression."), "direction", |row| {
        [("read", row.bytes_read), ("written", row.bytes_written)]
    });
    // Where two certificates have one subject, the last row counts: the sooner.
    let rows = expiries.iter().rev().map(|row| ([&*row.kind, &row.name], row.seconds_left as f64));
    let metric = ("kiln_credential_expiry_seconds", "The time until a token or certificate expires.");
    table(registry, metric, ["kind", "name"], rows);
}
