//! OCP's microscaling formats: small numbers, of which each 32 along the last axis share a power of two.
//!
//! ```text
//! tosa.cast_from_block_scaled  =>  data[..., i] * scale[..., i / 32]
//! tosa.cast_to_block_scaled    =>  scale = the largest power of two in the block / the largest that the type holds
//!                                  data = saturate(x / scale)
//! ```

use super::{
    convolution::contract,
    number::{Element, MX_INT8, Number},
    site::Site,
    tensor::{Tensor, loops},
};
use crate::report::Result;

const BLOCK: i64 = 32;

/// The largest number of each type.
const LARGEST: [(&str, f64); 6] = [
    ("f8E5M2", 57344.0),
    ("f8E4M3FN", 448.0),
    ("f6E3M2FN", 28.0),
    ("f6E2M3FN", 7.5),
    ("f4E2M1FN", 6.0),
    (MX_INT8, 127.0 / 64.0),
];

/// The element of `scales` for the element of the data at these indices.
fn scale_at<'m>(scales: &Tensor<'m>, indices: &[Number<'m>]) -> Number<'m> {
    let (last, others) = indices.split_last().expect("the data has an axis");
    scales.at(&[others, &[*last / BLOCK]].concat())
}

/// The op's `nth` operand times the next.
fn scaled<'m>(site: &Site<'m>, nth: usize, to: Element) -> Result<Tensor<'m>> {
    let (data, scales, wide) = (&site.tensors[nth], &site.tensors[nth + 1], to.at_least_f32());
    if !to.is_float() {
        return Err(site.unfit_types());
    }
    site.require(data.rank() == scales.rank(), "needs data and scales of one rank")?;
    Ok(site.scope.generate(&data.sizes, to, |at| {
        let number = if data.element.is_float() { data.at(at).to(wide) } else { data.at(at).to(wide) / 64 };
        (number * scale_at(scales, at).to(wide)).to(to)
    }))
}

pub fn cast_from<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    scaled(site, 0, site.element())
}

pub fn matmul<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let sum = site.element();
    let (a, b) = (scaled(site, 0, sum)?, scaled(site, 2, sum)?);
    // One `b` may serve the whole batch.
    let batches = b.sizes[0];
    let b = site
        .scope
        .generate(&[a.sizes[0], b.sizes[1], b.sizes[2]], sum, |at| b.at(&[at[0] % batches, at[1], at[2]]));
    let outer = [a.sizes[0], a.sizes[1], b.sizes[1]];
    Ok(contract(site, &outer, &a.sizes[2..], [(&a, loops([0, 1, 3])), (&b, loops([0, 2, 3]))], sum))
}

/// A block with an infinity or a NaN gets a NaN for its scale, and zeros for its data.
pub fn cast_to<'m>(site: &Site<'m>) -> Result<Vec<Tensor<'m>>> {
    let (input, to, last) = (&site.tensors[0], site.element(), site.tensors[0].rank() - 1);
    let name = site.op.result().ty().element().to_string();
    let largest = LARGEST.iter().find(|(known, _)| *known == name && input.element.is_float());
    let largest = largest.ok_or_else(|| site.unfit_types())?.1;
    let (single, word, scale) = (Element::named("f32"), Element::int(32), Element::named("f8E8M0FNU"));
    // A scale is the exponent field of an `f32`.
    let power = |field: Number<'m>| field.to(Element::int(8)).convert("arith.bitcast", scale);

    let sizes = [&input.sizes[..last], &[input.sizes[last] / BLOCK, site.scope.index(BLOCK)]].concat();
    let indices = (0..last).map(|axis| loops([axis])).chain([format!("d{last} * {BLOCK} + d{}", last + 1)]);
    let (inputs, zero) = ([(input, Vec::from_iter(indices).join(", "))], site.scope.whole(word, 0));
    let [fields] = site.scope.reduce(&sizes, last + 1..last + 2, &inputs, [zero], |step| {
        [step.elements[1].max((step.elements[0].to(single).convert("arith.bitcast", word) >> 23) & 255)]
    });
    let fields =
        fields.map(word, |field| field.is("eq", 255).select(field, (field - largest.log2() as i64).max(0)));
    let data = site.scope.generate(&input.sizes, to, |at| {
        // The smallest scale is subnormal, which a device may take for zero, so this multiplies by its inverse.
        let field = scale_at(&fields, at);
        let number = input.at(at).to(single) * power(field.like(254) - field).to(single);
        let number = field.is("eq", 255).select(number.like(0), number);
        match to.is_float() {
            true => {
                number.min(site.scope.float(single, largest)).max(site.scope.float(single, -largest)).to(to)
            }
            false => (number * 64).saturated(to),
        }
    });
    Ok(vec![data, fields.map(scale, power)])
}
