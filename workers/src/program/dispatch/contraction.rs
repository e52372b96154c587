//! Sees a batch of matrix products in a store: matmuls of any transposition, convolutions, and their gradients.
//!
//! ```text
//! output[...] = f(sum over depth of left(batch, row, depth) * right(batch, depth, column))
//! ```

use super::{estimate, loops::flatten, only_fold};
use crate::program::{
    expr::{Expr, Fold, Head},
    graph::Store,
};

pub struct Contraction {
    /// A counter each, or 0.
    pub batch: Expr,
    pub row: Expr,
    pub column: Expr,
    pub depth: Expr,
    pub left: Expr,
    pub right: Expr,
    pub first: Expr,
    /// The name and attributes of the op that multiplies, and of the one that adds.
    pub ops: [(&'static str, String); 2],
    /// What stands for the sum in `store`, whose counters are the first three above.
    pub sum: Expr,
    pub store: Store,
}

impl Contraction {
    pub fn of(store: &Store) -> Option<Contraction> {
        let (_, fold) = only_fold(store)?;
        let Fold { counters, accumulators, items, firsts, terms, nexts, .. } = &fold;
        let (&[term], &[next]) = (&terms[..], &nexts[..]) else { return None };
        let op = |expr: Expr, names: [&str; 2]| match &expr.head {
            Head::Op(name, attrs) if names.contains(name) => Some((*name, attrs.clone())),
            _ => None,
        };
        let ops = [op(term, ["arith.mulf", "arith.muli"])?, op(next, ["arith.addf", "arith.addi"])?];
        let is_number = term.ty.scalar().is_some() && [8, 16, 32, 64].contains(&term.ty.bits(0)?);
        if next.operands != [accumulators[0], items[0]] || !is_number || !fold.steps().is_uniform() {
            return None;
        }

        let (mut left, mut right) = (term.operands[0], term.operands[1]);
        let only_in = |one: Expr, other: Expr| {
            Vec::from_iter(
                store.counters.iter().copied().filter(|&at| one.depends_on(at) && !other.depends_on(at)),
            )
        };
        let (mut rows, mut columns) = (only_in(left, right), only_in(right, left));
        // Columns are the later axes of the output, which lie side by side, unless they are very few.
        let count = |counters: &[Expr]| {
            counters.iter().map(|counter| estimate(counter.size())).fold(1, i64::saturating_mul)
        };
        let (is_later, is_few) = (rows.last() > columns.last(), |counters: &[Expr]| count(counters) < 4);
        if (is_later && !is_few(&rows)) || (is_few(&columns) && count(&rows) > count(&columns)) {
            (left, right, rows, columns) = (right, left, columns, rows);
        }
        let others = store.counters.iter().copied().filter(|at| !rows.contains(at) && !columns.contains(at));
        let groups = [&others.collect(), &rows, &columns, counters];
        let [batch, row, column, depth] = groups.map(|group| flatten(group));
        let (old, new) =
            (groups.map(|group| &group[..]).concat(), [batch.1, row.1, column.1, depth.1].concat());

        let sum = Expr::local(term.ty);
        let mut with_sum = [(fold.clone().results()[0], sum)].into();
        let outside =
            |expr: Expr| expr.rewrite(&mut with_sum, &|part| (!part.has.fold).then_some(part), &|part| part);
        let store = store.map(outside).map(|expr| expr.substitute(&old, &new));
        let [left, right, first] = [left, right, firsts[0]].map(|expr| expr.substitute(&old, &new));
        let (batch, row, column, depth) = (batch.0, row.0, column.0, depth.0);
        let store = Store { counters: vec![batch, row, column], ..store };
        Some(Contraction { batch, row, column, depth, left, right, first, ops, sum, store })
    }

    /// `sum + left * right`.
    pub fn step(&self, sum: Expr, left: Expr, right: Expr) -> Expr {
        let [(times, times_attrs), (plus, plus_attrs)] = &self.ops;
        Expr::op_with(
            plus,
            plus_attrs,
            &[sum, Expr::op_with(times, times_attrs, &[left, right], sum.ty)],
            sum.ty,
        )
    }
}
