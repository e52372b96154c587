//! Refuses what cannot be lowered, and leaves the rest with plain formats and structured control flow.

use super::{
    build,
    format::{Format, Kind, is_sparse},
    has_sparse_types,
};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    job::Request,
    lower::{all_types, tensor},
    report::Result,
};
use kiln_proto::Family;

pub fn check(module: &Module, request: &Request) -> Result<()> {
    for op in
        module.op().walk().into_iter().filter(|&op| op.dialect() == "sparse_tensor" || has_sparse_types(op))
    {
        let refuse = |why: &str| op.error(format!("{} {why}", op.described()));
        let family = request.target.family();
        if family != Family::Cpu {
            return Err(refuse(&format!(
                "works on sparse storage, which can be compiled for cpu, but not for {family}"
            )));
        }
        for ty in all_types(op).filter(|&ty| is_sparse(ty)) {
            if let Some(fault) = fault_of(ty) {
                return Err(
                    refuse(&format!("has a sparse tensor {fault}")).note(format!("the tensor is a `{ty}`"))
                );
            }
        }
        match op.name() {
            "sparse_tensor.new" | "sparse_tensor.out" => {
                return Err(refuse("needs a library that reads and writes files, and kiln's code has none")
                    .note("pass the tensor as an argument or a result, or use `sparse_tensor.assemble`"));
            }
            "func.func" if op.body().is_none() => {
                return Err(refuse("takes or returns a sparse tensor, so this module must define it"));
            }
            "func.call_indirect" => return Err(refuse("cannot pass a sparse tensor")),
            _ => {}
        }
    }
    Ok(())
}

fn fault_of(ty: Type) -> Option<&'static str> {
    const MAP: &str = "whose levels are not each a dimension, or `d floordiv N` with `d mod N`";
    let Some(format) = Format::of(ty) else { return Some(MAP) };
    let (shape, number) = (ty.shape(), ty.element().element());
    for (dimension, size) in shape.iter().enumerate() {
        let levels = format.levels.iter().filter(|level| level.dimension == dimension);
        let mut parts = Vec::from_iter(levels.map(|level| (level.modulus, level.divisor)));
        parts.sort_unstable();
        match parts[..] {
            [(0, 1)] => {}
            [(0, block), (modulus, 1)] if block == modulus => {
                if size.is_some_and(|size| size % i64::from(block) != 0) {
                    return Some("whose size is not a multiple of its blocks'");
                }
            }
            _ => return Some(MAP),
        }
    }
    let is_unreadable = format.levels.windows(2).any(|pair| match pair[1].kind {
        Kind::Singleton => pair[0].is_unique && pair[0].kind != Kind::Singleton,
        _ => !pair[0].is_unique,
    });
    let last = format.levels.last()?;
    let last_size = if last.modulus == 0 { shape[last.dimension] } else { Some(last.modulus.into()) };
    if is_unreadable {
        Some("with a `nonunique` level and no `singleton` after it, or the other way round")
    } else if format.has(Kind::Batch) && (format.has(Kind::Loose) || format.structure().is_some()) {
        Some("with a `batch` level above a `loose_compressed` or `structured` one")
    } else if format.structure().is_some_and(|(_, of)| last_size != Some(of.into())) {
        Some("whose `structured[N, M]` level does not have the size M")
    } else if ty.element().is_vector() || number.bits(64).is_none() || number != number.signless() {
        Some("whose elements are not signless integers, floats or complex numbers")
    } else {
        None
    }
}

pub fn simplify(module: &mut Module) -> Result<()> {
    if branching_owner(module).is_some() {
        module.run("lift-cf-to-scf")?;
    }
    if let Some(op) = branching_owner(module) {
        return Err(
            op.error(format!("{} has sparse tensors among branches that do not nest", op.described()))
        );
    }
    for op in module.op().walk().into_iter().rev().filter(|&op| has_sparse_types(op)) {
        let at = Builder::before(op);
        match op.name() {
            "scf.index_switch" => tensor::switch_to_conditions(op),
            "scf.execute_region" => op.replace(&at.inline(op.blocks()[0], &[]).operands()),
            "arith.select" if !op.operand(0).ty().is_tensor() => {
                op.replace(&[build::choose(at, op.operand(0), |_| op.operand(1), op.operand(2))]);
            }
            "sparse_tensor.slice.offset" => op.replace(&[slice_number(op, 0)?]),
            "sparse_tensor.slice.stride" => op.replace(&[slice_number(op, 2)?]),
            "func.func" => ["arg_attrs", "res_attrs"].into_iter().for_each(|name| op.remove_attr(name)),
            _ => {}
        }
    }
    module.op().walk().into_iter().for_each(use_plain_formats);
    Ok(())
}

/// An op with several blocks in which sparse tensors are made or used.
fn branching_owner(module: &Module) -> Option<Op<'_>> {
    let branches = |op: &Op| op.regions().iter().any(|region| region.blocks().len() > 1);
    module.op().walk().into_iter().filter(branches).find(|op| op.walk().into_iter().any(has_sparse_types))
}

/// The offset (0) or stride (2) of a slice. A slice is a copy, which does not keep them.
fn slice_number(op: Op, which: usize) -> Result<Value> {
    let (at, dimension) = (Builder::before(op), op.int("dim").unwrap_or(0) as usize);
    if let Some(slice) = op.operand(0).definition().filter(|op| op.is("tensor.extract_slice")) {
        return Ok(build::slice_numbers(slice)[which][dimension]);
    }
    let ty = op.operand(0).ty().to_string();
    let stated = ty.split("<slice(").nth(dimension + 1).and_then(|rest| rest.split([',', ')']).nth(which));
    let number = stated.and_then(|number| number.trim().parse().ok()).ok_or_else(|| {
        op.error(format!(
            "{} needs a number in the slice's type, or to see its `tensor.extract_slice`",
            op.described()
        ))
    })?;
    Ok(at.index(number))
}

/// Upstream's slices are views that only some formats can have, and it takes a stored zero for the explicit value.
fn use_plain_formats(op: Op) {
    let plain = |ty: Type| Format::of(ty).map_or(ty, |format| format.tensor(ty));
    let arguments = op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments);
    arguments.chain(op.results()).for_each(|value| value.set_type(plain(value.ty())));
    if op.is("func.func") {
        let [arguments, results] =
            <[_; 2]>::from(op.signature()).map(|all| Vec::from_iter(all.into_iter().map(plain)));
        op.set_attr("function_type", Attr::of_type(Type::function(&arguments, &results)));
    }
}
