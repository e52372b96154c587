//! Constants and scalar ops. Only what sizes and masks need is simplified, since LLVM and the drivers do the rest.

use super::{Expr, Head, at_most, index::Polynomial};
use crate::ir::mlir::{Attr, FLOAT_PREDICATES, INTEGER_PREDICATES, Scalar, Type};
use std::ops;

/// A user's arithmetic on `index` becomes a polynomial only while that is this small, since bounds ignore overflow.
const MAX_TERMS: usize = 16;
const MAX_FACTOR: u64 = 1 << 31;

impl Expr {
    pub fn constant(value: Attr) -> Expr {
        match value.as_int().filter(|_| value.ty() == Type::index()) {
            Some(number) => number.into(),
            None => Expr::intern(value.ty(), Head::Constant(value), Vec::new()),
        }
    }

    /// An integer is cut to its width.
    pub fn int(ty: Type, number: i64) -> Expr {
        let unused = 64u32.saturating_sub(ty.bits(64).unwrap_or(64));
        Expr::constant(Attr::int(ty, number << unused >> unused))
    }

    /// Of a float, integer or complex type.
    pub fn number_of(ty: Type, number: f64) -> Expr {
        if ty.is_complex() {
            Expr::op("complex.create", &[number, 0.0].map(|part| Expr::number_of(ty.element(), part)), ty)
        } else if ty.float_bits().is_some() {
            Expr::constant(Attr::float(ty, number))
        } else {
            Expr::int(ty, number as i64)
        }
    }

    pub fn zero(ty: Type) -> Expr {
        Expr::number_of(ty, 0.0)
    }

    /// A number of this one's type.
    pub fn like(self, number: f64) -> Expr {
        Expr::number_of(self.ty, number)
    }

    /// With its sign extended.
    pub fn as_int(self) -> Option<i64> {
        match &self.head {
            Head::Sum(constant, factors) if factors.is_empty() => Some(*constant),
            Head::Constant(value) => value.as_int(),
            _ => None,
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        self.as_int().map(|number| number != 0)
    }

    pub fn as_float(self) -> Option<f64> {
        if let Head::Constant(value) = self.head { value.as_float() } else { None }
    }

    pub fn is_float(self) -> bool {
        self.ty.float_bits().is_some()
    }

    pub fn bits(self) -> u32 {
        self.ty.bits(64).unwrap_or(0)
    }

    /// The name of the op that it is.
    pub fn name(self) -> &'static str {
        if let Head::Op(name, _) = self.head { name } else { "" }
    }

    pub fn op(name: &'static str, operands: &[Expr], ty: Type) -> Expr {
        Expr::op_with(name, "", operands, ty)
    }

    pub fn op_with(name: &'static str, attrs: &str, operands: &[Expr], ty: Type) -> Expr {
        let short = name.strip_prefix("arith.").unwrap_or_default();
        let simpler = of_constants(short, attrs, operands, ty)
            .or_else(|| of_indices(short, attrs, operands))
            .or_else(|| of_identity(short, operands, ty));
        simpler.unwrap_or_else(|| Expr::intern(ty, Head::Op(name, attrs.into()), operands.into()))
    }

    pub fn unary(self, name: &'static str) -> Expr {
        Expr::op(name, &[self], self.ty)
    }

    pub fn binary(self, name: &'static str, other: impl Into<Expr>) -> Expr {
        Expr::op(name, &[self, other.into()], self.ty)
    }

    /// As a `ty`, by the op `name` unless it already is one.
    pub fn cast(self, name: &'static str, ty: Type) -> Expr {
        if self.ty == ty { self } else { Expr::op(name, &[self], ty) }
    }

    /// A float of fewer than 32 bits as an `f32`, and anything else as it is.
    pub fn widened(self) -> Expr {
        if self.is_float() && self.bits() < 32 { self.cast("arith.extf", Type::parse("f32")) } else { self }
    }

    /// With a predicate such as `slt` or `oeq`.
    pub fn compare(self, predicate: &str, other: impl Into<Expr>) -> Expr {
        let (name, all) = match self.is_float() {
            true => ("arith.cmpf", &FLOAT_PREDICATES[..]),
            false => ("arith.cmpi", &INTEGER_PREDICATES[..]),
        };
        let number = all.iter().position(|known| *known == predicate).expect("it is a predicate");
        Expr::op_with(name, &format!("predicate = {number} : i64"), &[self, other.into()], Type::int(1))
    }

    /// Whether this index is from 0 up to `size`.
    pub fn is_below(self, size: Expr) -> Expr {
        self.compare("sge", 0) & self.compare("slt", size)
    }

    pub fn select(self, chosen: Expr, otherwise: Expr) -> Expr {
        Expr::op("arith.select", &[self, chosen, otherwise], chosen.ty)
    }

    pub fn minimum(self, other: impl Into<Expr>) -> Expr {
        self.binary("arith.minsi", other)
    }

    pub fn maximum(self, other: impl Into<Expr>) -> Expr {
        self.binary("arith.maxsi", other)
    }

    /// An integer as an index, if it is a size or a place and so did not overflow in its own type.
    pub fn to_size(self) -> Expr {
        let is_cast = ["arith.index_cast", "arith.extsi", "arith.trunci"].contains(&self.name());
        let is_arithmetic = ["arith.addi", "arith.subi", "arith.muli"].contains(&self.name());
        match self.operands[..] {
            _ if self.ty == Type::index() => self,
            [source] if is_cast && self.bits() >= 32 && source.bits() >= 32 => source.to_size(),
            [left, right] if is_arithmetic && self.bits() >= 32 && self.depth < 16 => {
                left.to_size().binary(self.name(), right.to_size())
            }
            _ => self.cast("arith.index_cast", Type::index()),
        }
    }
}

fn predicate(attrs: &str) -> Option<&'static str> {
    let number: usize = attrs.strip_prefix("predicate = ")?.split(' ').next()?.parse().ok()?;
    INTEGER_PREDICATES.get(number).copied()
}

fn of_constants(name: &str, attrs: &str, operands: &[Expr], ty: Type) -> Option<Expr> {
    if let ("truncf" | "extf", "", Some(Scalar::F32 | Scalar::F64)) = (name, attrs, ty.scalar()) {
        return operands[0]
            .as_float()
            .filter(|number| !number.is_nan())
            .map(|number| Expr::number_of(ty, number));
    }
    let numbers = operands.iter().map(|operand| operand.as_int()).collect::<Option<Vec<i64>>>()?;
    let unsigned = |at: usize| numbers[at] as u64 & u64::MAX >> (64 - operands[at].bits().max(1));
    if name == "sitofp" && numbers[0].unsigned_abs() < 1 << 53 && ty.scalar().is_some() {
        return Some(Expr::number_of(ty, numbers[0] as f64));
    }
    let number = match (name, &numbers[..]) {
        _ if ty.bits(64)? > 64 => return None,
        ("extsi" | "trunci" | "index_cast", &[a]) => a,
        ("extui" | "index_castui", [_]) => unsigned(0) as i64,
        ("addi", &[a, b]) => a.wrapping_add(b),
        ("subi", &[a, b]) => a.wrapping_sub(b),
        ("muli", &[a, b]) => a.wrapping_mul(b),
        ("divsi", &[a, b]) => a.checked_div(b)?,
        ("remsi", &[a, b]) => a.checked_rem(b)?,
        ("andi", &[a, b]) => a & b,
        ("ori", &[a, b]) => a | b,
        ("xori", &[a, b]) => a ^ b,
        ("minsi", &[a, b]) => a.min(b),
        ("maxsi", &[a, b]) => a.max(b),
        ("cmpi", &[a, b]) => {
            let predicate = predicate(attrs)?;
            let order = if predicate.starts_with('u') { unsigned(0).cmp(&unsigned(1)) } else { a.cmp(&b) };
            i64::from(match &predicate[predicate.len() - 2..] {
                "eq" => order.is_eq(),
                "ne" => order.is_ne(),
                "lt" => order.is_lt(),
                "le" => order.is_le(),
                "gt" => order.is_gt(),
                _ => order.is_ge(),
            })
        }
        _ => return None,
    };
    Some(Expr::int(ty, number))
}

fn is_small(index: &Expr) -> bool {
    let terms = Polynomial::of(*index).0;
    terms.len() <= MAX_TERMS
        && terms.iter().all(|(atoms, by)| atoms.len() <= 4 && by.unsigned_abs() < MAX_FACTOR)
}

fn of_indices(name: &str, attrs: &str, operands: &[Expr]) -> Option<Expr> {
    let &[left, right] = operands else { return None };
    if left.ty != Type::index() || !operands.iter().all(is_small) {
        return None;
    }
    let is_natural = || at_most(0, left) && at_most(1, right);
    let decide = |low: Expr, high: Expr| {
        let holds = at_most(low, high);
        (holds || at_most(high + 1, low)).then_some(holds)
    };
    match name {
        "addi" => Some(left + right).filter(is_small),
        "subi" => Some(left - right).filter(is_small),
        "muli" => Some(left * right).filter(is_small),
        "divsi" | "divui" | "floordivsi" if is_natural() => Some(left / right),
        "remsi" | "remui" if is_natural() => Some(left % right),
        "minsi" | "maxsi" => {
            let is_left_less = decide(left, right).or_else(|| at_most(right, left).then_some(false))?;
            Some(if is_left_less == (name == "minsi") { left } else { right })
        }
        "cmpi" => match predicate(attrs)? {
            "sle" => decide(left, right),
            "slt" => decide(left + 1, right),
            "sge" => decide(right, left),
            "sgt" => decide(right + 1, left),
            "eq" => (left - right).as_int().map(|difference| difference == 0),
            "ne" => (left - right).as_int().map(|difference| difference != 0),
            _ => None,
        }
        .map(Expr::from),
        _ => None,
    }
}

fn of_identity(name: &str, operands: &[Expr], ty: Type) -> Option<Expr> {
    match (name, operands) {
        ("select", &[_, chosen, otherwise]) if chosen == otherwise => Some(chosen),
        ("select", &[condition, chosen, otherwise]) => {
            Some(if condition.as_bool()? { chosen } else { otherwise })
        }
        ("andi" | "ori", &[left, right]) if left == right => Some(left),
        ("andi" | "ori", &[left, right]) => {
            let (known, other) = if left.as_int().is_some() { (left, right) } else { (right, left) };
            let (neutral, absorbing) = if name == "andi" { (-1, 0) } else { (0, -1) };
            let number = known.as_int()?;
            (number == neutral).then_some(other).or((number == absorbing).then_some(known))
        }
        // An `i64` holds any index.
        ("index_cast", &[source]) if ty == Type::index() && source.bits() == 64 => {
            match source.operands[..] {
                [index] if source.name() == "arith.index_cast" => Some(index),
                [left, right]
                    if ["arith.addi", "arith.subi", "arith.muli"].contains(&source.name())
                        && source.depth < 16 =>
                {
                    Some(
                        left.cast("arith.index_cast", ty)
                            .binary(source.name(), right.cast("arith.index_cast", ty)),
                    )
                }
                _ => None,
            }
        }
        _ => None,
    }
}

impl From<bool> for Expr {
    fn from(truth: bool) -> Expr {
        Expr::int(Type::int(1), truth.into())
    }
}

impl ops::BitAnd for Expr {
    type Output = Expr;

    fn bitand(self, other: Expr) -> Expr {
        self.binary("arith.andi", other)
    }
}

impl ops::BitOr for Expr {
    type Output = Expr;

    fn bitor(self, other: Expr) -> Expr {
        self.binary("arith.ori", other)
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.binary("arith.xori", Expr::int(self.ty, -1))
    }
}
