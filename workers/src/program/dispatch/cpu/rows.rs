//! Stores that are no contractions. A workgroup has several *rows*, which are the innermost loop, or a piece of one.

use super::{Registers, sums};
use crate::inspect::remarks::{Kind, on_subject};
use crate::ir::mlir::Type;
use crate::program::{
    code::{MAX_SHUFFLED_STRIDE, can_be_in_lanes},
    dispatch::{Geometry, Kernel, estimate, in_workgroup, loops, only_fold, store_element},
    expr::{self, Expr, at_most, delinearize, product},
    graph::{Store, element_bytes},
};

/// About how many ops a workgroup does. Fewer would not pay for waking a thread.
const WORKGROUP_OPS: i64 = 1 << 16;

/// A piece of a row is a multiple of any vector's width.
const PIECE: u64 = 256;

pub fn write(code: &mut Kernel, store: &Store, id: Expr, registers: Registers) -> Geometry {
    let (inner, outer) =
        store.counters.split_last().map_or((0.into(), &[][..]), |(last, rest)| (*last, rest));
    let fold = only_fold(store);
    let repeats = fold.as_ref().map_or(expr::steps(&store.colliding), |(_, fold)| fold.steps());
    let cost = |part: &Expr| if part.name().starts_with("math.") { 8 } else { i64::from(part.has.load) };
    let ops: i64 = expr::parts(&store.exprs(), |_| true).iter().map(cost).sum();
    let elements = (WORKGROUP_OPS / estimate(repeats).saturating_mul(ops).max(1)).max(1);

    let sum = fold.filter(|(_, fold)| sums::pays(fold, inner));
    let width = if sum.is_some() { 1 } else { width(store, inner, registers) };
    explain(store, inner, width, sum.is_some());
    let piece = (elements as u64).next_multiple_of(if elements < 64 && store.colliding.is_empty() {
        width as u64
    } else {
        PIECE
    }) as i64;
    let (length, rows) = (inner.size(), expr::steps(outer));
    let rows_each = (Expr::from(piece) / length.maximum(1)).maximum(1);
    let grid = [rows.div_ceil(rows_each), length.div_ceil(piece)];
    in_workgroup(code, id, product(&grid), |code, workgroup| {
        let place = delinearize(workgroup, &grid);
        let (first_row, start) = (place[0] * rows_each, place[1] * piece);
        code.stepping([first_row, (first_row + rows_each).minimum(rows), 1.into()], |code, row| {
            let (flat, values) = loops::flatten(outer);
            code.set(&[flat], &[row]);
            code.set(outer, &values);
            let range = [start, (start + piece).minimum(length)];
            code.nest(&store.colliding, &mut |code| match &sum {
                Some((whole, fold)) => code.stepping([range[0], range[1], 1.into()], |code, index| {
                    code.set(&[inner], &[index]);
                    let results = sums::write(code, fold, registers);
                    code.bind_results(*whole, results);
                    store_element(code, store);
                }),
                None => along(code, inner, range, width, &|code, index, is_vector| {
                    store_part(code, &store.map(|expr| expr.substitute(&[inner], &[index])), is_vector)
                }),
            });
        });
    });
    let kind = if store.value.has.fold { "reduce" } else { "map" };
    Geometry { kind, workgroups: product(&grid), threads: 1 }
}

fn explain(store: &Store, inner: Expr, width: i64, sums_in_lanes: bool) {
    let (kind, what) = match width {
        _ if sums_in_lanes => (Kind::Vectorized, "is vectorized along its reduction"),
        2.. => return on_subject(Kind::Vectorized, || format!("is vectorized: {width} elements at a time")),
        _ if !store.colliding.is_empty() || store.value.depends_on(store.old) => {
            (Kind::NotVectorized, "is not vectorized: it updates elements in place, perhaps more than once")
        }
        _ if !inner.is_counter() => (Kind::NotVectorized, "is not vectorized: its rows have one element"),
        _ => (
            Kind::NotVectorized,
            "is not vectorized: one of its ops, types or accesses has no form in vectors",
        ),
    };
    on_subject(kind, || what.into());
}

/// Whether a store can be in vectors, of which the last may overlap the one before.
fn fits_lanes(store: &Store, counter: Expr) -> bool {
    let is_plain =
        store.colliding.is_empty() && !store.value.depends_on(store.old) && !store.mask.depends_on(counter);
    counter.is_counter() && is_plain && can_be_in_lanes(&[store.offset, store.value], counter, &[])
}

/// How many lanes one register has for the widest value that moves with the counter.
pub fn register_lanes(exprs: &[Expr], registers: Registers) -> i64 {
    let values = expr::parts(exprs, |part| part.has.load)
        .into_iter()
        .filter(|part| part.has.load && part.ty != Type::index());
    let bytes = values.filter_map(|part| element_bytes(part.ty)).max().unwrap_or(4);
    (registers.bytes / bytes).max(2)
}

/// The greatest power of two up to `most` that a counter of this size fills.
pub fn filled(size: Expr, most: i64) -> i64 {
    size.as_int().map_or(most, |size| most.min(1 << size.max(1).ilog2()))
}

fn width(store: &Store, inner: Expr, registers: Registers) -> i64 {
    if !fits_lanes(store, inner) {
        return 1;
    }
    // A fold's steps on floats wait for each other, so it runs in several registers.
    let (one, is_fold) = (
        register_lanes(&[store.value], registers),
        only_fold(store).is_some_and(|(_, fold)| fold.firsts[0].is_float()) && !store.value.has.math,
    );
    let is_strided = |part: &Expr| {
        let stride = || part.operands[1].stride(inner).and_then(Expr::as_int);
        matches!(part.head, expr::Head::Read(_))
            && !stride().is_some_and(|stride| (0..=MAX_SHUFFLED_STRIDE).contains(&stride))
    };
    let is_wide = is_fold && !expr::parts(&[store.value], |part| part.has.load).iter().any(is_strided);
    let Some(length) = inner.size().as_int() else { return one };
    let cost = |width: &i64| (length + width - 1) / width * (width + one);
    let widths = [4, 2, 1].map(|times| filled(inner.size(), one * if is_wide { times } else { 1 }));
    widths.into_iter().min_by_key(cost).unwrap_or(1)
}

/// Goes through a range of a counter's values, which starts at a multiple of `width`. `write` gets an expression for the
/// counter, and whether lanes are open. The last vector may overlap the one before.
pub fn along(
    code: &mut Kernel,
    counter: Expr,
    [start, end]: [Expr; 2],
    width: i64,
    write: &dyn Fn(&mut Kernel, Expr, bool),
) {
    let length = counter.size();
    let is_long = Expr::from(width > 1) & length.compare("sge", width);
    code.when(!is_long, |code| {
        code.stepping(
            [start, if width > 1 { end.minimum(width - 1) } else { end }, 1.into()],
            |code, index| {
                let own = Expr::counter(length);
                code.set(&[own], &[index]);
                write(code, own, false);
            },
        )
    });
    code.when(is_long, |code| {
        code.stepping([start / width, end.div_ceil(width), 1.into()], |code, nth| {
            let (first, lane) = (block_start(code, nth, length, width), Expr::counter(width.into()));
            code.in_lanes(lane, |code| write(code, first + lane, true));
        })
    });
}

/// Where the `nth` block of `width` starts. The last ends with `length`, unless that is shorter than one.
pub fn block_start(code: &mut Kernel, nth: Expr, length: Expr, width: i64) -> Expr {
    let (counter, value, scale) = match length.div_exact(width.into()) {
        Some(count) => (Expr::counter(count), nth, width),
        None => {
            let last = if at_most(width, length) { length - width } else { (length - width).maximum(0) };
            (Expr::counter(last + 1), (nth * width).minimum(last), 1)
        }
    };
    code.set(&[counter], &[value]);
    counter * scale
}

pub fn store_part(code: &mut Kernel, store: &Store, is_vector: bool) {
    if !is_vector {
        return store_element(code, store);
    }
    let output = code.memory.output.clone().expect("it is bound first");
    code.when(store.mask, |code| code.store_lanes(&output, store.offset, store.value));
}
