//! StableHLO and CHLO, in generic form and as their specification has them. torch-mlir's tool has verified the module.
//!
//! That tool's own way to `linalg` leaves out loops, sorts, scatters and most dynamic shapes, and sums a product of
//! `bf16` in `bf16`.

mod attributes;
mod calls;
mod convert;
mod elementwise;
mod indexing;
mod random;
mod shapes;
mod special;
mod sums;
mod windows;

use super::Importer;
use crate::{
    ir::mlir::Op,
    program::graph::{Item, Tensor},
    report::Result,
};

/// An op's name without its dialect.
fn short_name(op: Op) -> &'static str {
    op.name().split_once('.').unwrap_or_default().1
}

impl<'m> Importer<'m> {
    pub(super) fn stablehlo(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        if let Some(ty) = op.types().find(|ty| !ty.is_tensor()) {
            return Err(self.refusal(format!("has a `{ty}`, which a program cannot hold")));
        }
        let (inputs, items) = (self.tensors(&op.operands())?, self.items(&op.operands()));
        let results: Vec<Tensor> = match short_name(op) {
            "call" => return self.call(op, "callee", items),
            "composite" => return self.composite(op, &inputs),
            "case" | "if" => return self.case(op, 0),
            "while" => return self.hlo_while(op),
            "custom_call" => self.custom_call(op, &inputs)?,
            "optimization_barrier" => inputs,
            "constant" => vec![self.constant(op.attr("value"))?],
            "dot" | "dot_general" => vec![self.dot(op, inputs[0], inputs[1])],
            "reduce" => self.hlo_reduce(op, &inputs)?,
            "convolution" | "dynamic_conv" => vec![self.convolution(op, &inputs)?],
            "reduce_window" => self.reduce_window(op, &inputs)?,
            "select_and_scatter" => vec![self.select_and_scatter(op, &inputs)?],
            "gather" | "dynamic_gather" => vec![self.gather(op, &inputs)?],
            "scatter" => vec![self.scatter(op, &inputs)?],
            "dynamic_slice" => vec![self.dynamic_slice(op, &inputs)],
            "dynamic_update_slice" => vec![self.dynamic_update_slice(op, &inputs)?],
            "sort" => self.hlo_sort(op, &inputs)?,
            "top_k" => self.top_k(op, inputs[0], attributes::int(op, "k").into())?,
            "rng_bit_generator" => self.random_bits(op, inputs[0])?,
            "bitcast_convert" => vec![self.bitcast(op, inputs[0])?],
            "batch_norm_inference" => vec![self.batch_norm(op, &inputs)],
            "map" => vec![self.map(op, &inputs)?],
            _ => vec![match self.rearranged(op, &inputs)? {
                Some(tensor) => tensor,
                None => self.hlo_elementwise(op, &inputs)?,
            }],
        };
        Ok(results.into_iter().map(Item::Tensor).collect())
    }
}
