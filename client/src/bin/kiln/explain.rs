//! `kiln explain`: would a request hit, and if not, why.

use crate::{Exit, options::OptionFlags, outputs, terminal};
use clap::ValueHint;
use kiln::{Client, Fault, Kind, Request, Target, printable, v1};
use std::path::PathBuf;

/// `--json` has more.
const MAX_NAMES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A module; - for stdin
    #[arg(value_hint = ValueHint::FilePath)]
    input: PathBuf,

    /// As for compile
    #[arg(short, long)]
    target: String,

    /// As for compile [default: the target's]
    #[arg(long, value_name = "KIND")]
    emit: Option<Kind>,

    /// Nothing is written, but as for compile, its extension chooses the kind
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let target = Target::parse_here(&args.target)?;
    let kind = outputs::kind(args.emit, args.output.as_deref(), target.family())?;
    let mut request = Request::new(outputs::read_module(&args.input)?, target);
    (request.kind, request.options) = (kind, args.options.to_options());
    let answer = match client.explain(&request).await {
        Err(mut error) if error.fault == Fault::Input => {
            error.message = format!(
                "miss: {} cannot be read, and `kiln compile` shows where: {error}",
                request.module.name()
            );
            return Err(error);
        }
        other => other?,
    };
    terminal::print(&if args.json {
        terminal::json_line(&answer)
    } else {
        let located = [(request.options.debug_info, "-g"), (request.options.checks, "--checks")];
        describe(&answer, located.into_iter().find_map(|(is_set, flag)| is_set.then_some(flag)))
    })
}

/// `locating` is the flag that keeps locations, if one is given.
fn describe(answer: &v1::ExplainResponse, locating: Option<&str>) -> String {
    let v1::ExplainResponse { hit, key, evicted, nearest, differences, changed, added, removed, relation } =
        answer;
    let head = match (hit, evicted, nearest.is_empty()) {
        (true, ..) => format!("hit: {key}"),
        (_, true, _) => "miss: this was compiled before, and has been evicted".into(),
        (.., true) => "miss: the daemon has stored no artifact".into(),
        _ if relation == "other" => format!(
            "miss: this module is new to the store. The nearest entry is {nearest:.12}, of another module, and"
        ),
        _ if relation == "similar" => {
            format!("miss: the nearest entry is {nearest:.12}, which may be of another file, and since then")
        }
        _ => format!("miss: the nearest entry is {nearest:.12}, and since then"),
    };
    let edits = [("changed", changed), ("added", added), ("removed", removed)];
    let edits =
        Vec::from_iter(edits.into_iter().filter(|(_, names)| !names.is_empty()).map(|(how, names)| {
            let more = if names.len() > MAX_NAMES {
                format!(" and {} more", names.len() - MAX_NAMES)
            } else {
                String::new()
            };
            format!("\n    {how}: {}{more}", printable(&names[..names.len().min(MAX_NAMES)].join(", ")))
        }));
    let lines = differences.iter().map(|difference| {
        let details = if difference.field == "module" { edits.concat() } else { String::new() };
        format!("\n  {}{details}", printable(&sentence(difference, relation, locating)))
    });
    printable(&head) + &lines.collect::<String>()
}

fn sentence(difference: &v1::Difference, relation: &str, locating: Option<&str>) -> String {
    let v1::Difference { field, name, earlier, now } = difference;
    let (what, absent) = match (field.as_str(), name.as_str()) {
        ("module", _) => {
            let (cause, caveat) = match (relation, locating) {
                ("edited", None) => ("the file was edited, so ", String::new()),
                ("edited", Some(flag)) => {
                    ("the file was edited, so ", format!("; with {flag}, so much as its layout counts"))
                }
                ("other", _) | (_, None) => ("", String::new()),
                (_, Some(flag)) => ("", format!("; with {flag}, so much as its name or layout counts")),
            };
            return format!("{cause}the module differs{caveat}");
        }
        ("path", _) => {
            let flag = locating.unwrap_or("-g");
            return format!("the input's name, which {flag} records, was {earlier}, and is {now}");
        }
        ("toolchain", _) => {
            let [earlier, now] = [earlier, now]
                .map(|digest| if digest.is_empty() { "missing".into() } else { format!("{digest:.12}") });
            return format!("the toolchain's {name} was {earlier}, and is {now}");
        }
        ("option", "opt_level") => ("the option -O".into(), ""),
        ("option", "debug_info") => ("the option -g".into(), ""),
        ("option", _) => (format!("the option --{}", name.replace('_', "-")), "not given"),
        ("feature", _) => (format!("the target's feature {name}"), "not named"),
        ("kind", _) => ("the kind of output".into(), ""),
        _ => (format!("the target's {field}"), "not named"),
    };
    let [earlier, now] = [earlier, now].map(|value| if value.is_empty() { absent } else { value });
    format!("{what} was {earlier}, and is {now}")
}
