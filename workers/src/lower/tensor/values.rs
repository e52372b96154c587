//! Tensors as values, before they have buffers.

use crate::ir::mlir::{Attr, Builder, Type, Value};

/// The same elements, which will have a buffer of their own.
pub fn copy<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    // With its memory space given, its type does not depend on that of its source's buffer.
    let attrs =
        [("operandSegmentSizes", Attr::segments(&[0, 1, 0])), ("memory_space", Attr::int(Type::int(64), 0))];
    at.op("bufferization.alloc_tensor", &[tensor], &[tensor.ty()], &attrs).result()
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
