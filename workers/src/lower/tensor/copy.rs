//! Copies of buffers.

use crate::{
    ir::mlir::{Builder, Type, Value},
    lower::view::Strided,
};

/// Whether a memref of the plain layout can be cast to `ty`.
fn takes_plain_layout(ty: Type) -> bool {
    let numbers =
        |ty: Type| ty.layout().into_iter().flat_map(|(offset, strides)| [offset].into_iter().chain(strides));
    numbers(ty).zip(numbers(ty.with_shape(&ty.shape()))).all(|(own, plain)| own.is_none() || own == plain)
}

/// The sizes of a ranked memref.
fn sizes<'m>(at: Builder<'m>, memref: Value<'m>) -> Vec<Value<'m>> {
    let ask = |axis| at.value("memref.dim", &[memref, at.index(axis)], Type::index());
    (0..)
        .zip(memref.ty().shape())
        .map(|(axis, size)| size.map_or_else(|| ask(axis), |n| at.index(n)))
        .collect()
}

/// A new buffer, and a view of it that has the type `ty`, of a strided layout.
pub fn allocate<'m>(at: Builder<'m>, ty: Type, sizes: Vec<Value<'m>>) -> Option<(Value<'m>, Value<'m>)> {
    let (offset, strides) = ty.layout()?;
    if takes_plain_layout(ty) {
        let dynamic = sizes.iter().zip(ty.shape()).filter(|(_, known)| known.is_none());
        let dynamic: Vec<Value> = dynamic.map(|(&size, _)| size).collect();
        let buffer = at.allocate("memref.alloc", ty.with_shape(&ty.shape()), &dynamic);
        return Some((buffer, at.cast("memref.cast", buffer, ty)));
    }
    // What the type fixes leaves gaps. The rest is chosen from the sizes alone, so static ones need no heap.
    let reach = |sign: i64| {
        let axes = sizes.iter().zip(&strides).filter(|(_, stride)| stride.map(i64::signum) == Some(sign));
        axes.fold(at.index(0), |sum, (&size, stride)| {
            let steps = at.by("arith.subi", at.by("arith.maxsi", size, 1), 1);
            at.binary("arith.addi", sum, at.by("arith.muli", steps, stride.map_or(0, i64::saturating_abs)))
        })
    };
    let below = reach(-1);
    let mut span = at.by("arith.addi", at.binary("arith.addi", below, reach(1)), 1);
    let mut choose = |(&size, stride): (&Value<'m>, &Option<i64>)| match *stride {
        Some(stride) => at.index(stride),
        None => {
            let wider = at.binary("arith.muli", span, size);
            std::mem::replace(&mut span, wider)
        }
    };
    let mut strides: Vec<Value> = sizes.iter().zip(&strides).rev().map(&mut choose).collect();
    strides.reverse();
    let offset = offset.map_or(below, |offset| at.index(offset));
    let length = at.binary("arith.addi", offset, span);
    let buffer = at.allocate("memref.alloc", ty.with_shape(&[None]), &[length]);
    Some((buffer, Strided { offset, sizes, strides }.view(at, buffer, ty)?))
}

/// A new buffer of the plain layout, with the elements of a ranked memref.
pub fn plain_copy<'m>(at: Builder<'m>, source: Value<'m>) -> Value<'m> {
    let plain = source.ty().with_shape(&source.ty().shape());
    let (new, _) = allocate(at, plain, sizes(at, source)).expect("the plain layout is strided");
    at.op("memref.copy", &[source, new], &[], &[]);
    new
}

/// A new buffer with the type and the elements of `source`.
pub fn copy<'m>(at: Builder<'m>, source: Value<'m>) -> Value<'m> {
    let ty = source.ty();
    let Some((_, new)) = ty.is_memref().then(|| allocate(at, ty, sizes(at, source))).flatten() else {
        return at.value("bufferization.clone", &[source], ty);
    };
    at.op("memref.copy", &[source, new], &[], &[]);
    new
}
