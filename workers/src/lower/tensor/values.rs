//! Tensors as values, before they have buffers.

use crate::ir::mlir::{Attr, Builder, Op, Type, Value};
use std::iter::successors;

/// These ops neither write to a tensor nor make a view of it.
pub const ONLY_READING: [&str; 5] =
    ["tensor.extract", "tensor.dim", "tensor.rank", "vector.transfer_read", "vector.gather"];

/// The same elements, which will have a buffer of their own.
pub fn copy<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    // With its memory space given, its type does not depend on that of its source's buffer.
    let attrs =
        [("operandSegmentSizes", Attr::segments(&[0, 1, 0])), ("memory_space", Attr::int(Type::int(64), 0))];
    at.op("bufferization.alloc_tensor", &[tensor], &[tensor.ty()], &attrs).result()
}

/// Gives the users of an op's tensor a copy of it.
pub fn copy_for_users(op: Op) {
    let (uses, copied) = (op.result().uses(), copy(Builder::after(op), op.result()));
    uses.into_iter().for_each(|(user, index)| user.set_operand(index, copied));
}

/// Whether it is `first`, after any number of updates.
pub fn is_update_of<'m>(tensor: Value<'m>, first: Value<'m>) -> bool {
    successors(Some(tensor), |&tensor| updated(tensor)).any(|tensor| tensor == first)
}

/// The tensor of which this one is an update.
pub fn updated(tensor: Value) -> Option<Value> {
    let op = tensor.definition()?;
    match op.name() {
        "tensor.insert" | "tensor.insert_slice" | "vector.transfer_write" => Some(op.operand(1)),
        _ if op.dialect() == "linalg" && op.body().is_some() && op.results().len() == 1 => {
            op.operands().pop()
        }
        _ => None,
    }
}
