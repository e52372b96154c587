//! `kiln env`: the settings that point other tools at the daemon.

mod tools;

use crate::{Exit, terminal, usage};
use clap::ValueEnum;
use kiln::{Client, Error};
use serde_json::{Map, json};
use tools::{Daemon, Settings, Tool};

#[derive(clap::Args)]
pub struct Args {
    /// [default: all that the daemon serves]
    #[arg(value_name = "TOOL", ignore_case = true)]
    tools: Vec<Tool>,

    /// Where their entries are kept [default: each tool's own name]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,

    /// Print one JSON object, with each tool's variables or lines
    #[arg(long)]
    json: bool,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    args.namespace.as_deref().map_or(Ok(()), kiln_proto::check_namespace)?;
    let (server, address) = (client.server().await?, client.pinned().address().await?);
    let daemon = Daemon::new(address, server, client.credentials());
    let mut all = Vec::new();
    for tool in if args.tools.is_empty() { Tool::value_variants() } else { &args.tools } {
        let name = tool.to_possible_value().expect("no tool is hidden").get_name().to_owned();
        match tool.settings(&daemon, &name, args.namespace.as_deref()) {
            // These would replace a manager that works with one that may not.
            Ok(_) if args.tools.is_empty() && !args.json && matches!(tool, Tool::Triton) => {
                let note =
                    "set TRITON_CACHE_MANAGER=kiln.triton:CacheManager, or see `kiln env triton`".into();
                all.push((name, Settings { note, ..Default::default() }))
            }
            Ok(settings) => all.push((name, settings)),
            Err(why) if args.tools.is_empty() => {
                all.push((name, Settings { note: why, ..Default::default() }))
            }
            Err(why) => return Err(usage(format!("{name}: {why}"))),
        }
    }
    terminal::print(&match &all[..] {
        _ if args.json => {
            terminal::json_line(&Map::from_iter(all.into_iter().map(|(name, it)| (name, json!(it)))))
        }
        [(_, Settings { lines, file, .. })] if !file.is_empty() => lines.join("\n"),
        _ => all.iter().map(for_a_shell).collect::<Result<Vec<_>, _>>()?.join("\n"),
    })
}

/// What belongs in a file is a comment here.
fn for_a_shell((name, settings): &(String, Settings)) -> Result<String, Error> {
    let Settings { variables, file, note, .. } = settings;
    let advice = if file.is_empty() { note.clone() } else { format!("run `kiln env {name} >> {file}`") };
    let mut lines = vec![if advice.is_empty() { format!("# {name}") } else { format!("# {name}: {advice}") }];
    for (variable, value) in variables {
        let quoted = shlex::try_quote(value).map_err(|error| usage(format!("{variable}: {error}")))?;
        lines.push(format!("export {variable}={quoted}"));
    }
    Ok(lines.join("\n"))
}
