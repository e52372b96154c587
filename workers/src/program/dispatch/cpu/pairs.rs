//! Products of bytes that are summed in 32 bits. x86 multiplies two pairs of 16-bit integers and adds them in one
//! instruction, so two steps of the depth become one, with a pair in each word.

use super::{converted_read, operands::rearranged};
use crate::{
    ir::mlir::Type,
    program::{
        code::DOT_OF_PAIRS,
        dispatch::contraction::Contraction,
        expr::{self, Expr, Head, linearize},
        graph::{Source, Tensor},
    },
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
    let (_, read) = converted_read(operand).filter(|(_, read)| *read == operand.operands[0])?;
    let Head::Read(bytes) = rearranged(read, &[counters, &[which]].concat())?.head else { return None };
    let Source::Data(data) = &bytes.source else { return None };
    let is_signed = operand.name() == "arith.extsi";
    let wide = data
        .iter()
        .flat_map(|&byte| if is_signed { i16::from(byte as i8) } else { byte.into() }.to_le_bytes());
    let words =
        Tensor::new(operand.ty, expr::sizes(counters), Source::Data(wide.collect()), bytes.origin.clone());
    Some(Expr::read(words, true.into(), linearize(counters, &words.shape)))
}
