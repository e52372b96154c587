//! CHLO's functions of floats. `jax.export` gives each a decomposition, and other producers leave them as they are.

use super::convert::bits_of;
use crate::program::expr::{Expr, Real};
use std::f64::consts::PI;

const MATH: [&str; 10] = [
    "math.acos",
    "math.acosh",
    "math.asin",
    "math.asinh",
    "math.atan",
    "math.atanh",
    "math.cosh",
    "math.sinh",
    "math.erf",
    "math.erfc",
];

/// From here on, the asymptotic series below are exact to an `f64`'s last digits.
const LARGE: i32 = 12;

/// B(2k) / 2k, of the Bernoulli numbers.
const BERNOULLI: [f64; 6] = [1. / 12., -1. / 120., 1. / 252., -1. / 240., 1. / 132., -691. / 32760.];

/// The op of `math` that is this function of CHLO.
pub fn math_op(name: &str) -> Option<&'static str> {
    MATH.into_iter().find(|known| known.strip_prefix("math.") == Some(name))
}

pub fn apply(name: &str, operands: &[Expr]) -> Option<Expr> {
    let (x, infinity) = (operands[0], operands[0].like(f64::INFINITY));
    let narrow = |wide: Real| wide.0.cast("arith.truncf", x.ty);
    Some(match name {
        "is_finite" => x.unary("math.absf").compare("olt", infinity),
        "is_inf" => x.unary("math.absf").compare("oeq", infinity),
        "is_pos_inf" => x.compare("oeq", infinity),
        "is_neg_inf" => x.compare("oeq", x.like(f64::NEG_INFINITY)),
        "next_after" => next_after(x, *operands.get(1)?),
        "erf_inv" => narrow(inverse_erf(Real(x.widened()))),
        "lgamma" => narrow(log_gamma(Real(x.widened()))),
        "digamma" => narrow(digamma(Real(x.widened()))),
        _ => x.unary(math_op(name)?),
    })
}

fn next_after(from: Expr, towards: Expr) -> Expr {
    let (bits, zero) = (bits_of(from), from.like(0.0));
    let grows = from.compare("olt", towards).compare("eq", from.compare("ogt", zero));
    let moved = bits
        .binary("arith.addi", grows.select(bits.like(1.0), bits.like(-1.0)))
        .cast("arith.bitcast", from.ty);
    let least = bits.like(1.0).cast("arith.bitcast", from.ty).binary("math.copysign", towards);
    let next = from.compare("oeq", towards).select(towards, from.compare("oeq", zero).select(least, moved));
    from.compare("uno", towards).select(from.like(f64::NAN), next)
}

/// Winitzki's estimate, and Halley's method from there. Near 1 that takes the difference from `erfc`, which keeps its digits.
fn inverse_erf(x: Real) -> Real {
    let size = x.of("math.absf");
    let log = (size * size * -1.0).of("math.log1p");
    let middle = log * 0.5 + 2.0 / (PI * 0.147);
    // The estimate is sqrt(root - middle), and this is that difference without the cancellation.
    let root = (middle * middle - log / 0.147).of("math.sqrt");
    let mut y = (log / -0.147 / (root + middle)).of("math.sqrt");
    for _ in 0..if x.0.bits() > 32 { 3 } else { 2 } {
        let error = size.below(0.5, y.of("math.erf") - size, x.number(1.0) - size - y.of("math.erfc"));
        y = y - error / ((y * y * -1.0).of("math.exp") * (2.0 / PI.sqrt()) + y * error);
    }
    Real(
        size.0
            .compare("oeq", size.0.like(1.0))
            .select(size.0.like(f64::INFINITY), y.0)
            .binary("math.copysign", x.0),
    )
}

/// Stirling's series, after reflecting what is below a half and stepping up what is small.
fn log_gamma(x: Real) -> Real {
    let positive = x.below(0.5, x.number(1.0) - x, x);
    let z = positive.below(LARGE.into(), positive + f64::from(LARGE), positive);
    let steps = (1..LARGE).fold(positive, |all, step| all * (positive + f64::from(step)));
    let terms = Vec::from_iter((0..BERNOULLI.len()).map(|k| BERNOULLI[k] / (2 * k + 1) as f64));
    let series = (z - 0.5) * z.of("math.log") - z
        + 0.5 * (2.0 * PI).ln()
        + (x.number(1.0) / (z * z)).polynomial(&terms) / z;
    let direct = series - positive.below(LARGE.into(), steps, x.number(1.0)).of("math.log");
    let sine = ((x - x.of("math.round")) * PI).of("math.sin").of("math.absf");
    let result = x.below(0.5, x.number(PI.ln()) - sine.of("math.log") - direct, direct);
    let size = x.of("math.absf").0;
    Real(size.compare("oeq", size.like(f64::INFINITY)).select(size, result.0))
}

fn digamma(x: Real) -> Real {
    let (one, positive) = (x.number(1.0), x.below(0.5, x.number(1.0) - x, x));
    let (z, steps) = (positive + f64::from(LARGE), (0..LARGE).map(|step| one / (positive + f64::from(step))));
    let series = z.of("math.log") - one / (z * 2.0) - (one / (z * z)).polynomial(&BERNOULLI) / (z * z);
    let (direct, fraction) = (steps.fold(series, |sum, step| sum - step), x - x.of("math.round"));
    let reflected = (direct - x.number(PI) / (fraction * PI).of("math.tan")).0;
    x.below(0.5, Real(fraction.0.compare("oeq", x.0.like(0.0)).select(x.0.like(f64::NAN), reflected)), direct)
}
