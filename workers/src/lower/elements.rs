//! Writes ops on tensors that say what each element is. Bufferization and programs both take these.

use crate::{
    ir::mlir::{Attr, Builder, Module, Type, Value},
    job::Request,
    report::Result,
};

/// The size of a ranked tensor or memref on an axis.
pub fn size<'m>(at: Builder<'m>, shaped: Value<'m>, axis: usize) -> Value<'m> {
    let name = if shaped.ty().is_tensor() { "tensor.dim" } else { "memref.dim" };
    match shaped.ty().shape()[axis] {
        Some(known) => at.index(known),
        None => at.value(name, &[shaped, at.index(axis as i64)], Type::index()),
    }
}

pub fn element<'m>(at: Builder<'m>, tensor: Value<'m>, indices: &[Value<'m>]) -> Value<'m> {
    at.value("tensor.extract", &[&[tensor], indices].concat(), tensor.ty().element())
}

/// A `tensor.empty`. `size` is asked for each axis that `ty` leaves open.
pub fn empty<'m>(at: Builder<'m>, ty: Type, size: impl Fn(usize) -> Value<'m>) -> Value<'m> {
    let open = ty.shape().into_iter().enumerate().filter(|(_, known)| known.is_none());
    at.value("tensor.empty", &Vec::from_iter(open.map(|(axis, _)| size(axis))), ty)
}

/// `tensor`, with what `each` gives for the indices of each element in its place.
pub fn fill<'m>(
    at: Builder<'m>,
    tensor: Value<'m>,
    each: impl FnOnce(Builder<'m>, &[Value<'m>]) -> Value<'m>,
) -> Value<'m> {
    let rank = tensor.ty().shape().len();
    let axes = Vec::from_iter((0..rank).map(|axis| format!("d{axis}"))).join(", ");
    let iterators = vec!["#linalg.iterator_type<parallel>"; rank].join(", ");
    let attrs = [
        ("indexing_maps", Attr::parse(&format!("[affine_map<({axes}) -> ({axes})>]"))),
        ("iterator_types", Attr::parse(&format!("[{iterators}]"))),
        ("operandSegmentSizes", Attr::segments(&[0, 1])),
    ];
    let generic = at.with_regions("linalg.generic", &[tensor], &[tensor.ty()], &attrs, 1);
    let (inside, _) = at.block(generic.regions()[0], &[tensor.ty().element()]);
    let index =
        |axis| inside.op("linalg.index", &[], &[Type::index()], &[("dim", Attr::int(Type::int(64), axis))]);
    let indices = Vec::from_iter((0..rank as i64).map(|axis| index(axis).result()));
    inside.op("linalg.yield", &[each(inside, &indices)], &[], &[]);
    generic.result()
}

/// Bufferization does not know poison, whose sizes are as undefined as its elements.
///
/// ```mlir
/// ub.poison : tensor<?x4xf32>  =>  tensor.empty(0) : tensor<?x4xf32>
/// ```
pub fn lower_poison(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().find("ub.poison") {
        let (at, ty) = (Builder::before(op), op.result().ty());
        if ty.is_tensor() && ty.is_ranked() {
            op.replace(&[empty(at, ty, |_| at.index(0))]);
        }
    }
    Ok(())
}
