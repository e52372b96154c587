//! ```mlir
//! %r = gpu.subgroup_broadcast %v, specific_lane %n
//! =>  %r = %v of the lane (%n takes part ? %n : the first that does)
//! ```

use super::{Device, Source, has_lane, lowest_lane, read};
use crate::{
    ir::mlir::{Builder, Op, Value},
    lower::kernel::layout,
    report::Result,
};

pub fn lower<'m>(op: Op<'m>, mask: Value<'m>, device: &dyn Device) -> Result<()> {
    let (at, value) = (Builder::before(op), op.operand(0));
    if !layout::is_numeric(value.ty()) {
        return Err(op
            .error(format!("{} cannot move a `{}` between lanes", op.described(), value.ty()))
            .note("it takes numbers, complex numbers and vectors"));
    }
    let first = lowest_lane(at, mask);
    // Asking for another lane gives poison, which is harmless until it is used. To read that lane is not.
    let lane = op.operands().get(1).map_or(first, |&asked| {
        let wanted = at.by("arith.andi", asked, i64::from(device.lanes()) - 1);
        at.select(has_lane(at, mask, wanted), wanted, first)
    });
    op.replace(&[read(at, value, Source { lane, mask, within: None }, device)]);
    Ok(())
}
