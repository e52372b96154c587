//! Reductions of floats of 8 bits or fewer, most of which lack an infinity, a NaN or a zero to start from.
//!
//! ```mlir
//! vector.reduction <add>, %v, %first  =>  scf.for %lane { %total = arith.addf %total, %v[%lane], rounded }
//! ```

use super::{
    Format,
    arithmetic::{narrowed, widened},
    is_small,
};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::kernel::collective::combining_op,
};
use kiln_proto::DYNAMIC;

/// What leaves any float of `ty` as it is, in a reduction of this kind.
pub fn neutral(kind: &str, ty: Type) -> f64 {
    let small = Format::of(ty.element());
    let highest = small.filter(|format| !format.has_infinity()).map_or(f64::INFINITY, Format::largest);
    match kind {
        "add" => -0.0,
        "mul" => 1.0,
        "minnumf" | "maxnumf" if small.is_none_or(Format::has_nan) => f64::NAN,
        "minnumf" | "minimumf" => highest,
        _ => small.filter(|format| !format.is_signed()).map_or(-highest, Format::least_normal),
    }
}

/// Upstream starts the maximum of a `linalg.softmax` from a NaN and its sum from a zero, whatever the type.
///
/// ```mlir
/// linalg.softmax ins(%t : tensor<?xf4E2M1FN>)  =>  arith.extf, linalg.softmax in f32, arith.truncf
/// ```
pub fn widen_softmax(op: Op) {
    let at = Builder::before(op);
    let in_f32 = |tensor: Value<'_>| Type::tensor(&tensor.ty().shape(), Type::parse("f32"));
    let [result] = op.results()[..] else { return };
    if op.types().all(|ty| is_small(ty) && ty.is_ranked()) {
        let operands = [0, 1].map(|nth| at.value("arith.extf", &[op.operand(nth)], in_f32(op.operand(nth))));
        let wide = at.op(op.name(), &operands, &[in_f32(result)], &op.attrs()).result();
        op.replace(&[at.value("arith.truncf", &[wide], result.ty())]);
    }
}

/// Replaces a `vector.reduction` of the lanes that `mask` has, and returns its result.
pub fn reduce<'m>(op: Op<'m>, kind: &str, mask: Option<Value<'m>>) -> Value<'m> {
    let (at, single) = (Builder::before(op), Type::parse("f32"));
    let format = Format::of(op.result().ty()).expect("it is a small float");
    let (mut terms, neutral) = (widened(at, op.operand(0)), neutral(kind, format.ty));
    if let Some(mask) = mask {
        terms = at.select(mask, terms, at.float(terms.ty(), neutral));
    }
    let first = match (op.operands().get(1), mask) {
        (Some(&accumulator), _) => widened(at, accumulator),
        // A sum of no terms is +0.
        (None, Some(mask)) if kind == "add" => {
            let or = [("kind", Attr::parse("#vector.kind<or>"))];
            let any = at.op("vector.reduction", &[mask], &[Type::int(1)], &or).result();
            at.select(any, at.float(single, neutral), at.float(single, 0.0))
        }
        _ => at.float(single, neutral),
    };
    let total = match (kind, op.attr("kind")) {
        ("add" | "mul", _) | (_, None) => in_order(at, combining_op(kind, single), first, terms, format),
        (_, Some(kind)) => at.op(op.name(), &[terms, first], &[single], &[("kind", kind)]).result(),
    };
    let result = narrowed(at, total, format);
    op.replace(&[result]);
    result
}

/// Combines `f32`s by the op `name`, and rounds to `format` after each.
fn in_order<'m>(
    at: Builder<'m>,
    name: &str,
    first: Value<'m>,
    terms: Value<'m>,
    format: Format,
) -> Value<'m> {
    let (single, ty) = (first.ty(), terms.ty());
    let terms = if ty.shape().is_empty() {
        at.value("vector.broadcast", &[terms], Type::parse("vector<1xf32>"))
    } else {
        terms
    };
    let mut count = at.index(ty.count().unwrap_or(1) as i64);
    if ty.is_scalable() {
        count = at.binary("arith.muli", count, at.value("vector.vscale", &[], Type::index()));
    }
    let repeat = at.with_regions("scf.for", &[at.index(0), count, at.index(1), first], &[single], &[], 1);
    let (body, state) = at.block(repeat.regions()[0], &[Type::index(), single]);
    let (lane, total) = (state[0], state[1]);
    let term =
        body.op("vector.extract", &[terms, lane], &[single], &[("static_position", Attr::ints(&[DYNAMIC]))]);
    let next = body.binary(name, total, term.result());
    let mut rounded = widened(body, narrowed(body, next, format));
    if !format.is_signed() {
        // Until its first term, a sum is a zero that the type lacks.
        rounded = body.select(body.compare("oeq", next, total), next, rounded);
    }
    body.op("scf.yield", &[rounded], &[], &[]);
    repeat.result()
}
