//! Scalar expressions: what one element of a tensor is, in terms of its indices.
//!
//! Equal expressions are one object, and live as long as the job. Every expression is pure and cannot trap, so it may be
//! moved, repeated or dropped: a choice evaluates both sides, and a load that may be out of range has a mask.

mod bounds;
mod fold;
mod index;
mod real;
mod scalar;

pub use bounds::at_most;
pub use fold::Fold;
pub use index::{delinearize, linearize, product};
pub use real::Real;

use super::graph::Tensor;
use crate::ir::mlir::{Attr, Type};
use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    ops::Deref,
};

#[derive(Clone, Copy)]
pub struct Expr(&'static Node);

pub struct Node {
    /// Rises with each new expression, so it orders them the same way in every run.
    id: usize,
    pub ty: Type,
    pub head: Head,
    pub operands: Vec<Expr>,
    /// The numbers of the counters and locals that it depends on, sorted.
    variables: Vec<u32>,
    pub has: Contents,
    pub depth: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Head {
    /// An index from 0 up to its operand.
    Counter(u32),
    /// Any other value that a kernel or a fold binds.
    Local(u32),
    /// A value of the host code. A size is an index that is not negative.
    Host {
        number: u32,
        is_size: bool,
    },
    /// Of any type but `index`.
    Constant(Attr),
    /// An index: a constant, and a factor for each operand.
    Sum(i64, Vec<i64>),
    Product,
    /// Of indices that are not negative.
    Quotient,
    Remainder,
    /// An op of `arith`, `math` or `complex`, and its attributes as text.
    Op(&'static str, String),
    /// A mask, and an index for each axis. Where the mask is false it gives any value.
    Load(Tensor),
    /// The same from the tensor's buffer: a mask, and an offset in elements.
    Read(Tensor),
    /// Its second operand. If its first is true, the call fails with this message.
    Check(u32),
    Fold(fold::Layout),
    /// One of a fold's results.
    Part(usize),
}

/// What is anywhere in an expression.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub host: bool,
    pub load: bool,
    pub check: bool,
    pub fold: bool,
    pub math: bool,
}

type Signature = (Type, Head, Vec<Expr>);

thread_local! {
    static ALL: RefCell<HashMap<Signature, Expr>> = RefCell::default();
    static NUMBERS: Cell<u32> = const { Cell::new(0) };
}

pub fn next_number() -> u32 {
    NUMBERS.replace(NUMBERS.get() + 1)
}

impl Expr {
    /// As it is, without simplifying.
    fn intern(ty: Type, head: Head, operands: Vec<Expr>) -> Expr {
        ALL.with_borrow_mut(|all| {
            let id = all.len();
            *all.entry((ty, head, operands)).or_insert_with_key(|signature| Node::new(id, signature.clone()))
        })
    }

    /// A new index below `size`.
    pub fn counter(size: Expr) -> Expr {
        match size.as_int() {
            Some(1) => 0.into(),
            _ => Expr::intern(Type::index(), Head::Counter(next_number()), vec![size]),
        }
    }

    pub fn counters(sizes: &[Expr]) -> Vec<Expr> {
        sizes.iter().copied().map(Expr::counter).collect()
    }

    pub fn local(ty: Type) -> Expr {
        Expr::intern(ty, Head::Local(next_number()), Vec::new())
    }

    pub fn host(ty: Type) -> Expr {
        Expr::intern(ty, Head::Host { number: next_number(), is_size: false }, Vec::new())
    }

    pub fn host_size() -> Expr {
        Expr::intern(Type::index(), Head::Host { number: next_number(), is_size: true }, Vec::new())
    }

    pub fn load(tensor: Tensor, mask: Expr, indices: &[Expr]) -> Expr {
        Expr::access(Head::Load(tensor), tensor, [&[mask], indices].concat())
    }

    pub fn read(tensor: Tensor, mask: Expr, offset: Expr) -> Expr {
        Expr::access(Head::Read(tensor), tensor, vec![mask, offset])
    }

    fn access(head: Head, tensor: Tensor, operands: Vec<Expr>) -> Expr {
        match operands[0].as_bool() {
            Some(false) => Expr::zero(tensor.element),
            _ => Expr::intern(tensor.element, head, operands),
        }
    }

    pub fn checked(self, fails: Expr, message: u32) -> Expr {
        match fails.as_bool() {
            Some(false) => self,
            _ => Expr::intern(self.ty, Head::Check(message), vec![fails, self]),
        }
    }

    pub fn is_counter(self) -> bool {
        matches!(self.head, Head::Counter(_))
    }

    /// Of a counter, or of the 0 that stands for one.
    pub fn size(self) -> Expr {
        if self.is_counter() { self.operands[0] } else { 1.into() }
    }

    fn number(self) -> Option<u32> {
        match self.head {
            Head::Counter(number) | Head::Local(number) => Some(number),
            _ => None,
        }
    }

    pub fn depends_on(self, variable: Expr) -> bool {
        variable.number().is_some_and(|number| self.variables.binary_search(&number).is_ok())
    }

    pub fn has_variables(self) -> bool {
        !self.variables.is_empty()
    }

    /// Whether the host can compute it without any buffer.
    pub fn is_uniform(self) -> bool {
        !(self.has_variables() || self.has.load || self.has.check || self.has.fold)
    }

    /// The same kind of expression of other operands, simplified.
    pub fn with(self, operands: Vec<Expr>) -> Expr {
        if operands == self.operands {
            return self;
        }
        match &self.head {
            Head::Sum(constant, factors) => index::sum(*constant, factors.iter().copied().zip(operands)),
            Head::Product => product(&operands),
            Head::Quotient => operands[0] / operands[1],
            Head::Remainder => operands[0] % operands[1],
            Head::Op(name, attrs) => Expr::op_with(name, attrs, &operands, self.ty),
            Head::Load(tensor) | Head::Read(tensor) => Expr::access(self.head.clone(), *tensor, operands),
            Head::Check(message) => operands[1].checked(operands[0], *message),
            head => Expr::intern(self.ty, head.clone(), operands),
        }
    }

    /// Rebuilds it from the leaves up, with what `after` makes of each part. `before` may answer for a part instead.
    pub fn rewrite(
        self,
        done: &mut HashMap<Expr, Expr>,
        before: &impl Fn(Expr) -> Option<Expr>,
        after: &impl Fn(Expr) -> Expr,
    ) -> Expr {
        if let Some(result) = done.get(&self).copied().or_else(|| before(self)) {
            return result;
        }
        let operands = self.operands.iter().map(|operand| operand.rewrite(done, before, after)).collect();
        let result = after(self.with(operands));
        done.insert(self, result);
        result
    }

    /// With `values` for `variables`. Only where `mask` holds need those be in range.
    pub fn substitute_where(self, mask: Expr, variables: &[Expr], values: &[Expr]) -> Expr {
        let pairs = variables.iter().copied().zip(values.iter().copied());
        let mut done = HashMap::from_iter(pairs.filter(|(variable, _)| variable.number().is_some()));
        let unaffected =
            |part: Expr| variables.iter().all(|&variable| !part.depends_on(variable)).then_some(part);
        // What was rebuilt may also have become a part of one of the values, which a mask does not harm.
        self.rewrite(&mut done, &unaffected, &|part| part.with_mask(mask))
    }

    /// Where `mask` is false, no part of it reaches memory or fails.
    pub fn masked(self, mask: Expr) -> Expr {
        let unaffected = |part: Expr| (!part.has.load && !part.has.check).then_some(part);
        self.rewrite(&mut HashMap::new(), &unaffected, &|part| part.with_mask(mask))
    }

    fn with_mask(self, mask: Expr) -> Expr {
        match self.head {
            Head::Load(_) | Head::Read(_) | Head::Check(_) if mask.as_bool() != Some(true) => {
                self.with([&[mask & self.operands[0]], &self.operands[1..]].concat())
            }
            _ => self,
        }
    }

    /// With other expressions for some parts that reach memory.
    pub fn replace_loads(self, replacements: &mut HashMap<Expr, Expr>) -> Expr {
        self.rewrite(replacements, &|part| (!part.has.load).then_some(part), &|part| part)
    }

    pub fn substitute(self, variables: &[Expr], values: &[Expr]) -> Expr {
        self.substitute_where(true.into(), variables, values)
    }
}

pub fn sizes(counters: &[Expr]) -> Vec<Expr> {
    counters.iter().map(|counter| counter.size()).collect()
}

/// How often loops over these counters run.
pub fn steps(counters: &[Expr]) -> Expr {
    product(&sizes(counters))
}

/// Each distinct part of `roots`, operands first. It looks inside only those that `enters` accepts.
pub fn parts(roots: &[Expr], enters: impl Fn(Expr) -> bool) -> Vec<Expr> {
    fn visit(expr: Expr, enters: &dyn Fn(Expr) -> bool, seen: &mut HashSet<Expr>, all: &mut Vec<Expr>) {
        if seen.insert(expr) {
            if enters(expr) {
                expr.operands.iter().for_each(|&operand| visit(operand, enters, seen, all));
            }
            all.push(expr);
        }
    }
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    roots.iter().for_each(|&root| visit(root, &enters, &mut seen, &mut all));
    all
}

/// The tensors whose buffers they read, in order of first use.
pub fn tensors_read(roots: &[Expr]) -> Vec<Tensor> {
    let mut seen = HashSet::new();
    let tensor = |part: Expr| if let Head::Read(tensor) = part.head { Some(tensor) } else { None };
    let all = parts(roots, |part| part.has.load).into_iter().filter_map(tensor);
    all.filter(|&tensor| seen.insert(tensor)).collect()
}

impl Node {
    #[allow(clippy::new_ret_no_self)]
    fn new(id: usize, (ty, head, operands): Signature) -> Expr {
        let mut variables = Vec::from_iter(operands.iter().flat_map(|operand| operand.variables.clone()));
        match &head {
            Head::Counter(number) | Head::Local(number) => variables.push(*number),
            Head::Fold(layout) => {
                let bound = &operands[..layout.bound()];
                variables.retain(|&number| bound.iter().all(|variable| variable.number() != Some(number)))
            }
            _ => {}
        }
        variables.sort_unstable();
        variables.dedup();
        let any = |has: fn(Contents) -> bool| operands.iter().any(|operand| has(operand.has));
        let has = Contents {
            host: matches!(head, Head::Host { .. }) || any(|has| has.host),
            load: matches!(head, Head::Load(_) | Head::Read(_)) || any(|has| has.load),
            check: matches!(head, Head::Check(_)) || any(|has| has.check),
            fold: matches!(head, Head::Fold(_)) || any(|has| has.fold),
            math: matches!(head, Head::Op(name, _) if !name.starts_with("arith.")) || any(|has| has.math),
        };
        let depth = operands.iter().map(|operand| operand.depth + 1).max().unwrap_or(0);
        Expr(Box::leak(Box::new(Node { id, ty, head, operands, variables, has, depth })))
    }
}

impl Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.0
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.id == other.id
    }
}

impl Eq for Expr {}

impl PartialOrd for Expr {
    fn partial_cmp(&self, other: &Expr) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Expr {
    fn cmp(&self, other: &Expr) -> std::cmp::Ordering {
        self.id.cmp(&other.id)
    }
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
