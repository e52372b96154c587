//! Contractions. A *tile* of sums stays in registers through the whole depth: each step loads one row of the right
//! operand's *panel* as vectors, and an element of the left operand for each of the tile's rows. The left operand is
//! read where it lies, so a convolution copies no windows.
//!
//! A workgroup has one panel and a block of rows. With only one tile of rows, packing would cost more than the product.
//! Then the right operand is *streamed*: a workgroup has many panels, and takes a band of the depth at a time from each.
//! Either way, each sum takes its terms in the order of the depth's counters.

use super::{Registers, converted_read, is_constant, rows};
use crate::inspect::remarks::{Kind, on_subject};
use crate::program::{
    code::{Array, can_be_in_lanes},
    dispatch::{
        Geometry, Kernel,
        contraction::Contraction,
        count, in_workgroup, is_contiguous,
        loops::{self, flatten},
    },
    expr::{self, Expr, Fold, at_most, delinearize, product},
    graph::{Store, element_bytes},
};

/// A block of the left operand stays in the second cache while the panels pass. With fewer rows than the least, a panel
/// would come from memory too often, and with more than the most, threads would lack work.
const BLOCK_BYTES: i64 = 256 << 10;
const BLOCK_ROWS: [i64; 2] = [144, 288];

/// So many rows of a matrix are read side by side, and of each row so many bytes.
pub const BAND: i64 = 8;
const BAND_BYTES: i64 = 2 << 10;

pub struct Tiling {
    pub it: Contraction,
    /// Of a tile.
    height: i64,
    width: i64,
    pub streams: bool,
    /// The number of a panel, and a place in its row.
    pub panel: Expr,
    pub lane: Expr,
    /// The right operand, in terms of those two.
    pub right: Expr,
    registers: Registers,
}

/// Where a tile's sums are kept, and the first of its rows.
struct Tile<'a> {
    sums: &'a Array,
    start: Expr,
    first_row: Expr,
}

/// Whether an operand has some elements more than once, as a convolution's input does.
fn has_windows(operand: Expr, own: &[Expr], it: &Contraction) -> bool {
    let steps = expr::steps(&[own, &it.depth].concat());
    it.depth.len() > 1
        && expr::tensors_read(&[operand]).first().is_some_and(|tensor| !at_most(steps, tensor.count()))
}

/// With the operand on the right that is cheaper to pack: a constant costs nothing, and windows most.
pub fn oriented(it: Contraction) -> Contraction {
    let cost =
        |operand, own| if has_windows(operand, own, &it) { 2 } else { u8::from(!is_constant(operand)) };
    let pays = cost(it.left, &it.rows) < cost(it.right, &it.columns)
        && count(&it.rows) >= 8
        && count(&it.depth) >= 16;
    if pays { it.transposed() } else { it }
}

/// The height and the width of a tile, for so many rows and columns of elements of this size.
fn tile_size([rows, columns]: [i64; 2], bytes: i64, registers: Registers) -> [i64; 2] {
    let lanes = registers.bytes / bytes;
    // The share of the work that goes to sums which are computed twice.
    let waste = |size: i64, unit: i64| ((unit - size % unit) % unit) as f64 / size as f64;
    // A tile has six rows, or else the more columns.
    let across = (registers.for_sums / if rows < 4 { rows } else { 6 }).min(8);
    let mut width = (lanes << across.ilog2()).min((columns as u64).next_power_of_two() as i64).max(2);
    if width > lanes && waste(columns, width) > waste(columns, width / 2) + 0.125 {
        width /= 2;
    }
    let height = (registers.for_sums / (width / lanes).max(1)).min(8).min(rows);
    let is_wasteful = height > 1 && waste(rows, height) > waste(rows, height - 1) + 0.05;
    [height - i64::from(is_wasteful), width]
}

impl Tiling {
    /// `None` where rows of vectors do as well.
    pub fn new(it: Contraction, registers: Registers) -> Option<Tiling> {
        let it = oriented(it);
        let [rows, columns, depth] = [&it.rows, &it.columns, &it.depth].map(|counters| count(counters));
        if rows < 1 || columns < 4 || depth < 2 || it.store.value.depends_on(it.store.old) {
            return None;
        }
        let [height, width] = tile_size([rows, columns], element_bytes(it.sum.ty)?, registers);
        let is_in_order =
            converted_read(it.right).is_some() && is_contiguous(&[it.right], *it.columns.last()?);
        let streams = rows <= height && it.depth.len() == 1 && is_in_order && !is_constant(it.right);
        if rows < 4 && !streams && !is_constant(it.right) {
            return None;
        }

        let (length, lane) = (expr::steps(&it.columns), Expr::counter(width.into()));
        let panel = Expr::counter(length.div_ceil(width));
        let mut tiling = Tiling { right: it.right, it, height, width, streams, panel, lane, registers };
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
        let most =
            (BLOCK_BYTES / self.element_bytes() / elements).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]) / self.height;
        // Blocks are about equal, so that the last is not nearly empty.
        let tiles = (rows + self.height - 1) / self.height;
        let blocks = (tiles + most - 1) / most;
        (tiles + blocks - 1) / blocks
    }

    fn element_bytes(&self) -> i64 {
        element_bytes(self.it.sum.ty).expect("`new` has seen it")
    }

    pub fn write(&self, code: &mut Kernel, id: Expr) -> Geometry {
        let (it, each) = (&self.it, self.tiles_in_a_block());
        on_subject(Kind::Tiled, || {
            format!("is tiled and vectorized: {} rows of {} sums stay in registers", self.height, self.width)
        });
        let ((batch, batches), length) = (flatten(&it.batch), expr::steps(&it.rows));
        let (tiles, panels) = (length.div_ceil(self.height), self.panel.size());
        let group = if self.streams { (BAND_BYTES / self.element_bytes() / self.width).max(1) } else { 1 };
        let grid = [batch.size(), tiles.div_ceil(each), panels.div_ceil(group)];
        let sums = code.array(group * self.height * self.width, it.sum.ty, "");
        in_workgroup(code, id, product(&grid), |code, workgroup| {
            let place = delinearize(workgroup, &grid);
            code.set(&[batch], &place);
            code.set(&it.batch, &batches);
            code.stepping(
                [place[1] * each, (place[1] * each + each).minimum(tiles), 1.into()],
                |code, tile| {
                    let first_row = rows::block_start(code, tile, length, self.height);
                    let each_panel = |code: &mut Kernel, write: &dyn Fn(&mut Kernel, &Tile)| {
                        let count =
                            if group == 1 { 1.into() } else { (panels - place[2] * group).minimum(group) };
                        code.repeat(count, |code, nth| {
                            code.set(&[self.panel], &[place[2] * group + nth]);
                            write(
                                code,
                                &Tile { sums: &sums, start: nth * self.height * self.width, first_row },
                            );
                        })
                    };
                    let is_uniform = !self.streams
                        && !it.rows.iter().chain(&it.columns).any(|&counter| it.first.depends_on(counter));
                    if !is_uniform {
                        each_panel(code, &|code, tile| self.begin(code, tile));
                    }
                    if self.streams {
                        code.stepping([0.into(), it.depth[0].size(), BAND.into()], |code, level| {
                            let is_whole = it.depth[0].size().div_exact(BAND.into()).is_some();
                            let step = Expr::counter(if is_whole {
                                BAND.into()
                            } else {
                                (it.depth[0].size() - level).minimum(BAND)
                            });
                            each_panel(code, &|code, tile| {
                                self.add(code, tile, None, (&[step], &[level + step]))
                            });
                        });
                    } else {
                        let first = is_uniform.then_some(it.first);
                        each_panel(code, &|code, tile| self.add(code, tile, first, (&it.depth, &it.depth)));
                    }
                    each_panel(code, &|code, tile| self.finish(code, tile));
                },
            );
        });
        Geometry { kind: "contract", workgroups: product(&grid), threads: 1 }
    }

    fn begin(&self, code: &mut Kernel, tile: &Tile) {
        self.each_sum(code, tile, [self.it.first; 2], |code, at, [_, first], is_vector| match is_vector {
            true => code.store_lanes(tile.sums, at, first),
            false => code.store(tile.sums, at, first),
        });
    }

    fn finish(&self, code: &mut Kernel, tile: &Tile) {
        let Contraction { store, sum, .. } = &self.it;
        self.each_sum(code, tile, [store.offset, store.value], |code, at, [offset, value], is_vector| {
            let total = if is_vector { code.load_lanes(tile.sums, at) } else { code.load(tile.sums, at) };
            rows::store_part(
                code,
                &Store::plain(Vec::new(), offset, value.substitute(&[*sum], &[total])),
                is_vector,
            );
        });
    }

    /// The values of the rows' counters. A row past the end repeats the last.
    fn row(&self, index: Expr) -> Vec<Expr> {
        let length = expr::steps(&self.it.rows);
        let index = if at_most(self.height, length) { index } else { index.minimum(length - 1).maximum(0) };
        delinearize(index, &expr::sizes(&self.it.rows))
    }

    /// `write` gets the place of a sum in the tile, `exprs` for that sum, and whether lanes are open.
    fn each_sum(
        &self,
        code: &mut Kernel,
        tile: &Tile,
        exprs: [Expr; 2],
        write: impl Fn(&mut Kernel, Expr, [Expr; 2], bool),
    ) {
        let it = &self.it;
        let column = Expr::counter(expr::steps(&it.columns).minimum(self.width));
        let exprs = exprs.map(|expr| self.at_column(expr, self.first_column() + column));
        let fits = can_be_in_lanes(&exprs, column, &[it.sum]);
        let most = if exprs[1].has.math { 1 } else { 2 } * rows::register_lanes(&exprs[1..], self.registers);
        let width = if fits { rows::filled(column.size(), most.min(self.width)) } else { 1 };
        code.repeat(expr::steps(&it.rows).minimum(self.height), |code, row| {
            code.set(&it.rows, &delinearize(tile.first_row + row, &expr::sizes(&it.rows)));
            rows::along(code, column, [0.into(), column.size()], width, &|code, index, is_vector| {
                let exprs = exprs.map(|expr| expr.substitute(&[column], &[index]));
                write(code, tile.start + row * self.width + index, exprs, is_vector);
            });
        });
    }

    /// Adds the terms for some counters, in terms of which the depth's are `levels`. The sums start from `first`, or else
    /// from what the tile holds.
    fn add(
        &self,
        code: &mut Kernel,
        tile: &Tile,
        first: Option<Expr>,
        (counters, levels): (&[Expr], &[Expr]),
    ) {
        let (it, &Tile { sums, start, first_row }) = (&self.it, tile);
        let places = Vec::from_iter((0..self.height).map(|row| start + self.lane + row * self.width));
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
        let fold = loops::join_in_fold(&fold.with_counters(counters.into(), levels));
        code.in_lanes(self.lane, |code| {
            let first = |&at: &Expr| first.unwrap_or_else(|| code.load_lanes(sums, at));
            let firsts = Vec::from_iter(places.iter().map(first));
            let firsts = code.vectors(&firsts);
            for (&at, total) in places.iter().zip(code.fold_vectors(&fold, &fold.counters, firsts)) {
                let total = code.vector_local(total, it.sum.ty);
                code.store_lanes(sums, at, total);
            }
        });
    }
}
