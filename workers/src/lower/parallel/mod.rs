//! `async` and `omp` on the CPU, as calls of the runtimes that MLIR and GCC have for them.
//!
//! Upstream's passes run last, when buffers are placed and stack slots hoisted as if all ran on one thread, and they
//! cannot count the references of a token that a loop carries. So kiln makes each region that runs on another thread a
//! function first of all, and the shared stages see only plain functions and calls.

mod asynchronous;
mod closure;
mod memory;
mod omp;
mod outline;

pub use closure::pass_arguments;

use super::{kernel::Calls, runtime};
use crate::{
    ir::mlir::{Attr, Module, Op},
    report::Result,
};
use std::collections::HashSet;

/// On an assertion of a program that may run on another thread than its caller's.
pub const CONCURRENT: &str = "kiln.concurrent";

/// A function that runs on other threads than its caller.
pub struct Concurrent {
    pub name: String,
    /// As a message names it.
    pub op: String,
}

/// Before the shared stages. It leaves no `omp` op, and no `async` op with a region. It gives `None` for a module
/// without those dialects.
pub fn outline(module: &Module, index_bits: u32) -> Result<Option<Vec<Concurrent>>> {
    let all = module.op().walk();
    let passes_tokens =
        |op: Op| <[_; 2]>::from(op.signature()).concat().into_iter().any(asynchronous::is_counted);
    if !all.iter().any(|op| matches!(op.dialect(), "omp" | "async"))
        && !module.body().ops().into_iter().any(passes_tokens)
    {
        return Ok(None);
    }
    let mut outliner = outline::Outliner { module, made: Vec::new() };
    // Outer ops first, so that what an inner one puts on the stack is in the function of its own thread.
    for op in all {
        match op.dialect() {
            // It is a declaration, or has gone with the op around it.
            _ if function_of(op).is_none() && !op.is("async.func") => {}
            "omp" => {
                asynchronous::refuse_change_of_thread(op)?;
                omp::lower(op, &mut outliner, index_bits)?
            }
            "async" => asynchronous::outline(op, &mut outliner)?,
            _ => {}
        }
    }
    module.body().ops().into_iter().filter(|&op| omp::is_declaration(op)).for_each(Op::erase);
    runtime::declare(module);
    module.verify()?;
    Ok(Some(outliner.made))
}

/// Once control flow is branches.
pub fn lower_coroutines(module: &Module, index_bits: u32) -> Result<()> {
    module.op().find(super::tensor::ESCAPE).into_iter().for_each(Op::erase);
    asynchronous::lower(module, index_bits)
}

/// The ops that may run on another thread than the one that has called into the module.
pub fn on_other_threads(module: &Module) -> HashSet<Op<'_>> {
    let is_start =
        |op: &Op| matches!(op.name(), "omp.parallel" | "omp.task" | "async.execute" | "async.func");
    let mut ops: HashSet<Op> = module.op().walk().into_iter().filter(is_start).flat_map(Op::walk).collect();
    let names: HashSet<String> = ops.iter().flat_map(|op| op.symbol_uses()).collect();
    if !names.is_empty() {
        let called =
            module.body().ops().into_iter().filter(|op| op.symbol().is_some_and(|name| names.contains(name)));
        ops.extend(Calls::new(module).reached(called.collect()).into_iter().flat_map(Op::walk));
    }
    ops
}

pub fn mark_assertions(module: &Module) {
    let assertions = on_other_threads(module).into_iter().filter(|op| op.is("cf.assert"));
    assertions.for_each(|op| op.set_attr(CONCURRENT, Attr::unit()));
}

fn function_of(op: Op) -> Option<Op> {
    op.ancestors().find(|outer| outer.name().ends_with(".func"))
}
