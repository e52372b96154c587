//! Makes a marked function one of LLVM's coroutines, so that a task which waits holds no thread.
//!
//! ```mlir
//! async.runtime.await %t  =>  AwaitTokenAndExecute(%t, %handle, @kiln.schedule)
//!                             cf.cond_br (llvm.intr.coro.suspend) is resumed, ^rest, ^return_to_caller
//! ```

use super::{COMPLETE, COROUTINE, DETACH, FAILED, Kind, calls, kind};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Type, Value},
    lower::runtime::{self, pointer, word},
    report::Result,
};
use std::iter::successors;

const RESUME: &str = "kiln.resume";

/// What the runtime calls when something that was awaited is ready. MLIR's would run each waiter there and then, one
/// after another and with a lock held, so this hands it to the pool instead.
const SCHEDULE: &str = "kiln.schedule";

/// A frame has a fixed size, and a coroutine goes on on any thread's stack.
pub fn refuse_growing_stack(function: Op) -> Result<()> {
    let grows = |op: &Op| match op.name() {
        "memref.alloca" => !op.operands().is_empty(),
        "llvm.alloca" => op.operand(0).constant().is_none(),
        "func.call" | "func.call_indirect" => {
            op.results().iter().any(|result| result.ty().is_unranked_memref())
        }
        name => name == "llvm.intr.stacksave",
    };
    match function.walk().into_iter().find(grows) {
        Some(op) => Err(op
            .error(format!(
                "{} takes a varying amount of stack, which an `async` task cannot",
                op.described()
            ))
            .note("move it into a `func.func` that the task calls")),
        None => Ok(()),
    }
}

/// Moves the ops after `op` to a new block.
fn split_after(op: Op) -> Block {
    let rest = op.block().and_then(Block::region).expect("it is in a function").add_block();
    let end = Builder::at_end(rest, op.location());
    Vec::from_iter(successors(op.next(), |op| op.next())).into_iter().for_each(|op| _ = end.insert(op));
    rest
}

/// An assertion that fails in a task puts its results in error, and the process goes on.
pub fn fail_at_assertions(function: Op) {
    let (results, mut failure) = (function.signature().1, None);
    // From the last, so that each op is moved once.
    for assertion in function.children().into_iter().rev().filter(|op| op.is("cf.assert")) {
        let failure = *failure.get_or_insert_with(|| {
            let block = function.regions()[0].add_block();
            let at = Builder::at_end(block, function.location());
            at.op(
                "func.return",
                &at.op(COMPLETE, &[], &results, &[(FAILED, Attr::unit())]).results(),
                &[],
                &[],
            );
            block
        });
        Builder::before(assertion).branch(assertion.operand(0), split_after(assertion), failure);
        assertion.erase();
    }
}

pub fn lower<'m>(function: Op<'m>, module: &'m Module) {
    define_callbacks(module, function);
    function.remove_attr(COROUTINE);
    function.set_attr("passthrough", Attr::parse("[\"presplitcoroutine\"]"));
    let (ops, location, token) = (function.children(), function.location(), Type::parse("!llvm.token"));
    let start = Builder::at_start(function.blocks()[0], location);
    let (null, no) = (runtime::null(start), start.int(Type::int(1), 0));
    let id = start.value("llvm.intr.coro.id", &[start.int(Type::int(32), 0), null, null, null], token);
    let [size, alignment] =
        ["llvm.intr.coro.size", "llvm.intr.coro.align"].map(|name| start.value(name, &[], word()));
    let mask = start.binary("arith.subi", start.int(word(), 0), alignment);
    let padded = start.by("arith.subi", start.binary("arith.addi", size, alignment), 1);
    let frame = runtime::get(
        start,
        "aligned_alloc",
        &[alignment, start.binary("arith.andi", padded, mask)],
        pointer(),
    );
    let handle = start.value("llvm.intr.coro.begin", &[id, frame], pointer());
    let results = Vec::from_iter(
        function.signature().1.into_iter().map(|ty| start.value("async.runtime.create", &[], ty)),
    );

    let exit = function.regions()[0].add_block();
    let leave = Builder::at_end(exit, location);
    leave.value("llvm.intr.coro.end", &[handle, no, leave.value("llvm.mlir.none", &[], token)], no.ty());
    leave.op("func.return", &results, &[], &[]);

    for op in ops.into_iter().rev() {
        let at = Builder::before(op);
        match op.name() {
            DETACH | "async.runtime.await" => {
                let saved = at.value("llvm.intr.coro.save", &[handle], token);
                if let [awaited] = op.operands()[..] {
                    let name = format!("{}AndExecute", calls::await_function(awaited));
                    runtime::call(at, &name, &[awaited, handle, runtime::address_of(at, SCHEDULE)]);
                } else {
                    runtime::call_symbol(at, SCHEDULE, &[handle], &[]);
                }
                let outcome = at.value("llvm.intr.coro.suspend", &[saved, no], Type::int(8));
                at.branch(at.compare_to("eq", outcome, 0), split_after(op), exit);
            }
            COMPLETE => publish(op, &results),
            "func.return" => {
                runtime::call(at, "free", &[at.value("llvm.intr.coro.free", &[id, handle], pointer())]);
                at.jump(exit, &[]);
            }
            _ => continue,
        }
        op.erase();
    }
}

/// The token comes last, so that whoever has waited for it finds the values ready.
fn publish<'m>(complete: Op<'m>, results: &[Value<'m>]) {
    let at = Builder::before(complete);
    let values = results.iter().filter(|result| kind(result.ty()) != Some(Kind::Token));
    values
        .zip(complete.operands())
        .for_each(|(&value, held)| _ = at.op("async.runtime.store", &[held, value], &[], &[]));
    let name = if complete.attr(FAILED).is_some() {
        "async.runtime.set_error"
    } else {
        "async.runtime.set_available"
    };
    results.iter().rev().for_each(|&result| _ = at.op(name, &[result], &[], &[]));
}

fn define_callbacks<'m>(module: &'m Module, user: Op<'m>) {
    if module.symbol(RESUME).is_none() {
        let source = format!(
            "llvm.func internal @{RESUME}(%handle: !llvm.ptr) {{
               llvm.intr.coro.resume %handle : !llvm.ptr
               llvm.return
             }}
             llvm.func internal @{SCHEDULE}(%handle: !llvm.ptr) {{ llvm.return }}"
        );
        let body = Builder::at_start(module.body(), user.location()).text(&[], &source).blocks()[0];
        let at = Builder::at_start(body, user.location());
        runtime::call(at, "mlirAsyncRuntimeExecute", &[body.arguments()[0], runtime::address_of(at, RESUME)]);
    }
}
