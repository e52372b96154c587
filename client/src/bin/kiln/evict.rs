//! `kiln evict`: removes entries from the whole fleet, so that the next request for each misses.

use crate::{Exit, filter::Filter, list::report_unreached, terminal, usage};
use bytesize::ByteSize;
use kiln::{Client, Error, Fault, v1};

#[derive(clap::Args)]
pub struct Args {
    /// Keys, or unique prefixes of them. Without any, all that the filters match
    #[arg(value_name = "KEY", conflicts_with_all = ["writer", "namespace", "target", "since", "before", "dry_run", "json"])]
    keys: Vec<String>,

    /// Only say how much the filters match
    #[arg(long)]
    dry_run: bool,

    /// Print that as JSON
    #[arg(long)]
    json: bool,

    /// As for list; an eviction reaches the whole fleet in any case
    #[arg(long)]
    fleet: bool,

    #[command(flatten)]
    filter: Filter,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let filter = v1::Filter::from(args.filter);
    if !args.keys.is_empty() {
        let client = client.for_tenant(Some(filter.tenant).filter(|name| !name.is_empty()));
        return each_key(&args.keys, async |key| client.evict(key).await.map(drop)).await;
    }
    if filter == Default::default() || filter.writer.as_deref() == Some("") {
        return Err(usage("name keys, or a filter that is not empty, such as --writer NAME"));
    }
    let evicted = client.evict_matching(filter, args.dry_run).await?;
    let verb = if args.dry_run { "would remove" } else { "removed" };
    let noun = if evicted.entries == 1 { "entry" } else { "entries" };
    terminal::print(&match args.json {
        true => terminal::json_line(&evicted),
        false => format!("{verb} {} {noun}, {}", evicted.entries, ByteSize(evicted.bytes)),
    })?;
    Ok(report_unreached(&evicted.unreached, "may still have copies"))
}

/// A key that fails does not keep the others from being tried.
pub async fn each_key(keys: &[String], act: impl AsyncFn(&str) -> Result<(), Error>) -> Exit {
    let mut status = 0;
    for key in keys {
        match act(key).await {
            Ok(()) => {}
            Err(error) if error.fault == Fault::Unavailable => return Err(error),
            Err(error) => status = status.max(terminal::fail(&error)),
        }
    }
    Ok(status)
}
