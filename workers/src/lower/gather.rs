//! `tensor.gather` and `tensor.scatter`, element by element.
//!
//! ```mlir
//! tensor.gather %t[%at] gather_dims([0])    =>  linalg.generic { tensor.extract %t[%at[i, 0], j] }
//! tensor.scatter %rows into %t[%at] ...     =>  scf.for %i, %j { tensor.insert %rows[i, j] into %t[%at[i, 0], j] }
//! ```

use super::{
    control::nest_loops,
    elements::{element, empty, fill, size},
};
use crate::{
    ir::mlir::{Builder, Module, Op, Type, Value},
    job::Request,
    report::Result,
};

/// What gives the index on an axis of the whole tensor, for an element of the slices.
pub enum Axis {
    /// This number of the slice's coordinates.
    Coordinate(usize),
    /// The element's own index on this axis of the slices.
    Own(usize),
}

/// For each axis of the tensor that a gather reads or a scatter updates. The slices' first axes are those of the
/// coordinates, and the axes that those select are left out or have the size 1.
pub fn axes(op: Op) -> Vec<Axis> {
    let rank = |value: Value| value.ty().shape().len();
    let (selected, slices, whole, coordinates) = match op.is("tensor.gather") {
        true => (op.ints("gather_dims"), op.result(), op.operand(0), op.operand(1)),
        false => (op.ints("scatter_dims"), op.operand(0), op.operand(1), op.operand(2)),
    };
    let leading = rank(coordinates) - 1;
    let keeps_rank = rank(slices) == leading + rank(whole);
    let axis = |axis: usize| match selected.iter().position(|&other| other == axis as i64) {
        Some(nth) => Axis::Coordinate(nth),
        None if keeps_rank => Axis::Own(leading + axis),
        None => Axis::Own(leading + axis - selected.iter().filter(|&&other| other < axis as i64).count()),
    };
    (0..rank(whole)).map(axis).collect()
}

/// Where the element of the slices at `indices` is in the whole tensor.
fn place<'m>(at: Builder<'m>, op: Op<'m>, coordinates: Value<'m>, indices: &[Value<'m>]) -> Vec<Value<'m>> {
    let slice = &indices[..coordinates.ty().shape().len() - 1];
    let index = |axis| match axis {
        Axis::Own(own) => indices[own],
        // None may be negative, so an `i8` reaches 255.
        Axis::Coordinate(nth) => {
            let number = element(at, coordinates, &[slice, &[at.index(nth as i64)]].concat());
            at.cast("arith.index_castui", number, Type::index())
        }
    };
    axes(op).into_iter().map(index).collect()
}

pub fn lower_gathers(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().find("tensor.gather") {
        let (at, whole, coordinates) = (Builder::before(op), op.operand(0), op.operand(1));
        let result = empty(at, op.result().ty(), |axis| {
            match axes(op).iter().position(|other| matches!(other, Axis::Own(own) if *own == axis)) {
                Some(in_whole) => size(at, whole, in_whole),
                None => size(at, coordinates, axis),
            }
        });
        op.replace(&[fill(at, result, |inside, indices| {
            element(inside, whole, &place(inside, op, coordinates, indices))
        })]);
    }
    Ok(())
}

pub fn lower_scatters(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().find("tensor.scatter") {
        let (at, [slices, whole, coordinates]) = (Builder::before(op), [0, 1, 2].map(|nth| op.operand(nth)));
        let ranges =
            (0..slices.ty().shape().len()).map(|axis| [at.index(0), size(at, slices, axis), at.index(1)]);
        op.replace(&nest_loops(at, &Vec::from_iter(ranges), vec![whole], |inside, indices, carried| {
            let update = [element(inside, slices, indices), carried[0]];
            let operands = [&update[..], &place(inside, op, coordinates, indices)].concat();
            vec![inside.value("tensor.insert", &operands, whole.ty())]
        }));
    }
    Ok(())
}
