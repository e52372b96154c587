//! Loads and stores of vectors. A row stays whole where it lies in memory as it does in a register. It goes
//! element by element where the memref's last stride is not known to be 1, and for elements such as `i1`,
//! which a vector packs and memory does not.
//!
//! ```mlir
//! vector.gather %column[%i][%offsets], %mask, %rest  =>  for each lane:
//!                                                          scf.if %mask[lane] { memref.load %column[%i + %offsets[lane]] }
//!                                                          else { %rest[lane] }
//! ```

use super::{assemble, extract, has_scalable_rows, refuse_scalable, row, row_positions, row_type, shape};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    report::Result,
};
use kiln_proto::Family;

/// How far each lane is from the first element.
#[derive(Clone, Copy)]
pub enum Offsets<'m> {
    Consecutive,
    Given(Value<'m>),
    /// Only lanes whose mask is set take up an element.
    Compressed,
}

/// A load or store of one row.
pub struct Access<'m> {
    pub memref: Value<'m>,
    pub indices: Vec<Value<'m>>,
    /// The axis of the memref that the lanes lie along. A single lane needs none.
    pub axis: Option<usize>,
    pub offsets: Offsets<'m>,
    pub mask: Option<Value<'m>>,
    /// What a store writes, or what a load gives where the mask is not set.
    pub value: Value<'m>,
    pub is_load: bool,
}

pub fn is_packed(element: Type) -> bool {
    element.bits(64).is_some_and(|bits| bits < 8 || !bits.is_power_of_two())
}

/// Whether elements that follow each other along `axis` lie as a vector's do.
pub fn is_contiguous(memref: Type, axis: Option<usize>) -> bool {
    let (_, strides) = memref.layout().unwrap_or_default();
    axis.is_some_and(|axis| strides.get(axis..) == Some(&[Some(1)])) && !is_packed(memref.element())
}

/// The offsets of a gather or scatter may run on into the next row, which must then follow in memory too.
fn stays_whole(memref: Type, axis: Option<usize>, is_indexed: bool) -> bool {
    let strides = |ty: Type| ty.layout().map(|(_, strides)| strides).unwrap_or_default();
    let has_gaps = || {
        let own = strides(memref);
        !memref.has_identity_layout()
            && (own.contains(&None) || own != strides(memref.with_shape(&memref.shape())))
    };
    is_contiguous(memref, axis) && !(is_indexed && has_gaps())
}

/// The same place, with what lies past the end of each axis carried into the one before.
fn carry<'m>(at: Builder<'m>, memref: Value<'m>, mut indices: Vec<Value<'m>>) -> Vec<Value<'m>> {
    for axis in (1..indices.len()).rev() {
        let size =
            at.by("arith.maxsi", at.value("memref.dim", &[memref, at.index(axis as i64)], Type::index()), 1);
        let rows = at.binary("arith.floordivsi", indices[axis], size);
        indices[axis] = at.binary("arith.subi", indices[axis], at.binary("arith.muli", rows, size));
        indices[axis - 1] = at.binary("arith.addi", indices[axis - 1], rows);
    }
    indices
}

/// What `then` makes if `condition` holds or there is none, and else `otherwise`.
pub fn guarded<'m>(
    at: Builder<'m>,
    condition: Option<Value<'m>>,
    otherwise: Option<Value<'m>>,
    then: impl FnOnce(Builder<'m>) -> Option<Value<'m>>,
) -> Option<Value<'m>> {
    let Some(condition) = condition else { return then(at) };
    let choice = at.with_regions("scf.if", &[condition], otherwise.map(Value::ty).as_slice(), &[], 2);
    let [taken, skipped] = [0, 1].map(|index| at.block(choice.regions()[index], &[]).0);
    taken.op("scf.yield", then(taken).as_slice(), &[], &[]);
    skipped.op("scf.yield", otherwise.as_slice(), &[], &[]);
    choice.results().pop()
}

pub fn advance<'m>(at: Builder<'m>, index: Value<'m>, steps: i64) -> Value<'m> {
    if steps == 0 { index } else { at.by("arith.addi", index, steps) }
}

impl<'m> Access<'m> {
    /// Returns the row, if this is a load.
    pub fn emit(&self, at: Builder<'m>) -> Option<Value<'m>> {
        let is_indexed = matches!(self.offsets, Offsets::Given(_));
        if stays_whole(self.memref.ty(), self.axis, is_indexed) {
            self.whole(at)
        } else {
            self.by_elements(at)
        }
    }

    fn whole(&self, at: Builder<'m>) -> Option<Value<'m>> {
        let mut operands = [&[self.memref], &self.indices[..]].concat();
        let ([load, store], offsets) = match self.offsets {
            Offsets::Given(offsets) => (["vector.gather", "vector.scatter"], Some(offsets)),
            Offsets::Compressed => (["vector.expandload", "vector.compressstore"], None),
            Offsets::Consecutive if self.mask.is_some() => {
                (["vector.maskedload", "vector.maskedstore"], None)
            }
            Offsets::Consecutive => (["vector.load", "vector.store"], None),
        };
        match self.mask {
            Some(mask) => operands.extend(offsets.into_iter().chain([mask, self.value])),
            None if self.is_load => {}
            None => operands.insert(0, self.value),
        }
        if self.is_load {
            return Some(at.value(load, &operands, self.value.ty()));
        }
        at.op(store, &operands, &[], &[]);
        None
    }

    fn by_elements(&self, at: Builder<'m>) -> Option<Value<'m>> {
        let (ty, mut loaded) = (self.value.ty(), Vec::new());
        let mut taken = at.index(0);
        for position in super::positions(&shape(ty)) {
            let lane = |vector: Value<'m>| extract(at, vector, &position, vector.ty().element());
            let (is_set, given) = (self.mask.map(lane), lane(self.value));
            let offset = match self.offsets {
                Offsets::Consecutive => at.index(position.first().copied().unwrap_or(0)),
                Offsets::Given(offsets) => signed_index(at, lane(offsets)),
                Offsets::Compressed => taken,
            };
            if let (Offsets::Compressed, Some(is_set)) = (self.offsets, is_set) {
                taken = at.select(is_set, advance(at, taken, 1), taken);
            }
            let mut indices = self.indices.clone();
            if let Some(axis) = self.axis {
                indices[axis] = at.binary("arith.addi", indices[axis], offset);
            }
            if matches!(self.offsets, Offsets::Given(_)) {
                indices = carry(at, self.memref, indices);
            }
            loaded.extend(element(at, self.memref, &indices, is_set, given, self.is_load));
        }
        self.is_load.then(|| at.value("vector.from_elements", &loaded, ty))
    }
}

/// Stores `given` if `condition` holds. Or loads an element then, and else returns `given`.
pub fn element<'m>(
    at: Builder<'m>,
    memref: Value<'m>,
    indices: &[Value<'m>],
    condition: Option<Value<'m>>,
    given: Value<'m>,
    is_load: bool,
) -> Option<Value<'m>> {
    let operands = [&[given, memref], indices].concat();
    guarded(at, condition, is_load.then_some(given), |at| match is_load {
        true => Some(at.value("memref.load", &operands[1..], given.ty())),
        false => at.op("memref.store", &operands, &[], &[]).results().pop(),
    })
}

fn signed_index<'m>(at: Builder<'m>, offset: Value<'m>) -> Value<'m> {
    if offset.ty() == Type::index() {
        return offset;
    }
    let signless = Type::int(offset.ty().bits(64).expect("an offset is an integer"));
    at.value(
        "arith.index_cast",
        &[at.cast("builtin.unrealized_conversion_cast", offset, signless)],
        Type::index(),
    )
}

/// Takes apart any access but a transfer, unless it is of one row that can stay whole.
pub fn lower(op: Op) -> Result<()> {
    let (at, mut operands, is_load) = (Builder::before(op), op.operands(), !op.results().is_empty());
    // Afterwards all have, of those that they take: memref, indices, offsets, mask, value.
    operands.rotate_left(usize::from(op.is("vector.store")));
    let memref = operands[0];
    let (indices, rest) = operands[1..].split_at(memref.ty().shape().len());
    let ty = rest.last().map_or_else(|| op.result().ty(), |value| value.ty());
    let (rank, axis) = (shape(ty).len(), indices.len().checked_sub(1));
    let (is_indexed, is_compressed) =
        (rest.len() == 3, op.is("vector.expandload") || op.is("vector.compressstore"));
    let is_whole = stays_whole(memref.ty(), axis, is_indexed);
    if !memref.ty().is_memref() || memref.ty().element().is_vector() || (rank == 1 && is_whole) {
        return Ok(());
    }
    if has_scalable_rows(ty) || (ty.is_scalable() && !is_whole) {
        return Err(refuse_scalable(op));
    }
    if is_compressed && rank > 1 {
        return Err(op.error(format!("{} can be lowered only for a vector of rank 1", op.described())));
    }
    if !is_indexed && shape(ty).iter().rev().skip(indices.len()).any(|&size| size > 1) {
        return Err(op.error(format!("{} has a vector with more axes than its memref", op.described())));
    }
    let (value, mut rows) = (rest.last().copied().unwrap_or_else(|| at.poison(ty)), Vec::new());
    for position in row_positions(ty) {
        let mut indices = indices.to_vec();
        if !is_indexed {
            for (index, &steps) in indices.iter_mut().rev().skip(1).zip(position.iter().rev()) {
                *index = advance(at, *index, steps);
            }
        }
        let offsets = match (is_indexed, is_compressed) {
            (true, _) => Offsets::Given(row(at, rest[0], &position)),
            (_, true) => Offsets::Compressed,
            _ => Offsets::Consecutive,
        };
        let mask = rest.len().checked_sub(2).map(|index| row(at, rest[index], &position));
        let (axis, value) = (axis.filter(|_| rank > 0), row(at, value, &position));
        let access = Access { memref, indices, axis, offsets, mask, value, is_load };
        rows.extend(access.emit(at).map(|loaded| (position, loaded)));
    }
    op.replace(is_load.then(|| assemble(at, ty, rows)).as_slice());
    Ok(())
}

/// In memory LLVM pads a vector's rows to a power of two, packs its elements and aligns it, and the
/// source of a `vector.type_cast` is not laid out so.
///
/// ```mlir
/// memref.load (vector.type_cast %m)[]  =>  vector.load %m[0, 0]
/// ```
pub fn bypass_cast(cast: Op, family: Family) -> Result<()> {
    let (source, ty) = (cast.operand(0), cast.result().ty().element());
    if !ty.is_vector() || source.ty().element().is_vector() {
        return Ok(());
    }
    for (user, operand) in cast.result().uses() {
        let name = match (user.name(), operand) {
            ("memref.load" | "vector.load", 0) => "vector.load",
            ("memref.store" | "vector.store", 1) => "vector.store",
            _ => continue,
        };
        let (at, mut operands) = (Builder::before(user), user.operands());
        operands[operand] = source;
        operands.extend(shape(ty).iter().map(|_| at.index(0)));
        user.replace(&at.op(name, &operands, &[ty][operand..], &[]).results());
    }
    let is_padded = row_type(ty).count().is_some_and(|lanes| !lanes.is_power_of_two());
    if cast.result().uses().is_empty() {
        cast.erase();
    } else if family != Family::Spirv && (is_padded || is_packed(ty.element())) {
        return Err(cast
            .error(format!("`vector.type_cast` to `{ty}` can only be loaded from and stored to"))
            .note("in memory that vector is padded or packed, and the source is not"));
    }
    Ok(())
}
