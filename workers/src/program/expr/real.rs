//! An expression of a float type, with the operators of one.

use super::Expr;

#[derive(Clone, Copy)]
pub struct Real(pub Expr);

impl Real {
    pub fn of(self, name: &'static str) -> Real {
        Real(self.0.unary(name))
    }

    pub fn number(self, number: f64) -> Real {
        Real(self.0.like(number))
    }

    pub fn below(self, limit: f64, chosen: Real, otherwise: Real) -> Real {
        Real(self.0.compare("olt", self.0.like(limit)).select(chosen.0, otherwise.0))
    }

    pub fn above(self, limit: f64, chosen: Real, otherwise: Real) -> Real {
        Real(self.0.compare("ogt", self.0.like(limit)).select(chosen.0, otherwise.0))
    }

    /// The constant comes first.
    pub fn polynomial(self, factors: &[f64]) -> Real {
        let (&last, others) = factors.split_last().expect("it has a constant");
        others.iter().rev().fold(self.number(last), |sum, &factor| sum * self + factor)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $op:literal) => {
        impl std::ops::$name for Real {
            type Output = Real;

            fn $method(self, other: Real) -> Real {
                Real(self.0.binary($op, other.0))
            }
        }

        impl std::ops::$name<f64> for Real {
            type Output = Real;

            fn $method(self, other: f64) -> Real {
                self.$method(self.number(other))
            }
        }
    };
}

operator!(Add, add, "arith.addf");
operator!(Sub, sub, "arith.subf");
operator!(Mul, mul, "arith.mulf");
operator!(Div, div, "arith.divf");
