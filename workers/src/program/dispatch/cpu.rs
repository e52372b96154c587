//! Kernels for the CPU. A workgroup is one thread with a good deal of work, and LLVM vectorises its innermost loop.

use super::{
    Geometry, Kernel, contraction::Contraction, estimate, in_workgroup, is_contiguous, loops, only_fold,
    sizes, store_element,
};
use crate::program::{
    code::{Array, Name},
    expr::{self, Expr, Head, delinearize, product},
    graph::{Store, element_bytes},
};

/// About how many ops a workgroup does. Fewer would not pay for waking a thread.
const WORKGROUP_OPS: i64 = 1 << 16;

/// A panel of this depth stays in the first cache.
const BLOCK_DEPTH: i64 = 256;

pub fn write(code: &mut Kernel, store: &Store, id: Expr, rows: i64, row_bytes: i64) -> Geometry {
    let pays = |it: &Contraction| {
        let [rows, columns, depth] = [it.row, it.column, it.depth].map(|counter| estimate(counter.size()));
        // A single row gains only from reading the other operand along its columns.
        columns >= 4
            && if rows >= 4 { depth >= 2 } else { depth >= 32 && !is_contiguous(&[it.right], it.depth) }
    };
    match Contraction::of(store).filter(pays) {
        Some(contraction) => Tiling::new(&contraction, rows, row_bytes).write(code, id),
        None => write_loops(code, &loops::join_innermost(store), id),
    }
}

/// A workgroup has several rows, which are the innermost loop, or a piece of one.
fn write_loops(code: &mut Kernel, store: &Store, id: Expr) -> Geometry {
    let (inner, outer) =
        store.counters.split_last().map_or((0.into(), &[][..]), |(last, rest)| (*last, rest));
    let repeats = only_fold(store).map_or(product(&sizes(&store.colliding)), |(_, fold)| fold.steps());
    let cost = |part: &Expr| if part.name().starts_with("math.") { 8 } else { i64::from(part.has.load) };
    let ops: i64 = expr::parts(&store.exprs(), |_| true).iter().map(cost).sum();
    let piece = (WORKGROUP_OPS / estimate(repeats).saturating_mul(ops).max(1)).max(1);
    let piece = if store.colliding.is_empty() && piece < 64 {
        piece
    } else {
        (piece as u64).next_multiple_of(64) as i64
    };
    let (length, rows) = (inner.size(), product(&sizes(outer)));
    let rows_each = (Expr::from(piece) / length.maximum(1)).maximum(1);
    let grid = [rows.div_ceil(rows_each), length.div_ceil(piece)];
    in_workgroup(code, id, product(&grid), |code, workgroup| {
        let place = delinearize(workgroup, &grid);
        let (first_row, start) = (place[0] * rows_each, place[1] * piece);
        code.stepping([first_row, (first_row + rows_each).minimum(rows), 1.into()], |code, row| {
            let (flat, values) = loops::flatten(outer);
            code.set(&[flat], &[row]);
            code.set(outer, &values);
            code.nest(&store.colliding, &mut |code| {
                code.stepping([start, (start + piece).minimum(length), 1.into()], |code, index| {
                    code.set(&[inner], &[index]);
                    store_element(code, store);
                })
            });
        });
    });
    let kind = if store.value.has.fold { "reduce" } else { "map" };
    Geometry { kind, workgroups: product(&grid), threads: 1 }
}

/// ```text
/// a workgroup has a block of sums on its stack. For each block of the depth:
///   copy the block's rows of `left`, unless they can be read where they are
///   for each panel of columns: copy that of `right`
///     for each few rows: hold that tile in registers, and step through the depth
/// store what follows from each sum
/// ```
/// Each sum takes its terms first to last, as plain loops do.
struct Tiling<'c> {
    it: &'c Contraction,
    /// Rows and columns.
    tile: [i64; 2],
    block: [i64; 2],
    copies_left: bool,
}

impl Tiling<'_> {
    fn new(it: &Contraction, rows: i64, row_bytes: i64) -> Tiling<'_> {
        let bytes = element_bytes(it.sum.ty).expect("it is a number");
        let [all_rows, all_columns] = [it.row, it.column].map(|counter| estimate(counter.size()));
        let tile =
            [rows.min(all_rows), (row_bytes / bytes).min((all_columns as u64).next_power_of_two() as i64)];
        let copies_left = !(matches!(it.left.head, Head::Read(_))
            && it.left.operands[0].as_bool() == Some(true)
            && (!it.depth.is_counter() || it.left.operands[1].stride(it.depth).is_some()));
        // Blocks are about equal, so that the last is not nearly empty.
        let even = |all: i64, unit: i64, most: i64| {
            let tiles = (all + unit - 1) / unit;
            let blocks = (tiles * unit + most - 1) / most;
            unit * ((tiles + blocks - 1) / blocks)
        };
        let most = if copies_left { [192 / bytes, 512 / bytes] } else { [1056 / bytes, tile[1]] };
        let block = [even(all_rows, tile[0], most[0]), even(all_columns, tile[1], most[1])];
        Tiling { it, tile, block, copies_left }
    }

    fn write(&self, code: &mut Kernel, id: Expr) -> Geometry {
        let (Tiling { it, tile, block, .. }, ty) = (self, self.it.sum.ty);
        let grid = [it.batch.size(), it.row.size().div_ceil(block[0]), it.column.size().div_ceil(block[1])];
        let sums = code.array(block[0] * block[1], ty, "");
        let panel = code.array(BLOCK_DEPTH * tile[1], ty, "");
        let lefts = self.copies_left.then(|| code.array(block[0] * BLOCK_DEPTH, ty, ""));
        in_workgroup(code, id, product(&grid), |code, workgroup| {
            let place = delinearize(workgroup, &grid);
            code.set(&[it.batch], &place);
            let corner = [place[1] * block[0], place[2] * block[1]];
            let extent =
                [part(it.row.size(), corner[0], block[0]), part(it.column.size(), corner[1], block[1])];
            let each_sum = |code: &mut Kernel, write: &dyn Fn(&mut Kernel, Expr)| {
                code.repeat(extent[0], |code, row| {
                    code.repeat(extent[1], |code, column| {
                        code.set(&[it.row, it.column], &[corner[0] + row, corner[1] + column]);
                        write(code, row * block[1] + column);
                    })
                })
            };
            // Tiles reach past the edges. What they find there is never stored, but should be quick to compute with.
            for (array, length) in [(&sums, block[0] * block[1]), (&panel, BLOCK_DEPTH * tile[1])] {
                if it.column.size().div_exact(tile[1].into()).is_none() || array.name == sums.name {
                    code.repeat(length, |code, at| code.store(array, at, Expr::zero(ty)));
                }
            }
            if it.first != Expr::zero(ty) {
                each_sum(code, &|code, at| code.store(&sums, at, it.first));
            }
            code.stepping([0.into(), it.depth.size(), BLOCK_DEPTH.into()], |code, start| {
                let levels = [start, part(it.depth.size(), start, BLOCK_DEPTH)];
                self.add_block(code, (&sums, &panel, lefts.as_ref()), corner, extent, levels);
            });
            each_sum(code, &|code, at| {
                let sum = code.load(&sums, at);
                store_element(code, &it.store.map(|expr| expr.substitute(&[it.sum], &[sum])));
            });
        });
        Geometry { kind: "contract", workgroups: product(&grid), threads: 1 }
    }

    fn add_block(
        &self,
        code: &mut Kernel,
        (sums, panel, lefts): (&Array, &Array, Option<&Array>),
        corner: [Expr; 2],
        extent: [Expr; 2],
        [start, levels]: [Expr; 2],
    ) {
        let Tiling { it, tile, block, .. } = self;
        if let Some(lefts) = lefts {
            code.repeat(extent[0], |code, row| {
                code.repeat(levels, |code, level| {
                    code.set(&[it.row, it.depth], &[corner[0] + row, start + level]);
                    code.store(lefts, row * BLOCK_DEPTH + level, it.left);
                })
            });
        }
        code.stepping([0.into(), extent[1], tile[1].into()], |code, first_column| {
            let is_whole = it.column.size().div_exact(tile[1].into()).is_some();
            let width = if is_whole { tile[1].into() } else { part(extent[1], first_column, tile[1]) };
            code.repeat(levels, |code, level| {
                code.repeat(width, |code, column| {
                    code.set(&[it.depth, it.column], &[start + level, corner[1] + first_column + column]);
                    code.store(panel, level * tile[1] + column, it.right);
                })
            });
            code.stepping([0.into(), extent[0], tile[0].into()], |code, first_row| {
                let left = |code: &mut Kernel, row: i64, level: Expr| {
                    // A row past the edge repeats the last.
                    let row = (first_row + row).minimum(extent[0] - 1);
                    let value = lefts.map(|lefts| code.load(lefts, row * BLOCK_DEPTH + level));
                    code.scoped(|code| {
                        code.set(&[it.row, it.depth], &[corner[0] + row, start + level]);
                        code.value(value.unwrap_or(it.left))
                    })
                };
                self.add_tile(code, (sums, first_row * block[1] + first_column), panel, levels, left);
            });
        });
    }

    fn add_tile(
        &self,
        code: &mut Kernel,
        (sums, corner): (&Array, Expr),
        panel: &Array,
        levels: Expr,
        left: impl Fn(&mut Kernel, i64, Expr) -> Name,
    ) {
        let ([rows, columns], ty) = (self.tile, self.it.sum.ty);
        let vector = format!("vector<{columns}x{ty}>");
        let place = |code: &mut Kernel, array: &Array, offset: Expr| {
            format!("{}[{}] : {}, {vector}", array.name, code.value(offset), array.ty)
        };
        let apply = |code: &mut Kernel, (name, attrs): &(&str, String), one: Name, other: Name| {
            code.result(format_args!(
                "\"{name}\"({one}, {other}) {{{attrs}}} : ({vector}, {vector}) -> {vector}"
            ))
        };
        let places = Vec::from_iter((0..rows).map(|row| place(code, sums, corner + row * self.block[1])));
        let firsts =
            Vec::from_iter(places.iter().map(|place| code.result(format_args!("vector.load {place}"))));
        let types = vec![&vector; firsts.len()];
        let totals = code.carrying([0.into(), levels, 1.into()], &firsts, &types, |code, level, carried| {
            let from_panel = place(code, panel, level * columns);
            let right = code.result(format_args!("vector.load {from_panel}"));
            let step = |(row, sum)| {
                let left = left(code, row, level);
                let spread = code.result(format_args!("vector.broadcast {left} : {ty} to {vector}"));
                let term = apply(code, &self.it.ops[0], spread, right);
                apply(code, &self.it.ops[1], sum, term)
            };
            (0..).zip(carried).map(step).collect()
        });
        for (total, place) in totals.into_iter().zip(places) {
            code.line(format_args!("vector.store {total}, {place}"));
        }
    }
}

/// How much of a block that starts at a multiple of its length lies within `all`.
fn part(all: Expr, start: Expr, length: i64) -> Expr {
    if all.div_exact(length.into()).is_some() { length.into() } else { (all - start).minimum(length) }
}
