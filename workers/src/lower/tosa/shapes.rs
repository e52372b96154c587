//! Shapes are lists of `index` values, which are constants unless they come from a dynamic size.
//!
//! ```mlir
//! tosa.mul_shape (tosa.dim %t {axis = 0}), (tosa.const_shape [2])  =>  arith.muli (tensor.dim %t, 0), 2
//! ```

use super::{number::Number, site::Site};
use crate::{
    ir::mlir::{Attr, Builder, Module},
    report::Result,
};

/// MLIR's verifier fails, without a message, on a `tosa.pad` whose padding is computed and whose result has a rank.
/// So this comes before it, and gives the result its rank by a cast.
pub fn allow_computed_padding(module: &Module) {
    for pad in module.op().find("tosa.pad") {
        let (&[_, padding, _], &[result]) = (&pad.operands()[..], &pad.results()[..]) else { continue };
        let (ty, is_constant) =
            (result.ty(), padding.definition().is_some_and(|op| op.is("tosa.const_shape")));
        if ty.is_tensor() && ty.is_ranked() && !is_constant {
            let cast = Builder::after(pad).op("tensor.cast", &[result], &[ty], &[]);
            result.replace(cast.result());
            result.set_type(ty.unranked_tensor());
            cast.set_operand(0, result);
        }
    }
}

pub fn lower<'m>(site: &Site<'m>) -> Result<Vec<Number<'m>>> {
    let shapes = &site.shapes;
    match site.name {
        "const_shape" => {
            let numbers = site.op.attr("values").and_then(Attr::dense_bits).unwrap_or_default();
            // A shape of rank 0 is written with one number, since a tensor cannot be empty.
            let is_empty = site.op.result().ty().to_string().ends_with("<0>");
            Ok(numbers
                .into_iter()
                .filter(|_| !is_empty)
                .map(|number| site.scope.index(number as i64))
                .collect())
        }
        "dim" => Ok(vec![site.tensors[0].sizes[site.axis()?]]),
        "concat_shape" => Ok(shapes.concat()),
        "slice_shape" => {
            let [start, size] = [0, 1].map(|nth| usize::try_from(site.tensors[nth].scalar().known()?).ok());
            let part = start.zip(size).and_then(|(start, size)| shapes[0].get(start..start + size));
            Ok(part.ok_or_else(|| site.error("needs a constant start and size within its shape"))?.into())
        }
        _ => (0..shapes[0].len())
            .map(|nth| number(site, shapes[0][nth], shapes[shapes.len() - 1][nth]))
            .collect(),
    }
}

/// For an op of one operand, `a` and `b` are the same.
fn number<'m>(site: &Site<'m>, a: Number<'m>, b: Number<'m>) -> Result<Number<'m>> {
    let at_least = |number: Number, least: i64| match number.known() {
        Some(known) if known < least => Err(site.error(format_args!("is not defined for {known}"))),
        _ => Ok(()),
    };
    match site.name {
        "div_floor_shape" | "div_ceil_shape" | "mod_shape" => at_least(a, 0).and(at_least(b, 1))?,
        "log2_floor_shape" | "log2_ceil_shape" => at_least(a, 1)?,
        "exp2_shape" => at_least(a, 0)?,
        _ => {}
    }
    Ok(match site.name {
        "add_shape" => a + b,
        "sub_shape" => a - b,
        "mul_shape" => a * b,
        "div_floor_shape" => a / b,
        "div_ceil_shape" => (a + b - 1) / b,
        "mod_shape" => a % b,
        "max_shape" => a.max(b),
        "min_shape" => a.min(b),
        "exp2_shape" => a.like(1) << a,
        "log2_floor_shape" => bit_length(a) - 1,
        "log2_ceil_shape" => bit_length(a - 1),
        _ => return Err(site.error("cannot be lowered")),
    })
}

/// Of an index that is not negative. It does not depend on the width of `index`, as a count of leading zeros would.
pub fn bit_length(index: Number) -> Number {
    if let Some(known) = index.known() {
        return index.like((i64::BITS - known.leading_zeros()).into());
    }
    let (mut rest, mut length) = (index, index.like(0));
    for step in [16, 16, 16, 8, 4, 2, 1] {
        let is_longer = (rest >> step).is("ne", 0);
        (rest, length) = (is_longer.select(rest >> step, rest), is_longer.select(length + step, length));
    }
    length + rest
}
