//! Indices as polynomials, so that the divisions of one reshape cancel against the products of the next.
//!
//! ```text
//! (32 * head + column) / 32  =>  head           where column < 32
//! x / 32 * 32 + x % 32       =>  x
//! ```

use super::{Expr, Head, at_most};
use crate::ir::mlir::Type;
use std::{collections::BTreeMap, ops};

/// The factor of each product of atoms. The constant is that of the empty product.
#[derive(Clone, Default)]
pub(super) struct Polynomial(pub BTreeMap<Vec<Expr>, i64>);

impl Polynomial {
    pub fn of(index: Expr) -> Polynomial {
        let atoms = |term: Expr| if term.head == Head::Product { term.operands.clone() } else { vec![term] };
        let mut polynomial = Polynomial::default();
        match &index.head {
            Head::Sum(constant, factors) => {
                polynomial.add(Vec::new(), *constant);
                index.operands.iter().zip(factors).for_each(|(&term, &by)| polynomial.add(atoms(term), by));
            }
            _ => polynomial.add(atoms(index), 1),
        }
        polynomial
    }

    fn add(&mut self, mut atoms: Vec<Expr>, factor: i64) {
        atoms.sort();
        match self.0.remove(&atoms).unwrap_or(0).wrapping_add(factor) {
            0 => {}
            sum => _ = self.0.insert(atoms, sum),
        }
    }

    fn add_product(&mut self, left: &Polynomial, right: &Polynomial) {
        for (these, one) in &left.0 {
            right
                .0
                .iter()
                .for_each(|(those, other)| self.add([&these[..], those].concat(), one.wrapping_mul(*other)));
        }
    }

    fn term(atoms: Vec<Expr>, factor: i64) -> Polynomial {
        Polynomial([(atoms, factor)].into())
    }

    pub fn to_expr(&self) -> Expr {
        let term = |atoms: &Vec<Expr>| match atoms[..] {
            [atom] => atom,
            _ => Expr::intern(Type::index(), Head::Product, atoms.clone()),
        };
        let constant = self.0.get(&Vec::new()).copied().unwrap_or(0);
        let varying = self.0.iter().filter(|(atoms, _)| !atoms.is_empty());
        let (terms, factors): (Vec<Expr>, Vec<i64>) = varying.map(|(atoms, &by)| (term(atoms), by)).unzip();
        match (constant, &factors[..]) {
            (0, [1]) => terms[0],
            _ => Expr::intern(Type::index(), Head::Sum(constant, factors), terms),
        }
    }

    /// Joins one remainder with its quotient, if there is such a pair.
    fn recombined(&self) -> Option<Polynomial> {
        self.0.iter().find_map(|(atoms, &factor)| {
            atoms.iter().enumerate().filter(|(_, atom)| atom.head == Head::Remainder).find_map(
                |(at, atom)| {
                    let (whole, divisor) = (atom.operands[0], atom.operands[1]);
                    let scale = Polynomial::term([&atoms[..at], &atoms[at + 1..]].concat(), factor);
                    let mut upper = Polynomial::default();
                    upper.add_product(&scale, &Polynomial::of(whole / divisor * divisor));
                    if !upper.0.iter().all(|(atoms, by)| atoms.is_empty() || self.0.get(atoms) == Some(by)) {
                        return None;
                    }
                    let mut joined = self.clone();
                    joined.add_product(&scale, &Polynomial::of(whole - whole / divisor * divisor - *atom));
                    Some(joined)
                },
            )
        })
    }

    /// The terms that are multiples of `divisor`, divided by it, and the others. Only a single term divides any.
    fn split(&self, divisor: Expr) -> (Expr, Expr) {
        let (mut multiples, mut rest) = (Polynomial::default(), Polynomial::default());
        let divisor = Polynomial::of(divisor).0;
        let single = divisor.iter().next().filter(|(_, by)| divisor.len() == 1 && **by > 0);
        for (atoms, &factor) in &self.0 {
            match single.and_then(|(wanted, &by)| Some((without(atoms, wanted)?, by))) {
                Some((others, by)) if atoms.is_empty() || factor % by == 0 => {
                    multiples.add(others, factor.div_euclid(by));
                    rest.add(atoms.clone(), factor.rem_euclid(by));
                }
                _ => rest.add(atoms.clone(), factor),
            }
        }
        (multiples.to_expr(), rest.to_expr())
    }
}

fn without(atoms: &[Expr], wanted: &[Expr]) -> Option<Vec<Expr>> {
    let mut rest = atoms.to_vec();
    for atom in wanted {
        rest.remove(rest.iter().position(|other| other == atom)?);
    }
    Some(rest)
}

pub(super) fn sum(constant: i64, terms: impl Iterator<Item = (i64, Expr)>) -> Expr {
    let mut total = Polynomial::of(constant.into());
    terms.for_each(|(by, term)| total.add_product(&Polynomial::term(Vec::new(), by), &Polynomial::of(term)));
    while let Some(joined) = total.recombined() {
        total = joined;
    }
    total.to_expr()
}

pub fn product(factors: &[Expr]) -> Expr {
    factors.iter().fold(1.into(), |product, &factor| product * factor)
}

/// The place of an element in row-major order.
pub fn linearize(indices: &[Expr], shape: &[Expr]) -> Expr {
    sum(0, indices.iter().enumerate().map(|(axis, &index)| (1, index * product(&shape[axis + 1..]))))
}

pub fn delinearize(offset: Expr, shape: &[Expr]) -> Vec<Expr> {
    let mut rest = offset;
    let index = |axis: usize| {
        let is_first = shape[..axis].iter().all(|size| size.as_int() == Some(1));
        let index = if is_first { rest } else { rest % shape[axis] };
        rest = if is_first { 0.into() } else { rest / shape[axis] };
        if shape[axis].as_int() == Some(1) { 0.into() } else { index }
    };
    let mut indices = Vec::from_iter((0..shape.len()).rev().map(index));
    indices.reverse();
    indices
}

/// The quotient and the remainder.
fn divide(whole: Expr, divisor: Expr) -> (Expr, Expr) {
    if divisor.as_int().is_some_and(|divisor| divisor <= 1) {
        return (whole, 0.into());
    }
    let (multiples, rest) = Polynomial::of(whole).split(divisor);
    let (multiples, rest) = if at_most(0, rest) { (multiples, rest) } else { (0.into(), whole) };
    if at_most(0, rest) && at_most(rest + 1, divisor) {
        return (multiples, rest);
    }
    let (quotient, remainder) = by_a_factor(rest, divisor).unwrap_or_else(|| {
        let atom = |head, operands| Expr::intern(Type::index(), head, operands);
        let (inner, by) = (rest.operands.first().copied(), rest.operands.get(1).copied());
        match (&rest.head, inner.zip(by)) {
            (Head::Quotient, Some((inner, by))) => {
                (inner / (by * divisor), atom(Head::Remainder, vec![rest, divisor]))
            }
            (Head::Remainder, Some((inner, by))) if let Some(times) = by.div_exact(divisor) => {
                (inner / divisor % times, inner % divisor)
            }
            _ => (atom(Head::Quotient, vec![rest, divisor]), atom(Head::Remainder, vec![rest, divisor])),
        }
    });
    (multiples + quotient, remainder)
}

/// `(4 * high + low) / 12` is `high / 3`, where `low < 4`.
fn by_a_factor(whole: Expr, divisor: Expr) -> Option<(Expr, Expr)> {
    let (number, polynomial) = (divisor.as_int()?, Polynomial::of(whole));
    let factors =
        polynomial.0.values().filter(|&&factor| factor > 1 && factor < number && number % factor == 0);
    factors.copied().find_map(|factor| {
        let (high, low) = polynomial.split(factor.into());
        (at_most(0, high) && at_most(0, low) && at_most(low, factor - 1)).then(|| {
            let (quotient, remainder) = divide(high, (number / factor).into());
            (quotient, remainder * factor + low)
        })
    })
}

impl Expr {
    /// The quotient, where it is seen to leave no remainder.
    pub fn div_exact(self, divisor: Expr) -> Option<Expr> {
        let (multiples, rest) = Polynomial::of(self).split(divisor);
        (self == divisor).then(|| 1.into()).or((rest.as_int() == Some(0)).then_some(multiples))
    }

    /// The quotient, rounded up.
    pub fn div_ceil(self, divisor: impl Into<Expr>) -> Expr {
        let divisor = divisor.into();
        self.div_exact(divisor).unwrap_or_else(|| (self + divisor - 1) / divisor)
    }

    /// How far this index moves with each step of a counter, if that is always the same.
    pub fn stride(self, counter: Expr) -> Option<Expr> {
        let (stride, rest) = Polynomial::of(self).split(counter);
        (!stride.depends_on(counter) && !rest.depends_on(counter)).then_some(stride)
    }
}

impl From<i64> for Expr {
    fn from(number: i64) -> Expr {
        Expr::intern(Type::index(), Head::Sum(number, Vec::new()), Vec::new())
    }
}

fn multiply(left: Expr, right: Expr) -> Expr {
    let mut product = Polynomial::default();
    product.add_product(&Polynomial::of(left), &Polynomial::of(right));
    product.to_expr()
}

fn add_multiple(left: Expr, factor: i64, right: Expr) -> Expr {
    let mut total = Polynomial::of(left);
    total.add_product(&Polynomial::term(Vec::new(), factor), &Polynomial::of(right));
    total.to_expr()
}

macro_rules! operator {
    ($name:ident, $method:ident, $function:expr) => {
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                $function(self, other.into())
            }
        }
    };
}

operator!(Add, add, |left, right| add_multiple(left, 1, right));
operator!(Sub, sub, |left, right| add_multiple(left, -1, right));
operator!(Mul, mul, multiply);
operator!(Div, div, |whole, divisor| divide(whole, divisor).0);
operator!(Rem, rem, |whole, divisor| divide(whole, divisor).1);
