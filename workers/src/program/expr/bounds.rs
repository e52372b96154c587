//! The least and the most that an index can be, in terms of the host's sizes.

use super::{Expr, Head, index::Polynomial, product};

/// Further in, a bound is not looked for. Each level may ask twice.
const MAX_DEPTH: u32 = 12;

/// Whether `left <= right` is seen to hold wherever all counters are in range.
pub fn at_most(left: impl Into<Expr>, right: impl Into<Expr>) -> bool {
    let Some(least) = (right.into() - left).lower_bound() else { return false };
    Polynomial::of(least)
        .0
        .iter()
        .all(|(atoms, &factor)| factor > 0 && atoms.iter().all(|atom| atom.is_natural()))
}

impl Expr {
    /// The result has no variables.
    pub fn upper_bound(self) -> Option<Expr> {
        self.bound(true)
    }

    pub fn lower_bound(self) -> Option<Expr> {
        self.bound(false)
    }

    fn bound(self, upper: bool) -> Option<Expr> {
        Polynomial::of(self).0.into_iter().try_fold(0.into(), |total: Expr, (atoms, factor)| {
            if atoms.len() > 1 && !atoms.iter().all(|atom| atom.is_natural()) {
                return None;
            }
            let bounds = atoms.iter().map(|atom| atom.bound_of_atom(upper == (factor > 0)));
            Some(total + product(&bounds.collect::<Option<Vec<_>>>()?) * factor)
        })
    }

    /// Of an atom: whether it is never negative.
    fn is_natural(self) -> bool {
        let naturals = || self.operands.iter().map(|&operand| at_most(0, operand));
        match self.head {
            Head::Counter(_) | Head::Remainder | Head::Quotient | Head::Host { is_size: true, .. } => true,
            Head::Op("arith.maxsi", _) if self.operands[1].as_int() == Some(0) => true,
            _ if self.depth > MAX_DEPTH => false,
            Head::Op("arith.maxsi" | "arith.minui", _) => naturals().any(|is| is),
            Head::Op("arith.minsi", _) => naturals().all(|is| is),
            _ => false,
        }
    }

    fn bound_of_atom(self, upper: bool) -> Option<Expr> {
        if self.is_uniform() && !(upper && self.head == Head::Remainder) {
            return Some(self);
        }
        if !upper {
            return self.is_natural().then(|| 0.into());
        }
        match self.head {
            Head::Counter(_) if self.operands[0].is_uniform() => Some(self.operands[0] - 1),
            Head::Counter(_) => Some(self.operands[0].upper_bound()? - 1),
            Head::Remainder => Some(self.operands[1].upper_bound()? - 1),
            _ if self.depth > MAX_DEPTH => None,
            Head::Quotient if self.operands[1].is_uniform() && at_most(0, self.operands[0]) => {
                let (most, divisor) = (self.operands[0].upper_bound()?, self.operands[1]);
                Some((most + 1).div_exact(divisor).map_or_else(|| most / divisor, |count| count - 1))
            }
            Head::Op("arith.minsi", _) => {
                self.operands.iter().rev().find_map(|operand| operand.upper_bound())
            }
            _ => None,
        }
    }
}
