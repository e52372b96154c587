//! What a `linalg.generic` does with its operands, and the formats in which upstream's loops can have them.

use super::{
    format::{Format, Kind},
    levels,
};
use crate::ir::mlir::{
    Attr, Op, Value,
    affine::{Expr, Term},
};
use std::collections::HashSet;

/// One with a single result.
pub struct Generic<'m> {
    pub op: Op<'m>,
    pub maps: Vec<Attr>,
    pub arguments: Vec<Value<'m>>,
    pub yielded: Value<'m>,
}

impl<'m> Generic<'m> {
    pub fn of(op: Op<'m>) -> Option<Generic<'m>> {
        let (body, maps) = (op.body()?, op.attr("indexing_maps")?.as_array()?);
        let yielded = *body.last()?.operands().first().filter(|_| op.results().len() == 1)?;
        Some(Generic { op, maps, arguments: body.arguments(), yielded })
    }

    /// The number of the output among the operands.
    pub fn output(&self) -> usize {
        self.arguments.len() - 1
    }

    pub fn format(&self, operand: usize) -> Option<Format> {
        Format::of(self.op.operand(operand).ty())
    }

    pub fn reads_output(&self) -> bool {
        !self.arguments[self.output()].uses().is_empty()
    }

    /// Whether each point has an element of the output to itself.
    pub fn is_elementwise(&self) -> bool {
        self.maps[self.output()].as_permutation().is_some()
    }

    /// Whether the body itself says what happens where entries are missing.
    pub fn has_semiring(&self) -> bool {
        self.op.children().iter().any(|op| op.dialect() == "sparse_tensor")
    }

    /// The values of the body that depend on any of these operands.
    pub fn depending_on(&self, operands: impl Iterator<Item = usize>) -> HashSet<Value<'m>> {
        let mut all = HashSet::from_iter(operands.map(|operand| self.arguments[operand]));
        for op in self.op.children() {
            if op.operands().iter().any(|value| all.contains(value)) {
                all.extend(op.results());
            }
        }
        all
    }

    /// The operands of which some elements are not stored.
    pub fn with_gaps(&self) -> impl Iterator<Item = usize> {
        (0..self.arguments.len())
            .filter(|&operand| self.format(operand).is_some_and(|format| !format.is_all_dense()))
    }

    /// The format in which the loops are to have a sparse operand. Upstream splits loops for blocks, and finds batches,
    /// only where all other operands are dense and plainly indexed; it moves a window only over the two basic levels.
    pub fn loop_format(&self, operand: usize) -> Option<Format> {
        let format = self.format(operand)?;
        let is_alone = (0..self.arguments.len())
            .all(|other| !self.has_window(other) && (other == operand || self.format(other).is_none()));
        // Once its loops are split, a dense input counts as a broadcast one.
        let can_split = !(levels::is_misread(&format)
            || self.has_single_block(operand, &format)
            || format.has_blocks()
                && operand != self.output()
                && self.may_come_from(|other| other != operand));
        let is_basic = format
            .levels
            .iter()
            .all(|level| matches!(level.kind, Kind::Dense | Kind::Compressed) && level.is_unique);
        Some(match is_alone && can_split {
            true => format.sorted(),
            false if format.has_blocks() || format.structure().is_some() => format.compressed(),
            false if self.has_window(operand) && !is_basic => format.compressed(),
            false => format.sorted().without_batches(),
        })
    }

    /// Whether some loop is known to cover just one block. Upstream then takes that block for stored.
    fn has_single_block(&self, operand: usize, format: &Format) -> bool {
        let extents = (0..self.maps.len())
            .flat_map(|other| self.subscripts(other).into_iter().zip(self.op.operand(other).ty().shape()));
        let (extents, own) = (Vec::from_iter(extents), self.subscripts(operand));
        format.levels.iter().any(|level| {
            level.modulus != 0 && extents.contains(&(own[level.dimension], Some(level.modulus.into())))
        })
    }

    pub fn subscripts(&self, operand: usize) -> Vec<Expr> {
        self.maps[operand].as_map().map(|map| map.list).unwrap_or_default()
    }

    pub fn loops(&self) -> usize {
        self.maps[0].as_map().map_or(0, |map| map.dimensions)
    }

    /// Whether this operand is read through a window, as by a convolution.
    fn has_window(&self, operand: usize) -> bool {
        self.subscripts(operand).iter().any(|expr| !matches!(expr.term(), Term::Dimension(_)))
    }
}
