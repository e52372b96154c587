//! `kiln list`: the stored entries.

use crate::{Exit, filter::Filter, terminal};
use bytesize::ByteSize;
use kiln::{Client, v1};
use std::{
    io::{self, Write},
    ops::ControlFlow,
};

/// Columns are lined up over this many rows at a time, so that a long list takes little memory.
const ROWS_PER_TABLE: usize = 2048;

#[derive(clap::Args)]
pub struct Args {
    /// Print a line of JSON for each entry
    #[arg(long)]
    json: bool,

    /// List what any node or the shared store has, by key
    #[arg(long)]
    fleet: bool,

    #[command(flatten)]
    filter: Filter,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let filter = Some(v1::Filter::from(args.filter)).filter(|filter| *filter != Default::default());
    let (mut unprinted, mut printed) = (Vec::new(), Ok(()));
    let mut print = |entries: &mut Vec<v1::Entry>| {
        let text = match args.json {
            _ if entries.is_empty() => return ControlFlow::Continue(()),
            true => Vec::from_iter(entries.drain(..).map(|entry| terminal::json_line(&entry))).join("\n"),
            false => terminal::table(entries.drain(..).map(row)),
        };
        printed = io::stdout().write_all((text + "\n").as_bytes());
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let see = |page| {
        unprinted.extend(page);
        if unprinted.len() < ROWS_PER_TABLE { ControlFlow::Continue(()) } else { print(&mut unprinted) }
    };
    let unreached = client.list_each(&v1::ListMatchingRequest { filter, fleet: args.fleet }, see).await;
    let _ = print(&mut unprinted);
    terminal::written(printed)?;
    Ok(report_unreached(&unreached?, "may have more"))
}

/// Gives the exit status.
pub fn report_unreached(nodes: &[String], so: &str) -> u8 {
    if !nodes.is_empty() {
        terminal::say("error", &format!("these nodes are silent or too old, and {so}: {}", nodes.join(", ")));
    }
    if nodes.is_empty() { 0 } else { 3 }
}

fn row(entry: v1::Entry) -> [String; 7] {
    let (size, used, provenance) =
        (ByteSize(entry.size).to_string(), terminal::ago(entry.last_used), provenance(&entry));
    [entry.key, entry.kind, size, used, entry.target, entry.names.join(", "), provenance]
}

fn provenance(entry: &v1::Entry) -> String {
    let known = |words: &str, name: &str| (!name.is_empty()).then(|| format!("{words} {name}"));
    let parts = [
        (entry.made > 0).then(|| format!("made {}", terminal::ago(entry.made))),
        known("by", &entry.writer),
        known("of", &entry.tenant).filter(|_| entry.tenant != "default"),
        known("on", &entry.node),
        entry.pinned.then(|| "(pinned)".into()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}
