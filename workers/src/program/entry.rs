//! The functions that can be called from outside.

use super::{SIGNATURE, graph::element_bytes, import::Form};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    report::{Failure, Result},
};
use kiln_proto::v1;

pub struct Entry<'m> {
    pub described: v1::Function,
    /// It calls the user's function, and returns each memref as a tensor.
    pub caller: Op<'m>,
}

/// The public ones, and the names of those among them that are left out for their types.
pub fn find<'m>(module: &'m Module, candidates: &[Op<'m>]) -> Result<(Vec<Entry<'m>>, Vec<String>)> {
    let public =
        candidates.iter().copied().filter(|op| op.is("func.func") && op.is_public() && op.body().is_some());
    let (callable, others): (Vec<Op>, Vec<Op>) = public.partition(|&function| unfit_type(function).is_none());
    if callable.is_empty() {
        let why = |&function: &Op| {
            let (name, ty) = (function.symbol().unwrap_or_default(), unfit_type(function)?);
            Some(function.error(format!("`{name}` takes or returns a `{ty}`, which a program cannot pass")))
        };
        let failure = others
            .iter()
            .find_map(why)
            .unwrap_or_else(|| Failure::input("the module has no function to call"));
        return Err(failure.note("a program's entry points are its public `func.func`s of numbers, and of ranked tensors and memrefs of them"));
    }
    let entry = |function: Op<'m>| Entry { described: describe(function), caller: caller(module, function) };
    Ok((
        callable.into_iter().map(entry).collect(),
        others.iter().filter_map(|op| op.symbol()).map(String::from).collect(),
    ))
}

fn unfit_type(function: Op) -> Option<Type> {
    let (arguments, results) = function.signature();
    let holds_numbers =
        |ty: Type| element_bytes(if ty.is_tensor() || ty.is_memref() { ty.element() } else { ty }).is_some();
    // The caller's array is in row-major order.
    let takes_rows = |ty: Type| {
        let ((offset, strides), rows) = (ty.layout()?, ty.with_shape(&ty.shape()).layout()?.1);
        Some(
            offset.unwrap_or(0) == 0
                && strides.iter().zip(rows).all(|(own, row)| own.is_none() || *own == row),
        )
    };
    let is_passable = |&ty: &Type| holds_numbers(ty) && Form::of(ty).is_some();
    let is_argument = |&ty: &Type| is_passable(&ty) && (!ty.is_memref() || takes_rows(ty) == Some(true));
    arguments.into_iter().find(|ty| !is_argument(ty)).or(results.into_iter().find(|ty| !is_passable(ty)))
}

fn describe(function: Op) -> v1::Function {
    let signed = function.attr(SIGNATURE).and_then(Attr::as_type).and_then(Type::signature);
    let is_same = |one: &[Type], other: &[Type]| {
        let plain = |ty: &Type| (ty.is_tensor(), ty.shape(), ty.element().signless());
        one.iter().map(plain).eq(other.iter().map(plain))
    };
    let own = function.signature();
    let (arguments, results) =
        signed.filter(|it| is_same(&it.0, &own.0) && is_same(&it.1, &own.1)).unwrap_or(own);
    let spelt = |types: Vec<Type>| {
        let plain = |ty: Type| if ty.is_memref() { ty.with_shape(&ty.shape()) } else { ty };
        types.into_iter().map(|ty| plain(ty).to_string()).collect()
    };
    let name = function.symbol().unwrap_or_default().into();
    v1::Function { name, arguments: spelt(arguments), results: spelt(results), ..Default::default() }
}

fn caller<'m>(module: &'m Module, function: Op<'m>) -> Op<'m> {
    let ((arguments, results), end) =
        (function.signature(), Builder::at_end(module.body(), function.location()));
    let caller = end.function("kiln.caller", Type::function(&arguments, &[]));
    let (at, given) = end.block(caller.regions()[0], &arguments);
    let call = at.op(
        "func.call",
        &given,
        &results,
        &[("callee", Attr::symbol(function.symbol().unwrap_or_default()))],
    );
    let as_tensor = |result: Value<'m>| match result.ty() {
        ty if ty.is_memref() => {
            let tensor = Type::tensor(&ty.shape(), ty.element());
            at.op("bufferization.to_tensor", &[result], &[tensor], &[("restrict", Attr::unit())]).result()
        }
        _ => result,
    };
    at.op("func.return", &Vec::from_iter(call.results().into_iter().map(as_tensor)), &[], &[]);
    caller
}
