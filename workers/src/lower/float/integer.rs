//! Conversions between integers and floats that LLVM gets wrong or lacks. It rounds twice on the way to `bf16`,
//! misses overflow beyond 128 bits, and has no 128-bit conversions for NVIDIA.
//!
//! ```mlir
//! arith.sitofp %x : i32 to bf16  =>  round %x to odd so that an f32 holds it, arith.sitofp, arith.truncf
//! arith.uitofp %x : i128 to f64  =>  round %x to odd so that an i64 holds it, arith.uitofp, arith.mulf
//! ```
//!
//! To round to odd is to drop low bits, and set the last that stays if any of them was set. While two bits
//! more stay than the result has, rounding that again gives what rounding once would.

use super::{bits_of, is_small};
use crate::ir::mlir::{Builder, Op, Scalar, Type, Value};

const F32_DIGITS: u32 = 24;
const BF16_DIGITS: u32 = 8;

/// What replaces a `sitofp`, `uitofp`, `fptosi` or `fptoui`, if anything must.
pub fn convert(op: Op) -> Option<Value> {
    let (at, value, ty) = (Builder::before(op), op.operand(0), op.result().ty());
    match (value.ty().element().scalar()?, ty.element().scalar()?) {
        (Scalar::Int(width), Scalar::BF16) if width > F32_DIGITS => {
            Some(at.value("arith.truncf", &[to_odd_f32(op)], ty))
        }
        (Scalar::Int(width @ 65..), _) => Some(at.cast("arith.truncf", from_wide(op, width), ty)),
        (_, Scalar::Int(65..)) => Some(to_wide(at, value, ty)),
        _ => None,
    }
}

/// The operand of a `sitofp` or `uitofp` to `bf16` or fewer digits, as an `f32` that can be rounded again.
pub fn to_odd_f32(op: Op) -> Value {
    let (at, value) = (Builder::before(op), op.operand(0));
    let width = value.ty().element().bits(64).expect("it is an integer");
    if width > 64 {
        return from_wide(op, width);
    }
    let exact = if width > F32_DIGITS { fit_in_f32(at, value, width, op.is("arith.sitofp")) } else { value };
    at.value(op.name(), &[exact], value.ty().with_element(Type::parse("f32")))
}

/// Rounds to odd in place, for `bf16`. That works on two's complement as it does on a size.
fn fit_in_f32<'m>(at: Builder<'m>, value: Value<'m>, width: u32, signed: bool) -> Value<'m> {
    let step = F32_DIGITS - BF16_DIGITS - 2;
    let size = if signed {
        at.binary("arith.xori", value, at.by("arith.shrsi", value, i64::from(width) - 1))
    } else {
        value
    };
    (F32_DIGITS..width).step_by(step as usize).fold(value, |smaller, digits| {
        let low = (1 << (digits - F32_DIGITS + step)) - 1;
        let carry = at.by("arith.addi", at.by("arith.andi", value, low), low);
        let odd = at.by("arith.andi", at.binary("arith.ori", value, carry), !low);
        at.select(at.compare_to("ne", at.by("arith.shrui", size, digits.into()), 0), odd, smaller)
    })
}

/// Gives an `f64` if the op does, and else an `f32`.
fn from_wide(op: Op, width: u32) -> Value {
    let (at, value, ty) = (Builder::before(op), op.operand(0), op.result().ty());
    let signed = op.is("arith.sitofp");
    let (float, bits, fraction_bits, bias) =
        if ty.element().scalar() == Some(Scalar::F64) { ("f64", 64, 52, 1023) } else { ("f32", 32, 23, 127) };
    let (float, int) = (ty.with_element(Type::parse(float)), ty.with_element(Type::int(bits)));
    let is_negative = at.compare_to(if signed { "slt" } else { "ult" }, value, 0);
    let mut size = at.select(is_negative, negated(at, value), value);
    let mut exponent = at.int(int, bias);
    for step in (0..=(width - 64).ilog2()).rev().map(|power| 1 << power) {
        let is_large = at.compare_to("ne", at.by("arith.shrui", size, 63 + step), 0);
        let kept = at.by("arith.shrui", size, step);
        let is_exact = at.compare("eq", at.by("arith.shli", kept, step), size);
        size = at.select(is_large, at.select(is_exact, kept, at.by("arith.ori", kept, 1)), size);
        exponent = at.select(is_large, at.by("arith.addi", exponent, step), exponent);
    }
    let mut top = at.value("arith.trunci", &[size], ty.with_element(Type::int(64)));
    if ty.element().scalar() == Some(Scalar::BF16) || is_small(ty) {
        top = fit_in_f32(at, top, 64, false);
    }
    // The largest power of two makes the product overflow, as any larger one would.
    let scale = at.by("arith.shli", at.by("arith.minui", exponent, 2 * bias), fraction_bits);
    let scale = at.value("arith.bitcast", &[scale], float);
    let size = at.binary("arith.mulf", at.value("arith.uitofp", &[top], float), scale);
    at.select(is_negative, at.value("arith.negf", &[size], float), size)
}

fn to_wide<'m>(at: Builder<'m>, value: Value<'m>, ty: Type) -> Value<'m> {
    let bits = bits_of(at, at.cast("arith.extf", value, ty.with_element(Type::parse("f64"))));
    let significand = at.by("arith.ori", at.by("arith.andi", bits, (1 << 52) - 1), 1 << 52);
    let shift = at.by("arith.subi", at.by("arith.andi", at.by("arith.shrui", bits, 52), 0x7FF), 1023 + 52);
    let down = at.by("arith.minsi", at.by("arith.maxsi", negated(at, shift), 0), 63);
    let [whole, up] = [at.binary("arith.shrui", significand, down), at.by("arith.maxsi", shift, 0)]
        .map(|part| at.value("arith.extui", &[part], ty));
    let size = at.binary("arith.shli", whole, up);
    at.select(at.compare_to("slt", bits, 0), negated(at, size), size)
}

fn negated<'m>(at: Builder<'m>, value: Value<'m>) -> Value<'m> {
    at.binary("arith.subi", at.int(value.ty(), 0), value)
}
