//! The `omp.atomic` ops. All are sequentially consistent, which keeps the promise of any weaker order.
//!
//! ```mlir
//! omp.atomic.update %x { ... }  =>  scf.while (%old = load %x) { %new = ...; llvm.cmpxchg %x, %old, %new }
//! ```
//!
//! A type that the processor cannot exchange, such as a complex number, is accessed under the runtime's lock.

use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::{
        parallel::{
            memory::{self, Variable},
            outline::splice,
        },
        runtime::{self, pointer},
    },
    report::Result,
};

pub fn lower(op: Op, index_bits: u32) -> Result<()> {
    let at = Builder::before(op);
    let steps = if op.is("omp.atomic.capture") { op.children()[..2].to_vec() } else { vec![op] };
    steps.iter().try_for_each(|&step| super::clauses::refuse_unknown(step))?;
    let (read, change) = (steps.iter().find(|it| is_read(it)), steps.iter().find(|it| !is_read(it)));
    let ty = match change.unwrap_or(&op) {
        write if write.is("omp.atomic.write") => write.operand(1).ty(),
        update if update.is("omp.atomic.update") => update.blocks()[0].arguments()[0].ty(),
        read => read.attr("element_type").and_then(Attr::as_type).expect("it is verified"),
    };
    let variable = Variable { address: steps[0].operand(0), ty };
    if variable.address.ty().is_memref() && variable.address.ty().element() != ty {
        return Err(op.error(format!("{} takes a `{}` for a `{ty}`", op.described(), variable.address.ty())));
    }
    let [old, new] = match exchanged_as(ty, index_bits) {
        Some(bits) => exchange(at, variable, bits, change.copied(), index_bits),
        None => {
            runtime::call(at, "GOMP_atomic_start", &[]);
            let old = variable.load(at);
            let new =
                change.map(|&change| changed(at, change, old)).inspect(|&new| _ = variable.store(at, new));
            runtime::call(at, "GOMP_atomic_end", &[]);
            [old, new.unwrap_or(old)]
        }
    };
    if let Some(read) = read {
        Variable { address: read.operand(1), ty }.store(at, if is_read(&steps[0]) { old } else { new });
    }
    Ok(())
}

fn is_read(op: &Op) -> bool {
    op.is("omp.atomic.read")
}

/// What a write or an update makes of `old`.
fn changed<'m>(at: Builder<'m>, change: Op<'m>, old: Value<'m>) -> Value<'m> {
    if change.is("omp.atomic.write") { change.operand(1) } else { splice(at, change.regions()[0], &[old])[0] }
}

/// The type of LLVM's atomic instructions that has the bits of `ty`.
fn exchanged_as(ty: Type, index_bits: u32) -> Option<Type> {
    let bits = ty.scalar().map(|scalar| scalar.bits(index_bits)).filter(|_| ty.signless() == ty);
    bits.filter(|bits| [8, 16, 32, 64].contains(bits)).map(Type::int).or((ty == pointer()).then_some(ty))
}

/// Gives the variable's value before and after.
fn exchange<'m>(
    at: Builder<'m>,
    variable: Variable<'m>,
    bits: Type,
    change: Option<Op<'m>>,
    index_bits: u32,
) -> [Value<'m>; 2] {
    let (ty, address) = (variable.ty, memory::address(at, variable.address, index_bits));
    let cast = if ty == Type::index() { "arith.index_cast" } else { "arith.bitcast" };
    let (held, bytes) = (address.ty(), bits.bits(64).unwrap_or(64) / 8);
    let load = format!("%0 = llvm.load %x atomic seq_cst {{alignment = {bytes} : i64}} : {held} -> {bits}");
    let first = at.text(&[("x", address)], &load).result();
    let Some(change) = change else { return [at.cast(cast, first, ty); 2] };

    let repeat = at.with_regions("scf.while", &[first], &[bits; 2], &[], 2);
    let (attempt, expected) = at.block(repeat.regions()[0], &[bits]);
    let new = attempt.cast(cast, changed(attempt, change, attempt.cast(cast, expected[0], ty)), bits);
    let swap = format!("%0 = llvm.cmpxchg %x, %old, %new seq_cst seq_cst : {held}, {bits}");
    let outcome = attempt.text(&[("x", address), ("old", expected[0]), ("new", new)], &swap).result();
    let (found, has_swapped) =
        (memory::field(attempt, outcome, 0, bits), memory::field(attempt, outcome, 1, Type::int(1)));
    attempt.op("scf.condition", &[attempt.compare_to("eq", has_swapped, 0), found, new], &[], &[]);
    let (again, carried) = at.block(repeat.regions()[1], &[bits; 2]);
    again.op("scf.yield", &carried[..1], &[], &[]);
    [0, 1].map(|n| at.cast(cast, repeat.results()[n], ty))
}
