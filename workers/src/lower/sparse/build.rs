//! Small pieces of IR that the rewrites of sparse tensors share.

use super::{format::Format, levels};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::mixed,
};

/// The size of each dimension.
pub fn sizes<'m>(at: Builder<'m>, tensor: Value<'m>) -> Vec<Value<'m>> {
    let size = |(axis, size): (i64, Option<i64>)| match size {
        Some(size) => at.index(size),
        None => at.value("tensor.dim", &[tensor, at.index(axis)], Type::index()),
    };
    (0..).zip(tensor.ty().shape()).map(size).collect()
}

/// The offsets, sizes and strides of a `tensor.extract_slice`.
pub fn slice_numbers(slice: Op) -> [Vec<Value>; 3] {
    let groups = slice.operand_groups();
    [("static_offsets", 1), ("static_sizes", 2), ("static_strides", 3)]
        .map(|(name, group)| mixed(Builder::before(slice), &slice.ints(name), &groups[group]))
}

/// A tensor without entries, given the size of each dimension.
pub fn empty<'m>(at: Builder<'m>, ty: Type, sizes: &[Value<'m>]) -> Value<'m> {
    check_blocks(at, ty, sizes);
    let open = ty.shape().into_iter().zip(sizes).filter(|(fixed, _)| fixed.is_none());
    at.value("tensor.empty", &Vec::from_iter(open.map(|(_, &size)| size)), ty)
}

/// Loops over whole blocks would leave a tensor that ends inside one.
pub fn check_blocks<'m>(at: Builder<'m>, ty: Type, sizes: &[Value<'m>]) {
    let levels = Format::of(ty).map(|format| format.levels).unwrap_or_default();
    for level in levels.iter().filter(|level| level.modulus != 0 && ty.shape()[level.dimension].is_none()) {
        let rest = at.by("arith.remui", sizes[level.dimension], level.modulus.into());
        assert(at, at.compare_to("eq", rest, 0), "a sparse tensor's size is not a multiple of its blocks'");
    }
}

pub fn assert<'m>(at: Builder<'m>, condition: Value<'m>, message: &str) {
    at.op("cf.assert", &[condition], &[], &[("msg", Attr::string(message))]);
}

pub fn zero(at: Builder, ty: Type) -> Value {
    if ty.is_complex() {
        at.value("complex.create", &[zero(at, ty.element()); 2], ty)
    } else if ty.float_bits().is_some() {
        at.float(ty, 0.0)
    } else {
        at.int(ty, 0)
    }
}

pub fn is_nonzero<'m>(at: Builder<'m>, number: Value<'m>) -> Value<'m> {
    let (ty, zero) = (number.ty(), zero(at, number.ty()));
    match ty.is_complex() {
        true => at.value("complex.neq", &[number, zero], Type::int(1)),
        false => at.compare(if ty.float_bits().is_some() { "une" } else { "ne" }, number, zero),
    }
}

/// What `then` makes if `condition` holds, and else `otherwise`.
pub fn choose<'m>(
    at: Builder<'m>,
    condition: Value<'m>,
    then: impl FnOnce(Builder<'m>) -> Value<'m>,
    otherwise: Value<'m>,
) -> Value<'m> {
    let choice = at.with_regions("scf.if", &[condition], &[otherwise.ty()], &[], 2);
    let [first, second] = [0, 1].map(|index| at.block(choice.regions()[index], &[]).0);
    first.op("scf.yield", &[then(first)], &[], &[]);
    second.op("scf.yield", &[otherwise], &[], &[]);
    choice.result()
}

/// A loop from 0 to `count` that carries one value. `step` gets the index and that value.
pub fn repeat<'m>(
    at: Builder<'m>,
    count: Value<'m>,
    first: Value<'m>,
    step: impl FnOnce(Builder<'m>, Value<'m>, Value<'m>) -> Value<'m>,
) -> Value<'m> {
    let all = at.with_regions("scf.for", &[at.index(0), count, at.index(1), first], &[first.ty()], &[], 1);
    let (inside, arguments) = at.block(all.regions()[0], &[Type::index(), first.ty()]);
    inside.op("scf.yield", &[step(inside, arguments[0], arguments[1])], &[], &[]);
    all.result()
}

/// A loop that runs `step` on its state for as long as `goes_on`.
pub fn repeat_while<'m>(
    at: Builder<'m>,
    first: &[Value<'m>],
    goes_on: impl FnOnce(Builder<'m>, &[Value<'m>]) -> Value<'m>,
    step: impl FnOnce(Builder<'m>, &[Value<'m>]) -> Vec<Value<'m>>,
) -> Vec<Value<'m>> {
    let types = Vec::from_iter(first.iter().map(|value| value.ty()));
    let all = at.with_regions("scf.while", first, &types, &[], 2);
    let [(before, tested), (inside, state)] = [0, 1].map(|index| at.block(all.regions()[index], &types));
    before.op("scf.condition", &[&[goes_on(before, &tested)], &tested[..]].concat(), &[], &[]);
    inside.op("scf.yield", &step(inside, &state), &[], &[]);
    all.results()
}

/// A loop over the entries of a tensor. `step` gets an entry's coordinates, its number, and what the loop carries.
pub fn each_entry<'m>(
    at: Builder<'m>,
    tensor: Value<'m>,
    first: &[Value<'m>],
    step: impl FnOnce(Builder<'m>, &[Value<'m>], Value<'m>, &[Value<'m>]) -> Vec<Value<'m>>,
) -> Vec<Value<'m>> {
    let misread = levels::misread(tensor.ty());
    let view = |format| levels::reinterpret(at, tensor, levels::view_type(tensor.ty(), format));
    let tensor = misread.as_ref().map_or(tensor, view);
    let (rank, carried) = (tensor.ty().shape().len(), Vec::from_iter(first.iter().map(|value| value.ty())));
    let all = at.with_regions("sparse_tensor.foreach", &[&[tensor], first].concat(), &carried, &[], 1);
    let types = [vec![Type::index(); rank], vec![tensor.ty().element()], carried].concat();
    let (inside, arguments) = at.block(all.regions()[0], &types);
    let place = misread
        .map_or(arguments[..rank].to_vec(), |format| levels::place(inside, &format, &arguments[..rank]));
    let next = step(inside, &place, arguments[rank], &arguments[rank + 1..]);
    inside.op("sparse_tensor.yield", &next, &[], &[]);
    all.results()
}

pub fn insert<'m>(
    at: Builder<'m>,
    number: Value<'m>,
    tensor: Value<'m>,
    coordinates: &[Value<'m>],
) -> Value<'m> {
    at.value("tensor.insert", &[&[number, tensor], coordinates].concat(), tensor.ty())
}

/// Ends a series of insertions.
pub fn finish<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    at.op("sparse_tensor.load", &[tensor], &[tensor.ty()], &[("hasInserts", Attr::unit())]).result()
}

/// Gives an op's result another type, and its users what `restore` makes of it.
pub fn retype<'m>(result: Value<'m>, ty: Type, restore: impl FnOnce(Builder<'m>) -> Value<'m>) {
    let uses = result.uses();
    result.set_type(ty);
    let restored = restore(Builder::after(result.definition().expect("it is a result")));
    uses.into_iter().for_each(|(user, index)| user.set_operand(index, restored));
}
