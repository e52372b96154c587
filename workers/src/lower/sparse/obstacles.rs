//! Whether upstream's loops over stored entries compute what a `linalg.generic` says. They leave out each point at
//! which they take the body's result for zero, and do not ask what that point would have done to the output.

use super::{format::is_sparse, operands::Generic};
use crate::ir::mlir::{
    FLOAT_PREDICATES, INTEGER_PREDICATES, Op, Value,
    affine::{Expr, Operator, Term},
};
use std::collections::HashSet;

/// With zero on the right, they give what is on the left. The first three do not commute.
const SUMS: [&str; 8] = [
    "arith.subf",
    "arith.subi",
    "complex.sub",
    "arith.addf",
    "arith.addi",
    "complex.add",
    "arith.ori",
    "arith.xori",
];

/// They are zero wherever an operand is.
const PRODUCTS: [&str; 4] = ["arith.mulf", "arith.muli", "complex.mul", "arith.andi"];

/// Upstream makes these visit the zeros too, if the result is one number.
const FOLDS: [&str; 9] = [
    "arith.andi",
    "arith.muli",
    "arith.mulf",
    "arith.minimumf",
    "arith.minsi",
    "arith.minui",
    "arith.maximumf",
    "arith.maxsi",
    "arith.maxui",
];

impl<'m> Generic<'m> {
    /// Why the op must work on dense tensors, if so.
    pub fn obstacle(&self) -> Option<&'static str> {
        let is_pure = |op: &Op| {
            matches!(op.dialect(), "arith" | "math" | "complex" | "index" | "linalg" | "sparse_tensor")
                || op.is("tensor.extract")
        };
        let reduces =
            self.op.attr("iterator_types").is_some_and(|types| types.to_string().contains("reduction"));
        if !self.op.children().iter().all(is_pure) {
            Some("its body does more than arithmetic")
        } else if !(0..self.arguments.len()).all(|operand| self.has_plain_subscripts(operand)) {
            Some("a subscript is not one that can be followed through entries")
        } else if (0..self.loops()).any(|number| self.joins_broadcast(number)) {
            Some("a broadcast operand fills the gaps of a sparse one")
        } else if self.uses_dropped_value() {
            Some("it goes on to use a value that may be missing")
        } else if !self.op.find("sparse_tensor.select").is_empty() && !self.makes_entries() {
            Some("`sparse_tensor.select` needs a new output in which entries can be missing")
        } else if self.compares_missing_entries() {
            Some("its comparison holds where no operand has an entry")
        } else if self.op.children().into_iter().any(|op| op.is("arith.select") && !self.selects_safely(op)) {
            Some("its `arith.select` may choose a value where there is no entry")
        } else if self.has_semiring() {
            None
        } else if !self.is_elementwise() && !reduces || !self.keeps_output() {
            Some("a missing entry would change its output")
        } else {
            None
        }
    }

    fn has_plain_subscripts(&self, operand: usize) -> bool {
        let is_output = operand == self.output();
        if !is_output && !is_sparse(self.op.operand(operand).ty()) {
            return true;
        }
        let (mut seen, exprs) = (HashSet::new(), self.subscripts(operand));
        exprs.into_iter().all(|expr| {
            let loops = match expr.term() {
                Term::Dimension(number) => vec![Some(number)],
                Term::Binary(Operator::Add, left, right) if !is_output => {
                    vec![scaled_loop(left), scaled_loop(right)]
                }
                _ => vec![None],
            };
            loops.into_iter().all(|number| number.is_some_and(|number| seen.insert(number)))
        })
    }

    /// Whether the result may come from inputs that lack this loop alone, where another has gaps in it. Upstream then
    /// has no loop to run.
    fn joins_broadcast(&self, number: usize) -> bool {
        let has_loop = |operand: usize| self.subscripts(operand).iter().any(|&expr| uses_loop(expr, number));
        self.may_come_from(|operand| !has_loop(operand))
            && self.with_gaps().any(|operand| operand != self.output() && has_loop(operand))
    }

    /// Whether there is a result where only these of the input tensors have entries.
    pub fn may_come_from(&self, is_among: impl Fn(usize) -> bool) -> bool {
        let inputs = (0..self.output())
            .filter(|&operand| self.op.operand(operand).ty().is_tensor() && is_among(operand));
        let mut present: HashSet<Value> = inputs.map(|operand| self.arguments[operand]).collect();
        for op in self.op.children() {
            let needs_all = match op.name() {
                "sparse_tensor.binary" => {
                    op.attr("left_identity").or(op.attr("right_identity")).is_none()
                        && op.regions()[1..].iter().all(|region| region.entry().is_none())
                }
                name => PRODUCTS.contains(&name),
            };
            let count = op.operands().iter().filter(|&value| present.contains(value)).count();
            if count > 0 && (!needs_all || count == op.operands().len()) {
                present.extend(op.results());
            }
        }
        present.contains(&self.yielded)
    }

    /// Upstream knows that an op has no result although its operands have entries only where it stores or reduces that.
    /// Other users crash it, or lose what their other operand has there.
    fn uses_dropped_value(&self) -> bool {
        self.op.children().into_iter().any(|op| {
            let allowed: &[&str] = match op.name() {
                "sparse_tensor.select" => &["linalg.yield"],
                "sparse_tensor.unary" | "sparse_tensor.binary" if op.regions()[0].entry().is_none() => {
                    &["linalg.yield", "sparse_tensor.reduce"]
                }
                _ => return false,
            };
            op.result().uses().iter().any(|(user, _)| !allowed.contains(&user.name()))
        })
    }

    /// Whether the loops decide which entries the output has.
    fn makes_entries(&self) -> bool {
        !self.reads_output() && self.with_gaps().any(|operand| operand == self.output())
    }

    fn compares_missing_entries(&self) -> bool {
        let sparse = self.depending_on(self.with_gaps());
        self.op.children().into_iter().any(|op| {
            let names = if op.is("arith.cmpi") { &INTEGER_PREDICATES[..] } else { &FLOAT_PREDICATES[..] };
            let holds_for_zeros = |number: i64| {
                names
                    .get(number as usize)
                    .is_none_or(|name| ["eq", "le", "ge", "ord"].iter().any(|end| name.ends_with(end)))
            };
            op.int("predicate").is_some_and(holds_for_zeros)
                && op.operands().iter().all(|value| sparse.contains(value))
        })
    }

    /// Upstream makes a union of a choice between two arguments, and reads the condition even where that has no entry.
    fn selects_safely(&self, select: Op<'m>) -> bool {
        let input = |value: Value<'m>| self.arguments[..self.output()].iter().position(|&own| own == value);
        let is_dense = |value: Value<'m>| input(value).is_some_and(|operand| self.format(operand).is_none());
        let is_constant = |value: Value<'m>| value.definition().is_some_and(|op| op.is("arith.constant"));
        let compares_dense = |op: Op<'m>| {
            op.name().starts_with("arith.cmp")
                && op.operands().into_iter().all(|value| is_dense(value) || is_constant(value))
        };
        let (condition, choices) = (select.operand(0), &select.operands()[1..]);
        choices.iter().any(|choice| choice.definition().is_some())
            || select.result() == self.yielded
                && choices.iter().all(|&choice| input(choice).is_some())
                && (is_dense(condition) || condition.definition().is_some_and(compares_dense))
    }

    /// Whether a point that is left out would leave the output as it is.
    fn keeps_output(&self) -> bool {
        let output = self.output();
        let is_fold = |op: Op| {
            FOLDS.contains(&op.name()) && op.operands().iter().all(|value| self.arguments.contains(value))
        };
        if !self.reads_output() {
            self.is_elementwise()
        } else if self.is_elementwise() && self.with_gaps().any(|operand| operand == output) {
            true
        } else if !self.is_elementwise() && self.yielded.definition().is_none_or(is_fold) {
            let folds_input = |op: Op| op.operand(0) != op.operand(1);
            output == 1
                && self.op.result().ty().shape().is_empty()
                && self.yielded.definition().is_some_and(folds_input)
        } else {
            self.with_gaps().next().is_none()
                || self.adds_to_output(self.yielded, &self.depending_on([output].into_iter()))
        }
    }

    fn adds_to_output(&self, value: Value<'m>, of_output: &HashSet<Value<'m>>) -> bool {
        let sum = value.definition().and_then(|op| Some((op, SUMS.iter().position(|name| op.is(name))?)));
        let Some((op, kind)) = sum else { return value == self.arguments[self.output()] };
        let adds = |own, other| {
            !of_output.contains(&op.operand(other)) && self.adds_to_output(op.operand(own), of_output)
        };
        adds(0, 1) || kind >= 3 && adds(1, 0)
    }

    /// Upstream takes an op that it does not know, on dense operands, for one that keeps the output's entries
    /// where they are.
    pub fn hides_new_entries(&self) -> bool {
        let inputs = self.depending_on(self.with_gaps().filter(|&operand| operand != self.output()));
        let sparse = self.depending_on(self.with_gaps());
        let is_known = |op: &Op| {
            let name = op.name().split_once('.').map_or("", |(_, name)| name);
            SUMS.contains(&op.name())
                || ["mul", "constant", "index", "ext", "trunc", "sitofp", "uitofp", "yield"]
                    .iter()
                    .any(|start| name.starts_with(start))
        };
        let is_unknown =
            |op: &Op| !is_known(op) && !op.results().iter().any(|result| sparse.contains(result));
        !self.has_semiring() && !inputs.contains(&self.yielded) && self.op.children().iter().any(is_unknown)
    }
}

fn uses_loop(expr: Expr, number: usize) -> bool {
    match expr.term() {
        Term::Dimension(own) => own == number,
        Term::Binary(_, left, right) => uses_loop(left, number) || uses_loop(right, number),
        Term::Constant(_) | Term::Symbol(_) => false,
    }
}

/// The loop of `d` or of `d * N`.
fn scaled_loop(expr: Expr) -> Option<usize> {
    match expr.term() {
        Term::Dimension(number) => Some(number),
        Term::Binary(Operator::Mul, left, right) => match (left.term(), right.term()) {
            (Term::Dimension(number), Term::Constant(1..)) => Some(number),
            _ => None,
        },
        _ => None,
    }
}
