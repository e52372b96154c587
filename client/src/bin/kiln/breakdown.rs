//! The figures of each tenant and namespace, for `kiln stats`.

use crate::terminal;
use bytesize::ByteSize;
use kiln::v1::{GetStatsResponse, NamespaceStats, TenantStats};
use std::collections::BTreeMap;

pub struct Breakdown {
    pub tenants: Vec<TenantStats>,
    pub namespaces: Vec<NamespaceStats>,
}

fn rate(hits: u64, requests: u64) -> String {
    format!("{hits} ({:.0}%)", 100.0 * hits as f64 / requests.max(1) as f64)
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

impl Breakdown {
    /// Summed over these nodes.
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a GetStatsResponse>) -> Breakdown {
        let (mut tenants, mut namespaces) =
            (BTreeMap::<_, TenantStats>::new(), BTreeMap::<_, NamespaceStats>::new());
        macro_rules! add {
            ($sums:ident[$key:expr] += $row:ident: $($field:ident),*) => {
                $sums.entry($key).and_modify(|sum| { $(sum.$field += $row.$field;)* }).or_insert_with(|| $row.clone())
            };
        }
        for stats in nodes {
            for row in &stats.tenants {
                add!(tenants[&row.name] += row: requests, hits, joined, failures, seconds_saved, entries, disk_bytes,
                    max_disk_bytes, pinned_bytes, evictions);
            }
            for row in &stats.namespaces {
                add!(namespaces[(&row.tenant, &row.name)] += row: hits, misses, writes, refusals, bytes_read,
                    bytes_written, entries, stored_bytes, waiting, seconds_saved);
            }
        }
        Breakdown { tenants: tenants.into_values().collect(), namespaces: namespaces.into_values().collect() }
    }

    /// Each after an empty line, if it has anything to tell.
    pub fn tables(&self) -> String {
        let has_tenants = self.tenants.len() > 1;
        let tenants = self.tenants.iter().map(|row| {
            let limit = if row.max_disk_bytes > 0 { size(row.max_disk_bytes) } else { "-".into() };
            let (saved, hits) = (terminal::span(row.seconds_saved), rate(row.hits, row.requests));
            let [requests, entries, evictions] =
                [row.requests, row.entries, row.evictions].map(|n| n.to_string());
            [
                row.name.clone(),
                requests,
                hits,
                saved,
                entries,
                size(row.disk_bytes),
                limit,
                size(row.pinned_bytes),
                evictions,
            ]
        });
        let namespaces = self.namespaces.iter().map(|row| {
            let name = if has_tenants { format!("{}/{}", row.tenant, row.name) } else { row.name.clone() };
            let (saved, hits) = (terminal::span(row.seconds_saved), rate(row.hits, row.hits + row.misses));
            let [misses, writes, refusals] = [row.misses, row.writes, row.refusals].map(|n| n.to_string());
            [
                name,
                hits,
                misses,
                writes,
                refusals,
                size(row.bytes_read),
                size(row.bytes_written),
                size(row.stored_bytes),
                saved,
            ]
        });
        let mut text = String::new();
        if has_tenants || self.tenants.iter().any(|row| row.max_disk_bytes + row.pinned_bytes > 0) {
            let heading =
                ["TENANT", "REQUESTS", "HITS", "SAVED", "ENTRIES", "DISK", "LIMIT", "PINNED", "EVICTIONS"];
            text +=
                &format!("\n\n{}", terminal::table([heading.map(String::from)].into_iter().chain(tenants)));
        }
        if !self.namespaces.is_empty() {
            let heading =
                ["NAMESPACE", "HITS", "MISSES", "WRITES", "REFUSED", "READ", "WRITTEN", "STORED", "SAVED"];
            text += &format!(
                "\n\n{}",
                terminal::table([heading.map(String::from)].into_iter().chain(namespaces))
            );
        }
        text
    }
}
