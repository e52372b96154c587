//! The ops on sparse tensors other than `linalg.generic` and insertions. Each is left to upstream in a form that it
//! gets right, is written as a loop over entries, or works on dense copies.

use super::{
    bridge, build,
    convert::{self, convert},
    format::{Format, dense, is_sparse},
    has_sparse_types, levels, shapes, storage,
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::tensor,
    report::Result,
};

/// `insertions` are those that may meet entries which the tensor has already.
pub fn prepare<'m>(module: &'m Module, insertions: &[Op<'m>]) -> Result<()> {
    for op in
        module.op().walk().into_iter().filter(|&op| op.dialect() == "sparse_tensor" || has_sparse_types(op))
    {
        let at = Builder::before(op);
        match op.name() {
            "sparse_tensor.convert" => op.replace(&[convert(at, op.operand(0), op.result().ty())]),
            "tensor.cast" if op.types().all(Type::is_ranked) => {
                op.replace(&[cast(at, op.operand(0), op.result().ty())])
            }
            "tensor.empty" | "ub.poison" => op.replace(&[empty(op)]),
            "arith.constant" => constant(op),
            "tensor.rank" => op.replace(&[at.index(op.operand(0).ty().shape().len() as i64)]),
            "tensor.dim" | "sparse_tensor.lvl" => choose_size(op),
            "tensor.extract" => op.replace(&[search(op)]),
            "tensor.extract_slice" if shapes::is_plain_slice(op) => op.replace(&[shapes::slice(op)]),
            "tensor.concat" | "sparse_tensor.concatenate" => shapes::concatenate(op),
            "tensor.expand_shape" | "tensor.collapse_shape" | "tensor.reshape" => shapes::reshape(op),
            "sparse_tensor.assemble" => {
                build::retype(op.result(), op.result().ty(), |at| storage::adopt(at, op.result()));
            }
            "sparse_tensor.disassemble" => {
                (1..op.operands().len()).for_each(|index| bridge::write_to_copy(op, index))
            }
            "sparse_tensor.foreach" if levels::misread(op.operand(0).ty()).is_some() => {
                op.replace(&build::each_entry(
                    at,
                    op.operand(0),
                    &op.operands()[1..],
                    |at, place, number, carried| {
                        at.inline(op.blocks()[0], &[place, &[number], carried].concat()).operands()
                    },
                ));
            }
            "sparse_tensor.crd_translate" => translate(op),
            // Its body may update the tensor in place.
            "sparse_tensor.foreach" if !is_sparse(op.operand(0).ty()) && !is_constant(op.operand(0)) => {
                op.set_operand(0, tensor::copy(at, op.operand(0)));
            }
            "tensor.insert" if insertions.contains(&op) => insert_densely(op)?,
            "linalg.generic" | "tensor.insert" | "bufferization.dealloc_tensor" => {}
            "scf.for" | "scf.while" | "scf.if" | "scf.yield" | "scf.condition" => {}
            _ if matches!(op.dialect(), "sparse_tensor" | "func") => {}
            _ if matches!(op.dialect(), "tensor" | "linalg" | "tosa" | "vector" | "bufferization") => {
                convert::work_densely(op);
            }
            _ => return Err(op.error(format!("{} cannot take or give a sparse tensor", op.described()))),
        }
    }
    Ok(())
}

fn insert_densely(op: Op) -> Result<()> {
    if op.ancestors().any(|outer| outer.is("func.func") && !outer.find("sparse_tensor.compress").is_empty()) {
        return Err(
            op.error("`tensor.insert` needs a new tensor in a function that has `sparse_tensor.compress`")
        );
    }
    convert::warn_of_dense(op, "the tensor is not a new one");
    convert::densify(op);
    Ok(())
}

fn is_constant(value: Value) -> bool {
    value.definition().is_some_and(|op| op.is("arith.constant"))
}

/// Unlike a conversion, it may fix sizes.
fn cast<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type) -> Value<'m> {
    let reshaped = Format::of(tensor.ty()).map_or(dense(ty), |format| format.tensor(ty));
    convert(at, at.cast("tensor.cast", tensor, reshaped), ty)
}

fn empty(op: Op) -> Value {
    let (at, ty, mut open) = (Builder::before(op), op.result().ty(), op.operands().into_iter());
    let size =
        |size: Option<i64>| size.map(|size| at.index(size)).or_else(|| open.next()).unwrap_or(at.index(0));
    let sizes = Vec::from_iter(ty.shape().into_iter().map(size));
    let format = Format::of(ty).expect("it is sparse");
    match format.structure() {
        // Each group has its entries, even if they are zeros.
        Some(_) => convert(at, convert::zeros(at, dense(ty), &sizes), ty),
        None if levels::is_misread(&format) => {
            convert(at, build::empty(at, format.compressed().tensor(ty), &sizes), ty)
        }
        None => convert(at, build::empty(at, format.without_batches().tensor(ty), &sizes), ty),
    }
}

fn constant(op: Op) {
    let (value, ty) =
        (op.attr("value").map(|value| value.to_string()).unwrap_or_default(), dense(op.result().ty()));
    let numbers = value.rsplit_once(" : tensor<").map_or("", |(numbers, _)| numbers);
    op.set_attr("value", Attr::parse(&format!("{numbers} : {ty}")));
    convert::make_as(op.result(), ty);
}

/// Upstream needs to know the dimension or level.
fn choose_size(op: Op) {
    let (at, tensor, axis) = (Builder::before(op), op.operand(0), op.operand(1));
    let levels =
        Format::of(tensor.ty()).filter(|_| op.is("sparse_tensor.lvl")).map(|format| format.levels.len());
    if axis.constant().is_none() {
        let size =
            (0..levels.unwrap_or(tensor.ty().shape().len()) as i64).fold(at.index(0), |other, number| {
                let size = at.value(op.name(), &[tensor, at.index(number)], Type::index());
                at.select(at.compare_to("eq", axis, number), size, other)
            });
        op.replace(&[size]);
    }
}

fn translate(op: Op) {
    let format = op.attr("encoder").and_then(|encoding| Format::parse(&encoding.to_string()));
    if let Some(format) =
        format.filter(|format| levels::is_misread(format) && format.rank() == op.results().len())
    {
        op.replace(&levels::place(Builder::before(op), &format, &op.operands()));
    }
}

/// A `tensor.extract` looks at each entry.
fn search(op: Op) -> Value {
    let (at, wanted) = (Builder::before(op), &op.operands()[1..]);
    build::each_entry(
        at,
        op.operand(0),
        &[build::zero(at, op.result().ty())],
        |at, coordinates, number, found| {
            let pairs = coordinates.iter().zip(wanted);
            vec![pairs.fold(number, |number, (&own, &wanted)| {
                at.select(at.compare("eq", own, wanted), number, found[0])
            })]
        },
    )[0]
}
