//! The casts between floats and uniformly quantized numbers.
//!
//! ```text
//! quant.qcast  =>  clamp(round(x / scale + zero_point))
//! quant.dcast  =>  (x - zero_point) * scale
//! ```

use super::{
    number::{Element, Number},
    retype::signless,
    site::Site,
    tensor::Tensor,
};
use crate::{
    ir::mlir::{Attr, Quantization, Type},
    report::Result,
};

struct Cast<'a, 'm> {
    site: &'a Site<'m>,
    quantized: Type,
    expressed: Element,
    /// What it computes in. An `f16` does not hold every stored integer.
    wide: Element,
}

pub fn cast_scalar<'m>(site: &Site<'m>, x: Number<'m>) -> Result<Number<'m>> {
    let (cast, Quantization::PerTensor { scale, zero_point }) = Cast::new(site)? else {
        return Err(site.error("needs a tensor for a type with several scales"));
    };
    Ok(cast.uniformly(x, scale, zero_point))
}

pub fn cast_tensor<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let ((cast, quantization), input) = (Cast::new(site)?, &site.tensors[0]);
    // For each axis of the scales, the input's axis and how many of its elements share one.
    let (axes, scales, zero_points): (Vec<_>, _, _) = match quantization {
        Quantization::PerTensor { scale, zero_point } => {
            return Ok(input.map(site.element(), |x| cast.uniformly(x, scale, zero_point)));
        }
        Quantization::PerAxis { axis, scales, zero_points } => {
            let scales = cast.table(scales.into_iter().map(|scale| cast.rounded(scale)));
            (vec![(axis, Some(1))], scales, cast.table(zero_points.into_iter().map(|it| it as f64)))
        }
        Quantization::SubChannel { blocks, scales, zero_points } => {
            let block = |axis| (axis, blocks.iter().find(|(own, _)| *own == axis).map(|(_, size)| *size));
            let zero_points = signless(zero_points).expect("they are dense");
            let [scales, zero_points] =
                [(scales, Element::of(scales.ty())), (zero_points, Element::of(cast.quantized))]
                    .map(|(values, element)| site.scope.constant(values, element));
            ((0..scales.rank()).map(block).collect(), scales, zero_points)
        }
    };
    // The type says how long an axis must be, which a program then checks.
    let mut sizes = input.sizes.clone();
    for (&(axis, block), &count) in axes.iter().zip(&scales.sizes) {
        site.require(
            axis < sizes.len(),
            format_args!("has scales for the axis {axis}, which its tensor lacks"),
        )?;
        sizes[axis] = block.map_or(sizes[axis], |block| count * block);
    }
    Ok(site.scope.compute(&sizes, &[input.cast(&sizes).in_order()], site.element(), |step| {
        let index = |&(axis, block): &(usize, Option<i64>)| {
            block.map_or(site.scope.index(0), |it| step.index(axis) / it)
        };
        let at = Vec::from_iter(axes.iter().map(index));
        cast.apply(step.elements[0], scales.at(&at), zero_points.at(&at))
    }))
}

impl<'a, 'm> Cast<'a, 'm> {
    fn new(site: &'a Site<'m>) -> Result<(Cast<'a, 'm>, Quantization)> {
        let (from, to) = (site.op.operand(0).ty().element(), site.op.result().ty().element());
        let (quantized, expressed) = if site.name == "quant.qcast" { (to, from) } else { (from, to) };
        let quantization =
            quantized.quantization().ok_or_else(|| site.error("needs a `!quant.uniform` type"))?;
        let expressed = Element::of(expressed);
        Ok((Cast { site, quantized, expressed, wide: expressed.at_least_f32() }, quantization))
    }

    /// A scale is a number of the expressed type.
    fn rounded(&self, scale: f64) -> f64 {
        Attr::float(self.expressed.ty, scale).as_float().expect("it is a float")
    }

    fn table(&self, numbers: impl ExactSizeIterator<Item = f64>) -> Tensor<'m> {
        let element = if self.wide.bits() == 32 { self.wide } else { Element::named("f64") };
        let ty = Type::tensor(&[Some(numbers.len() as i64)], element.ty);
        let bytes: Vec<u8> = match element.bits() {
            32 => numbers.flat_map(|number| (number as f32).to_le_bytes()).collect(),
            _ => numbers.flat_map(f64::to_le_bytes).collect(),
        };
        self.site.scope.constant(Attr::dense(ty, &bytes).expect("they are all there"), element)
    }

    fn uniformly(&self, x: Number<'m>, scale: f64, zero_point: i64) -> Number<'m> {
        let scope = self.site.scope;
        self.apply(x, scope.float(self.wide, self.rounded(scale)), scope.whole(self.wide, zero_point))
    }

    fn apply(&self, x: Number<'m>, scale: Number<'m>, zero_point: Number<'m>) -> Number<'m> {
        let [x, scale, zero_point] = [x, scale, zero_point].map(|number| number.to(self.wide));
        if self.site.name == "quant.dcast" {
            return ((x - zero_point) * scale).to(self.expressed);
        }
        let storage = self.quantized.storage().expect("a uniform type is stored");
        (x / scale + zero_point).saturated(Element::of(self.quantized)).max(storage.least).min(storage.most)
    }
}
