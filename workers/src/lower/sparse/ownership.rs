//! Makes sparse tensors values, and frees them.
//!
//! By now some ops *consume* a tensor: they update its buffers in place, or hand them on. Each tensor that is neither a
//! function's argument nor a view is owned by its block. If its last use consumes it, it *moves* there, and else it
//! is freed after that use. Any other op that consumes it gets a copy.
//!
//! ```mlir
//! %b = tensor.insert %x into %a; sparse_tensor.print %a
//!   =>  %copy = a copy of %a; %b = tensor.insert %x into %copy; sparse_tensor.print %a; free %a; free %b
//! ```

use super::{find, format::is_sparse, storage};
use crate::ir::mlir::{Block, Builder, Module, Op, Region, Value};
use std::collections::{HashMap, HashSet};

type Use<'m> = (Op<'m>, usize);

struct Plan<'m> {
    order: HashMap<Op<'m>, usize>,
    moves: HashSet<Use<'m>>,
    /// Each tensor to free, its block, and the op there that needs it last.
    frees: Vec<(Value<'m>, Block<'m>, Option<Op<'m>>)>,
}

pub fn manage(module: &Module) {
    find(module, "bufferization.dealloc_tensor").into_iter().for_each(Op::erase);
    let all = module.op().walk();
    let mut plan =
        Plan { order: all.iter().copied().zip(0..).collect(), moves: HashSet::new(), frees: Vec::new() };
    for op in
        all.iter().filter(|&&op| !is_view(op) && !op.is("func.func") && !op.is("sparse_tensor.assemble"))
    {
        let arguments = op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments);
        for tensor in arguments.chain(op.results()).filter(|value| is_sparse(value.ty())) {
            plan.settle(tensor, tensor.block().expect("it is in the module"));
        }
    }
    for op in all.into_iter().filter(|&op| consumes(op)) {
        for (index, tensor) in op.operands().into_iter().enumerate() {
            if is_sparse(tensor.ty()) && !plan.moves.contains(&(op, index)) {
                op.set_operand(index, storage::copy(Builder::before(op), tensor));
            }
        }
    }
    for (tensor, block, last) in plan.frees {
        let at = match last {
            Some(end) if end.next().is_none() => Builder::before(end),
            Some(last) => Builder::after(last),
            None => Builder::at_start(block, block.last().expect("a block has a terminator").location()),
        };
        at.op("bufferization.dealloc_tensor", &[tensor], &[], &[]);
    }
}

fn consumes(op: Op) -> bool {
    match op.name() {
        "tensor.insert" | "sparse_tensor.compress" | "sparse_tensor.reorder_coo" | "func.return" => true,
        "sparse_tensor.load" => op.attr("hasInserts").is_some(),
        _ => op.dialect() == "scf",
    }
}

/// Whether its result has the buffers of its operand, as they are.
fn is_view(op: Op) -> bool {
    match op.name() {
        "tensor.cast" | "sparse_tensor.reinterpret_map" => true,
        "sparse_tensor.load" => !consumes(op),
        "sparse_tensor.convert" => {
            let (from, to) = (op.operand(0).ty(), op.result().ty());
            from.encoding() == to.encoding() && from.element() == to.element()
        }
        _ => false,
    }
}

/// The uses of a tensor and of all views of its buffers, but not past `end`. None if they cannot all be followed, and
/// then the tensor is never freed.
fn uses<'m>(tensor: Value<'m>, end: Option<Op<'m>>) -> Option<Vec<Use<'m>>> {
    let (mut all, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![tensor]);
    while let Some(value) = pending.pop() {
        for (user, index) in value.uses() {
            let keeps = user.next().is_none()
                || user.dialect() == "scf"
                || user.is("memref.store") && index == 0
                || user.is("memref.extract_aligned_pointer_as_index")
                || user.is("builtin.unrealized_conversion_cast");
            let may_run_later = |outer: Op| {
                (outer.is("async.execute") || outer.name().starts_with("omp.task"))
                    && !tensor.owner().is_some_and(|owner| owner.ancestors().any(|other| other == outer))
            };
            if keeps && !is_sparse(value.ty()) || user.ancestors().any(may_run_later) {
                return None;
            }
            all.push((user, index));
            let passes_on = is_view(user) || user.is("bufferization.to_tensor") || user.dialect() == "kiln";
            let is_viewing =
                |result: &Value| passes_on || result.ty().is_buffer() && !user.is("sparse_tensor.expand");
            if Some(user) != end {
                pending.extend(
                    user.results().into_iter().filter(|result| is_viewing(result) && seen.insert(*result)),
                );
            }
        }
    }
    Some(all)
}

impl<'m> Plan<'m> {
    /// The last op of `block` that has or holds one of these uses, and those that it has or holds.
    fn last_uses(&self, uses: Vec<Use<'m>>, block: Block<'m>) -> (Option<Op<'m>>, Vec<Use<'m>>) {
        let outer = |&(user, _): &Use<'m>| {
            [user].into_iter().chain(user.ancestors()).find(|op| op.block() == Some(block))
        };
        let last = uses.iter().filter_map(outer).max_by_key(|op| self.order[op]);
        (last, uses.into_iter().filter(|used| last.is_some() && outer(used) == last).collect())
    }

    /// Decides where a tensor that `block` owns ends.
    fn settle(&mut self, tensor: Value<'m>, block: Block<'m>) {
        let Some(all) = uses(tensor, None) else { return };
        let views = tensor
            .uses()
            .into_iter()
            .map(|(user, _)| user)
            .filter(|&op| is_view(op) && op.block() == Some(block));
        if let Some(view) = views.max_by_key(|op| self.order[op])
            && uses(tensor, Some(view)).is_some_and(|others| self.last_uses(others, block).0 == Some(view))
        {
            return self.settle(view.result(), block);
        }
        match self.last_uses(all, block) {
            (Some(last), _) if last.is("scf.if") && last.types().any(is_sparse) => {
                last.regions()
                    .into_iter()
                    .flat_map(Region::blocks)
                    .for_each(|branch| self.settle(tensor, branch));
            }
            (Some(last), own)
                if consumes(last)
                    && own.len() == 1
                    && own[0].0 == last
                    && last.operand(own[0].1) == tensor =>
            {
                self.moves.insert(own[0]);
            }
            (last, _) => {
                let definition = tensor.definition().filter(|op| op.block() == Some(block));
                self.frees.push((tensor, block, last.or(definition)));
            }
        }
    }
}
