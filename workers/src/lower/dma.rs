//! A DMA transfer as a copy that is done when it has started. It takes elements in row-major order, from where its
//! indices point.
//!
//! ```mlir
//! memref.dma_start %from[%i, %j], %to[%k], %count, %tag[]  =>  scf.for %n ... { %to[%k + %n] = flat %from[%i, %j + %n] }
//! memref.dma_wait %tag[], %count                           =>
//! ```

use super::{
    control::nest_loops,
    elements::size,
    kernel::memory::{GLOBAL, PRIVATE, WORKGROUP},
};
use crate::{
    ir::mlir::{Builder, Module, Op, Value},
    job::Request,
    report::Result,
};

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    module.op().find("memref.dma_wait").into_iter().for_each(Op::erase);
    module.op().find("memref.dma_start").into_iter().try_for_each(copy)
}

fn copy(op: Op) -> Result<()> {
    let (at, operands) = (Builder::before(op), op.operands());
    let (from, rest) = split_place(&operands);
    let (to, rest) = split_place(rest);
    let (count, (_tag, strides)) = (rest[0], split_place(&rest[1..]));
    if from[0].ty().element() != to[0].ty().element() {
        return Err(op.error(format!("{} needs two memrefs of one type of element", op.described())));
    }
    let spaces = space(from[0]).zip(space(to[0])).filter(|(from, to)| from != to);
    if !strides.is_empty() && spaces.is_none() {
        let why =
            "has a stride for the memory space of the lower number, and neither memref is in a lower one";
        return Err(op.error(format!("{} {why}", op.described())));
    }
    let is_from_strided = spaces.is_some_and(|(from, to)| from < to);
    nest_loops(at, &[[at.index(0), count, at.index(1)]], Vec::new(), |inside, counters, _| {
        let distance = |is_strided| match *strides {
            [stride, run] if is_strided => {
                let start =
                    inside.binary("arith.muli", inside.binary("arith.divui", counters[0], run), stride);
                inside.binary("arith.addi", start, inside.binary("arith.remui", counters[0], run))
            }
            _ => counters[0],
        };
        let source = advanced(inside, from, distance(is_from_strided));
        let value = inside.value("memref.load", &source, from[0].ty().element());
        inside.op(
            "memref.store",
            &[vec![value], advanced(inside, to, distance(!is_from_strided))].concat(),
            &[],
            &[],
        );
        Vec::new()
    });
    op.erase();
    Ok(())
}

/// A *place* is a memref and its indices. Gives the first, and the operands after it.
fn split_place<'a, 'm>(operands: &'a [Value<'m>]) -> (&'a [Value<'m>], &'a [Value<'m>]) {
    operands.split_at(1 + operands[0].ty().shape().len())
}

/// The place that is `distance` elements further on.
fn advanced<'m>(at: Builder<'m>, place: &[Value<'m>], mut distance: Value<'m>) -> Vec<Value<'m>> {
    let mut place = place.to_vec();
    for axis in (0..place.len() - 1).rev() {
        let index = at.binary("arith.addi", place[axis + 1], distance);
        place[axis + 1] = index;
        if axis > 0 {
            let size = size(at, place[0], axis);
            (place[axis + 1], distance) =
                (at.binary("arith.remui", index, size), at.binary("arith.divui", index, size));
        }
    }
    place
}

/// The number of its memory space, which in a kernel has been replaced with a name.
fn space(memref: Value) -> Option<i64> {
    let Some(space) = memref.ty().memory_space() else { return Some(0) };
    match &space.to_string()[..] {
        GLOBAL => Some(1),
        WORKGROUP => Some(3),
        PRIVATE => Some(5),
        _ => space.as_int(),
    }
}
