//! Makes tensors with `batch` levels, which upstream can only read. Each batch has a row of its own in each buffer.

use super::{
    build,
    format::{Field, Format, Kind},
};
use crate::ir::mlir::{Builder, Type, Value};

/// The buffers, of these types, for a tensor that `whole` holds with dense levels in the place of its batches. `sizes`
/// are the levels'. Rows are as long as the longest needs, and end in zeros.
pub fn split<'m>(
    at: Builder<'m>,
    format: &Format,
    whole: &[Value<'m>],
    sizes: &[Value<'m>],
    types: &[Type],
) -> Vec<Value<'m>> {
    let batches = &sizes[..format.batches()];
    let count = batches.iter().fold(at.index(1), |product, &size| at.binary("arith.muli", product, size));
    let split_field = |(number, (field, &ty)): (usize, (Field, &Type))| {
        let (source, element) = (whole[number], ty.element());
        let part = |at: Builder<'m>, batch: Value<'m>| parts(at, format, whole, sizes, batch)[number];
        let longest = build::repeat(at, count, at.index(0), |at, batch, most| {
            at.binary("arith.maxui", most, part(at, batch).1)
        });
        let open =
            ty.shape().into_iter().zip(batches).filter(|(fixed, _)| fixed.is_none()).map(|(_, &size)| size);
        let rows = at.allocate("memref.alloc", ty, &Vec::from_iter(open.chain([longest])));
        build::repeat(at, count, count, |at, batch, _| {
            let ((start, length), mut rest, mut row) = (part(at, batch), batch, Vec::new());
            for &size in batches.iter().rev() {
                row.insert(0, at.binary("arith.remui", rest, size));
                rest = at.binary("arith.divui", rest, size);
            }
            build::repeat(at, longest, count, |at, index, _| {
                let read = |at: Builder<'m>| {
                    let load = |place: Value<'m>| at.value("memref.load", &[source, place], element);
                    let own = load(at.binary("arith.addi", start, index));
                    if let Field::Positions(_) = field {
                        at.binary("arith.subi", own, load(start))
                    } else {
                        own
                    }
                };
                let number =
                    build::choose(at, at.compare("ult", index, length), read, build::zero(at, element));
                at.op("memref.store", &[&[number, rows], &row[..], &[index]].concat(), &[], &[]);
                count
            })
        });
        rows
    };
    format.fields().into_iter().zip(types).enumerate().map(split_field).collect()
}

/// Where a batch starts in each buffer, and its length there.
fn parts<'m>(
    at: Builder<'m>,
    format: &Format,
    whole: &[Value<'m>],
    sizes: &[Value<'m>],
    batch: Value<'m>,
) -> Vec<(Value<'m>, Value<'m>)> {
    let (mut span, mut passed, mut all) =
        ([batch, at.by("arith.addi", batch, 1)], format.batches(), Vec::new());
    for (field, &buffer) in format.fields().into_iter().zip(whole) {
        let next = field.level().unwrap_or(sizes.len());
        for level in (passed..next).filter(|&level| format.levels[level].kind == Kind::Dense) {
            span = span.map(|place| at.binary("arith.muli", place, sizes[level]));
        }
        passed = next;
        let [start, end] = match field {
            Field::Positions(_) => [span[0], at.by("arith.addi", span[1], 1)],
            Field::Coordinates(_, levels) => span.map(|place| at.by("arith.muli", place, levels as i64)),
            Field::Values => span,
        };
        all.push((start, at.binary("arith.subi", end, start)));
        if let Field::Positions(_) = field {
            let load = |place: Value<'m>| at.value("memref.load", &[buffer, place], buffer.ty().element());
            span = span.map(|place| at.cast("arith.index_castui", load(place), Type::index()));
        }
    }
    all
}
