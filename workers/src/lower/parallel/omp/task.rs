//! `omp.task`.
//!
//! ```mlir
//! omp.task depend(taskdependin -> %a) { ... }  =>  store [1, 0, %a], %depend
//!                                                  func.call @kiln.task.0(%may_defer, %flags, %depend, ...)
//! ```

use super::{clauses, data::Copies};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::{
        parallel::{
            memory::{self, Variable},
            outline::{Outliner, TASK, splice},
        },
        runtime::{self, widen, word},
    },
    report::Result,
};

/// Flags of `GOMP_task`.
const FINAL: i64 = 2;
const DEPENDS: i64 = 8;

pub fn lower<'m>(op: Op<'m>, outliner: &mut Outliner<'m>, index_bits: u32) -> Result<()> {
    let at = Builder::before(op);
    let condition = |clause, default| {
        clauses::one(op, clause).map_or_else(|| at.int(word(), default), |it| widen(at, it))
    };
    let depend = dependences(op, index_bits);
    let flags =
        at.by("arith.ori", at.by("arith.muli", condition("final", 0), FINAL), depend.map_or(0, |_| DEPENDS));
    let leading = [condition("if", 1), flags, depend.unwrap_or_else(|| runtime::null(at))];
    let copies = Copies::make(at, op, outliner.module)?;

    let outline = outliner.start(op, TASK);
    let inside = Builder::before(op);
    splice(inside, op.regions()[0], &copies.arguments());
    copies.finish(inside);
    inside.op("func.return", &[], &[], &[]);
    op.erase();
    outline.finish(&leading, &[]).map(drop)
}

/// An array: how many addresses there are, how many of them are written, those, and the others. The kinds that let
/// writers run in any order count as plain writes.
fn dependences(op: Op, index_bits: u32) -> Option<Value> {
    let (at, kinds) = (Builder::before(op), op.attr("depend_kinds").and_then(Attr::as_array)?);
    let is_read = |kind: &Attr| kind.case().trim_end_matches(')').ends_with("taskdependin");
    let (read, written): (Vec<_>, Vec<_>) =
        kinds.iter().zip(clauses::all(op, "depend")).partition(|(kind, _)| is_read(kind));
    let address = |&(_, variable): &(_, _)| {
        at.value("llvm.ptrtoint", &[memory::address(at, variable, index_bits)], word())
    };
    let counts = [kinds.len(), written.len()].map(|count| at.int(word(), count as i64));
    let words = Vec::from_iter(counts.into_iter().chain(written.iter().chain(&read).map(address)));
    let array = Variable::on_stack(op, Type::parse(&format!("!llvm.array<{} x i64>", words.len()))).address;
    for (n, value) in (0..).zip(words) {
        Variable { address: memory::element(at, array, at.int(word(), n), word()), ty: word() }
            .store(at, value);
    }
    (!kinds.is_empty()).then_some(array)
}
