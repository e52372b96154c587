//! Adds tensors and steps to the graph, in any dialect's terms.

use super::{Body, Importer};
use crate::{
    ir::mlir::{self, Type},
    program::{
        expr::{self, Expr, Head, at_most, delinearize, linearize, product},
        graph::{Block, Buffer, Item, Source, Step, Store, TINY, Tensor, Update, element_bytes, is_free},
    },
    report::Result,
};
use std::collections::HashMap;

/// Far more than any memory holds, and little enough that no offset overflows.
const MAX_ELEMENTS: u64 = 1 << 48;

/// What a value is like, before there is one.
#[derive(Clone)]
pub enum Form {
    Scalar(Type),
    /// A tensor of one integer, such as the counter of a loop. The host keeps it as a scalar.
    Number(Type),
    /// `None` is a size that comes with the value.
    Tensor(Type, Vec<Option<Expr>>),
}

impl Form {
    /// `None` for a tensor that no buffer holds.
    pub fn of(ty: Type) -> Option<Form> {
        if !ty.is_tensor() {
            return Some(Form::Scalar(ty));
        }
        let (element, shape) = (ty.element().signless(), ty.shape());
        let count =
            shape.iter().flatten().try_fold(1u64, |count, &size| count.checked_mul(size.max(1) as u64))?;
        element_bytes(element)
            .filter(|_| ty.is_ranked() && ty.encoding().is_none() && count <= MAX_ELEMENTS)?;
        Some(match element.scalar().is_some_and(|scalar| !scalar.is_float()) && shape.is_empty() {
            true => Form::Number(element),
            false => Form::Tensor(element, shape.into_iter().map(|size| size.map(Expr::from)).collect()),
        })
    }

    pub fn like(tensor: Tensor) -> Form {
        Form::Tensor(tensor.element, tensor.shape.iter().copied().map(Some).collect())
    }

    pub fn in_a_buffer(&self) -> Form {
        if let Form::Number(element) = self { Form::Tensor(*element, Vec::new()) } else { self.clone() }
    }

    /// The sizes of `item` that come with it.
    pub fn open_sizes(&self, item: Item) -> Vec<Item> {
        let (Form::Tensor(_, shape), Item::Tensor(tensor)) = (self, item) else { return Vec::new() };
        shape
            .iter()
            .zip(&tensor.shape)
            .filter(|(known, _)| known.is_none())
            .map(|(_, &size)| Item::Scalar(size))
            .collect()
    }
}

impl<'m> Importer<'m> {
    pub(super) fn forms(&self, types: impl IntoIterator<Item = Type>) -> Result<Vec<Form>> {
        let form = |ty| {
            Form::of(ty).ok_or_else(|| self.refusal(format!("has a `{ty}`, which a program cannot hold")))
        };
        types.into_iter().map(form).collect()
    }

    /// A new value, which the host will be given.
    pub(super) fn given(&self, form: &Form) -> Item {
        match form {
            Form::Scalar(ty) | Form::Number(ty) => Item::Scalar(Expr::host(*ty)),
            Form::Tensor(element, shape) => {
                let shape = shape.iter().map(|size| size.unwrap_or_else(Expr::host_size)).collect();
                Item::Tensor(Tensor::new(*element, shape, Source::Given, self.origin.clone()))
            }
        }
    }

    pub(super) fn unpack(&mut self, form: &Form, item: Item) -> Item {
        if let Form::Number(_) = form { Item::Tensor(self.define(&[], |_| item.element())) } else { item }
    }

    pub(super) fn push(&mut self, step: Step<'m>) {
        self.blocks.last_mut().expect("a function is open").push(step);
    }

    /// Steps cannot be inside the body of an op.
    pub(super) fn refuse_in_body(&self) -> Result<()> {
        self.body
            .as_ref()
            .map_or(Ok(()), |_| Err(self.refusal("cannot be lowered inside the body of another op")))
    }

    pub(super) fn block(
        &mut self,
        arguments: Vec<Item>,
        fill: impl FnOnce(&mut Self) -> Result<Vec<Item>>,
    ) -> Result<Block<'m>> {
        self.blocks.push(Vec::new());
        // The host reads scalars in steps of their own, which an update can wait for.
        let read = |this: &mut Self, item: Item| match item {
            Item::Scalar(value) if value.has.load => {
                let name = Expr::host(value.ty);
                this.push(Step::Let { name, value });
                Item::Scalar(name)
            }
            _ => item,
        };
        let yielded = fill(self).map(|items| items.into_iter().map(|item| read(self, item)).collect());
        let steps = self.blocks.pop().expect("it was pushed above");
        Ok(Block { arguments, steps, yielded: yielded? })
    }

    pub(super) fn add(&mut self, element: Type, shape: &[Expr], source: Source) -> Tensor {
        let tensor = Tensor::new(element, shape.into(), source, self.origin.clone());
        self.push(Step::Define(tensor));
        tensor
    }

    pub(super) fn formula(&mut self, counters: &[Expr], element: Expr) -> Tensor {
        let is_free = self.body.is_some() || is_free(element, expr::steps(counters));
        self.formula_with(if is_free { Buffer::Avoided } else { Buffer::UnlessFused }, counters, element)
    }

    pub(super) fn formula_with(&mut self, buffer: Buffer, counters: &[Expr], element: Expr) -> Tensor {
        self.add(
            element.ty,
            &expr::sizes(counters),
            Source::Formula { counters: counters.into(), element, buffer },
        )
    }

    pub(super) fn define(&mut self, shape: &[Expr], element: impl FnOnce(&[Expr]) -> Expr) -> Tensor {
        let counters = Expr::counters(shape);
        self.formula(&counters, element(&counters))
    }

    /// An element, in a sum over `inner` for each value of `outer`. On the CPU, a padded tensor whose elements are read many
    /// times gets a buffer, so that a convolution's innermost loop has no conditions.
    pub(super) fn reused_element(
        &mut self,
        tensor: Tensor,
        indices: &[Expr],
        outer: &[Expr],
        inner: &[Expr],
    ) -> Expr {
        let is_padded = matches!(
            &tensor.source,
            Source::Formula { element, .. } if element.name() == "arith.select" && element.has.load
        );
        let element = tensor.at(indices);
        if !is_padded || self.rules.is_gpu || self.body.is_some() {
            return element;
        }
        let is_unused = |counter: &&Expr| !indices.iter().any(|index| index.depends_on(**counter));
        let readers = expr::steps(&Vec::from_iter(outer.iter().filter(is_unused).copied()));
        // A condition along the last axis of an argument would differ from lane to lane, and costs more.
        let is_in_lanes = |load: &Expr| {
            let Head::Load(source) = load.head else { return false };
            matches!(source.source, Source::Given) && source.shape.last() != tensor.shape.last()
        };
        let most = if expr::parts(&[element], |_| true).iter().any(is_in_lanes) { 8 } else { 16 };
        let is_reused = !at_most(readers, 3) || !at_most(expr::steps(inner), most);
        if is_reused { Expr::load(tensor, true.into(), indices) } else { element }
    }

    pub(super) fn update(&mut self, base: Tensor, store: Store) -> Result<Tensor> {
        self.refuse_in_body()?;
        let result = Tensor::new(base.element, base.shape.clone(), Source::Given, self.origin.clone());
        let store = self.staging_reads(base, store);
        self.push(Step::Update(Update { result, base, store }));
        Ok(result)
    }

    /// What a store takes from `base` is first put in tensors of its own. Otherwise `base` would have to outlive the
    /// update, and a loop would copy all of it in each trip.
    fn staging_reads(&mut self, base: Tensor, store: Store) -> Store {
        let (counters, exprs) = ([&store.counters[..], &store.colliding].concat(), store.exprs());
        let is_load = |part: Expr| matches!(part.head, Head::Load(_));
        let loads = expr::parts(&exprs, |part| part.has.load && !part.has.fold && !is_load(part));
        let mut replacements = HashMap::new();
        for element in
            loads.into_iter().filter(|&it| is_load(it) && !it.depends_on(store.old) && base.feeds(it))
        {
            replacements
                .insert(element, self.formula_with(Buffer::Required, &counters, element).at(&counters));
        }
        store.map(|expr| expr.replace_loads(&mut replacements))
    }

    /// `base` with each element of `part` at the place that `place` gives for its indices.
    pub(super) fn insert(
        &mut self,
        base: Tensor,
        part: Tensor,
        place: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Result<Tensor> {
        let counters = Expr::counters(&part.shape);
        let (offset, value) = (linearize(&place(&counters), &base.shape), part.at(&counters));
        self.update(base, Store::plain(counters, offset, value))
    }

    /// What the ops of `block` yield for one element. They may be in terms of scalars, or of tensors of one element.
    pub(super) fn evaluate(
        &mut self,
        block: mlir::Block<'m>,
        arguments: &[Expr],
        indices: &[Expr],
    ) -> Result<Vec<Expr>> {
        if block.arguments().len() != arguments.len() {
            return Err(self.refusal("has a region with a wrong number of arguments"));
        }
        let is_reached = self.body.as_ref().map_or(true.into(), |outer| outer.is_reached);
        let outer = self.body.replace(Body { is_reached, failures: Vec::new(), indices: indices.into() });
        let as_item = |(own, &scalar): (mlir::Value, &Expr)| match own.ty().is_tensor() {
            true => Item::Tensor(self.define(&[], |_| scalar)),
            false => Item::Scalar(scalar),
        };
        let items = block.arguments().into_iter().zip(arguments).map(as_item).collect();
        let yielded = self.region(block, items);
        let failures = std::mem::replace(&mut self.body, outer).expect("it was set above").failures;
        // The last to fail leaves its message, and that is the innermost.
        let checked = |item: Item| {
            failures.iter().fold(item.element(), |value, &(fails, why)| value.checked(fails, why))
        };
        Ok(yielded?.into_iter().map(checked).collect())
    }

    /// Fails the call unless this holds. `{0}`, `{1}` and so on in the message stand for `values`.
    pub(super) fn require(&mut self, holds: Expr, message: &str, values: &[Expr]) {
        if holds.as_bool() == Some(true) {
            return;
        }
        let Some(body) = &mut self.body else {
            let message = self.messages.number(message);
            return self.push(Step::Require { holds, message, values: values.into() });
        };
        // A kernel reports only the number of a message.
        let fill = |text: String, (nth, value): (usize, &Expr)| {
            text.replace(
                &format!("{{{nth}}}"),
                &value.as_int().map_or("?".into(), |number| number.to_string()),
            )
        };
        let message = self.messages.number(&values.iter().enumerate().fold(message.into(), fill));
        body.failures.push((body.is_reached & !holds, message));
    }

    /// The same, with a message that follows the name of the current op.
    pub(super) fn require_that(&mut self, holds: Expr, otherwise: &str, values: &[Expr]) {
        if holds.as_bool() != Some(true) {
            self.require(holds, &format!("`{}` {otherwise}", self.origin.name), values);
        }
    }

    /// One size for two that must be equal.
    pub(super) fn same_size(&mut self, one: Expr, other: Expr) -> Expr {
        self.require_that(
            one.compare("eq", other),
            "needs two sizes to be equal, and they are {0} and {1}",
            &[one, other],
        );
        if other.as_int().is_some() { other } else { one }
    }

    pub(super) fn same_shape(&mut self, one: &[Expr], other: &[Expr]) -> Vec<Expr> {
        one.iter().zip(other).map(|(&one, &other)| self.same_size(one, other)).collect()
    }

    pub(super) fn common_shape(&mut self, tensors: &[Tensor]) -> Vec<Expr> {
        tensors[1..]
            .iter()
            .fold(tensors[0].shape.clone(), |shape, other| self.same_shape(&shape, &other.shape))
    }

    /// An integer as the size of an axis.
    pub(super) fn size(&mut self, number: Expr) -> Result<Expr> {
        let mut size = number.to_size();
        if !size.is_uniform() {
            self.refuse_in_body()?;
            let value = std::mem::replace(&mut size, Expr::host(Type::index()));
            self.push(Step::Let { name: size, value });
        }
        self.require_that(size.compare("sge", 0), "has a size of {0}", &[size]);
        Ok(size.maximum(0))
    }

    /// The elements of a tensor of a few integers, as indices.
    pub(super) fn numbers(&self, tensor: Tensor) -> Result<Vec<Expr>> {
        let count = tensor.count().as_int().filter(|&count| count <= 1 << 10);
        let count = count.ok_or_else(|| self.refusal("needs to know how many sizes it is given"))?;
        Ok((0..count).map(|at| tensor.at(&delinearize(at.into(), &tensor.shape)).to_size()).collect())
    }

    pub(super) fn sizes(&mut self, numbers: Vec<Expr>) -> Result<Vec<Expr>> {
        numbers.into_iter().map(|number| self.size(number)).collect()
    }

    /// Gives a tensor the sizes that its type names.
    pub(super) fn conform(&mut self, item: Item, ty: Type) -> Result<Item> {
        let Item::Tensor(tensor) = item else { return Ok(item) };
        if ty.shape().len() != tensor.shape.len() || ty.element().signless() != tensor.element {
            return Err(self.refusal(format!("cannot give a `{ty}`")));
        }
        let size = |(named, &size): (Option<i64>, &Expr)| {
            named.map_or(size, |named| self.same_size(size, named.into()))
        };
        let shape = Vec::from_iter(ty.shape().into_iter().zip(&tensor.shape).map(size));
        Ok(Item::Tensor(if shape == tensor.shape { tensor } else { self.define(&shape, |at| tensor.at(at)) }))
    }

    /// Scalars and tensors of rank 0 count for every element.
    pub(super) fn elementwise(
        &mut self,
        operands: &[Item],
        element: impl FnOnce(&[Expr]) -> Option<Expr>,
    ) -> Result<Tensor> {
        let shapes = operands.iter().filter_map(|item| Some(item.as_tensor()?.shape.clone()));
        let shape =
            shapes.filter(|shape| !shape.is_empty()).reduce(|one, other| self.same_shape(&one, &other));
        let counters = Expr::counters(&shape.unwrap_or_default());
        let at = |item: &Item| {
            item.as_tensor().map_or_else(|| item.element(), |it| it.at(&counters[..it.shape.len()]))
        };
        let element = element(&Vec::from_iter(operands.iter().map(at))).ok_or_else(|| self.unknown())?;
        Ok(self.formula(&counters, element))
    }

    pub(super) fn reshape(&mut self, source: Tensor, shape: &[Expr]) -> Tensor {
        let (has, needs) = (source.count(), product(shape));
        self.require_that(has.compare("eq", needs), "cannot make {1} elements of {0}", &[has, needs]);
        self.define(shape, |at| source.at(&delinearize(linearize(at, shape), &source.shape)))
    }

    /// Requires `count` steps of `stride` from `start` to stay below `size`.
    pub(super) fn require_within(&mut self, [start, count, stride]: [Expr; 3], size: Expr) {
        let is_within = start.is_below(size) & (start + (count - 1) * stride).is_below(size);
        let message = "takes {1} elements from {0} on, of an axis that has {2}";
        self.require_that(is_within | count.compare("eq", 0), message, &[start, count, size]);
    }

    pub(super) fn concatenate(&mut self, parts: &[Tensor], axis: usize) -> Result<Tensor> {
        let (mut shape, mut starts) = (parts[0].shape.clone(), Vec::new());
        shape[axis] = 0.into();
        for part in parts {
            starts.push(shape[axis]);
            let end = shape[axis] + part.shape[axis];
            shape = self.same_shape(&with(&shape, axis, end), &with(&part.shape, axis, end));
        }
        let mut placed = parts.iter().zip(starts);
        let is_tiny = at_most(product(&shape), TINY) && parts.len() <= 8;
        if !is_tiny && self.body.is_none() {
            let empty = self.add(parts[0].element, &shape, Source::Undefined);
            return placed.try_fold(empty, |whole, (&part, start)| {
                self.insert(whole, part, |at| with(at, axis, at[axis] + start))
            });
        }
        Ok(self.define(&shape, |at| {
            placed.fold(Expr::zero(parts[0].element), |others, (part, start)| {
                let is_inside = (at[axis] - start).is_below(part.shape[axis]);
                is_inside.select(part.at_where(is_inside, &with(at, axis, at[axis] - start)), others)
            })
        }))
    }
}

/// With another value on one axis.
pub fn with(values: &[Expr], axis: usize, value: Expr) -> Vec<Expr> {
    [&values[..axis], &[value], &values[axis + 1..]].concat()
}

/// The one of `values` that is at `index`. There is at least one.
pub fn choose(index: Expr, values: &[Expr]) -> Expr {
    if let [only] = values {
        return *only;
    }
    let (low, high) = values.split_at(values.len() / 2);
    index.compare("slt", low.len() as i64).select(choose(index, low), choose(index - low.len() as i64, high))
}
