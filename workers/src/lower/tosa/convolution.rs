//! Convolutions and products. Each sum is a `linalg.generic` that only multiplies and adds, which is what the CPU's
//! tiling and a program's contractions look for. So zero points and padding come before it, and the bias after.
//!
//! ```text
//! tosa.conv2d  =>  x = pad(input - input_zp), w = weight - weight_zp
//!                  sum[n, y, x, o] += x[n, y * stride + i * dilation, ..., c] * w[o, i, j, c]
//!                  sum + bias
//! ```

use super::{
    number::{Element, Number},
    site::Site,
    tensor::{Access, Tensor, loops},
};
use crate::{ir::mlir::Attr, report::Result};

/// A window that slides over the axes between the first and the last.
pub struct Window<'m> {
    /// With its padding.
    pub input: Tensor<'m>,
    /// The batch, and how many places it has on each axis.
    pub places: Vec<Number<'m>>,
    steps: Vec<(i64, i64)>,
}

impl<'m> Window<'m> {
    pub fn new(site: &Site<'m>, input: &Tensor<'m>, kernel: &[Number<'m>], filler: Number<'m>) -> Window<'m> {
        let padding = [&[0, 0], &site.op.ints("pad")[..], &[0, 0]].concat();
        let input =
            input.padded(&Vec::from_iter(padding.into_iter().map(|count| site.scope.index(count))), filler);
        let dilations = site.op.ints("dilation").into_iter().chain(std::iter::repeat(1));
        let steps = Vec::from_iter(site.op.ints("stride").into_iter().zip(dilations));
        let places = steps.iter().enumerate().map(|(axis, &(stride, dilation))| {
            (input.sizes[axis + 1] - (kernel[axis] - 1) * dilation - 1 + stride) / stride
        });
        Window { places: [input.sizes[0]].into_iter().chain(places).collect(), input, steps }
    }

    /// The first loops are its places. Those inside it start at `first`, and `channel` is that of the last axis.
    pub fn access(&self, first: usize, channel: usize) -> Access<'_, 'm> {
        let index =
            |(axis, (stride, dilation))| format!("d{} * {stride} + d{} * {dilation}", axis + 1, first + axis);
        let indices = Vec::from_iter(self.steps.iter().copied().enumerate().map(index));
        (&self.input, format!("d0, {}, d{channel}", indices.join(", ")))
    }
}

/// The op's `acc_type`, or its result's type if it has none.
pub fn accumulator(site: &Site) -> Result<Element> {
    let sum = site.op.attr("acc_type").and_then(Attr::as_type).map_or(site.element(), Element::of);
    let mut elements = site.tensors.iter().map(|tensor| tensor.element).chain([site.element()]);
    if elements.all(|element| element.is_float() == sum.is_float()) {
        Ok(sum)
    } else {
        Err(site.unfit_types())
    }
}

/// `tensor` less its zero point. The difference of two bytes needs only 16 bits, where products are quicker.
pub fn centered<'m>(tensor: &Tensor<'m>, zero_point: &Tensor<'m>, sum: Element) -> Tensor<'m> {
    let zero_point = zero_point.read_as(tensor.element).scalar();
    if zero_point.is_zero() {
        return tensor.clone();
    }
    let wide = if !sum.is_float() && tensor.element.bits() <= 8 { Element::int(16) } else { sum };
    tensor.map(wide, |x| x.to(wide) - zero_point.to(wide))
}

/// The two factors, and the type of their sum. The op's last two operands are their zero points.
fn factors<'m>(site: &Site<'m>) -> Result<(Tensor<'m>, Tensor<'m>, Element)> {
    let (sum, zero_points) = (accumulator(site)?, &site.tensors[site.tensors.len() - 2..]);
    let [left, right] = [0, 1].map(|nth| centered(&site.tensors[nth], &zero_points[nth], sum));
    Ok((left, right, sum))
}

/// A sum of products over the loops `inner`, for each step of `outer`.
pub fn contract<'m>(
    site: &Site<'m>,
    outer: &[Number<'m>],
    inner: &[Number<'m>],
    factors: [Access<'_, 'm>; 2],
    sum: Element,
) -> Tensor<'m> {
    let (sizes, zero) = ([outer, inner].concat(), site.scope.whole(sum, 0));
    let [sums] = site.scope.reduce(&sizes, outer.len()..sizes.len(), &factors, [zero], |step| {
        [step.elements[2] + step.elements[0].to(sum) * step.elements[1].to(sum)]
    });
    sums
}

fn add_bias<'m>(site: &Site<'m>, sums: &Tensor<'m>) -> Tensor<'m> {
    let (bias, to, channels) = (&site.tensors[2], site.element(), sums.rank() - 1);
    let size = bias.sizes[0];
    if size.known().is_some() {
        let inputs = [sums.in_order(), bias.along(channels)];
        return site
            .scope
            .compute(&sums.sizes, &inputs, to, |step| step.elements[0].to(to) + step.elements[1].to(to));
    }
    site.scope.compute(&sums.sizes, &[sums.in_order()], to, |step| {
        step.elements[0].to(to)
            + bias.at(&[size.is("eq", 1).select(size.like(0), step.index(channels))]).to(to)
    })
}

pub fn plain<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, weights, sum) = factors(site)?;
    let rank = input.rank();
    let window = Window::new(site, &input, &weights.sizes[1..], site.scope.whole(input.element, 0));
    let outer = [&window.places[..], &weights.sizes[..1]].concat();
    let factors = [window.access(rank, 2 * rank - 2), (&weights, loops(rank - 1..2 * rank - 1))];
    Ok(add_bias(site, &contract(site, &outer, &weights.sizes[1..], factors, sum)))
}

pub fn depthwise<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, weights, sum) = factors(site)?;
    let window = Window::new(site, &input, &weights.sizes, site.scope.whole(input.element, 0));
    let outer = [&window.places[..], &weights.sizes[2..]].concat();
    let sums = contract(
        site,
        &outer,
        &weights.sizes[..2],
        [window.access(5, 3), (&weights, loops([5, 6, 3, 4]))],
        sum,
    );
    let sizes = [&outer[..3], &[outer[3] * outer[4]]].concat();
    let attrs = [("reassociation", Attr::parse("[[0], [1], [2], [3, 4]]"))];
    Ok(add_bias(site, &site.scope.tensor("tensor.collapse_shape", &[sums.value], &attrs, &sizes, sum)))
}

/// Each pixel is multiplied by the whole kernel, and then each output adds up what falls on it. Spreading the input out
/// with zeros would multiply the work by both strides.
pub fn transposed<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, weights, sum) = factors(site)?;
    let (strides, padding) = (site.op.ints("stride"), site.op.ints("out_pad"));
    let outer = [&input.sizes[..3], &weights.sizes[..3]].concat();
    let products = contract(
        site,
        &outer,
        &input.sizes[3..],
        [(&input, loops([0, 1, 2, 6])), (&weights, loops(3..7))],
        sum,
    );

    let (pixels, kernel) = (&input.sizes[1..3], &weights.sizes[1..3]);
    let [height, width] = [0, 1].map(|axis| {
        (pixels[axis] - 1) * strides[axis] + kernel[axis] + padding[2 * axis] + padding[2 * axis + 1]
    });
    let [rows, columns] = [0, 1].map(|axis| (kernel[axis] + strides[axis] - 1) / strides[axis]);
    let (sizes, zero) =
        ([input.sizes[0], height, width, weights.sizes[0], rows, columns], site.scope.whole(sum, 0));
    let [sums] = site.scope.reduce(&sizes, 4..6, &[], [zero], |step| {
        let [(y, i, has_row), (x, j, has_column)] = [0, 1].map(|axis| {
            let (place, nth) = (step.index(1 + axis) - padding[2 * axis], step.index(4 + axis));
            let (pixel, tap) = (place / strides[axis] - nth, place % strides[axis] + nth * strides[axis]);
            let exists = place.is("ge", 0)
                & pixel.is("ge", 0)
                & pixel.is("lt", pixels[axis])
                & tap.is("lt", kernel[axis]);
            (pixel.min(pixels[axis] - 1).max(0), tap.min(kernel[axis] - 1).max(0), exists)
        });
        let product = products.at(&[step.index(0), y, x, step.index(3), i, j]);
        [step.elements[0] + (has_row & has_column).select(product, zero)]
    });
    Ok(add_bias(site, &sums))
}

pub fn matmul<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (a, b, sum) = factors(site)?;
    let outer = [a.sizes[0], a.sizes[1], b.sizes[2]];
    Ok(contract(site, &outer, &a.sizes[2..], [(&a, loops([0, 1, 3])), (&b, loops([0, 3, 2]))], sum))
}
