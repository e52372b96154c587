//! Conditions and loops. Their regions move over as they are, and the ops in them are lowered in their turn.
//!
//! ```mlir
//! tosa.cond_if %c (%a = %x) { tosa.yield %a } else { ... }  =>  scf.if (tensor.extract %c) { scf.yield %x } else { ... }
//! tosa.while_loop (%a = %x) { tosa.yield %c } do { ... }    =>  scf.while (%a = %x) { scf.condition(...) %a } do { ... }
//! ```

use super::{
    number::{Element, Scope},
    retype::{retype, source},
    site::sizes_of,
    tensor::Tensor,
};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    report::Result,
};

pub fn condition(op: Op) -> Result<()> {
    let choice = Builder::before(op).with_regions("scf.if", &[holds(op)?], &types(&op.results()), &[], 2);
    for (new, old) in choice.regions().into_iter().zip(op.regions()) {
        new.take_blocks(old);
        let block = new.blocks()[0];
        let (arguments, start) = (block.arguments(), Builder::at_start(block, op.location()));
        for (argument, &input) in arguments.iter().zip(&op.operands()[1..]) {
            argument.replace(retype(start, input, argument.ty()));
        }
        block.erase_arguments(0..arguments.len());
    }
    op.replace(&choice.results());
    Ok(())
}

pub fn while_loop(op: Op) {
    let at = Builder::before(op);
    let [before, after] = [0, 1].map(|nth| op.regions()[nth].blocks()[0].arguments());
    let new = at.with_regions("scf.while", &like(at, &op.operands(), &before), &types(&after), &[], 2);
    new.regions().into_iter().zip(op.regions()).for_each(|(new, old)| new.take_blocks(old));
    op.replace(&like(at, &new.results(), &op.results()));
}

pub fn end(op: Op) -> Result<()> {
    let (at, parent) = (Builder::before(op), op.parent().expect("it ends a region"));
    match parent.name() {
        "scf.while" if parent.body() == op.block() => {
            let goes_on = holds(op)?;
            let carried = like(at, &parent.blocks()[0].arguments(), &parent.results());
            at.op("scf.condition", &[vec![goes_on], carried].concat(), &[], &[])
        }
        "scf.while" => at.op("scf.yield", &like(at, &op.operands(), &parent.operands()), &[], &[]),
        "scf.if" => at.op("scf.yield", &like(at, &op.operands(), &parent.results()), &[], &[]),
        _ => return Err(op.error("`tosa.yield` must end a region of `tosa.cond_if` or `tosa.while_loop`")),
    };
    op.erase();
    Ok(())
}

/// The one element of the op's first operand.
fn holds<'m>(op: Op<'m>) -> Result<Value<'m>> {
    let (scope, value) = (Scope::new(Builder::before(op)), source(op.operand(0)));
    if !value.ty().is_ranked() {
        return Err(op.error(format!("{} needs to know the rank of a `{}`", op.described(), value.ty())));
    }
    Ok(Tensor { scope, value, element: Element::of(value.ty()), sizes: sizes_of(scope, value) }
        .scalar()
        .value)
}

fn types(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

/// TOSA's regions may pass on tensors whose types only agree, and those of `scf` need equal ones.
fn like<'m>(at: Builder<'m>, values: &[Value<'m>], models: &[Value]) -> Vec<Value<'m>> {
    values.iter().zip(models).map(|(&value, model)| retype(at, value, model.ty())).collect()
}
