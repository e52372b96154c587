//! The ops that torch-mlir has for what `linalg` cannot say.

use super::{Importer, build::with, sort::Combiner};
use crate::{
    ir::mlir::{Attr, FLOAT_PREDICATES, INTEGER_PREDICATES, Op, Type},
    program::{
        expr::{Expr, linearize},
        graph::{Item, Store, Tensor},
    },
    report::Result,
};

impl<'m> Importer<'m> {
    pub(super) fn tm_tensor(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let (tensors, axis) = (self.tensors(&op.operands())?, op.int("dimension").unwrap_or(0) as usize);
        let results = match (op.name(), &tensors[..]) {
            ("tm_tensor.scan", &[input, _, _]) if op.int("inclusive") != Some(0) => {
                let [left, right] = Combiner::locals(&[input]);
                let result = self.evaluate(op.blocks()[0], &[left[0], right[0]], &[])?[0];
                let scanned = self.scan(input, axis, false, &Combiner { left, right, result })?;
                let last = input.shape[axis] - 1;
                let total = self.define(&[&input.shape[..axis], &input.shape[axis + 1..]].concat(), |at| {
                    scanned.at_where(last.compare("sge", 0), &[&at[..axis], &[last], &at[axis..]].concat())
                });
                vec![scanned, total]
            }
            ("tm_tensor.sort", _) => {
                let less = order(op, &tensors)
                    .ok_or_else(|| self.refusal("has a comparison that kiln does not know"))?;
                self.sort_the_first(
                    used_length(op, axis).map_or(tensors[0].shape[axis], Expr::from),
                    &tensors,
                    axis,
                    &less,
                )?
            }
            ("tm_tensor.scatter", &[updates, indices, base]) => {
                vec![self.scatter_rows(op, updates, indices, base)?]
            }
            _ => return Err(self.unknown()),
        };
        Ok(results.into_iter().map(Item::Tensor).collect())
    }

    /// Each row of `indices` says where that row of `updates` starts. Its other axes are the last of `base`.
    fn scatter_rows(&mut self, op: Op<'m>, updates: Tensor, indices: Tensor, base: Tensor) -> Result<Tensor> {
        let rows = self.same_size(updates.shape[0], indices.shape[0]);
        let at = Expr::counters(&with(&updates.shape, 0, rows));
        let mut place = [&vec![0.into(); base.shape.len() + 1 - at.len()], &at[1..]].concat();
        let mut colliding = vec![at[0]];
        for (nth, axis) in op.ints("dimension_map").into_iter().enumerate() {
            let index = &mut place[axis as usize];
            colliding.push(*index);
            // To `index_put` and to ONNX, a negative one counts from the end.
            let start = indices.at(&[at[0], (nth as i64).into()]).cast("arith.index_cast", Type::index());
            *index = *index + start.compare("slt", 0).select(start + base.shape[axis as usize], start);
        }
        let (old, is_inside) = (Expr::local(base.element), self.is_in_range(base, &place));
        let value = self.evaluate(op.blocks()[0], &[updates.at(&at), old], &[])?[0];
        let mask = is_inside.checked(!is_inside, self.messages.number("an index is out of range"));
        let counters = at.iter().copied().filter(|counter| !colliding.contains(counter)).collect();
        self.update(
            base,
            Store { counters, colliding, mask, offset: linearize(&place, &base.shape), value, old },
        )
    }
}

/// Its region says only whether two keys may stay as they are, and nothing of NaNs, which PyTorch takes for the largest.
fn order(sort: Op, tensors: &[Tensor]) -> Option<Combiner> {
    let (&[compare, _], [left, right]) = (&sort.children()[..], Combiner::locals(tensors)) else {
        return None;
    };
    let all = if compare.is("arith.cmpf") { &FLOAT_PREDICATES[..] } else { &INTEGER_PREDICATES[..] };
    let predicate = *all.get(compare.attr("predicate").and_then(Attr::as_int)? as usize)?;
    let (small, large) =
        match (predicate.get(1..2)?, compare.operands()[..] == sort.blocks()[0].arguments()[..2]) {
            ("l", true) => (left[0], right[0]),
            ("g", true) => (right[0], left[0]),
            _ => return None,
        };
    let result = match small.is_float() {
        true => small.compare("ord", small) & small.compare("ult", large),
        false => small.compare(&format!("{}lt", &predicate[..1]), large),
    };
    Some(Combiner { left, right, result })
}

/// `topk` is a sort of which only slices from the start are used.
fn used_length(sort: Op, axis: usize) -> Option<i64> {
    let length = |(user, _): (Op, usize)| {
        let [offset, size, stride] = ["static_offsets", "static_sizes", "static_strides"]
            .map(|name| user.ints(name).get(axis).copied());
        size.filter(|&size| {
            user.is("tensor.extract_slice") && size >= 0 && (offset, stride) == (Some(0), Some(1))
        })
    };
    sort.results()
        .into_iter()
        .flat_map(|result| result.uses())
        .map(length)
        .try_fold(0, |most, length| Some(length?.max(most)))
}
