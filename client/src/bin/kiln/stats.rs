//! `kiln stats`: the daemon's counters, or those of every node of its fleet.

use crate::{Exit, breakdown::Breakdown, terminal};
use bytesize::ByteSize;
use kiln::{Client, v1};
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Print them as JSON
    #[arg(long)]
    json: bool,

    /// Show every node of the daemon's fleet
    #[arg(long)]
    fleet: bool,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    if args.fleet {
        let nodes = client.fleet().await?;
        return terminal::print(&if args.json {
            terminal::json_line(&fleet_json(&nodes))
        } else {
            fleet_table(&nodes) + &Breakdown::of(nodes.iter().flat_map(|node| &node.stats)).tables()
        });
    }
    let stats = client.stats().await?;
    if args.json {
        return terminal::print(&terminal::json_line(&stats));
    }
    let rate = 100.0 * stats.hits as f64 / stats.requests.max(1) as f64;
    let rows = [
        ("requests", format!("{} in {}", stats.requests, terminal::span(stats.uptime_seconds))),
        ("hits", format!("{} ({rate:.0}%)", stats.hits)),
        ("joined", stats.joined.to_string()),
        ("failures", stats.failures.to_string()),
        ("compiles", stats.compiles.to_string()),
        ("units compiled", stats.units_compiled.to_string()),
        ("crashes", stats.crashes.to_string()),
        ("time saved", terminal::span(stats.seconds_saved)),
        ("entries", format!("{} ({})", stats.entries, ByteSize(stats.bytes))),
        ("disk", format!("{} of {}", ByteSize(stats.disk_bytes), ByteSize(stats.max_disk_bytes))),
        (
            "groups",
            format!(
                "{} stored ({} being made, {} waiting)",
                stats.groups_stored, stats.group_leases, stats.group_waiters
            ),
        ),
        ("evictions", format!("{} to make room, {} on request", stats.evictions, stats.removals)),
        ("store faults", stats.store_faults.to_string()),
        ("workers", format!("{} ({} busy)", stats.workers, stats.busy_workers)),
        ("queued", format!("{} ({} turned away)", stats.queued, stats.refusals)),
    ];
    let rows = rows.into_iter().map(|(name, value)| [name.into(), value]);
    // These are of all tenants together, and so not given to one.
    let is_shown = |[name, _]: &[String; 2]| {
        stats.tenant.is_empty() || !["store faults", "workers"].contains(&name.as_str())
    };
    let tenant = (!stats.tenant.is_empty()).then(|| ["tenant".into(), stats.tenant.clone()]);
    let rows = tenant.into_iter().chain(rows.filter(is_shown)).chain(fleet_rows(&stats));
    terminal::print(&(terminal::table(rows) + &Breakdown::of([&stats]).tables()))
}

/// How the daemon stands with the shared store and with NATS, where it has them.
pub fn fleet_rows(stats: &v1::GetStatsResponse) -> impl Iterator<Item = [String; 2]> {
    let store = format!(
        "{} ({} requests, {} downloads, {} damaged, {} to upload)",
        stats.shared_store,
        stats.shared_requests,
        stats.shared_downloads,
        stats.shared_faults,
        stats.unshared
    );
    let nats = format!(
        "{} ({} messages, {} jobs queued, {} pulled)",
        stats.nats, stats.nats_messages, stats.jobs_queued, stats.jobs_pulled
    );
    let rows =
        [(!stats.shared_store.is_empty(), "shared store", store), (!stats.nats.is_empty(), "NATS", nats)];
    rows.into_iter().filter(|row| row.0).map(|(_, name, value)| [name.into(), value])
}

/// The sum of each count, and under `nodes` each node with its own.
fn fleet_json(nodes: &[v1::Node]) -> Value {
    let mut sums = Map::new();
    for stats in nodes.iter().filter_map(|node| node.stats.as_ref()) {
        let Value::Object(counts) = json!(stats) else { continue };
        for (name, count) in
            counts.into_iter().filter(|(name, count)| count.is_number() && name != "uptime_seconds")
        {
            let sum = sums.entry(name).or_insert(json!(0));
            *sum = match (sum.as_u64(), count.as_u64()) {
                (Some(sum), Some(count)) => json!(sum.saturating_add(count)),
                _ => json!(sum.as_f64().unwrap_or(0.0) + count.as_f64().unwrap_or(0.0)),
            };
        }
    }
    let Breakdown { tenants, namespaces } = Breakdown::of(nodes.iter().flat_map(|node| &node.stats));
    sums.extend([("tenants".into(), json!(tenants)), ("namespaces".into(), json!(namespaces))]);
    sums.insert("nodes".into(), json!(nodes));
    sums.into()
}

fn fleet_table(nodes: &[v1::Node]) -> String {
    let heading = [
        "NODE", "VERSION", "WORKERS", "TARGETS", "TOOLSET", "REQUESTS", "HITS", "COMPILES", "ENTRIES",
        "SAVED", "STORE",
    ];
    let or_dash = |text: &str| if text.is_empty() { "-".into() } else { text.to_owned() };
    let row = |node: &v1::Node, stats: &[&v1::GetStatsResponse], store: &str| {
        let sum = |count: fn(&v1::GetStatsResponse) -> u64| {
            stats.iter().map(|stats| count(stats)).sum::<u64>().to_string()
        };
        [
            node.name.clone(),
            or_dash(&node.version),
            format!("{}/{}", sum(|stats| stats.busy_workers.into()), node.max_workers),
            or_dash(&node.families.join(",")),
            or_dash(&node.toolset),
            sum(|stats| stats.requests),
            sum(|stats| stats.hits),
            sum(|stats| stats.compiles),
            sum(|stats| stats.entries),
            terminal::span(stats.iter().fold(0.0, |sum, stats| sum + stats.seconds_saved)),
            or_dash(store),
        ]
    };
    let rows = nodes.iter().map(|node| match &node.stats {
        Some(stats) => row(node, &[stats], &stats.shared_store),
        None => {
            std::array::from_fn(|column| [&node.name, "no answer"].get(column).unwrap_or(&"").to_string())
        }
    });
    let max_workers = nodes.iter().map(|node| node.max_workers).sum();
    let all = v1::Node { name: "total".into(), max_workers, ..Default::default() };
    let total = row(&all, &nodes.iter().filter_map(|node| node.stats.as_ref()).collect::<Vec<_>>(), "");
    terminal::table([heading.map(String::from)].into_iter().chain(rows).chain([total]))
}
