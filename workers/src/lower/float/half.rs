//! Arithmetic on 16-bit floats, by way of `f32` and rounded once.
//!
//! ```mlir
//! math.fma %a, %b, %c : bf16     =>  math.fma in f32, made odd if it is inexact, arith.truncf
//! arith.truncf %x : f32 to bf16  =>  (bits + 0x7FFF + last bit that stays) >> 16
//! ```

use super::bits_of;
use crate::ir::mlir::{Builder, Op, Scalar, Type, Value};
use kiln_proto::Family;

fn widened(op: Op) -> Vec<Value> {
    let (at, single) = (Builder::before(op), op.result().ty().with_element(Type::parse("f32")));
    op.operands().into_iter().map(|operand| at.value("arith.extf", &[operand], single)).collect()
}

/// What replaces a `math.fma` that the target would round to `f32` first.
pub fn fma(op: Op, family: Family) -> Option<Value> {
    let flags = op.attr("fastmath").map(|flags| flags.to_string()).unwrap_or_default();
    let rounds_twice = match op.result().ty().element().scalar()? {
        Scalar::BF16 => true,
        Scalar::F16 => matches!(family, Family::Nvvm | Family::Spirv),
        _ => false,
    };
    if !rounds_twice || flags.contains("afn") || flags.contains("<fast>") {
        return None;
    }
    Some(Builder::before(op).value("arith.truncf", &[fma_to_odd(op)], op.result().ty()))
}

/// A fused multiply and add of floats of up to 16 bits, as an `f32` that can be rounded again.
pub fn fma_to_odd(op: Op) -> Value {
    let (at, wide) = (Builder::before(op), widened(op));
    let (single, addend) = (wide[0].ty(), wide[2]);
    let minus = |left, right| at.binary("arith.subf", left, right);
    // The product is exact, so Knuth's two-sum gives the error. It is NaN where anything is infinite.
    let (product, sum) = (at.binary("arith.mulf", wide[0], wide[1]), at.value("math.fma", &wide, single));
    let added = minus(sum, product);
    let error = at.binary("arith.addf", minus(product, minus(sum, added)), minus(addend, added));
    let bits = bits_of(at, sum);
    let went_outward = at.compare_to("slt", at.binary("arith.xori", bits, bits_of(at, error)), 0);
    let odd = at.by("arith.ori", at.select(went_outward, at.by("arith.subi", bits, 1), bits), 1);
    let chosen = at.select(at.compare("one", error, at.float(single, 0.0)), odd, bits);
    at.value("arith.bitcast", &[chosen], single)
}

/// For x86, where LLVM would call a function for each `bf16` that it rounds. This vectorises.
pub fn round_inline(op: Op) {
    let Some(ty) = op.results().first().map(|result| result.ty()) else { return };
    if op.dialect() != "arith" || ty.element().scalar() != Some(Scalar::BF16) {
        return;
    }
    let at = Builder::before(op);
    let single = match op.name() {
        "arith.truncf" if op.operand(0).ty().element().scalar() == Some(Scalar::F32) => op.operand(0),
        "arith.addf" | "arith.subf" | "arith.mulf" | "arith.divf" => {
            let wide = widened(op);
            at.binary(op.name(), wide[0], wide[1])
        }
        _ => return,
    };
    let bits = bits_of(at, single);
    let high = at.by("arith.shrui", bits, 16);
    let nudge = at.by("arith.addi", at.by("arith.andi", high, 1), 0x7FFF);
    let rounded = at.by("arith.shrui", at.binary("arith.addi", bits, nudge), 16);
    // Rounding a NaN could make an infinity of it.
    let chosen = at.select(at.compare("uno", single, single), at.by("arith.ori", high, 0x40), rounded);
    let narrow = at.value("arith.trunci", &[chosen], ty.with_element(Type::int(16)));
    op.replace(&[at.value("arith.bitcast", &[narrow], ty)]);
}
