//! The ops that only give or move elements.
//!
//! ```mlir
//! tosa.reshape, tosa.slice, tosa.concat, tosa.pad      =>  their like in the `tensor` dialect
//! tosa.reverse, tosa.tile, tosa.transpose, tosa.gather  =>  linalg.generic
//! tosa.scatter                                          =>  scf.for { tensor.insert }
//! ```

use super::{
    number::{Element, Number},
    retype::signless,
    site::Site,
    tensor::{Tensor, loops, split, values},
};
use crate::{
    ir::mlir::{Attr, Type},
    report::Result,
};

/// In a shape, a size that is left to follow from the others.
const OPEN: Option<i64> = Some(-1);

pub fn constant<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let values = site.op.attr("values").and_then(signless).filter(|values| values.ty().is_tensor());
    Ok(site.scope.constant(values.ok_or_else(|| site.error("needs dense values"))?, site.element()))
}

/// The op's `nth` shape, which has so many numbers for each axis of its input.
fn per_axis<'a, 'm>(site: &'a Site<'m>, nth: usize, count: usize) -> Result<&'a [Number<'m>]> {
    let (shape, rank) = (&site.shapes[nth], site.tensors[0].rank());
    site.require(shape.len() == count * rank, format_args!("has {} numbers for {rank} axes", shape.len()))?;
    Ok(shape)
}

pub fn concat<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (parts, axis) = (&site.tensors, site.axis()?);
    let mut sizes = parts[0].sizes.clone();
    for part in &parts[1..] {
        site.require(part.rank() == sizes.len(), "needs operands of one rank")?;
        for (other, (size, &own)) in sizes.iter_mut().zip(&part.sizes).enumerate() {
            if other == axis {
                *size = *size + own;
            } else if size.known().is_none() {
                *size = own;
            }
        }
    }
    let operands = Vec::from_iter(parts.iter().map(|part| part.value));
    let attrs = [("dim", Attr::int(Type::int(64), axis as i64))];
    Ok(site.scope.tensor("tensor.concat", &operands, &attrs, &sizes, parts[0].element))
}

pub fn pad<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let padding = per_axis(site, 0, 2)?;
    site.require(
        padding.iter().all(|count| count.known().is_none_or(|it| it >= 0)),
        "has a negative padding",
    )?;
    Ok(site.tensors[0].padded(padding, site.tensors[1].scalar()))
}

pub fn reshape<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, scope, mut sizes) = (&site.tensors[0], site.scope, site.shapes[0].clone());
    let product = |sizes: &[Number<'m>]| sizes.iter().fold(scope.index(1), |product, &size| size * product);
    sizes.iter_mut().enumerate().for_each(|(axis, size)| *size = site.named_size(axis).unwrap_or(*size));
    let count = product(&input.sizes);
    if let Some(open) = sizes.iter().position(|size| size.known() == OPEN) {
        sizes[open] = count / product(&[&sizes[..open], &sizes[open + 1..]].concat());
    }
    site.require(sizes.iter().all(|size| size.known().is_none_or(|it| it > 0)), "has a size below 1")?;
    if let Some((has, needs)) = count.known().zip(product(&sizes).known()) {
        site.require(has == needs, format_args!("cannot make {needs} elements of {has}"))?;
    }
    // To one axis, and from there to the new ones. A tensor of rank 0 lacks that axis.
    let regroup = |tensor: &Tensor<'m>, sizes: &[Number<'m>]| {
        let (fewer, more) = (tensor.rank().min(sizes.len()), tensor.rank().max(sizes.len()));
        let groups = if fewer == 0 { "[]".into() } else { format!("[{:?}]", Vec::from_iter(0..more)) };
        let groups = ("reassociation", Attr::parse(&groups));
        let (known, dynamic) = split(sizes);
        if fewer == more {
            tensor.cast(sizes)
        } else if sizes.len() == fewer {
            scope.tensor("tensor.collapse_shape", &[tensor.value], &[groups], sizes, tensor.element)
        } else {
            let (operands, attrs) =
                ([vec![tensor.value], dynamic].concat(), [groups, ("static_output_shape", known)]);
            scope.tensor("tensor.expand_shape", &operands, &attrs, sizes, tensor.element)
        }
    };
    Ok(regroup(&regroup(input, &[count]).cast(&[product(&sizes)]), &sizes))
}

pub fn slice<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, starts, sizes) = (&site.tensors[0], per_axis(site, 0, 1)?, per_axis(site, 1, 1)?);
    let size = |axis: usize| match sizes[axis].known() {
        OPEN => input.sizes[axis] - starts[axis],
        _ => sizes[axis],
    };
    let sizes = Vec::from_iter((0..input.rank()).map(size));
    let ((static_offsets, offsets), (static_sizes, dynamic)) = (split(starts), split(&sizes));
    let attrs = [
        ("static_offsets", static_offsets),
        ("static_sizes", static_sizes),
        ("static_strides", Attr::ints(&vec![1; input.rank()])),
        ("operandSegmentSizes", Attr::segments(&[1, offsets.len(), dynamic.len(), 0])),
    ];
    let operands = [vec![input.value], offsets, dynamic].concat();
    Ok(site.scope.tensor("tensor.extract_slice", &operands, &attrs, &sizes, input.element))
}

pub fn reverse<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, axis) = (&site.tensors[0], site.axis()?);
    Ok(site.scope.generate(&input.sizes, input.element, |indices| {
        let mut indices = indices.to_vec();
        indices[axis] = input.sizes[axis] - 1 - indices[axis];
        input.at(&indices)
    }))
}

pub fn tile<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, multiples) = (&site.tensors[0], per_axis(site, 0, 1)?);
    let size = |axis: usize| match multiples[axis].known() {
        OPEN => {
            site.named_size(axis).ok_or_else(|| site.error("has a multiple of -1, and no size for that axis"))
        }
        _ => Ok(input.sizes[axis] * multiples[axis]),
    };
    let sizes = (0..input.rank()).map(size).collect::<Result<Vec<_>>>()?;
    Ok(site.scope.generate(&sizes, input.element, |indices| {
        input.at(&Vec::from_iter(indices.iter().zip(&input.sizes).map(|(&index, &size)| index % size)))
    }))
}

pub fn transpose<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (input, order) = (&site.tensors[0], site.op.ints("perms"));
    site.require(order.len() == input.rank(), "needs a number for each axis")?;
    let sizes = Vec::from_iter(order.iter().map(|&axis| input.sizes[axis as usize]));
    let indices = loops((0..order.len() as i64).filter_map(|axis| order.iter().position(|&it| it == axis)));
    Ok(site.scope.compute(&sizes, &[(input, indices)], input.element, |step| step.elements[0]))
}

pub fn gather<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let (table, rows) = (&site.tensors[0], &site.tensors[1]);
    let sizes = [rows.sizes[0], rows.sizes[1], table.sizes[2]];
    Ok(site.scope.compute(&sizes, &[rows.in_order()], table.element, |step| {
        table.at(&[step.index(0), step.elements[0].to(Element::index()), step.index(2)])
    }))
}

pub fn scatter<'m>(site: &Site<'m>) -> Result<Tensor<'m>> {
    let [table, rows, updates] = &site.tensors[..] else { unreachable!("the op has three operands") };
    let updated = site.scope.for_each(&updates.sizes, &[table.value], &|body, at, carried| {
        let place = values(&[at[0], rows.at(&at[..2]).to(Element::index()), at[2]]);
        let operands = [vec![updates.at(at).value, carried[0]], place].concat();
        vec![body.at.value("tensor.insert", &operands, table.value.ty())]
    });
    Ok(Tensor { value: updated[0], ..table.clone() })
}
