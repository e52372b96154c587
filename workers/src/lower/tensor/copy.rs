//! Copies of buffers.

use crate::{
    ir::mlir::{Builder, Type, Value},
    lower::{mixed, view::Strided},
};
use kiln_proto::DYNAMIC;

/// Whether a memref of the plain layout can be cast to `ty`.
fn takes_plain_layout(ty: Type) -> bool {
    let numbers =
        |ty: Type| ty.layout().into_iter().flat_map(|(offset, strides)| [offset].into_iter().chain(strides));
    numbers(ty).zip(numbers(ty.with_shape(&ty.shape()))).all(|(own, plain)| own.is_none() || own == plain)
}

/// A new buffer, and the view of it that has the type that was asked for.
#[derive(Clone, Copy)]
pub struct Allocation<'m> {
    pub buffer: Value<'m>,
    pub view: Value<'m>,
}

impl<'m> Allocation<'m> {
    /// `None` if the layout is not strided. Where the sizes are constants, so is that of the buffer.
    pub fn new(at: Builder<'m>, ty: Type, dynamic_sizes: &[Value<'m>]) -> Option<Allocation<'m>> {
        let (fixed_offset, fixed_strides) = ty.layout()?;
        if takes_plain_layout(ty) {
            let buffer = at.allocate("memref.alloc", ty.with_shape(&ty.shape()), dynamic_sizes);
            return Some(Allocation { buffer, view: at.cast("memref.cast", buffer, ty) });
        }
        let shape = Vec::from_iter(ty.shape().into_iter().map(|size| size.unwrap_or(DYNAMIC)));
        let sizes = mixed(at, &shape, dynamic_sizes);
        let distances = choose_distances(at, &sizes, &fixed_strides);
        // How far the view reaches before its first element, and after it.
        let (mut before, mut after, mut strides) = (at.index(0), at.index(0), Vec::new());
        for ((&size, distance), fixed) in sizes.iter().zip(distances).zip(fixed_strides) {
            let side = if fixed.is_some_and(i64::is_negative) { &mut before } else { &mut after };
            *side = add_axis(at, *side, size, distance);
            strides.push(fixed.map_or(distance, |stride| at.index(stride)));
        }
        let offset = fixed_offset.map_or(before, |offset| at.index(offset));
        let length = at.by("arith.addi", at.binary("arith.addi", offset, after), 1);
        let buffer = at.allocate("memref.alloc", ty.with_shape(&[None]), &[length]);
        Some(Allocation { buffer, view: Strided { offset, sizes, strides }.view(at, buffer, ty)? })
    }
}

/// `extent`, and the way from the first to the last of `size` elements that lie `distance` apart.
fn add_axis<'m>(at: Builder<'m>, extent: Value<'m>, size: Value<'m>, distance: Value<'m>) -> Value<'m> {
    let steps = at.by("arith.subi", at.by("arith.maxsi", size, 1), 1);
    at.binary("arith.addi", extent, at.binary("arith.muli", steps, distance))
}

/// Each axis's stride without its sign. One that is not fixed steps just over the axes inside it. That keeps elements
/// apart if the fixed ones do so too, as in any slice of a tensor. Otherwise it steps over all the fixed ones.
fn choose_distances<'m>(at: Builder<'m>, sizes: &[Value<'m>], fixed: &[Option<i64>]) -> Vec<Value<'m>> {
    let fixed = Vec::from_iter(fixed.iter().map(|stride| Some(at.index(stride.as_ref()?.saturating_abs()))));
    let lay_out_over = |mut extent: Value<'m>| {
        let (mut distances, mut are_apart) = (Vec::new(), at.int(Type::int(1), 1));
        for (&size, fixed) in sizes.iter().zip(&fixed).rev() {
            let distance = fixed.unwrap_or(extent);
            are_apart = at.binary("arith.andi", are_apart, at.compare("sge", distance, extent));
            extent = add_axis(at, extent, size, distance);
            distances.insert(0, distance);
        }
        (distances, are_apart)
    };
    let fixed_axes = sizes.iter().zip(&fixed).filter_map(|(&size, &distance)| Some((size, distance?)));
    let all_fixed =
        fixed_axes.fold(at.index(1), |extent, (size, distance)| add_axis(at, extent, size, distance));
    let (_, are_apart) = lay_out_over(at.index(1));
    lay_out_over(at.select(are_apart, at.index(1), all_fixed)).0
}

fn dynamic_sizes<'m>(at: Builder<'m>, memref: Value<'m>) -> Vec<Value<'m>> {
    let dynamic = (0..).zip(memref.ty().shape()).filter(|(_, size)| size.is_none());
    dynamic.map(|(axis, _)| at.value("memref.dim", &[memref, at.index(axis)], Type::index())).collect()
}

/// A new buffer of the plain layout, with the elements of a ranked memref.
pub fn plain_copy<'m>(at: Builder<'m>, source: Value<'m>) -> Value<'m> {
    let plain = source.ty().with_shape(&source.ty().shape());
    let new = at.allocate("memref.alloc", plain, &dynamic_sizes(at, source));
    at.op("memref.copy", &[source, new], &[], &[]);
    new
}

/// A new buffer with the type and the elements of `source`.
pub fn copy<'m>(at: Builder<'m>, source: Value<'m>) -> Value<'m> {
    let ty = source.ty();
    let Some(new) = ty.is_memref().then(|| Allocation::new(at, ty, &dynamic_sizes(at, source))).flatten()
    else {
        return at.value("bufferization.clone", &[source], ty);
    };
    at.op("memref.copy", &[source, new.view], &[], &[]);
    new.view
}
