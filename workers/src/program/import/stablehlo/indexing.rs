//! The ops whose indices are data. One that reads clamps its start into range, and a scatter drops a window that does
//! not fit, as under XLA.

use super::{
    attributes::{axes, int},
    elementwise::{Class, compare},
    shapes::{other_axes, picked, scattered},
};
use crate::{
    ir::mlir::{Op, Type},
    program::{
        expr::{Expr, linearize, sizes},
        graph::{Store, Tensor},
        import::{Importer, build::with, sort::Combiner},
    },
    report::Result,
};

/// An integer of this type as the nearest index from 0 to `most`, and whether that is the same number.
fn clamped(start: Expr, ty: Type, most: Expr) -> (Expr, Expr) {
    // A device's `index` may have fewer bits.
    let (wide, limit) = match start.bits() > 32 {
        true => (start, most.cast("arith.index_cast", start.ty)),
        false => (
            start.cast(
                if ty.is_unsigned() { "arith.index_castui" } else { "arith.index_cast" },
                Type::index(),
            ),
            most,
        ),
    };
    let natural = if ty.is_unsigned() { wide } else { wide.maximum(wide.like(0.0)) };
    (natural.binary("arith.minui", limit).cast("arith.index_cast", Type::index()), wide.compare("ule", limit))
}

/// How a gather or a scatter finds its windows. `places` has an index for each axis of the indices but that of their vectors.
struct Starts {
    indices: Tensor,
    ty: Type,
    vector_axis: usize,
}

impl Starts {
    fn of(op: Op, indices: Tensor) -> Starts {
        Starts {
            indices,
            ty: op.operand(1).ty().element(),
            vector_axis: int(op, "index_vector_dim") as usize,
        }
    }

    fn shape(&self) -> Vec<Expr> {
        picked(&self.indices.shape, &other_axes(self.indices.shape.len(), &[&[self.vector_axis]]))
    }

    fn component(&self, places: &[Expr], nth: usize) -> Expr {
        let mut indices = places.to_vec();
        if self.vector_axis < self.indices.shape.len() {
            indices.insert(self.vector_axis, (nth as i64).into());
        }
        self.indices.at(&indices)
    }

    /// Those of `places` that are on these axes of the indices.
    fn on_axes(&self, places: &[Expr], axes: &[usize]) -> Vec<Expr> {
        axes.iter().map(|&axis| places[axis - usize::from(axis > self.vector_axis)]).collect()
    }
}

impl<'m> Importer<'m> {
    /// The last start at which a window of this size fits.
    fn last_start(&mut self, window: Expr, size: Expr) -> Expr {
        self.require_that(
            window.compare("sle", size),
            "takes {0} elements of an axis that has {1}",
            &[window, size],
        );
        size - window
    }

    /// The start of a slice of this shape in the first operand, from the op's last operands.
    fn slice_start(&mut self, op: Op<'m>, shape: &[Expr]) -> Vec<Expr> {
        let (whole, operands) = (self.tensor(op.operand(0)), op.operands());
        let start = |(axis, &start)| {
            let most = self.last_start(shape[axis], whole.shape[axis]);
            clamped(self.scalar(start), start.ty().element(), most).0
        };
        operands[operands.len() - shape.len()..].iter().enumerate().map(start).collect()
    }

    pub(super) fn dynamic_slice(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Tensor {
        let shape = Vec::from_iter(op.result().ty().shape().into_iter().flatten().map(Expr::from));
        let start = self.slice_start(op, &shape);
        self.define(&shape, |at| inputs[0].at(&moved(at, &start)))
    }

    pub(super) fn dynamic_update_slice(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let start = self.slice_start(op, &inputs[1].shape);
        self.insert(inputs[0], inputs[1], |at| moved(at, &start))
    }

    pub(super) fn gather(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let (source, starts, [sizes]) =
            (inputs[0], Starts::of(op, inputs[1]), self.lists(op, ["slice_sizes"], &inputs[2..])?);
        let (mut sizes, rank, batching) =
            (self.sizes(sizes)?, source.shape.len(), axes(op, "operand_batching_dims"));
        // A collapsed axis is read, although its size may be given as 0.
        axes(op, "collapsed_slice_dims").into_iter().for_each(|axis| sizes[axis] = 1.into());
        let window_axes = other_axes(rank, &[&axes(op, "collapsed_slice_dims"), &batching]);
        let (places, offsets) =
            (Expr::counters(&starts.shape()), Expr::counters(&picked(&sizes, &window_axes)));
        let batch = starts.on_axes(&places, &axes(op, "start_indices_batching_dims"));
        batch
            .iter()
            .zip(&batching)
            .for_each(|(counter, &axis)| _ = self.same_size(counter.size(), source.shape[axis]));
        let mut indices = scattered(rank, &[(&window_axes, &offsets), (&batching, &batch)]);
        let indexed = axes(op, "start_index_map");
        for axis in other_axes(rank, &[&batching]) {
            let most = self.last_start(sizes[axis], source.shape[axis]);
            if let Some(nth) = indexed.iter().position(|&other| other == axis) {
                indices[axis] = indices[axis] + clamped(starts.component(&places, nth), starts.ty, most).0;
            }
        }
        let (offset_axes, rank) = (axes(op, "offset_dims"), places.len() + offsets.len());
        let counters =
            scattered(rank, &[(&offset_axes, &offsets), (&other_axes(rank, &[&offset_axes]), &places)]);
        Ok(self.formula(&counters, source.at(&indices)))
    }

    pub(super) fn scatter(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let &[base, indices, updates] = inputs else {
            return Err(self.refusal("can be lowered for one tensor, but not for several"));
        };
        let (starts, rank, batching) =
            (Starts::of(op, indices), base.shape.len(), axes(op, "input_batching_dims"));
        let (at, offset_axes) = (Expr::counters(&updates.shape), axes(op, "update_window_dims"));
        let (places, offsets) =
            (picked(&at, &other_axes(at.len(), &[&offset_axes])), picked(&at, &offset_axes));
        self.same_shape(&starts.shape(), &sizes(&places));
        let batch = starts.on_axes(&places, &axes(op, "scatter_indices_batching_dims"));
        let window_axes = other_axes(rank, &[&axes(op, "inserted_window_dims"), &batching]);
        let mut place = scattered(rank, &[(&window_axes, &offsets), (&batching, &batch)]);
        let (indexed, mut mask) = (axes(op, "scatter_dims_to_operand_dims"), Expr::from(true));
        // The counters that alone decide the index on an axis keep elements apart.
        let apart = picked(&place, &other_axes(rank, &[&indexed]));
        for (axis, index) in place.iter_mut().enumerate() {
            let most = base.shape[axis] - index.size();
            mask = mask & most.compare("sge", 0);
            if let Some(nth) = indexed.iter().position(|&other| other == axis) {
                let (start, fits) = clamped(starts.component(&places, nth), starts.ty, most);
                (*index, mask) = (*index + start, mask & fits);
            }
        }
        let (counters, colliding) =
            at.iter().partition(|counter| apart.contains(counter) || int(op, "unique_indices") != 0);
        let old = Expr::local(base.element);
        let value = self.evaluate(op.blocks()[0], &[old, updates.at(&at)], &[])?[0];
        if value.ty != base.element {
            return Err(self.refusal("cannot be lowered with a region of another type than its operands"));
        }
        self.update(
            base,
            Store { counters, colliding, mask, offset: linearize(&place, &base.shape), value, old },
        )
    }

    pub(super) fn hlo_sort(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [left, right] = Combiner::locals(inputs);
        let pairs = Vec::from_iter(left.iter().zip(&right).flat_map(|(&left, &right)| [left, right]));
        let result = self.evaluate(op.blocks()[0], &pairs, &[])?[0];
        let axis = op.int("dimension").unwrap_or(-1).rem_euclid(inputs[0].shape.len() as i64);
        self.sort(inputs, axis as usize, &Combiner { left, right, result })
    }

    /// The largest along the last axis, and their places.
    pub(super) fn top_k(&mut self, op: Op<'m>, input: Tensor, count: Expr) -> Result<Vec<Tensor>> {
        let axis = input.shape.len().checked_sub(1).ok_or_else(|| self.unknown())?;
        self.last_start(count, input.shape[axis]);
        let inputs =
            [input, self.define(&input.shape, |at| at[axis].cast("arith.index_cast", Type::int(32)))];
        let ([left, right], class) = (Combiner::locals(&inputs), Class::of(op.operand(0).ty().element()));
        let result = compare("GT", class, true, left[0], right[0]).expect("it is a direction");
        let sorted = self.sort_the_first(count, &inputs, axis, &Combiner { left, right, result })?;
        Ok(sorted
            .into_iter()
            .map(|all| self.define(&with(&input.shape, axis, count), |at| all.at(at)))
            .collect())
    }
}

fn moved(indices: &[Expr], start: &[Expr]) -> Vec<Expr> {
    indices.iter().zip(start).map(|(&index, &start)| index + start).collect()
}
