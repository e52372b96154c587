//! Subgroup ops for NVIDIA and AMD, in terms of what a [`Device`] has: a mask of the lanes that take
//! part, and a read of one word from another lane.
//!
//! Upstream's lowerings differ from each other, and read lanes that take no part.

mod broadcast;
mod reduce;
mod shuffle;

use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Scalar, Type, Value},
    lower::{
        kernel::{Kernel, collective},
        positions,
        vector::{assemble, extract},
    },
    report::Result,
};

pub trait Device {
    /// The threads in a subgroup. A mask is an integer of as many bits.
    fn lanes(&self) -> u32;

    /// The thread's number in its subgroup, as an `i32`.
    fn lane<'m>(&self, at: Builder<'m>) -> Value<'m>;

    /// For each of `ops`, which are all in `function`, the mask of the lanes that reach it together.
    fn masks<'m>(&self, function: Op<'m>, kernel: Option<&Kernel>, ops: &[Op<'m>]) -> Result<Vec<Value<'m>>>;

    /// The `i32` that is `word` in the lane `source.lane`.
    fn read<'m>(&self, at: Builder<'m>, word: Value<'m>, source: Source<'m>) -> Value<'m>;
}

#[derive(Clone, Copy)]
pub struct Source<'m> {
    /// An `i32`. That lane is in `mask`.
    pub lane: Value<'m>,
    pub mask: Value<'m>,
    /// It is in the reader's own aligned group of this many lanes. `None` if all lanes read the same one.
    pub within: Option<u32>,
}

/// Whether `op` combines the values of several lanes.
pub fn exchanges(op: Op) -> bool {
    matches!(op.name(), "gpu.shuffle" | "gpu.subgroup_reduce" | "gpu.subgroup_broadcast")
}

pub fn lower(module: &Module, kernels: &[Kernel], device: &dyn Device) -> Result<()> {
    for function in module.body().ops() {
        let kernel = kernels.iter().find(|kernel| Some(kernel.name()) == function.symbol());
        let ops = function.walk();
        if let Some(kernel) = kernel {
            check_size(kernel, &ops, device.lanes())?;
        }
        let exchanging: Vec<Op> = ops.iter().copied().filter(|&op| exchanges(op)).collect();
        if !exchanging.is_empty() {
            // Masks come from conditions that these ops may feed, so all are made before any op goes.
            for (&op, mask) in exchanging.iter().zip(device.masks(function, kernel, &exchanging)?) {
                match op.name() {
                    "gpu.shuffle" => shuffle::lower(op, mask, device)?,
                    "gpu.subgroup_reduce" => reduce::lower(op, mask, device)?,
                    _ => broadcast::lower(op, mask, device)?,
                }
            }
        }
        ops.into_iter().for_each(|op| lower_id(op, kernel, device));
    }
    Ok(())
}

/// Whether every subgroup of the kernel has a thread in each lane.
pub fn is_filled(kernel: &Kernel, lanes: u32) -> bool {
    kernel.workgroup_size().is_some_and(|size| size.iter().product::<u32>().is_multiple_of(lanes))
}

fn check_size(kernel: &Kernel, ops: &[Op], lanes: u32) -> Result<()> {
    let size = kernel.manifest.subgroup_size;
    match ops.iter().find(|&&op| collective::sees_subgroups(op)) {
        Some(op) if size != 0 && size != lanes => Err(op.error(format!(
            "`{}` is written for subgroups of {size} threads, and {} would see {lanes}",
            kernel.name(),
            op.described()
        ))),
        _ => Ok(()),
    }
}

/// Both vendors fill subgroups with threads in order, so only the last can be short.
fn lower_id(op: Op, kernel: Option<&Kernel>, device: &dyn Device) {
    if !collective::sees_subgroups(op) || exchanges(op) {
        return;
    }
    let (at, lanes) = (Builder::before(op), device.lanes());
    let computed = |last: &str| {
        let numbering = collective::numbering(kernel.and_then(Kernel::workgroup_size));
        at.text(&[], &format!("{numbering}\n%lanes = arith.constant {lanes} : index\n{last}")).result()
    };
    op.replace(&[match op.name() {
        "gpu.lane_id" => at.value("arith.index_castui", &[device.lane(at)], Type::index()),
        "gpu.subgroup_size" => at.index(lanes.into()),
        "gpu.subgroup_id" => computed("%0 = arith.divui %thread, %lanes : index"),
        "gpu.num_subgroups" => computed(
            "%last = arith.subi %threads, %c1 : index
             %id = arith.divui %last, %lanes : index
             %0 = arith.addi %id, %c1 : index",
        ),
        _ => return,
    }]);
}

/// Whether the bit of `lane`, an `i32` below the subgroup size, is set in `mask`.
fn has_lane<'m>(at: Builder<'m>, mask: Value<'m>, lane: Value<'m>) -> Value<'m> {
    let shifted = at.binary("arith.shrui", mask, at.cast("arith.extui", lane, mask.ty()));
    at.value("arith.trunci", &[shifted], Type::int(1))
}

/// The number of the lowest bit that is set in `mask`, as an `i32`. It is poison if none is.
fn lowest_lane<'m>(at: Builder<'m>, mask: Value<'m>) -> Value<'m> {
    let attrs = [("is_zero_poison", Attr::parse("true"))];
    at.cast("arith.trunci", at.op("llvm.intr.cttz", &[mask], &[mask.ty()], &attrs).result(), Type::int(32))
}

/// Reads a number, a complex one or a vector from another lane, word by word.
///
/// ```mlir
/// %v : vector<2xf64>  =>  four reads of an i32
/// ```
fn read<'m>(at: Builder<'m>, value: Value<'m>, source: Source<'m>, device: &dyn Device) -> Value<'m> {
    let (ty, word) = (value.ty(), Type::int(32));
    let element = ty.element();
    let bits = element.bits(64).expect("other types are refused");
    let cast = match element.scalar() {
        Some(Scalar::Index) => "arith.index_castui",
        // `arith` takes no integers with a sign, such as `ui8`.
        Some(Scalar::Int(_)) => "builtin.unrealized_conversion_cast",
        _ => "arith.bitcast",
    };
    let (int, padded) = (Type::int(bits), Type::int(bits.next_multiple_of(32)));
    let read_one = |own: Value<'m>| {
        let all = at.cast("arith.extui", at.cast(cast, own, int), padded);
        let words = (0..bits).step_by(32).map(|shift| {
            let shift = at.int(padded, shift.into());
            let piece = at.cast("arith.trunci", at.binary("arith.shrui", all, shift), word);
            at.binary("arith.shli", at.cast("arith.extui", device.read(at, piece, source), padded), shift)
        });
        let joined = words.reduce(|low, high| at.binary("arith.ori", low, high));
        joined.map_or(own, |joined| at.cast(cast, at.cast("arith.trunci", joined, int), element))
    };
    if ty.is_complex() {
        let parts = ["complex.re", "complex.im"].map(|part| read_one(at.value(part, &[value], element)));
        return at.value("complex.create", &parts, ty);
    }
    if !ty.is_vector() {
        return read_one(value);
    }
    let places = positions(&ty.static_shape().unwrap_or_default());
    let read = places.iter().map(|place| (place.clone(), read_one(extract(at, value, place, element))));
    assemble(at, ty, read.collect())
}
