//! Decides which tensors get a buffer, and so a dispatch. Each other one is computed inside its only user.
//!
//! A formula is fused where that repeats no work. So what follows a contraction joins it, and what comes before does not.
//! A dispatch has at most one fold of its own.

use super::{
    dispatch::{self, Machine, Processor},
    expr::{Expr, Fold, Head, at_most, linearize, steps},
    graph::{Block, Buffer, Item, Source, Step, Store, Tensor},
};
use crate::inspect::remarks::{self, Kind};
use std::collections::{HashMap, HashSet};

/// Vulkan devices bind few buffers, and compile time grows faster than a kernel does.
const MAX_INPUTS: usize = 10;
const MAX_FUSED: usize = 200;

#[derive(Default)]
pub struct Fusion {
    stored: HashSet<Tensor>,
    /// Those whose buffers are passed on whole, and so are in row-major order.
    passed_on: HashSet<Tensor>,
    /// The axis that comes last in a buffer, where that is not the tensor's last.
    innermost: HashMap<Tensor, usize>,
    uses: HashMap<Tensor, Vec<Use>>,
    dispatches: Vec<Dispatch>,
    /// The formula in the place of each load that is fused.
    fused: HashMap<Expr, Expr>,
    resolved: HashMap<Expr, Expr>,
    /// By the output of a dispatch: the tensor whose fold is fused into it.
    folds: HashMap<Tensor, Tensor>,
    blocks: usize,
}

#[derive(Clone, PartialEq)]
struct Use {
    load: Expr,
    dispatch: usize,
    /// Of the loops around it.
    counters: Vec<Expr>,
}

struct Dispatch {
    output: Tensor,
    block: usize,
    has_fold: bool,
    inputs: HashSet<Tensor>,
    fused: usize,
}

impl Fusion {
    pub fn of(function: &Block, machine: Machine) -> Fusion {
        let mut fusion = Fusion::default();
        fusion.block(function);
        if let Processor::Cpu(_) = machine.processor {
            fusion.choose_orders(function);
        }
        fusion
    }

    pub fn is_stored(&self, tensor: Tensor) -> bool {
        self.stored.contains(&tensor)
    }

    /// The tensor that most of the work for `output` goes to.
    pub fn heaviest_in(&self, output: Tensor) -> Tensor {
        self.folds.get(&output).copied().unwrap_or(output)
    }

    /// With the fused formulas in it, and reads of buffers for the other loads.
    pub fn resolve(&mut self, expr: Expr) -> Expr {
        if !expr.has.load {
            return expr;
        }
        if let Some(&known) = self.resolved.get(&expr) {
            return known;
        }
        let result = match self.fused.get(&expr) {
            Some(&formula) => self.resolve(formula),
            None => {
                let operands = Vec::from_iter(expr.operands.iter().map(|&operand| self.resolve(operand)));
                match expr.head {
                    Head::Load(tensor) => {
                        Expr::read(tensor, operands[0], self.offset(tensor, &operands[1..]))
                    }
                    _ => expr.with(operands),
                }
            }
        };
        self.resolved.insert(expr, result);
        result
    }

    /// What writes each element of a formula, resolved.
    pub fn store(&mut self, tensor: Tensor) -> Option<Store> {
        let Source::Formula { counters, element, .. } = &tensor.source else { return None };
        Some(Store::plain(
            self.in_order(tensor, counters),
            self.offset(tensor, counters),
            self.resolve(*element),
        ))
    }

    /// `values` has one for each axis.
    fn in_order(&self, tensor: Tensor, values: &[Expr]) -> Vec<Expr> {
        let mut values = values.to_vec();
        if let Some(&axis) = self.innermost.get(&tensor) {
            values[axis..].rotate_left(1);
        }
        values
    }

    fn offset(&self, tensor: Tensor, indices: &[Expr]) -> Expr {
        linearize(&self.in_order(tensor, indices), &self.in_order(tensor, &tensor.shape))
    }

    /// Forwards, so that a convolution's channels stay innermost from layer to layer.
    fn choose_orders(&mut self, block: &Block) {
        for step in &block.steps {
            match step {
                Step::Define(tensor) if self.is_stored(*tensor) && !self.passed_on.contains(tensor) => {
                    let Some(store) = self.store(*tensor) else { continue };
                    let best = dispatch::innermost(&store, |read| self.innermost.contains_key(&read));
                    let axis = store.counters.iter().position(|&counter| Some(counter) == best);
                    let moves =
                        |&axis: &usize| store.counters[axis + 1..].iter().any(|later| later.is_counter());
                    self.innermost.extend(axis.filter(moves).map(|axis| (*tensor, axis)));
                }
                Step::If { arms: blocks, .. } | Step::While { blocks, .. } => {
                    blocks.iter().for_each(|inner| self.choose_orders(inner))
                }
                _ => {}
            }
        }
    }

    /// Backwards, so that all users of a tensor are known when it is reached.
    fn block(&mut self, block: &Block) {
        self.blocks += 1;
        let number = self.blocks;
        block.yielded.iter().for_each(|&item| self.need(item));
        for step in block.steps.iter().rev() {
            match step {
                Step::Define(tensor) => self.define(*tensor, number),
                Step::Update(update)
                    if self.uses.contains_key(&update.result) || self.is_stored(update.result) =>
                {
                    self.need(Item::Tensor(update.base));
                    self.stored.insert(update.result);
                    self.dispatch(&update.store, update.result, number);
                }
                Step::Update(_) => {}
                Step::Let { value, .. } => self.need(Item::Scalar(*value)),
                Step::Require { holds, values, .. } => {
                    values.iter().chain([holds]).for_each(|&value| self.need(Item::Scalar(value)))
                }
                Step::If { condition, arms, .. } => {
                    arms.iter().for_each(|arm| self.block(arm));
                    self.need(Item::Scalar(*condition));
                }
                Step::While { firsts, blocks, .. } => {
                    blocks.iter().for_each(|inner| self.block(inner));
                    firsts.iter().for_each(|&item| self.need(item));
                }
                Step::Host { inputs, .. } => inputs.iter().for_each(|&(_, item)| self.need(item)),
            }
        }
    }

    /// The host has it: a tensor's buffer, or a scalar's value.
    fn need(&mut self, item: Item) {
        match item {
            Item::Tensor(tensor) => {
                self.stored.insert(tensor);
                self.passed_on.insert(tensor);
            }
            Item::Scalar(value) => {
                for part in super::expr::parts(&[value], |part| part.has.load) {
                    if let Head::Load(tensor) = part.head {
                        self.stored.insert(tensor);
                    }
                }
            }
        }
    }

    fn define(&mut self, tensor: Tensor, block: usize) {
        let uses = self.uses.remove(&tensor).unwrap_or_default();
        let obstacle = match (&tensor.source, &uses[..]) {
            (Source::Formula { .. }, [_, ..]) if self.is_stored(tensor) => {
                Some("its whole result is needed besides its use in")
            }
            (Source::Formula { element, buffer: Buffer::UnlessFused, .. }, [only]) => {
                self.obstacle(tensor, *element, only, block)
            }
            (Source::Formula { .. }, [_]) => Some("it must be complete before it is read by"),
            (Source::Formula { .. }, [_, _, ..]) => Some("its result is read more than once, as by"),
            _ => None,
        };
        if let (Source::Formula { .. }, [first, ..]) = (&tensor.source, &uses[..]) {
            explain(tensor, self.dispatches[first.dispatch].output, obstacle);
        }
        if let (Source::Formula { counters, element, .. }, [only], None) =
            (&tensor.source, &uses[..], obstacle)
        {
            let formula = element.substitute_where(only.load.operands[0], counters, &only.load.operands[1..]);
            let dispatch = &mut self.dispatches[only.dispatch];
            dispatch.inputs.remove(&tensor);
            dispatch.fused += 1;
            self.folds.extend(element.has.fold.then_some((dispatch.output, tensor)));
            self.fused.insert(only.load, formula);
            self.note_loads(formula, only.dispatch, &only.counters, &mut HashSet::new());
        } else if self.is_stored(tensor) || !uses.is_empty() {
            self.stored.insert(tensor);
            tensor.store().inspect(|store| self.dispatch(store, tensor, block));
        }
    }

    /// Why it may not be fused, in words that lead to the op of that dispatch.
    fn obstacle(
        &self,
        tensor: Tensor,
        element: Expr,
        Use { load, dispatch, counters }: &Use,
        block: usize,
    ) -> Option<&'static str> {
        let dispatch = &self.dispatches[*dispatch];
        let evaluations = steps(counters);
        let repeats_nothing = match (evaluations.as_int(), tensor.count().as_int()) {
            (Some(evaluations), Some(count)) => evaluations <= count,
            // Sizes that are equal may not be seen to be.
            _ => {
                let axes = Vec::from_iter(load.operands[1..].iter().filter(|index| index.has_variables()));
                let is_used = |counter: &Expr| !counter.is_counter() || axes.contains(&counter);
                counters.iter().all(is_used) || at_most(evaluations, tensor.count())
            }
        };
        let is_plain = load.operands[0].as_bool() == Some(true)
            && !load.operands[1..].iter().any(|index| index.has.load);
        let needs = [
            (dispatch.block == block, "a loop or a branch lies between it and"),
            (repeats_nothing, "each element would be computed several times in the kernel of"),
            (dispatch.inputs.len() < MAX_INPUTS, "there are too many inputs already in the kernel of"),
            (dispatch.fused < MAX_FUSED, "there are too many ops already in the kernel of"),
            (!element.has.fold || is_plain, "it reduces, and is read with padding or by computed indices in"),
            (!element.has.fold || !dispatch.has_fold, "it reduces, and so does the kernel of"),
        ];
        needs.into_iter().find(|(holds, _)| !holds).map(|(_, obstacle)| obstacle)
    }

    fn dispatch(&mut self, store: &Store, output: Tensor, block: usize) {
        self.dispatches.push(Dispatch { output, block, has_fold: false, inputs: HashSet::new(), fused: 0 });
        let (counters, mut seen) = ([&store.counters[..], &store.colliding].concat(), HashSet::new());
        for expr in store.exprs() {
            self.note_loads(expr, self.dispatches.len() - 1, &counters, &mut seen);
        }
    }

    fn note_loads(&mut self, expr: Expr, dispatch: usize, counters: &[Expr], seen: &mut HashSet<Expr>) {
        self.dispatches[dispatch].has_fold |= expr.has.fold;
        if !expr.has.load || !seen.insert(expr) {
            return;
        }
        if let Some(fold) = Fold::of(expr) {
            let (inner, mut seen_inside) = ([counters, &fold.counters].concat(), HashSet::new());
            fold.firsts.iter().for_each(|&first| self.note_loads(first, dispatch, counters, seen));
            for &part in fold.counters.iter().chain(&fold.terms).chain(&fold.nexts) {
                self.note_loads(part, dispatch, &inner, &mut seen_inside);
            }
            return;
        }
        if let Head::Load(tensor) = expr.head {
            let (uses, new) = (
                self.uses.entry(tensor).or_default(),
                Use { load: expr, dispatch, counters: counters.into() },
            );
            // Two tell as much as many.
            if uses.len() < 2 && !uses.contains(&new) {
                uses.push(new);
            }
            self.dispatches[dispatch].inputs.insert(tensor);
        }
        expr.operands.iter().for_each(|&operand| self.note_loads(operand, dispatch, counters, seen));
    }
}

/// Says whether `tensor` is fused into the dispatch for `output`. The parts of one op are no concern of the user's.
fn explain(tensor: Tensor, output: Tensor, obstacle: Option<&str>) {
    if remarks::are_wanted() && tensor.origin.place != output.origin.place {
        let (kind, what) = match obstacle {
            Some(obstacle) => (Kind::NotFused, format!("is not fused: {obstacle}")),
            None => (Kind::Fused, "is fused into the kernel of".into()),
        };
        tensor.origin.subject().remark(kind, &what, Some(&output.origin.subject()));
    }
}
