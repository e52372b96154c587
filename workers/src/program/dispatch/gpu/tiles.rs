//! Contractions of any type, with a workgroup for each tile of sums and a few of those for each thread.

use super::{THREADS, WORKGROUP};
use crate::inspect::remarks::{Kind, on_subject};
use crate::program::{
    code::Name,
    dispatch::{Geometry, Kernel, contraction::Contraction, in_workgroup, is_contiguous, store_element},
    expr::{Expr, delinearize, product},
};

/// The threads of a contraction's workgroup by row and column, and how many of each a thread has.
const TILE_THREADS: [i64; 2] = [8, 16];
const EACH: i64 = 4;
const TILE_DEPTH: i64 = 16;

/// Both operands go through workgroup memory, a few levels of the depth at a time. Each sum takes its terms in order.
pub fn write(code: &mut Kernel, it: &Contraction<Expr>, workgroup: Expr, thread: Expr) -> Geometry {
    let (ty, tile) = (it.sum.ty, TILE_THREADS.map(|threads| threads * EACH));
    on_subject(Kind::Tiled, || {
        let needs = "they need f16 or bf16 summed in f32, `--math fast` and a chip that has them";
        format!("is tiled: {} by {} for a workgroup, without matrix instructions: {needs}", tile[0], tile[1])
    });
    let grid = [it.batch.size(), it.rows.size().div_ceil(tile[0]), it.columns.size().div_ceil(tile[1])];
    // One more in each level, so that threads which copy along the depth write to different banks.
    let copies = tile.map(|length| code.array((length + 1) * TILE_DEPTH, ty, WORKGROUP));
    let sides = [(it.rows, it.left), (it.columns, it.right)];
    in_workgroup(code, workgroup, product(&grid), |code, workgroup| {
        let (place, own) = (delinearize(workgroup, &grid), Expr::counter(THREADS.into()));
        code.set(&[it.batch, own], &[place[0], thread]);
        let corner = [place[1] * tile[0], place[2] * tile[1]];
        // Neighbouring threads have neighbouring columns.
        let seat = delinearize(own, &TILE_THREADS.map(Expr::from));
        let within = |side: usize, nth: i64| seat[side] + nth * TILE_THREADS[side];
        let elements = Vec::from_iter((0..EACH * EACH).map(|nth| [nth / EACH, nth % EACH]));
        let indices = |nths: [i64; 2]| [0, 1].map(|side| corner[side] + within(side, nths[side]));
        let sums = Vec::from_iter(elements.iter().copied().map(indices));
        let (firsts, types) = (firsts(code, it, &sums), vec![ty; sums.len()]);
        let depth = [0.into(), it.depth.size(), TILE_DEPTH.into()];
        let totals = code.carrying(depth, &firsts, &types, |code, start, carried| {
            for (side, (counter, operand)) in sides.into_iter().enumerate() {
                let along_depth = is_contiguous(&[operand], it.depth);
                code.stepping([own, (tile[side] * TILE_DEPTH).into(), THREADS.into()], |code, at| {
                    let (index, level) = match along_depth {
                        true => (at / TILE_DEPTH, at % TILE_DEPTH),
                        false => (at % tile[side], at / tile[side]),
                    };
                    code.set(
                        &[counter, it.depth],
                        &[clamp(counter, corner[side] + index), clamp(it.depth, start + level)],
                    );
                    code.store(&copies[side], level * (tile[side] + 1) + index, operand);
                });
            }
            code.line("gpu.barrier");
            let is_whole = it.depth.size().div_exact(TILE_DEPTH.into()).is_some();
            let levels =
                if is_whole { TILE_DEPTH.into() } else { (it.depth.size() - start).minimum(TILE_DEPTH) };
            let sums =
                code.carrying([0.into(), levels, 1.into()], &carried, &types, |code, level, carried| {
                    let [lefts, rights] = [0, 1].map(|side| {
                        let load =
                            |nth| code.load(&copies[side], level * (tile[side] + 1) + within(side, nth));
                        Vec::from_iter((0..EACH).map(load))
                    });
                    let step = |(&[row, column], sum): (&[i64; 2], Name)| {
                        let sum = code.local(sum, ty);
                        code.value(it.step(sum, lefts[row as usize], rights[column as usize]))
                    };
                    elements.iter().zip(carried).map(step).collect()
                });
            code.line("gpu.barrier");
            sums
        });
        store_totals(code, it, &sums, totals);
    });
    Geometry { kind: "contract", workgroups: product(&grid), threads: THREADS }
}

/// What the sums at these rows and columns start from.
pub fn firsts(code: &mut Kernel, it: &Contraction<Expr>, sums: &[[Expr; 2]]) -> Vec<Name> {
    let first = |&[row, column]: &[Expr; 2]| {
        code.scoped(|code| {
            code.set(&[it.rows, it.columns], &[clamp(it.rows, row), clamp(it.columns, column)]);
            code.value(it.first)
        })
    };
    sums.iter().map(first).collect()
}

pub fn store_totals(code: &mut Kernel, it: &Contraction<Expr>, sums: &[[Expr; 2]], totals: Vec<Name>) {
    for (&[row, column], total) in sums.iter().zip(totals) {
        code.when(row.compare("slt", it.rows.size()) & column.compare("slt", it.columns.size()), |code| {
            code.set(&[it.rows, it.columns], &[row, column]);
            code.bind(it.sum, total);
            store_element(code, &it.store);
        });
    }
}

/// Past an edge, the last row, column or level is repeated.
pub fn clamp(counter: Expr, index: Expr) -> Expr {
    index.minimum(counter.size() - 1)
}
