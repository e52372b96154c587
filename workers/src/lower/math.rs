//! Math ops as calls into the target's library, one element at a time.
//!
//! ```mlir
//! math.exp %v : vector<2xf16>  =>  for each element: arith.extf, call @__nv_expf, arith.truncf
//! ```

use super::{positions, vector::extract};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Scalar, Type, Value},
    job::Request,
    report::Result,
};
use kiln_proto::Family;
use std::collections::HashSet;

/// LLVM has no intrinsic for these, and upstream's formulas for the first two lose all precision near 0.
const NOT_IN_LLVM: [&str; 8] = ["expm1", "log1p", "erf", "erfc", "cbrt", "asinh", "acosh", "atanh"];

/// The ops with an intrinsic, which serves on the CPU: it vectorises, or becomes a call into libm.
const IN_LLVM: [&str; 25] = [
    "absf",
    "acos",
    "asin",
    "atan",
    "atan2",
    "ceil",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "floor",
    "log",
    "log10",
    "log2",
    "powf",
    "remf",
    "round",
    "roundeven",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
];

/// What a family's library calls the C function `name`, on `f64` or else on `f32`.
pub fn library_name(family: Family, name: &str, double: bool) -> String {
    match family {
        Family::Rocdl => format!("__ocml_{name}_f{}", if double { 64 } else { 32 }),
        _ => format!(
            "{}{name}{}",
            if family == Family::Nvvm { "__nv_" } else { "" },
            if double { "" } else { "f" }
        ),
    }
}

pub fn lower(module: &mut Module, request: &Request) -> Result<()> {
    let family = request.target.family();
    module.op().walk().into_iter().for_each(expand);
    let mut declared: HashSet<String> =
        module.body().ops().into_iter().filter_map(Op::symbol).map(String::from).collect();
    for op in module.op().walk() {
        let Some(name) = op.name().strip_prefix("math.").or(op.is("arith.remf").then_some("remf")) else {
            continue;
        };
        let is_call = match family {
            Family::Cpu => NOT_IN_LLVM.contains(&name),
            Family::Nvvm | Family::Rocdl => NOT_IN_LLVM.contains(&name) || IN_LLVM.contains(&name),
            Family::Spirv => false,
        };
        let ty = op.result().ty();
        let Some(scalar) = ty.element().scalar().filter(|_| is_call && !ty.is_scalable()) else { continue };
        let name = match name {
            "absf" => "fabs",
            "powf" => "pow",
            "remf" => "fmod",
            "roundeven" => "rint",
            same => same,
        };
        let callee = library_name(family, name, scalar == Scalar::F64);
        if op.ancestors().any(|function| function.symbol() == Some(&callee)) {
            let why = format!(
                "{} calls the library's `{callee}`, and would get the function that it is in",
                op.described()
            );
            return Err(op.error(why).note("give the function another name"));
        }
        let wide = Type::parse(if scalar == Scalar::F64 { "f64" } else { "f32" });
        if declared.insert(callee.clone()) {
            let signature = Type::function(&vec![wide; op.operands().len()], &[wide]);
            let declaration = Builder::at_start(module.body(), op.location()).function(&callee, signature);
            declaration.make_private();
            declaration.set_attr("llvm.readnone", Attr::unit());
        }
        call_for_each_element(op, &callee, wide);
    }
    Ok(())
}

fn call_for_each_element(op: Op, callee: &str, wide: Type) {
    let (at, narrow) = (Builder::before(op), op.result().ty().element());
    for_each_element(op, |elements| {
        let arguments: Vec<Value> =
            elements.iter().map(|&element| at.cast("arith.extf", element, wide)).collect();
        at.cast(
            "arith.truncf",
            at.op("func.call", &arguments, &[wide], &[("callee", Attr::symbol(callee))]).result(),
            narrow,
        )
    });
}

/// Replaces an op with what `each` makes of one element of each operand.
pub fn for_each_element<'m>(op: Op<'m>, each: impl Fn(&[Value<'m>]) -> Value<'m>) {
    let (at, ty) = (Builder::before(op), op.result().ty());
    let one = |position: Vec<i64>| {
        let element = |operand: Value<'m>| {
            if ty.is_vector() { extract(at, operand, &position, operand.ty().element()) } else { operand }
        };
        each(&op.operands().into_iter().map(element).collect::<Vec<_>>())
    };
    let elements: Vec<Value> =
        positions(&ty.static_shape().unwrap_or_default()).into_iter().map(one).collect();
    op.replace(&[if ty.is_vector() { at.value("vector.from_elements", &elements, ty) } else { elements[0] }]);
}

/// Upstream lowers the integer ops of `math` only for some shapes, and some not for `index`.
pub fn simplify_integers(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().walk() {
        if !["math.absi", "math.ipowi", "math.ctpop", "math.ctlz", "math.cttz"].contains(&op.name()) {
            continue;
        }
        let (at, ty) = (Builder::before(op), op.result().ty());
        let int =
            if ty.element() == Type::index() { Type::int(request.settings.index_bits) } else { ty.element() };
        let is_served = !ty.is_vector() || (ty.shape().len() == 1 && request.target.family() == Family::Cpu);
        if (int != ty.element() || !is_served) && !ty.is_scalable() {
            for_each_element(op, |elements| {
                let operands: Vec<Value> =
                    elements.iter().map(|&element| at.cast("arith.index_cast", element, int)).collect();
                at.cast("arith.index_cast", at.value(op.name(), &operands, int), ty.element())
            });
        }
    }
    Ok(())
}

/// Rewrites the ops that are only other ops put together.
fn expand(op: Op) {
    let Some(&x) = op.operands().first().filter(|_| op.dialect() == "math") else { return };
    let (at, ty) = (Builder::before(op), x.ty());
    let classify = |source: &str| {
        let (infinity, least_normal) = match ty.element().scalar()? {
            Scalar::F16 => ("0x7C00", "0x0400"),
            Scalar::BF16 => ("0x7F80", "0x0080"),
            Scalar::F32 => ("0x7F800000", "0x00800000"),
            _ => ("0x7FF0000000000000", "0x0010000000000000"),
        };
        let constant = |bits: &str| {
            format!(
                "arith.constant {} : {ty}",
                if ty.is_vector() { format!("dense<{bits}>") } else { bits.into() }
            )
        };
        let source = format!(
            "%infinity = {}\n%least = {}\n%size = math.absf %x : {ty}\n%finite = arith.cmpf olt, %size, %infinity : {ty}\n{source}",
            constant(infinity),
            constant(least_normal),
        );
        Some(at.text(&[("x", x)], &source).results())
    };
    let replacement = match op.name() {
        "math.sincos" => Some(["math.sin", "math.cos"].map(|name| at.value(name, &[x], ty)).into()),
        "math.clampf" => Some(vec![at.binary(
            "arith.maximumf",
            at.binary("arith.minimumf", x, op.operand(2)),
            op.operand(1),
        )]),
        // C's `pow(1, NaN)` is 1, but MLIR's own tests expect the NaN.
        "math.powf" => {
            let source = format!("%nan = arith.cmpf uno, %y, %y : {ty}");
            let (y, power) = (op.operand(1), at.insert(op.duplicate()).result());
            Some(vec![at.value("arith.select", &[at.text(&[("y", y)], &source).result(), y, power], ty)])
        }
        "math.isnan" => Some(at.text(&[("x", x)], &format!("%0 = arith.cmpf uno, %x, %x : {ty}")).results()),
        "math.isinf" => classify(&format!("%0 = arith.cmpf oeq, %size, %infinity : {ty}")),
        "math.isfinite" => classify(""),
        "math.isnormal" => classify(&format!(
            "%large = arith.cmpf oge, %size, %least : {ty}\n%0 = arith.andi %finite, %large : {}",
            op.result().ty()
        )),
        _ => None,
    };
    if let Some(values) = replacement {
        op.replace(&values);
    }
}
