//! The operands of a `linalg` op: they agree on the length of each loop, and have every index that their maps give.

use super::Tests;
use crate::ir::mlir::{
    Attr, Value,
    affine::{Expr, Operator, Term},
};
use std::collections::{BTreeMap, HashSet};

impl<'m> Tests<'_, 'm> {
    pub(super) fn loops(self) {
        let (op, at) = (self.op, self.at);
        if !op.is("linalg.generic") {
            return;
        }
        // Each axis of each operand.
        let mut axes = Vec::new();
        let maps = op.attr("indexing_maps").and_then(Attr::as_array).unwrap_or_default();
        for (number, (operand, map)) in
            op.operands().into_iter().zip(maps).enumerate().filter(|(_, (it, _))| !it.ty().is_vector())
        {
            let indices =
                map.as_map().into_iter().flat_map(|map| map.list).zip(self.sizes(operand)).enumerate();
            axes.extend(
                indices.map(|(axis, (index, size))| {
                    (format!("on axis {axis} of operand {number}"), index, size)
                }),
            );
        }
        let mut lengths = BTreeMap::new();
        for (name, index, size) in &axes {
            if let Term::Dimension(position) = index.term() {
                let length = *lengths.entry(position).or_insert(*size);
                self.require_equal(
                    &format!("has a wrong size {name}"),
                    [("it", *size), ("an earlier one of that loop", length)],
                );
            }
        }
        for (name, index, size) in
            axes.into_iter().filter(|(_, index, _)| !matches!(index.term(), Term::Dimension(_)))
        {
            let extreme = |is_greatest| self.extreme(index, is_greatest, &lengths, &mut HashSet::new());
            if let (Some(least), Some(greatest)) = (extreme(false), extreme(true)) {
                let is_idle = lengths.values().map(|&length| at.compare_to("eq", length, 0));
                self.require_within(
                    &name,
                    [least, greatest],
                    size,
                    is_idle.reduce(|a, b| at.binary("arith.ori", a, b)),
                );
            }
        }
    }

    /// The least or greatest value of an index, where that lies in a corner of the loops: each loop is `seen` in it once,
    /// and not under a `mod`.
    fn extreme(
        self,
        index: Expr,
        is_greatest: bool,
        lengths: &BTreeMap<usize, Value<'m>>,
        seen: &mut HashSet<usize>,
    ) -> Option<Value<'m>> {
        let at = self.at;
        match index.term() {
            Term::Constant(number) => Some(at.index(number)),
            Term::Dimension(position) if seen.insert(position) => {
                Some(if is_greatest { at.by("arith.subi", *lengths.get(&position)?, 1) } else { at.index(0) })
            }
            Term::Binary(Operator::Add, left, right) => {
                let left = self.extreme(left, is_greatest, lengths, seen)?;
                Some(at.binary("arith.addi", left, self.extreme(right, is_greatest, lengths, seen)?))
            }
            Term::Binary(operator, left, right) => {
                let (name, number) = match (operator, right.term()) {
                    (Operator::Mul, Term::Constant(number)) => ("arith.muli", number),
                    (Operator::FloorDiv, Term::Constant(number @ 1..)) => ("arith.floordivsi", number),
                    (Operator::CeilDiv, Term::Constant(number @ 1..)) => ("arith.ceildivsi", number),
                    _ => return None,
                };
                Some(at.by(name, self.extreme(left, is_greatest != (number < 0), lengths, seen)?, number))
            }
            _ => None,
        }
    }
}
