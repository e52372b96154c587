//! MLIR's canonical form: bytecode without locations. Anchor N is the Nth op.

use super::{limits::MAX_NESTING, memory_space, reductions, respell};
use crate::{
    ir::mlir::{Attr, Location, Module, Op},
    job::Request,
    lower,
    report::{Failure, Place, Result},
};

pub fn make(mut input: Vec<u8>, request: &Request) -> Result<(Vec<u8>, Vec<Place>)> {
    let keep_locations = request.settings.debug_info;
    let is_bytecode = Module::is_bytecode(&input);
    if !is_bytecode {
        memory_space::blank_hal(&mut input);
    }
    let module = Module::parse(input, &request.input_name, !keep_locations)
        .map_err(|failure| explain(failure, is_bytecode))?;
    if is_bytecode {
        check_nesting(&module)?;
    }
    from_module(module, request)
}

pub fn from_module(mut module: Module, request: &Request) -> Result<(Vec<u8>, Vec<Place>)> {
    let keep_locations = request.settings.debug_info;
    // The parser writes the bodies of named `linalg` ops, and gives their ops no location.
    for op in module.op().walk().into_iter().filter(|op| matches!(op.place(), Place::Nowhere)) {
        op.parent().inspect(|parent| op.set_location(parent.location()));
    }
    // Lowering makes such ops for itself, and trusts their form.
    if let Some(op) = module.op().walk().into_iter().find(|op| op.name().starts_with("kiln.")) {
        return Err(op.error(format!("`{}` cannot be lowered: the dialect `kiln` is reserved", op.name())));
    }
    lower::tosa::allow_computed_padding(&module);
    let has_refused_reduction = reductions::verify(&module)?;
    drop_directions(&module, keep_locations);
    lower::variables::lower(&module)?;
    // All of them, since one that stays would need the others' loops and symbols.
    if has_refused_reduction || module.op().walk().into_iter().any(has_unreadable_map) {
        lower::affine::lower(&mut module, request)?;
    }

    let places: Vec<Place> = module.op().walk().into_iter().map(Op::place).collect();
    let module = respell::through_text(module, request)?;
    if !request.settings.keeps_locations() {
        module.op().relocate(|_| Location::unknown());
    }
    Ok((module.to_bytecode(), if keep_locations && !request.settings.checks { Vec::new() } else { places }))
}

pub fn anchor(module: &Module, keeps_source: bool) {
    let mut index = 0;
    module.op().relocate(|op| {
        index += 1;
        if keeps_source {
            op.location().anchored(index, op.name())
        } else {
            Location::anchor(index, op.name())
        }
    });
}

/// Text is held to this limit before it is parsed.
fn check_nesting(module: &Module) -> Result<()> {
    let mut level = vec![module.op()];
    for _ in 0..=MAX_NESTING {
        let blocks = level.iter().flat_map(|op| op.regions()).flat_map(|region| region.blocks());
        level = blocks.flat_map(|block| block.ops()).collect();
    }
    level
        .first()
        .map_or(Ok(()), |op| Err(op.error(format!("regions nest more than {MAX_NESTING} deep here"))))
}

/// Bytecode holds affine expressions as text. The parser may fold one to -2^63, but cannot read that number.
fn has_unreadable_map(op: Op) -> bool {
    let exprs = |(_, attr): (_, Attr)| attr.as_map().or_else(|| Some(attr.as_set()?.0));
    op.dialect() == "affine"
        && op
            .attrs()
            .into_iter()
            .filter_map(exprs)
            .flat_map(|exprs| exprs.list)
            .any(|expr| expr.has_constant(i64::MIN))
}

/// Drops what tells a compiler what to do, where kiln decides: GPU targets and transform scripts.
fn drop_directions(module: &Module, keep_locations: bool) {
    let is_script = |op: Op| {
        op.dialect() == "transform"
            || (op.is("builtin.module")
                && !op.children().is_empty()
                && op.children().iter().all(|op| op.dialect() == "transform"))
    };
    for op in module.op().walk() {
        if op.is("gpu.module") {
            op.remove_attr("targets");
        } else if op.is("builtin.module") {
            op.remove_attr("transform.with_named_sequence");
        }
        let in_module = op.parent().is_some_and(|parent| parent.is("builtin.module"));
        let is_debug_info =
            matches!(op.name().strip_prefix("llvm.intr.dbg."), Some("declare" | "value" | "label"));
        let feeds_code = || {
            let mut uses = op.results().into_iter().flat_map(|result| result.uses());
            uses.any(|(user, _)| user.dialect() != "transform")
        };
        if (in_module && is_script(op) && !feeds_code()) || (!keep_locations && is_debug_info) {
            op.erase();
        }
    }
}

/// Adds the cause and the remedy to the parse errors that ordinary files give.
fn explain(failure: Failure, is_bytecode: bool) -> Failure {
    let message = failure.diagnostic().message;
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&["expected section alignment"]) {
        Failure::input(
            "the bytecode has a resource that is aligned to more than 64 KiB; try the module as text",
        )
    } else if is_bytecode {
        failure.note("the bytecode is damaged, or was written by an MLIR newer than 22, which kiln uses; try the module as text")
    } else if says(&["not found for custom op"]) {
        Failure { messages: failure.messages[..1].to_vec(), ..failure }.note(
            "this op is in the custom syntax of a dialect that MLIR 22 does not have; print the module in generic form, \
             with `--mlir-print-op-generic` on the tool that wrote it (iree-compile, iree-opt)",
        )
    } else if says(&["custom op"]) && says(&["is unknown"])
        || says(&[
            "unknown attribute",
            "unknown type",
            "unregistered operation",
            "expected valid keyword or string",
            "failed to parse",
        ])
    {
        failure.note(
            "kiln reads the syntax of MLIR 22; if a newer MLIR wrote this (IREE after 3.10 does), use a release of that \
             tool that is built on LLVM 22, or respell it (`#gpu.dim<x>` is `#gpu<dim x>` in MLIR 22)",
        )
    } else {
        failure
    }
}
