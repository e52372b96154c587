//! The `omp` dialect as calls of GCC's OpenMP runtime, whose functions LLVM's has too.
//!
//! ```mlir
//! omp.single { ... }  =>  scf.if GOMP_single_start() { ... }
//!                         GOMP_barrier()
//! ```

mod atomic;
mod clauses;
mod data;
mod loops;
mod task;

use super::outline::{Outliner, PARALLEL, splice};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::runtime::{self, widen, word},
    report::Result,
};
use data::Copies;

/// The size of a lock in LLVM's runtime, which is larger than GCC's.
const LOCK: &str = "!llvm.array<4 x i64>";

pub fn is_declaration(op: Op) -> bool {
    matches!(op.name(), "omp.private" | "omp.declare_reduction" | "omp.critical.declare")
}

pub fn lower<'m>(op: Op<'m>, outliner: &mut Outliner<'m>, index_bits: u32) -> Result<()> {
    clauses::refuse_unknown(op)?;
    let (at, module) = (Builder::before(op), outliner.module);
    let body = |at| _ = splice(at, op.regions()[0], &[]);
    let between = |start: &str, end: &str, arguments: &[Value<'m>]| {
        runtime::call(at, start, arguments);
        body(at);
        runtime::call(at, end, arguments);
    };
    match op.name() {
        "omp.parallel" => return parallel(op, outliner),
        "omp.task" => return task::lower(op, outliner, index_bits),
        "omp.wsloop" | "omp.simd" => loops::lower(op, module)?,
        "omp.sections" => loops::lower_sections(op, module)?,
        "omp.single" => {
            with_copies(when(at, runtime::ask(at, "GOMP_single_start", &[])), op, module)?;
            barrier_unless_nowait(at, op);
        }
        "omp.master" | "omp.masked" => {
            let chosen = op.operands().first().map_or_else(|| at.int(word(), 0), |&number| widen(at, number));
            body(when(at, at.compare("eq", query(at, "omp_get_thread_num"), chosen)));
        }
        "omp.critical" => match op.attr("name").and_then(Attr::as_symbol) {
            Some((name, _)) => {
                between("GOMP_critical_name_start", "GOMP_critical_name_end", &[lock(op, name, module)])
            }
            None => between("GOMP_critical_start", "GOMP_critical_end", &[]),
        },
        // The lanes of `omp.simd` are in order anyway.
        "omp.ordered.region" if op.attr("par_level_simd").is_some() => body(at),
        "omp.ordered.region" => between("GOMP_ordered_start", "GOMP_ordered_end", &[]),
        "omp.taskgroup" => between("GOMP_taskgroup_start", "GOMP_taskgroup_end", &[]),
        "omp.barrier" => runtime::call(at, "GOMP_barrier", &[]),
        // To wait for all children is to wait for those that a `depend` clause names.
        "omp.taskwait" => runtime::call(at, "GOMP_taskwait", &[]),
        "omp.taskyield" => runtime::call(at, "GOMP_taskyield", &[]),
        "omp.flush" => _ = at.text(&[], "llvm.fence seq_cst"),
        name if name.starts_with("omp.atomic.") => atomic::lower(op, index_bits)?,
        _ => {
            return Err(
                op.error(format!("{} is not among the OpenMP constructs that kiln lowers", op.described()))
            );
        }
    }
    op.erase();
    Ok(())
}

fn parallel<'m>(op: Op<'m>, outliner: &mut Outliner<'m>) -> Result<()> {
    let at = Builder::before(op);
    // With 0 the runtime chooses.
    let wanted = clauses::one(op, "num_threads").map_or_else(|| at.int(word(), 0), |count| widen(at, count));
    let threads = clauses::one(op, "if").map_or(wanted, |holds| at.select(holds, wanted, at.int(word(), 1)));
    let outline = outliner.start(op, PARALLEL);
    with_copies(Builder::before(op), op, outliner.module)?;
    Builder::before(op).op("func.return", &[], &[], &[]);
    op.erase();
    outline.finish(&[threads], &[]).map(drop)
}

/// Puts the op's region at `at`, with this thread's copies of the variables that its clauses name.
fn with_copies<'m>(at: Builder<'m>, op: Op<'m>, module: &'m Module) -> Result<()> {
    let copies = Copies::make(at, op, module)?;
    // The team's tasks may use this thread's stack, which is gone by the runtime's own barrier.
    let has_tasks = op.is("omp.parallel") && may_start_tasks(op);
    splice(at, op.regions()[0], &copies.arguments());
    if has_tasks {
        runtime::call(at, "GOMP_barrier", &[]);
    }
    copies.finish(at);
    Ok(())
}

fn may_start_tasks(op: Op) -> bool {
    op.walk().into_iter().any(|inner| inner.is("omp.task") || inner.name().contains(".call"))
}

/// The inside of a new `scf.if`.
fn when<'m>(at: Builder<'m>, condition: Value<'m>) -> Builder<'m> {
    let (inside, _) = at.block(at.with_regions("scf.if", &[condition], &[], &[], 2).regions()[0], &[]);
    Builder::before(inside.op("scf.yield", &[], &[], &[]))
}

fn query<'m>(at: Builder<'m>, function: &str) -> Value<'m> {
    widen(at, runtime::get(at, function, &[], Type::int(32)))
}

fn barrier_unless_nowait(at: Builder, op: Op) {
    if op.attr("nowait").is_none() {
        runtime::call(at, "GOMP_barrier", &[]);
    }
}

/// The lock of the critical sections of this name. It is GCC's symbol, so that other objects share it.
fn lock<'m>(op: Op<'m>, name: &str, module: &'m Module) -> Value<'m> {
    let symbol = format!(".gomp_critical_user_{name}");
    if module.symbol(&symbol).is_none() {
        let source = format!("llvm.mlir.global weak @lock(#llvm.zero) {{alignment = 8 : i64}} : {LOCK}");
        Builder::at_end(module.body(), op.location())
            .text(&[], &source)
            .set_attr("sym_name", Attr::string(&symbol));
    }
    runtime::address_of(Builder::before(op), &symbol)
}
