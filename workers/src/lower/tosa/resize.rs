//! Resizing of images.
//!
//! ```text
//! tosa.resize  =>  y = row * denominator + offset, which lies (y mod numerator) / numerator past the row y / numerator;
//!                  the nearest of four pixels, or their weighted sum
//! ```

use super::{
    number::{Element, Number},
    site::Site,
    tensor::Tensor,
};
use crate::report::Result;

pub fn lower<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, to) = (&site.tensors[0], site.element());
    let [scale, offset, border] = &site.shapes[..] else { unreachable!("the op has three shapes") };
    site.require(scale.iter().all(|part| part.known().is_none_or(|it| it > 0)), "has a scale below 1")?;
    if input.element.is_float() != to.is_float() {
        return Err(site.unfit_types());
    }
    // MLIR lets a single pixel fill an axis of any size.
    let [height, width] = [0, 1].map(|axis| {
        let last = (input.sizes[1 + axis] - 1) * scale[2 * axis] - offset[axis] + border[axis];
        site.named_size(1 + axis).unwrap_or(last / scale[2 * axis + 1] + 1)
    });
    Ok(site.scope.generate(&[input.sizes[0], height, width, input.sizes[3]], to, |at| {
        let [y, x] = [0, 1].map(|axis| {
            let (unit, place) = (scale[2 * axis], at[1 + axis] * scale[2 * axis + 1] + offset[axis]);
            let before = place.binary("arith.floordivsi", unit);
            Position { before, past: place - before * unit, unit, size: input.sizes[1 + axis] }
        });
        let pixel = |row, column| input.at(&[at[0], y.inside(row), x.inside(column), at[3]]);
        if site.has("mode", "NEAREST_NEIGHBOR") {
            return pixel(y.nearest(), x.nearest()).to(to);
        }
        let wide = to.at_least_f32();
        let (rows, columns) = (y.weighted(wide), x.weighted(wide));
        let terms = rows.into_iter().flat_map(|(row, row_weight)| {
            columns.map(|(column, column_weight)| pixel(row, column).to(wide) * row_weight * column_weight)
        });
        terms.reduce(|sum, term| sum + term).expect("there are four").to(to)
    }))
}

/// On an axis of `size` pixels, `past / unit` of the way from the pixel `before` to the next.
struct Position<'m> {
    before: Number<'m>,
    past: Number<'m>,
    unit: Number<'m>,
    size: Number<'m>,
}

impl<'m> Position<'m> {
    fn inside(&self, pixel: Number<'m>) -> Number<'m> {
        pixel.min(self.size - 1).max(0)
    }

    fn nearest(&self) -> Number<'m> {
        (self.past * 2).is("ge", self.unit).select(self.before + 1, self.before)
    }

    /// Both pixels with their weights. Those of floats add up to 1, and those of integers to `unit`.
    fn weighted(&self, element: Element) -> [(Number<'m>, Number<'m>); 2] {
        let (past, unit) = (self.past.to(element), self.unit.to(element));
        let (past, unit) = if element.is_float() { (past / unit, unit.like(1)) } else { (past, unit) };
        [(self.before, unit - past), (self.before + 1, past)]
    }
}
