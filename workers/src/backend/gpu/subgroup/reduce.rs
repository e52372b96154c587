//! ```mlir
//! %r = gpu.subgroup_reduce add %v cluster(size = 4)
//! =>  %pair = %v + %v of the other lane in this pair, if that takes part
//!     %r = %pair + %pair of the first lane that takes part in the other pair, if one does
//! ```
//!
//! After each level, all lanes of a block that take part hold its total. So any of them can be asked,
//! and it does not matter which lanes are missing.

use super::{Device, Source, lowest_lane, read};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    lower::kernel::collective::combining_op,
    report::Result,
};

pub fn lower<'m>(op: Op<'m>, mask: Value<'m>, device: &dyn Device) -> Result<()> {
    let (at, ty, lanes) = (Builder::before(op), op.result().ty(), device.lanes());
    let stride = op.int("cluster_stride").unwrap_or(1) as u32;
    let size = op.int("cluster_size").map_or(lanes, |size| size as u32);
    if size > 1 && size.saturating_mul(stride) > lanes {
        return Err(op.error(format!(
            "the clusters of this {} do not fit in the {lanes} threads of a subgroup on this target",
            op.described()
        )));
    }
    let name = combining_op(&op.attr("op").map(|kind| kind.case()).unwrap_or_default(), ty.element());
    let own = device.lane(at);
    let mut total = op.operand(0);
    // The lanes of the block that starts at lane 0.
    let mut block = 1i64;
    for step in (0..size.ilog2()).map(|level| stride << level) {
        let partner = at.binary("arith.xori", own, at.int(own.ty(), step.into()));
        let start = at.binary("arith.andi", partner, at.int(own.ty(), !i64::from(step - stride)));
        let (lane, exists) = match mask.constant() {
            Some(-1) => (start, at.int(Type::int(1), 1)),
            _ => first_lane(at, mask, at.int(mask.ty(), block), start, own),
        };
        let other = read(at, total, Source { lane, mask, within: Some(2 * step) }, device);
        let combined = if name.ends_with("numf") {
            // These may pick either zero, and both blocks must pick the same.
            let inputs = [("own", own), ("lane", lane)];
            let is_lower = at.text(&inputs, "%0 = arith.cmpi ult, %own, %lane : i32").result();
            let either = |a, b| at.value("arith.select", &[is_lower, a, b], ty);
            at.binary(name, either(total, other), either(other, total))
        } else {
            at.binary(name, total, other)
        };
        total = at.value("arith.select", &[exists, combined, total], ty);
        block |= block << step;
    }
    op.replace(&[total]);
    Ok(())
}

/// The first lane of `mask` in `block` moved up to `start`, or else `own`; and whether there is one.
fn first_lane<'m>(
    at: Builder<'m>,
    mask: Value<'m>,
    block: Value<'m>,
    start: Value<'m>,
    own: Value<'m>,
) -> (Value<'m>, Value<'m>) {
    let int = mask.ty();
    let moved = at.binary("arith.shrui", mask, at.cast("arith.extui", start, int));
    let inputs = [("present", at.binary("arith.andi", moved, block)), ("none", at.int(int, 0))];
    let exists = at.text(&inputs, &format!("%0 = arith.cmpi ne, %present, %none : {int}")).result();
    let skipped = lowest_lane(at, inputs[0].1);
    (at.value("arith.select", &[exists, at.binary("arith.addi", start, skipped), own], own.ty()), exists)
}
