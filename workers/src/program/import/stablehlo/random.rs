//! `rng_bit_generator` with Philox 4x32-10, which is XLA's default on the CPU and on GPUs. JAX's own default, Threefry,
//! comes as ordinary arithmetic.

use super::attributes;
use crate::{
    ir::mlir::{Op, Type},
    program::{
        expr::{Expr, linearize, product},
        graph::Tensor,
        import::{Importer, build::choose},
    },
    report::Result,
};

const MULTIPLIERS: [i64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [i64; 2] = [0x9E37_79B9, 0xBB67_AE85];

impl<'m> Importer<'m> {
    /// The state is a key and a counter of 128 bits. With only two numbers, the key is also the counter's high half.
    pub(super) fn random_bits(&mut self, op: Op<'m>, state: Tensor) -> Result<Vec<Tensor>> {
        let (ty, long) = (op.results()[1].ty(), Type::int(64));
        let is_known = attributes::case(op, "rng_algorithm") != "THREE_FRY"
            && state.element == long
            && ty.element().float_bits().is_none();
        let (Some(length @ (2 | 3)), Some(shape), true) =
            (state.count().as_int(), ty.static_shape(), is_known)
        else {
            return Err(self.refusal(
                "can be lowered only for Philox, with a state of 2 or 3 `ui64`s and integer results",
            ));
        };
        let shape = Vec::from_iter(shape.into_iter().map(Expr::from));
        let [key, low, high] = [0, 1, 2 % length].map(|nth| state.at(&[nth.into()]));
        let counter = |step: Expr| {
            let moved = low.binary("arith.addi", step.cast("arith.index_cast", long));
            [moved, high.binary("arith.addi", moved.compare("ult", low).cast("arith.extui", long))]
        };
        let (element, each) =
            (ty.element().signless(), if ty.element().bits(64) == Some(64) { 2 } else { 4 });
        let bits = self.define(&shape, |at| {
            let (place, join) = (linearize(at, &shape), |pair: &[Expr]| {
                pair[0].cast("arith.extui", long)
                    | pair[1].cast("arith.extui", long).binary("arith.shli", Expr::int(long, 32))
            });
            let words = philox(counter(place / each).map(halves), halves(key));
            let numbers = if each == 2 { words.chunks(2).map(join).collect() } else { words.to_vec() };
            choose(place % each, &numbers).cast("arith.trunci", element)
        });
        let [low, high] = counter(product(&shape).div_ceil(each));
        Ok(vec![self.define(&state.shape, |at| choose(at[0], &[key, low, high])), bits])
    }
}

fn halves(long: Expr) -> [Expr; 2] {
    [long, long.binary("arith.shrui", long.like(32.0))].map(|half| half.cast("arith.trunci", Type::int(32)))
}

fn philox([[a, b], [c, d]]: [[Expr; 2]; 2], mut key: [Expr; 2]) -> [Expr; 4] {
    let (mut words, long) = ([a, b, c, d], Type::int(64));
    for _ in 0..10 {
        let [[low0, high0], [low1, high1]] = [0, 1].map(|nth| {
            halves(
                words[2 * nth]
                    .cast("arith.extui", long)
                    .binary("arith.muli", Expr::int(long, MULTIPLIERS[nth])),
            )
        });
        let mix =
            |high: Expr, word: Expr, key: Expr| high.binary("arith.xori", word).binary("arith.xori", key);
        words = [mix(high1, words[1], key[0]), low1, mix(high0, words[3], key[1]), low0];
        key = [0, 1].map(|nth| key[nth].binary("arith.addi", Expr::int(a.ty, KEY_STEPS[nth])));
    }
    words
}
