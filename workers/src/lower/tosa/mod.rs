//! TOSA and `quant` to `linalg.generic`, `tensor` and `scf`, after the pseudocode of TOSA's specification.
//!
//! ```mlir
//! tosa.maximum %a, %b : tensor<4x1xui8>, tensor<1x3xui8>  =>  linalg.generic { arith.maxui } : tensor<4x3xi8>
//! ```
//!
//! Upstream's conversions lack many ops and most dynamic sizes, and are wrong for unsigned integers and infinities.

mod blocks;
mod control;
mod convolution;
mod elementwise;
mod fourier;
mod movement;
mod number;
mod quant;
mod reduction;
mod rescale;
mod resize;
mod retype;
mod shapes;
mod site;
mod tensor;
mod variables;

pub use shapes::allow_computed_padding;
pub use variables::lower as lower_variables;

use crate::{
    ir::mlir::{Builder, Module, Op},
    job::Request,
    report::Result,
};
use site::{Site, Sizes, is_shape};
use std::collections::HashSet;
use tensor::Tensor;

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    let (mut known, mut shape_ops) = (Sizes::new(), Vec::new());
    for op in definitions_first(module)? {
        match op.name() {
            "tosa.cond_if" => control::condition(op)?,
            "tosa.while_loop" => control::while_loop(op),
            "tosa.yield" => control::end(op)?,
            "tosa.custom" => {
                return Err(
                    op.error("`tosa.custom` cannot be lowered: only its maker knows what it computes")
                );
            }
            "tosa.identity" if op.operand(0).ty() == op.result().ty() => op.replace(&[op.operand(0)]),
            "quant.scast" => {
                op.replace(&[retype::retype(Builder::before(op), op.operand(0), op.result().ty())])
            }
            _ => {
                let site = Site::new(op, &mut known)?;
                match op.result().ty() {
                    ty if ty.is_tensor() => site.give(&tensors(&site)?, &mut known)?,
                    ty if is_shape(ty) => {
                        known.insert(op.result(), tensor::values(&shapes::lower(&site)?));
                        shape_ops.push(op);
                    }
                    _ => lower_scalar(&site)?,
                }
            }
        }
    }
    shape_ops.into_iter().rev().try_for_each(erase_shape)?;
    retype::finish(module)?;
    // TOSA's verifier misses some sizes that disagree, and that of `linalg` finds them.
    module.verify()
}

/// The ops to lower. In the text, a block may come before the one that defines its values.
fn definitions_first(module: &Module) -> Result<Vec<Op<'_>>> {
    let (mut ordered, mut begun, mut ended) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut pending = Vec::from_iter(module.op().walk().into_iter().rev().map(|op| (op, false)));
    while let Some((op, is_ready)) = pending.pop() {
        let mut definitions = op.operands().into_iter().filter_map(|operand| operand.definition());
        if begun.insert(op) {
            pending.push((op, true));
            pending.extend(definitions.map(|definition| (definition, false)));
        } else if is_ready {
            if ["tosa", "quant"].contains(&op.dialect()) {
                // MLIR allows that in a block that nothing reaches.
                if definitions.any(|definition| !ended.contains(&definition)) {
                    return Err(op.error(format!("{} depends on its own result", op.described())));
                }
                ordered.push(op);
            }
            ended.insert(op);
        }
    }
    Ok(ordered)
}

fn tensors<'m>(site: &Site<'m>) -> Result<Vec<Tensor<'m>>> {
    let lower = match site.name {
        "fft2d" | "rfft2d" => return fourier::transform(site),
        "cast_to_block_scaled" => return blocks::cast_to(site),
        "cast_from_block_scaled" => blocks::cast_from,
        "matmul_t_block_scaled" => blocks::matmul,
        "conv2d" | "conv3d" => convolution::plain,
        "depthwise_conv2d" => convolution::depthwise,
        "transpose_conv2d" => convolution::transposed,
        "matmul" => convolution::matmul,
        "avg_pool2d" => reduction::average_pool,
        "max_pool2d" => reduction::max_pool,
        "argmax" => reduction::argmax,
        name if name.starts_with("reduce_") => reduction::along_axis,
        "const" => movement::constant,
        "identity" => return Ok(site.tensors.clone()),
        "concat" => movement::concat,
        "pad" => movement::pad,
        "reshape" => movement::reshape,
        "reverse" => movement::reverse,
        "slice" => movement::slice,
        "tile" => movement::tile,
        "transpose" => movement::transpose,
        "gather" => movement::gather,
        "scatter" => movement::scatter,
        "resize" => resize::lower,
        "rescale" => rescale::lower,
        "quant.qcast" | "quant.dcast" => quant::cast_tensor,
        _ => elementwise::lower,
    };
    Ok(vec![lower(site)?])
}

/// The casts of `quant` take scalars too, and `tosa.apply_scale` scalars and vectors.
fn lower_scalar(site: &Site) -> Result<()> {
    let (op, at) = (site.op, site.scope.at);
    let operands = Vec::from_iter(op.operands().into_iter().map(|value| {
        let element = number::Element::of(value.ty());
        site.scope.number(retype::retype(at, value, value.ty().with_element(element.ty)), element)
    }));
    let result = match site.name {
        "apply_scale" => rescale::apply_scale(site, &operands).ok_or_else(|| site.unfit_types())?,
        _ => quant::cast_scalar(site, operands[0])?,
    };
    op.replace(&[retype::retype(at, result.value, op.result().ty())]);
    Ok(())
}

fn erase_shape(op: Op) -> Result<()> {
    if let Some((user, _)) = op.result().uses().first() {
        return Err(
            user.error(format!("{} has a `!tosa.shape`, which only TOSA's ops can take", user.described()))
        );
    }
    op.erase();
    Ok(())
}
