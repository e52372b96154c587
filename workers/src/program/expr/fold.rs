//! Loops inside an expression.

use super::{Expr, Head, steps};
use crate::ir::mlir::Type;

/// The accumulators start as `firsts`. For each value of the counters, the `items` are `terms`, and the accumulators
/// become `nexts`.
#[derive(Clone, Default)]
pub struct Fold {
    pub counters: Vec<Expr>,
    pub accumulators: Vec<Expr>,
    /// Either one for each accumulator, or none. With them, `nexts` do not depend on the counters.
    pub items: Vec<Expr>,
    pub firsts: Vec<Expr>,
    pub terms: Vec<Expr>,
    pub nexts: Vec<Expr>,
    /// Partial results may be taken for items, in any order, and each may start from `firsts`.
    pub any_order: bool,
}

/// How a fold's operands are divided among its fields.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    counters: usize,
    accumulators: usize,
    items: usize,
    any_order: bool,
}

impl Layout {
    /// How many operands are the fold's own variables.
    pub(super) fn bound(&self) -> usize {
        self.counters + self.accumulators + self.items
    }
}

impl Fold {
    pub fn of(expr: Expr) -> Option<Fold> {
        let Head::Fold(Layout { counters, accumulators, items, any_order }) = expr.head else { return None };
        let mut operands = expr.operands.iter().copied();
        let [counters, accumulators, items, firsts, terms, nexts] =
            [counters, accumulators, items, accumulators, items, accumulators]
                .map(|count| operands.by_ref().take(count).collect());
        Some(Fold { counters, accumulators, items, firsts, terms, nexts, any_order })
    }

    pub fn to_expr(&self) -> Expr {
        let Fold { counters, accumulators, items, firsts, terms, nexts, any_order } = self;
        let (count, any_order) = (counters.len(), *any_order);
        let layout =
            Layout { counters: count, accumulators: accumulators.len(), items: items.len(), any_order };
        let operands = [counters, accumulators, items, firsts, terms, nexts].into_iter().flatten();
        Expr::intern(Type::index(), Head::Fold(layout), operands.copied().collect())
    }

    /// The accumulators at the end.
    pub fn results(mut self) -> Vec<Expr> {
        self.counters.retain(|counter| counter.is_counter());
        match self.steps().as_int() {
            Some(0) => self.firsts,
            Some(1) => self.step(&self.firsts, &self.terms),
            _ => {
                let whole = self.to_expr();
                let part = |(at, first): (usize, &Expr)| Expr::intern(first.ty, Head::Part(at), vec![whole]);
                self.firsts.iter().enumerate().map(part).collect()
            }
        }
    }

    pub fn step(&self, accumulators: &[Expr], items: &[Expr]) -> Vec<Expr> {
        let (variables, values) =
            ([&self.accumulators[..], &self.items].concat(), [accumulators, items].concat());
        self.nexts.iter().map(|next| next.substitute(&variables, &values)).collect()
    }

    pub fn steps(&self) -> Expr {
        steps(&self.counters)
    }

    /// The same fold over other counters, in terms of which the old ones are `values`.
    pub fn with_counters(&self, counters: Vec<Expr>, values: &[Expr]) -> Fold {
        let moved = |all: &[Expr]| all.iter().map(|one| one.substitute(&self.counters, values)).collect();
        Fold { counters, terms: moved(&self.terms), nexts: moved(&self.nexts), ..self.clone() }
    }
}
