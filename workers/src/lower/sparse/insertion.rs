//! `tensor.insert` on sparse tensors. Upstream can only append to a new tensor, in the order of its levels and once at
//! each place. So insertions into a new tensor go to a *log*, which is sorted where the tensor is read.
//!
//! ```mlir
//! %b = tensor.insert %x into %a[%i]; use %b
//!   =>  %b = tensor.insert %x into %a[%i, -1 - the entries of %a]; use the first entry at each place of %b, sorted
//! ```

use super::{
    build, find,
    format::{Format, is_sparse},
};
use crate::ir::mlir::{Block, Builder, Module, Op, Region, Type, Value};
use std::collections::{HashMap, HashSet};

type Use<'m> = (Op<'m>, usize);

/// Returns the insertions into other tensors.
pub fn prepare(module: &Module) -> Vec<Op<'_>> {
    for op in find(module, "bufferization.alloc_tensor") {
        // Its hint of a size may be 0, and upstream makes room by doubling.
        let groups = op.operand_groups();
        let empty = || Builder::before(op).value("tensor.empty", &groups[0], op.result().ty());
        op.replace(&[groups[1].first().copied().unwrap_or_else(empty)]);
    }
    let (all, insertions) = (module.op().walk(), find(module, "tensor.insert"));
    let logs = logs(&all);
    let feeds: HashSet<Use> = logs.keys().flat_map(|&log| sources(log)).collect();
    logs.iter().for_each(|(log, &ty)| log.set_type(log_type(ty)));
    for op in all {
        let at = || Builder::before(op);
        for (index, tensor) in op.operands().into_iter().enumerate() {
            match (logs.get(&tensor), feeds.contains(&(op, index))) {
                (None, true) => {
                    let sizes = [build::sizes(at(), tensor), vec![at().index(-1)]].concat();
                    op.set_operand(index, build::empty(at(), log_type(tensor.ty()), &sizes));
                }
                (Some(&ty), false) if op.is("sparse_tensor.load") => op.replace(&[replay(at(), tensor, ty)]),
                (Some(&ty), false) if !op.is("tensor.dim") => op.set_operand(index, replay(at(), tensor, ty)),
                _ => {}
            }
        }
    }
    let (logged, others): (Vec<Op>, Vec<Op>) =
        insertions.into_iter().partition(|op| logs.contains_key(&op.result()));
    for op in logged {
        let (at, operands) = (Builder::before(op), op.operands());
        let count = at.value("sparse_tensor.number_of_entries", &[operands[1]], Type::index());
        let place = [&operands[2..], &[at.binary("arith.subi", at.index(-1), count)]].concat();
        op.replace(&[build::insert(at, operands[0], operands[1], &place)]);
    }
    others
}

/// The tensors that nothing but `tensor.empty` and insertions lead to, with their types.
fn logs<'m>(all: &[Op<'m>]) -> HashMap<Value<'m>, Type> {
    let values = all.iter().flat_map(|op| {
        op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments).chain(op.results())
    });
    let (mut logs, mut pending, mut receivers) =
        (HashMap::new(), Vec::new(), HashMap::<Value, Vec<Value>>::new());
    for tensor in values.filter(|value| is_sparse(value.ty())) {
        let own = sources(tensor);
        own.iter().for_each(|&(op, index)| receivers.entry(op.operand(index)).or_default().push(tensor));
        if !own.is_empty() {
            logs.insert(tensor, tensor.ty());
        } else if !tensor.definition().is_some_and(|op| op.is("tensor.empty")) {
            pending.push(tensor);
        }
    }
    while let Some(other) = pending.pop() {
        pending.extend(
            receivers.remove(&other).into_iter().flatten().filter(|tensor| logs.remove(tensor).is_some()),
        );
    }
    logs
}

/// The operands from which an insertion, a loop or a condition makes this tensor.
fn sources(tensor: Value) -> Vec<Use> {
    let Some(op) = tensor.owner() else { return Vec::new() };
    let ends = op.regions().into_iter().filter_map(|region| region.entry()?.last());
    let (is_result, block) = (tensor.definition().is_some(), tensor.block());
    let senders = match op.name() {
        "tensor.insert" => return vec![(op, 1)],
        "scf.if" => Vec::from_iter(ends),
        "scf.while" if is_result || block != op.body() => Vec::from_iter(ends.take(1)),
        "scf.while" => Vec::from_iter(ends.skip(1).chain([op])),
        "scf.for" | "sparse_tensor.foreach" => Vec::from_iter(ends.chain([op])),
        _ => return Vec::new(),
    };
    // What is carried comes last in each list.
    let neighbours = if is_result { op.results() } else { block.map(Block::arguments).unwrap_or_default() };
    let from_end = neighbours.into_iter().skip_while(|&other| other != tensor).count();
    senders.into_iter().map(|sender| (sender, sender.operands().len() - from_end)).collect()
}

/// Its last coordinate counts down, so that sorting puts the latest insertion at each place first.
fn log_type(ty: Type) -> Type {
    let shape = [ty.shape(), vec![None]].concat();
    Format::unordered_list(shape.len()).tensor(Type::tensor(&shape, ty.element()))
}

/// The tensor of type `ty` that a log stands for.
fn replay<'m>(at: Builder<'m>, log: Value<'m>, ty: Type) -> Value<'m> {
    let rank = ty.shape().len();
    let convert = |list: Value<'m>, ty: Type| at.value("sparse_tensor.convert", &[list], ty);
    let sorted = convert(build::finish(at, log), Format::unordered_list(rank + 1).sorted().tensor(log.ty()));
    let list =
        build::empty(at, Format::unordered_list(rank).sorted().tensor(ty), &build::sizes(at, sorted)[..rank]);
    let first = [vec![list], vec![at.index(-1); rank]].concat();
    let last = build::each_entry(at, sorted, &first, |at, coordinates, number, carried| {
        let (place, list) = (&coordinates[..rank], carried[0]);
        let is_new = place.iter().zip(&carried[1..]).fold(at.int(Type::int(1), 0), |any, (&own, &before)| {
            at.binary("arith.ori", any, at.compare("ne", own, before))
        });
        [&[build::choose(at, is_new, |at| build::insert(at, number, list, place), list)], place].concat()
    });
    convert(build::finish(at, last[0]), ty)
}
