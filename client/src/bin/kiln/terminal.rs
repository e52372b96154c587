//! Writing to stdout and stderr, either of which may have been closed.

use crate::Exit;
use kiln::{Error, printable};
use serde::Serialize;
use std::{
    io::{self, Write},
    time::SystemTime,
};

/// Prints `text` and a newline.
pub fn print(text: &str) -> Exit {
    written(io::stdout().write_all(format!("{text}\n").as_bytes()))
}

/// Of a write to stdout. A reader that has had enough, such as `head`, is no error.
pub fn written(result: io::Result<()>) -> Exit {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::file("write", "standard output".as_ref(), error))
        }
        _ => Ok(0),
    }
}

pub fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("messages are valid JSON")
}

pub fn pretty_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("messages are valid JSON")
}

/// Prints to stderr in one write, so that the lines of parallel commands do not mix.
pub fn report(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Reports `kiln: SEVERITY: MESSAGE`, with any further lines indented.
pub fn say(severity: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    report(&format!("kiln: {severity}: {}", lines.join("\n  ")));
}

/// Reports `error`, and gives its exit status.
pub fn fail(error: &Error) -> u8 {
    say("error", &error.message);
    error.exit_status()
}

/// Rows as lines, with the columns lined up and every cell made printable.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    // One very long cell, such as a native CPU's features, must not widen every line.
    let widths: [usize; N] = std::array::from_fn(|column| width(column).min(64));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A span of time in its largest unit.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86400.0),
    }
}

/// `time` is in seconds since 1970.
pub fn ago(time: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    format!("{} ago", span((now - time as f64).max(0.0)))
}
