//! Reads a function into a [graph](super::graph). Calls are inlined.
//!
//! An op of an upstream dialect that has no formula here, such as one on memrefs or vectors, is left to the host.

mod argmax;
mod build;
mod constants;
mod control;
mod linalg;
mod reduce;
mod scalar;
mod sort;
mod stablehlo;
mod tensor;
mod tm_tensor;

pub use build::Form;

use super::{
    Messages,
    expr::Expr,
    graph::{self, Item, Origin, Step, Tensor},
};
use crate::{
    ir::mlir::{Attr, Block, Module, Op, Value},
    lower::has_tensors,
    report::{self, Failure, Result},
};
use std::collections::{HashMap, HashSet};

/// Inlining can make a module exponentially larger.
const MAX_OPS: usize = 1 << 20;
const MAX_CALL_DEPTH: usize = 1000;

/// The dialects of the front ends, for which the host has no lowering.
const FOREIGN: [&str; 4] = ["stablehlo", "chlo", "tm_tensor", "vhlo"];

#[derive(Clone, Copy)]
pub struct Rules {
    /// `--math fast`.
    pub is_fast: bool,
    /// It has come from a front end.
    pub is_model: bool,
    pub is_gpu: bool,
    /// In kernels.
    pub index_bits: u32,
}

pub struct Importer<'m> {
    rules: Rules,
    pub messages: Messages,
    functions: HashMap<&'static str, Op<'m>>,
    values: HashMap<Value<'m>, Item>,
    /// The steps of each open block.
    blocks: Vec<Vec<Step<'m>>>,
    /// Set inside the body of an op, where all is one element's formula and there are no steps.
    body: Option<Body>,
    origin: Origin,
    calling: Vec<Op<'m>>,
    ops: usize,
}

struct Body {
    /// Whether the conditions around the current op hold.
    is_reached: Expr,
    /// What fails the call, and with which message.
    failures: Vec<(Expr, u32)>,
    /// What `linalg.index` gives.
    indices: Vec<Expr>,
}

impl<'m> Importer<'m> {
    pub fn new(module: &'m Module, rules: Rules, messages: Messages) -> Importer<'m> {
        let functions = module.body().ops().into_iter().filter(|op| op.is("func.func"));
        Importer {
            rules,
            messages,
            functions: functions.filter_map(|op| Some((op.symbol()?, op))).collect(),
            values: HashMap::new(),
            blocks: Vec::new(),
            body: None,
            origin: Origin::default(),
            calling: Vec::new(),
            ops: 0,
        }
    }

    /// The graph has an argument for each of the function's, and yields only tensors.
    pub fn function(&mut self, function: Op<'m>) -> Result<graph::Block<'m>> {
        self.origin = Origin::of(function);
        let forms = self.forms(function.signature().0)?;
        let arguments = Vec::from_iter(forms.iter().map(|form| self.given(form)));
        self.block(arguments.clone(), |this| {
            let items = forms.iter().zip(arguments).map(|(form, item)| this.unpack(form, item)).collect();
            let results = this.region(function.blocks()[0], items)?;
            let as_tensor = |item| match item {
                Item::Scalar(scalar) => Item::Tensor(this.define(&[], |_| scalar)),
                tensor => tensor,
            };
            Ok(results.into_iter().map(as_tensor).collect())
        })
    }

    /// Reads the ops of a block, and gives the operands of its last.
    fn region(&mut self, block: Block<'m>, arguments: Vec<Item>) -> Result<Vec<Item>> {
        let origin = self.origin.clone();
        self.values.extend(block.arguments().into_iter().zip(arguments));
        let mut ops = block.ops();
        let end = ops.pop().ok_or_else(|| self.refusal("has an empty region"))?;
        let read = ops.into_iter().try_for_each(|op| self.op(op));
        self.origin = origin;
        read.map(|()| self.items(&end.operands()))
    }

    fn op(&mut self, op: Op<'m>) -> Result<()> {
        self.ops += 1;
        if self.ops > MAX_OPS {
            return Err(op.error(format!("with its calls inlined, the program has more than {MAX_OPS} ops")));
        }
        self.origin = Origin::of(op);
        let earlier_failures = self.body.as_ref().map_or(0, |body| body.failures.len());
        let results = match self.results_of(op) {
            Err(_) if self.body.is_none() && !self.is_foreign(op) => {
                self.origin = Origin::of(op);
                self.on_the_host(op)?
            }
            results => results?,
        };
        if results.len() != op.results().len() {
            return Err(self.refusal("has a wrong number of results"));
        }
        for (value, item) in op.results().into_iter().zip(results) {
            let item = self.conform(item, value.ty())?;
            let item = self.guarded(item, earlier_failures);
            self.values.insert(value, item);
        }
        Ok(())
    }

    /// In a body the code goes on after a failure. What an op gives then must not reach memory.
    fn guarded(&mut self, item: Item, earlier_failures: usize) -> Item {
        let Some(body) = self.body.as_ref().filter(|body| body.failures.len() > earlier_failures) else {
            return item;
        };
        let mask =
            body.failures[earlier_failures..].iter().fold(body.is_reached, |mask, &(fails, _)| mask & !fails);
        match item {
            Item::Scalar(scalar) => Item::Scalar(scalar.masked(mask)),
            Item::Tensor(tensor) => Item::Tensor(self.define(&tensor.shape, |at| tensor.at(at).masked(mask))),
        }
    }

    fn results_of(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        if op.types().any(|ty| ty.is_tensor()) {
            self.forms(op.types())?;
        }
        match op.dialect() {
            "stablehlo" | "chlo" => self.stablehlo(op),
            "tm_tensor" => self.tm_tensor(op),
            "tensor" => self.tensor_op(op).map(|item| vec![item]),
            "linalg" if op.body().is_some() => self.structured(op),
            "scf" => self.control(op),
            _ if op.is("func.call") => self.call(op, "callee", self.items(&op.operands())),
            _ => self.scalar_op(op),
        }
    }

    /// Whether it holds or calls what the host cannot lower.
    fn is_foreign(&self, op: Op<'m>) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![op]);
        while let Some(outer) = pending.pop() {
            for inner in outer.walk() {
                if FOREIGN.contains(&inner.dialect())
                    || inner.attr("value").is_some_and(Attr::is_resource)
                    || self.ops > MAX_OPS
                {
                    return true;
                }
                pending.extend(self.callee(inner, "callee").filter(|&callee| seen.insert(callee)));
            }
        }
        false
    }

    fn callee(&self, op: Op<'m>, attr: &str) -> Option<Op<'m>> {
        let first = |attr: Attr| attr.as_array().map_or(Some(attr), |all| all.first().copied());
        let name = first(op.attr(attr)?)?;
        self.functions.get(name.as_symbol().map(|(_, name)| name).or(name.as_str())?).copied()
    }

    fn call(&mut self, op: Op<'m>, attr: &str, arguments: Vec<Item>) -> Result<Vec<Item>> {
        let callee = self.callee(op, attr).filter(|callee| callee.blocks().len() == 1);
        let callee = callee.ok_or_else(|| self.refusal("needs a function of one block"))?;
        let ops = callee.walk();
        // With `bufferization`, a tensor is more than a value.
        let has_formulas = self.body.is_some() || ops.iter().any(|&op| has_tensors(op));
        if !has_formulas || ops.iter().any(|op| op.dialect() == "bufferization") {
            return Err(self.refusal("calls a function that is not about the values of tensors"));
        }
        if self.calling.contains(&callee) || self.calling.len() >= MAX_CALL_DEPTH {
            return Err(self.refusal(format!("is recursive, or more than {MAX_CALL_DEPTH} calls deep")));
        }
        self.calling.push(callee);
        let results = self.region(callee.blocks()[0], arguments);
        self.calling.pop();
        results
    }

    fn on_the_host(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let inside: HashSet<Op> = op.walk().into_iter().collect();
        let mut seen = HashSet::new();
        let is_input = |value: &Value<'m>| !value.owner().is_some_and(|owner| inside.contains(&owner));
        let inputs = op.walk().into_iter().flat_map(Op::operands).filter(is_input);
        let inputs = Vec::from_iter(
            inputs.filter(|&value| seen.insert(value)).map(|value| (value, self.values[&value])),
        );
        let forms = self.forms(op.results().into_iter().map(Value::ty))?;
        let results = Vec::from_iter(forms.iter().map(|form| self.given(&form.in_a_buffer())));
        if self.rules.is_gpu && inputs.iter().any(|(_, item)| item.as_tensor().is_some()) {
            let text =
                format!("{} runs on the host, and its tensors are copied there and back", op.described());
            report::emit(op.place().message("warning", &text));
        }
        self.push(Step::Host { op, inputs, results: results.clone() });
        Ok(results)
    }

    fn items(&self, values: &[Value<'m>]) -> Vec<Item> {
        values.iter().map(|value| self.values[value]).collect()
    }

    /// Of a value whose type is that of a tensor.
    fn tensor(&self, value: Value<'m>) -> Tensor {
        self.values[&value].as_tensor().expect("it is a tensor")
    }

    fn tensors(&self, values: &[Value<'m>]) -> Result<Vec<Tensor>> {
        let tensor =
            |value| self.values[value].as_tensor().ok_or_else(|| self.refusal("takes only tensors here"));
        values.iter().map(tensor).collect()
    }

    /// A scalar, or the element of a tensor that has one.
    fn scalar(&self, value: Value<'m>) -> Expr {
        self.values[&value].element()
    }

    fn scalars(&self, values: &[Value<'m>]) -> Vec<Expr> {
        values.iter().map(|&value| self.scalar(value)).collect()
    }

    /// `why` follows the name of the current op.
    fn refusal(&self, why: impl std::fmt::Display) -> Failure {
        self.origin.place.clone().error(format!("`{}` {why}", self.origin.name))
    }

    fn unknown(&self) -> Failure {
        self.refusal("cannot be lowered")
    }
}
