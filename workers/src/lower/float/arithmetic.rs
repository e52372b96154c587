//! Arithmetic on floats of 8 bits or fewer, by way of `f32`.
//!
//! ```mlir
//! arith.addf %a, %b : f8E5M2  =>  arith.extf of each, arith.addf in f32, arith.truncf
//! ```
//!
//! An `f32` has more than twice their digits, so a sum, product, quotient or square root that is rounded to it
//! first comes out as if it were rounded once. What has more operands, or wider ones, is rounded to odd.

use super::{Format, bits_of, computes, half, integer, is_small};
use crate::ir::mlir::{Attr, Builder, Op, Type, Value};
use kiln_proto::Family;

/// Leaves small floats only moved, extended, scaled and rounded.
pub fn widen(op: Op, family: Family) {
    let Some(format) = op.types().find_map(|ty| Format::of(ty.element())) else { return };
    let at = Builder::before(op);
    let results = match op.name() {
        "arith.extf" | "arith.truncf" | "arith.scaling_extf" | "arith.scaling_truncf" => return,
        "complex.create" | "complex.re" | "complex.im" => return,
        // By now it only assigns.
        "memref.atomic_rmw" => return,
        // It rounds at each step, and may yet come from a contraction. `reduction.rs` has it.
        "vector.reduction" => return,
        // LLVM's dialect takes a float for an integer, but not inside a struct.
        "complex.constant" => {
            let parts = op.attr("value").and_then(Attr::as_array).unwrap_or_default();
            let parts = Vec::from_iter(parts.into_iter().map(|part| at.constant(format.ty, part)));
            vec![at.value("complex.create", &parts, op.result().ty())]
        }
        _ if !computes(op) => return,
        "arith.negf" | "math.absf" | "math.copysign" if let Some(sign) = format.sign_bit() => {
            vec![change_sign(op, sign)]
        }
        "math.fma" | "vector.fma" => vec![narrowed(at, half::fma_to_odd(op), format)],
        "arith.sitofp" | "arith.uitofp" => vec![narrowed(at, integer::to_odd_f32(op), format)],
        "math.isnormal" => {
            let wide = widened(at, op.operand(0));
            let size = at.value("math.absf", &[wide], wide.ty());
            let is = |predicate, bound| at.compare(predicate, size, at.float(size.ty(), bound));
            vec![at.binary("arith.andi", is("oge", format.least_normal()), is("ole", format.largest()))]
        }
        _ => {
            let operands = Vec::from_iter(op.operands().into_iter().map(|operand| widened(at, operand)));
            let types = Vec::from_iter(op.results().into_iter().map(|result| wide_type(result.ty())));
            let wide = at.op(op.name(), &operands, &types, &op.attrs()).results();
            let is_rough = op.is("arith.divf") && family == Family::Spirv && format.is_signed();
            let restored = |(wide, own): (_, Value)| match is_small(own.ty()) {
                true => narrowed(at, if is_rough { without_last_bits(at, wide) } else { wide }, format),
                false => wide,
            };
            wide.into_iter().zip(op.results()).map(restored).collect()
        }
    };
    op.replace(&results);
}

/// A quotient may be just halfway between two small floats, and Vulkan may miss that by 2.5 units in the last place.
/// No other quotient comes so near.
fn without_last_bits<'m>(at: Builder<'m>, single: Value<'m>) -> Value<'m> {
    let bits = at.by("arith.andi", at.by("arith.addi", bits_of(at, single), 4), !7);
    at.select(at.compare("ord", single, single), at.value("arith.bitcast", &[bits], single.ty()), single)
}

fn change_sign(op: Op, sign: i64) -> Value {
    let at = Builder::before(op);
    let (bits, size_mask) = (bits_of(at, op.operand(0)), sign - 1);
    let changed = match op.name() {
        "arith.negf" => at.by("arith.xori", bits, !size_mask),
        "math.absf" => at.by("arith.andi", bits, size_mask),
        _ => {
            let taken = at.by("arith.andi", bits_of(at, op.operand(1)), !size_mask);
            at.binary("arith.ori", at.by("arith.andi", bits, size_mask), taken)
        }
    };
    at.value("arith.bitcast", &[changed], op.result().ty())
}

fn wide_type(ty: Type) -> Type {
    if is_small(ty) { holding(ty, Type::parse("f32")) } else { ty }
}

/// A number, complex number or vector like `ty`, of `element`s.
fn holding(ty: Type, element: Type) -> Type {
    if ty.is_complex() { Type::parse(&format!("complex<{element}>")) } else { ty.with_element(element) }
}

/// In `f32` if it is a small float, and else as it is.
pub fn widened<'m>(at: Builder<'m>, value: Value<'m>) -> Value<'m> {
    if !is_small(value.ty()) {
        return value;
    }
    each_part(at, value, |part| at.value("arith.extf", &[part], wide_type(part.ty())))
}

/// Rounds a result that is in `f32`.
pub fn narrowed<'m>(at: Builder<'m>, value: Value<'m>, format: Format) -> Value<'m> {
    each_part(at, value, |mut part| {
        // `arith.truncf` would drop the sign, and take zero for the least power of two.
        if !format.is_signed() {
            part = at.select(at.compare_to("sgt", bits_of(at, part), 0), part, at.float(part.ty(), f64::NAN));
        }
        at.value("arith.truncf", &[part], part.ty().with_element(format.ty))
    })
}

fn each_part<'m>(at: Builder<'m>, value: Value<'m>, convert: impl Fn(Value<'m>) -> Value<'m>) -> Value<'m> {
    let ty = value.ty();
    if !ty.is_complex() {
        return convert(value);
    }
    let parts = ["complex.re", "complex.im"].map(|part| convert(at.value(part, &[value], ty.element())));
    at.value("complex.create", &parts, holding(ty, parts[0].ty()))
}
