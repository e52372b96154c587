//! Writes an expression for all values of one short counter at once. What depends on that *lane* becomes a vector, and
//! all else stays a scalar. Each lane meets the ops that a scalar would, in their order.

use super::{Array, Code, Memory, Name, from_stored, list, to_stored};
use crate::{
    ir::mlir::{INTEGER_PREDICATES, Type},
    program::{
        expr::{self, Expr, Fold, Head, at_most},
        graph::{Tensor, stored_type},
    },
};

/// Up to this stride, one wide load and a shuffle are quicker than a load for each lane.
pub const MAX_SHUFFLED_STRIDE: i64 = 4;

/// An op of kiln's own, only for lanes. Each `i32` holds two `i16`s, and it adds the products of those.
pub const DOT_OF_PAIRS: &str = "kiln.dot_of_pairs";

#[derive(Clone)]
pub struct Lanes {
    lane: Expr,
    /// The lane, and the locals that are vectors.
    varying: Vec<Expr>,
}

/// Whether `roots` can be written in lanes along this counter, with vectors for these locals.
pub fn can_be_in_lanes(roots: &[Expr], counter: Expr, locals: &[Expr]) -> bool {
    let parts = expr::parts(roots, |_| true);
    let folds = parts.iter().filter_map(|&part| Fold::of(part));
    let locals = Vec::from_iter(
        folds.flat_map(|fold| [fold.accumulators, fold.items].concat()).chain(locals.to_vec()),
    );
    let is_carried = |part: Expr| locals.iter().any(|&local| part.depends_on(local));
    let varies = |part: Expr| part.depends_on(counter) || is_carried(part);
    parts.iter().filter(|&&part| varies(part)).all(|part| {
        let fits = match part.head {
            Head::Counter(_) | Head::Check(_) => !varies(part.operands[0]),
            Head::Read(_) => !part.operands.iter().any(|&operand| is_carried(operand) || operand.has.fold),
            _ => true,
        };
        let is_plain = |value: &Expr| [1, 8, 16, 32, 64].contains(&value.bits());
        fits && is_plain(part) && part.operands.iter().all(is_plain)
    })
}

impl<M: Memory> Code<M> {
    /// `lane` is a counter of a known size. Nothing that depends on it may be known yet.
    pub fn in_lanes<T>(&mut self, lane: Expr, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.lanes.replace(Lanes { lane, varying: vec![lane] });
        let result = self.scoped(write);
        self.lanes = outer;
        result
    }

    fn lane(&self) -> Expr {
        self.lanes.as_ref().expect("lanes are open").lane
    }

    fn width(&self) -> i64 {
        self.lane().size().as_int().expect("a vector's size is known")
    }

    pub(super) fn is_vector(&self, expr: Expr) -> bool {
        self.lanes.iter().flat_map(|lanes| &lanes.varying).any(|&variable| expr.depends_on(variable))
    }

    pub fn vector_type(&self, element: Type) -> String {
        format!("vector<{}x{element}>", self.width())
    }

    /// Spread over all lanes, unless it is a vector already.
    pub fn vector(&mut self, expr: Expr) -> Name {
        let value = self.value(expr);
        if self.is_vector(expr) {
            return value;
        }
        self.result(format_args!("vector.broadcast {value} : {} to {}", expr.ty, self.vector_type(expr.ty)))
    }

    pub fn vectors(&mut self, exprs: &[Expr]) -> Vec<Name> {
        exprs.iter().map(|&expr| self.vector(expr)).collect()
    }

    /// From here on, these locals are these vectors.
    pub fn bind_vectors(&mut self, locals: &[Expr], names: &[Name]) {
        self.lanes.as_mut().expect("lanes are open").varying.extend(locals);
        self.bind_all(locals, names);
    }

    pub fn vector_local(&mut self, name: Name, element: Type) -> Expr {
        let local = Expr::local(element);
        self.bind_vectors(&[local], &[name]);
        local
    }

    /// As [`Code::fold`], with a vector for each accumulator.
    pub fn fold_vectors(&mut self, fold: &Fold, counters: &[Expr], current: Vec<Name>) -> Vec<Name> {
        let [first, rest @ ..] = counters else {
            let outer = self.lanes.clone();
            self.bind_vectors(&fold.accumulators, &current);
            let items = self.vectors(&fold.terms);
            self.bind_vectors(&fold.items, &items);
            let nexts = self.vectors(&fold.nexts);
            self.lanes = outer;
            return nexts;
        };
        let types = Vec::from_iter(fold.firsts.iter().map(|first| self.vector_type(first.ty)));
        self.carrying([0.into(), first.size(), 1.into()], &current, &types, |code, index, carried| {
            code.set(&[*first], &[index]);
            code.fold_vectors(fold, rest, carried)
        })
    }

    pub fn some_lanes(
        &mut self,
        vector: Name,
        (width, element): (i64, Type),
        lanes: impl Iterator<Item = i64>,
    ) -> Name {
        let ty = format!("vector<{width}x{element}>");
        self.result(format_args!("vector.shuffle {vector}, {vector} [{}] : {ty}, {ty}", list(lanes)))
    }

    pub fn one_lane(&mut self, vector: Name, (width, element): (i64, Type), lane: i64) -> Expr {
        let name = self.result(format_args!(
            "vector.extract {vector}[{lane}] : {element} from vector<{width}x{element}>"
        ));
        self.local(name, element)
    }

    /// What is not written as its scalar is, with vectors for its operands.
    pub(super) fn compute_in_lanes(&mut self, expr: Expr) -> Option<Name> {
        match &expr.head {
            Head::Counter(_) => Some(self.multiples(1, Type::index())),
            Head::Read(tensor) => Some(self.read_lanes(expr, *tensor)),
            Head::Op("arith.cmpi", _) => self.compare_lanes(expr),
            Head::Op(DOT_OF_PAIRS, _) => Some(self.dot_of_pairs(&expr.operands)),
            _ => None,
        }
    }

    /// In the form for which LLVM has `pmaddwd`.
    fn dot_of_pairs(&mut self, operands: &[Expr]) -> Name {
        let (word, count) = (Type::int(32), 2 * self.width());
        let (words, [narrow, wide]) =
            (self.vector_type(word), [16, 32].map(|bits| format!("vector<{count}xi{bits}>")));
        let [left, right] = [operands[0], operands[1]].map(|pairs| {
            let pairs = self.vector(pairs);
            let halves = self.result(format_args!("vector.bitcast {pairs} : {words} to {narrow}"));
            self.result(format_args!("arith.extsi {halves} : {narrow} to {wide}"))
        });
        let products = self.result(format_args!("arith.muli {left}, {right} : {wide}"));
        let [even, odd] =
            [0, 1].map(|first| self.some_lanes(products, (count, word), (first..count).step_by(2)));
        self.result(format_args!("arith.addi {even}, {odd} : {words}"))
    }

    fn multiples(&mut self, factor: i64, element: Type) -> Name {
        let numbers = list((0..self.width()).map(|lane| lane * factor));
        self.result(format_args!("arith.constant dense<[{numbers}]> : {}", self.vector_type(element)))
    }

    /// Indices that move steadily with the lane are compared in 32 bits, of which a register holds twice as many.
    fn compare_lanes(&mut self, comparison: Expr) -> Option<Name> {
        let (&[left, right], lane, narrow) = (&comparison.operands[..], self.lane(), Type::int(32)) else {
            return None;
        };
        let is_this =
            |predicate: &&str| !predicate.starts_with('u') && left.compare(predicate, right) == comparison;
        if left.ty != Type::index() || comparison.has.load {
            return None;
        }
        let stride = (left - right).stride(lane)?.as_int().filter(|stride| stride.abs() < 1 << 16)?;
        let (rest, predicate) = (right - left + lane * stride, INTEGER_PREDICATES.into_iter().find(is_this)?);
        if self.is_vector(rest) {
            return None;
        }
        let limit = rest.maximum(-(1 << 30)).minimum(1 << 30).cast("arith.index_cast", narrow);
        let moves = self.multiples(stride, narrow);
        let moves = self.vector_local(moves, narrow);
        Some(self.value(moves.compare(predicate, limit)))
    }

    fn read_lanes(&mut self, read: Expr, tensor: Tensor) -> Name {
        let (&[mask, offset], lane, width) = (&read.operands[..], self.lane(), self.width()) else {
            unreachable!()
        };
        let stride =
            offset.stride(lane).and_then(Expr::as_int).filter(|by| (1..=MAX_SHUFFLED_STRIDE).contains(by));
        let Some(stride) = stride else {
            let elements =
                self.values(&Vec::from_iter((0..width).map(|nth| read.substitute(&[lane], &[nth.into()]))));
            return self.result(format_args!(
                "vector.from_elements {} : {}",
                list(elements),
                self.vector_type(read.ty)
            ));
        };
        let (array, start, stored) = (M::array(self, tensor), offset - lane * stride, stored_type(read.ty));
        let length = width * (stride as u64).next_power_of_two() as i64;
        let load = |code: &mut Self, start: Expr| {
            let all = code.load_vector(&array, start, length);
            if stride == 1 {
                all
            } else {
                code.some_lanes(all, (length, stored), (0..width).map(|nth| nth * stride))
            }
        };
        // A lane that is masked may get any value, so only the buffer's ends need care.
        let is_inside = start.compare("sge", 0) & start.compare("sle", tensor.count() - length);
        let name = if mask.as_bool() == Some(true) && (stride == 1 || at_most(start + length, tensor.count()))
        {
            load(self, start)
        } else if stride == 1 && !self.is_vector(mask) && at_most(length, tensor.count()) {
            load(self, mask.select(start, 0.into()))
        } else {
            let (condition, ty) = (self.value(is_inside), [self.vector_type(stored)]);
            let name = self.result(format_args!("scf.if {condition} -> {} {{", ty[0]));
            self.region(&ty, |code| vec![load(code, start)]);
            self.line("} else {");
            self.region(&ty, |code| vec![code.load_near_an_end(&array, tensor.count(), start, stride)]);
            self.line("}");
            name
        };
        let stored = self.vector_local(name, stored);
        self.value(from_stored(stored, read.ty))
    }

    fn load_near_an_end(&mut self, array: &Array, count: Expr, start: Expr, stride: i64) -> Name {
        let (width, stored) = (self.width(), stored_type(array.element));
        let (cells, array) =
            (self.at_start(|code| code.array(width, stored, "")), Array { element: stored, ..array.clone() });
        self.store_lanes(&cells, self.lane(), Expr::zero(stored));
        let (first, end) =
            ((Expr::from(0) - start).maximum(0), (count - start).maximum(0).minimum(width * stride));
        self.stepping([first.div_ceil(stride), end.div_ceil(stride), 1.into()], |code, nth| {
            let value = code.load(&array, start + nth * stride);
            code.store(&cells, nth, value);
        });
        self.load_vector(&cells, 0.into(), width)
    }

    /// `offset` moves by one with each lane.
    pub fn load_lanes(&mut self, array: &Array, offset: Expr) -> Expr {
        let name = self.load_vector(array, offset - self.lane(), self.width());
        self.vector_local(name, array.element)
    }

    fn load_vector(&mut self, array: &Array, start: Expr, length: i64) -> Name {
        let (start, stored) = (self.value(start), stored_type(array.element));
        self.result(format_args!(
            "vector.load {}[{start}] : {}, vector<{length}x{stored}>",
            array.name, array.ty
        ))
    }

    pub fn store_lanes(&mut self, array: &Array, offset: Expr, value: Expr) {
        let (lane, width, stored) = (self.lane(), self.width(), stored_type(value.ty));
        let vector = self.vector(to_stored(value));
        if offset.stride(lane).and_then(Expr::as_int) == Some(1) {
            let (start, ty) = (self.value(offset - lane), self.vector_type(stored));
            return self
                .line(format_args!("vector.store {vector}, {}[{start}] : {}, {ty}", array.name, array.ty));
        }
        for nth in 0..width {
            let element = self.one_lane(vector, (width, stored), nth);
            self.store(array, offset.substitute(&[lane], &[nth.into()]), element);
        }
    }
}
