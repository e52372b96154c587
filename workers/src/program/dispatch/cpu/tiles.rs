//! Contractions. A *tile* of sums stays in registers through the whole depth: each step loads one row of the right
//! operand's *panel* as vectors, and an element of the left operand for each of the tile's rows. The left operand is
//! read where it lies, so a convolution copies no windows.
//!
//! A workgroup has one panel and a block of rows. Each sum takes its terms in the order of the depth's counters.

use super::{Registers, converted_read, is_constant, rows};
use crate::program::{
    code::{Array, can_be_in_lanes},
    dispatch::{
        Geometry, Kernel,
        contraction::Contraction,
        count, in_workgroup,
        loops::{self, flatten},
    },
    expr::{self, Expr, Fold, at_most, delinearize, product},
    graph::{Store, element_bytes},
};

/// A block of the left operand stays in the second cache while the panels pass. With fewer rows than the least, a panel
/// would come from memory too often, and with more than the most, threads would lack work.
const BLOCK_BYTES: i64 = 256 << 10;
const BLOCK_ROWS: [i64; 2] = [144, 288];

pub struct Tiling {
    pub it: Contraction,
    /// Of a tile.
    pub rows: i64,
    pub width: i64,
    /// The number of a panel, and a place in its row.
    pub panel: Expr,
    pub lane: Expr,
    /// The right operand, in terms of those two.
    pub right: Expr,
    registers: Registers,
}

/// Whether an operand has some elements more than once, as a convolution's input does.
fn has_windows(operand: Expr, own: &[Expr], it: &Contraction) -> bool {
    let steps = expr::steps(&[own, &it.depth].concat());
    it.depth.len() > 1
        && expr::tensors_read(&[operand]).first().is_some_and(|tensor| !at_most(steps, tensor.count()))
}

impl Tiling {
    /// `None` where rows of vectors do as well.
    pub fn new(it: Contraction, registers: Registers) -> Option<Tiling> {
        // The right operand is packed, which costs nothing for a constant and most for windows.
        let cost = |operand, own| {
            if is_constant(operand) { 0 } else { 1 + u8::from(has_windows(operand, own, &it)) }
        };
        let turns = cost(it.left, &it.rows) < cost(it.right, &it.columns)
            && count(&it.rows) >= 8
            && count(&it.depth) >= 16;
        let it = if turns { it.turned() } else { it };
        let [rows, columns, depth] = [&it.rows, &it.columns, &it.depth].map(|counters| count(counters));
        let pays = columns >= 4 && depth >= 2 && (rows >= 4 || is_constant(it.right));
        if !pays || it.store.value.depends_on(it.store.old) {
            return None;
        }

        let bytes = element_bytes(it.sum.ty)?;
        let (vector, vectors) = (registers.row_bytes / 2 / bytes, 2 * registers.rows);
        // A tile has six rows, or else the more columns.
        let across = if rows < 4 { 1 << (vectors / rows).min(8).ilog2() } else { 1 << (vectors / 6).ilog2() };
        let padded = |size: i64, unit: i64| (size + unit - 1) / unit * unit;
        let mut width = (vector * across).min((columns as u64).next_power_of_two() as i64).max(2);
        if width > vector && padded(columns, width / 2) * 9 < padded(columns, width) * 8 {
            width /= 2;
        }
        let most = (vectors / (width / vector).max(1)).min(8).min(rows);
        let rows =
            if padded(rows, (most - 1).max(1)) * 21 < padded(rows, most) * 20 { most - 1 } else { most };

        let (length, lane) = (expr::steps(&it.columns), Expr::counter(width.into()));
        let panel = Expr::counter(length.div_ceil(width));
        let mut tiling = Tiling { right: it.right, it, rows, width, panel, lane, registers };
        let column = tiling.first_column() + lane;
        let column = if at_most(width, length) { column } else { column.minimum(length - 1) };
        tiling.right = tiling.at_column(tiling.right, column);
        Some(tiling)
    }

    /// The last panel overlaps the one before.
    fn first_column(&self) -> Expr {
        let length = expr::steps(&self.it.columns);
        match length.div_exact(self.width.into()) {
            Some(_) => self.panel * self.width,
            None => (self.panel * self.width).minimum(length - self.width).maximum(0),
        }
    }

    fn at_column(&self, expr: Expr, column: Expr) -> Expr {
        expr.substitute(&self.it.columns, &delinearize(column, &expr::sizes(&self.it.columns)))
    }

    pub fn exprs(&self) -> Vec<Expr> {
        let Contraction { left, first, depth, store, .. } = &self.it;
        [&store.all_exprs()[..], &[*left, self.right, *first], depth].concat()
    }

    fn tiles_in_a_block(&self) -> i64 {
        let (rows, depth) = (count(&self.it.rows), count(&self.it.depth));
        let whole = converted_read(self.it.left).and_then(|(tensor, _)| tensor.count().as_int());
        let elements = whole.map_or(depth, |whole| depth.min(whole / rows)).max(1);
        let most = (BLOCK_BYTES / 4 / elements).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]) / self.rows;
        // Blocks are about equal, so that the last is not nearly empty.
        let tiles = (rows + self.rows - 1) / self.rows;
        let blocks = (tiles + most - 1) / most;
        (tiles + blocks - 1) / blocks
    }

    pub fn write(&self, code: &mut Kernel, id: Expr) -> Geometry {
        let (it, each) = (&self.it, self.tiles_in_a_block());
        let ((batch, batches), length) = (flatten(&it.batch), expr::steps(&it.rows));
        let tiles = length.div_ceil(self.rows);
        let grid = [batch.size(), tiles.div_ceil(each), self.panel.size()];
        let sums = code.array(self.rows * self.width, it.sum.ty, "");
        in_workgroup(code, id, product(&grid), |code, workgroup| {
            let place = delinearize(workgroup, &grid);
            code.set(&[batch, self.panel], &[place[0], place[2]]);
            code.set(&it.batch, &batches);
            code.stepping(
                [place[1] * each, (place[1] * each + each).minimum(tiles), 1.into()],
                |code, tile| {
                    let first_row = rows::block_start(code, tile, length, self.rows);
                    let is_uniform =
                        !it.rows.iter().chain(&it.columns).any(|&counter| it.first.depends_on(counter));
                    if !is_uniform {
                        self.each_sum(code, first_row, [it.first; 2], |code, at, [first, _], is_vector| {
                            match is_vector {
                                true => code.store_lanes(&sums, at, first),
                                false => code.store(&sums, at, first),
                            }
                        });
                    }
                    self.add(code, first_row, &sums, is_uniform);
                    self.each_sum(
                        code,
                        first_row,
                        [it.store.offset, it.store.value],
                        |code, at, [offset, value], lanes| {
                            let sum = match lanes {
                                true => code.load_lanes(&sums, at),
                                false => code.load(&sums, at),
                            };
                            let value = value.substitute(&[it.sum], &[sum]);
                            rows::store_part(code, &Store::plain(Vec::new(), offset, value), lanes);
                        },
                    );
                },
            );
        });
        Geometry { kind: "contract", workgroups: product(&grid), threads: 1 }
    }

    /// The values of the rows' counters. A row past the end repeats the last.
    fn row(&self, index: Expr) -> Vec<Expr> {
        let length = expr::steps(&self.it.rows);
        let index = if at_most(self.rows, length) { index } else { index.minimum(length - 1).maximum(0) };
        delinearize(index, &expr::sizes(&self.it.rows))
    }

    /// `write` gets the place of a sum in the tile, `exprs` for that sum, and whether lanes are open.
    fn each_sum(
        &self,
        code: &mut Kernel,
        first_row: Expr,
        exprs: [Expr; 2],
        write: impl Fn(&mut Kernel, Expr, [Expr; 2], bool),
    ) {
        let it = &self.it;
        let column = Expr::counter(expr::steps(&it.columns).minimum(self.width));
        let exprs = exprs.map(|expr| self.at_column(expr, self.first_column() + column));
        let fits = can_be_in_lanes(&exprs, column, &[it.sum]);
        let most = if exprs[1].has.math { 1 } else { 2 } * rows::register_lanes(&exprs[1..], self.registers);
        let width = if fits { rows::filled(column.size(), most.min(self.width)) } else { 1 };
        code.repeat(expr::steps(&it.rows).minimum(self.rows), |code, row| {
            code.set(&it.rows, &delinearize(first_row + row, &expr::sizes(&it.rows)));
            rows::along(code, column, [0.into(), column.size()], width, &|code, index, is_vector| {
                let exprs = exprs.map(|expr| expr.substitute(&[column], &[index]));
                write(code, row * self.width + index, exprs, is_vector);
            });
        });
    }

    /// Leaves the tile's totals in `sums`, which holds their firsts unless those are all the same.
    fn add(&self, code: &mut Kernel, first_row: Expr, sums: &Array, is_uniform: bool) {
        let (it, places) = (&self.it, Vec::from_iter((0..self.rows).map(|row| self.lane + row * self.width)));
        let accumulators = Vec::from_iter(places.iter().map(|_| Expr::local(it.sum.ty)));
        let next = |(row, &sum): (i64, &Expr)| {
            let own = Expr::counters(&expr::sizes(&it.rows));
            code.set(&own, &self.row(first_row + row));
            it.step(sum, it.left.substitute(&it.rows, &own), self.right)
        };
        let nexts = (0..).zip(&accumulators).map(next).collect();
        let fold = Fold {
            counters: it.depth.clone(),
            firsts: accumulators.clone(),
            accumulators,
            nexts,
            ..Default::default()
        };
        let fold = loops::join_in_fold(&fold);
        code.in_lanes(self.lane, |code| {
            let first = |&at: &Expr| if is_uniform { it.first } else { code.load_lanes(sums, at) };
            let firsts = Vec::from_iter(places.iter().map(first));
            let firsts = code.vectors(&firsts);
            for (&at, total) in places.iter().zip(code.fold_vectors(&fold, &fold.counters, firsts)) {
                let total = code.vector_local(total, it.sum.ty);
                code.store_lanes(sums, at, total);
            }
        });
    }
}
