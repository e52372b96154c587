//! Sorts and scans. Each is a few passes, in which every element has a formula of its own.

use super::{Form, Importer, build::with};
use crate::{
    ir::mlir::Type,
    program::{
        expr::{Expr, Fold},
        graph::{Item, Tensor},
    },
    report::Result,
};

/// What a region makes of two lists of values.
pub struct Combiner {
    pub left: Vec<Expr>,
    pub right: Vec<Expr>,
    pub result: Expr,
}

impl Combiner {
    pub fn locals(tensors: &[Tensor]) -> [Vec<Expr>; 2] {
        [(); 2].map(|()| tensors.iter().map(|tensor| Expr::local(tensor.element)).collect())
    }

    pub fn apply(&self, left: &[Expr], right: &[Expr]) -> Expr {
        self.result.substitute(&[&self.left[..], &self.right].concat(), &[left, right].concat())
    }
}

impl Importer<'_> {
    /// A stable merge sort of the elements' places. In each pass, a binary search finds what comes to a place.
    pub(super) fn sort(&mut self, inputs: &[Tensor], axis: usize, less: &Combiner) -> Result<Vec<Tensor>> {
        let shape = self.common_shape(inputs);
        let (length, index) = (shape[axis], Type::index());
        self.require_that(length.compare("sle", i64::from(i32::MAX)), "cannot sort {0} elements", &[length]);
        let unsorted = self.define(&shape, |at| at[axis].cast("arith.index_cast", Type::int(32)));
        let order = self.doubling(unsorted, length, |order, at, width, level| {
            let place = |mask, within| order.at_where(mask, &with(at, axis, within));
            let is_less = |mask, one: Expr, other: Expr| {
                let keys = |within| {
                    let indices = with(at, axis, place(mask, within).cast("arith.index_cast", index));
                    Vec::from_iter(inputs.iter().map(|input| input.at_where(mask, &indices)))
                };
                less.apply(&keys(one), &keys(other))
            };
            // Two sorted runs, and how many of their elements come before this one.
            let before = at[axis] % (width * 2);
            let (first, second) = (at[axis] - before, at[axis] - before + width);
            let (first_count, second_count) =
                ((length - first).minimum(width), (length - second).minimum(width).maximum(0));
            let [low, high] = [(); 2].map(|()| Expr::local(index));
            let (middle, is_open) = ((low + high) / 2, low.compare("slt", high));
            let is_too_many = is_less(is_open, second + before - 1 - middle, first + middle);
            let search = Fold {
                counters: vec![Expr::counter((level + 1).minimum(32))],
                accumulators: vec![low, high],
                firsts: vec![(before - second_count).maximum(0), before.minimum(first_count)],
                nexts: vec![
                    (is_open & !is_too_many).select(middle + 1, low),
                    (is_open & is_too_many).select(middle, high),
                ],
                ..Default::default()
            };
            let from_first = search.results()[0];
            let (one, other) = (first + from_first, second + before - from_first);
            let (has_one, has_other) =
                (from_first.compare("slt", first_count), (before - from_first).compare("slt", second_count));
            let takes_other = has_other & (!has_one | is_less(has_one & has_other, other, one));
            place(true.into(), takes_other.select(other, one))
        })?;
        let sorted = |input: &Tensor| {
            self.define(&shape, |at| input.at(&with(at, axis, order.at(at).cast("arith.index_cast", index))))
        };
        Ok(inputs.iter().map(sorted).collect())
    }

    /// Each element combined with all before it, or else with all after it.
    pub(super) fn scan(
        &mut self,
        input: Tensor,
        axis: usize,
        is_reversed: bool,
        combine: &Combiner,
    ) -> Result<Tensor> {
        self.doubling(input, input.shape[axis], |partial, at, distance, _| {
            let other = if is_reversed { at[axis] + distance } else { at[axis] - distance };
            let (exists, own) = (other.is_below(input.shape[axis]), partial.at(at));
            let other = partial.at_where(exists, &with(at, axis, other));
            exists.select(
                if is_reversed { combine.apply(&[own], &[other]) } else { combine.apply(&[other], &[own]) },
                own,
            )
        })
    }

    /// A pass for each power of two below `length`. `element` gets the last pass's tensor, indices, that power, and its
    /// logarithm.
    fn doubling(
        &mut self,
        first: Tensor,
        length: Expr,
        element: impl Fn(Tensor, &[Expr], Expr, Expr) -> Expr,
    ) -> Result<Tensor> {
        let firsts = vec![Item::Tensor(first), Item::Scalar(1.into()), Item::Scalar(0.into())];
        let forms = vec![Form::like(first), Form::Scalar(Type::index()), Form::Scalar(Type::index())];
        let goes_on = |_: &mut Self, state: &[Item]| Ok(state[1].element().compare("slt", length));
        let lasts = self.repeat(firsts, forms, goes_on, |this, state| {
            let (last, power, level) =
                (state[0].as_tensor().expect("it has that form"), state[1].element(), state[2].element());
            let next = this.define(&first.shape, |at| element(last, at, power, level));
            Ok(vec![Item::Tensor(next), Item::Scalar(power * 2), Item::Scalar(level + 1)])
        })?;
        Ok(lasts[0].as_tensor().expect("it has that form"))
    }
}
