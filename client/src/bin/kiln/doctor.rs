//! `kiln doctor`: the daemon, its limits and its tools, and how to get those that are missing.

use crate::{Exit, terminal};
use bytesize::ByteSize;
use kiln::{Client, v1};

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// A missing tool is not a failure: only the requests that need it are.
pub async fn run(client: &Client, args: Args) -> Exit {
    // A healthy stand-in would hide the very trouble that was asked about.
    let client = client.pinned();
    // First, since this may replace an outdated daemon.
    let targets = client.targets(false).await?;
    let (server, address) = (client.server().await?, client.address().await?.to_string());
    let version = env!("CARGO_PKG_VERSION");
    let stats = client.stats().await?;
    if args.json {
        let findings = serde_json::json!({ "version": version, "address": address, "server": server, "tools": targets.tools, "expiring": stats.expiring });
        return terminal::print(&terminal::json_line(&findings));
    }
    let (used, limit) = (ByteSize(stats.disk_bytes), ByteSize(stats.max_disk_bytes));
    let memory = if server.job_memory_bytes == 0 {
        "any memory".into()
    } else {
        ByteSize(server.job_memory_bytes).to_string()
    };
    let job = format!("{} and {memory} a job", terminal::span(server.job_timeout_seconds));
    let mut rows = vec![
        ["kiln".into(), version.into()],
        ["kilnd".into(), format!("{} at {address}, pid {}", server.version, server.pid)],
        ["store".into(), format!("{}: {used} of {limit} used, {} faults", server.dir, stats.store_faults)],
        [
            "limits".into(),
            format!("{} workers; {job}; modules to {}", server.max_workers, ByteSize(server.max_input_bytes)),
        ],
    ];
    if server.max_workers > 0 {
        let why = &server.unconfined;
        rows.push([
            "workers".into(),
            if why.is_empty() { "confined".into() } else { format!("NOT CONFINED: {why}") },
        ]);
    }
    rows.extend(stats.expiring.iter().map(|v1::Expiry { kind, name, seconds_left }| {
        let time = terminal::span(seconds_left.abs() as f64);
        let when =
            if *seconds_left < 0 { format!("EXPIRED {time} ago") } else { format!("EXPIRES in {time}") };
        ["warning".into(), format!("the {kind} {name} {when}")]
    }));
    rows.extend(crate::stats::fleet_rows(&stats));
    for tool in &targets.tools {
        rows.extend(describe(tool, &targets.families));
    }
    terminal::print(&terminal::table(rows))
}

fn describe(tool: &v1::ToolStatus, families: &[v1::TargetFamily]) -> Vec<[String; 2]> {
    if tool.found {
        let found = format!("{} {}", tool.version, tool.path);
        return vec![[tool.name.clone(), format!("ok: {}", found.trim())]];
    }
    let uses = |kind: &&v1::OutputKind| {
        kind.toolchain.iter().flat_map(|tools| &tools.components).any(|c| c.name == tool.name)
    };
    let users = families.iter().flat_map(|family| {
        family.kinds.iter().filter(uses).map(|kind| format!("{} {}", family.name, kind.name))
    });
    let mut rows =
        vec![[tool.name.clone(), format!("MISSING; used for {}", users.collect::<Vec<_>>().join(", "))]];
    rows.extend(tool.searched.iter().map(|place| [String::new(), format!("looked at {place}")]));
    rows.extend(tool.remedy.lines().map(|line| [String::new(), line.into()]));
    rows
}
