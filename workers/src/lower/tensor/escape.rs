//! The buffers that the module manages itself, and that kiln must therefore not free.

use crate::ir::mlir::{Builder, Module, Op, Value};

/// An op that says that the module may free its operands, or keep them.
pub const ESCAPE: &str = "kiln.escape";

/// Marks them before bufferization, while they can still be told from those of tensors.
pub fn mark(module: &Module) {
    for op in module.op().walk() {
        let buffers: Vec<Value> = op.operands().into_iter().filter(|value| value.ty().is_buffer()).collect();
        if op.is("memref.alloc") && !only_becomes_tensor(op) {
            Builder::after(op).op(ESCAPE, &op.results(), &[], &[]);
        } else if op.is("func.return") {
            // In the way, so that bufferization cannot drop a cast here and change the function's type.
            for (index, value) in
                op.operands().into_iter().enumerate().filter(|(_, value)| value.ty().is_buffer())
            {
                op.set_operand(index, Builder::before(op).value(ESCAPE, &[value], value.ty()));
            }
        } else if !buffers.is_empty() && (op.next().is_none() || op.is("scf.for") || op.is("scf.while")) {
            Builder::before(op).op(ESCAPE, &buffers, &[], &[]);
        }
    }
}

/// An allocation that is only filled to become a tensor is a temporary like any other.
fn only_becomes_tensor(allocation: Op) -> bool {
    let users: Vec<Op> = allocation.result().uses().into_iter().map(|(user, _)| user).collect();
    let only_accesses = |user: &Op| {
        matches!(user.dialect(), "memref" | "linalg" | "vector" | "bufferization")
            && !user.results().iter().any(|result| result.ty().is_buffer())
    };
    users.iter().any(|user| user.is("bufferization.to_tensor")) && users.iter().all(only_accesses)
}

/// Removes the marks. Returns their buffers, and those that an op frees or turns into something that cannot
/// be followed.
pub fn take(module: &Module) -> Vec<Value<'_>> {
    let mut buffers = Vec::new();
    for op in module.op().walk() {
        match op.name() {
            "memref.store" => buffers.push(op.operand(0)),
            ESCAPE => {
                buffers.extend(op.operands());
                op.replace(&op.operands()[..op.results().len()]);
            }
            "memref.dealloc"
            | "memref.realloc"
            | "memref.extract_aligned_pointer_as_index"
            | "bufferization.dealloc"
            | "ptr.to_ptr"
            | "builtin.unrealized_conversion_cast" => buffers.extend(op.operands()),
            _ => {}
        }
    }
    buffers
}
