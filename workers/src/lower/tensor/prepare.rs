//! Rewrites before bufferization, where its analysis would let one tensor overwrite another, or leave
//! out a copy.

use super::{
    branches, slices,
    values::{ONLY_READING, copy, copy_for_users, is_update_of, updated},
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::{has_tensors, mixed},
    report::Result,
};
use std::iter::successors;

/// An op that only tells the analysis that its operand is used.
pub const USE: &str = "kiln.use";

pub fn prepare(module: &Module, is_cpu: bool) -> Result<()> {
    branches::simplify(module);
    // Inner ops first, since some rewrites move them.
    for op in module.op().walk().into_iter().rev() {
        copy_into_repeated_body(op);
        match op.name() {
            "func.func" => protect_arguments(op),
            "scf.index_switch" if op.types().any(Type::is_tensor) => switch_to_conditions(op),
            "linalg.generic" | "linalg.reduce" => keep_unwritten_elements(op),
            "vector.transfer_write" if op.types().any(Type::is_tensor) => keep_unwritten_lanes(op),
            "arith.constant" | "bufferization.to_tensor" if op.result().ty().is_tensor() => {
                keep_out_of_loop(op)
            }
            "cf.br" if op.types().any(Type::is_tensor) => branches::copy_into_cycle(op),
            "tensor.extract_slice" => slices::guard_repeated_elements(op, is_cpu),
            "scf.yield" => copy_yielded(op),
            "bufferization.dealloc_tensor" => leave_to_ownership(op),
            // The analysis compares constant bounds with their signs, to see if the loop may have no trips.
            "scf.for" if op.attr("unsignedCmp").is_some() && has_tensors(op) => hide_constant(op, 0),
            "tensor.cast" if !op.result().ty().is_ranked() => copy_for_callee(module, op),
            "tensor.pad" => guard_padding(op),
            "tensor.reshape" => reshape_ranked(op)?,
            _ => {}
        }
    }
    branches::show_conflicts(module);
    Ok(())
}

/// Tensors are values, so the caller's must not change, unless the function says `bufferization.writable`.
/// Calls within the module are analysed, and need no such care.
fn protect_arguments(function: Op) {
    let (arguments, _) = function.signature();
    if super::is_internal(function) || function.body().is_none() {
        return;
    }
    for (index, _) in arguments.iter().enumerate().filter(|(_, ty)| ty.is_tensor()) {
        function.set_default_argument_attr(index, "bufferization.writable", Attr::parse("false"));
    }
}

/// The analysis does not know that these bodies run many times, and would update a tensor from outside in
/// place on each.
fn copy_into_repeated_body(op: Op) {
    let tensors: Vec<_> =
        op.operands().into_iter().enumerate().filter(|(_, value)| value.ty().is_tensor()).collect();
    let repeats =
        |outer: &Op| outer.dialect() == "linalg" || outer.is("tensor.generate") || outer.is("tensor.pad");
    if tensors.is_empty() || ONLY_READING.contains(&op.name()) {
        return;
    }
    let Some(body) = op.ancestors().find(repeats) else { return };
    // It holds nothing but such ops.
    let place = op.parent().filter(|outer| outer.is("scf.forall.in_parallel"));
    for (index, tensor) in tensors {
        if !tensor.owner().is_some_and(|owner| owner.ancestors().any(|outer| outer == body)) {
            op.set_operand(index, copy(Builder::before(place.unwrap_or(op)), tensor));
        }
    }
}

/// A function that is only declared may write to its argument, and the analysis cannot copy one that is unranked. So
/// where the tensor is read afterwards, it is copied while it has a rank.
fn copy_for_callee<'m>(module: &'m Module, cast: Op<'m>) {
    let may_write = |(call, index): (Op, usize)| {
        let callee = call.attr("callee").and_then(|name| module.symbol(name.as_symbol()?.1));
        let access = |callee: Op| {
            callee.attr("arg_attrs")?.as_array()?.get(index)?.get("bufferization.access")?.as_str()
        };
        callee.is_some_and(|callee| callee.body().is_none() && access(callee) != Some("read"))
    };
    let source = cast.operand(0);
    let later: Vec<Op> = successors(cast.next(), |op| op.next()).collect();
    let is_later = |user: Op| [user].into_iter().chain(user.ancestors()).any(|op| later.contains(&op));
    if source.ty().is_ranked()
        && cast.result().uses().into_iter().any(may_write)
        && source.uses().into_iter().any(|(user, index)| user.reads_tensor(index) && is_later(user))
    {
        cast.set_operand(0, copy(Builder::before(cast), source));
    }
}

/// Every temporary is freed anyway. Only a memref of the module's own that has become a tensor needs the op.
pub fn leave_to_ownership(release: Op) {
    let first = successors(Some(release.operand(0)), |&tensor| updated(tensor)).last();
    if !first.and_then(Value::definition).is_some_and(|op| op.is("bufferization.to_tensor")) {
        release.erase();
    }
}

/// The analysis takes any tensor that a loop's body defines and yields for a new one, which may be written to.
fn keep_out_of_loop(op: Op) {
    let carries = |outer: &Op| outer.is("scf.for") && outer.types().any(Type::is_tensor);
    let Some(outermost) = op.ancestors().filter(carries).last() else { return };
    if op.is("arith.constant") {
        Builder::before(outermost).insert(op);
    } else if op.attr("writable").is_none() && op.result().ty().is_ranked() {
        copy_for_users(op);
    }
}

/// A loop's arguments must not share a buffer with another tensor. Upstream copies one from outside that an `scf.for`
/// yields, but overlooks it once it has put a copy in its place, as for a view of a constant that is written to. It
/// copies nothing that an `scf.while` yields. An unranked tensor cannot be copied, and upstream refuses such a loop.
fn copy_yielded(end: Op) {
    let (Some(block), Some(parent)) = (end.block(), end.parent()) else { return };
    for (index, tensor) in end.operands().into_iter().enumerate() {
        let may_be_shared = match parent.name() {
            "scf.for" => tensor.block() != Some(block),
            "scf.while" => !block.arguments().get(index).is_some_and(|&own| is_update_of(tensor, own)),
            _ => false,
        };
        if may_be_shared && tensor.ty().is_tensor() && tensor.ty().is_ranked() {
            end.set_operand(index, copy(Builder::before(end), tensor));
        }
    }
}

/// The analysis does not know that a switch's results are what it yields.
///
/// ```mlir
/// scf.index_switch %x case 1 { a } default { b }  =>  scf.if (%x == 1) { a } else { b }
/// ```
pub fn switch_to_conditions(switch: Op) {
    let types: Vec<Type> = switch.results().into_iter().map(Value::ty).collect();
    let (mut at, mut conditions) = (Builder::before(switch), Vec::new());
    for (case, region) in switch.ints("cases").into_iter().zip(&switch.regions()[1..]) {
        let condition =
            at.with_regions("scf.if", &[at.compare_to("eq", switch.operand(0), case)], &types, &[], 2);
        condition.regions()[0].take_blocks(*region);
        at = at.block(condition.regions()[1], &[]).0;
        conditions.push((condition, at));
    }
    let default = at.inline(switch.blocks()[0], &[]).operands();
    switch.replace(&conditions.into_iter().rev().fold(default, |yielded, (condition, otherwise)| {
        otherwise.op("scf.yield", &yielded, &[], &[]);
        condition.results()
    }));
}

/// The analysis takes an output that the body does not read for one that is overwritten whole. That holds
/// only if each step has an element of its own, and each element a step.
fn keep_unwritten_elements(op: Op) {
    let Some(body) = op.body() else { return };
    let maps = op.attr("indexing_maps").and_then(Attr::as_array).unwrap_or_default();
    for (index, argument) in body.arguments().into_iter().enumerate().rev().take(op.results().len()) {
        if maps.get(index).and_then(|map| map.as_permutation()).is_none() {
            Builder::at_start(body, op.location()).op(USE, &[argument], &[], &[]);
        }
    }
}

/// The same for a write that starts at zero, whatever its mask and map say. So the zero is hidden.
fn keep_unwritten_lanes(write: Op) {
    let (groups, map) =
        (write.operand_groups(), write.attr("permutation_map").and_then(Attr::as_permutation));
    let is_plain = groups[3].is_empty() && map.is_some_and(|order| order.is_sorted());
    if !is_plain && !groups[2].is_empty() {
        hide_constant(write, 2);
    }
}

fn hide_constant(op: Op, operand: usize) {
    op.set_operand(operand, Builder::before(op).by("arith.addi", op.operand(operand), 0));
}

/// Upstream runs the body of a `tensor.pad` for the source's elements too, where it may divide by zero or
/// read out of bounds.
///
/// ```mlir
/// tensor.pad %t { body }  =>  tensor.pad %t { scf.if (outside %t) { body } else { poison } }
/// ```
fn guard_padding(pad: Op) {
    let (ops, ty) = (pad.children(), pad.result().ty().element());
    if ops.iter().all(|op| op.is("tensor.yield") || op.is("arith.constant")) {
        return;
    }
    let (body, before, end) = (pad.blocks()[0], Builder::before(pad), ops[ops.len() - 1]);
    let (at, lows) = (Builder::before(end), mixed(before, &pad.ints("static_low"), &pad.operand_groups()[1]));
    let mut outside = at.int(Type::int(1), 0);
    for ((axis, low), index) in (0..).zip(lows).zip(body.arguments()) {
        let size = before.value("tensor.dim", &[pad.operand(0), before.index(axis)], Type::index());
        outside =
            at.binary("arith.ori", outside, at.compare("uge", at.binary("arith.subi", index, low), size));
    }
    let choice = at.with_regions("scf.if", &[outside], &[ty], &[], 2);
    let [padding, source] = [0, 1].map(|index| at.block(choice.regions()[index], &[]).0);
    ops[..ops.len() - 1].iter().for_each(|&op| _ = padding.insert(op));
    padding.op("scf.yield", &end.operands(), &[], &[]);
    source.op("scf.yield", &[source.poison(ty)], &[], &[]);
    end.set_operand(0, choice.result());
}

/// Upstream takes an unranked source for contiguous.
fn reshape_ranked(reshape: Op) -> Result<()> {
    let mut source = reshape.operand(0);
    while !source.ty().is_ranked() {
        let cast = source.definition().filter(|op| op.is("tensor.cast"));
        source = cast
            .ok_or_else(|| reshape.error("`tensor.reshape` needs to know the rank of its source"))?
            .operand(0);
    }
    reshape.set_operand(0, source);
    Ok(())
}
