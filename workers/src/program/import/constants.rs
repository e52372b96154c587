//! Constant tensors. Most are data, which is in no dispatch, so that other weights need no other code.

use super::{Importer, build::choose};
use crate::{
    front::model::weights,
    ir::mlir::{Attr, Type},
    program::{
        constant::{Constant, Recipe},
        expr::{Expr, linearize},
        graph::{Source, TINY, Tensor, element_bytes},
    },
    report::Result,
};
use bytes::Bytes;

impl Importer<'_> {
    pub(super) fn constant(&mut self, value: Option<Attr>) -> Result<Tensor> {
        let unreadable = || self.refusal("has no dense value; a resource may have been elided");
        let value = value.filter(|value| value.ty().is_tensor()).ok_or_else(unreadable)?;
        let (element, count) = (value.ty().element().signless(), value.ty().count().ok_or_else(unreadable)?);
        let shape = Vec::from_iter(value.ty().shape().into_iter().flatten().map(Expr::from));
        let width = element_bytes(element).ok_or_else(unreadable)? as usize;
        if count == 0 {
            return Ok(self.add(element, &shape, Source::Undefined));
        }
        if let Some(weight) = weights::number(value) {
            let recipe = Recipe { weight: weight as u64, size: count * width as u64, changes: Vec::new() };
            return Ok(self.add(element, &shape, Source::Data(Constant::OfWeight(recipe))));
        }
        let bytes = in_memory(value, width).ok_or_else(unreadable)?;
        // Shapes and places are a few integers. A single float that has a shape is likely a weight.
        let is_weight = count == 1 && !shape.is_empty() && element.float_bits().is_some();
        let is_small = count <= TINY as u64 && element.scalar().is_some_and(|scalar| !scalar.is_float());
        if is_weight || (bytes.len() > width && !is_small) {
            return Ok(self.add(element, &shape, Source::Data(Constant::Known(bytes))));
        }
        let values = Vec::from_iter(bytes.chunks(width).map(|bytes| from_bytes(element, bytes)));
        Ok(self.define(&shape, |at| choose(linearize(at, &shape), &values)))
    }
}

/// The elements as a buffer holds them, or only one where all are the same.
fn in_memory(value: Attr, width: usize) -> Option<Bytes> {
    match value.dense_bytes() {
        Some((bytes, stored)) if stored == width => Some(bytes.into()),
        _ if value.ty().element().is_complex() => value.complex_bytes().map(Bytes::from),
        _ => {
            let bits = if value.is_varied_dense() {
                value.dense_bits()?
            } else {
                vec![value.splat_value()?.bits()?]
            };
            Some(bits.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect())
        }
    }
}

fn from_bytes(ty: Type, bytes: &[u8]) -> Expr {
    let bits = || bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    if ty.is_complex() {
        let parts = Vec::from_iter(bytes.chunks(bytes.len() / 2).map(|part| from_bytes(ty.element(), part)));
        Expr::op("complex.create", &parts, ty)
    } else if ty.float_bits().is_some() {
        Expr::constant(Attr::parse(&format!("{:#x} : {ty}", bits())))
    } else {
        Expr::int(ty, bits() as i64)
    }
}
