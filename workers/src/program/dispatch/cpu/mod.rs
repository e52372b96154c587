//! Kernels for the CPU. A workgroup is one thread with a good deal of work.
//!
//! A contraction has its [operands](operands) made ready, and is cut into [tiles]. All else is [rows] of vectors.

mod operands;
mod pairs;
mod rows;
mod sums;
mod tiles;

use super::{Body, Stage, contraction::Contraction, is_contiguous, loops};
use crate::program::{
    expr::{self, Expr, Head},
    graph::{Source, Store, Tensor},
};
use tiles::Tiling;

/// What a tile of sums may take of the vector registers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub rows: i64,
    /// Those of two vectors.
    pub row_bytes: i64,
    /// Whether an instruction multiplies [pairs].
    pub has_pairs: bool,
}

/// The kernels that carry out a store, of which the last writes its output.
pub(super) fn stages(store: &Store, output: Tensor, registers: Registers) -> Vec<Stage> {
    let in_rows = |store: &Store, output| {
        let store = loops::join_innermost(&operands::with_constants_in_order(&loops::split(store)));
        let exprs = store.all_exprs();
        let body: Body = Box::new(move |code, id| rows::write(code, &store, id, registers));
        Stage { output, exprs, body, may_loop_long: false }
    };
    let contraction = Contraction::of(&loops::split(store))
        .map(|it| if registers.has_pairs { pairs::in_pairs(it) } else { it });
    let Some(tiling) = contraction.and_then(|it| Tiling::new(it, registers)) else {
        return vec![in_rows(store, output)];
    };
    let (tiling, temporaries) = operands::prepare(tiling);
    let own = |(store, tensor): (Store, Tensor)| in_rows(&store, tensor);
    let exprs = tiling.exprs();
    let last =
        Stage { output, exprs, body: Box::new(move |code, id| tiling.write(code, id)), may_loop_long: false };
    temporaries.into_iter().map(own).chain([last]).collect()
}

/// The counter of a formula's store along which its buffer is best contiguous, if that is not for its last to be.
/// `is_turned` says which buffers have such an order already.
pub fn innermost(store: &Store, registers: Registers, is_turned: impl Fn(Tensor) -> bool) -> Option<Expr> {
    if let Some(tiling) = Contraction::of(store).and_then(|it| Tiling::new(it, registers)) {
        return if let [only] = tiling.it.columns[..] { Some(only) } else { None };
    }
    let is_such = |part: &Expr| matches!(part.head, Head::Read(tensor) if is_turned(tensor));
    let reads = Vec::from_iter(expr::parts(&[store.value], |part| part.has.load).into_iter().filter(is_such));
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
