//! The bounds of loads and stores, of elements and of vectors.

use super::Tests;
use crate::{
    ir::mlir::{Attr, Type, Value},
    lower::{mixed, positions, runtime::word, vector::dimensions},
};
use kiln_proto::DYNAMIC;

/// How far from its indices an op reaches along one axis.
#[derive(Clone, Copy)]
enum Reach<'m> {
    /// So many elements, which lie along this axis of the mask if there is one.
    Lanes { count: i64, axis: usize },
    /// One element at each of these offsets.
    Offsets(Value<'m>),
    /// As many elements as the mask has set lanes.
    Packed,
    /// Lanes along this axis of the mask, of which the op itself leaves out those past the end.
    Guarded { axis: usize },
}

impl<'m> Tests<'_, 'm> {
    pub(super) fn access(self) {
        let (op, operands) = (self.op, self.op.operands());
        // Where the memref is among the operands. Its indices follow.
        let place = match op.name() {
            "memref.load"
            | "memref.generic_atomic_rmw"
            | "tensor.extract"
            | "vector.load"
            | "vector.maskedload"
            | "vector.maskedstore"
            | "vector.gather"
            | "vector.scatter"
            | "vector.expandload"
            | "vector.compressstore"
            | "vector.transfer_read" => 0,
            "memref.store"
            | "memref.atomic_rmw"
            | "tensor.insert"
            | "vector.store"
            | "vector.transfer_write" => 1,
            "vector.extract" | "vector.insert" => return self.lane(),
            _ => return,
        };
        let (base, rank) = (operands[place], operands[place].ty().shape().len());
        let (indices, rest) = operands[place + 1..].split_at(rank);
        let moved = if op.results().first().is_some_and(|it| it.ty().is_vector()) {
            op.result()
        } else {
            operands[0]
        };
        let along_last = |shape: Vec<Option<i64>>| {
            let lanes = shape
                .into_iter()
                .enumerate()
                .map(|(axis, count)| Reach::Lanes { count: count.unwrap_or(1), axis });
            lanes.map(Some).collect()
        };
        // The reaches are those of the last axes.
        let (reaches, mask): (Vec<Option<Reach>>, _) = match op.name().trim_start_matches("vector.") {
            "load" | "store" if !base.ty().element().is_vector() => (along_last(moved.ty().shape()), None),
            "maskedload" | "maskedstore" => (along_last(rest[0].ty().shape()), Some(rest[0])),
            "gather" | "scatter" => (vec![Some(Reach::Offsets(rest[0]))], Some(rest[1])),
            "expandload" | "compressstore" => (vec![Some(Reach::Packed)], Some(rest[0])),
            "transfer_read" | "transfer_write" => {
                (self.transferred(moved, rank), op.operand_groups()[3].first().copied())
            }
            _ => (Vec::new(), None),
        };
        if mask.is_some_and(|mask| mask.ty().is_scalable()) || reaches.len() > rank {
            return;
        }
        let (at, sizes) = (self.at, self.sizes(base));
        let is_idle = mask.map(|mask| at.compare_to("eq", self.reduce("or", mask), 0));
        // One row of lanes may lead on into the next rows, where those follow. A transfer has a reach for each axis.
        let is_dense = base.ty().is_tensor() || base.ty().has_identity_layout();
        let runs_on = rank > 1 && reaches.len() == 1 && is_dense;
        let reaches = [vec![None; rank - reaches.len()], reaches].concat();
        for (axis, (&index, reach)) in indices.iter().zip(reaches).enumerate() {
            let range =
                |from, reach| self.offsets(reach, mask).map(|offset| at.binary("arith.addi", from, offset));
            let name = format!("on axis {axis}");
            match reach {
                None => self.require_within(&name, [index; 2], sizes[axis], is_idle),
                Some(reach @ Reach::Guarded { .. }) => {
                    let [first, _] = range(index, reach);
                    let is_inside = at.compare_to("sge", first, 0);
                    let holds =
                        is_idle.map_or(is_inside, |is_idle| at.binary("arith.ori", is_idle, is_inside));
                    self.require(holds, &format!("is out of bounds {name}"), &[("the first index", first)]);
                }
                Some(reach) if runs_on => {
                    let step = |flat, (&index, &size)| {
                        at.binary("arith.addi", at.binary("arith.muli", flat, size), index)
                    };
                    let flat = indices.iter().zip(&sizes).fold(at.index(0), step);
                    self.require_within(
                        "of all its elements",
                        range(flat, reach),
                        self.product(&sizes),
                        is_idle,
                    );
                }
                Some(reach) => self.require_within(&name, range(index, reach), sizes[axis], is_idle),
            }
            // In a program's formula, the code goes on for a while after a failure.
            if op.is("tensor.extract") {
                op.set_operand(
                    1 + axis,
                    at.select(at.compare("ult", index, sizes[axis]), index, at.index(0)),
                );
            }
        }
    }

    /// A transfer's mask has an axis for each of the memref's that it moves along, in their order.
    fn transferred(self, vector: Value<'m>, rank: usize) -> Vec<Option<Reach<'m>>> {
        let axes = self.op.attr("permutation_map").map(dimensions).unwrap_or_default();
        let promises = self.op.attr("in_bounds").and_then(Attr::as_array).unwrap_or_default();
        let reach = |of_memref: usize| {
            let of_vector = axes.iter().position(|&axis| axis == Some(of_memref))?;
            let axis = axes.iter().flatten().filter(|&&other| other < of_memref).count();
            let is_promised = promises.get(of_vector).is_some_and(|promise| promise.as_int() != Some(0));
            Some(if is_promised {
                Reach::Lanes { count: vector.ty().shape()[of_vector]?, axis }
            } else {
                Reach::Guarded { axis }
            })
        };
        (0..rank).map(reach).collect()
    }

    /// The least and the greatest offset of a lane that the mask lets through.
    fn offsets(self, reach: Reach<'m>, mask: Option<Value<'m>>) -> [Value<'m>; 2] {
        let (at, as_index) = (self.at, |value| self.at.value("arith.index_cast", &[value], Type::index()));
        let Some(mask) = mask else {
            return [
                at.index(0),
                at.index(if let Reach::Lanes { count, .. } = reach { count - 1 } else { 0 }),
            ];
        };
        let ty = mask.ty().with_element(word());
        let each = match reach {
            Reach::Offsets(offsets) if offsets.ty().element() == Type::index() => {
                at.value("arith.index_cast", &[offsets], ty)
            }
            Reach::Offsets(offsets) if offsets.ty().element().bits(64) > Some(64) => {
                at.value("arith.trunci", &[offsets], ty)
            }
            Reach::Offsets(offsets) => at.cast("arith.extsi", offsets, ty),
            Reach::Lanes { axis, .. } | Reach::Guarded { axis } => {
                let lanes = positions(&ty.static_shape().unwrap_or_default());
                let bytes = Vec::from_iter(lanes.iter().flat_map(|lane| lane[axis].to_ne_bytes()));
                let numbers = Attr::dense(ty, &bytes).expect("there is one for each lane");
                at.op("arith.constant", &[], &[ty], &[("value", numbers)]).result()
            }
            Reach::Packed => {
                let count = self.reduce("add", at.value("arith.extui", &[mask], ty));
                return [at.index(0), as_index(at.by("arith.subi", count, 1))];
            }
        };
        [("minsi", i64::MAX), ("maxsi", i64::MIN)]
            .map(|(kind, neutral)| as_index(self.reduce(kind, at.select(mask, each, at.int(ty, neutral)))))
    }

    /// A position in a vector that is known only at run time.
    fn lane(self) {
        let (operands, given) = (self.op.operands(), self.op.ints("static_position"));
        let place = usize::from(self.op.is("vector.insert"));
        if given.contains(&DYNAMIC) && !operands[place].ty().is_scalable() {
            let indices = mixed(self.at, &given, &operands[place + 1..]);
            for (axis, (index, size)) in indices.into_iter().zip(self.sizes(operands[place])).enumerate() {
                self.require_within(&format!("on axis {axis}"), [index; 2], size, None);
            }
        }
    }
}
