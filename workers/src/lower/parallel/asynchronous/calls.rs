//! The `async` ops that are each one call of the runtime.
//!
//! ```mlir
//! %x = async.runtime.load %v  =>  %x = llvm.load (mlirAsyncRuntimeGetValueStorage(%v))
//! ```

use super::{Kind, is_counted, kind};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    lower::{
        parallel::memory::{self, CAST, Variable},
        runtime::{self, narrow, pointer, widen, word},
    },
};

/// The name of the runtime's function for this kind of object.
fn function(verb: &str, object: Value, suffix: &str) -> String {
    let noun = match kind(object.ty()) {
        Some(Kind::Value(_)) => "Value",
        Some(Kind::Group) if verb == "Await" => "AllInGroup",
        Some(Kind::Group) => "Group",
        _ => "Token",
    };
    format!("mlirAsyncRuntime{verb}{noun}{suffix}")
}

pub fn await_function(awaited: Value) -> String {
    function("Await", awaited, "")
}

pub fn lower<'m>(op: Op<'m>, index_bits: u32) {
    let Some(name) = op.name().strip_prefix("async.") else { return };
    let (at, operands) = (Builder::before(op), op.operands());
    let tell = |verb, suffix| {
        runtime::call(at, &function(verb, operands[0], suffix), &operands);
        None
    };
    let count = |name, arguments| Some(narrow(at, runtime::get(at, name, arguments, word()), Type::index()));
    let storage = |value: Value<'m>, held: Type| Variable {
        address: runtime::get(at, "mlirAsyncRuntimeGetValueStorage", &[value], pointer()),
        ty: memory::converted(held, index_bits),
    };
    // A token is about to become a pointer anyway.
    let cast = |value: Value<'m>, ty: Type| {
        if is_counted(ty) || is_counted(value.ty()) { value } else { at.cast(CAST, value, ty) }
    };
    let result = match name.trim_start_matches("runtime.") {
        "create" | "create_group" => {
            let size = match kind(op.result().ty()) {
                Some(Kind::Value(held)) => Some(memory::size_of(at, memory::converted(held, index_bits))),
                _ => operands.first().map(|&members| widen(at, members)),
            };
            Some(runtime::get(at, &function("Create", op.result(), ""), size.as_slice(), op.result().ty()))
        }
        "set_available" => tell("Emplace", ""),
        "set_error" => tell("Set", "Error"),
        "await" => tell("Await", ""),
        "is_error" => Some(runtime::ask(at, &function("Is", operands[0], "Error"), &operands)),
        "add_to_group" => count("mlirAsyncRuntimeAddTokenToGroup", &operands),
        "num_worker_threads" => count("mlirAsyncRuntimGetNumWorkerThreads", &operands),
        "store" => {
            let variable = storage(operands[1], operands[0].ty());
            unalign(variable.store(at, cast(operands[0], variable.ty)));
            None
        }
        "load" => {
            let (ty, loaded) = (op.result().ty(), storage(operands[0], op.result().ty()).load(at));
            loaded.definition().inspect(|&load| unalign(load));
            if is_counted(ty) {
                loaded.set_type(ty);
            }
            Some(cast(loaded, ty))
        }
        _ => return,
    };
    op.replace(result.as_slice());
}

/// The runtime does not know what a value holds, so its storage may be less aligned than a vector is.
fn unalign(access: Op) {
    access.set_attr("alignment", Attr::int(word(), 1));
}

/// Gives every token, value and group the type of a pointer.
pub fn make_pointers(module: &Module) {
    fn lowered(ty: Type) -> Type {
        let all = |types: Vec<Type>| Vec::from_iter(types.into_iter().map(lowered));
        match ty.signature() {
            Some((inputs, results)) => Type::function(&all(inputs), &all(results)),
            None if is_counted(ty) => pointer(),
            None => ty,
        }
    }
    for op in module.op().walk() {
        let arguments = op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments);
        op.results().into_iter().chain(arguments).for_each(|value| value.set_type(lowered(value.ty())));
        if let Some(ty) = op.attr("function_type").and_then(Attr::as_type) {
            op.set_attr("function_type", Attr::of_type(lowered(ty)));
        }
    }
}
