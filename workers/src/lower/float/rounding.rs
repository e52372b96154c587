//! `arith.truncf` with a rounding mode. Upstream only tells LLVM to *assume* that mode, and the processor
//! rounds to nearest all the same.
//!
//! ```mlir
//! arith.truncf %x upward  =>  the nearest number, or the next one if that is below %x
//! ```

use super::bits_of;
use crate::ir::mlir::{Builder, Type, Value};

/// `arith::RoundingMode`.
pub const NEAREST_EVEN: i64 = 0;
pub const DOWNWARD: i64 = 1;
pub const UPWARD: i64 = 2;
const TOWARD_ZERO: i64 = 3;
pub const NEAREST_AWAY: i64 = 4;

/// Cuts `value` to a `ty`, and sets the last bit if that lost anything. Rounding the result to a far narrower
/// type, in any mode, gives what rounding `value` would.
pub fn to_odd<'m>(at: Builder<'m>, value: Value<'m>, ty: Type) -> Value<'m> {
    let cut = truncate(at, value, ty, TOWARD_ZERO);
    let odd = at.value("arith.bitcast", &[at.by("arith.ori", bits_of(at, cut), 1)], ty);
    at.select(at.compare("one", at.value("arith.extf", &[cut], value.ty()), value), odd, cut)
}

pub fn truncate<'m>(at: Builder<'m>, value: Value<'m>, ty: Type, mode: i64) -> Value<'m> {
    let size_of = |bits: Value<'m>| {
        let wide = at.value("arith.extf", &[at.value("arith.bitcast", &[bits], ty)], value.ty());
        at.value("math.absf", &[wide], value.ty())
    };
    let size = at.value("math.absf", &[value], value.ty());
    // The numbers on either side. Their bits count up with their size, and a NaN compares false.
    let nearest = bits_of(at, at.value("arith.truncf", &[value], ty));
    let inner =
        at.select(at.compare("ogt", size_of(nearest), size), at.by("arith.subi", nearest, 1), nearest);
    let outer =
        at.select(at.compare("olt", size_of(nearest), size), at.by("arith.addi", nearest, 1), nearest);
    let chosen = match mode {
        DOWNWARD => at.select(at.compare_to("slt", nearest, 0), outer, inner),
        UPWARD => at.select(at.compare_to("slt", nearest, 0), inner, outer),
        TOWARD_ZERO => inner,
        _ => {
            let (below, above) = (
                at.binary("arith.subf", size, size_of(inner)),
                at.binary("arith.subf", size_of(outer), size),
            );
            at.select(at.compare("oeq", below, above), outer, nearest)
        }
    };
    at.value("arith.bitcast", &[chosen], ty)
}
