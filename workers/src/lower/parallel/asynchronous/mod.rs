//! The `async` dialect. An `async.execute` or `async.func` first becomes a plain function that is marked as a
//! [`coroutine`]. After the shared stages, [`references`] are counted, and all becomes [`calls`] of MLIR's runtime.
//!
//! ```mlir
//! %t, %v = async.execute [%after] { async.yield %x }  =>  %t, %v = func.call @kiln.async.0(%after)
//!                                                         func.func private @kiln.async.0(%after) {
//!                                                           "kiln.detach"(); async.await %after
//!                                                           %t, %v = "kiln.complete"(%x); return %t, %v
//! ```

mod calls;
mod coroutine;
mod references;

use super::{
    Concurrent, function_of,
    outline::{ASYNC, Outliner, keep_buffers, splice},
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::{all_types, runtime},
    report::Result,
};

/// On a function whose results are a token and values that become ready when it ends.
const COROUTINE: &str = "kiln.coroutine";

/// From here on the function runs on another thread, and its caller goes on.
const DETACH: &str = "kiln.detach";

/// Gives a coroutine's results, ready with these values; or with the attribute [`FAILED`], in error.
const COMPLETE: &str = "kiln.complete";
const FAILED: &str = "failed";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Token,
    Value(Type),
    Group,
}

fn kind(ty: Type) -> Option<Kind> {
    if ty.bits(64).is_some() || ty.is_ranked() {
        return None;
    }
    match ty.to_string().strip_prefix("!async.")? {
        "token" => Some(Kind::Token),
        "group" => Some(Kind::Group),
        other => Some(Kind::Value(Type::parse(other.strip_prefix("value<")?.strip_suffix('>')?))),
    }
}

/// Whether it is a token, a value or a group.
pub fn is_counted(ty: Type) -> bool {
    kind(ty).is_some()
}

pub fn outline<'m>(op: Op<'m>, outliner: &mut Outliner<'m>) -> Result<()> {
    refuse_unknown(op)?;
    let (at, results) = (Builder::before(op), Vec::from_iter(op.results().into_iter().map(Value::ty)));
    match op.name() {
        "async.execute" => {
            let outline = outliner.start(op, ASYNC);
            let inside = Builder::before(op);
            outline.function.set_attr(COROUTINE, Attr::unit());
            inside.op(DETACH, &[], &[], &[]);
            let unwrap = |awaited: Value<'m>| {
                let held =
                    if let Some(Kind::Value(held)) = kind(awaited.ty()) { vec![held] } else { Vec::new() };
                inside.op("async.await", &[awaited], &held, &[]).results()
            };
            let arguments = Vec::from_iter(op.operands().into_iter().flat_map(unwrap));
            complete(inside, &splice(inside, op.regions()[0], &arguments), &results);
            op.erase();
            let call = outline.finish(&[], &results)?;
            op.results().into_iter().zip(call.results()).for_each(|(old, new)| old.replace(new));
        }
        "async.func" => {
            let function = at.with_regions("func.func", &[], &[], &op.attrs(), 1);
            function.regions()[0].take_blocks(op.regions()[0]);
            op.erase();
            if function.body().is_some() {
                function.set_attr(COROUTINE, Attr::unit());
                outliner
                    .made
                    .push(Concurrent { name: op.symbol().unwrap_or_default().into(), op: op.described() });
            }
        }
        "async.return" => {
            complete(at, &op.operands(), &op.parent().map(Op::signature).unwrap_or_default().1);
            op.erase();
        }
        "async.call" => {
            keep_buffers(at, &op.operands());
            op.replace(&at.op("func.call", &op.operands(), &results, &op.attrs()).results());
        }
        // The runtime's groups hold only tokens.
        "async.add_to_group" | "async.runtime.add_to_group"
            if kind(op.operand(0).ty()) != Some(Kind::Token) =>
        {
            let Some(Kind::Value(held)) = kind(op.operand(0).ty()) else { return Ok(()) };
            let source =
                format!("%0 = async.execute (%value as %held: !async.value<{held}>) {{ async.yield }}");
            let token = at.text(&[("value", op.operand(0))], &source);
            op.set_operand(0, token.result());
            outline(token, outliner)?;
        }
        _ => {}
    }
    Ok(())
}

fn complete<'m>(at: Builder<'m>, values: &[Value<'m>], results: &[Type]) {
    at.op("func.return", &at.op(COMPLETE, values, results, &[]).results(), &[], &[]);
}

fn refuse_unknown(op: Op) -> Result<()> {
    let by_hand = ["async.coro.", "async.runtime.add_ref", "async.runtime.drop_ref"];
    if by_hand.iter().any(|start| op.name().starts_with(start)) || op.name().ends_with("resume") {
        return Err(op.error(format!(
            "{} is refused: kiln makes the coroutines and counts the references itself",
            op.described()
        )));
    }
    // Nothing would own a tensor's buffer, and an unranked memref points into its maker's stack.
    let is_unfit = |&ty: &Type| match kind(ty) {
        Some(Kind::Value(held)) => held.is_tensor() || held.is_unranked_memref() || held.is_scalable(),
        _ => ty.is_tensor(),
    };
    match all_types(op).find(is_unfit) {
        Some(ty) => {
            Err(op
                .error(format!("{} cannot pass a `{ty}` between tasks; use a ranked memref", op.described())))
        }
        None => Ok(()),
    }
}

/// The OpenMP runtime keeps the state of some ops with the thread, and after an await a task goes on on any thread.
pub fn refuse_change_of_thread(op: Op) -> Result<()> {
    let has_state = matches!(op.name(), "omp.wsloop" | "omp.sections" | "omp.taskgroup");
    if !has_state || function_of(op).is_none_or(|function| function.attr(COROUTINE).is_none()) {
        return Ok(());
    }
    let is_bound = |it: &Op| *it == op || matches!(it.name(), "async.execute" | "omp.parallel" | "omp.task");
    let suspends = |it: &Op| it.dialect() == "async" && it.name().contains(".await");
    match op.walk().into_iter().filter(suspends).find(|it| it.ancestors().find(is_bound) == Some(op)) {
        Some(wait) => Err(wait
            .error(format!(
                "{} may move its task to another thread inside {}",
                wait.described(),
                op.described()
            ))
            .note("put an `omp.parallel` around that")),
        None => Ok(()),
    }
}

/// Once control flow is branches.
pub fn lower(module: &Module, index_bits: u32) -> Result<()> {
    for function in
        module.body().ops().into_iter().filter(|op| op.name().ends_with(".func") && op.body().is_some())
    {
        function.walk().into_iter().for_each(spell_out);
        let is_coroutine = function.attr(COROUTINE).is_some();
        if is_coroutine {
            coroutine::refuse_growing_stack(function)?;
            coroutine::fail_at_assertions(function);
        }
        references::count(function);
        if is_coroutine {
            coroutine::lower(function, module);
        }
        function.walk().into_iter().for_each(|op| calls::lower(op, index_bits));
    }
    calls::make_pointers(module);
    runtime::declare(module);
    Ok(())
}

/// ```mlir
/// %x = async.await %v  =>  async.runtime.await %v; cf.assert !(async.runtime.is_error %v); %x = async.runtime.load %v
/// ```
fn spell_out(op: Op) {
    if matches!(op.name(), "async.await" | "async.await_all") {
        let (at, awaited) = (Builder::before(op), op.operands());
        at.op("async.runtime.await", &awaited, &[], &[]);
        let is_fine = at.compare_to("eq", at.value("async.runtime.is_error", &awaited, Type::int(1)), 0);
        at.op(
            "cf.assert",
            &[is_fine],
            &[],
            &[("msg", Attr::string("Awaited async operand is in error state"))],
        );
        op.replace(&Vec::from_iter(
            op.results().iter().map(|held| at.value("async.runtime.load", &awaited, held.ty())),
        ));
    }
}
