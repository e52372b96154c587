//! Reductions and products of tensors.

use super::{
    attributes::axes,
    convert::convert,
    elementwise::{Class, apply},
    shapes::{other_axes, picked, scattered},
};
use crate::{
    ir::mlir::{Block, Op, Type},
    program::{
        expr::{self, Expr, Fold},
        graph::{Item, Tensor},
        import::Importer,
    },
    report::Result,
};

impl<'m> Importer<'m> {
    pub(super) fn dot(&mut self, op: Op<'m>, left: Tensor, right: Tensor) -> Tensor {
        let batches = [axes(op, "lhs_batching_dimensions"), axes(op, "rhs_batching_dimensions")];
        let depths = match op.is("stablehlo.dot") {
            true => [vec![left.shape.len() - 1], vec![0]],
            false => [axes(op, "lhs_contracting_dimensions"), axes(op, "rhs_contracting_dimensions")],
        };
        let [batch, depth] = [&batches, &depths].map(|[of_left, of_right]| {
            Expr::counters(&self.same_shape(&picked(&left.shape, of_left), &picked(&right.shape, of_right)))
        });
        let mut outer = batch.clone();
        let factors = [(0, left), (1, right)].map(|(side, input)| {
            let free = other_axes(input.shape.len(), &[&batches[side], &depths[side]]);
            let own = Expr::counters(&picked(&input.shape, &free));
            outer.extend(&own);
            input.at(&scattered(
                input.shape.len(),
                &[(&batches[side], &batch), (&depths[side], &depth), (&free, &own)],
            ))
        });
        self.sum_of_products(op, &outer, &depth, factors)
    }

    /// The factors are elements of the op's first two operands. Small floats are summed in `f32`, as under XLA.
    pub(super) fn sum_of_products(
        &mut self,
        op: Op<'m>,
        outer: &[Expr],
        depth: &[Expr],
        factors: [Expr; 2],
    ) -> Tensor {
        let to = op.result().ty().element();
        let wide = if to.float_bits().is_some_and(|bits| bits < 32) { Type::parse("f32") } else { to };
        let factors = [0, 1].map(|side| convert(factors[side], op.operand(side).ty().element(), wide));
        let (sum, class) = (Expr::local(wide.signless()), Class::of(wide));
        let next = apply("multiply", class, &factors).and_then(|term| apply("add", class, &[sum, term]));
        let next = next.expect("every class has both");
        let total = self.accumulate(outer, depth, &[Expr::zero(sum.ty)], &[sum], &[next])[0];
        self.formula(outer, convert(total, wide, to))
    }

    pub(super) fn hlo_reduce(&mut self, op: Op<'m>, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let (inputs, firsts) = operands.split_at(operands.len() / 2);
        let shape = self.common_shape(inputs);
        let (at, mut reduced) = (Expr::counters(&shape), axes(op, "dimensions"));
        reduced.sort();
        let (outer, terms) =
            (picked(&at, &other_axes(at.len(), &[&reduced])), inputs.iter().map(|input| input.at(&at)));
        self.combine(op, op.blocks()[0], &outer, &picked(&at, &reduced), firsts, terms.collect())
    }

    /// Reduces `terms`, which are elements of the op's first operands, with a region that may take them in any order.
    pub(super) fn combine(
        &mut self,
        op: Op<'m>,
        region: Block<'m>,
        outer: &[Expr],
        counters: &[Expr],
        firsts: &[Tensor],
        terms: Vec<Expr>,
    ) -> Result<Vec<Tensor>> {
        // The region's types may be wider.
        let types = Vec::from_iter(region.arguments().into_iter().map(|argument| argument.ty().element()));
        let promoted = |values: &[Expr]| {
            Vec::from_iter(
                values
                    .iter()
                    .zip(&types)
                    .enumerate()
                    .map(|(nth, (&value, &to))| convert(value, op.operand(nth).ty().element(), to)),
            )
        };
        let firsts = promoted(&Vec::from_iter(firsts.iter().map(|&first| Item::Tensor(first).element())));
        let [accumulators, items] =
            [(); 2].map(|()| Vec::from_iter(firsts.iter().map(|first| Expr::local(first.ty))));
        let nexts = self.evaluate(region, &[&accumulators[..], &items].concat(), &[])?;
        // The specification lets the first values count any number of times, and XLA counts them once.
        let is_arithmetic = |part: &Expr| {
            ["add", "sub", "mul", "xor"].iter().any(|name| part.name().contains(name)) && part.bits() > 1
        };
        let is_extreme =
            |first: &Expr| *first == Expr::zero(first.ty) || first.as_float().is_some_and(f64::is_infinite);
        let may_repeat =
            firsts.iter().all(is_extreme) || !expr::parts(&nexts, |_| true).iter().any(is_arithmetic);
        let any_order =
            may_repeat && (self.may_reorder(counters) || firsts.iter().all(|first| !first.is_float()));
        let fold = Fold {
            counters: counters.into(),
            accumulators,
            items,
            firsts,
            terms: promoted(&terms),
            nexts,
            any_order,
        };
        let plain = Fold { nexts: fold.step(&fold.accumulators, &fold.terms), ..fold.clone() };
        let results = match (plain.nexts.len() == 1).then(|| self.associative(outer, &plain, 0)).flatten() {
            Some(only) => vec![only],
            None => self.fold(outer, fold),
        };
        Ok(results.into_iter().map(|result| self.formula(outer, result)).collect())
    }
}
