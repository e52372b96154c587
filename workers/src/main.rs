//! `kiln-worker`: lowers modules for `kilnd`. `worker.proto` says how the two talk.
//!
//! A job takes one step. [`front`] parses an input into its canonical form. A [`backend`] lowers that form, with the
//! stages that targets share in [`lower`], and ends in [`link`]. If the form is large, [`partition`] cuts it into
//! units instead, which other jobs lower and one more links. A [`program`] is always cut. All reach MLIR and LLVM through [`ir`], and run in a
//! [`sandbox`], and tell [`inspect`] what they do.

mod backend;
mod front;
mod inspect;
mod ir;
mod job;
mod link;
mod lower;
mod partition;
mod program;
mod report;
mod sandbox;
mod serve;
mod toolchain;
mod warm;

use kiln_proto::worker::Confinement;
use std::{io, process::ExitCode};

const USAGE: &str = "kiln-worker lowers modules for kilnd, which starts it. To compile, use `kiln compile`.\n\n\
                     usage: kiln-worker describe | ops | serve CONFINEMENT | --version";

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into()).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["describe"] => serve::describe()?,
        ["ops"] => println!("{}", ir::mlir::op_names().join("\n")),
        ["serve", mode] if let Some(mode) = Confinement::from_str_name(mode) => {
            return serve::serve(mode);
        }
        ["--version" | "-V"] => {
            println!("kiln-worker {} (LLVM {})", env!("CARGO_PKG_VERSION"), ir::llvm::version())
        }
        ["--help" | "-h"] => println!("{USAGE}"),
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
