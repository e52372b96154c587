//! With a stride of zero, several elements of a slice are one in memory, so it must not be updated in place.

use super::values::{ONLY_READING, copy_for_users, updated};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::{mixed, stack},
};
use std::{collections::HashSet, iter::successors};

const MATERIALIZE: &str = "bufferization.materialize_in_destination";

/// Copies a slice that is written to and may repeat elements. Where only a stride that is not a constant says so, the
/// copy must not need a heap on a device, nor keep a write from its place.
pub fn guard_repeated_elements(slice: Op, is_cpu: bool) {
    let (tensor, at) = (slice.result(), Builder::before(slice));
    if tensor.uses().into_iter().all(only_reads) {
        return;
    }
    let groups = slice.operand_groups();
    let sizes = mixed(at, &slice.ints("static_sizes"), &groups[2]);
    let axes = Vec::from_iter(mixed(at, &slice.ints("static_strides"), &groups[3]).into_iter().zip(sizes));
    let may_repeat =
        |(stride, size): &(Value, Value)| size.constant() != Some(1) && stride.constant().unwrap_or(0) == 0;
    let axes = Vec::from_iter(axes.into_iter().filter(may_repeat));
    if axes.is_empty() {
        return;
    }
    let may_copy =
        (is_cpu || stack::is_small(tensor.ty())) && (is_temporary(tensor) || !may_be_destination(tensor));
    if may_copy || axes.iter().any(|(stride, _)| stride.constant().is_some()) {
        copy_for_users(slice);
    } else if is_cpu {
        let holds = axes.into_iter().fold(at.int(Type::int(1), 1), |others, (stride, size)| {
            let differ =
                at.binary("arith.ori", at.compare_to("ne", stride, 0), at.compare_to("ule", size, 1));
            at.binary("arith.andi", others, differ)
        });
        let message = Attr::string("a slice with a stride of zero cannot be written to in place");
        at.op("cf.assert", &[holds], &[], &[("msg", message)]);
    }
}

fn only_reads((user, index): (Op, usize)) -> bool {
    // On tensors, each result has an output, and those come last.
    let is_input = user.dialect() == "linalg" && index < user.operands().len() - user.results().len();
    ONLY_READING.contains(&user.name()) || is_input || (user.name().ends_with("insert_slice") && index == 0)
}

/// The tensor of which this one is a view or an update, or with which its loop starts.
fn source(tensor: Value) -> Option<Value> {
    let op = tensor.owner()?;
    match op.name() {
        "tensor.extract_slice" | "tensor.expand_shape" | "tensor.collapse_shape" | "tensor.cast" => {
            Some(op.operand(0))
        }
        MATERIALIZE => Some(op.operand(1)),
        "scf.for" => {
            let carried = if tensor.definition().is_some() { op.results() } else { op.body()?.arguments() };
            let mut pairs = carried.into_iter().rev().zip(op.operands().into_iter().rev());
            pairs.find(|&(own, _)| own == tensor).map(|(_, first)| first)
        }
        _ => updated(tensor),
    }
}

/// Whether it is known to lie neither in a memref of the module's nor in a caller's buffer.
fn is_temporary(tensor: Value) -> bool {
    let first = successors(Some(tensor), |&tensor| source(tensor)).last().and_then(Value::definition);
    let passes_on = |op: Op| ["scf", "func"].contains(&op.dialect()) || op.is("arith.select");
    first.is_some_and(|op| !passes_on(op) && !op.is("bufferization.to_tensor"))
}

/// Whether the module may ask to write to the very buffer of this tensor, or of one that is made from it.
fn may_be_destination(tensor: Value) -> bool {
    let (mut seen, mut pending) = (HashSet::new(), vec![tensor]);
    while let Some(tensor) = pending.pop() {
        for (user, index) in tensor.uses().into_iter().filter(|&place| !only_reads(place)) {
            let is_destination = match user.name() {
                MATERIALIZE => index == 1,
                name => name == "bufferization.to_buffer" && user.attr("read_only").is_none(),
            };
            if is_destination {
                return true;
            }
            let blocks =
                user.regions().into_iter().filter_map(|region| region.entry()).chain(user.successors());
            let maker = user.parent().filter(|_| user.next().is_none()).unwrap_or(user);
            let made = blocks.flat_map(|block| block.arguments()).chain(maker.results());
            pending.extend(made.filter(|&value| value.ty().is_tensor() && seen.insert(value)));
        }
    }
    false
}
