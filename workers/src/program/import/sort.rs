//! Sorts and scans. Each is a few passes, in which every element has a formula of its own.

use super::{Form, Importer, build::with};
use crate::{
    ir::mlir::Type,
    program::{
        expr::{Expr, Fold, at_most, linearize},
        graph::{Buffer, Item, Store, Tensor},
    },
    report::Result,
};

/// A sort starts from runs of 2 to the power of this, or is one run if it has at most twice as many elements.
const RUN_LEVEL: i64 = 6;

/// Up to so many of a sort's first elements are each found by a reduction.
const MAX_SELECTED: i64 = 128;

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
    /// As [`Importer::sort`], where only so many at the start of the axis are used.
    pub(super) fn sort_the_first(
        &mut self,
        count: Expr,
        inputs: &[Tensor],
        axis: usize,
        less: &Combiner,
    ) -> Result<Vec<Tensor>> {
        let shape = self.common_shape(inputs);
        let pays = |&count: &i64| {
            (1..=MAX_SELECTED).contains(&count) && !at_most(shape[axis], (8 * count).max(2 << RUN_LEVEL))
        };
        let Some(count) = count.as_int().filter(pays) else { return self.sort(inputs, axis, less) };
        let (length, word, index) = (shape[axis], Type::int(32), Type::index());
        self.require_that(length.compare("sle", i64::from(i32::MAX)), "cannot sort {0} elements", &[length]);
        let none = self.define(&with(&shape, axis, count.into()), |_| Expr::zero(word));
        let (firsts, forms) =
            (vec![Item::Tensor(none), Item::Scalar(0.into())], vec![Form::like(none), Form::Scalar(index)]);
        let goes_on =
            |_: &mut Self, state: &[Item]| Ok(state[1].element().compare("slt", length.minimum(count)));
        let lasts = self.repeat(firsts, forms, goes_on, |this, state| {
            let (places, nth) = (state[0].as_tensor().expect("it has that form"), state[1].element());
            let outer = Expr::counters(&with(&shape, axis, 1.into()));
            let last = (nth.compare("sgt", 0))
                .select(places.at(&with(&outer, axis, (nth - 1).maximum(0))), Expr::int(word, -1));
            let place = this.place_after(last, inputs, (&outer, axis), less);
            let next = this.formula(&outer, place);
            Ok(vec![
                Item::Tensor(this.insert(places, next, |at| with(at, axis, nth))?),
                Item::Scalar(nth + 1),
            ])
        })?;
        let places = lasts[0].as_tensor().expect("it has that form");
        let place = |at: &[Expr]| {
            places.at(&with(at, axis, at[axis].minimum(count - 1))).cast("arith.index_cast", index)
        };
        Ok(inputs
            .iter()
            .map(|input| self.define(&shape, |at| input.at(&with(at, axis, place(at)))))
            .collect())
    }

    /// The place of the element that a sort puts after the one at `last`, or first if that is -1.
    fn place_after(
        &mut self,
        last: Expr,
        inputs: &[Tensor],
        (outer, axis): (&[Expr], usize),
        less: &Combiner,
    ) -> Expr {
        // An element is its keys, and then its place.
        let element = |at: Expr, place: Expr| {
            Vec::from_iter(inputs.iter().map(|it| it.at(&with(outer, axis, at))).chain([place]))
        };
        let (keys, none, counter) = (inputs.len(), last.like(-1.0), Expr::counter(inputs[0].shape[axis]));
        let is_before = |one: &[Expr], other: &[Expr]| {
            less.apply(&one[..keys], &other[..keys])
                | (!less.apply(&other[..keys], &one[..keys]) & one[keys].compare("slt", other[keys]))
        };
        let mut terms = element(counter, counter.cast("arith.index_cast", last.ty));
        let previous = element(last.maximum(last.like(0.0)).cast("arith.index_cast", Type::index()), last);
        terms[keys] = (last.compare("eq", none) | is_before(&previous, &terms)).select(terms[keys], none);
        let [accumulators, items] =
            [(); 2].map(|()| Vec::from_iter(terms.iter().map(|term| Expr::local(term.ty))));
        let replaces = items[keys].compare("ne", none)
            & (accumulators[keys].compare("eq", none) | is_before(&items, &accumulators));
        let nexts =
            items.iter().zip(&accumulators).map(|(&item, &kept)| replaces.select(item, kept)).collect();
        let firsts = terms[..keys].iter().map(|term| Expr::zero(term.ty)).chain([none]).collect();
        let fold =
            Fold { counters: vec![counter], accumulators, items, firsts, terms, nexts, any_order: true };
        self.fold(outer, fold)[keys].maximum(last.like(0.0))
    }

    /// A stable merge sort of the elements' places. In each pass, a binary search finds what comes to a place.
    pub(super) fn sort(&mut self, inputs: &[Tensor], axis: usize, less: &Combiner) -> Result<Vec<Tensor>> {
        let shape = self.common_shape(inputs);
        let (length, index) = (shape[axis], Type::index());
        self.require_that(length.compare("sle", i64::from(i32::MAX)), "cannot sort {0} elements", &[length]);
        let level = if at_most(length, 2 << RUN_LEVEL) { RUN_LEVEL + 1 } else { RUN_LEVEL };
        let runs = self.sort_runs(
            inputs,
            &shape,
            axis,
            less,
            length.as_int().map_or(1 << level, |known| known.clamp(1, 1 << level)).into(),
        )?;
        let order = self.doubling(runs, length, level, |order, at, width, level| {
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

    /// The places of the elements, sorted within each run of this length. An element counts those that come before it.
    fn sort_runs(
        &mut self,
        inputs: &[Tensor],
        shape: &[Expr],
        axis: usize,
        less: &Combiner,
        run: Expr,
    ) -> Result<Tensor> {
        let word = Type::int(32);
        let (at, which) = (Expr::counters(&with(shape, axis, run)), Expr::counter(shape[axis].div_ceil(run)));
        let (own, start) = (at[axis], which * run);
        let count = (shape[axis] - start).minimum(run).maximum(0);
        let (other, exists) = (Expr::counter(count), own.compare("slt", count));
        let keys = |mask, within| {
            Vec::from_iter(inputs.iter().map(|it| it.at_where(mask, &with(&at, axis, start + within))))
        };
        let (own_keys, other_keys) = (keys(exists, own), keys(true.into(), other));
        let [own_place, other_place] = [own, other].map(|place| place.cast("arith.index_cast", word));
        let comes_before = (other_place.compare("slt", own_place) & !less.apply(&own_keys, &other_keys))
            | (other_place.compare("sgt", own_place) & less.apply(&other_keys, &own_keys));
        let (sum, counters) = (Expr::local(word), [&at[..axis], &at[axis + 1..], &[which, own]].concat());
        let next = sum.binary("arith.addi", comes_before.cast("arith.extui", word));
        let counting = Fold {
            counters: vec![other],
            accumulators: vec![sum],
            firsts: vec![Expr::zero(word)],
            nexts: vec![next],
            ..Default::default()
        };
        let rank = self.formula_with(Buffer::Required, &counters, counting.results()[0]).at(&counters);
        // A comparison that is no order may leave some places out, and those must be in range too.
        let unsorted = self.define(shape, |at| at[axis].cast("arith.index_cast", word));
        let offset = linearize(&with(&at, axis, start + rank.cast("arith.index_cast", Type::index())), shape);
        let store = Store::plain(counters, offset, (start + own).cast("arith.index_cast", word));
        self.update(unsorted, Store { mask: exists, ..store })
    }

    /// Each element combined with all before it, or else with all after it.
    pub(super) fn scan(
        &mut self,
        input: Tensor,
        axis: usize,
        is_reversed: bool,
        combine: &Combiner,
    ) -> Result<Tensor> {
        self.doubling(input, input.shape[axis], 0, |partial, at, distance, _| {
            let other = if is_reversed { at[axis] + distance } else { at[axis] - distance };
            let (exists, own) = (other.is_below(input.shape[axis]), partial.at(at));
            let other = partial.at_where(exists, &with(at, axis, other));
            exists.select(
                if is_reversed { combine.apply(&[own], &[other]) } else { combine.apply(&[other], &[own]) },
                own,
            )
        })
    }

    /// A pass for each power of two from 2^`level` up to `length`. `element` gets the last pass's tensor, indices, that power, and its
    /// logarithm.
    fn doubling(
        &mut self,
        first: Tensor,
        length: Expr,
        level: i64,
        element: impl Fn(Tensor, &[Expr], Expr, Expr) -> Expr,
    ) -> Result<Tensor> {
        if at_most(length, 1 << level) {
            return Ok(first);
        }
        let firsts = vec![Item::Tensor(first), Item::Scalar((1 << level).into()), Item::Scalar(level.into())];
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
