//! Brings operands into the order and the type in which a kernel reads them. A constant is rearranged in the program's file, and
//! anything else by a kernel that runs first.

use super::{
    converted_read,
    tiles::{BAND, Tiling},
};
use crate::ir::mlir::Type;
use crate::program::{
    constant::{Arrangement, Axis, Constant},
    dispatch::{count, is_contiguous},
    expr::{self, Expr, Head, at_most, linearize},
    graph::{Source, Store, Tensor, element_bytes},
};
use std::collections::HashMap;

/// A right operand of up to so many elements is in the first cache in any order.
const SMALL: i64 = 4 << 10;

/// Also gives the temporaries that it reads, each with what writes it.
pub fn prepare(mut tiling: Tiling) -> (Tiling, Vec<(Store, Tensor)>) {
    let mut temporaries = Vec::new();
    let mut stage = |counters: &[Expr], element: Expr| {
        let tensor = Tensor::new(element.ty, expr::sizes(counters), Source::Given, Default::default());
        temporaries
            .push((Store::plain(counters.into(), linearize(counters, &tensor.shape), element), tensor));
        tensor
    };
    let read = |tensor: Tensor, counters: &[Expr]| {
        Expr::read(tensor, true.into(), linearize(counters, &tensor.shape))
    };
    let it = &mut tiling.it;
    let own = |counters: Vec<Expr>, operand: Expr| {
        Vec::from_iter(counters.into_iter().filter(|&it| operand.depends_on(it)))
    };

    let is_steady = |read: Expr| it.depth.iter().all(|&counter| read.operands[1].stride(counter).is_some());
    it.left = match converted_read(it.left).filter(|&(_, read)| is_steady(read)) {
        Some((_, read)) if read == it.left => read,
        // All of the buffer, since windows would repeat it.
        Some((tensor, inner)) if it.depth.len() > 1 => {
            let at = Expr::counter(tensor.count());
            let wide = stage(&[at], replaced(it.left, inner, Expr::read(tensor, true.into(), at)));
            Expr::read(wide, true.into(), inner.operands[1])
        }
        _ => {
            let counters = own([&it.batch[..], &it.rows, &it.depth].concat(), it.left);
            read(stage(&counters, it.left), &counters)
        }
    };
    if it.any_order {
        let stride = |counter: &Expr| {
            it.left.operands[1].stride(*counter).and_then(Expr::as_int).map_or(i64::MAX, i64::abs)
        };
        it.depth.sort_by_key(|counter| std::cmp::Reverse(stride(counter)));
    }

    let (right, lane) = (tiling.right, tiling.lane);
    let counters = [&own(it.batch.clone(), right)[..], &[tiling.panel], &it.depth, &[lane]].concat();
    let is_in_order =
        converted_read(right).is_some_and(|(_, inner)| inner == right && is_contiguous(&[right], lane));
    let is_small = count(&it.depth).saturating_mul(count(&it.columns)) <= SMALL;
    tiling.right =
        match converted_read(right).and_then(|(_, inner)| Some((inner, rearranged(inner, &counters)?))) {
            Some((inner, packed)) => replaced(right, inner, packed),
            None if tiling.streams || (is_in_order && is_small) => right,
            None => {
                let packed = stage(&counters, right);
                if let (Some((store, _)), true) = (temporaries.last_mut(), is_contiguous(&[right], lane)) {
                    *store = in_bands(store);
                }
                read(packed, &counters)
            }
        };
    (tiling, temporaries)
}

/// A store over panels, the depth and lanes, which goes through all panels for each band of the depth.
fn in_bands(store: &Store) -> Store {
    let [outer @ .., panel, depth, lane] = &store.counters[..] else { return store.clone() };
    let Some(bands) = depth.size().div_exact(BAND.into()) else { return store.clone() };
    let [band, row] = [bands, BAND.into()].map(Expr::counter);
    let counters = [outer, &[band, *panel, row, *lane]].concat();
    Store { counters, ..store.map(|expr| expr.substitute(&[*depth], &[band * BAND + row])) }
}

/// Each constant whose neighbours lie far apart along the last counter gets a copy in the order of the loops.
pub fn with_constants_in_order(store: &Store) -> Store {
    let (Some(&inner), parts) = (store.counters.last(), expr::parts(&[store.value], |part| part.has.load))
    else {
        return store.clone();
    };
    let folds = parts.iter().filter_map(|&part| expr::Fold::of(part));
    let order = [
        &store.counters[..store.counters.len() - 1],
        &folds.flat_map(|fold| fold.counters).collect::<Vec<_>>(),
        &[inner],
    ]
    .concat();
    let in_order = |&read: &Expr| {
        let Head::Read(tensor) = read.head else { return None };
        let counters = Vec::from_iter(order.iter().copied().filter(|&counter| read.depends_on(counter)));
        let is_reused = counters.len() < order.len() && at_most(expr::steps(&counters), tensor.count());
        let is_far = read.depends_on(inner) && !is_contiguous(&[read], inner);
        (is_far && is_reused).then(|| Some((read, rearranged(read, &counters)?)))?
    };
    let mut replacements = HashMap::from_iter(parts.iter().filter_map(in_order));
    store.map(|expr| expr.replace_loads(&mut replacements))
}

fn replaced(expr: Expr, old: Expr, new: Expr) -> Expr {
    expr.replace_loads(&mut [(old, new)].into())
}

/// The same element from a new constant, which has one for each value of the counters, in their order.
fn rearranged(read: Expr, counters: &[Expr]) -> Option<Expr> {
    let (constant, how) = arrangement(read, counters)?;
    Some(read_constant(constant.arranged(how), read.ty, counters))
}

/// It has an element for each value of the counters.
pub fn read_constant(constant: Constant, element: Type, counters: &[Expr]) -> Expr {
    let tensor = Tensor::new(element, expr::sizes(counters), Source::Data(constant), Default::default());
    Expr::read(tensor, true.into(), linearize(counters, &tensor.shape))
}

/// `None` unless this reads a constant, at an offset that depends on nothing but these counters.
pub fn arrangement(read: Expr, counters: &[Expr]) -> Option<(Constant, Arrangement)> {
    let (Head::Read(tensor), &[mask, offset]) = (&read.head, &read.operands[..]) else { return None };
    let (Source::Data(constant), Some(true)) = (&tensor.source, mask.as_bool()) else { return None };
    let counters = Vec::from_iter(counters.iter().copied().filter(|counter| counter.is_counter()));
    let stride = |index: Expr, counter: Expr| index.stride(counter).and_then(Expr::as_int);
    // Few counters are not steady, and the offset is worked out for each of their values.
    let unsteady =
        Vec::from_iter(counters.iter().copied().filter(|&counter| stride(offset, counter).is_none()));
    let rest =
        counters.iter().fold(offset, |rest, &counter| rest - counter * stride(offset, counter).unwrap_or(0));
    let shape = expr::sizes(&unsteady);
    let at = |flat: i64| rest.substitute(&unsteady, &expr::delinearize(flat.into(), &shape)).as_int();
    let table = (0..expr::steps(&unsteady).as_int()?).map(at).collect::<Option<_>>()?;
    let axis = |&counter: &Expr| {
        let stride_in_table = stride(linearize(&unsteady, &shape), counter)?;
        Some(Axis {
            length: counter.size().as_int()?,
            stride: stride(offset, counter).unwrap_or(0),
            stride_in_table,
        })
    };
    let (width, axes) =
        (element_bytes(tensor.element)? as u64, counters.iter().map(axis).collect::<Option<_>>()?);
    let (how, count) = (Arrangement { width, axes, table, widens_with_sign: None }, tensor.count().as_int()?);
    // A read that is out of range is never reached. Windows would make a constant many times as large.
    let is_modest = expr::steps(&counters).as_int()? <= count.saturating_mul(4).max(SMALL);
    (is_modest && how.stays_below(count)).then(|| (constant.clone(), how))
}
