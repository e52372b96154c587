//! Kernels for GPUs: a thread for each element, a workgroup for each reduction, or a workgroup for each tile.

use super::{
    Geometry, Kernel, contraction::Contraction, estimate, id, in_workgroup, is_contiguous, loops::flatten,
    only_fold, sizes, store_atomically, store_element,
};
use crate::program::{
    code::Name,
    expr::{Expr, Fold, delinearize, product},
    graph::Store,
};

/// As many as every Vulkan device allows.
const THREADS: i64 = 128;

const WORKGROUP: &str = ", #gpu.address_space<workgroup>";

/// The threads of a contraction's workgroup by row and column, and how many of each a thread has.
const TILE_THREADS: [i64; 2] = [8, 16];
const EACH: i64 = 4;
const TILE_DEPTH: i64 = 16;

pub fn write(code: &mut Kernel, store: &Store, workgroup: Expr) -> Geometry {
    let thread = id(code, "thread_id x");
    let pays =
        |it: &Contraction<Expr>| [it.rows, it.columns].iter().all(|counter| estimate(counter.size()) >= 8);
    if let Some(contraction) = Contraction::of(store).map(Contraction::flattened).filter(pays) {
        return contract(code, &contraction, workgroup, thread);
    }
    let is_shared = |(_, fold): &(Expr, Fold)| {
        let along_memory = fold.counters.last().is_some_and(|&last| is_contiguous(&fold.terms, last));
        let are_few = estimate(product(&sizes(&store.counters))) <= 8 * THREADS;
        fold.any_order && estimate(fold.steps()) >= 64 && (along_memory || are_few)
    };
    match only_fold(store).filter(is_shared) {
        Some((whole, fold)) => reduce(code, store, (whole, &fold), workgroup, thread),
        None => map(code, store, workgroup, thread),
    }
}

/// Vulkan has wider atomics only as an option, and a complex number is two stores.
pub fn collides_in_parallel(store: &Store) -> bool {
    !store.value.ty.is_complex() && (!store.value.depends_on(store.old) || store.value.bits() <= 32)
}

fn map(code: &mut Kernel, store: &Store, workgroup: Expr, thread: Expr) -> Geometry {
    let reads_old = store.value.depends_on(store.old);
    let is_parallel = collides_in_parallel(store);
    let (in_threads, in_turn) = match is_parallel {
        true => ([&store.colliding[..], &store.counters].concat(), &[][..]),
        false => (store.counters.clone(), &store.colliding[..]),
    };
    let (flat, values) = flatten(&in_threads);
    let (store, count) = (store.map(|expr| expr.substitute(&in_threads, &values)), flat.size());
    in_workgroup(code, workgroup, count.div_ceil(THREADS), |code, workgroup| {
        let index = workgroup * THREADS + thread;
        let is_whole = count.div_exact(THREADS.into()).is_some();
        code.when(if is_whole { true.into() } else { index.compare("ult", count) }, |code| {
            code.set(&[flat], &[index]);
            match is_parallel && reads_old && !store.colliding.is_empty() {
                true => store_atomically(code, &store),
                false => code.nest(in_turn, &mut |code| store_element(code, &store)),
            }
        });
    });
    let kind = if store.value.has.fold { "reduce" } else { "map" };
    Geometry { kind, workgroups: count.div_ceil(THREADS), threads: THREADS }
}

/// Each thread folds every so many terms, and a tree in workgroup memory joins their results.
fn reduce(
    code: &mut Kernel,
    store: &Store,
    (whole, fold): (Expr, &Fold),
    workgroup: Expr,
    thread: Expr,
) -> Geometry {
    let threads = ((estimate(fold.steps()) as u64 / 4).next_power_of_two() as i64).clamp(32, THREADS);
    let (step, values) = flatten(&fold.counters);
    let fold = fold.with_counters(vec![step], &values);
    let types = Vec::from_iter(fold.firsts.iter().map(|first| first.ty));
    let partials = Vec::from_iter(types.iter().map(|&ty| code.array(threads, ty, WORKGROUP)));
    let load =
        |code: &mut Kernel, at: Expr| Vec::from_iter(partials.iter().map(|array| code.load(array, at)));
    let publish = |code: &mut Kernel, values: Vec<Expr>| {
        partials.iter().zip(values).for_each(|(array, value)| code.store(array, thread, value))
    };
    let shape = sizes(&store.counters);
    in_workgroup(code, workgroup, product(&shape), |code, workgroup| {
        code.set(&store.counters, &delinearize(workgroup, &shape));
        let firsts = code.values(&fold.firsts);
        let own =
            code.carrying([thread, step.size(), threads.into()], &firsts, &types, |code, index, carried| {
                code.set(&[step], &[index]);
                code.fold(&fold, &[], carried)
            });
        let own = own.into_iter().zip(&types).map(|(name, &ty)| code.local(name, ty)).collect();
        publish(code, own);
        for half in (0..threads.ilog2()).rev().map(|level| 1 << level) {
            code.line("gpu.barrier");
            code.when(thread.compare("ult", half), |code| {
                let joined = fold.step(&load(code, thread), &load(code, thread + half));
                publish(code, joined);
            });
        }
        code.when(thread.compare("eq", 0), |code| {
            let results = load(code, 0.into());
            let results = code.values(&results);
            code.bind_results(whole, results);
            store_element(code, store);
        });
    });
    Geometry { kind: "reduce", workgroups: product(&shape), threads }
}

/// Both operands go through workgroup memory, a few levels of the depth at a time. Each sum takes its terms in order.
fn contract(code: &mut Kernel, it: &Contraction<Expr>, workgroup: Expr, thread: Expr) -> Geometry {
    let (ty, tile) = (it.sum.ty, TILE_THREADS.map(|threads| threads * EACH));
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
        // Past an edge, the last row, column or level is repeated.
        let clamp = |counter: Expr, index: Expr| index.minimum(counter.size() - 1);

        let first = |&nths: &[i64; 2]| {
            let [row, column] = indices(nths);
            code.scoped(|code| {
                code.set(&[it.rows, it.columns], &[clamp(it.rows, row), clamp(it.columns, column)]);
                code.value(it.first)
            })
        };
        let (firsts, types) = (Vec::from_iter(elements.iter().map(first)), vec![ty; elements.len()]);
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
        for (&nths, total) in elements.iter().zip(totals) {
            let [row, column] = indices(nths);
            code.when(
                row.compare("slt", it.rows.size()) & column.compare("slt", it.columns.size()),
                |code| {
                    code.set(&[it.rows, it.columns], &[row, column]);
                    code.bind(it.sum, total);
                    store_element(code, &it.store);
                },
            );
        }
    });
    Geometry { kind: "contract", workgroups: product(&grid), threads: THREADS }
}
