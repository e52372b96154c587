//! What a kernel computes in the place of an op, for speed.
//!
//! The functions here are for `f32` under `--math fast` on the CPU. They have no branch and at most one division, so they
//! run in vectors. SPIR-V's library is more exact and also serves `f64`, and takes several times as long. Each list of
//! coefficients is a minimax fit of the relative error, with the constant first. `docs/programs.md` states the bounds.

use crate::{
    ir::mlir::Type,
    program::expr::{Expr, Head, Real},
};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Any exponent times this is exact.
const LN_2_HIGH: f64 = 0.693359375;

/// Adding it rounds to a whole number, and leaves that in the low bits.
const ROUNDER: f64 = 12582912.0;

/// (exp(r) - 1 - r) / r², for r up to half the logarithm of 2.
const EXP: [f64; 5] = [0.499999982, 0.166665435, 0.0416672004, 0.00836653815, 0.00138825181];

/// (log(1 + f) - f) / f², for 1 + f within a factor of √2 from 1.
#[rustfmt::skip]
const LOG: [f64; 9] =
    [-0.499999883, 0.333333257, -0.250015831, 0.200019746, -0.166090813, 0.141818132, -0.132429848, 0.129044997, -0.0762186343];

/// Quotients in x², for tanh(x) / x and erf(x) / x, and the x from which each function is 1.
const TANH: ([&[f64]; 2], f64) = (
    [
        &[1.0, 0.133826874, 0.00349745789, 2.06358257e-05, 1.33842951e-08],
        &[1.0, 0.467160087, 0.0258843618, 0.000328851768, 7.79025096e-07],
    ],
    9.02,
);
#[allow(clippy::approx_constant)]
const ERF: ([&[f64]; 2], f64) = (
    [
        &[1.12837915, 0.190406896, 0.052748786, 0.00376563698, 0.000284883452, 2.0500876e-06],
        &[1.0, 0.502076459, 0.114109295, 0.0149692565, 0.00116254088, 3.80917563e-05],
    ],
    3.92,
);

/// A quotient in x for erfc(x) exp(x²), up to 10.1.
const ERFC: [&[f64]; 2] = [
    &[1.0, 1.23645432, 0.72945215, 0.228150638, 0.0325544779],
    &[1.0, 2.36483388, 2.39787377, 1.32133247, 0.404413413, 0.0577005949],
];

/// `None` where the op stays as it is.
pub fn in_place_of(expr: Expr, is_fast: bool, is_cpu: bool) -> Option<Expr> {
    let Head::Op(name, attrs) = &expr.head else { return None };
    if !attrs.is_empty() {
        return None;
    }
    let flagged =
        |flag| Expr::op_with(name, &format!("fastmath = #arith.fastmath<{flag}>"), &expr.operands, expr.ty);
    let own = is_cpu.then(|| through_bits(expr)).flatten();
    own.or_else(|| match *name {
        // It rounds once either way.
        "math.fpowi" if expr.bits() >= 32 && expr.operands[1].as_int() == Some(2) => {
            small_power(expr.operands[0], expr.operands[1])
        }
        _ if !is_fast => None,
        "arith.addf" | "arith.subf" | "arith.mulf" => Some(flagged("contract")),
        "math.powf" | "math.fpowi" if expr.bits() >= 32 => small_power(expr.operands[0], expr.operands[1]),
        _ if !is_cpu => None,
        "arith.maximumf" | "arith.minimumf" => Some(flagged("nsz")),
        _ if expr.is_float() && expr.bits() <= 32 => {
            function(name, expr.operands[0]).map(|it| it.cast("arith.truncf", expr.ty))
        }
        _ => None,
    })
}

/// x86's code generator would call a function for each lane of `bf16`. The results are the same.
fn through_bits(expr: Expr) -> Option<Expr> {
    let (small, float, word) = (Type::parse("bf16"), Type::parse("f32"), Type::int(32));
    let (first, sixteen) = (*expr.operands.first()?, Expr::int(word, 16));
    match expr.name() {
        "arith.truncf" if expr.ty == small && first.ty == float => {
            let bits = first.cast("arith.bitcast", word);
            let high = bits.binary("arith.shrui", sixteen);
            let half = (high & Expr::int(word, 1)).binary("arith.addi", Expr::int(word, 0x7FFF));
            let rounded = bits.binary("arith.addi", half).binary("arith.shrui", sixteen);
            let chosen = first.compare("uno", first).select(high | Expr::int(word, 0x40), rounded);
            Some(chosen.cast("arith.trunci", Type::int(16)).cast("arith.bitcast", small))
        }
        "arith.addf" | "arith.subf" | "arith.mulf" | "arith.divf" if expr.ty == small => {
            Some(first.widened().binary(expr.name(), expr.operands[1].widened()).cast("arith.truncf", small))
        }
        _ => None,
    }
}

fn small_power(base: Expr, exponent: Expr) -> Option<Expr> {
    let constant = if exponent.name() == "arith.sitofp" { exponent.operands[0] } else { exponent };
    let times = constant.as_float().or(constant.as_int().map(|it| it as f64))?;
    [2.0, 3.0, 4.0]
        .contains(&times)
        .then(|| (1..times as i32).fold(base, |power, _| power.binary("arith.mulf", base)))
}

fn function(name: &str, x: Expr) -> Option<Expr> {
    let x = Real(x.widened());
    let result = match name {
        "math.exp" => exp(x, None),
        "math.log" => log(x),
        "math.expm1" => expm1(x),
        "math.log1p" => log1p(x),
        "math.tanh" => saturating(x, TANH),
        "math.erf" => saturating(x, ERF),
        "math.erfc" => erfc(x),
        _ => return None,
    };
    Some(result.0)
}

/// A NaN stays.
fn clamp(x: Real, low: f64, high: f64) -> Real {
    let raised = x.below(low, x.number(low), x);
    raised.above(high, x.number(high), raised)
}

fn bits(x: Real) -> Expr {
    x.0.cast("arith.bitcast", Type::int(32))
}

fn of_bits(word: Expr) -> Real {
    Real(word.cast("arith.bitcast", Type::parse("f32")))
}

fn word(number: i64) -> Expr {
    Expr::int(Type::int(32), number)
}

/// Two powers of two and p, such that exp(x + extra) is their product times 1 + p. Two reach the ends of the range.
fn reduce(x: Real, extra: Option<Real>) -> ([Real; 2], Real) {
    let x = clamp(x, -105.0, 89.0);
    let rounded = extra.map_or(x, |extra| x + extra) * LOG2_E + ROUNDER;
    let k = rounded - ROUNDER;
    let (high, low) = (x - k * LN_2_HIGH, k * (LN_2_HIGH - LN_2));
    let r = high + extra.map_or(low, |extra| low + extra);
    let whole = bits(rounded).binary("arith.subi", bits(x.number(ROUNDER)));
    let half = whole.binary("arith.shrsi", word(1));
    let power = |k: Expr| of_bits(k.binary("arith.addi", word(127)).binary("arith.shli", word(23)));
    ([half, whole.binary("arith.subi", half)].map(power), r + r * r * r.polynomial(&EXP))
}

fn exp(x: Real, extra: Option<Real>) -> Real {
    let ([one, other], p) = reduce(x, extra);
    (p + 1.0) * one * other
}

fn expm1(x: Real) -> Real {
    let ([one, other], p) = reduce(x, None);
    let result = x.above(40.0, (p + 1.0) * one * other, one * other * p + (one * other - 1.0));
    Real(result.0.binary("math.copysign", x.0))
}

fn log(x: Real) -> Real {
    let least = f32::MIN_POSITIVE.into();
    let (normal, root) = (x.below(least, x * 2f64.powi(32), x), bits(x.number(FRAC_1_SQRT_2)));
    let exponent = bits(normal).binary("arith.subi", root).binary("arith.shrsi", word(23));
    let f = of_bits(bits(normal).binary("arith.subi", exponent.binary("arith.shli", word(23)))) - 1.0;
    let e = Real(exponent.cast("arith.sitofp", x.0.ty)) - x.below(least, x.number(32.0), x.number(0.0));
    let value = e * LN_2_HIGH + (f + (f * f * f.polynomial(&LOG) + e * (LN_2 - LN_2_HIGH)));
    let edge = x.below(0.0, x.number(f64::NAN), x.number(f64::NEG_INFINITY));
    x.below(f64::INFINITY, x.above(0.0, value, edge), x)
}

fn log1p(x: Real) -> Real {
    let sum = x + 1.0;
    let lost = (x - (sum - 1.0)) / sum;
    let result = log(sum) + x.below(1e18, sum.above(0.0, lost, x.number(0.0)), x.number(0.0));
    Real(result.0.binary("math.copysign", x.0))
}

fn saturating(x: Real, ([upper, lower], limit): ([&[f64]; 2], f64)) -> Real {
    let (size, square) = (x.of("math.absf"), x * x);
    let value = size * square.polynomial(upper) / square.polynomial(lower);
    let capped = size.above(limit, x.number(1.0), value.above(1.0, x.number(1.0), value));
    Real(capped.0.binary("math.copysign", x.0))
}

fn erfc(x: Real) -> Real {
    let size = clamp(x.of("math.absf"), 0.0, 10.2);
    // Its square is exact.
    let high = of_bits(bits(size) & word(!0xFFF));
    let factor = exp(high * high * -1.0, Some((high - size) * (high + size)));
    let tail = size.polynomial(ERFC[0]) / size.polynomial(ERFC[1]) * factor;
    x.below(0.0, x.number(2.0) - tail, tail)
}
