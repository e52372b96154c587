//! `kiln dir`: snapshots of a folder.

use crate::{Exit, terminal};
use bytesize::ByteSize;
use clap::ValueHint;
use kiln::{Client, Transfer};
use serde_json::json;
use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Store a folder under a name, in the place of any earlier snapshot. Only new files are sent
    Save(Snapshot),
    /// Make a folder equal to a snapshot, removing all else in it. Exits with 1 if there is none
    Restore(Snapshot),
}

#[derive(clap::Args)]
pub struct Snapshot {
    /// Any text. Put in it what the files depend on, such as a version
    name: String,

    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Where the snapshot is kept
    #[arg(long, value_name = "NAME", default_value = "dir")]
    namespace: String,

    /// Print what was moved, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let (Args::Save(snapshot) | Args::Restore(snapshot)) = &args;
    // On another daemon, a snapshot would be out of its readers' reach.
    let folders = client.without_fallback().folders(&snapshot.namespace);
    let (transfer, verb) = match args {
        Args::Save(_) => (folders.save(&snapshot.name, &snapshot.dir).await?, "sent"),
        Args::Restore(_) => (folders.restore(&snapshot.name, &snapshot.dir).await?, "received"),
    };
    let Transfer { files, bytes, files_moved, bytes_moved, left_out, .. } = transfer;
    for path in left_out {
        let why = "it is no file, folder or link within the folder";
        terminal::say("warning", &format!("{} is left out: {why}", path.display()));
    }
    if snapshot.json {
        let (files_verb, bytes_verb) = (format!("files_{verb}"), format!("bytes_{verb}"));
        let report =
            json!({ "files": files, "bytes": bytes, files_verb: files_moved, bytes_verb: bytes_moved });
        return terminal::print(&terminal::json_line(&report));
    }
    if io::stderr().is_terminal() {
        terminal::report(&format!(
            "{files} files, {}; {verb} {files_moved}, {}",
            ByteSize(bytes),
            ByteSize(bytes_moved)
        ));
    }
    Ok(0)
}
