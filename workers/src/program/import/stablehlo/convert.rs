//! Conversions between types of elements.

use crate::{
    ir::mlir::{Op, Type},
    program::{expr::Expr, graph::Tensor, import::Importer},
    report::Result,
};

/// `from` and `to` have their signs. A float that is too large for an integer saturates, and a NaN is 0, as under XLA.
pub fn convert(value: Expr, from: Type, to: Type) -> Expr {
    let (ty, is_unsigned) = (to.signless(), from.is_unsigned() || from == Type::int(1));
    let (bits, is_float) = (ty.bits(64).unwrap_or(0), ty.float_bits().is_some());
    match () {
        _ if value.ty == ty => value,
        _ if from.is_complex() => {
            let [real, imaginary] = parts(value).map(|part| convert(part, part.ty, to.element()));
            match () {
                _ if to.is_complex() => Expr::op("complex.create", &[real, imaginary], to),
                _ if bits == 1 => real | imaginary,
                _ => real,
            }
        }
        _ if to.is_complex() => {
            Expr::op("complex.create", &[convert(value, from, to.element()), Expr::zero(to.element())], to)
        }
        _ if bits == 1 => {
            value.widened().compare(if value.is_float() { "une" } else { "ne" }, value.widened().like(0.0))
        }
        _ if value.is_float() && is_float => {
            let mut value = value.widened();
            if ty == Type::parse("f8E8M0FNU") {
                // It has no sign and no zero. `arith.truncf` ignores that, and XLA does not.
                value = value.compare("ogt", value.like(0.0)).select(value, value.like(f64::NAN));
            }
            value.cast(if value.bits() < bits { "arith.extf" } else { "arith.truncf" }, ty)
        }
        _ if value.is_float() => saturate(value.widened(), to),
        _ if is_float => value.cast(if is_unsigned { "arith.uitofp" } else { "arith.sitofp" }, ty),
        _ if bits < value.bits() => value.cast("arith.trunci", ty),
        _ => value.cast(if is_unsigned { "arith.extui" } else { "arith.extsi" }, ty),
    }
}

fn saturate(value: Expr, to: Type) -> Expr {
    let (ty, bits) = (to.signless(), to.bits(64).unwrap_or(64) as i32);
    let (name, least, above, most) = match to.is_unsigned() {
        true => ("arith.fptoui", 0, 2f64.powi(bits), -1),
        false => ("arith.fptosi", -1 << (bits - 1), 2f64.powi(bits - 1), !(-1 << (bits - 1))),
    };
    let (is_low, is_high) =
        (value.compare("ole", value.like(least as f64)), value.compare("oge", value.like(above)));
    let within =
        (is_low | is_high | value.compare("uno", value)).select(value.like(0.0), value).cast(name, ty);
    is_low.select(Expr::int(ty, least), is_high.select(Expr::int(ty, most), within))
}

pub fn parts(complex: Expr) -> [Expr; 2] {
    ["complex.re", "complex.im"].map(|name| Expr::op(name, &[complex], complex.ty.element()))
}

pub fn bits_of(value: Expr) -> Expr {
    value.cast("arith.bitcast", Type::int(value.bits()))
}

/// Rounds to nearest even, and flushes what is too small for the exponent to zero.
pub fn reduce_precision(value: Expr, exponent_bits: i64, mantissa_bits: i64) -> Option<Expr> {
    let own_mantissa = [("f16", 10), ("bf16", 7), ("f32", 23), ("f64", 52)];
    let (_, own_mantissa) = own_mantissa.into_iter().find(|(name, _)| Type::parse(name) == value.ty)?;
    let (own_exponent, mut bits) = (i64::from(value.bits()) - 1 - own_mantissa, bits_of(value));
    let number = |number: i64| Expr::int(Type::int(value.bits()), number);
    if let dropped @ 1.. = own_mantissa - mantissa_bits {
        let last = bits.binary("arith.shrui", number(dropped)) & number(1);
        bits = bits.binary("arith.addi", last).binary("arith.addi", number((1 << (dropped - 1)) - 1))
            & number(-1 << dropped);
    }
    if exponent_bits < own_exponent {
        let (infinity, sign) =
            (number(((1 << own_exponent) - 1) << own_mantissa), bits & number(1 << (value.bits() - 1)));
        let [own_bias, bias] = [own_exponent, exponent_bits].map(|bits| (1 << (bits - 1)) - 1);
        let is_large = (bits & infinity).compare("ugt", number((own_bias + bias) << own_mantissa));
        let is_small = (bits & infinity).compare("ule", number((own_bias - bias) << own_mantissa));
        bits = is_large.select(sign | infinity, is_small.select(sign, bits));
    }
    Some(value.compare("uno", value).select(value, bits.cast("arith.bitcast", value.ty)))
}

impl<'m> Importer<'m> {
    /// Narrower elements are the last axis, least significant first.
    pub(super) fn bitcast(&mut self, op: Op<'m>, input: Tensor) -> Result<Tensor> {
        let to = op.result().ty().element().signless();
        let (wide, narrow) = input.element.bits(64).zip(to.bits(64)).ok_or_else(|| self.unknown())?;
        let shift =
            |nth: Expr, bits: u32, of: u32| (nth * i64::from(bits)).cast("arith.index_cast", Type::int(of));
        let rank = input.shape.len();
        Ok(if wide == narrow {
            self.define(&input.shape, |at| input.at(at).cast("arith.bitcast", to))
        } else if wide > narrow {
            self.define(&[&input.shape[..], &[i64::from(wide / narrow).into()]].concat(), |at| {
                let moved =
                    bits_of(input.at(&at[..rank])).binary("arith.shrui", shift(at[rank], narrow, wide));
                moved.cast("arith.trunci", Type::int(narrow)).cast("arith.bitcast", to)
            })
        } else {
            let (wide, narrow) = (narrow, wide);
            self.define(&input.shape[..rank - 1], |at| {
                let piece = |nth: i64| {
                    let bits =
                        bits_of(input.at(&[at, &[nth.into()]].concat())).cast("arith.extui", Type::int(wide));
                    bits.binary("arith.shli", shift(nth.into(), narrow, wide))
                };
                (1..i64::from(wide / narrow))
                    .map(piece)
                    .fold(piece(0), |all, piece| all | piece)
                    .cast("arith.bitcast", to)
            })
        })
    }
}
