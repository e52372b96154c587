//! The sizes that slices, casts, copies, reshapes and allocations take on trust.

use super::{Tests, query};
use crate::{
    ir::mlir::{Attr, Builder, Type, Value},
    lower::{control::nest_loops, kernel::layout, mixed, view::Strided},
};
use kiln_proto::DYNAMIC;

impl<'m> Tests<'_, 'm> {
    pub(super) fn shapes(self) {
        let (op, at) = (self.op, self.at);
        let Some(("memref" | "tensor" | "bufferization", name)) = op.name().split_once('.') else { return };
        match name {
            "subview" | "extract_slice" => self.slice(0),
            "insert_slice" | "parallel_insert_slice" => self.slice(1),
            "cast" if op.result().ty().is_ranked() => self.cast(),
            "copy" | "materialize_in_destination" => match op.types().all(Type::is_ranked) {
                true => self.same_sizes(&op.operands(), None),
                false => self.same_sizes_of_any_rank([op.operand(0), op.operand(1)]),
            },
            "concat" => self.same_sizes(&op.operands(), op.int("dim")),
            "expand_shape" => self.expansion(),
            "reshape" if op.types().all(Type::is_ranked) => {
                let after = Tests { at: Builder::after(op), ..self };
                let [given, made] =
                    [op.operand(0), op.result()].map(|value| after.product(&after.sizes(value)));
                after.require_equal(
                    "changes the number of elements",
                    [("that of the source", given), ("that of the result", made)],
                );
            }
            "view" => self.view(),
            "alloc" | "alloca" | "empty" => {
                let open = op.result().ty().shape().into_iter().filter(Option::is_none);
                for (size, _) in op.operands().into_iter().zip(open) {
                    self.require(at.compare_to("sge", size, 0), "has a negative size", &[("it", size)]);
                }
            }
            "dim" => {
                let (axis, rank) = (op.operand(1), self.rank(op.operand(0)));
                if axis.constant().zip(rank.constant()).is_some_and(|(axis, rank)| (0..rank).contains(&axis))
                {
                    return;
                }
                self.require(
                    at.compare("ult", axis, rank),
                    "has no such axis",
                    &[("the axis", axis), ("the rank", rank)],
                );
            }
            _ => {}
        }
    }

    fn rank(self, shaped: Value<'m>) -> Value<'m> {
        match shaped.ty().is_ranked() {
            true => self.at.index(shaped.ty().shape().len() as i64),
            false => self.at.value(&query(shaped, "rank"), &[shaped], Type::index()),
        }
    }

    /// `place` is that of the whole among the operands.
    fn slice(self, place: usize) {
        let (op, at, groups) = (self.op, self.at, self.op.operand_groups());
        let [offsets, sizes, steps] = [("static_offsets", 1), ("static_sizes", 2), ("static_strides", 3)]
            .map(|(name, group)| mixed(at, &op.ints(name), &groups[place + group]));
        for (axis, whole) in self.sizes(op.operand(place)).into_iter().enumerate() {
            let (first, size) = (offsets[axis], sizes[axis]);
            if size.constant().is_none_or(|size| size < 0) {
                self.require(
                    at.compare_to("sge", size, 0),
                    &format!("has a negative size on axis {axis}"),
                    &[("it", size)],
                );
            }
            let last = at.binary(
                "arith.addi",
                first,
                at.binary("arith.muli", at.by("arith.subi", size, 1), steps[axis]),
            );
            self.require_within(
                &format!("on axis {axis}"),
                [first, last],
                whole,
                Some(at.compare_to("eq", size, 0)),
            );
        }
        if place == 1 {
            // Only axes of a static size may have been dropped.
            let part = op.operand(0);
            let open = part.ty().shape().into_iter().zip(self.sizes(part)).filter(|(size, _)| size.is_none());
            let wanted = op.ints("static_sizes").into_iter().zip(sizes).filter(|&(size, _)| size == DYNAMIC);
            for ((_, own), (_, size)) in open.zip(wanted) {
                self.require_equal(
                    "has a source of another size than its slice",
                    [("the source's", own), ("the slice's", size)],
                );
            }
        }
    }

    fn cast(self) {
        let (at, ty, mut source) = (self.at, self.op.result().ty(), self.op.operand(0));
        let rank = ty.shape().len();
        if !source.ty().is_ranked() {
            self.require_equal(
                "has a source of another rank",
                [("the source's", self.rank(source)), ("the result's", at.index(rank as i64))],
            );
            source = at.value(self.op.name(), &[source], most_general(ty));
        }
        let sizes = self.sizes(source);
        for (axis, (&size, wanted)) in sizes.iter().zip(ty.shape()).enumerate() {
            let complaint = format!("has a source of another size on axis {axis}");
            wanted.inspect(|&wanted| {
                self.require_equal(&complaint, [("the source's", size), ("the result's", at.index(wanted))])
            });
        }
        let (Some((offset, strides)), Some(actual)) = (ty.layout(), Strided::of(at, source)) else { return };
        if let Some(offset) = offset {
            self.require_equal(
                "has a source of another offset",
                [("the source's", actual.offset), ("the result's", at.index(offset))],
            );
        }
        for (axis, stride) in strides.into_iter().enumerate() {
            let dense = || ty.has_identity_layout().then(|| self.product(&sizes[axis + 1..]));
            let Some(wanted) = stride.map(|stride| at.index(stride)).or_else(dense) else { continue };
            // No address depends on the stride of an axis with one element, or of a memref with none.
            let is_moot = at.binary(
                "arith.ori",
                at.compare_to("eq", sizes[axis], 1),
                at.compare_to("eq", self.product(&sizes), 0),
            );
            let numbers = [
                ("the source's", at.select(is_moot, wanted, actual.strides[axis])),
                ("the result's", wanted),
            ];
            self.require_equal(&format!("has a source of another stride on axis {axis}"), numbers);
        }
    }

    fn same_sizes(self, all: &[Value<'m>], but: Option<i64>) {
        let first = self.sizes(all[0]);
        for &other in &all[1..] {
            for (axis, (&one, other)) in
                (0..).zip(first.iter().zip(self.sizes(other))).filter(|(axis, _)| Some(*axis) != but)
            {
                self.require_equal(
                    &format!("has operands of different sizes on axis {axis}"),
                    [("one", one), ("the other", other)],
                );
            }
        }
    }

    fn same_sizes_of_any_rank(self, both: [Value<'m>; 2]) {
        let (at, [rank, other]) = (self.at, both.map(|shaped| self.rank(shaped)));
        self.require_equal("has operands of different ranks", [("one", rank), ("the other", other)]);
        // `dim` takes nothing of rank 0.
        if rank.constant() == Some(0) || other.constant() == Some(0) {
            return;
        }
        nest_loops(at, &[[at.index(0), rank, at.index(1)]], Vec::new(), |at, axes, nothing| {
            let [one, other] =
                both.map(|shaped| at.value(&query(shaped, "dim"), &[shaped, axes[0]], Type::index()));
            Tests { at, ..self }
                .require_equal("has operands of different sizes", [("one", one), ("the other", other)]);
            nothing
        });
    }

    fn expansion(self) {
        let op = self.op;
        let parts = mixed(self.at, &op.ints("static_output_shape"), &op.operands()[1..]);
        let groups = op.attr("reassociation").and_then(Attr::as_array).unwrap_or_default();
        for (axis, (group, whole)) in groups.into_iter().zip(self.sizes(op.operand(0))).enumerate() {
            let own = Vec::from_iter(group.as_ints().into_iter().flatten().map(|part| parts[part as usize]));
            let numbers = [("its size", whole), ("their product", self.product(&own))];
            self.require_equal(&format!("splits axis {axis} into sizes that do not fit it"), numbers);
        }
    }

    fn view(self) {
        let (op, at, ty) = (self.op, self.at, self.op.result().ty());
        let Some(each) = layout::element_bytes(ty.element(), self.request.settings.index_bits) else {
            return;
        };
        let shape = Vec::from_iter(ty.shape().into_iter().map(|size| size.unwrap_or(DYNAMIC)));
        let bytes = at.by("arith.muli", self.product(&mixed(at, &shape, &op.operands()[2..])), each as i64);
        let range = [op.operand(1), at.by("arith.subi", at.binary("arith.addi", op.operand(1), bytes), 1)];
        self.require_within(
            "of its bytes",
            range,
            self.sizes(op.operand(0))[0],
            Some(at.compare_to("eq", bytes, 0)),
        );
    }
}

/// The type of this rank that says nothing of sizes, strides and offset.
fn most_general(ty: Type) -> Type {
    let open = vec![None; ty.shape().len()];
    if ty.is_tensor() {
        return Type::tensor(&open, ty.element());
    }
    let (sizes, strides) = ("?x".repeat(open.len()), vec!["?"; open.len()].join(", "));
    let space = ty.memory_space().map(|space| format!(", {space}")).unwrap_or_default();
    Type::parse(&format!("memref<{sizes}{}, strided<[{strides}], offset: ?>{space}>", ty.element()))
}
