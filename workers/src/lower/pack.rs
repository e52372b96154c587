//! `linalg.pack` and `linalg.unpack`, with tiles of any size. Upstream's decomposition needs static ones.
//!
//! ```mlir
//! linalg.pack %t inner_tiles = [%n]    =>  linalg.generic { i * %n + j < size ? %t[i * %n + j] : padding }
//! linalg.unpack %t inner_tiles = [%n]  =>  linalg.generic { %t[i / %n, i % %n] }
//! ```

use super::{
    control::only_if,
    elements::{element, fill, size},
    mixed,
};
use crate::{
    ir::mlir::{Builder, Module, Op, Value},
    job::Request,
    report::Result,
};

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().walk() {
        match op.name() {
            "linalg.pack" => op.replace(&[pack(op)]),
            "linalg.unpack" => op.replace(&[unpack(op)]),
            _ => {}
        }
    }
    Ok(())
}

/// For each outer axis of the packed tensor, the axis of the plain one that it stands for.
fn outer_axes(op: Op, plain: Value) -> Vec<usize> {
    match op.ints("outer_dims_perm") {
        order if order.is_empty() => (0..plain.ty().shape().len()).collect(),
        order => order.into_iter().map(|axis| axis as usize).collect(),
    }
}

/// The same for each inner axis, with its size.
fn tiles<'m>(op: Op<'m>, dynamic: &[Value<'m>]) -> Vec<(usize, Value<'m>)> {
    let sizes = mixed(Builder::before(op), &op.ints("static_inner_tiles"), dynamic);
    op.ints("inner_dims_pos").into_iter().map(|axis| axis as usize).zip(sizes).collect()
}

fn pack(op: Op<'_>) -> Value<'_> {
    let (at, plain, groups) = (Builder::before(op), op.operand(0), op.operand_groups());
    let (outer, tiles) = (outer_axes(op, plain), tiles(op, &groups[3]));
    let may_be_partial = |&&(axis, tile): &&(usize, Value)| {
        // A dynamic count of tiles may reach past the end, even where they divide the size.
        let count = outer.iter().position(|&own| own == axis).and_then(|nth| op.result().ty().shape()[nth]);
        let covered = count.zip(tile.constant()).and_then(|(count, tile)| count.checked_mul(tile));
        covered.is_none() || covered != plain.ty().shape()[axis]
    };
    let ends =
        Vec::from_iter(tiles.iter().filter(may_be_partial).map(|&(axis, _)| (axis, size(at, plain, axis))));
    fill(at, op.operand(1), |inside, indices| {
        let mut place = indices[..outer.len()].to_vec();
        outer.iter().zip(indices).for_each(|(&axis, &index)| place[axis] = index);
        for (&(axis, tile), &within) in tiles.iter().zip(&indices[outer.len()..]) {
            place[axis] = inside.binary("arith.addi", inside.binary("arith.muli", place[axis], tile), within);
        }
        let tests = ends.iter().map(|&(axis, end)| inside.compare("slt", place[axis], end));
        match groups[2].first().zip(tests.reduce(|all, test| inside.binary("arith.andi", all, test))) {
            Some((&padding, is_inside)) => {
                only_if(inside, is_inside, padding, |then| element(then, plain, &place))
            }
            None => element(inside, plain, &place),
        }
    })
}

fn unpack(op: Op<'_>) -> Value<'_> {
    let (packed, plain, tiles) = (op.operand(0), op.operand(1), tiles(op, &op.operands()[2..]));
    fill(Builder::before(op), plain, |inside, indices| {
        let outer =
            outer_axes(op, plain).into_iter().map(|axis| match tiles.iter().find(|tile| tile.0 == axis) {
                Some(&(_, tile)) => inside.binary("arith.divui", indices[axis], tile),
                None => indices[axis],
            });
        let inner = tiles.iter().map(|&(axis, tile)| inside.binary("arith.remui", indices[axis], tile));
        element(inside, packed, &Vec::from_iter(outer.chain(inner)))
    })
}
