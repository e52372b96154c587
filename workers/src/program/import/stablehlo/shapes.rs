//! The ops that only move elements, and those that make indices.

use super::{
    attributes::{axes, int, ints},
    convert::convert,
    short_name,
    windows::padded,
};
use crate::{
    ir::mlir::{Op, Type},
    program::{
        expr::Expr,
        graph::{Item, Tensor},
        import::Importer,
    },
    report::Result,
};

impl<'m> Importer<'m> {
    /// `None` for another kind of op.
    pub(super) fn rearranged(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Option<Tensor>> {
        let &[result] = &op.results()[..] else { return Ok(None) };
        Ok(Some(match (short_name(op), inputs) {
            ("iota" | "dynamic_iota", _) => {
                let (shape, to) = (self.result_shape(op, inputs.first())?, result.ty().element());
                let axis = int(op, "iota_dimension") as usize;
                let is_long = to.bits(64) == Some(64) || shape[axis].as_int() > Some(i32::MAX.into());
                let from = Type::int(if is_long { 64 } else { 32 });
                self.define(&shape, |at| convert(at[axis].cast("arith.index_cast", from), from, to))
            }
            ("get_dimension_size", &[input]) => {
                let size = input.shape[int(op, "dimension") as usize];
                self.require_that(
                    size.compare("sle", i64::from(i32::MAX)),
                    "cannot give {0} in 32 bits",
                    &[size],
                );
                self.define(&[], |_| size.cast("arith.index_cast", Type::int(32)))
            }
            ("reshape" | "dynamic_reshape", [input, rest @ ..]) => {
                let shape = self.result_shape(op, rest.first())?;
                self.reshape(*input, &shape)
            }
            ("broadcast_in_dim" | "dynamic_broadcast_in_dim", [input, rest @ ..]) => {
                let shape = self.result_shape(op, rest.first())?;
                self.broadcast(*input, &axes(op, "broadcast_dimensions"), &shape)
            }
            ("transpose", &[input]) => {
                let order = axes(op, "permutation");
                self.define(&Vec::from_iter(order.iter().map(|&axis| input.shape[axis])), |at| {
                    input.at(&scattered(at.len(), &[(&order, at)]))
                })
            }
            ("reverse", &[input]) => self.define(&input.shape, |at| {
                let mut indices = at.to_vec();
                axes(op, "dimensions")
                    .into_iter()
                    .for_each(|axis| indices[axis] = input.shape[axis] - 1 - at[axis]);
                input.at(&indices)
            }),
            ("concatenate", _) => self.concatenate(inputs, int(op, "dimension") as usize)?,
            ("slice" | "real_dynamic_slice", [input, rest @ ..]) => {
                let [starts, limits, strides] =
                    self.lists(op, ["start_indices", "limit_indices", "strides"], rest)?;
                let mut shape = Vec::new();
                for axis in 0..starts.len() {
                    let [length, stride] =
                        [limits[axis] - starts[axis], strides[axis]].map(|number| self.size(number));
                    shape.push(length?.div_ceil(stride?));
                    self.require_within([starts[axis], shape[axis], strides[axis]], input.shape[axis]);
                }
                self.define(&shape, |at| {
                    input.at(&Vec::from_iter((0..at.len()).map(|n| starts[n] + at[n] * strides[n])))
                })
            }
            ("pad" | "dynamic_pad", [input, padding, rest @ ..]) => {
                let [lows, highs, gaps] =
                    self.lists(op, ["edge_padding_low", "edge_padding_high", "interior_padding"], rest)?;
                let steps = Vec::from_iter(self.sizes(gaps)?.into_iter().map(|gap| gap + 1));
                let size = |n: usize| lows[n] + highs[n] + dilated(input.shape[n], steps[n]);
                let shape = self.sizes((0..lows.len()).map(size).collect())?;
                self.define(&shape, |at| padded(*input, Item::Tensor(*padding).element(), at, &lows, &steps))
            }
            _ => return Ok(None),
        }))
    }

    /// From the result's type, and where that is open from a tensor of sizes.
    fn result_shape(&mut self, op: Op<'m>, sizes: Option<&Tensor>) -> Result<Vec<Expr>> {
        let given = sizes.map_or(Ok(Vec::new()), |&sizes| self.numbers(sizes))?;
        let size = |(axis, named): (usize, Option<i64>)| named.map(Expr::from).or(given.get(axis).copied());
        let sizes = op.result().ty().shape().into_iter().enumerate().map(size).collect::<Option<_>>();
        self.sizes(sizes.ok_or_else(|| self.refusal("does not say what the sizes of its result are"))?)
    }

    /// Lists of numbers, which an op's dynamic twin has as tensors.
    pub(super) fn lists<const N: usize>(
        &self,
        op: Op<'m>,
        names: [&str; N],
        tensors: &[Tensor],
    ) -> Result<[Vec<Expr>; N]> {
        let mut lists = names.map(|name| Vec::from_iter(ints(op, name).into_iter().map(Expr::from)));
        for (list, &tensor) in lists.iter_mut().zip(tensors) {
            *list = self.numbers(tensor)?;
        }
        Ok(lists)
    }

    /// `axes` says which axis of the result each of the input's is.
    fn broadcast(&mut self, input: Tensor, axes: &[usize], shape: &[Expr]) -> Tensor {
        let counters = Expr::counters(shape);
        let index = |(&size, &axis): (&Expr, &usize)| {
            let (is_one, is_same) = (size.compare("eq", 1), size.compare("eq", shape[axis]));
            self.require_that(
                is_one | is_same,
                "cannot broadcast a size of {0} to {1}",
                &[size, shape[axis]],
            );
            is_same.select(counters[axis], 0.into()) * i64::from(is_one.as_bool() != Some(true))
        };
        let indices = Vec::from_iter(input.shape.iter().zip(axes).map(index));
        self.formula(&counters, input.at(&indices))
    }

    /// As CHLO's ops do, and NumPy.
    pub(super) fn broadcast_together(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (rank, named) = (op.result().ty().shape().len(), axes(op, "broadcast_dimensions"));
        let axes_of = |input: &Tensor| match input.shape.len() {
            own if own == named.len() && own < rank => named.clone(),
            own => (rank - own..rank).collect(),
        };
        let mut shape = vec![Expr::from(1); rank];
        for input in inputs {
            for (&size, axis) in input.shape.iter().zip(axes_of(input)) {
                shape[axis] = shape[axis].compare("eq", 1).select(size, shape[axis]);
            }
        }
        let shape = self.sizes(shape)?;
        Ok(inputs.iter().map(|input| self.broadcast(*input, &axes_of(input), &shape)).collect())
    }
}

/// The length of an axis with `step - 1` gaps between each two elements.
pub fn dilated(size: Expr, step: Expr) -> Expr {
    if step.as_int() == Some(1) { size } else { ((size - 1) * step + 1).maximum(0) }
}

/// A list of `rank` indices, of which each part gives those on its axes. The others are 0.
pub fn scattered(rank: usize, parts: &[(&[usize], &[Expr])]) -> Vec<Expr> {
    let mut indices = vec![0.into(); rank];
    parts
        .iter()
        .flat_map(|(axes, values)| axes.iter().zip(*values))
        .for_each(|(&axis, &value)| indices[axis] = value);
    indices
}

/// The axes below `rank` that are in none of the lists.
pub fn other_axes(rank: usize, lists: &[&[usize]]) -> Vec<usize> {
    (0..rank).filter(|axis| lists.iter().all(|list| !list.contains(axis))).collect()
}

pub fn picked(values: &[Expr], axes: &[usize]) -> Vec<Expr> {
    axes.iter().map(|&axis| values[axis]).collect()
}
