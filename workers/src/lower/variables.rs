//! The globals of `ml_program` as those of `memref`. Upstream's bufferization lets a store change a tensor that was
//! loaded before it.
//!
//! ```mlir
//! ml_program.global mutable @g(dense<0> : tensor<4xi32>)  =>  memref.global @g : memref<4xi32> = dense<0>
//! %t = ml_program.global_load @g                          =>  %t = a copy of memref.get_global @g
//! ml_program.global_store @g = %t                         =>  materialize_in_destination %t in memref.get_global @g
//! ```

use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    report::Result,
};
use std::collections::{HashMap, HashSet};

/// Runs before a module is cut, since units know only `memref.global` for a variable.
pub fn lower(module: &Module) -> Result<()> {
    let all = module.op().walk();
    all.iter().filter(|&&op| is_nested(op)).for_each(|&access| bring_near(access, &all));
    let constants = all.iter().filter(|op| op.is("ml_program.global") && op.attr("is_mutable").is_none());
    let constants: HashMap<_, _> =
        constants.filter_map(|op| Some(((op.parent()?, op.symbol()?), op.attr("value")?))).collect();
    let constant =
        |load: Op| constants.get(&(scope(load)?, accessed(load).filter(|_| !is_nested(load))?)).copied();
    let used: HashSet<_> = all.iter().copied().filter_map(accessed).collect();
    for op in all.iter().copied() {
        match op.name().strip_prefix("ml_program.").unwrap_or_default() {
            "global" if !op.is_public() && op.symbol().is_some_and(|name| !used.contains(name)) => op.erase(),
            "global" => define(op)?,
            "global_load" | "global_load_const" => op.replace(&[load(op, constant(op))?]),
            "global_store" => store(op)?,
            "global_load_graph" | "global_store_graph" => {
                return Err(
                    op.error(format!("{} cannot be lowered, since a graph has no order", op.described()))
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn scope(access: Op<'_>) -> Option<Op<'_>> {
    access.ancestors().find(|outer| outer.name().ends_with(".module"))
}

/// The name of the global that a load or a store is for, without those of the modules around it.
fn accessed(op: Op) -> Option<&'static str> {
    Some(op.attr("global").filter(|_| op.dialect() == "ml_program")?.as_symbol()?.1)
}

fn is_nested(op: Op) -> bool {
    accessed(op).is_some_and(|name| op.attr("global") != Some(Attr::symbol(name)))
}

/// `memref.get_global` cannot say `@inner::@g`. So the global moves, if its name is its own and one module uses it.
fn bring_near<'m>(access: Op<'m>, all: &[Op<'m>]) {
    let Some((name, home)) = accessed(access).zip(scope(access)) else { return };
    let named = Vec::from_iter(all.iter().filter(|op| op.symbol() == Some(name)));
    let users = Vec::from_iter(all.iter().filter(|&&op| accessed(op) == Some(name)));
    if let ([global], Some(body)) = (&named[..], home.body())
        && users.iter().all(|&&user| scope(user) == Some(home))
    {
        Builder::at_end(body, global.location()).insert(**global);
        users.iter().for_each(|user| user.set_attr("global", Attr::symbol(name)));
    }
}

/// The memref that holds a value of this type.
fn holder(op: Op, ty: Type) -> Result<Type> {
    let is_plain =
        if ty.is_tensor() { ty.is_ranked() && ty.encoding().is_none() } else { ty.bits(64).is_some() };
    let shape = if ty.is_tensor() { ty.static_shape() } else { Some(Vec::new()) };
    let why = || {
        op.error(format!(
            "{} has a `{ty}`, and a global is a number or a tensor of a static size",
            op.described()
        ))
    };
    let sizes: String =
        shape.filter(|_| is_plain).ok_or_else(why)?.iter().map(|size| format!("{size}x")).collect();
    Ok(Type::parse(&format!("memref<{sizes}{}>", ty.element())))
}

fn define(op: Op) -> Result<()> {
    let ty = op.attr("type").and_then(Attr::as_type).expect("it is verified");
    let mut attrs = vec![("type", Attr::of_type(holder(op, ty)?))];
    attrs.extend(op.attrs().into_iter().filter(|(name, _)| ["sym_name", "sym_visibility"].contains(name)));
    attrs.extend(op.attr("is_mutable").is_none().then(|| ("constant", Attr::unit())));
    let initial = match op.attr("value") {
        None => Attr::unit(),
        Some(number) if number.bits().is_some() && number.ty() == ty => number.splat(Type::tensor(&[], ty)),
        Some(elements) if elements.is_elements() && elements.ty() == ty => elements,
        Some(_) => {
            return Err(op.error(format!("{} needs its value in the module, as a `{ty}`", op.described())));
        }
    };
    attrs.push(("initial_value", initial));
    // Each load of a constant has its value.
    if op.is_public() || op.attr("is_mutable").is_some() {
        Builder::before(op).op("memref.global", &[], &[], &attrs);
    }
    op.erase();
    Ok(())
}

fn buffer(op: Op<'_>, ty: Type) -> Result<Value<'_>> {
    let name = op.attr("global").expect("it is verified");
    if is_nested(op) {
        let why = "cannot reach a global of another module that shares its name or its uses";
        return Err(op.error(format!("{} {why}", op.described())));
    }
    Ok(Builder::before(op).op("memref.get_global", &[], &[holder(op, ty)?], &[("name", name)]).result())
}

/// A constant stays one, which a program takes for a weight.
fn load(op: Op<'_>, constant: Option<Attr>) -> Result<Value<'_>> {
    let (at, ty) = (Builder::before(op), op.result().ty());
    if let Some(value) = constant {
        return Ok(at.op("arith.constant", &[], &[ty], &[("value", value)]).result());
    }
    let buffer = buffer(op, ty)?;
    if !ty.is_tensor() {
        return Ok(at.value("memref.load", &[buffer], ty));
    }
    let view = at.op("bufferization.to_tensor", &[buffer], &[ty], &[("restrict", Attr::unit())]).result();
    Ok(at.text(&[("view", view)], &format!("%0 = bufferization.alloc_tensor() copy(%view) : {ty}")).result())
}

fn store(op: Op) -> Result<()> {
    let (at, value) = (Builder::before(op), op.operand(0));
    let operands = [value, buffer(op, value.ty())?];
    match value.ty().is_tensor() {
        true => {
            at.op("bufferization.materialize_in_destination", &operands, &[], &[("writable", Attr::unit())])
        }
        false => at.op("memref.store", &operands, &[], &[]),
    };
    op.erase();
    Ok(())
}
