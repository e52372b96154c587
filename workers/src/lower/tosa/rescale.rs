//! Scaling in fixed point.
//!
//! ```text
//! tosa.rescale  =>  saturate((((x - input_zp) * multiplier + half) >> shift) + output_zp)
//! ```

use super::{
    number::{Element, Number},
    site::Site,
    tensor::Tensor,
};
use crate::report::Result;

pub fn lower<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let [input, multipliers, shifts, input_zero, output_zero] = &site.tensors[..] else {
        unreachable!("the op has five operands")
    };
    let flagged = |element: Element, flag: &str| match site.is_set(flag) {
        false if element.is_unsigned => {
            Err(site.error(format_args!("has an unsigned type, and lacks `{flag}`")))
        }
        is_unsigned => Ok(Element { is_unsigned, ..element }),
    };
    let (from, to) = (flagged(input.element, "input_unsigned")?, flagged(site.element(), "output_unsigned")?);
    if from.is_float() || to.is_float() || to.range().1 > i64::MAX.into() {
        return Err(site.unfit_types());
    }
    site.require(input.rank() > 0 || !site.is_set("per_channel"), "needs an axis for its channels")?;
    let (input, channels) = (input.read_as(from), input.rank().saturating_sub(1));
    let wide = if from.bits() == 64 { from } else { Element::int(64) };
    let input_zero = input_zero.read_as(from).scalar().to(wide);
    let output_zero = output_zero.read_as(to).scalar().to(Element::int(64));
    let inputs = match site.is_set("per_channel") {
        true => vec![input.in_order(), multipliers.along(channels), shifts.along(channels)],
        false => vec![input.in_order()],
    };
    Ok(site.scope.compute(&input.sizes, &inputs, to, |step| {
        let (multiplier, shift) = match step.elements[..] {
            [_, multiplier, shift, _] => (multiplier, shift),
            _ => (multipliers.scalar(), shifts.scalar()),
        };
        let value = step.elements[0].to(wide) - input_zero;
        let rounds_twice = site.is_set("scale32") && site.has("rounding_mode", "DOUBLE_ROUND");
        (scale(value, from, multiplier, shift, rounds_twice) + output_zero).saturated(to)
    }))
}

/// `tosa.apply_scale`, unless its multiplier is wider than TOSA's, or only some of its operands are tensors.
pub fn apply_scale<'m>(site: &Site<'m>, operands: &[Number<'m>]) -> Option<Number<'m>> {
    let &[value, multiplier, shift] = operands else { return None };
    let rounds_twice = site.has("rounding_mode", "DOUBLE_ROUND");
    (multiplier.element.bits() <= 32)
        .then(|| scale(value, value.element, multiplier, shift, rounds_twice).to(site.element()))
}

/// TOSA's `apply_scale_32` and `apply_scale_16`, as an `i64`. `value` has come from an integer of `source`.
pub fn scale<'m>(
    value: Number<'m>,
    source: Element,
    multiplier: Number<'m>,
    shift: Number<'m>,
    rounds_twice: bool,
) -> Number<'m> {
    let wide = Element::int(64);
    let fits = source.bits() + u32::from(source.is_unsigned) + multiplier.element.bits() <= 64;
    let (multiplier, shift) = (multiplier.to(wide), shift.to(wide));
    let mut half = (shift.like(1) << shift) >> 1;
    if rounds_twice {
        let nudge = value.is("ge", 0).select(shift.like(1 << 30), shift.like(-(1 << 30)));
        half = shift.is("gt", 31).select(half + nudge, half);
    }
    if fits {
        return (value.to(wide) * multiplier + half) >> shift;
    }
    // The product has up to 96 bits: `high` has those above the 32 of `low`. A result too large for 64 saturates.
    let value = if value.element.bits() == 64 { value } else { value.to(wide) };
    let lower_product = (value & 0xFFFF_FFFF).to(wide) * multiplier + half;
    let high = (value >> 32).to(wide) * multiplier + lower_product.binary("arith.shrui", 32);
    let (low, up, down) = (lower_product & 0xFFFF_FFFF, (shift.like(32) - shift).max(0), (shift - 32).max(0));
    let (least, most) = (up.like(i64::MIN), up.like(i64::MAX));
    let exact = ((high >> down) << up) | (low >> shift);
    high.is("lt", least >> up).select(least, high.is("gt", most >> up).select(most, exact))
}
