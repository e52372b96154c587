//! `linalg.generic` and `linalg.map`. The other named ops have been generalised.

use super::Importer;
use crate::{
    ir::mlir::{
        Attr, Op,
        affine::{self, Operator, Term},
    },
    program::{
        expr::{Expr, at_most},
        graph::Item,
    },
    report::Result,
};

impl<'m> Importer<'m> {
    pub(super) fn structured(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        if op.types().any(|ty| ty.is_buffer() || ty.is_vector()) || op.results().is_empty() {
            return Err(self.unknown());
        }
        let (operands, body) = (self.items(&op.operands()), op.blocks()[0]);
        let maps = maps(op).ok_or_else(|| self.unknown())?;
        let counters = Expr::counters(&self.loop_sizes(&operands, &maps)?);
        let mut accesses = Vec::new();
        for (item, map) in operands.iter().zip(&maps) {
            let indices = map.list.iter().map(|&expr| index(expr, &counters)).collect::<Option<Vec<_>>>();
            let indices = indices.ok_or_else(|| self.unknown())?;
            for (axis, &size) in item.as_tensor().iter().flat_map(|tensor| &tensor.shape).enumerate() {
                if dimension(map.list[axis]).is_none() {
                    self.require_below(indices[axis], size, &counters)?;
                }
            }
            accesses.push(indices);
        }

        // Each step of the loops in an output must have an element of its own, and each element a step.
        let first_output = operands.len() - op.results().len();
        let outputs = &accesses[first_output..];
        let is_kept = |counter: &Expr| outputs[0].contains(counter) || !counter.is_counter();
        let (kept, reduced): (Vec<Expr>, Vec<Expr>) = counters.iter().copied().partition(is_kept);
        for (indices, output) in outputs.iter().zip(self.tensors(&op.operands()[first_output..])?) {
            let mut own = Vec::from_iter(indices.iter().copied().filter(|index| index.as_int() != Some(0)));
            own.sort();
            let is_whole = |(index, size): (&Expr, &Expr)| index.is_counter() || size.as_int() == Some(1);
            if !own.iter().eq(kept.iter().filter(|it| it.is_counter()))
                || !indices.iter().zip(&output.shape).all(is_whole)
            {
                return Err(self.unknown());
            }
        }

        let element = |(item, indices): (&Item, &Vec<Expr>)| match *item {
            Item::Tensor(tensor) if !reduced.is_empty() => {
                self.reused_element(tensor, indices, &kept, &reduced)
            }
            Item::Tensor(tensor) => tensor.at(indices),
            Item::Scalar(scalar) => scalar,
        };
        let mut arguments = Vec::from_iter(operands.iter().zip(&accesses).map(element));
        let firsts = arguments[first_output..].to_vec();
        if !reduced.is_empty() {
            arguments[first_output..].iter_mut().for_each(|argument| *argument = Expr::local(argument.ty));
        }
        let mut elements = self.evaluate(body, &arguments[..body.arguments().len()], &counters)?;
        if !reduced.is_empty() {
            elements = self.accumulate(&kept, &reduced, &firsts, &arguments[first_output..], &elements);
        }
        Ok(outputs
            .iter()
            .zip(elements)
            .map(|(indices, element)| Item::Tensor(self.formula(indices, element)))
            .collect())
    }

    fn loop_sizes(&mut self, operands: &[Item], maps: &[affine::Exprs]) -> Result<Vec<Expr>> {
        let mut sizes: Vec<Option<Expr>> = vec![None; maps[0].dimensions];
        for (tensor, map) in
            operands.iter().zip(maps).filter_map(|(item, map)| Some((item.as_tensor()?, map)))
        {
            for (&expr, &size) in map.list.iter().zip(&tensor.shape) {
                if let Some(known) = dimension(expr).map(|position| &mut sizes[position]) {
                    *known = Some(known.map_or(size, |known| self.same_size(known, size)));
                }
            }
        }
        sizes.into_iter().collect::<Option<_>>().ok_or_else(|| self.unknown())
    }

    fn require_below(&mut self, index: Expr, size: Expr, counters: &[Expr]) -> Result<()> {
        let (least, most) = index.lower_bound().zip(index.upper_bound()).ok_or_else(|| self.unknown())?;
        let is_empty =
            counters.iter().fold(false.into(), |any: Expr, counter| any | counter.size().compare("eq", 0));
        let is_inside = least.compare("sge", 0) & most.compare("slt", size);
        self.require_that(
            is_inside | is_empty,
            "reaches the index {0} of an axis that has {1}",
            &[most, size],
        );
        Ok(())
    }
}

fn maps(op: Op) -> Option<Vec<affine::Exprs>> {
    if op.is("linalg.map") {
        let all =
            crate::program::code::list((0..op.result().ty().shape().len()).map(|axis| format!("d{axis}")));
        let identity = Attr::parse(&format!("affine_map<({all}) -> ({all})>"));
        return op.operands().iter().map(|_| identity.as_map()).collect();
    }
    op.attr("indexing_maps")
        .filter(|_| op.is("linalg.generic"))?
        .as_array()?
        .into_iter()
        .map(Attr::as_map)
        .collect()
}

fn dimension(expr: affine::Expr) -> Option<usize> {
    if let Term::Dimension(position) = expr.term() { Some(position) } else { None }
}

fn index(expr: affine::Expr, counters: &[Expr]) -> Option<Expr> {
    let (operator, left, right) = match expr.term() {
        Term::Constant(number) => return Some(number.into()),
        Term::Dimension(position) => return Some(counters[position]),
        Term::Symbol(_) => return None,
        Term::Binary(operator, left, right) => (operator, index(left, counters)?, index(right, counters)?),
    };
    match operator {
        Operator::Add => Some(left + right),
        Operator::Mul => Some(left * right),
        _ if !at_most(0, left) || !at_most(1, right) => None,
        Operator::Mod => Some(left % right),
        Operator::FloorDiv => Some(left / right),
        Operator::CeilDiv => Some(left.div_ceil(right)),
    }
}
