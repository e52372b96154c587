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
    let said = remarks::are_wanted().then(|| log::aside(|| module.duplicate().remarks(passes, machine)));
    if HAS_ANCHORS.take() {
        module.strip_debug_info();
    }
    // A loop's reasons come first, and then its verdict.
    let mut reasons = Vec::new();
    for remark in said.flatten().unwrap_or_default() {
        match (&remark.pass[..], &remark.name[..]) {
            (_, name) if name.starts_with("Interleaving") => {}
            _ if !remark.is_passed && !remark.is_missed => reasons.push(remark),
            // Its vectors are the user's or kiln's own.
            _ if remark.is_missed && remark.uses_vectors => reasons.clear(),
            (_, "MissedDetails") if !reasons.is_empty() => {
                reasons.drain(..).for_each(|reason| say(&reason, Kind::NotVectorized))
            }
            ("loop-vectorize", "Vectorized") | ("slp-vectorizer", _) => say(&remark, Kind::Vectorized),
            ("loop-vectorize", _) => say(&remark, Kind::NotVectorized),
            ("loop-unroll", "FullyUnrolled") | ("loop-idiom", _) => say(&remark, Kind::Loop),
            _ => {}
        }
        if reasons.last().is_some_and(|last| last.name == "VectorizationNotBeneficial") {
            reasons.drain(..).for_each(|reason| say(&reason, Kind::NotVectorized));
        }
    }
}

fn say(Remark { message, function, file, line, column, .. }: &Remark, kind: Kind) {
    let place = match line {
        0 => None,
        _ if file.starts_with(ANCHOR) => Some(Place::Anchor(*line)),
        _ => Some(Place::Text { file: file.clone(), line: *line, column: *column }),
    };
    remarks::in_function(function, place, kind, &format!("LLVM: {message}"));
}
