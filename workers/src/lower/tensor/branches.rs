//! Brings branches into the form that bufferization can take.

use super::prepare::{copy, updated};
use crate::{
    ir::mlir::{Block, Builder, Module, Op, Type, Value},
    lower::has_tensors,
};
use std::{collections::HashSet, iter::successors};

/// Afterwards only a `cf.br` passes tensors, and only where ways join.
pub fn simplify(module: &Module) {
    // A copy or a release may have to happen on one edge only.
    let chooses = |op: &Op| op.name().ends_with(".cond_br") || op.name().ends_with(".switch");
    module.op().walk().into_iter().filter(chooses).for_each(Op::split_edges);
    module.op().find("scf.execute_region").into_iter().filter(|&op| has_tensors(op)).for_each(join_exits);
    module.op().find("cf.br").into_iter().filter(|&op| has_tensors(op)).for_each(pass_directly);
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
    // Blocks that nothing reaches may pass a value round.
    let comes_back = |passed: &Value| passed.block() == Some(target);
    if target.predecessors().len() == 1 && !branch.operands().iter().any(comes_back) {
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
        let is_own = || successors(Some(passed), |&tensor| updated(tensor)).any(|tensor| tensor == argument);
        if in_cycle && passed.ty().is_tensor() && passed.ty().is_ranked() && !is_own() {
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
