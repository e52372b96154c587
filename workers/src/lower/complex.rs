//! The `complex` ops that upstream lowers badly, or not at all.

use super::vector::extract;
use crate::{
    ir::mlir::{Builder, Module, Op, Type},
    job::Request,
    report::Result,
};
use kiln_proto::Family;

pub fn expand(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().walk() {
        match op.name() {
            "complex.sin" | "complex.cos" => sine_or_cosine(op),
            "complex.bitcast" if request.target.family() != Family::Spirv => bitcast(op),
            _ => {}
        }
    }
    Ok(())
}

/// Upstream takes `sinh y` as `(e^y - e^-y) / 2`, which has no digits left for a small `y`, and overflows early.
///
/// ```mlir
/// complex.sin (x, y)  =>  (sin x * cosh y,  cos x * sinh y)
/// complex.cos (x, y)  =>  (cos x * cosh y, -sin x * sinh y)
/// ```
fn sine_or_cosine(op: Op) {
    let (at, ty) = (Builder::before(op), op.result().ty().element());
    let [x, y] = ["complex.re", "complex.im"].map(|part| at.value(part, &[op.operand(0)], ty));
    let [sin, cos] = ["math.sin", "math.cos"].map(|name| at.value(name, &[x], ty));
    let [sinh, cosh] = ["math.sinh", "math.cosh"].map(|name| at.value(name, &[y], ty));
    // On the imaginary axis one part is zero, even where the other overflows.
    let on_axis = at.compare("oeq", x, at.float(ty, 0.0));
    let times_sin = |factor| {
        let sign = at.binary("math.copysign", at.float(ty, 1.0), factor);
        at.binary("arith.mulf", sin, at.select(on_axis, sign, factor))
    };
    let parts = if op.is("complex.sin") {
        [times_sin(cosh), at.binary("arith.mulf", cos, sinh)]
    } else {
        [at.binary("arith.mulf", cos, cosh), at.value("arith.negf", &[times_sin(sinh)], ty)]
    };
    op.replace(&[at.value("complex.create", &parts, op.result().ty())]);
}

/// The real part comes first in memory, as lane 0 does.
///
/// ```mlir
/// complex.bitcast (x, y) to i64  =>  vector.bitcast [x, y] to vector<1xi64>
/// ```
fn bitcast(op: Op) {
    let (at, from, to) = (Builder::before(op), op.operand(0), op.result().ty());
    let lanes =
        |ty: Type| Type::parse(&format!("vector<{}x{}>", 1 + u8::from(ty.is_complex()), ty.element()));
    let parts = match from.ty().is_complex() {
        true => ["complex.re", "complex.im"].map(|part| at.value(part, &[from], from.ty().element())).into(),
        false => vec![from],
    };
    let bits =
        at.cast("vector.bitcast", at.value("vector.from_elements", &parts, lanes(from.ty())), lanes(to));
    let lane = |nth| extract(at, bits, &[nth], to.element());
    op.replace(&[if to.is_complex() {
        at.value("complex.create", &[lane(0), lane(1)], to)
    } else {
        lane(0)
    }]);
}
