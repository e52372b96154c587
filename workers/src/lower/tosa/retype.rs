//! The border between what has been lowered and the rest, whose types may be quantized, unsigned or less exact.
//!
//! A `kiln.retype` gives the same bits another type. A lowering looks through those on its operands, so they stay only
//! where other ops use the value. In the end each quantized type becomes the integer that is stored, and then:
//!
//! ```mlir
//! "kiln.retype" : tensor<4xi8> -> tensor<4xi8>    =>  nothing
//! "kiln.retype" : tensor<4xi8> -> tensor<?xui8>   =>  a copy of each element, tensor.cast
//! ```

use super::{
    number::{Element, MX_INT8, Scope},
    site::sizes_of,
    tensor::Tensor,
};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    program::SIGNATURE,
    report::Result,
};
use std::{collections::HashMap, iter::successors};

const RETYPE: &str = "kiln.retype";

pub fn retype<'m>(at: Builder<'m>, value: Value<'m>, ty: Type) -> Value<'m> {
    at.cast(RETYPE, value, ty)
}

/// The value before it was given another type or lost its rank: the earliest that has a rank, if any has.
pub fn source<'m>(value: Value<'m>) -> Value<'m> {
    let before = |value: &Value<'m>| {
        Some(value.definition().filter(|&op| op.is(RETYPE) || is_cast_to_unranked(op))?.operand(0))
    };
    successors(Some(value), before).max_by_key(|value| value.ty().is_ranked()).unwrap_or(value)
}

fn is_cast_to_unranked(op: Op) -> bool {
    op.is("tensor.cast") && !op.result().ty().is_ranked()
}

/// A dense or sparse attribute with the same bits and signless integers. A resource that was elided has no bits.
pub fn signless(values: Attr) -> Option<Attr> {
    let element = Element::of(values.ty()).ty;
    if element == values.ty().element() {
        return Some(values);
    }
    let ty = Type::tensor(&values.ty().shape(), element);
    if let Some((bytes, _)) = values.dense_bytes() {
        return Attr::dense(ty, bytes);
    }
    let text = values.to_string();
    let (numbers, _) = text.rsplit_once(" : ").filter(|_| text.starts_with("sparse<"))?;
    Some(Attr::parse(&format!("{numbers} : {ty}")))
}

pub fn finish(module: &Module) -> Result<()> {
    // A result that was declared without a rank need not lose it on its way to a cast.
    for cast in module.op().find("tensor.cast") {
        if !cast.operand(0).ty().is_ranked() && cast.operand(0).definition().is_some_and(|op| op.is(RETYPE)) {
            cast.replace(&[retype(Builder::before(cast), cast.operand(0), cast.result().ty())]);
        }
    }
    let ops = module.op().walk();
    store_as_integers(&ops);
    for &op in ops.iter().filter(|op| op.is(RETYPE)) {
        op.set_operand(0, source(op.operand(0)));
    }
    // Users first. Lowering leaves many constants, and a program cannot hold even an unused tensor without a rank.
    for &op in ops.iter().rev() {
        let is_pure = op.is(RETYPE) || op.is("arith.constant") || is_cast_to_unranked(op);
        if is_pure && op.result().uses().is_empty() {
            op.erase();
        } else if op.is(RETYPE) {
            op.replace(&[convert(op)?]);
        }
    }
    Ok(())
}

fn store_as_integers(ops: &[Op]) {
    let mut known = HashMap::new();
    let mut stored = |ty: Type| *known.entry(ty).or_insert_with(|| with_integers(ty, false));
    for &op in ops {
        let arguments = op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments);
        op.results().into_iter().chain(arguments).for_each(|value| value.set_type(stored(value.ty())));
        let Some(ty) = op.attr("function_type").and_then(Attr::as_type) else { continue };
        op.set_attr("function_type", Attr::of_type(stored(ty)));
        if with_integers(ty, true) != stored(ty) {
            op.set_attr(SIGNATURE, Attr::of_type(with_integers(ty, true)));
        }
    }
}

fn with_integers(ty: Type, keeps_signs: bool) -> Type {
    if let Some((inputs, results)) = ty.signature() {
        let [inputs, results] = [inputs, results]
            .map(|types| Vec::from_iter(types.into_iter().map(|ty| with_integers(ty, keeps_signs))));
        return Type::function(&inputs, &results);
    }
    let old = ty.element().to_string();
    if ty.element().storage().is_none() && old != MX_INT8 {
        return ty;
    }
    let element = Element::of(ty);
    let sign = if keeps_signs && element.is_unsigned { "u" } else { "" };
    Type::parse(&ty.to_string().replacen(&old, &format!("{sign}{}", element.ty), 1))
}

fn convert<'m>(op: Op<'m>) -> Result<Value<'m>> {
    let (scope, mut value, ty) = (Scope::new(Builder::before(op)), op.operand(0), op.result().ty());
    let with_sign =
        |at: Builder<'m>, value| at.cast("builtin.unrealized_conversion_cast", value, ty.element());
    if !ty.is_tensor() {
        return Ok(with_sign(scope.at, value));
    }
    let from = value.ty().element();
    if from != ty.element() {
        if !value.ty().is_ranked() {
            return Err(op.error(format!("{} needs to know the rank of a `{}`", op.described(), value.ty())));
        }
        let [from, to] = [from, ty.element()].map(|ty| Element { ty, is_unsigned: false });
        let tensor = Tensor { scope, value, element: from, sizes: sizes_of(scope, value) };
        value =
            tensor.map(to, |number| number.scope.number(with_sign(number.scope.at, number.value), to)).value;
    }
    Ok(scope.at.cast("tensor.cast", value, ty))
}
