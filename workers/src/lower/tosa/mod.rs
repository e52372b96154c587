//! TOSA to `linalg`, by upstream's passes. What they would get wrong is refused or rewritten before them, or
//! repaired after them.
//!
//! ```mlir
//! tosa.cast f16 to bf16  =>  tosa.cast f16 to f32, tosa.cast f32 to bf16
//! ```

mod repair;

use crate::{
    ir::mlir::{Builder, Module, Op, Type},
    job::Request,
    report::Result,
};

/// TOSA's integers have no sign, but MLIR takes `ui8` and its like. Upstream's lowering of these ops heeds
/// that, or gives the same bits either way.
const TAKE_UNSIGNED: &str = "add bitwise_and bitwise_not bitwise_or bitwise_xor cast clamp clz concat cond_if \
    const dim equal gather identity logical_left_shift logical_right_shift max_pool2d pad reduce_product \
    reduce_sum rescale reshape reverse scatter select slice sub tile transpose while_loop yield";

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().walk().into_iter().filter(|op| op.dialect() == "tosa") {
        check_signs(op)?;
        match op.name() {
            "tosa.rescale" => check_rescale(op)?,
            "tosa.cast" => cast_through_f32(op),
            _ => {}
        }
        repair::mark(op);
    }
    module.run("tosa-to-scf,func.func(tosa-to-linalg-named,tosa-to-linalg)")?;
    repair::apply(module);
    module.run("func.func(tosa-to-arith{include-apply-rescale},tosa-to-tensor)")
}

fn is_unsigned(ty: Type) -> bool {
    ty.element().is_unsigned()
}

fn is_set(op: Op, flag: &str) -> bool {
    op.int(flag).is_some_and(|value| value != 0)
}

fn check_signs(op: Op) -> Result<()> {
    let Some(ty) = op.types().find(|&ty| is_unsigned(ty)) else { return Ok(()) };
    let is_right = match &op.name()["tosa.".len()..] {
        // It would saturate at the signed limits.
        "cast" => op.operand(0).ty().element().float_bits().is_none(),
        "resize" => op.attr("mode").is_some_and(|mode| mode.case() == "NEAREST_NEIGHBOR"),
        "rescale" => [(op.operand(0), "input_unsigned"), (op.result(), "output_unsigned")]
            .into_iter()
            .all(|(value, flag)| !is_unsigned(value.ty()) || is_set(op, flag)),
        name => TAKE_UNSIGNED.split_whitespace().any(|known| known == name),
    };
    if is_right {
        return Ok(());
    }
    Err(op.error(format!("{} cannot be lowered for `{}`", op.described(), ty.element())).note(
        "TOSA reads integers as signed; convert with `tosa.rescale` and its `input_unsigned` or `output_unsigned`",
    ))
}

/// Upstream scales in 64 bits and clamps in 32, which is enough only for the types that TOSA lists.
fn check_rescale(op: Op) -> Result<()> {
    let widest_input = if is_set(op, "scale32") { 32 } else { 48 };
    for (side, value, widest) in [("input", op.operand(0), widest_input), ("output", op.result(), 32)] {
        let (ty, unsigned) = (value.ty().element(), is_set(op, &format!("{side}_unsigned")));
        let (widest, kind) = if unsigned { (16, "unsigned ") } else { (widest, "") };
        if ty.bits(64) > Some(widest) {
            return Err(op
                .error(format!("`tosa.rescale` cannot have an {kind}{side} of `{ty}`"))
                .note("TOSA allows 32 bits, 16 if they are unsigned, and an input of 48 without `scale32`"));
        }
    }
    Ok(())
}

/// Upstream only extends or truncates, and between two floats of one width it can do neither.
fn cast_through_f32(op: Op) {
    let (source, from, to) = (op.operand(0), op.operand(0).ty().element(), op.result().ty().element());
    if from != to && from.float_bits() == to.float_bits() && from.float_bits().is_some_and(|bits| bits < 32) {
        let wide = Type::parse(&source.ty().to_string().replacen(&from.to_string(), "f32", 1));
        op.set_operand(0, Builder::before(op).value("tosa.cast", &[source], wide));
    }
}
