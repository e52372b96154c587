//! Kernels for GPUs: a thread for each element, a workgroup for each reduction, or a workgroup for each tile.

mod matrix;
mod tiles;

pub use matrix::Instruction;

use super::{
    Geometry, Kernel, contraction::Contraction, estimate, id, in_workgroup, is_contiguous, loops::flatten,
    only_fold, sizes, store_atomically, store_element,
};
use crate::inspect::remarks::{Kind, on_subject};
use crate::program::{
    expr::{Expr, Fold, delinearize, product, steps},
    graph::Store,
};

/// As many as every Vulkan device allows.
const THREADS: i64 = 128;

const WORKGROUP: &str = ", #gpu.address_space<workgroup>";

pub fn write(code: &mut Kernel, store: &Store, workgroup: Expr, matrix: Option<Instruction>) -> Geometry {
    let thread = id(code, "thread_id x");
    let pays =
        |it: &Contraction<Expr>| [it.rows, it.columns].iter().all(|counter| estimate(counter.size()) >= 8);
    let contraction = Contraction::of(store).map(Contraction::flattened);
    if contraction.as_ref().is_some_and(|it| !pays(it)) {
        on_subject(Kind::NotTiled, || "is not tiled: it has fewer than 8 rows or columns".into());
    }
    if let Some(contraction) = contraction.filter(pays) {
        return match matrix.filter(|_| matrix::fits(&contraction)) {
            Some(instruction) => matrix::write(code, &contraction, instruction, workgroup, thread),
            None => tiles::write(code, &contraction, workgroup, thread),
        };
    }
    let is_shared = |(_, fold): &(Expr, Fold)| {
        let along_memory = fold.counters.last().is_some_and(|&last| is_contiguous(&fold.terms, last));
        let are_few = estimate(steps(&store.counters)) <= 8 * THREADS;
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
