//! Vector ops down to rank 1.
//!
//! A *row* is a vector's last axis. What touches memory or combines lanes is taken apart into rows here.
//! Upstream's patterns are left the ops that only move lanes.

mod access;
mod bitcast;
mod mask;
mod reduce;
mod transfer;

pub use access::is_packed;
pub use mask::unmask;
pub use reduce::{allow_fusing, keep_fused};
pub use transfer::dimensions;

use super::positions;
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    job::Request,
    report::{Failure, Result},
};
use kiln_proto::{DYNAMIC, Family};

pub fn lower(module: &mut Module, request: &Request) -> Result<()> {
    let (family, index_bits) = (request.target.family(), request.settings.index_bits);
    for cast in module.op().find("vector.type_cast") {
        access::bypass_cast(cast, family)?;
    }
    for op in module.op().walk() {
        match op.name().strip_prefix("vector.").unwrap_or_default() {
            "transfer_read" | "transfer_write" => transfer::lower(op)?,
            "load" | "store" | "maskedload" | "maskedstore" | "gather" | "scatter" | "expandload"
            | "compressstore" => access::lower(op)?,
            "reduction" | "multi_reduction" | "contract" | "outerproduct" => reduce::lower(op, None)?,
            "bitcast" if family != Family::Spirv => bitcast::lower(op, index_bits)?,
            "deinterleave" if op.result().ty().element() == Type::index() => on_integers(op, index_bits),
            "extract" | "insert" => settle_poison(op, "static_position"),
            "shuffle" if shape(op.result().ty()).len() > 1 => settle_poison(op, "mask"),
            _ => {}
        }
    }
    if !module.op().find("vector.print").is_empty() {
        module.run("convert-vector-to-scf")?;
    }
    module.simplify_vectors(index_bits);
    let mut changed = false;
    for op in module.op().walk() {
        if (op.is("vector.extract") || op.is("vector.insert")) && family != Family::Spirv {
            changed |= op.ints("static_position").contains(&DYNAMIC);
            choose_row(op);
        } else if op.is("vector.print") && op.types().eq([Type::index()]) && index_bits == 32 {
            // Upstream would pass it to a function that takes 64 bits.
            op.set_operand(0, Builder::before(op).value("arith.index_castui", &op.operands(), Type::int(64)));
        }
    }
    if changed {
        module.simplify_vectors(index_bits);
    }
    Ok(())
}

fn shape(ty: Type) -> Vec<i64> {
    ty.static_shape().unwrap_or_default()
}

/// The vector type with these axes of `ty`, scalable where they are.
fn with_axes(ty: Type, axes: impl IntoIterator<Item = usize>) -> Type {
    let spelt = ty.to_string();
    let sizes: Vec<&str> = spelt.trim_start_matches("vector<").split('x').collect();
    let sizes: String = axes.into_iter().map(|axis| format!("{}x", sizes[axis])).collect();
    Type::parse(&format!("vector<{sizes}{}>", ty.element()))
}

fn row_type(ty: Type) -> Type {
    with_axes(ty, shape(ty).len().checked_sub(1))
}

/// Whether the number of its rows is known only at run time.
fn has_scalable_rows(ty: Type) -> bool {
    ty.is_scalable() && with_axes(ty, 0..shape(ty).len() - 1).is_scalable()
}

fn refuse_scalable(op: Op) -> Failure {
    op.error(format!("{} cannot be lowered: it would be unrolled along a scalable axis", op.described()))
}

pub fn extract<'m>(at: Builder<'m>, vector: Value<'m>, position: &[i64], ty: Type) -> Value<'m> {
    at.op("vector.extract", &[vector], &[ty], &[("static_position", Attr::ints(position))]).result()
}

fn row<'m>(at: Builder<'m>, vector: Value<'m>, position: &[i64]) -> Value<'m> {
    if position.is_empty() { vector } else { extract(at, vector, position, row_type(vector.ty())) }
}

fn row_positions(ty: Type) -> Vec<Vec<i64>> {
    positions(shape(ty).split_last().map_or(&[], |(_, outer)| outer))
}

/// The vector that has these parts at these positions.
pub fn assemble<'m>(at: Builder<'m>, ty: Type, parts: Vec<(Vec<i64>, Value<'m>)>) -> Value<'m> {
    parts.into_iter().fold(at.poison(ty), |whole, (position, part)| {
        if part.ty() == ty {
            return part;
        }
        at.op("vector.insert", &[part, whole], &[ty], &[("static_position", Attr::ints(&position))]).result()
    })
}

/// `vector`, whose axes are called `from`, with them in the order `to`.
fn transpose<'m>(at: Builder<'m>, vector: Value<'m>, from: &[usize], to: &[usize]) -> Value<'m> {
    if from == to {
        return vector;
    }
    let order: Vec<usize> = to.iter().filter_map(|axis| from.iter().position(|own| own == axis)).collect();
    let permutation = Attr::ints(&order.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
    at.op("vector.transpose", &[vector], &[with_axes(vector.ty(), order)], &[("permutation", permutation)])
        .result()
}

/// Makes an op that only moves lanes of `index` move integers, where upstream forgets to convert the type.
fn on_integers(op: Op, index_bits: u32) {
    let (at, source, ty) = (Builder::before(op), op.operand(0), op.result().ty());
    let integers = |ty: Type| ty.with_element(Type::int(index_bits));
    let given = at.value("arith.index_cast", &[source], integers(source.ty()));
    let moved = at.op(op.name(), &[given], &vec![integers(ty); op.results().len()], &[]).results();
    op.replace(&moved.into_iter().map(|part| at.value("arith.index_cast", &[part], ty)).collect::<Vec<_>>());
}

/// The index -1 gives poison, so any row will do. Upstream would ask LLVM for row -1.
fn settle_poison(op: Op, name: &str) {
    let indices: Vec<i64> =
        op.ints(name).into_iter().map(|index| if index == -1 { 0 } else { index }).collect();
    op.set_attr(name, Attr::ints(&indices));
}

/// LLVM holds the outer axes of a vector as an array, whose index must be a constant.
///
/// ```mlir
/// vector.extract %v[%i, %j]  =>  select(%i == 1, vector.extract %v[1, %j], vector.extract %v[0, %j])
/// ```
fn choose_row(op: Op) {
    let (mut operands, fixed) = (op.operands(), 1 + usize::from(op.is("vector.insert")));
    let shape = operands[fixed - 1].ty().static_shape().unwrap_or_default();
    let mut position = op.attr("static_position").and_then(Attr::as_ints).unwrap_or_default();
    let Some(axis) =
        position.iter().position(|&index| index == DYNAMIC).filter(|axis| axis + 1 < shape.len())
    else {
        return;
    };
    let (at, ty, index) = (Builder::before(op), op.result().ty(), operands.remove(fixed));
    let (mut chosen, mut rows) = (None, Vec::new());
    for row in 0..shape[axis] {
        position[axis] = row;
        let one = at.op(op.name(), &operands, &[ty], &[("static_position", Attr::ints(&position))]);
        let is_row = || {
            at.text(&[("i", index), ("row", at.index(row))], "%0 = arith.cmpi eq, %i, %row : index").result()
        };
        chosen = Some(chosen.map_or(one.result(), |earlier| {
            at.value("arith.select", &[is_row(), one.result(), earlier], ty)
        }));
        rows.push(one);
    }
    op.replace(chosen.as_slice());
    rows.into_iter().for_each(choose_row);
}
