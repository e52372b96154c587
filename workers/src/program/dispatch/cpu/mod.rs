//! Kernels for the CPU. A workgroup is one thread with a good deal of work.
//!
//! A contraction has its [operands](operands) made ready, and is cut into [tiles]. All else is [rows] of vectors.

mod operands;
mod pairs;
mod rows;
mod sums;
mod tiles;

use super::{Body, Stage, contraction::Contraction, count, estimate, is_contiguous, loops, only_fold};
use crate::inspect::remarks::{Kind, on_subject};
use crate::program::{
    expr::{self, Expr, Head},
    graph::{Source, Store, Tensor},
};
use tiles::Tiling;

/// The vector registers.
#[derive(Clone, Copy)]
pub struct Registers {
    /// Of each.
    pub bytes: i64,
    /// How many a tile of sums may take.
    pub for_sums: i64,
    /// Whether an instruction multiplies [pairs].
    pub has_pairs: bool,
}

/// The kernels that carry out a store, of which the last writes its output.
pub(super) fn stages(store: &Store, output: Tensor, registers: Registers) -> Vec<Stage> {
    let in_rows = |store: &Store, output| {
        let store = loops::join_innermost(&operands::with_constants_in_order(&along_its_reads(store)));
        let exprs = store.all_exprs();
        let body: Body = Box::new(move |code, id| rows::write(code, &store, id, registers));
        Stage { output, exprs, body, may_loop_long: false }
    };
    let store = loops::split(store);
    let contraction =
        Contraction::of(&store).map(|it| if registers.has_pairs { pairs::in_pairs(it) } else { it });
    let is_contraction = contraction.is_some();
    let Some(tiling) = contraction.and_then(|it| Tiling::new(it, registers)) else {
        if is_contraction {
            on_subject(Kind::NotTiled, || {
                "is not tiled: it has too few rows or columns for that to pay".into()
            });
        }
        return vec![in_rows(&store, output)];
    };
    let (tiling, temporaries) = operands::prepare(tiling);
    let own = |(store, tensor): (Store, Tensor)| in_rows(&loops::split(&store), tensor);
    let exprs = tiling.exprs();
    let last =
        Stage { output, exprs, body: Box::new(move |code, id| tiling.write(code, id)), may_loop_long: false };
    temporaries.into_iter().map(own).chain([last]).collect()
}

/// A window reads far more than it writes. So its innermost loop follows its input, if it cannot follow both.
fn along_its_reads(store: &Store) -> Store {
    let (mut store, Some((_, fold))) = (store.clone(), only_fold(store)) else { return store.clone() };
    let is_input = |part: &Expr| matches!(part.head, Head::Read(_)) && !is_constant(*part);
    let reads = Vec::from_iter(expr::parts(&fold.terms, |part| part.has.load).into_iter().filter(is_input));
    let follows = |counter: &Expr| is_contiguous(&reads, *counter);
    if let Some(best) =
        store.counters.iter().rposition(|counter| follows(counter) && estimate(counter.size()) >= 8)
        && !fold.counters.iter().any(follows)
    {
        store.counters[best..].rotate_left(1);
    }
    store
}

/// The counter of a formula's store whose axis should come last in its buffer. `is_reordered` says which buffers are not in
/// row-major order.
pub fn innermost(store: &Store, is_reordered: impl Fn(Tensor) -> bool) -> Option<Expr> {
    if let Some(it) = Contraction::of(store)
        .map(tiles::oriented)
        .filter(|it| count(&it.columns) >= 4 && count(&it.rows) >= 4)
    {
        return if let [only] = it.columns[..] { Some(only) } else { None };
    }
    let reads_reordered = |part: &Expr| matches!(part.head, Head::Read(tensor) if is_reordered(tensor));
    let reads =
        Vec::from_iter(expr::parts(&[store.value], |part| part.has.load).into_iter().filter(reads_reordered));
    let is_long = |counter: &Expr| counter.size().as_int().is_none_or(|size| size >= 8);
    store.counters.iter().copied().filter(is_long).rfind(|&counter| is_contiguous(&reads, counter))
}

/// The read inside an expression that only converts it.
fn converted_read(expr: Expr) -> Option<(Tensor, Expr)> {
    match (&expr.head, &expr.operands[..]) {
        (Head::Read(tensor), [mask, _]) => (mask.as_bool() == Some(true)).then_some((*tensor, expr)),
        (Head::Op(name, _), &[operand]) if name.starts_with("arith.") => converted_read(operand),
        _ => None,
    }
}

fn is_constant(expr: Expr) -> bool {
    converted_read(expr).is_some_and(|(tensor, _)| matches!(tensor.source, Source::Data(_)))
}
