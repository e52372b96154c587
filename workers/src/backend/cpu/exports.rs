//! The plain functions that an artifact exports, as its manifest lists them.

use crate::{
    ir::mlir::{Attr, Module, Op, Type},
    job::Request,
    lower::{kernel::Kernel, sparse},
};
use kiln_proto::v1::{Function, Manifest};

/// It also asks for the wrappers of `--c-interface`.
pub fn describe(module: &Module, kernels: &[Kernel], request: &Request) -> Manifest {
    let mut manifest = Manifest::default();
    for op in module.body().ops().into_iter().filter(|op| op.is_public()) {
        let name = op.symbol().unwrap_or_default();
        let is_hidden = request.hidden.as_ref().is_some_and(|hidden| hidden.contains(name));
        if is_hidden || kernels.iter().any(|kernel| kernel.name() == name) {
            continue;
        } else if op.is("func.func") {
            manifest.functions.push(function(op, name, request.settings.c_interface));
        } else if op.is("llvm.func") {
            manifest.llvm_functions.extend(llvm_function(op, name));
        }
    }
    manifest
}

fn spelt(types: impl IntoIterator<Item = Type>) -> Vec<String> {
    types.into_iter().map(|ty| ty.to_string()).collect()
}

fn function(op: Op, name: &str, c_interface: bool) -> Function {
    if c_interface {
        op.set_attr("llvm.emit_c_interface", Attr::unit());
    }
    let ((arguments, results), c_interface) = (op.signature(), op.attr("llvm.emit_c_interface").is_some());
    Function {
        name: name.into(),
        arguments: spelt(arguments),
        results: spelt(results),
        c_interface,
        sparse_tensors: sparse::describe(op),
    }
}

/// `None` unless C could call it.
fn llvm_function(op: Op, name: &str) -> Option<Function> {
    let is = |attr, cases: &[&str]| op.attr(attr).is_none_or(|it| cases.contains(&&it.case()[..]));
    // 1 is `hidden`.
    let is_exported = is("linkage", &["external", "weak", "weak_odr"]) && op.int("visibility_") != Some(1);
    let entry = op.body().filter(|_| is_exported && is("CConv", &["ccc"]))?;
    let returned = op.children().into_iter().find(|end| end.is("llvm.return"));
    Some(Function {
        name: name.into(),
        arguments: spelt(entry.arguments().iter().map(|argument| argument.ty())),
        results: spelt(returned.into_iter().flat_map(Op::types)),
        ..Default::default()
    })
}
