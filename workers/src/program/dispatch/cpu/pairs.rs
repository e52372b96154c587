//! Products of bytes that are summed in 32 bits. x86 multiplies two pairs of 16-bit integers and adds them in one
//! instruction, so two steps of the depth become one, with a pair in each word.

use super::operands::{arrangement, read_constant};
use crate::{
    ir::mlir::Type,
    program::{code::DOT_OF_PAIRS, constant::Arrangement, dispatch::contraction::Contraction, expr::Expr},
};

/// As it was, unless it is such a contraction.
pub fn in_pairs(it: Contraction) -> Contraction {
    let is_byte = |operand: Expr| {
        ["arith.extsi", "arith.extui"].contains(&operand.name()) && operand.operands[0].bits() == 8
    };
    let half = match it.depth[..] {
        [depth] if it.sum.ty == Type::int(32) && is_byte(it.left) && is_byte(it.right) => {
            depth.size().div_exact(2.into())
        }
        _ => None,
    };
    let Some(step) = half.map(Expr::counter).filter(|step| step.is_counter()) else { return it };
    let pair = |operand: Expr, own: &[Expr]| {
        let which = Expr::counter(2.into());
        let operand = operand.substitute(&it.depth, &[step * 2 + which]);
        let counters =
            [&it.batch[..], own, &[step]].concat().into_iter().filter(|&at| operand.depends_on(at));
        of_constant(operand, &Vec::from_iter(counters), which).unwrap_or_else(|| {
            let [low, high] = [0, 1].map(|nth| operand.substitute(&[which], &[nth.into()]));
            (low & Expr::int(low.ty, 0xFFFF)) | high.binary("arith.shli", Expr::int(low.ty, 16))
        })
    };
    let (left, right) = (pair(it.left, &it.rows), pair(it.right, &it.columns));
    Contraction {
        left,
        right,
        depth: vec![step],
        ops: [(DOT_OF_PAIRS, String::new()), it.ops[1].clone()],
        ..it
    }
}

fn of_constant(operand: Expr, counters: &[Expr], which: Expr) -> Option<Expr> {
    let (constant, how) = arrangement(operand.operands[0], &[counters, &[which]].concat())?;
    let widens_with_sign = Some(operand.name() == "arith.extsi");
    Some(read_constant(constant.arranged(Arrangement { widens_with_sign, ..how }), operand.ty, counters))
}
