//! Reductions along an axis, and pooling.
//!
//! ```text
//! tosa.reduce_max {axis = 1}  =>  best[i, k] = max(best[i, k], x[i, j, k]), from -inf;  r[i, 0, k] = best[i, k]
//! ```

use super::{
    convolution::{Window, accumulator, centered},
    elementwise::{ignores_nans, larger, smaller},
    number::{Element, Number},
    rescale::scale,
    shapes::bit_length,
    site::Site,
    tensor::{Tensor, loops},
};
use crate::report::Result;

/// What any element replaces in a search for the largest, or else for the smallest.
fn worst<'m>(site: &Site<'m>, element: Element, seeks_largest: bool) -> Number<'m> {
    if !element.is_float() {
        let [least, most] = site.scope.limits(element);
        return if seeks_largest { least } else { most };
    }
    let infinity = if seeks_largest { f64::NEG_INFINITY } else { f64::INFINITY };
    site.scope.float(element, if ignores_nans(site) { f64::NAN } else { infinity })
}

/// The type to search in. Some floats of 8 bits or fewer have no infinity to start from.
fn searched(element: Element) -> Element {
    if element.bits() <= 8 { element.at_least_f32() } else { element }
}

pub fn along_axis<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, axis) = (&site.tensors[0], site.axis()?);
    // TOSA adds `bf16` in `f32`.
    let is_wider = site.name == "reduce_sum" && input.element == Element::named("bf16");
    let element = if is_wider { input.element.at_least_f32() } else { searched(input.element) };
    let (start, combine): (_, fn(&Site, Number<'m>, Number<'m>) -> Number<'m>) = match site.name {
        "reduce_sum" => (site.scope.whole(element, 0), |_, a, b| a + b),
        "reduce_product" => (site.scope.whole(element, 1), |_, a, b| a * b),
        "reduce_max" => (worst(site, element, true), larger),
        "reduce_min" => (worst(site, element, false), smaller),
        "reduce_all" if !element.is_float() => (site.scope.whole(element, -1), |_, a, b| a & b),
        "reduce_any" if !element.is_float() => (site.scope.whole(element, 0), |_, a, b| a | b),
        _ => return Err(site.unfit_types()),
    };
    let [totals] = site.scope.reduce(&input.sizes, axis..axis + 1, &[input.in_order()], [start], |step| {
        [combine(site, step.elements[1], step.elements[0].to(element))]
    });
    let mut sizes = input.sizes.clone();
    sizes[axis] = site.scope.index(1);
    let others = loops((0..input.rank()).filter(|&other| other != axis));
    Ok(site
        .scope
        .compute(&sizes, &[(&totals, others)], input.element, |step| step.elements[0].to(input.element)))
}

/// The first of the largest. A NaN is larger than any number, unless NaNs are ignored.
pub fn argmax<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, axis, element) = (&site.tensors[0], site.axis()?, searched(site.tensors[0].element));
    let starts = [worst(site, element, true), site.scope.whole(site.element(), 0)];
    let [_, places] = site.scope.reduce(&input.sizes, axis..axis + 1, &[input.in_order()], starts, |step| {
        let (next, best, place) = (step.elements[0].to(element), step.elements[1], step.elements[2]);
        let mut wins = next.is("gt", best);
        if element.is_float() {
            let (nan, number) = if ignores_nans(site) { (best, next) } else { (next, best) };
            wins = wins | (nan.is_nan() & number.is("eq", number));
        }
        [larger(site, next, best), wins.select(step.index(axis).to(place.element), place)]
    });
    Ok(places)
}

/// Combines the elements of each window, in which padding counts as `start`.
fn pool<'m>(
    site: &Site<'m>,
    input: &Tensor<'m>,
    start: Number<'m>,
    combine: impl FnOnce(Number<'m>, Number<'m>) -> Number<'m>,
) -> Tensor<'m> {
    let kernel = Vec::from_iter(site.op.ints("kernel").into_iter().map(|size| site.scope.index(size)));
    let input = if input.element == start.element {
        input
    } else {
        &input.map(start.element, |x| x.to(start.element))
    };
    let window = Window::new(site, input, &kernel, start);
    let sizes = [&window.places[..], &input.sizes[3..], &kernel].concat();
    let [totals] = site.scope.reduce(&sizes, 4..6, &[window.access(4, 3)], [start], |step| {
        [combine(step.elements[1], step.elements[0])]
    });
    totals
}

pub fn max_pool<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, element) = (&site.tensors[0], site.tensors[0].element);
    let largest = pool(site, input, worst(site, searched(element), true), |a, b| larger(site, a, b));
    Ok(if largest.element == element { largest } else { largest.map(element, |x| x.to(element)) })
}

/// The padding does not count among a window's elements.
pub fn average_pool<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, sum, to) = (&site.tensors[0], accumulator(site)?, site.element());
    let sums = pool(site, &centered(input, &site.tensors[1], sum), site.scope.whole(sum, 0), |a, b| a + b);
    let [kernel, strides, padding] = ["kernel", "stride", "pad"].map(|name| site.op.ints(name));
    Ok(site.scope.compute(&sums.sizes, &[sums.in_order()], to, |step| {
        let [rows, columns] = [0, 1].map(|axis| {
            if padding[2 * axis..][..2] == [0, 0] {
                return site.scope.index(kernel[axis]);
            }
            let first = step.index(1 + axis) * strides[axis] - padding[2 * axis];
            (first + kernel[axis]).min(input.sizes[1 + axis]) - first.max(0)
        });
        let (total, count, wide) = (step.elements[0], rows * columns, Element::int(64));
        if sum.is_float() {
            return (total.to(sum.at_least_f32()) / count.to(sum.at_least_f32())).to(to);
        }
        // TOSA's `reciprocal_scale`.
        let bits = bit_length(count - 1).to(wide);
        let multiplier = ((bits.like((1 << 30) + 1) << bits) / count.to(wide)).to(Element::int(32));
        (scale(total, sum, multiplier, bits + 30, false) + site.tensors[2].read_as(to).scalar().to(wide))
            .saturated(to)
    }))
}
