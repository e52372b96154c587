//! Rotations and broadcasts as shuffles, which can also go through workgroup memory.
//!
//! ```mlir
//! gpu.rotate %v, 3, 16                         =>  gpu.shuffle down %v, 3, 16 {kiln.wraps}
//! gpu.subgroup_broadcast %v, specific_lane %n  =>  gpu.shuffle idx %v, %n, 32
//! ```

use super::{Kernel, SPIRV_ENVIRONMENT, collective, layout, uniform::Uniformity};
use crate::ir::mlir::{Attr, Builder, Module, Op, Type, Value};
use kiln_proto::{Family, Target};

/// Marks a `gpu.shuffle down` that goes on from the last lane of its group to the first.
pub const WRAPS: &str = "kiln.wraps";

/// What a kernel that cannot ask for the size of its subgroups most likely takes it to be.
const USUAL_SUBGROUP_SIZE: u32 = 32;

pub fn from_rotation(op: Op) {
    let at = Builder::before(op);
    let [offset, width] = ["offset", "width"].map(|name| at.int(Type::int(32), op.int(name).unwrap_or(0)));
    let shuffle = shuffle(at, "down", [op.operand(0), offset, width]);
    shuffle.set_attr(WRAPS, Attr::unit());
    op.replace(&shuffle.results());
}

/// Whether the target may have a broadcast of its own.
pub fn has_broadcast(module: &Module, target: &Target) -> bool {
    let is_for_subgroups = |text: &str| text.to_ascii_lowercase().contains("groupnonuniform");
    match target.family() {
        Family::Cpu => false,
        Family::Nvvm | Family::Rocdl => true,
        Family::Spirv => {
            target.features().any(|(name, on)| on && is_for_subgroups(name))
                || module.op().attr(SPIRV_ENVIRONMENT).is_some_and(|all| is_for_subgroups(&all.to_string()))
        }
    }
}

/// Replaces a kernel's broadcasts if all threads reach them together, and nothing else in it sees subgroups.
pub fn from_broadcasts(function: Op, kernel: &Kernel) {
    let broadcasts = Vec::from_iter(function.walk().into_iter().filter(|&op| collective::sees_subgroups(op)));
    let is_plain = |op: &Op| op.is("gpu.subgroup_broadcast") && layout::is_numeric(op.result().ty());
    if broadcasts.is_empty() || !broadcasts.iter().all(is_plain) {
        return;
    }
    let uniformity = Uniformity::of(function);
    if !broadcasts.iter().all(|&op| uniformity.is_uniform(op)) {
        return;
    }
    let size = match kernel.manifest.subgroup_size {
        0 => implied_subgroup_size(&broadcasts),
        named => named,
    };
    for op in broadcasts {
        let at = Builder::before(op);
        let lane = op.operands().get(1).copied().unwrap_or_else(|| at.int(Type::int(32), 0));
        op.replace(&[shuffle(at, "idx", [op.operand(0), lane, at.int(lane.ty(), size.into())]).result()]);
    }
}

/// The usual size, unless the kernel names a lane beyond it.
fn implied_subgroup_size(broadcasts: &[Op]) -> u32 {
    let lanes = broadcasts.iter().filter_map(|op| u32::try_from(op.operands().get(1)?.constant()? + 1).ok());
    lanes.fold(USUAL_SUBGROUP_SIZE, u32::max).min(super::MAX_THREADS).next_power_of_two()
}

/// `operands` are the value, the offset and the width.
fn shuffle<'m>(at: Builder<'m>, mode: &str, operands: [Value<'m>; 3]) -> Op<'m> {
    let mode = Attr::parse(&format!("#gpu<shuffle_mode {mode}>"));
    at.op("gpu.shuffle", &operands, &[operands[0].ty(), Type::int(1)], &[("mode", mode)])
}
