//! The ops that make each element of the same element of their operands.

use super::{
    attributes,
    convert::{bits_of, convert, parts, reduce_precision},
    short_name, special,
};
use crate::{
    ir::mlir::{Attr, Op, Type},
    program::{
        expr::Expr,
        graph::{Item, Tensor},
        import::Importer,
    },
    report::Result,
};

/// An op, and what it is for floats, complex numbers, signed and unsigned integers, and booleans.
#[rustfmt::skip]
const DIRECT: [(&str, [&str; 5]); 31] = [
    ("abs",                   ["math.absf",      "complex.abs",   "math.absi",   "",            ""]),
    ("add",                   ["arith.addf",     "complex.add",   "arith.addi",  "arith.addi",  "arith.ori"]),
    ("and",                   ["",               "",              "arith.andi",  "arith.andi",  "arith.andi"]),
    ("atan2",                 ["math.atan2",     "complex.atan2", "",            "",            ""]),
    ("cbrt",                  ["math.cbrt",      "",              "",            "",            ""]),
    ("ceil",                  ["math.ceil",      "",              "",            "",            ""]),
    ("conj",                  ["",               "complex.conj",  "",            "",            ""]),
    ("cosine",                ["math.cos",       "complex.cos",   "",            "",            ""]),
    ("count_leading_zeros",   ["",               "",              "math.ctlz",   "math.ctlz",   ""]),
    ("divide",                ["arith.divf",     "complex.div",   "",            "",            ""]),
    ("exponential",           ["math.exp",       "complex.exp",   "",            "",            ""]),
    ("exponential_minus_one", ["math.expm1",     "complex.expm1", "",            "",            ""]),
    ("floor",                 ["math.floor",     "",              "",            "",            ""]),
    ("log",                   ["math.log",       "complex.log",   "",            "",            ""]),
    ("log_plus_one",          ["math.log1p",     "complex.log1p", "",            "",            ""]),
    ("maximum",               ["arith.maximumf", "",              "arith.maxsi", "arith.maxui", "arith.ori"]),
    ("minimum",               ["arith.minimumf", "",              "arith.minsi", "arith.minui", "arith.andi"]),
    ("multiply",              ["arith.mulf",     "complex.mul",   "arith.muli",  "arith.muli",  "arith.andi"]),
    ("negate",                ["arith.negf",     "complex.neg",   "",            "",            ""]),
    ("or",                    ["",               "",              "arith.ori",   "arith.ori",   "arith.ori"]),
    ("popcnt",                ["",               "",              "math.ctpop",  "math.ctpop",  ""]),
    ("remainder",             ["arith.remf",     "",              "",            "",            ""]),
    ("round_nearest_afz",     ["math.round",     "",              "",            "",            ""]),
    ("round_nearest_even",    ["math.roundeven", "",              "",            "",            ""]),
    ("rsqrt",                 ["math.rsqrt",     "complex.rsqrt", "",            "",            ""]),
    ("sine",                  ["math.sin",       "complex.sin",   "",            "",            ""]),
    ("sqrt",                  ["math.sqrt",      "complex.sqrt",  "",            "",            ""]),
    ("subtract",              ["arith.subf",     "complex.sub",   "arith.subi",  "arith.subi",  ""]),
    ("tan",                   ["math.tan",       "complex.tan",   "",            "",            ""]),
    ("tanh",                  ["math.tanh",      "complex.tanh",  "",            "",            ""]),
    ("xor",                   ["",               "",              "arith.xori",  "arith.xori",  "arith.xori"]),
];

/// A column of [`DIRECT`].
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Float,
    Complex,
    Signed,
    Unsigned,
    Boolean,
}

impl Class {
    pub fn of(ty: Type) -> Class {
        match ty {
            _ if ty.is_complex() => Class::Complex,
            _ if ty.float_bits().is_some() => Class::Float,
            _ if ty == Type::int(1) => Class::Boolean,
            _ if ty.is_unsigned() => Class::Unsigned,
            _ => Class::Signed,
        }
    }
}

impl<'m> Importer<'m> {
    pub(super) fn hlo_elementwise(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let (Some(last), &[result]) = (op.operands().pop(), &op.results()[..]) else {
            return Err(self.unknown());
        };
        let (from, to) = (last.ty().element(), result.ty().element());
        let (name, inputs) = match short_name(op).strip_prefix("broadcast_") {
            Some(name) => (name, self.broadcast_together(op, inputs)?),
            None => (short_name(op), inputs.to_vec()),
        };
        let class = Class::of(from);
        self.elementwise(&Vec::from_iter(inputs.into_iter().map(Item::Tensor)), |x| match name {
            "convert" => Some(convert(x[0], from, to)),
            "select" => Some(x[0].select(x[1], x[2])),
            "compare" => {
                let is_total = attributes::case(op, "compare_type") == "TOTALORDER";
                compare(&attributes::case(op, "comparison_direction"), class, is_total, x[0], x[1])
            }
            "reduce_precision" => reduce_precision(
                x[0],
                attributes::int(op, "exponent_bits"),
                attributes::int(op, "mantissa_bits"),
            ),
            "constant_like" => op
                .attr("value")
                .and_then(|value: Attr| value.as_float().or(value.as_int().map(|it| it as f64)))
                .map(|number| x[0].like(number)),
            // It steps through the codes, which must be laid out as IEEE 754's are.
            "next_after" if x[0].bits() < 8 || from.to_string().contains("FNU") => None,
            "next_after" => apply(name, class, x),
            // An op that is spelt out as several is to round once.
            _ if class == Class::Float && x[0].bits() < 16 => {
                let result = apply(name, class, &Vec::from_iter(x.iter().map(|each| each.widened())))?;
                Some(convert(result, result.ty, to))
            }
            _ => apply(name, class, x),
        })
    }
}

pub fn apply(name: &str, class: Class, x: &[Expr]) -> Option<Expr> {
    let direct = DIRECT.iter().find(|(known, _)| *known == name).map(|(_, names)| names[class as usize]);
    if let Some(direct) = direct.filter(|direct| !direct.is_empty()) {
        return Some(Expr::op(direct, x, if direct == "complex.abs" { x[0].ty.element() } else { x[0].ty }));
    }
    let (zero, one, other) = (x[0].like(0.0), x[0].like(1.0), |name, x: &[Expr]| apply(name, class, x));
    Some(match (name, class, x) {
        ("clamp", _, &[least, value, most]) => other("minimum", &[other("maximum", &[value, least])?, most])?,
        ("square", _, &[value]) => other("multiply", &[value, value])?,
        ("logistic", _, &[value]) => {
            let power = other("exponential", &[other("negate", &[value])?])?;
            other("divide", &[one, other("add", &[one, power])?])?
        }
        ("real" | "imag", Class::Complex, &[value]) => parts(value)[usize::from(name == "imag")],
        ("sign", Class::Complex, &[value]) => value.unary("complex.sign"),
        ("power", Class::Complex, &[base, exponent]) => base.binary("complex.pow", exponent),
        ("maximum" | "minimum", Class::Complex, &[left, right]) => {
            compare(if name == "maximum" { "GT" } else { "LT" }, class, false, left, right)?
                .select(left, right)
        }
        (_, Class::Complex, _) => return None,
        ("real" | "conj", _, &[value]) | ("abs", _, &[value]) => value,
        ("imag", ..) => zero,
        ("complex", _, _) => Expr::op("complex.create", x, Type::parse(&format!("complex<{}>", x[0].ty))),
        ("sign", Class::Float, &[value]) => {
            value.compare("one", zero).select(one.binary("math.copysign", value), value)
        }
        // MLIR's has a NaN here, and IEEE 754's does not.
        ("power", Class::Float, &[base, exponent]) => {
            base.compare("oeq", one).select(one, base.binary("math.powf", exponent))
        }
        (_, Class::Float, _) => return special::apply(name, x),
        _ => return on_integers(name, class != Class::Signed, x),
    })
}

/// What the specification leaves open is as under XLA.
fn on_integers(name: &str, is_unsigned: bool, x: &[Expr]) -> Option<Expr> {
    let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|number| x[0].like(number));
    let width = x[0].like(x[0].bits().into());
    let shift = |name, value: Expr, by: Expr| {
        let fits = by.compare("ult", width);
        fits.select(value.binary(name, fits.select(by, zero)), zero)
    };
    Some(match (name, x) {
        ("not", &[value]) => !value,
        ("negate", &[value]) => zero.binary("arith.subi", value),
        ("sign", &[value]) if is_unsigned => value.binary("arith.minui", one),
        ("sign", &[value]) => value.minimum(one).maximum(minus_one),
        ("divide", &[whole, by]) => by
            .compare("eq", zero)
            .select(minus_one, whole.binary(if is_unsigned { "arith.divui" } else { "arith.divsi" }, by)),
        ("remainder", &[whole, by]) => by
            .compare("eq", zero)
            .select(whole, whole.binary(if is_unsigned { "arith.remui" } else { "arith.remsi" }, by)),
        ("shift_left", &[value, by]) => shift("arith.shli", value, by),
        ("shift_right_logical", &[value, by]) => shift("arith.shrui", value, by),
        ("shift_right_arithmetic", &[value, by]) => {
            value.binary("arith.shrsi", by.binary("arith.minui", width.binary("arith.subi", one)))
        }
        ("power", &[base, exponent]) => {
            let (mut result, mut square) = (one, base);
            for bit in 0..base.bits() {
                let is_set = (exponent & Expr::int(base.ty, 1 << bit)).compare("ne", zero);
                (result, square) = (
                    is_set.select(result.binary("arith.muli", square), result),
                    square.binary("arith.muli", square),
                );
            }
            let is_fraction =
                exponent.compare("slt", zero) & base.compare("ne", one) & base.compare("ne", minus_one);
            if is_unsigned { result } else { is_fraction.select(zero, result) }
        }
        _ => return None,
    })
}

pub fn compare(direction: &str, class: Class, is_total: bool, left: Expr, right: Expr) -> Option<Expr> {
    let lower = direction.to_ascii_lowercase();
    let prefix = match (class, &lower[..]) {
        (Class::Complex, _) => {
            let ([a, b], [c, d]) = (parts(left), parts(right));
            let of = |left, right| compare(direction, Class::Float, false, left, right);
            return Some(a.compare("oeq", c).select(of(b, d)?, of(a, c)?));
        }
        (Class::Float, _) if is_total && left.ty == Type::parse("f8E8M0FNU") => {
            return compare(direction, Class::Unsigned, false, bits_of(left), bits_of(right));
        }
        (Class::Float, _) if is_total => {
            let [left, right] = [left, right].map(|value| {
                let bits = bits_of(value);
                bits.compare("slt", bits.like(0.0))
                    .select(bits.binary("arith.xori", Expr::int(bits.ty, !(-1 << (bits.bits() - 1)))), bits)
            });
            return compare(direction, Class::Signed, false, left, right);
        }
        (Class::Float, "ne") => "u",
        (Class::Float, _) => "o",
        (_, "eq" | "ne") => "",
        (Class::Signed, _) => "s",
        _ => "u",
    };
    let is_known = ["eq", "ne", "lt", "le", "gt", "ge"].contains(&&lower[..]);
    let [left, right] = [left, right].map(|value| if value.bits() < 16 { value.widened() } else { value });
    is_known.then(|| left.compare(&format!("{prefix}{lower}"), right))
}
