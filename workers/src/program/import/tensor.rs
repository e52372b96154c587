//! The `tensor` dialect. What it leaves undefined, such as an index out of range, fails the call.

use super::{Importer, build::choose};
use crate::{
    ir::mlir::{Attr, Op, Type, Value},
    lower::gather::{self, Axis},
    program::{
        expr::{self, Expr, linearize, product},
        graph::{Item, Source, Store, Tensor},
    },
    report::Result,
};
use kiln_proto::DYNAMIC;

/// More elements than this are stored one by one, by the host.
const MAX_CHOSEN: usize = 64;

struct Slice {
    /// For each axis of the larger tensor, a start, a size and a stride.
    axes: Vec<[Expr; 3]>,
    may_be_dropped: Vec<bool>,
}

impl<'m> Importer<'m> {
    pub(super) fn tensor_op(&mut self, op: Op<'m>) -> Result<Item> {
        let (operands, &[result]) = (op.operands(), &op.results()[..]) else { return Err(self.unknown()) };
        let (ty, source) = (result.ty(), |this: &Self| this.tensor(operands[0]));
        let tensor = match &op.name()["tensor.".len()..] {
            "dim" if !operands[0].ty().shape().is_empty() => {
                return Ok(Item::Scalar(choose(self.scalar(operands[1]), &source(self).shape)));
            }
            "rank" => return Ok(Item::Scalar((source(self).shape.len() as i64).into())),
            "extract" => {
                let (source, indices) = (source(self), self.scalars(&operands[1..]));
                let is_inside = self.require_indices(source, &indices);
                return Ok(Item::Scalar(
                    source.at_where(if self.body.is_some() { is_inside } else { true.into() }, &indices),
                ));
            }
            "cast" => source(self),
            "bitcast" => self.elementwise(&self.items(&operands), |x| {
                Some(x[0].cast("arith.bitcast", ty.element().signless()))
            })?,
            "empty" => {
                let shape = self.shape(op, &operands)?;
                self.add(ty.element().signless(), &shape, Source::Undefined)
            }
            "splat" => {
                let (shape, value) = (self.shape(op, &operands[1..])?, self.scalar(operands[0]));
                self.define(&shape, |_| value)
            }
            "from_elements" if (1..=MAX_CHOSEN).contains(&operands.len()) => {
                let (shape, values) = (self.shape(op, &[])?, self.scalars(&operands));
                self.define(&shape, |at| choose(linearize(at, &shape), &values))
            }
            "generate" => {
                let counters = Expr::counters(&self.shape(op, &operands)?);
                let element = self.evaluate(op.blocks()[0], &counters, &[])?[0];
                self.formula(&counters, element)
            }
            "insert" => {
                let (value, base, indices) =
                    (self.scalar(operands[0]), self.tensor(operands[1]), self.scalars(&operands[2..]));
                self.require_indices(base, &indices);
                let part = self.define(&[], |_| value);
                self.insert(base, part, |_| indices)?
            }
            "collapse_shape" => {
                let source = source(self);
                let size = |group: Attr| {
                    let axes = group.as_ints().unwrap_or_default();
                    product(&Vec::from_iter(axes.into_iter().map(|axis| source.shape[axis as usize])))
                };
                let groups = op.attr("reassociation").and_then(Attr::as_array).unwrap_or_default();
                self.reshape(source, &Vec::from_iter(groups.into_iter().map(size)))
            }
            "expand_shape" => {
                let shape = self.sizes(self.mixed(&op.ints("static_output_shape"), &operands[1..]))?;
                self.reshape(source(self), &shape)
            }
            "reshape" => {
                let mut sizes = self.numbers(self.tensor(operands[1]))?;
                sizes
                    .iter_mut()
                    .zip(ty.shape())
                    .for_each(|(size, named)| *size = named.map_or(*size, Expr::from));
                let shape = self.sizes(sizes)?;
                self.reshape(source(self), &shape)
            }
            "extract_slice" => {
                let (source, slice) = (source(self), self.slice(op, operands[0])?);
                let shape = slice.shape(&ty.shape());
                self.define(&shape, |at| source.at(&slice.place(at, &ty.shape())))
            }
            "insert_slice" => {
                let (part, named, slice) =
                    (source(self), operands[0].ty().shape(), self.slice(op, operands[1])?);
                self.same_shape(&part.shape, &slice.shape(&named));
                self.insert(self.tensor(operands[1]), part, |at| slice.place(at, &named))?
            }
            "concat" => self.concatenate(&self.tensors(&operands)?, op.int("dim").unwrap_or(0) as usize)?,
            "pad" => self.pad(op)?,
            "scatter" => self.scatter_slices(op)?,
            _ => return Err(self.unknown()),
        };
        Ok(Item::Tensor(tensor))
    }

    /// For indices that come from data, which a narrow `index` may have cut into range.
    pub(super) fn is_in_range(&self, tensor: Tensor, indices: &[Expr]) -> Expr {
        let is_cut = |part: &Expr| {
            part.ty == Type::index()
                && part.name().starts_with("arith.index_cast")
                && part.operands[0].bits() > self.rules.index_bits
        };
        let cut = expr::parts(indices, |part| part.ty == Type::index()).into_iter().filter(is_cut);
        cut.fold(tensor.has(indices), |all, index| {
            let narrow = index.operands[0].cast("arith.trunci", Type::int(self.rules.index_bits));
            all & narrow.cast("arith.extsi", index.operands[0].ty).compare("eq", index.operands[0])
        })
    }

    /// Also says whether they are reached and in range.
    fn require_indices(&mut self, tensor: Tensor, indices: &[Expr]) -> Expr {
        let is_inside = self.is_in_range(tensor, indices);
        self.require(is_inside, "an index is out of range", &[]);
        self.body.as_ref().map_or(is_inside, |body| body.is_reached & is_inside)
    }

    /// A list in which `dynamic` stands for the numbers that are not constants.
    fn mixed(&self, list: &[i64], dynamic: &[Value<'m>]) -> Vec<Expr> {
        let mut dynamic = self.scalars(dynamic).into_iter();
        list.iter()
            .filter_map(|&number| if number == DYNAMIC { dynamic.next() } else { Some(number.into()) })
            .collect()
    }

    /// Of the op's result.
    fn shape(&mut self, op: Op<'m>, dynamic: &[Value<'m>]) -> Result<Vec<Expr>> {
        let named = Vec::from_iter(op.result().ty().shape().into_iter().map(|size| size.unwrap_or(DYNAMIC)));
        self.sizes(self.mixed(&named, dynamic))
    }

    fn slice(&mut self, op: Op<'m>, of: Value<'m>) -> Result<Slice> {
        let groups = op.operand_groups();
        let list = |name, from_last: usize| self.mixed(&op.ints(name), &groups[groups.len() - from_last]);
        let (starts, sizes, strides) =
            (list("static_offsets", 3), list("static_sizes", 2), list("static_strides", 1));
        let sizes = self.sizes(sizes)?;
        let axes = Vec::from_iter((0..sizes.len()).map(|axis| [starts[axis], sizes[axis], strides[axis]]));
        axes.iter()
            .zip(&self.tensor(of).shape.clone())
            .for_each(|(&axis, &size)| self.require_within(axis, size));
        Ok(Slice {
            axes,
            may_be_dropped: op.ints("static_sizes").into_iter().map(|size| size == 1).collect(),
        })
    }

    /// Its coordinates are promised to differ.
    fn scatter_slices(&mut self, op: Op<'m>) -> Result<Tensor> {
        let [slices, whole, coordinates] = [0, 1, 2].map(|nth| self.tensor(op.operand(nth)));
        let (counters, leading) = (Expr::counters(&slices.shape), coordinates.shape.len() - 1);
        self.same_shape(&slices.shape[..leading], &coordinates.shape[..leading]);
        let index = |(axis, &size)| match axis {
            Axis::Own(own) => {
                self.same_size(slices.shape[own], size);
                counters[own]
            }
            Axis::Coordinate(nth) => coordinates
                .at(&[&counters[..leading], &[(nth as i64).into()]].concat())
                .cast("arith.index_castui", Type::index()),
        };
        let place = Vec::from_iter(gather::axes(op).into_iter().zip(&whole.shape).map(index));
        let is_inside = self.is_in_range(whole, &place);
        let mask = is_inside.checked(!is_inside, self.messages.number("an index is out of range"));
        let (offset, value) = (linearize(&place, &whole.shape), slices.at(&counters));
        self.update(whole, Store { mask, ..Store::plain(counters, offset, value) })
    }

    fn pad(&mut self, op: Op<'m>) -> Result<Tensor> {
        let (source, groups) = (self.tensor(op.operand(0)), op.operand_groups());
        let (lows, highs) =
            (self.mixed(&op.ints("static_low"), &groups[1]), self.mixed(&op.ints("static_high"), &groups[2]));
        let shape =
            self.sizes((0..lows.len()).map(|axis| lows[axis] + source.shape[axis] + highs[axis]).collect())?;
        let counters = Expr::counters(&shape);
        let indices = Vec::from_iter(counters.iter().zip(lows).map(|(&counter, low)| counter - low));
        let is_inside = source.has(&indices);
        let padding = self.evaluate(op.blocks()[0], &counters, &[])?[0];
        // The body runs only for the padding, so only there may it fail.
        let padding = padding.substitute_where(!is_inside, &counters, &counters);
        Ok(self.formula(&counters, is_inside.select(source.at_where(is_inside, &indices), padding)))
    }
}

/// In both, `named` is the shape in the smaller tensor's type. Its axes of other sizes than 1 are the slice's.
impl Slice {
    fn shape(&self, named: &[Option<i64>]) -> Vec<Expr> {
        let kept = self.axes.iter().zip(&self.may_be_dropped).filter(|(_, is_one)| !**is_one);
        let mut sizes = kept.map(|([_, size, _], _)| *size);
        named.iter().filter_map(|&size| if size == Some(1) { Some(1.into()) } else { sizes.next() }).collect()
    }

    fn place(&self, indices: &[Expr], named: &[Option<i64>]) -> Vec<Expr> {
        let mut indices =
            indices.iter().zip(named).filter(|(_, size)| **size != Some(1)).map(|(index, _)| *index);
        let place = |(&[start, _, stride], &is_one): (&[Expr; 3], &bool)| {
            if is_one { start } else { indices.next().map_or(start, |index| start + index * stride) }
        };
        self.axes.iter().zip(&self.may_be_dropped).map(place).collect()
    }
}
