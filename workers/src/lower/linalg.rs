//! The `linalg` ops that upstream gets wrong, or lowers only on tensors.

use super::{
    elements::{empty, size},
    has_tensors, replace_name, tensor,
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Type},
    job::Request,
    report::Result,
};

/// Upstream's parser writes the bodies of named ops. That of `batch_reduce_matmul` ignores the op's `cast`.
///
/// ```mlir
/// linalg.batch_reduce_matmul {cast = cast_unsigned} { arith.extsi }  =>  { arith.extui }
/// ```
pub fn heed_unsigned_casts(module: &mut Module, _: &Request) -> Result<()> {
    let all = module.op().find("linalg.batch_reduce_matmul").into_iter();
    let unsigned = all.filter(|op| op.attr("cast").is_some_and(|cast| cast.case() == "cast_unsigned"));
    for op in unsigned.flat_map(|op| op.children()) {
        match op.name() {
            "arith.extsi" => replace_name(op, "arith.extui"),
            "arith.sitofp" => replace_name(op, "arith.uitofp"),
            "arith.fptosi" => replace_name(op, "arith.fptoui"),
            _ => {}
        }
    }
    Ok(())
}

/// Upstream takes it apart only on tensors. The result is a temporary, since the output may be the input.
///
/// ```mlir
/// linalg.softmax ins(%in) outs(%out)  =>  materialize_in_destination (linalg.softmax ins(to_tensor %in)) in %out
/// ```
pub fn lower_softmax(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().find("linalg.softmax").into_iter().filter(|&op| !has_tensors(op)) {
        let (at, [input, output]) = (Builder::before(op), [0, 1].map(|nth| op.operand(nth)));
        let ty = Type::tensor(&input.ty().shape(), input.ty().element());
        let given = at.op("bufferization.to_tensor", &[input], &[ty], &[("restrict", Attr::unit())]).result();
        let result =
            at.op(op.name(), &[given, empty(at, ty, |axis| size(at, input, axis))], &[ty], &op.attrs());
        let result =
            at.cast("tensor.cast", result.result(), Type::tensor(&output.ty().shape(), ty.element()));
        at.op(
            "bufferization.materialize_in_destination",
            &[result, output],
            &[],
            &[("writable", Attr::unit())],
        );
        op.erase();
    }
    tensor::decompose(module, request)
}

pub fn to_loops(module: &mut Module, _: &Request) -> Result<()> {
    module.linalg_to_loops();
    Ok(())
}
