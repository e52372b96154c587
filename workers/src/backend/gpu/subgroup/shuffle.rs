//! ```mlir
//! %r, %valid = gpu.shuffle up %v, %offset, %width
//! =>  %wanted = the lane %offset below this one, in its group of %width
//!     %valid = %wanted is in that group, and takes part
//!     %r = %v of the lane (%valid ? %wanted : this one)
//! ```

use super::{Device, Source, has_lane, read};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    lower::kernel::{collective, width::Width},
    report::Result,
};

pub fn lower<'m>(op: Op<'m>, mask: Value<'m>, device: &dyn Device) -> Result<()> {
    let (at, lanes, width) = (Builder::before(op), device.lanes(), Width::of(op));
    // Where all threads reach it together, a shuffle that may be wider has gone through memory.
    if let (Width::Exactly(width), false) = (width, width.fits(lanes)) {
        return Err(op
            .error(format!("this shuffle is wider than the {lanes} threads of a subgroup on this target"))
            .note(format!(
                "{} can span {width} threads only where all threads of the workgroup reach it together",
                op.described()
            )));
    }
    if !width.fits(lanes) {
        let guard = format!(
            "%lanes = arith.constant {lanes} : i32
             %too_wide = arith.cmpi sgt, %width, %lanes : i32
             scf.if %too_wide {{ llvm.intr.trap }}"
        );
        at.text(&[("width", op.operand(2))], &guard);
    }
    let own = device.lane(at);
    let (wanted, in_group) = collective::source_thread(op, own);
    let wanted = at.value("arith.select", &[in_group, wanted, own], Type::int(32));
    let valid = at.binary("arith.andi", in_group, has_lane(at, mask, wanted));
    let lane = at.value("arith.select", &[valid, wanted, own], Type::int(32));
    let within = Some(width.most().map_or(lanes, |most| most.min(lanes).next_power_of_two()));
    op.replace(&[read(at, op.operand(0), Source { lane, mask, within }, device), valid]);
    Ok(())
}
