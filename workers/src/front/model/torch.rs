//! Prepares the `torch` dialect and imported ONNX for the tool's passes.

use super::weights;
use crate::ir::mlir::{Attr, Builder, Module, Op, Type, Value};

const FROM_ONNX: &str =
    "torch-onnx-to-torch-backend-pipeline,torch-backend-to-linalg-on-tensors-backend-pipeline";

/// What `torch_mlir.fx` runs. Its first part leaves a module that has been through it as it is.
const FROM_TORCH: &str = "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline,\
                          torch-backend-to-linalg-on-tensors-backend-pipeline";

const SORTS: [&str; 5] =
    ["torch.aten.sort", "torch.aten.argsort", "torch.aten.topk", "torch.aten.kthvalue", "onnx.TopK"];

/// The passes that bring it to `linalg`, if it is in one of those.
pub fn pipeline(module: &Module) -> Option<&'static str> {
    let (mut is_torch, mut is_onnx) = (false, false);
    for op in module.op().walk() {
        let operator = op.attr("name").and_then(|name| name.as_str()).filter(|_| op.is("torch.operator"));
        let (arguments, results) = op.signature();
        is_torch |= op.dialect() == "torch"
            || arguments.iter().chain(&results).any(|ty| ty.to_string().starts_with("!torch."));
        if SORTS.contains(&operator.unwrap_or(op.name())) {
            sort_bytes_as_i16(op);
        }
        is_onnx |= operator.is_some_and(|name| name.starts_with("onnx."));
        match op
            .attr("torch.onnx.value")
            .filter(|&value| operator == Some("onnx.Constant") && weights::number(value).is_some())
        {
            // The tool would give it another name for lacking its data.
            Some(weight) => op.replace(
                &Builder::before(op)
                    .op("torch.vtensor.literal", &[], &[op.result().ty()], &[("value", weight)])
                    .results(),
            ),
            // These say which sizes are related, and no pass lowers them. Each op checks what it needs.
            None if op.is("torch.bind_symbolic_shape") => op.erase(),
            None => {}
        }
    }
    let symbols = module.op().find("torch.symbolic_int").into_iter();
    symbols.filter(|op| op.result().uses().is_empty()).for_each(|op| op.erase());
    is_torch.then_some(if is_onnx { FROM_ONNX } else { FROM_TORCH })
}

/// The tool compares all keys as signed.
fn sort_bytes_as_i16(sort: Op) {
    let widened =
        |value: Value| Some(Type::parse(&format!("{},si16>", value.ty().to_string().strip_suffix(",ui8>")?)));
    let Some((keys, wide)) = sort.operands().first().and_then(|&keys| Some((keys, widened(keys)?))) else {
        return;
    };
    sort.set_operand(0, convert(Builder::before(sort), keys, wide, 2));
    if let Some((sorted, wide)) = sort.results().first().and_then(|&sorted| Some((sorted, widened(sorted)?)))
    {
        let users = sorted.uses();
        let narrow = convert(Builder::after(sort), sorted, sorted.ty(), 0);
        sorted.set_type(wide);
        users.into_iter().for_each(|(user, position)| user.set_operand(position, narrow));
    }
}

/// `dtype` is PyTorch's number for the element of `ty`.
fn convert<'m>(at: Builder<'m>, value: Value<'m>, ty: Type, dtype: i64) -> Value<'m> {
    let number = [("value", Attr::int(Type::int(64), dtype))];
    let dtype = at.op("torch.constant.int", &[], &[Type::parse("!torch.int")], &number).result();
    at.value("torch.prims.convert_element_type", &[value, dtype], ty)
}
