//! From tensors to buffers.

mod branches;
mod copy;
mod escape;
mod flow;
mod ownership;
mod prepare;
mod slices;
mod values;

pub use escape::ESCAPE;
pub use prepare::{leave_to_ownership, switch_to_conditions};
pub use values::copy;

use super::{all_types, has_tensors};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Value},
    job::Request,
    report::Result,
};
use kiln_proto::Family;

/// Upstream has this rewrite only as a transform op.
const DECOMPOSE: &str = r#"
transform.named_sequence @__kiln_decompose(%root: !transform.any_op {transform.readonly}) {
  %softmax = transform.structured.match ops{["linalg.softmax"]} in %root : (!transform.any_op) -> !transform.any_op
  %parts = transform.structured.decompose_interface %softmax : (!transform.any_op) -> !transform.any_op
  transform.yield
}"#;

pub fn decompose(module: &mut Module, _: &Request) -> Result<()> {
    module.op().find("linalg.softmax").into_iter().for_each(super::float::widen_softmax);
    module.op().set_attr("transform.with_named_sequence", Attr::unit());
    Builder::at_end(module.body(), module.op().location()).text(&[], DECOMPOSE);
    module.run("transform-interpreter{entry-point=__kiln_decompose}")?;
    module.op().find("transform.named_sequence").into_iter().for_each(Op::erase);
    module.op().remove_attr("transform.with_named_sequence");
    Ok(())
}

/// Bufferization lays every tensor out densely, whatever its encoding says.
pub fn refuse_encodings(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().walk() {
        let mut encoded =
            all_types(op).filter(|ty| ty.encoding().is_some_and(|how| how.to_string().starts_with('#')));
        if let Some(ty) = encoded.next() {
            let what = match super::sparse::is_sparse(ty) {
                true => {
                    "a sparse tensor, which can be compiled in a plain function for cpu, but not in a program"
                }
                false => "a tensor with an encoding that kiln does not know",
            };
            return Err(op
                .error(format!("{} has {what}", op.described()))
                .note(format!("the tensor is a `{ty}`")));
        }
    }
    Ok(())
}

pub fn bufferize(module: &mut Module, request: &Request) -> Result<()> {
    for cast in module.op().find("tensor.bitcast") {
        // Only this twin of it can be bufferized.
        cast.replace(&[Builder::before(cast).value("arith.bitcast", &cast.operands(), cast.result().ty())]);
    }
    module.run("convert-elementwise-to-linalg")?;
    let is_cpu = request.target.family() == Family::Cpu;
    prepare::prepare(module, is_cpu)?;
    escape::mark(module);
    let functions = module.op().find("func.func").into_iter().filter(|&function| has_tensors(function));
    let tensor_results: ownership::TensorResults = functions
        .filter_map(|function| {
            Some((function.symbol()?, function.signature().1.iter().map(|ty| ty.is_tensor()).collect()))
        })
        .collect();
    module.run("one-shot-bufferize{allow-return-allocs-from-loops bufferize-function-boundaries}")?;
    module.op().find(prepare::USE).into_iter().for_each(Op::erase);
    module.fold();
    super::memref::fix_sizes(module, request)?;
    ownership::free_temporaries(module, &tensor_results, is_cpu);
    // A slice that was updated in place is still copied back to where it is.
    module
        .op()
        .find("memref.copy")
        .into_iter()
        .filter(|op| is_same_view(op.operand(0), op.operand(1)))
        .for_each(Op::erase);
    module.run("convert-bufferization-to-memref")
}

/// Whether only this module can call the function.
pub fn is_internal(function: Op) -> bool {
    !function.is_public() && function.attr("llvm.emit_c_interface").is_none()
}

fn is_same_view<'m>(one: Value<'m>, other: Value<'m>) -> bool {
    let slice = |value: Value<'m>| value.definition().filter(|op| op.is("memref.subview"));
    one == other
        || slice(one).zip(slice(other)).is_some_and(|(one, other)| {
            one.attrs() == other.attrs()
                && one.operands()[1..] == other.operands()[1..]
                && is_same_view(one.operand(0), other.operand(0))
        })
}
