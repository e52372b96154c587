//! Dense tensors in sparse loops. Upstream takes their buffers as if bufferization had been decided already, so this
//! tells the analysis afterwards which of them are only read.

use super::{
    build,
    format::{is_sparse, spelt},
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::tensor,
};
use std::iter::successors;

/// These two give their operand. The first marks a tensor whose buffer may be written to.
const WRITTEN: &str = "kiln.written";
/// The module's own `to_tensor`, which must not fold into a buffer that the analysis would not see read.
const OWN: &str = "kiln.own";

/// Loops may write to the buffer of what this gives. Nothing else may use `tensor`.
pub fn written<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    at.value(WRITTEN, &[tensor], tensor.ty())
}

/// Gives `op` a copy of this operand, a dense tensor, to write to.
pub fn write_to_copy(op: Op, operand: usize) {
    let at = Builder::before(op);
    op.set_operand(operand, written(at, tensor::copy(at, op.operand(operand))));
}

/// Marks the module's own ways between tensors and buffers.
pub fn set_apart(module: &Module) {
    module.op().find("bufferization.dealloc_tensor").into_iter().for_each(tensor::leave_to_ownership);
    for op in module.op().walk() {
        if op.is("bufferization.to_buffer") && !is_sparse(op.operand(0).ty()) {
            op.set_operand(0, written(Builder::before(op), op.operand(0)));
        } else if op.is("bufferization.to_tensor") {
            let (result, is_stored) = (op.result(), is_in_sparse_tensor(op.operand(0)));
            build::retype(result, result.ty(), |at| {
                let own = at.value(OWN, &[result], result.ty());
                // So it may outlive the sparse tensor.
                if is_stored { tensor::copy(at, own) } else { own }
            });
        }
    }
}

fn is_in_sparse_tensor(buffer: Value) -> bool {
    let source = |op: &Op<'_>| {
        op.dialect() == "memref" && op.operands().first().is_some_and(|first| first.ty().is_buffer())
    };
    successors(buffer.definition(), |op| Some(op).filter(|op| source(op))?.operand(0).definition())
        .any(|op| op.dialect() == "sparse_tensor")
}

/// Says what the new `to_buffer` and `to_tensor` do, and removes the marks.
pub fn join(module: &Module) {
    for op in module.op().find("bufferization.to_buffer") {
        if !op.operand(0).definition().is_some_and(|source| source.is(WRITTEN)) {
            op.set_attr("read_only", Attr::unit());
            if op.result().uses().iter().all(|(user, _)| user.is("memref.load")) {
                op.result().set_type(with_any_layout(op.result().ty()));
            }
        }
    }
    // They are not `writable`, since later loops may read their buffers without going through the tensor.
    for op in module.op().find("bufferization.to_tensor") {
        if !op.result().uses().iter().any(|(user, _)| user.is(OWN)) {
            op.set_attr("restrict", Attr::unit());
        }
    }
    let marks = module.op().walk().into_iter().filter(|op| op.is(WRITTEN) || op.is(OWN));
    marks.for_each(|op| op.replace(&op.operands()));
}

/// With the plain layout, an argument would be copied.
fn with_any_layout(ty: Type) -> Type {
    let strides = vec!["?"; ty.shape().len()].join(", ");
    Type::parse(&format!("memref<{}{}, strided<[{strides}], offset: ?>>", spelt(&ty.shape()), ty.element()))
}
