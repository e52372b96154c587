//! Chooses a store's counters so that its indices have no divisions, and its innermost loop is long.

use super::sizes;
use crate::program::{
    expr::{self, Expr, Fold, Head, delinearize, product},
    graph::Store,
};

fn divisions(exprs: &[Expr]) -> Vec<Expr> {
    let is_division = |part: &Expr| matches!(part.head, Head::Quotient | Head::Remainder);
    expr::parts(exprs, |_| true).into_iter().filter(is_division).collect()
}

/// Makes two of each counter that is divided by a factor of its size. All counters are new afterwards, in their order.
pub fn split(store: &Store) -> Store {
    let mut store = store.clone();
    store.counters.retain(|counter| counter.is_counter());
    store.colliding.retain(|counter| counter.is_counter());
    loop {
        let splittable = |division: Expr| {
            let [whole, divisor] = division.operands[..] else { return None };
            let position = store.counters.iter().position(|&counter| counter == whole)?;
            let times = whole.size().div_exact(divisor).filter(|times| times.as_int() != Some(1))?;
            divisor.is_uniform().then_some((position, times, divisor))
        };
        let Some((position, times, divisor)) = divisions(&store.exprs()).into_iter().find_map(splittable)
        else {
            break;
        };
        let [high, low] = [times, divisor].map(Expr::counter);
        store = store.map(|expr| expr.substitute(&[store.counters[position]], &[high * divisor + low]));
        store.counters.splice(position..=position, [high, low].into_iter().filter(|new| new.is_counter()));
    }
    let counters = Expr::counters(&sizes(&store.counters));
    Store { counters: counters.clone(), ..store.map(|expr| expr.substitute(&store.counters, &counters)) }
}

/// Makes one of the last two counters, for as long as that adds no division.
pub fn join_innermost(store: &Store) -> Store {
    let [outer @ .., _, _] = &store.counters[..] else { return store.clone() };
    let (pair, before) = (&store.counters[outer.len()..], divisions(&store.exprs()).len());
    let (both, values) = flatten(pair);
    let joined =
        Store { counters: [outer, &[both]].concat(), ..store.map(|expr| expr.substitute(pair, &values)) };
    if divisions(&joined.exprs()).len() > before { store.clone() } else { join_innermost(&joined) }
}

/// The same for a fold's counters.
pub fn join_in_fold(fold: &Fold) -> Fold {
    let [outer @ .., _, _] = &fold.counters[..] else { return fold.clone() };
    let (both, values) = flatten(&fold.counters[outer.len()..]);
    let joined = fold.with_counters([outer, &[both]].concat(), &[outer, &values].concat());
    let [before, after] = [fold, &joined].map(|it| divisions(&[&it.terms[..], &it.nexts].concat()).len());
    if after > before { fold.clone() } else { join_in_fold(&joined) }
}

/// One counter for all of these, and their values in its terms.
pub fn flatten(counters: &[Expr]) -> (Expr, Vec<Expr>) {
    let sizes = sizes(counters);
    let flat = Expr::counter(product(&sizes));
    (flat, delinearize(flat, &sizes))
}
