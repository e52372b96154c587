//! Fourier transforms, as plain sums along the rows and then along the columns.
//!
//! ```text
//! out[n, y, k] = the sum over x of in[n, y, x] * root[k * x mod width],  where root[m] = exp(-2 pi i m / width)
//! ```

use super::{
    number::{Element, Number},
    site::Site,
    tensor::{Tensor, loops},
};
use crate::report::Result;
use std::f64::consts::PI;

pub fn transform<'m>(site: &Site<'m>) -> Result<Vec<Tensor<'m>>> {
    let (input, to) = (&site.tensors[0], site.element());
    let width = if site.name == "rfft2d" { input.sizes[2] / 2 + 1 } else { input.sizes[2] };
    let rows = along(site, &site.tensors, 2, width);
    let both = along(site, &rows, 1, input.sizes[1]);
    Ok(both
        .into_iter()
        .map(|part| if part.element == to { part } else { part.map(to, |x| x.to(to)) })
        .collect())
}

/// The first `count` frequencies on one axis. `parts` has the real parts, and the imaginary ones unless they are zero.
fn along<'m>(site: &Site<'m>, parts: &[Tensor<'m>], axis: usize, count: Number<'m>) -> [Tensor<'m>; 2] {
    let (length, element) = (parts[0].sizes[axis], site.element().at_least_f32());
    let [cosines, sines] = roots(site, length, element);
    let mut sizes = [&parts[0].sizes[..], &[length]].concat();
    sizes[axis] = count;
    let indices = loops((0..3).map(|other| if other == axis { 3 } else { other }));
    let inputs = Vec::from_iter(parts.iter().map(|part| (part, indices.clone())));
    site.scope.reduce(&sizes, 3..4, &inputs, [site.scope.whole(element, 0); 2], |step| {
        // TOSA's lengths are powers of two, for which an overflow of the product does no harm.
        let turn = [(step.index(axis) * step.index(3)).binary("arith.remui", length)];
        let (cosine, sine, real) = (cosines.at(&turn), sines.at(&turn), step.elements[0].to(element));
        match step.elements[1..] {
            [imaginary, real_sum, imaginary_sum] => {
                let imaginary = imaginary.to(element);
                [
                    real_sum + (real * cosine - imaginary * sine),
                    imaginary_sum + (real * sine + imaginary * cosine),
                ]
            }
            _ => [step.elements[1] + real * cosine, step.elements[2] + real * sine],
        }
    })
}

/// The real and imaginary parts of the roots of unity. Those on the axes are exact.
fn roots<'m>(site: &Site<'m>, length: Number<'m>, element: Element) -> [Tensor<'m>; 2] {
    let half_turn = site.scope.float(element, if site.is_set("inverse") { PI } else { -PI });
    [("math.cos", 1), ("math.sin", 0)].map(|(function, first_zero)| {
        site.scope.generate(&[length], element, |at| {
            // An angle of at most half a turn is rounded less.
            let nth = (at[0] * 2).is("gt", length).select(at[0] - length, at[0]);
            let part = ((nth * 2).to(element) / length.to(element) * half_turn).unary(function);
            (at[0] * 4 % (length * 2)).is("eq", length * first_zero).select(part.like(0), part)
        })
    })
}
