//! A tensor seen by its levels, as if each were a dimension.
//!
//! Upstream's way back from levels to dimensions has those without blocks first, in the order of their levels, whatever
//! the format says. Where that is wrong the format is *misread*, and upstream gets to see only this view of it.
//!
//! ```mlir
//! tensor<4x3xf32, (i floordiv 2, j, i mod 2)>  =>  tensor<2x3x2xf32, (a, b, c)>
//! ```

use super::format::{Format, Level};
use crate::ir::mlir::{Builder, Type, Value};

/// The format of such a type.
pub fn misread(ty: Type) -> Option<Format> {
    Format::of(ty).filter(is_misread)
}

pub fn is_misread(format: &Format) -> bool {
    let (mut blocked, plain): (Vec<usize>, Vec<usize>) = (0..format.rank()).partition(|&dimension| {
        format.levels.iter().any(|level| level.dimension == dimension && level.modulus != 0)
    });
    let in_levels =
        format.levels.iter().map(|level| level.dimension).filter(|dimension| plain.contains(dimension));
    blocked.splice(..0, in_levels);
    format.has_blocks() && !blocked.is_sorted()
}

/// The type of the view of a `ty`.
pub fn view_type(ty: Type, format: &Format) -> Type {
    let size = |level: &Level| match level.modulus {
        0 => ty.shape()[level.dimension].map(|size| size / i64::from(level.divisor)),
        modulus => Some(modulus.into()),
    };
    let plain = |(dimension, level): (usize, &Level)| Level { dimension, divisor: 1, modulus: 0, ..*level };
    let shape = Vec::from_iter(format.levels.iter().map(size));
    Format { levels: format.levels.iter().enumerate().map(plain).collect(), widths: format.widths }
        .tensor(Type::tensor(&shape, ty.element()))
}

/// The same buffers as a `ty`.
pub fn reinterpret<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type) -> Value<'m> {
    at.value("sparse_tensor.reinterpret_map", &[tensor], ty)
}

/// The size of each level, given those of the dimensions.
pub fn sizes<'m>(at: Builder<'m>, format: &Format, dimensions: &[Value<'m>]) -> Vec<Value<'m>> {
    let size = |level: &Level| match level.modulus {
        0 => at.by("arith.divui", dimensions[level.dimension], level.divisor.into()),
        modulus => at.index(modulus.into()),
    };
    format.levels.iter().map(size).collect()
}

/// The size of each dimension, given those of the levels.
pub fn dimension_sizes<'m>(at: Builder<'m>, format: &Format, sizes: &[Value<'m>]) -> Vec<Value<'m>> {
    let mut all = vec![at.index(1); format.rank()];
    for (level, &size) in format.levels.iter().zip(sizes) {
        all[level.dimension] = at.binary("arith.muli", all[level.dimension], size);
    }
    all
}

/// The coordinate at each level, given those in the dimensions.
pub fn coordinates<'m>(at: Builder<'m>, format: &Format, place: &[Value<'m>]) -> Vec<Value<'m>> {
    let coordinate = |level: &Level| match level.modulus {
        0 => at.by("arith.divui", place[level.dimension], level.divisor.into()),
        modulus => at.by("arith.remui", place[level.dimension], modulus.into()),
    };
    format.levels.iter().map(coordinate).collect()
}

/// The coordinate in each dimension, given those at the levels.
pub fn place<'m>(at: Builder<'m>, format: &Format, coordinates: &[Value<'m>]) -> Vec<Value<'m>> {
    let mut all = vec![at.index(0); format.rank()];
    for (level, &coordinate) in format.levels.iter().zip(coordinates) {
        let distance = at.by("arith.muli", coordinate, level.divisor.into());
        all[level.dimension] = at.binary("arith.addi", all[level.dimension], distance);
    }
    all
}
