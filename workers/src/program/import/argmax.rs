//! The place of the first largest or smallest term, as `linalg` has it from torch-mlir:
//!
//! ```mlir
//! %is_better = arith.cmpf ogt, %term, %best : f32
//! %next_best = arith.maximumf %term, %best : f32
//! %next_place = arith.select %is_better, %this_place, %place : i64
//! ```
//!
//! One thread would have to run all of that. It becomes up to three reductions that take their terms in any order.

use super::Importer;
use crate::program::{
    dispatch::LONG_LOOP,
    expr::{self, Expr, Fold, at_most, delinearize, linearize},
};

/// The op that keeps the best, and the comparison that goes with it.
const KINDS: [(&str, &str); 6] = [
    ("arith.maximumf", "ogt"),
    ("arith.minimumf", "olt"),
    ("arith.maxsi", "sgt"),
    ("arith.minsi", "slt"),
    ("arith.maxui", "ugt"),
    ("arith.minui", "ult"),
];

impl Importer<'_> {
    /// One result of a fold without items, if it is such a place.
    pub(super) fn place_of_best(&mut self, outer: &[Expr], whole: &Fold, nth: usize) -> Option<Expr> {
        let Fold { counters, accumulators, firsts, nexts, .. } = whole;
        let &[is_better, place, kept] = &nexts[nth].operands[..] else { return None };
        let &[term, best] = &is_better.operands[..] else { return None };
        let other = accumulators.iter().position(|&accumulator| accumulator == best)?;
        let (op, predicate) = KINDS.into_iter().find(|(op, _)| *op == nexts[other].name())?;
        let is_such = nexts[nth].name() == "arith.select"
            && kept == accumulators[nth]
            && is_better == term.compare(predicate, best)
            && nexts[other].operands == [term, best]
            && !accumulators.iter().any(|&any| term.depends_on(any) || place.depends_on(any))
            && !place.has.load;
        // As it is written, it stays at the best before the first NaN. PyTorch goes to that NaN.
        let goes_to_nan = self.rules.is_model && term.is_float();
        let is_long = self.rules.is_gpu && !at_most(whole.steps(), LONG_LOOP);
        if !is_such || !(goes_to_nan || is_long) || self.body.is_some() {
            return None;
        }

        let mut reduce = |op: &'static str, first: Expr, term: Expr| {
            let own = Expr::local(first.ty);
            let result = self.accumulate(outer, counters, &[first], &[own], &[own.binary(op, term)])[0];
            self.formula(outer, result).at(outer)
        };
        let (sizes, end) = (expr::sizes(counters), whole.steps());
        let step = linearize(counters, &sizes);
        let first_nan = match term.is_float() {
            true => reduce("arith.minsi", end, term.compare("uno", term).select(step, end)),
            false => end,
        };
        let best = reduce(op, firsts[other], step.compare("slt", first_nan).select(term, firsts[other]));
        let is_best = term.compare(if term.is_float() { "oeq" } else { "eq" }, best);
        let first_best = reduce("arith.minsi", end, is_best.select(step, end));
        let place_at = |step: Expr| place.substitute(counters, &delinearize(step, &sizes));
        let written = best.compare(predicate, firsts[other]).select(place_at(first_best), firsts[nth]);
        Some((Expr::from(goes_to_nan) & first_nan.compare("slt", end)).select(place_at(first_nan), written))
    }
}
