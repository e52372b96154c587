//! Atomic updates of floats of 8 bits or fewer, on their whole byte. LLVM swaps nothing narrower.
//!
//! ```mlir
//! memref.generic_atomic_rmw %m[%i] : memref<?xf4E2M1FN>  =>  the same on %m as a memref<?xi8>
//! ```

use super::bits_of;
use crate::ir::mlir::{Builder, Op, Type, Value};

/// `op` is a `memref.generic_atomic_rmw`, or a `memref.atomic_rmw` that assigns.
pub fn on_bytes(op: Op) {
    let place = usize::from(op.body().is_none());
    let (memref, ty) = (op.operand(place), op.result().ty());
    let bytes = Type::parse(&memref.ty().to_string().replacen(&ty.to_string(), "i8", 1));
    // Both have the same descriptor in LLVM's dialect, so the cast goes then.
    op.set_operand(place, Builder::before(op).value("builtin.unrealized_conversion_cast", &[memref], bytes));
    make_byte(Builder::after(op), op.result());
    let writer = op.body().map_or(op, |body| {
        make_byte(Builder::at_start(body, op.location()), body.arguments()[0]);
        body.last().expect("a block has a terminator")
    });
    let at = Builder::before(writer);
    writer.set_operand(0, at.cast("arith.extui", bits_of(at, writer.operand(0)), Type::int(8)));
}

/// Gives `value` the type of a byte, and its users the float in that.
fn make_byte<'m>(at: Builder<'m>, value: Value<'m>) {
    let (ty, uses) = (value.ty(), value.uses());
    value.set_type(Type::int(8));
    let bits = at.cast("arith.trunci", value, Type::int(ty.float_bits().expect("it is a float")));
    let float = at.value("arith.bitcast", &[bits], ty);
    uses.into_iter().for_each(|(user, operand)| user.set_operand(operand, float));
}
