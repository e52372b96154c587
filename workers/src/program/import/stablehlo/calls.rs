//! Control flow, composites and custom calls.

use super::{attributes, special};
use crate::{
    ir::mlir::{Attr, Op, Region},
    program::{
        graph::{Item, Tensor},
        import::Importer,
    },
    report::Result,
};

impl<'m> Importer<'m> {
    /// From the branch `first` on. An index out of range takes the last.
    pub(super) fn case(&mut self, op: Op<'m>, first: usize) -> Result<Vec<Item>> {
        let (index, branches) = (self.scalar(op.operand(0)), op.regions());
        let block = branches[first].blocks()[0];
        if first + 1 == branches.len() {
            return self.region(block, Vec::new());
        }
        let is_chosen =
            if op.is("stablehlo.if") { index } else { index.compare("eq", index.like(first as f64)) };
        self.branch(is_chosen, &self.result_forms(op)?, &|this, nth| match nth {
            0 => this.region(block, Vec::new()),
            _ => this.case(op, first + 1),
        })
    }

    /// What the body only passes on, such as a weight or a size, is not carried.
    pub(super) fn hlo_while(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let (firsts, blocks) =
            (self.items(&op.operands()), Vec::from_iter(op.regions().into_iter().flat_map(Region::blocks)));
        let (own, yielded) = (blocks[1].arguments(), blocks[1].last().map(Op::operands).unwrap_or_default());
        let carried = Vec::from_iter((0..firsts.len()).filter(|&nth| own[nth] != yielded[nth]));
        let all = |state: &[Item]| {
            let mut all = firsts.clone();
            carried.iter().zip(state).for_each(|(&nth, &item)| all[nth] = item);
            all
        };
        let state = |all: &[Item]| Vec::from_iter(carried.iter().map(|&nth| all[nth]));
        let forms = self.forms(carried.iter().map(|&nth| op.operand(nth).ty()))?;
        let goes_on = |this: &mut Self, state: &[Item]| Ok(this.region(blocks[0], all(state))?[0].element());
        let trip = |this: &mut Self, now: Vec<Item>| Ok(state(&this.region(blocks[1], all(&now))?));
        Ok(all(&self.repeat(state(&firsts), forms, goes_on, trip)?))
    }

    /// JAX wraps the functions of CHLO so. The targets' own are at least as exact as the decomposition.
    pub(super) fn composite(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Vec<Item>> {
        let items = Vec::from_iter(inputs.iter().copied().map(Item::Tensor));
        let name = op.attr("name").and_then(Attr::as_str).and_then(|name| name.strip_prefix("chlo."));
        match (name.and_then(special::math_op), inputs) {
            (Some(name), [input]) if input.element.float_bits() >= Some(16) => {
                Ok(vec![Item::Tensor(self.elementwise(&items, |x| Some(x[0].unary(name)))?)])
            }
            // Its decomposition sorts all.
            (_, &[input])
                if name == Some("top_k")
                    && let Some(&Some(count)) = op.results()[0].ty().shape().last() =>
            {
                Ok(self.top_k(op, input, count.into())?.into_iter().map(Item::Tensor).collect())
            }
            _ => self.call(op, "decomposition", items),
        }
    }

    pub(super) fn custom_call(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let text = |name| String::from_utf8_lossy(op.attr(name).and_then(Attr::as_bytes).unwrap_or_default());
        let (target, results) = (text("call_target_name"), op.results());
        match (&target[..], inputs) {
            ("shape_assertion", [holds, values @ ..]) if holds.shape.is_empty() => {
                let values =
                    values.iter().map(|&value| self.numbers(value)).collect::<Result<Vec<_>>>()?.concat();
                self.require(holds.at(&[]), &text("error_message"), &values);
                Ok(Vec::new())
            }
            // Where a value lives means nothing on one device.
            ("Sharding" | "LayoutConstraint" | "annotate_device_placement", &[input]) => Ok(vec![input]),
            ("mhlo.erf", &[input]) => {
                Ok(vec![self.elementwise(&[Item::Tensor(input)], |x| Some(x[0].unary("math.erf")))?])
            }
            ("mhlo.topk", &[input])
                if let Some(&Some(count)) =
                    results.first().map(|it| it.ty().shape()).unwrap_or_default().last() =>
            {
                self.top_k(op, input, count.into())
            }
            ("stablehlo.dynamic_top_k", &[input, count]) => {
                let count = self.size(Item::Tensor(count).element())?;
                self.top_k(op, input, count)
            }
            ("stablehlo.dynamic_reduce_window", _) if inputs.len() == 2 * results.len() + 5 => {
                self.reduce_window(op, inputs)
            }
            _ => Err(self.refusal(format!(
                "cannot be lowered: it calls `{}`, which kiln does not have",
                target.escape_debug()
            ))),
        }
    }

    pub(super) fn map(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let locals =
            Vec::from_iter(inputs.iter().map(|input| crate::program::expr::Expr::local(input.element)));
        let result = self.evaluate(op.blocks()[0], &locals, &[])?[0];
        self.elementwise(&self.items(&op.operands()), |elements| Some(result.substitute(&locals, elements)))
    }

    pub(super) fn batch_norm(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Tensor {
        let (axis, epsilon) =
            (attributes::int(op, "feature_index") as usize, op.attr("epsilon").and_then(Attr::as_float));
        inputs[1..].iter().for_each(|each| _ = self.same_size(each.shape[0], inputs[0].shape[axis]));
        self.define(&inputs[0].shape, |at| {
            let [scale, offset, mean, variance] = [1, 2, 3, 4].map(|nth| inputs[nth].at(&[at[axis]]));
            let deviation =
                variance.binary("arith.addf", variance.like(epsilon.unwrap_or(0.0))).unary("math.sqrt");
            let normal = inputs[0].at(at).binary("arith.subf", mean).binary("arith.divf", deviation);
            normal.binary("arith.mulf", scale).binary("arith.addf", offset)
        })
    }
}
