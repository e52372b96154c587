//! Reductions: which may take their terms in another order, and how long ones are divided.

use super::Importer;
use crate::program::{
    dispatch::LONG_LOOP,
    expr::{self, Expr, Fold, Head, delinearize},
};

/// The ops whose operands may be regrouped, and for each what leaves any operand as it is. Those without may take one
/// twice.
const ASSOCIATIVE: [(&str, Option<f64>); 15] = [
    ("arith.addf", Some(-0.0)),
    ("arith.mulf", Some(1.0)),
    ("arith.addi", Some(0.0)),
    ("arith.muli", Some(1.0)),
    ("arith.xori", Some(0.0)),
    ("arith.andi", None),
    ("arith.ori", None),
    ("arith.maximumf", None),
    ("arith.minimumf", None),
    ("arith.maxnumf", None),
    ("arith.minnumf", None),
    ("arith.maxsi", None),
    ("arith.minsi", None),
    ("arith.maxui", None),
    ("arith.minui", None),
];

impl Importer<'_> {
    /// What `accumulators` are in the end, if they start as `firsts` and become `nexts` for each value of `counters`.
    /// All may depend on `outer`.
    pub(super) fn accumulate(
        &mut self,
        outer: &[Expr],
        counters: &[Expr],
        firsts: &[Expr],
        accumulators: &[Expr],
        nexts: &[Expr],
    ) -> Vec<Expr> {
        let (counters, firsts, accumulators) = (counters.to_vec(), firsts.to_vec(), accumulators.to_vec());
        let fold = Fold { counters, accumulators, firsts, nexts: nexts.into(), ..Default::default() };
        let by_itself = |(nth, together)| {
            self.associative(outer, &fold, nth)
                .or_else(|| self.place_of_best(outer, &fold, nth))
                .unwrap_or(together)
        };
        fold.clone().results().into_iter().enumerate().map(by_itself).collect()
    }

    /// Whether floats may be combined in another order. A GPU must, or a long reduction would be left to one thread.
    pub(super) fn may_reorder(&self, counters: &[Expr]) -> bool {
        self.rules.is_fast
            || (self.rules.is_gpu && expr::steps(counters).as_int().is_none_or(|steps| steps > LONG_LOOP))
    }

    /// One result of a fold without items, if that only combines a term with its own accumulator.
    pub(super) fn associative(&mut self, outer: &[Expr], whole: &Fold, nth: usize) -> Option<Expr> {
        let (next, own, mut first) = (whole.nexts[nth], whole.accumulators[nth], whole.firsts[nth]);
        let (Head::Op(name, attrs), &[left, right]) = (&next.head, &next.operands[..]) else { return None };
        let (_, neutral) = ASSOCIATIVE.into_iter().find(|(known, _)| known == name)?;
        let mut term = if left == own { right } else { left };
        if (left != own && right != own) || whole.accumulators.iter().any(|&any| term.depends_on(any)) {
            return None;
        }
        let (mut attrs, is_rounded) = (&attrs[..], own.is_float() && neutral.is_some());
        if self.rules.is_fast && is_rounded {
            attrs = "fastmath = #arith.fastmath<contract>";
            first = first.widened();
            term = match term.operands[..] {
                [left, right] if term.name() == "arith.mulf" => {
                    let factors = [left.widened(), right.widened()];
                    Expr::op_with("arith.mulf", "fastmath = #arith.fastmath<contract>", &factors, first.ty)
                }
                _ => term.widened(),
            };
        }
        let any_order = !is_rounded || self.may_reorder(&whole.counters);
        let is_neutral =
            |neutral: f64| first.as_float().or(first.as_int().map(|it| it as f64)) == Some(neutral);
        let start =
            neutral.filter(|&neutral| any_order && !is_neutral(neutral)).map(|neutral| first.like(neutral));
        let [accumulator, item] = [(); 2].map(|()| Expr::local(first.ty));
        let fold = Fold {
            counters: whole.counters.clone(),
            accumulators: vec![accumulator],
            items: vec![item],
            firsts: vec![start.unwrap_or(first)],
            terms: vec![term],
            nexts: vec![Expr::op_with(name, attrs, &[accumulator, item], first.ty)],
            any_order,
        };
        let result = self.fold(outer, fold)[0];
        Some(start.map_or(result, |_| first.binary(name, result)).cast("arith.truncf", own.ty))
    }

    /// The results of a fold. A long one first gives a tensor of partial results, which many threads can compute.
    pub(super) fn fold(&mut self, outer: &[Expr], mut fold: Fold) -> Vec<Expr> {
        let outputs = expr::steps(outer);
        let pays = self.rules.is_gpu || outputs.as_int().is_some_and(|outputs| outputs < 16);
        let steps = fold
            .steps()
            .as_int()
            .filter(|&steps| steps > LONG_LOOP && fold.any_order && pays && self.body.is_none());
        let Some(steps) = steps else { return fold.results() };
        // Equal pieces keep a contraction one.
        let length =
            (LONG_LOOP / 8..=LONG_LOOP).rev().find(|length| steps % length == 0).unwrap_or(LONG_LOOP);
        let piece = Expr::counter(Expr::from(steps).div_ceil(length));
        let step = Expr::counter((Expr::from(steps) - piece * length).minimum(length).maximum(0));
        let partial =
            fold.with_counters(vec![step], &delinearize(piece * length + step, &expr::sizes(&fold.counters)));
        let counters = [&[piece], outer].concat();
        fold.terms = partial
            .results()
            .into_iter()
            .map(|result| self.formula(&counters, result).at(&counters))
            .collect();
        self.fold(outer, Fold { counters: vec![piece], ..fold })
    }
}
