//! `kiln export` and `kiln import`: entries of the cache, in a file.

use crate::{Exit, outputs, terminal};
use bytesize::ByteSize;
use clap::ValueHint;
use kiln::{Client, Error, v1};
use std::{
    fs::File,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Export {
    /// The bundle to write; - for stdout
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Keys, or unique prefixes of them [default: all that the daemon has stored]
    #[arg(value_name = "KEY")]
    keys: Vec<String>,

    /// Print what it holds, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Import {
    /// A bundle from `kiln export`; - for stdin
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Print what it held, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn export(client: &Client, args: Export) -> Exit {
    if args.json && outputs::is_standard(&args.file) {
        return Err(crate::usage("--json and the bundle cannot share standard output"));
    }
    let mut output = outputs::open(&args.file)?;
    let contents = client.export(&args.keys, &mut output).await?;
    outputs::commit([output])?;
    if args.json {
        return terminal::print(&terminal::json_line(&contents));
    }
    summarize("exported", &contents)
}

pub async fn import(client: &Client, args: Import) -> Exit {
    let file = open(&args.file).map_err(|error| Error::file("read", &args.file, error))?;
    let response = client.import(file).await?;
    if response.other_toolchain > 0 {
        let count = response.other_toolchain;
        terminal::say(
            "warning",
            &format!(
                "{count} of the artifacts were made by other tools than the daemon has, and will not be hits; `kiln explain` says which tools"
            ),
        );
    }
    if response.not_kept > 0 {
        terminal::say(
            "warning",
            &format!("{} of the entries did not fit in the daemon's store (--max-size)", response.not_kept),
        );
    }
    if args.json {
        return terminal::print(&terminal::json_line(&response));
    }
    summarize("imported", &response.contents.unwrap_or_default())
}

/// A call may be repeated, so what can be read only once is copied to a file first.
fn open(path: &Path) -> io::Result<File> {
    let file = if outputs::is_standard(path) { File::open("/dev/stdin") } else { File::open(path) };
    let mut file = file?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy).map(|_| copy)
}

fn summarize(verb: &str, contents: &v1::BundleContents) -> Exit {
    if io::stderr().is_terminal() {
        let v1::BundleContents { artifacts, groups, values, blobs, bytes, .. } = *contents;
        let (others, size) = (values + blobs, ByteSize(bytes));
        terminal::report(&format!(
            "{verb} {artifacts} artifacts, {groups} groups and {others} entries of other tools, {size}"
        ));
    }
    Ok(0)
}
