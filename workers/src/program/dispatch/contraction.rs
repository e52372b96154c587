//! Sees a batch of matrix products in a store: matmuls of any transposition, convolutions, and their gradients.
//!
//! ```text
//! output[...] = f(sum over depth of left(batch, row, depth) * right(batch, depth, column))
//! ```

use super::{count, loops::flatten, only_fold};
use crate::program::{
    expr::{Expr, Fold, Head},
    graph::Store,
};

pub struct Contraction<Counters = Vec<Expr>> {
    pub batch: Counters,
    pub rows: Counters,
    pub columns: Counters,
    pub depth: Counters,
    /// Whether the depth's counters may change places.
    pub any_order: bool,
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
        let Fold { counters, accumulators, items, firsts, terms, nexts, any_order } = &fold;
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

        let (left, right, sum) = (term.operands[0], term.operands[1], Expr::local(term.ty));
        let own = Vec::from_iter(store.counters.iter().copied().filter(|counter| counter.is_counter()));
        let only_in = |one: Expr, other: Expr| {
            Vec::from_iter(own.iter().copied().filter(|&at| one.depends_on(at) && !other.depends_on(at)))
        };
        let (rows, columns) = (only_in(left, right), only_in(right, left));
        let batch = own.iter().copied().filter(|at| !rows.contains(at) && !columns.contains(at)).collect();
        let mut with_sum = [(fold.clone().results()[0], sum)].into();
        let store = store
            .map(|expr| expr.rewrite(&mut with_sum, &|part| (!part.has.fold).then_some(part), &|part| part));

        // Columns are the later axes of the output, which lie side by side, unless they are very few.
        let place = |counters: &[Expr]| own.iter().rposition(|counter| counters.contains(counter));
        let transposes = (place(&rows) > place(&columns) && count(&rows) >= 4)
            || (count(&columns) < 4 && count(&rows) > count(&columns));
        let (depth, any_order, first) = (counters.clone(), *any_order, firsts[0]);
        let it = Contraction { batch, rows, columns, depth, any_order, left, right, first, ops, sum, store };
        Some(if transposes { it.transposed() } else { it })
    }

    /// With each operand in the other's place.
    pub fn transposed(self) -> Contraction {
        Contraction { rows: self.columns, columns: self.rows, left: self.right, right: self.left, ..self }
    }

    /// With one counter, or 0, for each kind.
    pub fn flattened(self) -> Contraction<Expr> {
        let groups = [self.batch, self.rows, self.columns, self.depth];
        let flat = groups.each_ref().map(|group| flatten(group));
        let (old, new) = (groups.concat(), flat.each_ref().map(|(_, values)| &values[..]).concat());
        let [left, right, first] =
            [self.left, self.right, self.first].map(|expr| expr.substitute(&old, &new));
        let [batch, rows, columns, depth] = flat.map(|(counter, _)| counter);
        let store = Store {
            counters: vec![batch, rows, columns],
            ..self.store.map(|expr| expr.substitute(&old, &new))
        };
        Contraction {
            batch,
            rows,
            columns,
            depth,
            any_order: self.any_order,
            left,
            right,
            first,
            ops: self.ops,
            sum: self.sum,
            store,
        }
    }
}

impl<Counters> Contraction<Counters> {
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
