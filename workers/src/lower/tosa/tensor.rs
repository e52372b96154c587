//! Tensors that know their sizes and their sign, and the `linalg.generic` ops and loops that make them.

use super::number::{Element, Number, Scope};
use crate::ir::mlir::{Attr, Op, Type, Value};
use std::ops::Range;

/// It is ranked, and its integers are signless.
#[derive(Clone)]
pub struct Tensor<'m> {
    pub scope: Scope<'m>,
    pub value: Value<'m>,
    pub element: Element,
    pub sizes: Vec<Number<'m>>,
}

/// A tensor, and the indices of its element in terms of the loops, such as `d0, d1 * 2 + d2`.
pub type Access<'a, 'm> = (&'a Tensor<'m>, String);

/// It gets the indices of a step and what the loops carry, and updates that.
type LoopBody<'a, 'm> = &'a dyn Fn(Scope<'m>, &[Number<'m>], &[Value<'m>]) -> Vec<Value<'m>>;

/// One step of a `linalg.generic`.
pub struct Step<'m> {
    pub scope: Scope<'m>,
    /// An element of each input, and then of each output.
    pub elements: Vec<Number<'m>>,
}

impl<'m> Step<'m> {
    pub fn index(&self, dimension: usize) -> Number<'m> {
        let attrs = [("dim", Attr::int(Type::int(64), dimension as i64))];
        self.scope.number(
            self.scope.at.op("linalg.index", &[], &[Type::index()], &attrs).result(),
            Element::index(),
        )
    }
}

/// The indices that are just these loops.
pub fn loops(dimensions: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(dimensions.into_iter().map(|dimension| format!("d{dimension}"))).join(", ")
}

pub fn values<'m>(numbers: &[Number<'m>]) -> Vec<Value<'m>> {
    numbers.iter().map(|number| number.value).collect()
}

/// As ops on tensors take a list of sizes: an attribute with the constants, and the others as operands.
pub fn split<'m>(numbers: &[Number<'m>]) -> (Attr, Vec<Value<'m>>) {
    let known = Vec::from_iter(numbers.iter().map(|number| number.known().unwrap_or(kiln_proto::DYNAMIC)));
    (
        Attr::ints(&known),
        numbers.iter().filter(|number| number.known().is_none()).map(|it| it.value).collect(),
    )
}

/// A negative size is refused once the op has been lowered, and until then it only must not get into a type.
pub fn tensor_type(sizes: &[Number], element: Element) -> Type {
    Type::tensor(&Vec::from_iter(sizes.iter().map(|size| size.known().map(|size| size.max(0)))), element.ty)
}

impl<'m> Scope<'m> {
    /// The result of an op that gives a tensor of these sizes.
    pub fn tensor(
        self,
        name: &str,
        operands: &[Value<'m>],
        attrs: &[(&str, Attr)],
        sizes: &[Number<'m>],
        element: Element,
    ) -> Tensor<'m> {
        let value = self.at.op(name, operands, &[tensor_type(sizes, element)], attrs).result();
        Tensor { scope: self, value, element, sizes: sizes.into() }
    }

    /// `values` is of a static shape and a signless type.
    pub fn constant(self, values: Attr, element: Element) -> Tensor<'m> {
        let sizes = Vec::from_iter(values.ty().shape().into_iter().flatten().map(|size| self.index(size)));
        self.tensor("arith.constant", &[], &[("value", values)], &sizes, element)
    }

    pub fn empty(self, sizes: &[Number<'m>], element: Element) -> Tensor<'m> {
        self.tensor("tensor.empty", &split(sizes).1, &[], sizes, element)
    }

    /// A tensor with an element for each step of loops of these sizes.
    pub fn compute(
        self,
        sizes: &[Number<'m>],
        inputs: &[Access<'_, 'm>],
        element: Element,
        body: impl FnOnce(&Step<'m>) -> Number<'m>,
    ) -> Tensor<'m> {
        let [result] =
            self.generic(sizes.len(), 0..0, inputs, [self.empty(sizes, element)], |step| [body(step)]);
        result
    }

    /// The same, from the indices of each element.
    pub fn generate(
        self,
        sizes: &[Number<'m>],
        element: Element,
        body: impl FnOnce(&[Number<'m>]) -> Number<'m>,
    ) -> Tensor<'m> {
        self.compute(sizes, &[], element, |step| {
            body(&Vec::from_iter((0..sizes.len()).map(|it| step.index(it))))
        })
    }

    /// Tensors over the loops that are not `reduced`. Their elements begin as `starts`, and `body` updates them.
    pub fn reduce<const N: usize>(
        self,
        sizes: &[Number<'m>],
        reduced: Range<usize>,
        inputs: &[Access<'_, 'm>],
        starts: [Number<'m>; N],
        body: impl FnOnce(&Step<'m>) -> [Number<'m>; N],
    ) -> [Tensor<'m>; N] {
        let kept = [&sizes[..reduced.start], &sizes[reduced.end..]].concat();
        let outputs = starts.map(|start| self.compute(&kept, &[], start.element, |_| start));
        let has_size =
            |dimension| inputs.iter().any(|(_, at)| at.split(", ").any(|it| it == loops([dimension])));
        if reduced.clone().all(has_size) {
            return self.generic(sizes.len(), reduced, inputs, outputs, body);
        }
        // `linalg` takes the size of each loop from an operand.
        let window = self.empty(&sizes[reduced.clone()], Element::int(32));
        let all = [inputs, &[(&window, loops(reduced.clone()))]].concat();
        self.generic(sizes.len(), reduced, &all, outputs, |step| {
            let elements = [&step.elements[..inputs.len()], &step.elements[all.len()..]].concat();
            body(&Step { scope: step.scope, elements })
        })
    }

    fn generic<const N: usize>(
        self,
        count: usize,
        reduced: Range<usize>,
        inputs: &[Access<'_, 'm>],
        mut outputs: [Tensor<'m>; N],
        body: impl FnOnce(&Step<'m>) -> [Number<'m>; N],
    ) -> [Tensor<'m>; N] {
        let kept = loops((0..count).filter(|dimension| !reduced.contains(dimension)));
        let all =
            Vec::from_iter(inputs.iter().cloned().chain(outputs.iter().map(|output| (output, kept.clone()))));
        let list = |items: Vec<String>| Attr::parse(&format!("[{}]", items.join(", ")));
        let map = |(_, indices): &Access| format!("affine_map<({}) -> ({indices})>", loops(0..count));
        let kind = |dimension| if reduced.contains(&dimension) { "reduction" } else { "parallel" };
        let attrs = [
            ("indexing_maps", list(all.iter().map(map).collect())),
            (
                "iterator_types",
                list((0..count).map(|it| format!("#linalg.iterator_type<{}>", kind(it))).collect()),
            ),
            ("operandSegmentSizes", Attr::segments(&[inputs.len(), N])),
        ];
        let operands = Vec::from_iter(all.iter().map(|(tensor, _)| tensor.value));
        let types = outputs.each_ref().map(|output| output.value.ty());
        let op = self.at.with_regions("linalg.generic", &operands, &types, &attrs, 1);
        let (scope, arguments) =
            self.enter(op, &Vec::from_iter(all.iter().map(|(tensor, _)| tensor.element.ty)));
        let elements =
            arguments.into_iter().zip(&all).map(|(value, (of, _))| scope.number(value, of.element)).collect();
        self.leave(op, scope, "linalg.yield", &values(&body(&Step { scope, elements })));
        outputs.iter_mut().zip(op.results()).for_each(|(output, result)| output.value = result);
        outputs
    }

    /// Nested `scf.for`s of these sizes.
    pub fn for_each(
        self,
        sizes: &[Number<'m>],
        carried: &[Value<'m>],
        body: LoopBody<'_, 'm>,
    ) -> Vec<Value<'m>> {
        let Some((size, inner_sizes)) = sizes.split_first() else { return body(self, &[], carried) };
        let types = Vec::from_iter(carried.iter().map(|value| value.ty()));
        let operands = [&[self.at.index(0), size.value, self.at.index(1)], carried].concat();
        let op = self.at.with_regions("scf.for", &operands, &types, &[], 1);
        let (scope, arguments) = self.enter(op, &[&[Type::index()], &types[..]].concat());
        let index = scope.number(arguments[0], Element::index());
        let updated = scope.for_each(inner_sizes, &arguments[1..], &|scope, indices, carried| {
            body(scope, &[&[index], indices].concat(), carried)
        });
        self.leave(op, scope, "scf.yield", &updated);
        op.results()
    }

    /// Gives `op` a body with such arguments.
    pub fn enter(self, op: Op<'m>, types: &[Type]) -> (Scope<'m>, Vec<Value<'m>>) {
        let (at, arguments) = self.at.block(op.regions()[0], types);
        (Scope { at, depth: self.depth + 1 }, arguments)
    }

    /// Ends the body, and moves `op` behind what was computed for it out here.
    pub fn leave(self, op: Op<'m>, body: Scope<'m>, terminator: &str, yielded: &[Value<'m>]) {
        body.at.op(terminator, yielded, &[], &[]);
        self.at.insert(op);
    }
}

impl<'m> Tensor<'m> {
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// Its elements in their own order.
    pub fn in_order(&self) -> Access<'_, 'm> {
        (self, loops(0..self.rank()))
    }

    /// Its elements along one loop, or its only element for all steps.
    pub fn along(&self, dimension: usize) -> Access<'_, 'm> {
        (self, if self.sizes[0].known() == Some(1) { "0".into() } else { loops([dimension]) })
    }

    pub fn map(&self, element: Element, body: impl FnOnce(Number<'m>) -> Number<'m>) -> Tensor<'m> {
        self.scope.compute(&self.sizes, &[self.in_order()], element, |step| body(step.elements[0]))
    }

    pub fn at(&self, indices: &[Number<'m>]) -> Number<'m> {
        let scope = indices.iter().map(|index| index.scope).max_by_key(|it| it.depth).unwrap_or(self.scope);
        let operands = [vec![self.value], values(indices)].concat();
        scope.number(scope.at.value("tensor.extract", &operands, self.element.ty), self.element)
    }

    /// The element of a tensor that has one.
    pub fn scalar(&self) -> Number<'m> {
        let constant = self.value.definition().filter(|op| op.is("arith.constant"));
        match constant.and_then(|op| op.attr("value")?.splat_value()) {
            Some(number) => self.scope.number(self.scope.at.constant(self.element.ty, number), self.element),
            None => self.at(&vec![self.scope.index(0); self.rank()]),
        }
    }

    /// The same bits, read as `element`.
    pub fn read_as(&self, element: Element) -> Tensor<'m> {
        Tensor { element: Element { is_unsigned: element.is_unsigned, ..self.element }, ..self.clone() }
    }

    /// With other sizes in its type, which are equal when it runs.
    pub fn cast(&self, sizes: &[Number<'m>]) -> Tensor<'m> {
        let value = self.scope.at.cast("tensor.cast", self.value, tensor_type(sizes, self.element));
        Tensor { value, sizes: sizes.into(), ..self.clone() }
    }

    /// `padding` has two numbers for each axis: how many elements go before it, and how many after.
    pub fn padded(&self, padding: &[Number<'m>], filler: Number<'m>) -> Tensor<'m> {
        if padding.iter().all(|count| count.is_zero()) {
            return self.clone();
        }
        let side = |first| split(&Vec::from_iter(padding.iter().copied().skip(first).step_by(2)));
        let ((static_low, low), (static_high, high)) = (side(0), side(1));
        let sizes = Vec::from_iter(
            self.sizes.iter().zip(padding.chunks(2)).map(|(&size, two)| size + two[0] + two[1]),
        );
        let attrs = [
            ("static_low", static_low),
            ("static_high", static_high),
            ("operandSegmentSizes", Attr::segments(&[1, low.len(), high.len()])),
        ];
        let (operands, ty) = ([vec![self.value], low, high].concat(), tensor_type(&sizes, self.element));
        let op = self.scope.at.with_regions("tensor.pad", &operands, &[ty], &attrs, 1);
        let (body, _) = self.scope.enter(op, &vec![Type::index(); self.rank()]);
        self.scope.leave(op, body, "tensor.yield", &[filler.value]);
        Tensor { value: op.result(), sizes, ..self.clone() }
    }
}
