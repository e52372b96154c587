//! Variables become globals. TOSA names them by strings, which nothing that follows symbols would see, so this comes
//! before a module is made flat or cut.
//!
//! ```mlir
//! tosa.variable @v : tensor<4xf32>      memref.global "private" @v : memref<4xf32> = dense<0.0>
//! tosa.variable_read @v             =>  linalg.generic { memref.load }
//! tosa.variable_write @v, %t            scf.for { tensor.extract %t, memref.store }
//! ```

use super::{
    number::{Element, Scope},
    retype::{retype, signless},
    tensor::{Tensor, values},
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type},
    report::Result,
};
use std::collections::HashMap;

pub fn lower(module: &Module) -> Result<()> {
    let ops =
        Vec::from_iter(module.op().walk().into_iter().filter(|op| op.name().starts_with("tosa.variable")));
    let mut declared = HashMap::new();
    for &op in ops.iter().filter(|op| op.is("tosa.variable")) {
        declared.insert((op.parent(), op.symbol()), declare(op)?);
        op.erase();
    }
    for &op in ops.iter().filter(|op| !op.is("tosa.variable")) {
        let name = op.attr("name").and_then(Attr::as_str);
        let ty = op.ancestors().find_map(|scope| declared.get(&(Some(scope), name)));
        let ty = ty.ok_or_else(|| op.error(format!("{} names no `tosa.variable`", op.described())))?;
        access(op, name.unwrap_or_default(), *ty);
    }
    Ok(())
}

fn memref_of(tensor: Type) -> Type {
    Type::parse(&tensor.to_string().replacen("tensor", "memref", 1))
}

/// Gives the type of the tensor that it holds.
fn declare(op: Op) -> Result<Type> {
    let name = op.symbol().unwrap_or_default();
    let refusal = |needs| op.error(format!("the `tosa.variable` `{name}` needs {needs}"));
    let sizes = op.attr("var_shape").and_then(Attr::dense_bits).unwrap_or_default();
    let shape = Vec::from_iter(sizes.into_iter().map(|size| i64::try_from(size).ok()));
    let element = op.attr("type").and_then(Attr::as_type).map(|ty| Element::of(ty).ty);
    let element = element.filter(|ty| ty.bits(64).is_some()).ok_or_else(|| refusal("to hold numbers"))?;
    let ty = Type::tensor(&shape, element);
    ty.count().ok_or_else(|| refusal("a static shape"))?;
    let zeros = || Attr::dense(ty, &vec![0; element.bits(64)?.div_ceil(8) as usize]);
    let initial = op.attr("initial_value").map_or_else(zeros, |given| signless(given.inline_resource()));
    let initial =
        initial.filter(|it| it.ty() == ty).ok_or_else(|| refusal("a dense initial value of its own type"))?;
    let attrs = [
        ("sym_name", Attr::string(name)),
        ("sym_visibility", Attr::string("private")),
        ("type", Attr::of_type(memref_of(ty))),
        ("initial_value", initial),
    ];
    Builder::before(op).op("memref.global", &[], &[], &attrs);
    Ok(ty)
}

fn access(op: Op, name: &str, ty: Type) {
    let (scope, element) = (Scope::new(Builder::before(op)), Element::of(ty));
    let buffer =
        scope.at.op("memref.get_global", &[], &[memref_of(ty)], &[("name", Attr::symbol(name))]).result();
    let sizes = Vec::from_iter(ty.shape().into_iter().flatten().map(|size| scope.index(size)));
    if op.is("tosa.variable_read") {
        let copy = scope.compute(&sizes, &[], element, |step| {
            let indices = (0..sizes.len()).map(|axis| step.index(axis).value);
            let operands = Vec::from_iter([buffer].into_iter().chain(indices));
            step.scope.number(step.scope.at.value("memref.load", &operands, element.ty), element)
        });
        return op.replace(&[retype(scope.at, copy.value, op.result().ty())]);
    }
    let tensor = Tensor { scope, value: retype(scope.at, op.operand(0), ty), element, sizes };
    scope.for_each(&tensor.sizes, &[], &|body, indices, _| {
        body.at.op(
            "memref.store",
            &[vec![tensor.at(indices).value, buffer], values(indices)].concat(),
            &[],
            &[],
        );
        Vec::new()
    });
    op.erase();
}
