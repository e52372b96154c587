//! What LLVM's vectorisers say of the user's loops.
//!
//! They name a loop by its debug location, which could change the artifact. So MLIR's anchors become such locations only
//! until a copy of the module has been optimised for its remarks.

use super::{
    log,
    remarks::{self, Kind},
};
use crate::{
    ir::{
        llvm::{self, Machine, Remark},
        mlir::{self, ANCHOR, Location},
    },
    report::{Place, Result},
};
use kiln_proto::Cpu;
use std::cell::Cell;

thread_local! {
    static HAS_ANCHORS: Cell<bool> = const { Cell::new(false) };
}

/// For a module that is about to be translated. With `-g` it has locations already.
pub fn keep_anchors(module: &mut mlir::Module) -> Result<()> {
    if log::with(|log| log.options.remarks && !log.has_debug_info) != Some(true) {
        return Ok(());
    }
    HAS_ANCHORS.set(true);
    let add_locations = || {
        module.op().relocate(|op| {
            let anchor =
                |op: mlir::Op| if let Place::Anchor(index) = op.place() { Some(index) } else { None };
            Location::anchor(anchor(op).or_else(|| anchor(op.parent()?)).unwrap_or(0), "")
        });
        module.run("ensure-debug-info-scope-on-llvm-func")
    };
    log::aside(add_locations).unwrap_or(Ok(()))
}

/// A copy as it would be without [`keep_anchors`], if that differs.
pub(super) fn without_anchors(module: &llvm::Module) -> Option<llvm::Module> {
    let mut copy = HAS_ANCHORS.get().then(|| module.duplicate())?;
    copy.strip_debug_info();
    Some(copy)
}

/// For a module that is about to be optimised with `passes`.
pub fn remark_on_loops(module: &mut llvm::Module, passes: &str, machine: &Machine) {
    // A GPU's threads are its lanes, so a loop that stays scalar is no loss there.
    let is_cpu = Cpu::ALL.iter().any(|cpu| cpu.triple() == machine.triple);
    if remarks::are_wanted() && machine.opt_level > 1 {
        let said = log::aside(|| module.stand_in().remarks(passes, machine)).unwrap_or_default();
        let worth_saying =
            classify(said).into_iter().filter(|(_, kind)| is_cpu || *kind != Kind::NotVectorized);
        worth_saying.for_each(|(remark, kind)| say(&remark, kind));
    } else if remarks::are_wanted() && is_cpu {
        for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
            let why = "LLVM vectorizes nothing below -O2";
            remarks::in_function(&function.name(), None, Kind::NotVectorized, why);
        }
    }
    if HAS_ANCHORS.take() {
        module.strip_debug_info();
    }
}

/// Of a loop that is not vectorised, LLVM gives the reasons first and then its verdict.
fn classify(said: Vec<Remark>) -> Vec<(Remark, Kind)> {
    let (mut kept, mut reasons) = (Vec::new(), Vec::new());
    for remark in said {
        match (&remark.pass[..], &remark.name[..]) {
            (_, name) if name.starts_with("Interleaving") => {}
            _ if !remark.is_passed && !remark.is_missed => reasons.push((remark, Kind::NotVectorized)),
            // It has vectors already.
            _ if remark.is_missed && remark.uses_vectors => reasons.clear(),
            (_, "MissedDetails" | "Interleaved") if !reasons.is_empty() => kept.append(&mut reasons),
            ("loop-vectorize", "Vectorized") | ("slp-vectorizer", _) => kept.push((remark, Kind::Vectorized)),
            ("loop-vectorize", _) => kept.push((remark, Kind::NotVectorized)),
            ("loop-unroll", "FullyUnrolled") | ("loop-idiom", _) => kept.push((remark, Kind::Loop)),
            _ => {}
        }
    }
    kept.into_iter().chain(reasons).collect()
}

fn say(Remark { message, function, file, line, column, .. }: &Remark, kind: Kind) {
    let is_input = |log: &mut log::Log| log.input_name.trim_start_matches("./") == file;
    let place = match line {
        0 => None,
        _ if file.starts_with(ANCHOR) => Some(Place::Anchor(*line)),
        _ if log::with(is_input) == Some(true) => Some(Place::in_input(*line, *column)),
        _ => Some(Place::Text { file: file.clone(), line: *line, column: *column }),
    };
    remarks::in_function(function, place, kind, &format!("LLVM: {message}"));
}
