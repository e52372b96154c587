//! A fold that may take its terms in any order, with its last counter in lanes. Each lane has a partial result, and a
//! tree joins those.

use super::{Registers, rows};
use crate::{
    ir::mlir::Type,
    program::{
        code::{Name, can_be_in_lanes, list},
        dispatch::{Kernel, estimate, is_contiguous, loops},
        expr::{Expr, Fold},
    },
};

/// `inner` is the counter that would else be in lanes.
pub fn pays(fold: &Fold, inner: Expr) -> bool {
    let fold = loops::join_in_fold(fold);
    let Some(&last) = fold.counters.last() else { return false };
    let is_better = is_contiguous(&fold.terms, last)
        || (!is_contiguous(&fold.terms, inner) && estimate(inner.size()) < 8);
    fold.any_order
        && estimate(last.size()) >= 16
        && is_better
        && can_be_in_lanes(
            &[&fold.terms[..], &fold.nexts].concat(),
            last,
            &[&fold.accumulators[..], &fold.items].concat(),
        )
}

pub fn write(code: &mut Kernel, fold: &Fold, registers: Registers) -> Vec<Name> {
    let fold = loops::join_in_fold(fold);
    let (&last, outer) = fold.counters.split_last().expect("`pays` has seen it");
    let one = rows::register_lanes(&fold.terms, registers);
    // A step waits for the one before, so there are several registers, unless a term has enough work of its own.
    let times =
        if fold.terms.iter().any(|term| term.has.math) || last.size().as_int().is_none() { 2 } else { 4 };
    let width = rows::filled(last.size(), one * times / fold.firsts.len().min(2) as i64).max(2);
    let (is_long, firsts) = (last.size().compare("sge", width), code.values(&fold.firsts));
    if is_long.as_bool() == Some(true) {
        return in_lanes(code, &fold, outer, last, width);
    }
    let (condition, types) = (code.value(is_long), Vec::from_iter(fold.firsts.iter().map(|first| first.ty)));
    let results = code.results(types.len(), format_args!("scf.if {condition} -> ({}) {{", list(&types)));
    code.region(&types, |code| in_lanes(code, &fold, outer, last, width));
    code.line("} else {");
    let short = Expr::counter(last.size().minimum(width - 1));
    let short = fold.with_counters([outer, &[short]].concat(), &[outer, &[short]].concat());
    code.region(&types, |code| code.fold(&short, &short.counters, firsts));
    code.line("}");
    results
}

fn in_lanes(code: &mut Kernel, fold: &Fold, outer: &[Expr], last: Expr, width: i64) -> Vec<Name> {
    let (length, lane) = (last.size(), Expr::counter(width.into()));
    let nth = Expr::counter(length / width);
    let whole = fold.with_counters([outer, &[nth]].concat(), &[outer, &[nth * width + lane]].concat());
    // The last vector overlaps the one before, and only its new lanes count.
    let mut rest = fold.with_counters(outer.into(), &[outer, &[length - width + lane]].concat());
    let is_new = lane.compare("sge", Expr::from(width) - length % width);
    rest.nexts =
        rest.nexts.iter().zip(&fold.accumulators).map(|(&next, &old)| is_new.select(next, old)).collect();
    let partials = code.in_lanes(lane, |code| {
        let firsts = code.vectors(&fold.firsts);
        let partials = code.scoped(|code| code.fold_vectors(&whole, &whole.counters, firsts));
        match is_new.as_bool() {
            Some(false) => partials,
            _ => code.scoped(|code| code.fold_vectors(&rest, outer, partials)),
        }
    });
    join(code, fold, partials, width)
}

fn join(code: &mut Kernel, fold: &Fold, partials: Vec<Name>, width: i64) -> Vec<Name> {
    let (typed, half) = (
        Vec::<(Name, Type)>::from_iter(partials.into_iter().zip(fold.firsts.iter().map(|it| it.ty))),
        width / 2,
    );
    if half == 1 {
        let [left, right] = [0, 1]
            .map(|lane| Vec::from_iter(typed.iter().map(|&(name, ty)| code.one_lane(name, (2, ty), lane))));
        return code.values(&fold.step(&left, &right));
    }
    let halves = code.in_lanes(Expr::counter(half.into()), |code| {
        let [left, right] = [0, half].map(|start| {
            let own = |&(name, ty): &(Name, Type)| {
                let some = code.some_lanes(name, (width, ty), start..start + half);
                code.vector_local(some, ty)
            };
            Vec::from_iter(typed.iter().map(own))
        });
        code.vectors(&fold.step(&left, &right))
    });
    join(code, fold, halves, half)
}
