//! The conversions and arithmetic of floats that targets lack or round wrongly, mostly as integer arithmetic.

mod arithmetic;
mod atomic;
mod chip;
mod convert;
mod half;
mod integer;
mod reduction;
mod rounding;
mod small;

pub use reduction::{neutral, reduce, widen_softmax};

use crate::{
    ir::mlir::{Builder, Module, Op, Type, Value},
    job::Request,
    report::Result,
};
use kiln_proto::{Cpu, Family};
use small::Format;
use std::cell::LazyCell;

/// Ops that only move numbers, among those of the dialects that compute.
const MOVES: [&str; 4] = ["arith.constant", "arith.bitcast", "arith.select", "complex.bitcast"];

/// Ops of other dialects that compute with what they are given.
const COMPUTES: [&str; 7] = [
    "vector.reduction",
    "vector.fma",
    "vector.print",
    "memref.atomic_rmw",
    "gpu.all_reduce",
    "gpu.subgroup_reduce",
    "gpu.printf",
];

pub fn computes(op: Op) -> bool {
    COMPUTES.contains(&op.name())
        || matches!(op.dialect(), "arith" | "math" | "complex") && !MOVES.contains(&op.name())
}

/// Whether it is a float of 8 bits or fewer, or holds such.
pub fn is_small(ty: Type) -> bool {
    ty.element().float_bits().is_some_and(|bits| bits <= 8)
}

/// Moves arithmetic on small floats to `f32`.
pub fn widen(module: &mut Module, request: &Request) -> Result<()> {
    module.op().walk().into_iter().for_each(|op| arithmetic::widen(op, request.target.family()));
    Ok(())
}

pub fn lower(module: &mut Module, request: &Request) -> Result<()> {
    // Lowering vectors has made more arithmetic.
    widen(module, request)?;
    let (family, instructions) =
        (request.target.family(), LazyCell::new(|| chip::instructions(&request.target)));
    for op in module.op().walk().into_iter().skip(1) {
        let small = op.types().any(is_small);
        let mode = op.int("roundingmode").unwrap_or(rounding::NEAREST_EVEN);
        let result = match op.name() {
            "arith.truncf" if !small && mode == rounding::NEAREST_EVEN => {
                // That mode is the default, and LLVM has no instruction that names it.
                op.remove_attr("roundingmode");
                continue;
            }
            "arith.extf" if !small => continue,
            "arith.extf" | "arith.truncf" => {
                convert::lower(op, mode, if small { &instructions } else { &[] })
            }
            "arith.scaling_extf" | "arith.scaling_truncf" => convert::scale(op, mode, &instructions),
            "memref.atomic_rmw" | "memref.generic_atomic_rmw" if small && family != Family::Spirv => {
                atomic::on_bytes(op);
                continue;
            }
            "arith.sitofp" | "arith.uitofp" | "arith.fptosi" | "arith.fptoui" => {
                let Some(result) = integer::convert(op) else { continue };
                result
            }
            "math.fma" => {
                let Some(result) = half::fma(op, family) else { continue };
                result
            }
            _ => continue,
        };
        op.replace(&[result]);
    }
    if request.target.cpu() == Some(Cpu::X86_64) {
        module.op().walk().into_iter().for_each(half::round_inline);
    }
    Ok(())
}

/// The bits of a float.
fn bits_of<'m>(at: Builder<'m>, value: Value<'m>) -> Value<'m> {
    let width = value.ty().element().float_bits().expect("it is a float");
    at.value("arith.bitcast", &[value], value.ty().with_element(Type::int(width)))
}
