//! Slices, concatenations and reshapes: the ops that move entries to other places.

use super::{
    build,
    convert::{self, convert, work_densely},
    format::{Format, is_sparse},
};
use crate::ir::mlir::{Attr, Builder, Op, Type, Value};

pub fn is_plain_slice(op: Op) -> bool {
    let strides = op.ints("static_strides");
    is_sparse(op.operand(0).ty())
        && op.result().ty().shape().len() == strides.len()
        && strides.iter().all(|&stride| stride > 0 || stride == kiln_proto::DYNAMIC)
}

/// ```mlir
/// tensor.extract_slice %t[o][n][s]  =>  for each entry of %t at i: if i = o + k * s and k < n, insert it at k
/// ```
pub fn slice(op: Op) -> Value {
    let (at, ty, [offsets, sizes, strides]) =
        (Builder::before(op), op.result().ty(), build::slice_numbers(op));
    for &stride in &op.operand_groups()[3] {
        build::assert(
            at,
            at.compare_to("sgt", stride, 0),
            "the stride of a sparse tensor's slice is not positive",
        );
    }
    let list = build::empty(at, Format::unordered_list(sizes.len()).tensor(ty), &sizes);
    let list = build::each_entry(at, op.operand(0), &[list], |at, coordinates, number, list| {
        let (mut is_inside, mut place) = (at.int(Type::int(1), 1), Vec::new());
        for (axis, &coordinate) in coordinates.iter().enumerate() {
            let distance = at.binary("arith.subi", coordinate, offsets[axis]);
            let [steps, rest] =
                ["arith.divui", "arith.remui"].map(|name| at.binary(name, distance, strides[axis]));
            let tests = [
                at.compare_to("sge", distance, 0),
                at.compare_to("eq", rest, 0),
                at.compare("ult", steps, sizes[axis]),
            ];
            is_inside = tests.into_iter().fold(is_inside, |all, test| at.binary("arith.andi", all, test));
            place.push(steps);
        }
        vec![build::choose(at, is_inside, |at| build::insert(at, number, list[0], &place), list[0])]
    });
    convert(at, build::finish(at, list[0]), ty)
}

pub fn concatenate(op: Op) {
    let (at, ty) = (Builder::before(op), op.result().ty());
    let axis = op.int("dimension").or(op.int("dim")).unwrap_or(0);
    let is_static = op.operands().iter().all(|part| part.ty().count().is_some());
    let (name, attr) = match is_sparse(ty) && is_static && op.operands().len() > 1 {
        true => ("sparse_tensor.concatenate", ("dimension", Attr::int(Type::index(), axis))),
        false => ("tensor.concat", ("dim", Attr::int(Type::int(64), axis))),
    };
    let joined = at.op(name, &op.operands(), &[ty], &[attr]);
    op.replace(&joined.results());
    match name {
        "tensor.concat" if is_sparse(ty) => work_densely(joined),
        "tensor.concat" => convert::densify(joined),
        _ => move_entries(joined),
    }
}

pub fn reshape(op: Op) {
    let (source, ty) = (op.operand(0).ty(), op.result().ty());
    if !is_sparse(source) || !is_sparse(ty) {
        convert::densify(op);
    } else if op.is("tensor.reshape") && ty.count().is_none()
        || op.is("tensor.expand_shape") && has_two_open_sizes(op)
    {
        work_densely(op);
    } else {
        // Upstream takes the source's levels for its dimensions.
        if Format::of(source).is_some_and(|format| {
            format.has_blocks() || !format.levels.is_sorted_by_key(|level| level.dimension)
        }) {
            convert::read_as(op, 0, &Format::unordered_list(source.shape().len()).sorted());
        }
        move_entries(op);
    }
}

/// Upstream works out the sizes of an expansion by dividing, whatever the op says.
fn has_two_open_sizes(expand: Op) -> bool {
    let shape = expand.result().ty().shape();
    let groups = expand.attr("reassociation").and_then(Attr::as_array).unwrap_or_default();
    groups
        .into_iter()
        .filter_map(Attr::as_ints)
        .any(|group| group.iter().filter(|&&axis| shape[axis as usize].is_none()).count() > 1)
}

/// Upstream moves entries in order only between sorted formats without blocks.
fn move_entries(op: Op) {
    let plain = |format: Format| {
        if format.has_blocks() || format.structure().is_some() {
            format.compressed()
        } else {
            format.sorted()
        }
    };
    for (index, format) in op
        .operands()
        .into_iter()
        .enumerate()
        .filter_map(|(index, value)| Some((index, Format::of(value.ty())?)))
    {
        convert::read_as(op, index, &plain(format));
    }
    if let Some(format) = Format::of(op.result().ty()) {
        convert::make_as(op.result(), plain(format).without_batches().tensor(op.result().ty()));
    }
}
