//! Writes the host's code for a function: it allocates buffers, launches dispatches, and releases each buffer after its
//! last use.
//!
//! Buffers count their references. A step that updates a tensor asks to `own` it, which copies it only if it is still
//! needed elsewhere, or is an argument or a constant.

mod foreign;
pub mod glue;
pub mod launches;
mod table;

pub use foreign::{Foreign, fill_in};
pub use table::declarations;

use super::{
    Messages,
    code::{Name, list},
    dispatch::{Dispatch, Machine},
    expr::{self, Expr, Head},
    fuse::Fusion,
    graph::{Block, Item, Origin, Source, Step, Store, Tensor},
};
use crate::{inspect::remarks, ir::mlir::Type};
use std::collections::{HashMap, HashSet};
use table::{Constants, HostCode};

/// What the functions of a program share.
#[derive(Default)]
pub struct Collected<'m> {
    /// The kernels that come before the dispatches.
    kernels: usize,
    /// Each distinct one, with the op of its first launch.
    pub dispatches: Vec<(Dispatch, Origin)>,
    numbers: HashMap<String, usize>,
    pub constants: Constants,
    pub foreign: Vec<Foreign<'m>>,
    pub messages: Messages,
}

impl Collected<'_> {
    pub fn new(kernels: usize, messages: Messages) -> Self {
        Collected { kernels, messages, ..Default::default() }
    }
}

struct Host<'a, 'm> {
    collected: &'a mut Collected<'m>,
    fusion: Fusion,
    machine: Machine,
    /// What the open blocks have checked.
    required: Vec<HashSet<Expr>>,
}

/// A `func.func` that takes the address of its arguments, which have these types.
pub fn function<'m>(
    name: &str,
    graph: &Block<'m>,
    types: &[Type],
    machine: Machine,
    collected: &mut Collected<'m>,
) -> String {
    let mut host = Host { collected, fusion: Fusion::of(graph, machine), machine, required: Vec::new() };
    let (mut code, address) = HostCode::for_function();
    code.memory.constants = std::mem::take(&mut host.collected.constants);
    code.take_arguments(address, &graph.arguments, types);
    let buffers = host.block(&mut code, graph, &graph.arguments);
    code.check_status();
    for (nth, (buffer, item)) in (0..).zip(buffers.into_iter().zip(&graph.yielded)) {
        code.give(nth, buffer, &item.as_tensor().expect("a function yields tensors").shape);
    }
    collected.constants = std::mem::take(&mut code.memory.constants);
    format!("func.func @{name}({address}: index) {{\n{}return\n}}\n", code.finish())
}

impl<'m> Host<'_, 'm> {
    /// Its arguments are bound, and it has a reference to each of `held`. Whoever gets what it yields has one too.
    fn block(&mut self, code: &mut HostCode, block: &Block<'m>, held: &[Item]) -> Vec<Name> {
        self.required.push(HashSet::new());
        let steps = self.in_order(block);
        let mut last_use = HashMap::new();
        for (position, step) in steps.iter().enumerate() {
            last_use.extend(self.tensors_of(step).into_iter().flatten().map(|tensor| (tensor, position)));
        }
        last_use.extend(self.tensors_in(&block.yielded).into_iter().map(|tensor| (tensor, steps.len())));
        let mut ending = vec![Vec::new(); steps.len() + 1];
        let hold = |code: &mut HostCode, ending: &mut [Vec<Tensor>], items: &[Item]| {
            for tensor in items.iter().filter_map(|item| item.as_tensor()) {
                match last_use.get(&tensor) {
                    Some(&position) => ending[position].push(tensor),
                    None => code.release(tensor),
                }
            }
        };
        hold(code, &mut ending, held);
        for (position, step) in steps.iter().enumerate() {
            let [_, read] = self.tensors_of(step);
            let (kept, mut spare): (Vec<_>, Vec<_>) = ending[position]
                .iter()
                .partition(|tensor| read.contains(tensor) && !matches!(step, Step::If { .. }));
            let results = self.step(code, step, &mut spare);
            kept.into_iter().chain(spare).for_each(|tensor| code.release(tensor));
            hold(code, &mut ending, &results);
        }
        let mut spare = ending.pop().unwrap_or_default();
        let yielded = self.hand_over(code, &block.yielded, &mut spare);
        spare.into_iter().for_each(|tensor| code.release(tensor));
        self.required.pop();
        yielded
    }

    /// The steps that are needed. An update waits until its result is, so that what still reads its base comes first.
    fn in_order<'b>(&mut self, block: &'b Block<'m>) -> Vec<&'b Step<'m>> {
        let (mut steps, mut waiting, mut results) = (Vec::new(), Vec::new(), HashSet::new());
        for step in Vec::from_iter(block.steps.iter().filter(|step| self.is_needed(step))) {
            if !results.is_empty()
                && self.tensors_of(step).concat().iter().any(|tensor| results.contains(tensor))
            {
                steps.append(&mut waiting);
                results.clear();
            }
            match step {
                Step::Update(update) => {
                    waiting.push(step);
                    results.insert(update.result);
                }
                _ => steps.push(step),
            }
        }
        steps.append(&mut waiting);
        steps
    }

    fn is_needed(&self, step: &Step) -> bool {
        match step {
            Step::Define(tensor) => self.fusion.is_stored(*tensor),
            Step::Update(update) => self.fusion.is_stored(update.result),
            _ => true,
        }
    }

    /// The tensors that a step takes as it begins, and those that it reads.
    fn tensors_of(&mut self, step: &Step) -> [Vec<Tensor>; 2] {
        let scalars = |exprs: &[Expr]| Vec::from_iter(exprs.iter().copied().map(Item::Scalar));
        let (taken, read, blocks): (_, _, &[Block]) = match step {
            Step::Define(tensor) => {
                (vec![], tensor.store().map_or(vec![], |store| scalars(&store.exprs())), &[])
            }
            Step::Update(update) => (vec![Item::Tensor(update.base)], scalars(&update.store.exprs()), &[]),
            Step::Let { value, .. } => (vec![], scalars(&[*value]), &[]),
            Step::Require { holds, values, .. } => (vec![], scalars(&[&[*holds], &values[..]].concat()), &[]),
            Step::If { condition, arms, .. } => (vec![], scalars(&[*condition]), arms),
            Step::While { firsts, blocks, .. } => (firsts.clone(), vec![], blocks),
            Step::Host { inputs, .. } => (vec![], inputs.iter().map(|&(_, item)| item).collect(), &[]),
        };
        let mut read = self.tensors_in(&read);
        for block in blocks {
            for step in Vec::from_iter(block.steps.iter().filter(|step| self.is_needed(step))) {
                read.extend(self.tensors_of(step).concat());
            }
            read.extend(self.tensors_in(&block.yielded));
        }
        [self.tensors_in(&taken), read]
    }

    fn tensors_in(&mut self, items: &[Item]) -> Vec<Tensor> {
        let scalars =
            Vec::from_iter(items.iter().filter_map(|item| Some(self.fusion.resolve(item.as_scalar()?))));
        items.iter().filter_map(|item| item.as_tensor()).chain(expr::tensors_read(&scalars)).collect()
    }

    fn value(&mut self, code: &mut HostCode, expr: Expr) -> Name {
        code.value(self.fusion.resolve(expr))
    }

    /// Each tensor's buffer comes with a reference: a `spare` one of this block's, or else a new one.
    fn hand_over(&mut self, code: &mut HostCode, items: &[Item], spare: &mut Vec<Tensor>) -> Vec<Name> {
        let hand_over = |item: &Item| match *item {
            Item::Scalar(scalar) => self.value(code, scalar),
            Item::Tensor(tensor) => {
                match spare.iter().position(|&other| other == tensor) {
                    Some(position) => _ = spare.remove(position),
                    None => {
                        let buffer = code.buffer(tensor);
                        code.call("retain", &[buffer]);
                    }
                }
                code.buffer(tensor)
            }
        };
        items.iter().map(hand_over).collect()
    }

    /// Gives its results, to each of which the block then has a reference.
    fn step(&mut self, code: &mut HostCode, step: &Step<'m>, spare: &mut Vec<Tensor>) -> Vec<Item> {
        match step {
            Step::Define(tensor) => {
                self.define(code, *tensor);
                vec![Item::Tensor(*tensor)]
            }
            Step::Update(update) => {
                let shared = self.hand_over(code, &[Item::Tensor(update.base)], spare);
                let buffer = code.call("own", &shared);
                code.assign(&[Item::Tensor(update.result)], &[buffer]);
                let store = update.store.map(|expr| self.fusion.resolve(expr));
                self.launch(code, &store, update.result);
                vec![Item::Tensor(update.result)]
            }
            Step::Let { name, value } => {
                let value = self.value(code, *value);
                code.bind(*name, value);
                Vec::new()
            }
            Step::Require { holds, message, values } => {
                self.require(code, *holds, *message, values);
                Vec::new()
            }
            Step::If { condition, arms, results } => {
                let (condition, types) = (self.value(code, *condition), types(results));
                let names =
                    code.results(results.len(), format_args!("scf.if {condition} -> ({}) {{", list(&types)));
                // Whichever arm runs has the last use of these, and so may update them in place.
                let held = Vec::from_iter(spare.drain(..).map(Item::Tensor));
                for (arm, end) in arms.iter().zip(["} else {", "}"]) {
                    code.region(&types, |code| self.block(code, arm, &held));
                    code.line(end);
                }
                code.assign(results, &names);
                results.clone()
            }
            Step::While { firsts, blocks, results } => {
                let (given, [first_types, types]) =
                    (self.hand_over(code, firsts, spare), [firsts, results].map(|it| types(it)));
                let names = code.results(results.len(), format_args!("\"scf.while\"({}) ({{", list(given)));
                let checked_before = code.memory.checked_launches;
                code.scoped(|code| {
                    let yielded = self.entered(code, &blocks[0]);
                    code.line(format_args!(
                        "\"scf.condition\"({}) : ({}) -> ()\n}}, {{",
                        list(yielded),
                        list([&[Type::int(1)], &types[..]].concat())
                    ));
                });
                code.region(&first_types, |code| {
                    let yielded = self.entered(code, &blocks[1]);
                    // What a failed kernel leaves could keep the loop going for ever.
                    if code.memory.checked_launches > checked_before {
                        code.check_status();
                    }
                    yielded
                });
                code.line(format_args!("}}) : ({}) -> ({})", list(&first_types), list(&types)));
                code.assign(results, &names);
                results.clone()
            }
            Step::Host { op, inputs, results } => {
                self.run_foreign(code, *op, inputs, results);
                results.clone()
            }
        }
    }

    /// A block with its arguments.
    fn entered(&mut self, code: &mut HostCode, block: &Block<'m>) -> Vec<Name> {
        let names = Vec::from_iter(block.arguments.iter().map(|_| code.name()));
        let arguments = names.iter().zip(types(&block.arguments)).map(|(name, ty)| format!("{name}: {ty}"));
        code.line(format_args!("^block({}):", list(arguments)));
        code.assign(&block.arguments, &names);
        self.block(code, block, &block.arguments)
    }

    fn require(&mut self, code: &mut HostCode, holds: Expr, message: u32, values: &[Expr]) {
        if !self.required.iter().any(|checked| checked.contains(&holds)) {
            let values = Vec::from_iter(values.iter().map(|&value| self.fusion.resolve(value)));
            code.when(!self.fusion.resolve(holds), |code| code.fail(i64::from(message).into(), &values));
            self.required.last_mut().expect("a block is open").insert(holds);
        }
    }

    fn define(&mut self, code: &mut HostCode, tensor: Tensor) {
        let store = self.fusion.store(tensor);
        let buffer = match (&tensor.source, store.as_ref().and_then(|store| reshaped(store, tensor))) {
            (Source::Data(_), _) => return,
            (_, Some(same)) => self.hand_over(code, &[Item::Tensor(same)], &mut Vec::new())[0],
            _ => self.allocate(code, tensor),
        };
        code.assign(&[Item::Tensor(tensor)], &[buffer]);
        match store.filter(|store| reshaped(store, tensor).is_none()) {
            Some(store) if store.value.is_uniform() && tensor.count().as_int() == Some(1) => {
                code.write(buffer, store.value)
            }
            Some(store) => self.launch(code, &store, tensor),
            None => {}
        }
    }

    fn allocate(&mut self, code: &mut HostCode, tensor: Tensor) -> Name {
        if tensor.count().as_int().is_none() {
            // The product of the sizes themselves could wrap round.
            let float = Type::parse("f64");
            let as_float =
                |size: &Expr| size.cast("arith.index_cast", Type::int(64)).cast("arith.sitofp", float);
            let count =
                tensor.shape.iter().map(as_float).reduce(|count, size| count.binary("arith.mulf", size));
            let count = count.expect("a size is open");
            let message = self.collected.messages.number("a tensor is too large for any memory");
            self.require(code, count.compare("ole", count.like(2f64.powi(48))), message, &[]);
        }
        let bytes = code.value(tensor.bytes());
        code.call("allocate", &[bytes])
    }

    fn launch(&mut self, code: &mut HostCode, store: &Store, output: Tensor) {
        let is_empty = |size: Expr| size.as_int() == Some(0);
        if is_empty(output.count())
            || store.counters.iter().chain(&store.colliding).any(|counter| is_empty(counter.size()))
        {
            return;
        }
        remarks::set_subject(|| self.fusion.heaviest_in(output).origin.subject());
        let all = Dispatch::all_for(store, output, self.machine, &mut self.collected.messages);
        let temporaries =
            Vec::from_iter(all.iter().map(|dispatch| dispatch.output).filter(|&own| own != output));
        for &temporary in &temporaries {
            let buffer = self.allocate(code, temporary);
            code.assign(&[Item::Tensor(temporary)], &[buffer]);
        }
        for dispatch in all {
            let Collected { kernels, dispatches, numbers, .. } = &mut *self.collected;
            let number = *numbers.entry(dispatch.name.clone()).or_insert(*kernels + dispatches.len());
            code.launch(number, &dispatch);
            if number == *kernels + dispatches.len() {
                dispatches.push((dispatch, output.origin.clone()));
            }
        }
        temporaries.into_iter().for_each(|temporary| code.release(temporary));
    }
}

/// The tensor whose buffer already holds what a store would write to all of `output`.
fn reshaped(store: &Store, output: Tensor) -> Option<Tensor> {
    let Head::Read(source) = store.value.head else { return None };
    (store.value.operands == [true.into(), store.offset] && source.count() == output.count())
        .then_some(source)
}

/// The host has the number of a tensor's buffer.
fn types(items: &[Item]) -> Vec<Type> {
    items.iter().map(|item| item.as_scalar().map_or(Type::index(), |scalar| scalar.ty)).collect()
}
