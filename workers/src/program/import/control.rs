//! Conditions and loops: steps of the host, or inside an op's body a choice and a fold.

use super::{Form, Importer};
use crate::{
    ir::mlir::{Op, Region, Type, Value},
    lower::has_tensors,
    program::{
        expr::{Expr, Fold},
        graph::{Item, Step},
    },
    report::Result,
};

impl<'m> Importer<'m> {
    pub(super) fn control(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let is_large = |inner: Op| {
            inner.is("func.call")
                || inner.is("tensor.concat")
                || (inner.dialect() == "linalg" && has_tensors(inner))
        };
        // A loop over single elements would launch a kernel for each.
        let pays = self.body.is_some() || self.is_foreign(op) || op.walk().into_iter().any(is_large);
        match op.name() {
            "scf.if" if pays || has_tensors(op) => {
                self.choose_region(self.scalar(op.operand(0)), &op.regions(), &self.result_forms(op)?)
            }
            "scf.for" if self.body.is_some() => self.for_in_body(op),
            "scf.for" if pays => self.for_loop(op),
            "scf.while" if pays => {
                let forms = [self.forms(op.operands().into_iter().map(Value::ty))?, self.result_forms(op)?];
                let blocks = op.regions().into_iter().flat_map(Region::blocks).collect::<Vec<_>>();
                self.while_loop(self.items(&op.operands()), forms, |this, nth, items| {
                    this.region(blocks[nth], items)
                })
            }
            "scf.execute_region" if (pays || has_tensors(op)) && op.blocks().len() == 1 => {
                self.region(op.blocks()[0], Vec::new())
            }
            _ => Err(self.unknown()),
        }
    }

    pub(super) fn result_forms(&self, op: Op) -> Result<Vec<Form>> {
        self.forms(op.results().into_iter().map(Value::ty))
    }

    fn choose_region(
        &mut self,
        condition: Expr,
        regions: &[Region<'m>],
        forms: &[Form],
    ) -> Result<Vec<Item>> {
        self.branch(condition, forms, &|this, nth| {
            regions[nth].entry().map_or(Ok(Vec::new()), |block| this.region(block, Vec::new()))
        })
    }

    /// `arm` gets 0 for where the condition holds, and 1 for where it does not.
    pub(super) fn branch(
        &mut self,
        condition: Expr,
        forms: &[Form],
        arm: &dyn Fn(&mut Self, usize) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        if let Some(holds) = condition.as_bool() {
            return arm(self, usize::from(!holds));
        }
        if let Some(outside) = self.body.as_ref().map(|body| body.is_reached) {
            let mut side = |nth, is_reached| {
                self.body.iter_mut().for_each(|body| body.is_reached = outside & is_reached);
                let items = arm(self, nth);
                self.body.iter_mut().for_each(|body| body.is_reached = outside);
                items
            };
            let (chosen, otherwise) = (side(0, condition)?, side(1, !condition)?);
            let select = |pair: (Item, Item)| match pair {
                (Item::Scalar(chosen), Item::Scalar(otherwise)) => {
                    Ok(Item::Scalar(condition.select(chosen, otherwise)))
                }
                (chosen, otherwise) => self
                    .elementwise(&[chosen, otherwise], |both| Some(condition.select(both[0], both[1])))
                    .map(Item::Tensor),
            };
            return chosen.into_iter().zip(otherwise).map(select).collect();
        }
        let mut block = |nth| self.block(Vec::new(), |this| Ok(packed(forms, arm(this, nth)?)));
        let arms = [block(0)?, block(1)?];
        let (results, items) = self.fresh(forms);
        self.push(Step::If { condition, arms, results });
        Ok(self.unpack_all(forms, items))
    }

    /// As `scf.while`, with the forms of what its two blocks take. `fill` gets the number of a block, and its arguments.
    pub(super) fn while_loop(
        &mut self,
        firsts: Vec<Item>,
        forms: [Vec<Form>; 2],
        mut fill: impl FnMut(&mut Self, usize, Vec<Item>) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        self.refuse_in_body()?;
        let yields = [[&[Form::Number(Type::int(1))], &forms[1][..]].concat(), forms[0].clone()];
        let mut block = |nth: usize| {
            let (arguments, items) = self.fresh(&forms[nth]);
            self.block(arguments, |this| {
                let items = this.unpack_all(&forms[nth], items);
                Ok(packed(&yields[nth], fill(this, nth, items)?))
            })
        };
        let blocks = [block(0)?, block(1)?];
        let (results, items) = self.fresh(&forms[1]);
        self.push(Step::While { firsts: packed(&forms[0], firsts), blocks, results });
        Ok(self.unpack_all(&forms[1], items))
    }

    /// A loop whose state has one form, and which asks `goes_on` before each trip.
    pub(super) fn repeat(
        &mut self,
        firsts: Vec<Item>,
        forms: Vec<Form>,
        goes_on: impl Fn(&mut Self, &[Item]) -> Result<Expr>,
        trip: impl Fn(&mut Self, Vec<Item>) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        self.while_loop(firsts, [forms.clone(), forms], |this, nth, state| match nth {
            0 => Ok([vec![Item::Scalar(goes_on(this, &state)?)], state].concat()),
            _ => trip(this, state),
        })
    }

    fn for_loop(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let ([start, end, step], is_below) = self.range(op);
        let own = [Item::Scalar(start.compare(is_below, end)), Item::Scalar(start)];
        let forms =
            [vec![Form::Scalar(Type::int(1)), Form::Scalar(start.ty)], self.result_forms(op)?].concat();
        let firsts = [&own[..], &self.items(&op.operands()[3..])].concat();
        let lasts = self.repeat(
            firsts,
            forms,
            |_, state| Ok(state[0].element()),
            |this, state| {
                // The next index may overflow, and the distance does not.
                let index = state[1].element();
                let own =
                    [end.binary("arith.subi", index).compare("ugt", step), index.binary("arith.addi", step)];
                Ok([&own.map(Item::Scalar)[..], &this.region(op.blocks()[0], state[1..].into())?].concat())
            },
        )?;
        Ok(lasts[2..].into())
    }

    fn for_in_body(&mut self, op: Op<'m>) -> Result<Vec<Item>> {
        let ([start, end, step], is_below) = self.range(op);
        let firsts =
            self.items(&op.operands()[3..]).into_iter().map(Item::as_scalar).collect::<Option<Vec<_>>>();
        let (Some(firsts), Some(body)) = (firsts, &self.body) else { return Err(self.unknown()) };
        let (is_reached, indices) = (body.is_reached, body.indices.clone());
        let distance = end.binary("arith.subi", start).binary("arith.subi", start.like(1.0));
        let trips = distance.binary("arith.divui", step).cast("arith.index_castui", Type::index()) + 1;
        let counter =
            Expr::counter((is_reached & start.compare(is_below, end)).select(trips, 0.into()).maximum(0));
        let index =
            start.binary("arith.addi", counter.cast("arith.index_cast", start.ty).binary("arith.muli", step));
        let accumulators = Vec::from_iter(firsts.iter().map(|first| Expr::local(first.ty)));
        let nexts = self.evaluate(op.blocks()[0], &[&[index], &accumulators[..]].concat(), &indices)?;
        let fold = Fold { counters: vec![counter], accumulators, firsts, nexts, ..Default::default() };
        Ok(fold.results().into_iter().map(Item::Scalar).collect())
    }

    /// The start, end and step of an `scf.for`, and the predicate with which it compares.
    fn range(&self, op: Op<'m>) -> ([Expr; 3], &'static str) {
        (
            [0, 1, 2].map(|nth| self.scalar(op.operand(nth))),
            if op.attr("unsignedCmp").is_some() { "ult" } else { "slt" },
        )
    }

    /// New values as the host passes them, and one item for each form.
    fn fresh(&self, forms: &[Form]) -> (Vec<Item>, Vec<Item>) {
        let items = Vec::from_iter(forms.iter().map(|form| self.given(form)));
        (packed(forms, items.clone()), items)
    }

    fn unpack_all(&mut self, forms: &[Form], items: Vec<Item>) -> Vec<Item> {
        forms.iter().zip(items).map(|(form, item)| self.unpack(form, item)).collect()
    }
}

/// As the host passes them: a tensor's open sizes come before it.
fn packed(forms: &[Form], items: Vec<Item>) -> Vec<Item> {
    let pack = |(form, item): (&Form, Item)| match form {
        Form::Number(_) => vec![Item::Scalar(item.element())],
        _ => [form.open_sizes(item), vec![item]].concat(),
    };
    forms.iter().zip(items).flat_map(pack).collect()
}
