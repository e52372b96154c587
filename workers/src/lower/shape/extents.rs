//! Writes code on shapes, each a tensor of `index` with one element for each axis.

use crate::{
    ir::mlir::{Builder, Type, Value},
    lower::{
        control::{nest_loops, only_if},
        elements::{element, empty, fill, size},
    },
};

#[derive(Clone, Copy)]
pub struct Extents<'m> {
    tensor: Value<'m>,
    pub rank: Value<'m>,
}

impl<'m> Extents<'m> {
    pub fn of(at: Builder<'m>, tensor: Value<'m>) -> Extents<'m> {
        Extents { tensor, rank: size(at, tensor, 0) }
    }

    pub fn get(self, at: Builder<'m>, axis: Value<'m>) -> Value<'m> {
        element(at, self.tensor, &[axis])
    }

    /// The same, with as many ones in front as give it this rank.
    fn get_padded(self, at: Builder<'m>, rank: Value<'m>, axis: Value<'m>) -> Value<'m> {
        let own = at.binary("arith.subi", at.binary("arith.addi", axis, self.rank), rank);
        only_if(at, at.compare_to("sge", own, 0), at.index(1), |then| self.get(then, own))
    }
}

pub fn list<'m>(at: Builder<'m>, extents: &[Value<'m>]) -> Value<'m> {
    at.value("tensor.from_elements", extents, Type::tensor(&[Some(extents.len() as i64)], Type::index()))
}

pub fn make<'m>(
    at: Builder<'m>,
    rank: Value<'m>,
    extent: impl FnOnce(Builder<'m>, Value<'m>) -> Value<'m>,
) -> Value<'m> {
    fill(at, empty(at, Type::tensor(&[None], Type::index()), |_| rank), |inside, axes| {
        extent(inside, axes[0])
    })
}

/// A loop over the axes of this rank.
pub fn fold<'m>(
    at: Builder<'m>,
    rank: Value<'m>,
    firsts: Vec<Value<'m>>,
    step: impl FnOnce(Builder<'m>, Value<'m>, Vec<Value<'m>>) -> Vec<Value<'m>>,
) -> Vec<Value<'m>> {
    nest_loops(at, &[[at.index(0), rank, at.index(1)]], firsts, |inside, axes, carried| {
        step(inside, axes[0], carried)
    })
}

/// The shape of a tensor, memref or vector.
pub fn of_value<'m>(at: Builder<'m>, value: Value<'m>) -> Value<'m> {
    if value.ty().is_ranked() {
        return list(at, &Vec::from_iter((0..value.ty().shape().len()).map(|axis| size(at, value, axis))));
    }
    let dialect = if value.ty().is_tensor() { "tensor" } else { "memref" };
    make(at, at.value(&format!("{dialect}.rank"), &[value], Type::index()), |inside, axis| {
        inside.value(&format!("{dialect}.dim"), &[value, axis], Type::index())
    })
}

fn highest_rank<'m>(at: Builder<'m>, shapes: &[Extents<'m>]) -> Value<'m> {
    shapes.iter().fold(at.index(0), |most, shape| at.binary("arith.maxsi", most, shape.rank))
}

fn padded<'m>(at: Builder<'m>, shapes: &[Extents<'m>], rank: Value<'m>, axis: Value<'m>) -> Vec<Value<'m>> {
    shapes.iter().map(|shape| shape.get_padded(at, rank, axis)).collect()
}

/// The last that is not 1, which may be 0.
fn stretched<'m>(at: Builder<'m>, extents: &[Value<'m>]) -> Value<'m> {
    extents
        .iter()
        .fold(at.index(1), |other, &extent| at.select(at.compare_to("eq", extent, 1), other, extent))
}

pub fn broadcast<'m>(at: Builder<'m>, shapes: &[Extents<'m>]) -> Value<'m> {
    let rank = highest_rank(at, shapes);
    make(at, rank, |inside, axis| stretched(inside, &padded(inside, shapes, rank, axis)))
}

/// Whether `first` holds, and `fits` for each padded extent and the one that its axis has after a broadcast.
fn all_fit<'m>(
    at: Builder<'m>,
    shapes: &[Extents<'m>],
    first: Value<'m>,
    fits: impl Fn(Builder<'m>, Value<'m>, Value<'m>) -> Value<'m>,
) -> Value<'m> {
    let rank = highest_rank(at, shapes);
    fold(at, rank, vec![first], |inside, axis, so_far| {
        let extents = padded(inside, shapes, rank, axis);
        let whole = stretched(inside, &extents);
        vec![
            extents.iter().fold(so_far[0], |all, &extent| {
                inside.binary("arith.andi", all, fits(inside, extent, whole))
            }),
        ]
    })[0]
}

pub fn can_broadcast<'m>(at: Builder<'m>, shapes: &[Extents<'m>]) -> Value<'m> {
    all_fit(at, shapes, at.int(Type::int(1), 1), |inside, extent, whole| {
        inside.binary("arith.ori", inside.compare("eq", extent, whole), inside.compare_to("eq", extent, 1))
    })
}

pub fn are_equal<'m>(at: Builder<'m>, shapes: &[Extents<'m>]) -> Value<'m> {
    let same_rank = shapes.windows(2).fold(at.int(Type::int(1), 1), |all, pair| {
        at.binary("arith.andi", all, at.compare("eq", pair[0].rank, pair[1].rank))
    });
    all_fit(at, shapes, same_rank, |inside, extent, whole| inside.compare("eq", extent, whole))
}
