//! Affine expressions, maps and sets.

use super::{Attr, ffi};
use kiln_llvm_sys as sys;

/// Equal expressions are one object, which the context owns.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Expr(*const std::ffi::c_void);

pub enum Term {
    Constant(i64),
    Dimension(usize),
    Symbol(usize),
    Binary(Operator, Expr, Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Mul,
    Mod,
    FloorDiv,
    CeilDiv,
}

/// The results of a map, or the constraints of a set. Its inputs are the dimensions, then the symbols.
pub struct Exprs {
    pub dimensions: usize,
    pub inputs: usize,
    pub list: Vec<Expr>,
}

impl Expr {
    pub fn term(self) -> Term {
        let raw = sys::MlirAffineExpr { ptr: self.0 };
        let operator = match raw {
            _ if ffi!(mlirAffineExprIsAConstant(raw)) => {
                return Term::Constant(ffi!(mlirAffineConstantExprGetValue(raw)));
            }
            _ if ffi!(mlirAffineExprIsADim(raw)) => {
                return Term::Dimension(ffi!(mlirAffineDimExprGetPosition(raw)) as usize);
            }
            _ if ffi!(mlirAffineExprIsASymbol(raw)) => {
                return Term::Symbol(ffi!(mlirAffineSymbolExprGetPosition(raw)) as usize);
            }
            _ if ffi!(mlirAffineExprIsAAdd(raw)) => Operator::Add,
            _ if ffi!(mlirAffineExprIsAMul(raw)) => Operator::Mul,
            _ if ffi!(mlirAffineExprIsAMod(raw)) => Operator::Mod,
            _ if ffi!(mlirAffineExprIsAFloorDiv(raw)) => Operator::FloorDiv,
            _ => Operator::CeilDiv,
        };
        let (left, right) =
            (ffi!(mlirAffineBinaryOpExprGetLHS(raw)), ffi!(mlirAffineBinaryOpExprGetRHS(raw)));
        Term::Binary(operator, Expr(left.ptr), Expr(right.ptr))
    }

    pub fn has_constant(self, wanted: i64) -> bool {
        match self.term() {
            Term::Constant(number) => number == wanted,
            Term::Binary(_, left, right) => left.has_constant(wanted) || right.has_constant(wanted),
            Term::Dimension(_) | Term::Symbol(_) => false,
        }
    }
}

impl Attr {
    pub fn as_map(self) -> Option<Exprs> {
        let map = ffi!(mlirAttributeIsAAffineMap(self.0)).then(|| ffi!(mlirAffineMapAttrGetValue(self.0)))?;
        let results = 0..ffi!(mlirAffineMapGetNumResults(map));
        Some(Exprs {
            dimensions: ffi!(mlirAffineMapGetNumDims(map)) as usize,
            inputs: ffi!(mlirAffineMapGetNumInputs(map)) as usize,
            list: results.map(|index| Expr(ffi!(mlirAffineMapGetResult(map, index)).ptr)).collect(),
        })
    }

    /// The constraints of a set, and for each whether it says `== 0` rather than `>= 0`.
    pub fn as_set(self) -> Option<(Exprs, Vec<bool>)> {
        let set =
            ffi!(mlirAttributeIsAIntegerSet(self.0)).then(|| ffi!(mlirIntegerSetAttrGetValue(self.0)))?;
        let constraints = || 0..ffi!(mlirIntegerSetGetNumConstraints(set));
        let exprs = Exprs {
            dimensions: ffi!(mlirIntegerSetGetNumDims(set)) as usize,
            inputs: ffi!(mlirIntegerSetGetNumInputs(set)) as usize,
            list: constraints()
                .map(|index| Expr(ffi!(mlirIntegerSetGetConstraint(set, index)).ptr))
                .collect(),
        };
        Some((exprs, constraints().map(|index| ffi!(mlirIntegerSetIsConstraintEq(set, index))).collect()))
    }

    /// For each result of a permutation map, the dimension that it is.
    pub fn as_permutation(self) -> Option<Vec<usize>> {
        let dimension = |expr: Expr| match expr.term() {
            Term::Dimension(position) => Some(position),
            _ => None,
        };
        let map = self.as_map()?;
        let order: Vec<usize> = map.list.into_iter().map(dimension).collect::<Option<_>>()?;
        (order.len() == map.dimensions && (0..order.len()).all(|position| order.contains(&position)))
            .then_some(order)
    }
}
