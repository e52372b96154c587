//! Calls of the C functions that kiln's own rewrites need. The module may declare the same ones with other types, so
//! each goes by a name of kiln's until the module is LLVM IR.
//!
//! Every integer is passed as an `i64`, which on all three instruction sets is also a valid `int` or `bool`.

use crate::ir::{
    llvm,
    mlir::{Attr, Builder, Module, Op, Type, Value},
};
use std::collections::HashSet;

const PREFIX: &str = "kiln.runtime.";

pub fn pointer() -> Type {
    Type::parse("!llvm.ptr")
}

pub fn word() -> Type {
    Type::int(64)
}

pub fn null(at: Builder) -> Value {
    at.value("llvm.mlir.zero", &[], pointer())
}

pub fn address_of<'m>(at: Builder<'m>, symbol: &str) -> Value<'m> {
    at.op("llvm.mlir.addressof", &[], &[pointer()], &[("global_name", Attr::symbol(symbol))]).result()
}

/// An `index` or an integer of up to 64 bits as a [`word`], with its sign unless it is an `i1`.
pub fn widen<'m>(at: Builder<'m>, value: Value<'m>) -> Value<'m> {
    match value.ty() {
        ty if ty == Type::index() => at.value("arith.index_cast", &[value], word()),
        ty if ty == Type::int(1) => at.value("arith.extui", &[value], word()),
        _ => at.cast("arith.extsi", value, word()),
    }
}

pub fn narrow<'m>(at: Builder<'m>, value: Value<'m>, ty: Type) -> Value<'m> {
    at.cast(if ty == Type::index() { "arith.index_cast" } else { "arith.trunci" }, value, ty)
}

/// An `llvm.call` of a function of the module.
pub fn call_symbol<'m>(at: Builder<'m>, symbol: &str, arguments: &[Value<'m>], results: &[Type]) -> Op<'m> {
    let attrs = [
        ("callee", Attr::symbol(symbol)),
        ("op_bundle_sizes", Attr::segments(&[])),
        ("operandSegmentSizes", Attr::segments(&[arguments.len(), 0])),
    ];
    at.op("llvm.call", arguments, results, &attrs)
}

pub fn call<'m>(at: Builder<'m>, name: &str, arguments: &[Value<'m>]) {
    call_symbol(at, &format!("{PREFIX}{name}"), arguments, &[]);
}

pub fn get<'m>(at: Builder<'m>, name: &str, arguments: &[Value<'m>], result: Type) -> Value<'m> {
    call_symbol(at, &format!("{PREFIX}{name}"), arguments, &[result]).result()
}

/// Of a function that returns a `bool`.
pub fn ask<'m>(at: Builder<'m>, name: &str, arguments: &[Value<'m>]) -> Value<'m> {
    at.compare_to("ne", get(at, name, arguments, Type::int(8)), 0)
}

/// Declares those that have been called since the last time.
pub fn declare(module: &Module) {
    let mut declared: HashSet<&str> = module.body().ops().into_iter().filter_map(Op::symbol).collect();
    for call in module.op().find("llvm.call") {
        let name = super::suspects::callee(call).unwrap_or_default();
        if name.starts_with(PREFIX) && declared.insert(name) {
            let spelt =
                |values: Vec<Value>| Vec::from_iter(values.iter().map(|it| it.ty().to_string())).join(", ");
            let source = format!("llvm.func @f({}) -> ({})", spelt(call.operands()), spelt(call.results()));
            Builder::at_end(module.body(), call.location())
                .text(&[], &source)
                .set_attr("sym_name", Attr::string(name));
        }
    }
}

/// Gives each its own name.
pub fn bind(module: &llvm::Module) {
    for function in module.functions().into_iter().filter(|function| function.is_declaration()) {
        function.name().strip_prefix(PREFIX).inspect(|name| function.redirect(name));
    }
}
