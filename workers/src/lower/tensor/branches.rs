//! Brings branches into the form that bufferization can take.

use super::values::{copy, is_update_of};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    lower::has_tensors,
};
use std::collections::{HashMap, HashSet};

/// Afterwards only a `cf.br` passes tensors, and only where ways join.
pub fn simplify(module: &Module) {
    // A copy or a release may have to happen on one edge only.
    let chooses = |op: &Op| op.name().ends_with(".cond_br") || op.name().ends_with(".switch");
    module.op().walk().into_iter().filter(chooses).for_each(Op::split_edges);
    module.op().find("scf.execute_region").into_iter().filter(|&op| has_tensors(op)).for_each(join_exits);
    let branches = regions_with_branches(module).into_iter().flatten().filter_map(Block::last);
    Vec::from_iter(branches.filter(|&op| op.is("cf.br") && has_tensors(op)))
        .into_iter()
        .for_each(pass_directly);
}

/// The reachable blocks of each region that has several.
fn regions_with_branches(module: &Module) -> Vec<Vec<Block<'_>>> {
    let regions = module.op().walk().into_iter().flat_map(Op::regions);
    regions.filter(|region| region.blocks().len() > 1).filter_map(Region::entry).map(reachable).collect()
}

/// Breadth first, so that a block comes after all that dominate it.
fn reachable(entry: Block) -> Vec<Block> {
    let (mut blocks, mut seen, mut next) = (vec![entry], HashSet::from([entry]), 0);
    while let Some(&block) = blocks.get(next) {
        blocks.extend(block.last().into_iter().flat_map(Op::successors).filter(|&block| seen.insert(block)));
        next += 1;
    }
    blocks
}

/// Tells the analysis what it misses between blocks, through casts that change nothing (see `sys/shim/definitions.cpp`).
/// It comes last, since other rewrites do not see through those.
pub fn show_conflicts(module: &Module) {
    let regions = regions_with_branches(module);
    regions.iter().flatten().copied().for_each(define_arguments);
    regions.iter().for_each(|blocks| read_before_going_back(blocks));
}

/// The analysis thinks that only a block's own ops can overwrite its arguments. So each becomes an op's result.
fn define_arguments(block: Block) {
    let at = Builder::before(block.first().expect("a block has a terminator"));
    for argument in block.arguments().into_iter().filter(|argument| argument.ty().is_tensor()) {
        let (uses, defined) = (argument.uses(), at.value("tensor.bitcast", &[argument], argument.ty()));
        uses.into_iter().for_each(|(user, index)| user.set_operand(index, defined));
    }
}

/// The analysis does not know that an op runs again if the cycle is in a region further out. So a tensor that is still
/// needed is read at each branch to an earlier block.
fn read_before_going_back(blocks: &[Block]) {
    let order: HashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
    let (mut needed_at_start, mut pending, mut nests_tensors) = (HashSet::new(), Vec::new(), false);
    for &block in blocks {
        let ops = Vec::from_iter(block.ops().into_iter().flat_map(Op::walk));
        let inner: HashSet<Block> = ops.iter().flat_map(|op| op.regions()).flat_map(Region::blocks).collect();
        for op in ops {
            nests_tensors |= op.block() != Some(block) && has_tensors(op);
            let is_read_from_outside = |&(index, tensor): &(usize, Value)| {
                tensor.block().is_some_and(|home| home != block && !inner.contains(&home))
                    && op.reads_tensor(index)
            };
            let read = op.operands().into_iter().enumerate().filter(is_read_from_outside);
            pending.extend(read.map(|(_, tensor)| (tensor, block)));
        }
    }
    if !nests_tensors {
        return;
    }
    while let Some((tensor, block)) = pending.pop() {
        if tensor.block() == Some(block) || !needed_at_start.insert((tensor, block)) {
            continue;
        }
        for source in block.predecessors().into_iter().filter(|source| order.contains_key(source)) {
            if order[&source] >= order[&block] {
                let at = Builder::before(source.last().expect("it branches"));
                at.op("tensor.bitcast", &[tensor], &[tensor.ty()], &[("kiln.reads", Attr::unit())]);
            }
            pending.push((tensor, source));
        }
    }
}

/// Upstream takes only a region with one `scf.yield`.
fn join_exits(op: Op) {
    let exits: Vec<Op> = op.children().into_iter().filter(|op| op.is("scf.yield")).collect();
    if exits.len() > 1 {
        let (at, results) = Builder::before(op).block(op.regions()[0], &op.types().collect::<Vec<_>>());
        let joined = at.op("scf.yield", &results, &[], &[]).block().expect("it was just made");
        for exit in exits {
            Builder::before(exit).jump(joined, &exit.operands());
            exit.erase();
        }
    }
}

/// A block with one way in can use what is passed to it as it is.
fn pass_directly(branch: Op) {
    let target = branch.successors()[0];
    if target.predecessors().len() == 1 {
        target
            .arguments()
            .into_iter()
            .zip(branch.operands())
            .for_each(|(argument, passed)| argument.replace(passed));
        target.erase_arguments(0..branch.operands().len());
        Builder::before(branch).jump(target, &[]);
        branch.erase();
    }
}

/// Upstream infers the type of a block's argument from what branches pass to it. In a cycle that fails or
/// never ends, unless each passes a new buffer, or the argument itself after updates in place. A loop round
/// the blocks that carries tensors is a cycle too, for tensors from inside it.
pub fn copy_into_cycle(branch: Op) {
    let target = branch.successors()[0];
    let carries_tensors =
        |outer: &Op| (outer.is("scf.for") || outer.is("scf.while")) && outer.types().any(Type::is_tensor);
    let (repeats, outermost_loop) =
        (leads_to_itself(target), branch.ancestors().filter(carries_tensors).last());
    let is_in_loop = |owner: Op| {
        !owner.is("arith.constant")
            && [owner].into_iter().chain(owner.ancestors()).any(|op| Some(op) == outermost_loop)
    };
    for (index, (passed, argument)) in branch.operands().into_iter().zip(target.arguments()).enumerate() {
        let in_cycle = repeats || passed.owner().is_some_and(is_in_loop);
        if in_cycle && passed.ty().is_tensor() && passed.ty().is_ranked() && !is_update_of(passed, argument) {
            branch.set_operand(index, copy(Builder::before(branch), passed));
        }
    }
}

fn leads_to_itself(start: Block) -> bool {
    let (mut before, mut pending) = (HashSet::new(), start.predecessors());
    while let Some(block) = pending.pop().filter(|_| !before.contains(&start)) {
        if before.insert(block) {
            pending.extend(block.predecessors());
        }
    }
    before.contains(&start)
}
