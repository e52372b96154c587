//! Loops and sections. The iterations are numbered from 0, and a thread runs the ranges of numbers that are its own.
//!
//! ```mlir
//! omp.wsloop { omp.loop_nest (%i) = (%low) to (%high) step (%step) { ... } }
//!   =>  scf.for %n = this thread's first to its last { %i = %low + %n * %step; ... }
//!       GOMP_barrier()
//! ```

use super::{barrier_unless_nowait, clauses, data::Copies, query, when};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Value},
    lower::{
        control::nest_loops,
        parallel::{memory::Variable, outline::splice},
        runtime::{self, narrow, widen, word},
        stack::LASTING,
    },
    report::Result,
};

/// One loop of a nest, in words.
struct Axis<'m> {
    low: Value<'m>,
    step: Value<'m>,
    count: Value<'m>,
}

impl<'m> Axis<'m> {
    fn new(at: Builder<'m>, bounds: [Value<'m>; 3], is_inclusive: bool) -> Axis<'m> {
        let ([low, high, step], zero) = (bounds.map(|bound| widen(at, bound)), at.int(word(), 0));
        let goes_down = at.compare("slt", step, zero);
        let (least, most) = (at.select(goes_down, high, low), at.select(goes_down, low, high));
        let stride = at.select(goes_down, at.binary("arith.subi", zero, step), step);
        let span = at.by("arith.subi", at.binary("arith.subi", most, least), (!is_inclusive).into());
        let count = at.by("arith.addi", at.binary("arith.divui", span, stride), 1);
        let is_empty = at.compare(if is_inclusive { "slt" } else { "sle" }, most, least);
        Axis { low, step, count: at.select(is_empty, zero, count) }
    }
}

/// The inside of a new `scf.for`, and its index.
fn repeat<'m>(at: Builder<'m>, range: [Value<'m>; 3]) -> (Builder<'m>, Value<'m>) {
    let mut index = range[0];
    nest_loops(at, &[range], Vec::new(), |_, indices, nothing| {
        index = indices[0];
        nothing
    });
    (Builder::before(index.block().and_then(|body| body.last()).expect("it has a terminator")), index)
}

fn count_up<'m>(at: Builder<'m>, from: Value<'m>, to: Value<'m>) -> (Builder<'m>, Value<'m>) {
    repeat(at, [from, to, at.int(word(), 1)])
}

/// An `omp.wsloop` or an `omp.simd`, with the wrappers and the nest in it. The lanes of `omp.simd` are left to LLVM.
pub fn lower<'m>(op: Op<'m>, module: &'m Module) -> Result<()> {
    let (at, mut copies, mut nest) = (Builder::before(op), Vec::new(), op);
    while !nest.is("omp.loop_nest") {
        let own = Copies::make(at, nest, module)?;
        nest.blocks()[0].arguments().into_iter().zip(own.arguments()).for_each(|(old, new)| old.replace(new));
        copies.push(own);
        nest = nest.children()[0];
        clauses::refuse_unknown(nest)?;
    }
    keep_slots_of_tasks(nest);
    let (bounds, rank) = (nest.operands(), nest.operands().len() / 3);
    let axis = |n: usize| {
        Axis::new(
            at,
            [0, 1, 2].map(|part: usize| bounds[part * rank + n]),
            nest.attr("loop_inclusive").is_some(),
        )
    };
    let axes = Vec::from_iter((0..rank).map(axis));
    let collapsed = if op.is("omp.simd") { 1 } else { nest.int("collapse_num_loops").unwrap_or(1) as usize };
    let (outer, inner) = axes.split_at(collapsed.clamp(1, rank));
    let total =
        outer[1..].iter().fold(outer[0].count, |total, axis| at.binary("arith.muli", total, axis.count));

    let zero = at.int(word(), 0);
    let (mut inside, mut rest) = if op.is("omp.simd") { count_up(at, zero, total) } else { share(op, total) };
    let mut numbers = Vec::new();
    for axis in outer[1..].iter().rev() {
        numbers.insert(0, inside.binary("arith.remui", rest, axis.count));
        rest = inside.binary("arith.divui", rest, axis.count);
    }
    numbers.insert(0, rest);
    for axis in inner {
        (inside, rest) = count_up(inside, zero, axis.count);
        numbers.push(rest);
    }
    let index = |(axis, number): (&Axis<'m>, Value<'m>)| {
        let offset = inside.binary("arith.muli", number, axis.step);
        narrow(inside, inside.binary("arith.addi", axis.low, offset), bounds[0].ty())
    };
    splice(inside, nest.regions()[0], &Vec::from_iter(axes.iter().zip(numbers).map(index)));

    copies.into_iter().rev().for_each(|own| own.finish(at));
    if op.is("omp.wsloop") {
        barrier_unless_nowait(at, op);
    }
    Ok(())
}

/// Unlike the `scf.for` that it becomes, a nest does not free its stack memory after each iteration, so a task may go
/// on using that.
fn keep_slots_of_tasks(nest: Op) {
    let is_task = |op: Op| matches!(op.name(), "omp.task" | "async.execute" | "async.call");
    if nest.walk().into_iter().any(is_task) {
        let is_scope = |op: &Op| *op == nest || matches!(op.name(), "scf.for" | "memref.alloca_scope");
        let slots = nest.find("memref.alloca").into_iter();
        slots
            .filter(|slot| slot.ancestors().find(is_scope) == Some(nest))
            .for_each(|slot| slot.set_attr(LASTING, Attr::unit()));
    }
}

/// The sections are the iterations of a loop, which threads take one at a time.
pub fn lower_sections<'m>(op: Op<'m>, module: &'m Module) -> Result<()> {
    let (at, sections) = (Builder::before(op), op.children().into_iter().filter(|it| it.is("omp.section")));
    let (copies, sections) = (Copies::make(at, op, module)?, Vec::from_iter(sections));
    let arguments = copies.arguments();
    op.blocks()[0].arguments().into_iter().zip(&arguments).for_each(|(old, &new)| old.replace(new));
    let (inside, number) =
        ask_for_chunks(op, "dynamic", at.int(word(), sections.len() as i64), Some(at.int(word(), 1)));
    for (nth, section) in (0..).zip(sections) {
        splice(when(inside, inside.compare_to("eq", number, nth)), section.regions()[0], &arguments);
    }
    copies.finish(at);
    barrier_unless_nowait(at, op);
    Ok(())
}

/// Before `op`, a loop over this thread's share of the numbers below `total`. Gives its inside, and the number.
fn share<'m>(op: Op<'m>, total: Value<'m>) -> (Builder<'m>, Value<'m>) {
    let at = Builder::before(op);
    let schedule = op.attr("schedule_kind").map(Attr::case).unwrap_or_default();
    // Between these bounds, no sum of chunks overflows.
    let bounded = |chunk| at.by("arith.maxsi", at.binary("arith.minsi", widen(at, chunk), total), 1);
    let (chunk, is_ordered) = (clauses::one(op, "schedule").map(bounded), op.attr("ordered").is_some());
    let (schedule, chunk) = match &schedule[..] {
        "dynamic" | "guided" => (&schedule[..], chunk.or_else(|| Some(at.int(word(), 1)))),
        "runtime" => ("runtime", None),
        _ if is_ordered => ("static", chunk.or_else(|| Some(at.int(word(), 0)))),
        _ => return share_statically(at, total, chunk),
    };
    ask_for_chunks(op, &format!("{}{schedule}", if is_ordered { "ordered_" } else { "" }), total, chunk)
}

fn share_statically<'m>(
    at: Builder<'m>,
    total: Value<'m>,
    chunk: Option<Value<'m>>,
) -> (Builder<'m>, Value<'m>) {
    let (thread, threads) = (query(at, "omp_get_thread_num"), query(at, "omp_get_num_threads"));
    if let Some(chunk) = chunk {
        let [first, step] = [thread, threads].map(|chunks| at.binary("arith.muli", chunks, chunk));
        let (inside, from) = repeat(at, [first, total, step]);
        return count_up(
            inside,
            from,
            inside.binary("arith.minsi", inside.binary("arith.addi", from, chunk), total),
        );
    }
    // The first threads get one more each.
    let (each, spare) = (at.binary("arith.divui", total, threads), at.binary("arith.remui", total, threads));
    let start = |thread| {
        at.binary(
            "arith.addi",
            at.binary("arith.muli", thread, each),
            at.binary("arith.minui", thread, spare),
        )
    };
    count_up(at, start(thread), start(at.by("arith.addi", thread, 1)))
}

/// As [`share`], with ranges that the runtime hands out.
fn ask_for_chunks<'m>(
    op: Op<'m>,
    schedule: &str,
    total: Value<'m>,
    chunk: Option<Value<'m>>,
) -> (Builder<'m>, Value<'m>) {
    let (at, range) = (Builder::before(op), [(); 2].map(|()| Variable::on_stack(op, word())));
    let addresses = range.map(|bound| bound.address);
    let arguments = Vec::from_iter(
        [at.int(word(), 0), total, at.int(word(), 1)].into_iter().chain(chunk).chain(addresses),
    );
    let any = runtime::ask(at, &format!("GOMP_loop_{schedule}_start"), &arguments);
    let regions = at.with_regions("scf.while", &[any], &[], &[], 2).regions();
    let (test, more) = at.block(regions[0], &[any.ty()]);
    test.op("scf.condition", &more, &[], &[]);
    let (body, _) = at.block(regions[1], &[]);
    let inside = count_up(body, range[0].load(body), range[1].load(body));
    body.op("scf.yield", &[runtime::ask(body, &format!("GOMP_loop_{schedule}_next"), &addresses)], &[], &[]);
    runtime::call(at, "GOMP_loop_end_nowait", &[]);
    inside
}
