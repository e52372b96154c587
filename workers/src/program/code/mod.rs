//! Writes expressions and loops as MLIR's text, for dispatches and for the host. None of it is the user's text.

mod lanes;

pub use lanes::{DOT_OF_PAIRS, MAX_SHUFFLED_STRIDE, can_be_in_lanes};

use super::{
    expr::{Expr, Fold, Head},
    graph::{Tensor, stored_type},
};
use crate::ir::mlir::Type;
use std::{
    collections::HashMap,
    fmt::{self, Display, Write},
    mem,
};

/// A value in the text.
#[derive(Clone, Copy, PartialEq)]
pub struct Name(usize);

/// A memref of rank 1.
#[derive(Clone)]
pub struct Array {
    pub name: Name,
    pub ty: String,
    pub element: Type,
}

/// How expressions reach memory.
pub trait Memory: Sized {
    fn read(code: &mut Code<Self>, tensor: Tensor, offset: Name) -> Name;
    fn fail(code: &mut Code<Self>, message: u32);

    /// A tensor's buffer, for code that has lanes.
    fn array(_: &Code<Self>, _: Tensor) -> Array {
        unreachable!("only kernels have lanes")
    }

    /// What is computed instead of an op.
    fn in_place_of(_: &Code<Self>, _: Expr) -> Option<Expr> {
        None
    }
}

pub struct Code<M> {
    /// What comes before all else.
    start: String,
    text: String,
    pub memory: M,
    names: usize,
    /// What has been computed in each open region, and for a fold its results.
    known: Vec<HashMap<Expr, Vec<Name>>>,
    lanes: Option<lanes::Lanes>,
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

impl<M: Memory> Code<M> {
    pub fn new(memory: M) -> Code<M> {
        Code {
            start: String::new(),
            text: String::new(),
            memory,
            names: 0,
            known: vec![HashMap::new()],
            lanes: None,
        }
    }

    pub fn finish(self) -> String {
        self.start + &self.text
    }

    /// Writes where its values serve every region.
    pub fn at_start<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (text, known) = (mem::take(&mut self.text), mem::replace(&mut self.known, vec![HashMap::new()]));
        let result = write(self);
        self.start += &mem::replace(&mut self.text, text);
        self.known = known;
        result
    }

    pub fn name(&mut self) -> Name {
        self.names += 1;
        Name(self.names)
    }

    pub fn line(&mut self, text: impl Display) {
        let _ = writeln!(self.text, "{text}");
    }

    /// Writes an op, or its first line, and names its results.
    pub fn results(&mut self, count: usize, text: impl Display) -> Vec<Name> {
        let names = Vec::from_iter((0..count).map(|_| self.name()));
        self.line(format_args!("{}{}{text}", list(&names), if count == 0 { "" } else { " = " }));
        names
    }

    pub fn result(&mut self, text: impl Display) -> Name {
        self.results(1, text)[0]
    }

    /// From here to the end of the region, `expr` is this value.
    pub fn bind(&mut self, expr: Expr, name: Name) {
        self.bind_results(expr, vec![name]);
    }

    pub fn bind_results(&mut self, fold: Expr, names: Vec<Name>) {
        self.known.last_mut().expect("the outermost stays").insert(fold, names);
    }

    pub fn bind_all(&mut self, exprs: &[Expr], names: &[Name]) {
        exprs.iter().zip(names).for_each(|(&expr, &name)| self.bind(expr, name));
    }

    /// An expression for a value that was written by hand.
    pub fn local(&mut self, name: Name, ty: Type) -> Expr {
        let local = Expr::local(ty);
        self.bind(local, name);
        local
    }

    /// Gives counters their values. Nothing that depends on them may be known yet.
    pub fn set(&mut self, counters: &[Expr], values: &[Expr]) {
        for (&counter, &value) in counters.iter().zip(values).filter(|(counter, _)| counter.is_counter()) {
            let name = self.value(value);
            self.bind(counter, name);
        }
    }

    /// What is computed in `write` is forgotten afterwards.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.known.push(HashMap::new());
        let result = write(self);
        self.known.pop();
        result
    }

    /// The inside of a region, which yields what `write` returns.
    pub fn region(&mut self, types: &[impl Display], write: impl FnOnce(&mut Self) -> Vec<Name>) {
        let yielded = self.scoped(write);
        self.line(format_args!("\"scf.yield\"({}) : ({}) -> ()", list(yielded), list(types)));
    }

    /// A loop that carries values of these types. `write` gets the index and those, and returns the next.
    pub fn carrying(
        &mut self,
        range: [Expr; 3],
        firsts: &[Name],
        types: &[impl Display],
        write: impl FnOnce(&mut Self, Expr, Vec<Name>) -> Vec<Name>,
    ) -> Vec<Name> {
        let ([start, end, step], index) = (range.map(|bound| self.value(bound)), self.name());
        let carried = Vec::from_iter(firsts.iter().map(|_| self.name()));
        let pairs = list(carried.iter().zip(firsts).map(|(own, first)| format!("{own} = {first}")));
        let state =
            if firsts.is_empty() { pairs } else { format!("iter_args({pairs}) -> ({})", list(types)) };
        let results = self
            .results(firsts.len(), format_args!("scf.for {index} = {start} to {end} step {step} {state} {{"));
        self.region(types, |code| {
            let index = code.local(index, Type::index());
            write(code, index, carried)
        });
        self.line("}");
        results
    }

    pub fn stepping(&mut self, range: [Expr; 3], write: impl FnOnce(&mut Self, Expr)) {
        if let [Some(start), Some(end), Some(step)] = range.map(Expr::as_int)
            && start < end
            && end <= start + step
        {
            return self.scoped(|code| write(code, range[0]));
        }
        self.carrying(range, &[], &[""; 0], |code, index, _| {
            write(code, index);
            Vec::new()
        });
    }

    pub fn repeat(&mut self, count: impl Into<Expr>, write: impl FnOnce(&mut Self, Expr)) {
        self.stepping([0.into(), count.into(), 1.into()], write);
    }

    /// A loop over each counter, the last innermost.
    pub fn nest(&mut self, counters: &[Expr], write: &mut dyn FnMut(&mut Self)) {
        let [first, rest @ ..] = counters else { return write(self) };
        self.repeat(first.size(), |code, index| {
            code.set(&[*first], &[index]);
            code.nest(rest, write);
        });
    }

    pub fn when(&mut self, condition: Expr, write: impl FnOnce(&mut Self)) {
        match condition.as_bool() {
            Some(true) => self.scoped(write),
            Some(false) => {}
            None => {
                let condition = self.value(condition);
                self.line(format_args!("scf.if {condition} {{"));
                self.scoped(write);
                self.line("}");
            }
        }
    }

    /// What `write` gives where `condition` holds, and else zero.
    pub fn or_zero(&mut self, condition: Expr, ty: Type, write: impl FnOnce(&mut Self) -> Name) -> Name {
        if condition.as_bool() == Some(true) {
            return write(self);
        }
        let (condition, zero) = (self.value(condition), self.value(Expr::zero(ty)));
        let result = self.result(format_args!("scf.if {condition} -> {ty} {{"));
        self.region(&[ty], |code| vec![write(code)]);
        self.line(format_args!("}} else {{ scf.yield {zero} : {ty} }}"));
        result
    }

    /// `space` is empty for the stack.
    pub fn array(&mut self, length: i64, element: Type, space: &str) -> Array {
        let ty = format!("memref<{length}x{}{space}>", stored_type(element));
        let op = if space.is_empty() { "memref.alloca() {alignment = 64}" } else { "memref.alloc()" };
        Array { name: self.result(format_args!("{op} : {ty}")), ty, element }
    }

    pub fn load_at(&mut self, array: &Array, offset: Name) -> Name {
        let stored = self.result(format_args!("memref.load {}[{offset}] : {}", array.name, array.ty));
        let stored = self.local(stored, stored_type(array.element));
        self.value(from_stored(stored, array.element))
    }

    pub fn load(&mut self, array: &Array, offset: Expr) -> Expr {
        let offset = self.value(offset);
        let name = self.load_at(array, offset);
        self.local(name, array.element)
    }

    pub fn store(&mut self, array: &Array, offset: Expr, value: Expr) {
        let (value, offset) = (self.value(to_stored(value)), self.value(offset));
        self.line(format_args!("memref.store {value}, {}[{offset}] : {}", array.name, array.ty));
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<Name> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    pub fn value(&mut self, expr: Expr) -> Name {
        self.computed(expr)[0]
    }

    fn computed(&mut self, expr: Expr) -> Vec<Name> {
        if let Some(names) = self.known.iter().rev().find_map(|known| known.get(&expr)) {
            return names.clone();
        }
        let names = match Fold::of(expr) {
            Some(fold) if self.is_vector(expr) => {
                let firsts = self.vectors(&fold.firsts);
                self.fold_vectors(&fold, &fold.counters, firsts)
            }
            Some(fold) => {
                let firsts = self.values(&fold.firsts);
                self.fold(&fold, &fold.counters, firsts)
            }
            None => vec![self.compute(expr)],
        };
        self.bind_results(expr, names.clone());
        names
    }

    /// Runs a fold over `counters`, which are the last of its own.
    pub fn fold(&mut self, fold: &Fold, counters: &[Expr], current: Vec<Name>) -> Vec<Name> {
        let [first, rest @ ..] = counters else {
            self.bind_all(&fold.accumulators, &current);
            let items = self.values(&fold.terms);
            self.bind_all(&fold.items, &items);
            return self.values(&fold.nexts);
        };
        let types = Vec::from_iter(fold.firsts.iter().map(|first| first.ty));
        self.carrying([0.into(), first.size(), 1.into()], &current, &types, |code, index, carried| {
            code.set(&[*first], &[index]);
            code.fold(fold, rest, carried)
        })
    }

    fn compute(&mut self, expr: Expr) -> Name {
        let (operands, is_vector) = (&expr.operands, self.is_vector(expr));
        if let Some(other) = M::in_place_of(self, expr) {
            return self.operands(&[other], is_vector)[0];
        }
        if is_vector && let Some(name) = self.compute_in_lanes(expr) {
            return name;
        }
        match &expr.head {
            Head::Constant(value) => self.result(format_args!("arith.constant {value}")),
            Head::Sum(constant, factors) if factors.is_empty() => {
                self.result(format_args!("arith.constant {constant} : index"))
            }
            Head::Sum(constant, factors) => {
                let mut terms = Vec::new();
                for (&term, &factor) in operands.iter().zip(factors) {
                    let names =
                        self.operands(&[term, factor.into()][..if factor == 1 { 1 } else { 2 }], is_vector);
                    terms.push(self.chain("arith.muli", names, is_vector));
                }
                terms.extend((*constant != 0).then(|| self.operands(&[(*constant).into()], is_vector)[0]));
                self.chain("arith.addi", terms, is_vector)
            }
            Head::Product => {
                let factors = self.operands(operands, is_vector);
                self.chain("arith.muli", factors, is_vector)
            }
            Head::Quotient => self.op("arith.divui", "", operands, expr.ty),
            Head::Remainder => self.op("arith.remui", "", operands, expr.ty),
            Head::Op(name, attrs) => self.op(name, attrs, operands, expr.ty),
            Head::Read(tensor) => {
                let offset = self.value(operands[1]);
                self.or_zero(operands[0], expr.ty, |code| M::read(code, *tensor, offset))
            }
            Head::Check(message) => {
                self.when(operands[0], |code| M::fail(code, *message));
                self.value(operands[1])
            }
            Head::Part(position) => self.computed(operands[0])[*position],
            Head::Counter(_) | Head::Local(_) | Head::Host { .. } | Head::Load(_) | Head::Fold(_) => {
                unreachable!("variables are bound before they are used, and loads are resolved")
            }
        }
    }

    fn operands(&mut self, exprs: &[Expr], as_vectors: bool) -> Vec<Name> {
        if as_vectors { self.vectors(exprs) } else { self.values(exprs) }
    }

    fn spelt(&self, ty: Type, is_vector: bool) -> String {
        if is_vector { self.vector_type(ty) } else { ty.to_string() }
    }

    fn chain(&mut self, op: &str, indices: Vec<Name>, is_vector: bool) -> Name {
        let ty = self.spelt(Type::index(), is_vector);
        let join = |left, right| self.result(format_args!("{op} {left}, {right} : {ty}"));
        indices.into_iter().reduce(join).expect("it has an operand")
    }

    fn op(&mut self, name: &str, attrs: &str, operands: &[Expr], ty: Type) -> Name {
        let mut operands = operands.to_vec();
        if let Some(divisor) = harmless_divisor(name, &operands) {
            operands[1] = divisor;
        }
        let is_vector = operands.iter().any(|&operand| self.is_vector(operand));
        let (names, ty) = (list(self.operands(&operands, is_vector)), self.spelt(ty, is_vector));
        let types = list(operands.iter().map(|operand| self.spelt(operand.ty, is_vector)));
        self.result(format_args!("\"{name}\"({names}) {{{attrs}}} : ({types}) -> {ty}"))
    }
}

/// 1 in the place of a divisor with which an integer division would trap.
fn harmless_divisor(name: &str, operands: &[Expr]) -> Option<Expr> {
    let is_signed = match name.strip_prefix("arith.")? {
        "divui" | "remui" | "ceildivui" => false,
        "divsi" | "remsi" | "ceildivsi" | "floordivsi" => true,
        _ => return None,
    };
    let [whole, divisor] = [operands[0], operands[1]];
    let mut traps = divisor.compare("eq", divisor.like(0.0));
    if is_signed {
        // Only 0 and the least number are their own negation.
        let is_least = whole.compare("eq", whole.like(0.0).binary("arith.subi", whole));
        traps = traps | (divisor.compare("eq", divisor.like(-1.0)) & is_least);
    }
    Some(traps.select(divisor.like(1.0), divisor))
}

pub fn to_stored(value: Expr) -> Expr {
    value.cast(
        if value.ty == Type::index() { "arith.index_cast" } else { "arith.extui" },
        stored_type(value.ty),
    )
}

pub fn from_stored(stored: Expr, element: Type) -> Expr {
    if element == Type::int(1) {
        stored.compare("ne", stored.like(0.0))
    } else {
        stored.cast("arith.index_cast", element)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.0)
    }
}
