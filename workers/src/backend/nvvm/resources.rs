//! Remarks on each kernel's registers, spills and shared memory. Only ptxas knows them, so it is run for them, whatever
//! the kind of the artifact.

use super::ptx::without_lookups;
use crate::{
    inspect::{self, remarks},
    job::Request,
    report::{Failure, Result},
    toolchain::Tool,
};
use kiln_proto::v1::Kernel;
use regex_lite::Regex;

/// Each with the words that follow its number.
const FIGURES: [(&str, &str); 5] = [
    ("registers", "registers"),
    ("spill_store_bytes", "bytes spill stores"),
    ("spill_load_bytes", "bytes spill loads"),
    ("stack_bytes", "bytes stack frame"),
    ("shared_bytes", "bytes smem"),
];

pub fn remark(text: &str, kernels: &[Kernel], request: &Request) {
    let wanted = remarks::are_wanted() && !kernels.is_empty();
    match wanted.then(|| inspect::aside(|| ask_ptxas(text, request))).flatten() {
        Some(Ok(printed)) => printed.split("Compiling entry function '").skip(1).for_each(describe),
        Some(Err(failure)) => {
            for Kernel { name, workgroup_memory: shared, .. } in kernels {
                let why = failure.diagnostic().message;
                let uses =
                    format!("uses {shared} bytes of shared memory; its registers are not known: {why}");
                remarks::on_kernel(name, &uses, &[("shared_bytes", *shared)]);
            }
        }
        None => {}
    }
}

fn ask_ptxas(text: &str, request: &Request) -> Result<String> {
    let (chip, level) = (request.target.arch(), request.settings.opt_level);
    let mut text = without_lookups(text, false)?;
    if level > 0 {
        text = text.replacen(&format!(".target {chip}, debug"), &format!(".target {chip}"), 1);
    }
    let (chip, level) = (format!("--gpu-name={chip}"), format!("--opt-level={level}"));
    let arguments = [&chip[..], &level, "--verbose", "usage.ptx", "--output-file=usage.cubin"];
    match Tool::Ptxas.run_on(("usage.ptx", text.into()), &arguments, "usage.cubin", &request.scratch)? {
        (true, printed, _) => Ok(printed),
        (false, printed, _) => Err(Failure::input(printed.lines().next().unwrap_or("ptxas has failed"))),
    }
}

/// From the kernel's name on, what ptxas has printed of it. The first of each figure is its own, and not a callee's.
fn describe(printed: &str) {
    let figures = FIGURES.map(|(name, words)| {
        let found = Regex::new(&format!(r"(\d+) {words}")).expect("a valid pattern").captures(printed);
        (name, found.and_then(|found| found[1].parse().ok()).unwrap_or(0))
    });
    let [registers, stores, loads, stack, shared] = figures.map(|(_, number)| number);
    let uses = format!(
        "uses {registers} registers, {shared} bytes of shared memory and {stack} bytes of stack; \
         spills: {stores} bytes stored, {loads} loaded"
    );
    remarks::on_kernel(printed.split('\'').next().unwrap_or_default(), &uses, &figures);
}
