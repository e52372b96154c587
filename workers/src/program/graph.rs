//! A function on tensors: blocks of steps, and a formula for each tensor that is computed.

use super::{
    constant::Constant,
    expr::{Expr, Head, linearize, next_number, product},
};
use crate::{
    inspect::remarks::Subject,
    ir::mlir::{Op, Type, Value},
    report::Place,
};
use std::{
    collections::HashSet,
    hash::{Hash, Hasher},
    ops::Deref,
};

/// Up to this many elements, a tensor that reads no other is worked out wherever it is used. Shapes are such.
pub const TINY: i64 = 16;

/// A formula that reads no tensor is repeated for each user up to this depth, or three times that if it is tiny.
const MAX_FREE_DEPTH: u32 = 16;

/// A value, which never changes. It lives as long as the job.
#[derive(Clone, Copy)]
pub struct Tensor(&'static Definition);

pub struct Definition {
    id: u32,
    /// Integers have no sign.
    pub element: Type,
    pub shape: Vec<Expr>,
    pub source: Source,
    pub origin: Origin,
}

pub enum Source {
    /// A counter for each axis, and the element there.
    Formula {
        counters: Vec<Expr>,
        element: Expr,
        buffer: Buffer,
    },
    /// In row-major order.
    Data(Constant),
    Undefined,
    /// An argument, or the result of a step.
    Given,
}

/// Whether a formula gets one.
#[derive(Clone, Copy, PartialEq)]
pub enum Buffer {
    /// It is *free*: it is repeated for each of its users.
    Avoided,
    UnlessFused,
    Required,
}

/// The op in the user's module that something comes from.
#[derive(Clone, Default)]
pub struct Origin {
    pub place: Place,
    pub name: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Scalar(Expr),
    Tensor(Tensor),
}

#[derive(Default)]
pub struct Block<'m> {
    pub arguments: Vec<Item>,
    pub steps: Vec<Step<'m>>,
    pub yielded: Vec<Item>,
}

pub enum Step<'m> {
    /// The place from which on the tensor can have a buffer.
    Define(Tensor),
    Update(Update),
    /// The host computes a value once, as it must for a size that it reads from a tensor.
    Let {
        name: Expr,
        value: Expr,
    },
    /// `{0}`, `{1}` and so on in the message stand for `values`, which are indices.
    Require {
        holds: Expr,
        message: u32,
        values: Vec<Expr>,
    },
    If {
        condition: Expr,
        arms: [Block<'m>; 2],
        results: Vec<Item>,
    },
    /// As `scf.while`: the first block yields a condition, and then the second block's arguments.
    While {
        firsts: Vec<Item>,
        blocks: [Block<'m>; 2],
        results: Vec<Item>,
    },
    /// An op that the host runs as it is, with all values that it uses from outside.
    Host {
        op: Op<'m>,
        inputs: Vec<(Value<'m>, Item)>,
        results: Vec<Item>,
    },
}

/// `result` is `base` with some elements replaced.
pub struct Update {
    pub result: Tensor,
    pub base: Tensor,
    pub store: Store,
}

/// For each value of the counters, where the mask holds, the element at `offset` becomes `value`.
#[derive(Clone)]
pub struct Store {
    /// Different values of these reach different elements.
    pub counters: Vec<Expr>,
    /// Different values of these may reach the same, in any order.
    pub colliding: Vec<Expr>,
    pub mask: Expr,
    pub offset: Expr,
    pub value: Expr,
    /// What stands in `value` for the element that was there.
    pub old: Expr,
}

impl Tensor {
    pub fn new(element: Type, shape: Vec<Expr>, source: Source, origin: Origin) -> Tensor {
        Tensor(Box::leak(Box::new(Definition { id: next_number(), element, shape, source, origin })))
    }

    pub fn count(self) -> Expr {
        product(&self.shape)
    }

    pub fn bytes(self) -> Expr {
        self.count() * element_bytes(self.element).expect("a buffer holds its elements")
    }

    /// Whether these indices are in range.
    pub fn has(self, indices: &[Expr]) -> Expr {
        indices
            .iter()
            .zip(&self.shape)
            .fold(true.into(), |all: Expr, (index, &size)| all & index.is_below(size))
    }

    pub fn at(self, indices: &[Expr]) -> Expr {
        self.at_where(true.into(), indices)
    }

    /// The indices need be in range only where `mask` holds.
    pub fn at_where(self, mask: Expr, indices: &[Expr]) -> Expr {
        match &self.source {
            _ if self.count().as_int() == Some(0) => Expr::zero(self.element),
            Source::Formula { counters, element, buffer: Buffer::Avoided } => {
                element.substitute_where(mask, counters, indices)
            }
            Source::Undefined => Expr::zero(self.element),
            _ => Expr::load(self, mask, indices),
        }
    }

    /// Whether `expr` loads from it, itself or through formulas.
    pub fn feeds(self, expr: Expr) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![expr]);
        // No dispatch has more than this fused into it.
        while let Some(part) = pending.pop().filter(|_| seen.len() < 1 << 12) {
            match part.head {
                Head::Load(tensor) if tensor == self => return true,
                _ if !part.has.load || !seen.insert(part) => continue,
                Head::Load(tensor)
                    if let Source::Formula { element, .. } = tensor.source
                        && tensor.id > self.id =>
                {
                    pending.push(element)
                }
                _ => {}
            }
            pending.extend(&part.operands);
        }
        false
    }

    /// What writes each element of a formula.
    pub fn store(self) -> Option<Store> {
        let Source::Formula { counters, element, .. } = &self.source else { return None };
        Some(Store::plain(counters.clone(), linearize(counters, &self.shape), *element))
    }
}

/// Whether a formula costs no more to repeat than to load: it is a view, perhaps padded, or a little arithmetic on indices.
pub fn is_free(element: Expr, count: Expr) -> bool {
    let is_cheap = |expr: Expr| {
        let is_tiny = count.as_int().is_some_and(|count| count <= TINY);
        let is_small = if is_tiny {
            expr.depth <= 3 * MAX_FREE_DEPTH
        } else {
            expr.depth <= MAX_FREE_DEPTH && !expr.has.math
        };
        expr.is_uniform() || (is_small && !(expr.has.load || expr.has.check || expr.has.fold))
    };
    let is_view =
        |expr: Expr| matches!(expr.head, Head::Load(_)) && expr.operands.iter().copied().all(is_cheap);
    is_cheap(element)
        || is_view(element)
        || matches!(element.operands[..], [inside, source, padding]
            if element.name() == "arith.select" && is_cheap(inside) && is_view(source) && is_cheap(padding))
}

impl Store {
    pub fn plain(counters: Vec<Expr>, offset: Expr, value: Expr) -> Store {
        Store {
            counters,
            colliding: Vec::new(),
            mask: true.into(),
            offset,
            value,
            old: Expr::local(value.ty),
        }
    }

    pub fn exprs(&self) -> [Expr; 3] {
        [self.mask, self.offset, self.value]
    }

    /// With the counters, for their sizes.
    pub fn all_exprs(&self) -> Vec<Expr> {
        [&self.exprs()[..], &self.counters, &self.colliding].concat()
    }

    pub fn map(&self, each: impl FnMut(Expr) -> Expr) -> Store {
        let [mask, offset, value] = self.exprs().map(each);
        Store { mask, offset, value, ..self.clone() }
    }
}

impl Origin {
    pub fn of(op: Op) -> Origin {
        Origin { place: op.place(), name: op.location().original_op().map_or(op.name(), |name| name.leak()) }
    }

    pub fn subject(&self) -> Subject {
        Subject { name: self.name.into(), place: self.place.clone() }
    }
}

impl Item {
    /// The scalar, or the first element of the tensor.
    pub fn element(self) -> Expr {
        match self {
            Item::Scalar(scalar) => scalar,
            Item::Tensor(tensor) => tensor.at(&vec![0.into(); tensor.shape.len()]),
        }
    }

    pub fn as_tensor(self) -> Option<Tensor> {
        if let Item::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn as_scalar(self) -> Option<Expr> {
        if let Item::Scalar(scalar) = self { Some(scalar) } else { None }
    }
}

/// What an element is in a buffer. An `index` is as wide on a device as on the host.
pub fn stored_type(element: Type) -> Type {
    match element {
        _ if element == Type::int(1) => Type::int(8),
        _ if element == Type::index() => Type::int(64),
        _ => element,
    }
}

/// `None` for what a buffer cannot hold.
pub fn element_bytes(element: Type) -> Option<i64> {
    let bits = element.element().bits(64).filter(|&bits| (1..=64).contains(&bits) && !element.is_ranked())?;
    Some(i64::from(bits.div_ceil(8).next_power_of_two()) * if element.is_complex() { 2 } else { 1 })
}

impl Deref for Tensor {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        self.0
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        self.id == other.id
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
