//! One op with its operands as tensors and shapes, and the way back from its results.

use super::{
    number::{Element, Number, Scope},
    retype::{retype, source},
    tensor::{Tensor, values},
};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    report::{Failure, Result},
};
use std::{collections::HashMap, fmt::Display};

/// The sizes of tensors, and the numbers of shapes. Where two sizes are one value, neither is broadcast.
pub type Sizes<'m> = HashMap<Value<'m>, Vec<Value<'m>>>;

pub struct Site<'m> {
    pub op: Op<'m>,
    /// Without `tosa.`.
    pub name: &'static str,
    pub scope: Scope<'m>,
    /// The operands that are tensors, and those that are shapes.
    pub tensors: Vec<Tensor<'m>>,
    pub shapes: Vec<Vec<Number<'m>>>,
}

pub fn is_shape(ty: Type) -> bool {
    !ty.is_tensor() && ty.to_string().starts_with("!tosa.shape")
}

pub fn sizes_of<'m>(scope: Scope<'m>, tensor: Value<'m>) -> Vec<Number<'m>> {
    let dynamic = |axis| scope.at.value("tensor.dim", &[tensor, scope.at.index(axis)], Type::index());
    let size =
        |(axis, size): (i64, Option<i64>)| size.map_or_else(|| dynamic(axis), |size| scope.at.index(size));
    (0..).zip(tensor.ty().shape()).map(|axis| scope.number(size(axis), Element::index())).collect()
}

impl<'m> Site<'m> {
    pub fn new(op: Op<'m>, known: &mut Sizes<'m>) -> Result<Site<'m>> {
        let (name, scope) = (op.name().trim_start_matches("tosa."), Scope::new(Builder::before(op)));
        let mut site = Site { op, name, scope, tensors: Vec::new(), shapes: Vec::new() };
        let is_fixed_point = ["rescale", "apply_scale", "avg_pool2d", "table"].contains(&name);
        let widths = 1..=if is_fixed_point { 64 } else { u32::MAX };
        for ty in op.types().filter(|&ty| !is_shape(ty)) {
            let element = Element::of(ty);
            let is_number =
                element.is_float() || element.ty.bits(64).is_some_and(|bits| widths.contains(&bits));
            site.require(is_number, format_args!("cannot be lowered for `{}`", ty.element()))?;
        }
        let indices =
            |all: &[Value<'m>]| all.iter().map(|&value| scope.number(value, Element::index())).collect();
        let mut has_new_ranks = false;
        for (index, operand) in op.operands().into_iter().enumerate() {
            if is_shape(operand.ty()) {
                let shape = known
                    .get(&operand)
                    .ok_or_else(|| site.error("needs shapes that TOSA's shape ops give"))?;
                site.shapes.push(indices(shape));
            } else if operand.ty().is_tensor() {
                let (value, element) = (source(operand), Element::of(operand.ty()));
                site.require(
                    value.ty().is_ranked(),
                    format_args!("needs to know the rank of a `{}`", operand.ty()),
                )?;
                let typed = |element| retype(scope.at, value, Type::tensor(&value.ty().shape(), element));
                if !operand.ty().is_ranked() {
                    op.set_operand(index, typed(operand.ty().element()));
                    has_new_ranks = true;
                }
                let sizes =
                    known.entry(value).or_insert_with(|| values(&sizes_of(where_defined(value, op), value)));
                site.tensors.push(Tensor { scope, value: typed(element.ty), element, sizes: indices(sizes) });
            }
        }
        if has_new_ranks && !op.verify() {
            return Err(Failure::reported("an op is not valid for the ranks of its operands"));
        }
        Ok(site)
    }

    /// `why` follows the op's name.
    pub fn error(&self, why: impl Display) -> Failure {
        self.op.error(format!("{} {why}", self.op.described()))
    }

    pub fn require(&self, holds: bool, otherwise: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(otherwise)) }
    }

    /// MLIR's verifier lets most ops have any type of number.
    pub fn unfit_types(&self) -> Failure {
        let (from, to) = (self.op.operand(0).ty().element(), self.op.result().ty().element());
        self.error(format_args!("is not defined from `{from}` to `{to}`"))
    }

    /// Of the first result.
    pub fn element(&self) -> Element {
        Element::of(self.op.result().ty())
    }

    /// The size that the first result's type names for an axis.
    pub fn named_size(&self, axis: usize) -> Option<Number<'m>> {
        self.op.result().ty().shape().get(axis).copied().flatten().map(|size| self.scope.index(size))
    }

    pub fn is_set(&self, flag: &str) -> bool {
        self.op.int(flag).is_some_and(|value| value != 0)
    }

    /// Whether an enum attribute is this case.
    pub fn has(&self, attr: &str, case: &str) -> bool {
        self.op.attr(attr).map(Attr::case).is_some_and(|own| own == case)
    }

    /// The attribute `axis`, of the first tensor.
    pub fn axis(&self) -> Result<usize> {
        let (axis, rank) = (self.op.int("axis").unwrap_or(0), self.tensors[0].rank());
        self.require(
            (0..rank as i64).contains(&axis),
            format_args!("has the axis {axis}, and a rank of {rank}"),
        )?;
        Ok(axis as usize)
    }

    /// Replaces the op.
    pub fn give(&self, tensors: &[Tensor<'m>], known: &mut Sizes<'m>) -> Result<()> {
        let mut results = Vec::new();
        for (tensor, ty) in tensors.iter().zip(self.op.results().into_iter().map(Value::ty)) {
            if tensor.element.ty != Element::of(ty).ty {
                return Err(self.unfit_types());
            }
            let own = Vec::from_iter(tensor.sizes.iter().map(|size| size.known()));
            let named = if ty.is_ranked() { ty.shape() } else { own.clone() };
            let agree = |(own, named): (&Option<i64>, &Option<i64>)| {
                own.is_none_or(|own| own >= 0 && named.is_none_or(|named| named == own))
            };
            if own.len() != named.len() || !own.iter().zip(&named).all(agree) {
                let sizes =
                    Vec::from_iter(own.iter().map(|size| size.map_or("?".into(), |size| size.to_string())));
                return Err(self.error(format_args!("gives the sizes [{}], not a `{ty}`", sizes.join(", "))));
            }
            let sizes = tensor
                .sizes
                .iter()
                .zip(named)
                .map(|(&own, named)| named.map_or(own, |it| self.scope.index(it)));
            let tensor = tensor.cast(&Vec::from_iter(sizes));
            known.entry(tensor.value).or_insert(values(&tensor.sizes));
            results.push(retype(self.scope.at, tensor.value, ty));
        }
        self.op.replace(&results);
        Ok(())
    }
}

/// There it is known to all that use the value.
fn where_defined<'m>(value: Value<'m>, user: Op<'m>) -> Scope<'m> {
    let at_start = || Builder::at_start(value.block().expect("it is an argument"), user.location());
    Scope::new(value.definition().map_or_else(at_start, Builder::after))
}
