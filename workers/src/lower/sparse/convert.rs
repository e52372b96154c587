//! From any format to any other, in steps that upstream's `sparse_tensor.convert` gets right.

use super::{
    bridge, build,
    format::{Format, Kind, dense, is_sparse, spelt},
    levels, storage,
};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    report,
};

/// The same entries as a `ty`, which may have other elements, and leave more sizes open.
pub fn convert<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type) -> Value<'m> {
    let (from, to) = (Format::of(tensor.ty()), Format::of(ty));
    let through = |format: Format, like: Type| convert(at, convert(at, tensor, format.tensor(like)), ty);
    let list = || Format::unordered_list(ty.shape().len());
    let is_constant = tensor.definition().is_some_and(|op| op.is("arith.constant"));
    match (from, to) {
        (from, to) if from == to && tensor.ty().element() == ty.element() => {
            at.cast("tensor.cast", tensor, ty)
        }
        (_, Some(to)) if to.has(Kind::Batch) => {
            storage::split(at, convert(at, tensor, to.without_batches().tensor(ty)), ty)
        }
        (Some(from), Some(to)) if from == to => at.value("sparse_tensor.convert", &[tensor], ty),
        // Upstream changes the elements only within a format.
        (_, to) if tensor.ty().element() != ty.element() => {
            let format = to.unwrap_or_else(list);
            let moved = convert(at, tensor, format.tensor(tensor.ty()));
            convert(at, convert(at, moved, format.tensor(ty)), ty)
        }
        (_, None) => at.cast("tensor.cast", spread(at, tensor), ty),
        (None, Some(to)) if levels::is_misread(&to) => through(list(), ty),
        (_, Some(to)) if levels::is_misread(&to) => {
            let (view, sizes) = (levels::view_type(ty, &to), build::sizes(at, tensor));
            build::check_blocks(at, ty, &sizes);
            let moved = relist(at, tensor, view, &levels::sizes(at, &to, &sizes), |at, place| {
                levels::coordinates(at, &to, place)
            });
            levels::reinterpret(at, moved, ty)
        }
        (Some(from), _) if levels::is_misread(&from) => {
            relist(at, tensor, ty, &build::sizes(at, tensor), |_, place| place.to_vec())
        }
        (_, Some(to)) if to.structure().is_some() => {
            structure(at, convert(at, tensor, dense(tensor.ty())), ty, &to)
        }
        // Upstream would cut or sign-extend each number.
        (Some(from), Some(to)) if from.levels == to.levels => {
            through(if to.levels == list().levels { to.compressed() } else { list() }, ty)
        }
        // It sorts nothing for a format that has an unordered level.
        (from, Some(to)) if !to.takes_any_order() && to.sorted() != to && from != Some(to.sorted()) => {
            through(to.sorted(), ty)
        }
        // It crashes on sorting a single level.
        (Some(from), Some(to))
            if to.levels.len() == 1
                && !to.takes_any_order()
                && (from.has_blocks() || from.sorted() != from) =>
        {
            sort_vector(at, tensor, ty)
        }
        // It sorts the entries of a constant by dimensions, and not by levels.
        (None, Some(to)) if to.has_blocks() && is_constant => through(list(), ty),
        _ => {
            build::check_blocks(at, ty, &build::sizes(at, tensor));
            at.value("sparse_tensor.convert", &[tensor], ty)
        }
    }
}

/// A `ty` of these sizes, with each entry of `tensor` at the place that `moved` gives.
fn relist<'m>(
    at: Builder<'m>,
    tensor: Value<'m>,
    ty: Type,
    sizes: &[Value<'m>],
    moved: impl FnOnce(Builder<'m>, &[Value<'m>]) -> Vec<Value<'m>>,
) -> Value<'m> {
    let list = build::empty(at, Format::unordered_list(sizes.len()).tensor(ty), sizes);
    let list = build::each_entry(at, tensor, &[list], |at, place, number, list| {
        vec![build::insert(at, number, list[0], &moved(at, place))]
    });
    convert(at, build::finish(at, list[0]), ty)
}

/// Sorts a vector as a matrix of one column.
fn sort_vector<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type) -> Value<'m> {
    let (size, zero) = (build::sizes(at, tensor)[0], at.index(0));
    let matrix = Format::unordered_list(2).sorted().tensor(Type::tensor(&[None, Some(1)], ty.element()));
    let sorted = relist(at, tensor, matrix, &[size, at.index(1)], |_, place| vec![place[0], zero]);
    let made = build::each_entry(at, sorted, &[build::empty(at, ty, &[size])], |at, place, number, made| {
        vec![build::insert(at, number, made[0], &place[..1])]
    });
    build::finish(at, made[0])
}

/// The dense form. Upstream's would be copied whole on each trip of an `scf.while`.
fn spread<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    let ty = dense(tensor.ty());
    let memref = Type::parse(&format!("memref<{}{}>", spelt(&ty.shape()), ty.element()));
    let zeros = bridge::written(at, zeros(at, ty, &build::sizes(at, tensor)));
    let buffer = at.value("bufferization.to_buffer", &[zeros], memref);
    build::each_entry(at, tensor, &[], |at, coordinates, number, _| {
        at.op("memref.store", &[&[number, buffer], coordinates].concat(), &[], &[]).results()
    });
    at.value("bufferization.to_tensor", &[buffer], ty)
}

pub fn zeros<'m>(at: Builder<'m>, ty: Type, sizes: &[Value<'m>]) -> Value<'m> {
    filled(at, ty, sizes, build::zero(at, ty.element()))
}

pub fn filled<'m>(at: Builder<'m>, ty: Type, sizes: &[Value<'m>], number: Value<'m>) -> Value<'m> {
    let inputs = [("all", number), ("empty", build::empty(at, ty, sizes))];
    at.text(&inputs, &format!("%0 = linalg.fill ins(%all : {}) outs(%empty : {ty}) -> {ty}", ty.element()))
        .result()
}

/// A dense tensor in a format that stores exactly N of each M numbers: all but zeros, and the first zeros that fit.
fn structure<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type, format: &Format) -> Value<'m> {
    let empty = build::empty(at, ty, &build::sizes(at, tensor));
    build::finish(at, fill_groups(at, tensor, empty, format, &[]))
}

/// Inserts the groups that lie below these coordinates of the first levels.
fn fill_groups<'m>(
    at: Builder<'m>,
    tensor: Value<'m>,
    made: Value<'m>,
    format: &Format,
    outer: &[Value<'m>],
) -> Value<'m> {
    let Some((stored, of)) = format.structure().filter(|_| outer.len() + 1 == format.levels.len()) else {
        let size = levels::sizes(at, format, &build::sizes(at, tensor))[outer.len()];
        return build::repeat(at, size, made, |at, index, made| {
            fill_groups(at, tensor, made, format, &[outer, &[index]].concat())
        });
    };
    let count = |flag: Value<'m>| at.value("arith.index_castui", &[flag], Type::index());
    let group = Vec::from_iter((0..of).map(|index| {
        let place = levels::place(at, format, &[outer, &[at.index(index.into())]].concat());
        let number = at.value("tensor.extract", &[&[tensor], &place[..]].concat(), tensor.ty().element());
        (place, number, build::is_nonzero(at, number))
    }));
    let mut spare = group
        .iter()
        .fold(at.index(stored.into()), |left, entry| at.binary("arith.subi", left, count(entry.2)));
    let message =
        format!("more than {stored} of {of} numbers are not zero, so they do not fit a structured level");
    build::assert(at, at.compare_to("sge", spare, 0), &message);
    group.into_iter().fold(made, |made, (place, number, is_needed)| {
        let is_kept = at.binary("arith.ori", is_needed, at.compare_to("sgt", spare, 0));
        spare = at.select(is_needed, spare, at.by("arith.subi", spare, 1));
        build::choose(at, is_kept, |at| build::insert(at, number, made, &place), made)
    })
}

/// Has `op` read this operand in another format.
pub fn read_as(op: Op, operand: usize, format: &Format) {
    let tensor = op.operand(operand);
    op.set_operand(operand, convert(Builder::before(op), tensor, format.tensor(tensor.ty())));
}

/// Has an op make this result as a `ty`, and converts it afterwards.
pub fn make_as(result: Value, ty: Type) {
    let wanted = result.ty();
    build::retype(result, ty, |at| convert(at, result, wanted));
}

/// Has `op` work on dense copies, and converts its results back.
pub fn densify(op: Op) {
    for (index, tensor) in op.operands().into_iter().enumerate().filter(|(_, value)| is_sparse(value.ty())) {
        op.set_operand(index, convert(Builder::before(op), tensor, dense(tensor.ty())));
    }
    op.results()
        .into_iter()
        .filter(|result| is_sparse(result.ty()))
        .for_each(|result| make_as(result, dense(result.ty())));
}

/// The same for an op that has no other way, with a warning.
pub fn work_densely(op: Op) {
    warn_of_dense(op, "kiln has no sparse form of it");
    densify(op);
}

/// Says that this will take the time and memory of dense tensors.
pub fn warn_of_dense(op: Op, why: &str) {
    let name = op.location().original_op().unwrap_or(op.name().into());
    report::emit(
        op.place()
            .message("warning", &format!("`{name}` works on a dense copy of a sparse tensor, since {why}")),
    );
}
