//! Takes an MLIR module through its custom text. That forgets the order of use lists, and whether an
//! attribute with its default value was spelt out, in both of which bytecode from passes differs.
//!
//! Some of upstream's printers lose more: the high bits of a `cf.switch` case, or the body of a named
//! `linalg` op. So the result is used only if it is the same in generic form. Otherwise the first parse
//! stands, at the price of a miss.

use crate::{
    ir::mlir::{Attr, Module, Op, Value},
    job::Request,
    report::{self, Result},
};

/// Constants with more elements than this skip the trip through text.
const LARGE_CONSTANT: u64 = 256;

pub fn through_text(module: Module, request: &Request) -> Result<Module> {
    let mut set_aside = Vec::new();
    for (index, op) in module.op().walk().into_iter().enumerate() {
        let Some((name, value)) = constant_of(op) else { continue };
        // A resource's name is no part of the module's meaning.
        let value = value.inline_resource();
        op.set_attr(name, value);
        if value.is_varied_dense() && value.ty().count() > Some(LARGE_CONSTANT) {
            op.set_attr(name, value.zeroed());
            set_aside.push((index, name, value));
        }
    }
    let warnings = report::take();
    let again = Module::parse(module.to_text(request.settings.keeps_locations()), &request.input_name, false);
    let is_readable = again.is_ok();
    let again = again.ok().filter(|again| again.verify().is_ok() && is_same(&module, again));
    report::take();
    warnings.into_iter().for_each(report::emit);

    if !is_readable {
        module.op().walk().into_iter().try_for_each(refuse_unreadable_map)?;
    }
    let module = again.unwrap_or(module);
    let ops = module.op().walk();
    set_aside.into_iter().for_each(|(index, name, value)| ops[index].set_attr(name, value));
    Ok(module)
}

/// Bytecode holds affine expressions as text, so it could not be read either.
fn refuse_unreadable_map(op: Op) -> Result<()> {
    let arguments = op.blocks().into_iter().flat_map(|block| block.arguments());
    let types = op.types().chain(arguments.map(Value::ty)).map(|ty| ty.to_string());
    let mut texts = types.chain(op.attrs().into_iter().map(|(_, value)| value.to_string()));
    let is_unreadable = |text: String| text.contains("affine_") && text.contains("9223372036854775808");
    match texts.any(is_unreadable) {
        true => Err(op.error(format!("{} has an affine expression that comes to -2^63", op.described()))),
        false => Ok(()),
    }
}

fn constant_of(op: Op) -> Option<(&'static str, Attr)> {
    let name = match op.name() {
        "arith.constant" | "stablehlo.constant" | "llvm.mlir.constant" | "llvm.mlir.global" => "value",
        "tosa.const" => "values",
        "memref.global" => "initial_value",
        _ => return None,
    };
    Some((name, op.attr(name)?))
}

/// Whether they differ only in attributes that say nothing. It makes `first` agree in those.
fn is_same(first: &Module, again: &Module) -> bool {
    let (ops, twins) = (first.op().walk(), again.op().walk());
    if !ops.iter().map(|op| op.name()).eq(twins.iter().map(|op| op.name())) {
        return false;
    }
    for (op, twin) in ops.into_iter().zip(twins) {
        let only_in = |one: Op, other: Op| -> Vec<_> {
            let is_extra = |&(name, value): &(&str, Attr)| other.attr(name).is_none() && says_nothing(value);
            one.attrs().into_iter().filter(is_extra).collect()
        };
        only_in(op, twin).into_iter().for_each(|(name, _)| op.remove_attr(name));
        only_in(twin, op).into_iter().for_each(|(name, value)| op.set_attr(name, value));
    }
    first.to_generic_text() == again.to_generic_text()
}

/// Zero, false, empty or `none`.
fn says_nothing(value: Attr) -> bool {
    let text = value.to_string();
    value.as_int() == Some(0) || matches!(&text[..], "[]" | "{}" | "\"\"") || text.ends_with("<none>")
}
