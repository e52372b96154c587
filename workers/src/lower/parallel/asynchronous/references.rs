//! Counts the references to tokens, values and groups. Each SSA value holds one, from its definition to the end of the last block that
//! needs it, and whatever takes a value over gets a new one. So a function owns its arguments, as upstream's do.
//!
//! ```mlir
//! func.call @f(%t)  =>  AddRef(%t); func.call @f(%t); DropRef(%t)
//! ```

use super::{COMPLETE, is_counted};
use crate::{
    ir::mlir::{Block, Builder, Op, Value},
    lower::runtime::{self, word},
};
use std::collections::{HashMap, HashSet};

fn change<'m>(at: Builder<'m>, how: &str, value: Value<'m>) {
    runtime::call(at, &format!("mlirAsyncRuntime{how}Ref"), &[value, at.int(word(), 1)]);
}

fn is_call(op: Op) -> bool {
    op.name().starts_with("func.call")
}

pub fn count(function: Op) {
    if counted_values(function).is_empty() {
        return;
    }
    // Then only `cf.br` passes values on, and a value that ends on an edge has a block to be dropped in.
    function.children().into_iter().filter(|op| op.successors().len() > 1).for_each(Op::split_edges);
    let values = counted_values(function);
    for &value in &values {
        let is_new = |op: &Op| is_call(*op) || op.name().contains("create");
        value.definition().filter(|op| !is_new(op)).inspect(|&op| change(Builder::after(op), "Add", value));
        for (user, index) in value.uses() {
            let is_stored = user.is(COMPLETE) || (user.is("async.runtime.store") && index == 0);
            if is_call(user) || is_stored || user.next().is_none() {
                change(Builder::before(user), "Add", value);
            }
        }
    }
    let order: HashMap<Block, usize> = function.blocks().into_iter().zip(0..).collect();
    for value in values {
        ends_of(value, &order).into_iter().for_each(|at| change(at, "Drop", value));
    }
}

/// Not the results of a coroutine, whose references go to its caller when it first suspends.
fn counted_values(function: Op) -> Vec<Value> {
    let results = function.children().into_iter().filter(|op| !op.is(COMPLETE)).flat_map(Op::results);
    let all = function.blocks().into_iter().flat_map(Block::arguments).chain(results);
    all.filter(|value| is_counted(value.ty())).collect()
}

/// Where `value` stops being live. `order` numbers the blocks of the function.
fn ends_of<'m>(value: Value<'m>, order: &HashMap<Block<'m>, usize>) -> Vec<Builder<'m>> {
    let first = value.block().expect("it is in the function");
    let around = value.uses().into_iter().flat_map(|(user, _)| [user].into_iter().chain(user.ancestors()));
    let mut pending = Vec::from_iter(around.filter_map(Op::block).filter(|block| order.contains_key(block)));
    let mut live_in = HashSet::new();
    while let Some(block) = pending.pop() {
        if block != first && live_in.insert(block) {
            pending.extend(block.predecessors());
        }
    }
    let mut blocks = Vec::from_iter(live_in.iter().copied().chain([first]));
    blocks.sort_by_key(|block| order[block]);
    let places = |end: Op<'m>| -> Vec<Builder<'m>> {
        let (live, dead): (Vec<Block>, Vec<Block>) =
            end.successors().into_iter().partition(|next| live_in.contains(next));
        match live.is_empty() {
            true => vec![Builder::before(end)],
            false => dead.into_iter().map(|next| Builder::at_start(next, end.location())).collect(),
        }
    };
    blocks.into_iter().filter_map(Block::last).flat_map(places).collect()
}
