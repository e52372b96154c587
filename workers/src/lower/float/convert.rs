//! From any float type to any other, rounded once.
//!
//! ```mlir
//! arith.truncf %x : bf16 to f4E2M1FN  =>  arith.extf to f32, and integer arithmetic on its bits
//! ```

use super::{
    Format,
    chip::Instructions,
    is_small,
    rounding::{self, NEAREST_EVEN},
};
use crate::ir::mlir::{Builder, Op, Type, Value};

/// What replaces an `arith.extf` or an `arith.truncf`.
pub fn lower<'m>(op: Op<'m>, mode: i64, instructions: &[(Type, Instructions)]) -> Value<'m> {
    Converter::before(op, instructions).convert(op.operand(0), op.result().ty().element(), mode)
}

/// `arith.scaling_extf` and `arith.scaling_truncf`, as their documentation spells them out.
pub fn scale<'m>(op: Op<'m>, mode: i64, instructions: &[(Type, Instructions)]) -> Value<'m> {
    let converter = Converter::before(op, instructions);
    let (value, result) = (op.operand(0), op.result().ty().element());
    let scale = converter.convert(op.operand(1), Type::parse("f8E8M0FNU"), NEAREST_EVEN);
    let (name, wide) = if op.is("arith.scaling_extf") {
        ("arith.mulf", result)
    } else {
        ("arith.divf", value.ty().element())
    };
    let wide = if is_small(wide) { Type::parse("f32") } else { wide };
    let [value, scale] = [value, scale].map(|operand| converter.convert(operand, wide, NEAREST_EVEN));
    converter.convert(converter.at.binary(name, value, scale), result, mode)
}

struct Converter<'m, 'i> {
    at: Builder<'m>,
    instructions: &'i [(Type, Instructions)],
}

impl<'m, 'i> Converter<'m, 'i> {
    fn before(op: Op<'m>, instructions: &'i [(Type, Instructions)]) -> Self {
        // The body of an atomic may call nothing, and LLVM does not fold the chips' instructions.
        let is_atomic = || op.ancestors().any(|outer| outer.is("memref.generic_atomic_rmw"));
        let is_constant = op.operand(0).definition().is_some_and(|source| source.is("arith.constant"));
        let is_portable = instructions.is_empty() || is_constant || is_atomic();
        Converter { at: Builder::before(op), instructions: if is_portable { &[] } else { instructions } }
    }

    fn instructions_for(&self, format: Format) -> Option<Instructions> {
        self.instructions.iter().find(|(ty, _)| *ty == format.ty).map(|&(_, instructions)| instructions)
    }

    fn convert(&self, mut value: Value<'m>, to: Type, mode: i64) -> Value<'m> {
        let (at, from) = (self.at, value.ty().element());
        let shaped = |element| value.ty().with_element(element);
        let [single, double, result] = [Type::parse("f32"), Type::parse("f64"), to].map(shaped);
        if from == to {
            return value;
        }
        // An f32 holds each number of a narrower type exactly.
        if let Some(format) = Format::of(from) {
            value = format.decode(at, value, self.instructions_for(format));
        } else if from.float_bits() < Some(32) {
            value = at.value("arith.extf", &[value], single);
        }
        match Format::of(to) {
            Some(format) if from.float_bits() > Some(64) => {
                format.encode(at, rounding::to_odd(at, value, double), mode, None)
            }
            Some(format) => format.encode(at, value, mode, self.instructions_for(format)),
            None if value.ty().element().float_bits() < to.float_bits() => {
                at.value("arith.extf", &[value], result)
            }
            None if mode == NEAREST_EVEN => at.cast("arith.truncf", value, result),
            None => rounding::truncate(at, value, result, mode),
        }
    }
}
