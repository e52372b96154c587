//! The ops of `arith`, `math` and `complex`, on scalars or on each element.

use super::Importer;
use crate::{
    ir::mlir::{Attr, Op, Type},
    program::{code::list, expr::Expr, graph::Item},
    report::Result,
};

/// Flags that make a result poison are dropped, since an op may be evaluated where the source would not reach it.
const KEPT_ATTRIBUTES: [&str; 3] = ["predicate", "fastmath", "roundingmode"];

impl<'m> Importer<'m> {
    pub(super) fn scalar_op(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        if op.is("cf.assert") {
            let message =
                String::from_utf8_lossy(op.attr("msg").and_then(Attr::as_bytes).unwrap_or_default());
            self.require(self.scalar(op.operand(0)), &message, &[]);
            return Ok(Vec::new());
        }
        let is_number = |ty: Type| ty.bits(64).is_some() || ty.is_complex();
        let inner = |ty: Type| if ty.is_tensor() { ty.element() } else { ty };
        let (&[result], true) = (&op.results()[..], op.types().map(inner).all(is_number)) else {
            return Err(self.unknown());
        };
        let (ty, value) = (result.ty(), op.attr("value"));
        let scalar = match op.name() {
            "arith.constant" if ty.is_tensor() => return Ok(vec![Item::Tensor(self.constant(value)?)]),
            "arith.constant" | "index.constant" => value.map(Expr::constant),
            "complex.constant" => value.and_then(Attr::as_array).map(|parts| {
                Expr::op("complex.create", &Vec::from_iter(parts.into_iter().map(Expr::constant)), ty)
            }),
            "ub.poison" if !ty.is_tensor() => Some(Expr::zero(ty)),
            "builtin.unrealized_conversion_cast" if op.types().map(Type::signless).eq([ty.signless(); 2]) => {
                return Ok(self.items(&op.operands()));
            }
            "linalg.index" => {
                self.body.as_ref().and_then(|body| body.indices.get(op.int("dim")? as usize).copied())
            }
            _ if !["arith", "math", "complex"].contains(&op.dialect()) => None,
            name => {
                let given =
                    KEPT_ATTRIBUTES.iter().filter_map(|key| Some(format!("{key} = {}", op.attr(key)?)));
                let attrs = list(given.filter(|attr| !attr.ends_with("<none>")));
                let apply = |operands: &[Expr]| Some(Expr::op_with(name, &attrs, operands, inner(ty)));
                if ty.is_tensor() {
                    return Ok(vec![Item::Tensor(self.elementwise(&self.items(&op.operands()), apply)?)]);
                }
                apply(&self.scalars(&op.operands()))
            }
        };
        Ok(vec![Item::Scalar(scalar.ok_or_else(|| self.unknown())?)])
    }
}
