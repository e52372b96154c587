//! The ops that compute each element from the same element of their operands, which are broadcast.
//!
//! ```mlir
//! tosa.sub %a, %b : tensor<4x1xf32>, tensor<?x3xf32>  =>  r[i, j] = a[i, 0] - b[size == 1 ? 0 : i, j]
//! ```

use super::{
    number::{Element, Number},
    rescale,
    site::Site,
    tensor::{Tensor, loops},
};
use crate::report::Result;

pub fn lower<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let count = match site.name {
        "negate" | "table" => 1,
        "mul" => 2,
        _ => site.tensors.len(),
    };
    let (inputs, rank) = (&site.tensors[..count], site.tensors[0].rank());
    site.require(inputs.iter().all(|input| input.rank() == rank), "needs operands of one rank")?;
    let sizes = Vec::from_iter((0..rank).map(|axis| common_size(inputs, axis)));
    // No affine map can say that an axis is broadcast if its size turns out to be 1.
    let is_settled = |input: &&Tensor| {
        input.sizes.iter().zip(&sizes).all(|(own, common)| own.known().is_some() || own.value == common.value)
    };
    let indices = |input: &Tensor| {
        let is_broadcast =
            |axis: usize| input.sizes[axis].known() == Some(1) && sizes[axis].known() != Some(1);
        Vec::from_iter((0..rank).map(|axis| if is_broadcast(axis) { "0".into() } else { loops([axis]) }))
            .join(", ")
    };
    let accesses = Vec::from_iter(inputs.iter().filter(is_settled).map(|input| (input, indices(input))));
    let mut is_defined = true;
    let result = site.scope.compute(&sizes, &accesses, site.element(), |step| {
        let index = |(axis, size): (usize, &Number<'m>)| match size.known() {
            Some(1) => size.like(0),
            None if size.value != sizes[axis].value => {
                size.is("eq", 1).select(size.like(0), step.index(axis))
            }
            _ => step.index(axis),
        };
        let mut settled = step.elements.iter();
        let x = Vec::from_iter(inputs.iter().map(|input| match is_settled(&input) {
            true => *settled.next().expect("it is an input"),
            false => input.at(&Vec::from_iter(input.sizes.iter().enumerate().map(index))),
        }));
        let result = element(site, &x).filter(|result| result.element.ty == site.element().ty);
        is_defined = result.is_some();
        result.unwrap_or(x[0])
    });
    if is_defined { Ok(result) } else { Err(site.unfit_types()) }
}

fn common_size<'m>(inputs: &[Tensor<'m>], axis: usize) -> Number<'m> {
    let larger = |one: Number<'m>, other: Number<'m>| match (one.known(), other.known()) {
        (Some(1), _) | (None, Some(2..)) => other,
        (None, None) if one.value != other.value => one.is("eq", 1).select(other, one),
        _ => one,
    };
    inputs.iter().map(|input| input.sizes[axis]).reduce(larger).expect("the op has an operand")
}

/// `None` where the op is not defined for these types.
fn element<'m>(site: &Site<'m>, x: &[Number<'m>]) -> Option<Number<'m>> {
    let (a, b, to) = (x[0], x[x.len() - 1], site.element());
    Some(match site.name {
        "add" => a + b,
        "sub" => a - b,
        "maximum" => larger(site, a, b),
        "minimum" => smaller(site, a, b),
        "equal" => a.is("eq", b),
        "greater" => a.is("gt", b),
        "greater_equal" => a.is("ge", b),
        "select" if x[1].element.ty == b.element.ty => a.select(x[1], b),
        "clamp" => {
            let limit = |name| {
                let (limit, at) = (site.op.attr(name)?, site.scope.at);
                let value = match limit.as_int() {
                    Some(limit) if !to.is_float() => at.int(to.ty, limit),
                    _ => (limit.ty() == to.ty).then(|| at.constant(to.ty, limit))?,
                };
                Some(site.scope.number(value, to))
            };
            smaller(site, larger(site, a, limit("min_val")?), limit("max_val")?)
        }
        "cast" if to.bits() == 1 => a.to(a.element.at_least_f32()).is("ne", 0),
        "cast" if a.element.is_float() && !to.is_float() => a.saturated(to),
        "cast" => a.to(to),
        _ if a.element.is_float() != to.is_float() || b.element.is_float() != to.is_float() => return None,
        _ if to.is_float() => on_floats(site, a, b)?,
        _ => on_integers(site, x)?,
    })
}

pub fn ignores_nans(site: &Site) -> bool {
    site.tensors[0].element.is_float() && site.has("nan_mode", "IGNORE")
}

pub fn larger<'m>(site: &Site, a: Number<'m>, b: Number<'m>) -> Number<'m> {
    if ignores_nans(site) { a.binary("arith.maxnumf", b) } else { a.max(b) }
}

pub fn smaller<'m>(site: &Site, a: Number<'m>, b: Number<'m>) -> Number<'m> {
    if ignores_nans(site) { a.binary("arith.minnumf", b) } else { a.min(b) }
}

fn on_floats<'m>(site: &Site<'m>, a: Number<'m>, b: Number<'m>) -> Option<Number<'m>> {
    Some(match site.name {
        "mul" => a.to(site.element()) * b.to(site.element()),
        "pow" => a.binary("math.powf", b),
        "abs" => a.unary("math.absf"),
        "negate" => a.unary("arith.negf"),
        "reciprocal" => a.like(1) / a,
        "sigmoid" => {
            let x = a.to(a.element.at_least_f32());
            (x.like(1) / (x.unary("arith.negf").unary("math.exp") + 1)).to(a.element)
        }
        name @ ("ceil" | "floor" | "exp" | "log" | "sin" | "cos" | "tanh" | "erf" | "rsqrt") => {
            a.unary(&format!("math.{name}"))
        }
        _ => return None,
    })
}

fn on_integers<'m>(site: &Site<'m>, x: &[Number<'m>]) -> Option<Number<'m>> {
    let (a, b, to) = (x[0], x[x.len() - 1], site.element());
    Some(match site.name {
        "bitwise_and" | "logical_and" => a & b,
        "bitwise_or" | "logical_or" => a | b,
        "bitwise_xor" | "logical_xor" => a ^ b,
        "bitwise_not" | "logical_not" => a ^ -1,
        "logical_left_shift" => a << b,
        "logical_right_shift" => a.binary("arith.shrui", b),
        // The last bit that is shifted out rounds the result up.
        "arithmetic_right_shift" if site.is_set("round") => {
            (a >> b) + b.is("eq", 0).select(a.like(0), (a >> (b.max(1) - 1)) & 1)
        }
        "arithmetic_right_shift" => a >> b,
        "intdiv" => a / b,
        "clz" => a.unary("math.ctlz"),
        "abs" if a.element.is_unsigned => a,
        "abs" => a.max(a.like(0) - a),
        "mul" => match site.tensors[2].scalar() {
            shift if shift.is_zero() => a.to(to) * b.to(to),
            shift => {
                let [a, b, shift] = [a, b, shift].map(|number| number.to(Element::int(to.bits().max(64))));
                ((a * b + ((shift.like(1) << shift) >> 1)) >> shift).to(to)
            }
        },
        "negate" => negate(site, a),
        "table" => look_up(&site.tensors[1], a, to)?,
        "apply_scale" => rescale::apply_scale(site, x)?,
        _ => return None,
    })
}

fn negate<'m>(site: &Site<'m>, x: Number<'m>) -> Number<'m> {
    let (from, to) = (x.element, site.element());
    let (input_zero, output_zero) =
        (site.tensors[1].read_as(from).scalar(), site.tensors[2].read_as(to).scalar());
    if from.bits() < 32 {
        let [x, input_zero, output_zero] =
            [x, input_zero, output_zero].map(|number| number.to(Element::int(32)));
        return (output_zero - (x - input_zero)).saturated(to);
    }
    // Only bytes have zero points, so these need no wider type.
    let [least, most] = site.scope.limits(from);
    if from.is_unsigned { least } else { x.is("eq", least).select(most, x.like(0) - x) }
}

/// A byte picks one of 256 entries. Of 16 bits, the high 9 pick one of 512 intervals, and the low 7 a place in it.
fn look_up<'m>(table: &Tensor<'m>, x: Number<'m>, to: Element) -> Option<Number<'m>> {
    let place = x.to(Element::int(32)) - x.element.range().0 as i64;
    let entry = |place: Number<'m>| table.at(&[place.to(Element::index())]).to(to);
    let has =
        |entries| !table.element.is_float() && table.sizes[0].known().is_none_or(|size| size >= entries);
    match x.element.bits() {
        8 if has(256) => Some(entry(place)),
        16 if has(513) && to.bits() >= 32 => {
            let (base, next) = (entry(place >> 7), entry((place >> 7) + 1));
            Some((base << 7) + (next - base) * (place & 127).to(to))
        }
        _ => None,
    }
}
