//! The `affine` dialect as `arith`, `scf` and `memref`. Upstream's lowering overflows in `ceildiv`, and
//! lacks some reductions.
//!
//! ```mlir
//! affine.load %m[%i floordiv 3 + 1]  =>  memref.load %m[arith.addi (arith.floordivsi %i, 3), 1]
//! ```

use super::{control::nest_loops, memref::ATOMIC_KINDS, mixed};
use crate::{
    ir::mlir::{
        Attr, Builder, Module, Op, Type, Value,
        affine::{Expr, Exprs, Operator, Term},
    },
    job::Request,
    report::Result,
};
use std::collections::HashMap;

const CAST: &str = "builtin.unrealized_conversion_cast";

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    // Inner ops first, so that each moves only once.
    module.op().walk().into_iter().rev().filter(|op| op.dialect() == "affine").try_for_each(lower_op)
}

fn lower_op(op: Op) -> Result<()> {
    let (at, operands, name) = (Builder::before(op), op.operands(), &op.name()["affine.".len()..]);
    let types: Vec<Type> = op.results().into_iter().map(Value::ty).collect();
    let results = match name {
        "apply" => apply(op, "map", &operands)?,
        "min" | "max" => vec![extreme(op, name, &apply(op, "map", &operands)?)?],
        "load" | "store" | "vector_load" | "vector_store" | "prefetch" => {
            let (first, indices) = operands.split_at(1 + usize::from(name.ends_with("store")));
            let plain =
                if name.starts_with("vector") { name.replace('_', ".") } else { format!("memref.{name}") };
            let attrs: Vec<_> = op.attrs().into_iter().filter(|(name, _)| *name != "map").collect();
            at.op(&plain, &[first, &apply(op, "map", indices)?].concat(), &types, &attrs).results()
        }
        "for" => {
            let groups = op.operand_groups();
            let lower = extreme(op, "max", &apply(op, "lowerBoundMap", &groups[0])?)?;
            let upper = extreme(op, "min", &apply(op, "upperBoundMap", &groups[1])?)?;
            let range = [lower, upper, at.index(op.int("step").unwrap_or(1))];
            with_regions_of(op, "scf.for", &[&range, &groups[2][..]].concat(), &types)
        }
        "if" => {
            let (set, equalities) = op.attr("condition").and_then(Attr::as_set).expect("it is verified");
            let holds = evaluate(op, &set, &operands)?.into_iter().zip(equalities).fold(
                at.int(Type::int(1), 1),
                |all, (value, is_equality)| {
                    at.binary(
                        "arith.andi",
                        all,
                        at.compare_to(if is_equality { "eq" } else { "sge" }, value, 0),
                    )
                },
            );
            with_regions_of(op, "scf.if", &[holds], &types)
        }
        "parallel" => parallel(op, &types)?,
        "dma_start" => {
            let (from, rest) = place(op, "src_map", &operands)?;
            let (to, rest) = place(op, "dst_map", rest)?;
            let (tag, rest) = place(op, "tag_map", rest)?;
            at.op("memref.dma_start", &[&from, &to, &rest[..1], &tag, &rest[1..]].concat(), &[], &[])
                .results()
        }
        // The transfer will be done when it has started.
        "dma_wait" => Vec::new(),
        "delinearize_index" => {
            let basis = mixed(at, &op.ints("static_basis"), &operands[1..]);
            let (mut rest, mut indices) = (operands[0], Vec::new());
            for &size in basis.iter().rev().take(types.len() - 1) {
                indices.push(modulo(at, rest, size));
                rest = at.binary("arith.floordivsi", rest, size);
            }
            indices.into_iter().chain([rest]).rev().collect()
        }
        "linearize_index" => {
            let groups = op.operand_groups();
            let (indices, basis) = (&groups[0], mixed(at, &op.ints("static_basis"), &groups[1]));
            let inner = indices[1..].iter().zip(&basis[basis.len() + 1 - indices.len()..]);
            vec![inner.fold(indices[0], |outer, (&index, &size)| {
                at.binary("arith.addi", at.binary("arith.muli", outer, size), index)
            })]
        }
        // A terminator goes with its op, and any other op is refused later.
        _ => return Ok(()),
    };
    op.replace(&results);
    Ok(())
}

/// The results of the map in the op's attribute `name`.
fn apply<'m>(op: Op<'m>, name: &str, inputs: &[Value<'m>]) -> Result<Vec<Value<'m>>> {
    evaluate(op, &op.attr(name).and_then(Attr::as_map).expect("it is verified"), inputs)
}

/// The memref that is the first of `operands`, with the indices that the map `name` gives. Also the other operands.
fn place<'a, 'm>(
    op: Op<'m>,
    name: &str,
    operands: &'a [Value<'m>],
) -> Result<(Vec<Value<'m>>, &'a [Value<'m>])> {
    let (memref, map) = (operands[0], op.attr(name).and_then(Attr::as_map).expect("it is verified"));
    if map.list.len() != memref.ty().shape().len() {
        return Err(op.error(format!(
            "{} needs an index for each axis of `{}`",
            op.described(),
            memref.ty()
        )));
    }
    let (inputs, rest) = operands[1..].split_at(map.inputs);
    Ok(([vec![memref], evaluate(op, &map, inputs)?].concat(), rest))
}

fn evaluate<'m>(op: Op<'m>, exprs: &Exprs, inputs: &[Value<'m>]) -> Result<Vec<Value<'m>>> {
    let (dimensions, symbols) = inputs.split_at(exprs.dimensions);
    let mut evaluator = Evaluator { op, dimensions, symbols, done: HashMap::new() };
    exprs.list.iter().map(|&expr| evaluator.value(expr)).collect()
}

struct Evaluator<'a, 'm> {
    op: Op<'m>,
    dimensions: &'a [Value<'m>],
    symbols: &'a [Value<'m>],
    done: HashMap<Expr, Value<'m>>,
}

impl<'m> Evaluator<'_, 'm> {
    fn value(&mut self, expr: Expr) -> Result<Value<'m>> {
        if let Some(&value) = self.done.get(&expr) {
            return Ok(value);
        }
        let at = Builder::before(self.op);
        let value = match expr.term() {
            Term::Constant(number) => at.index(number),
            Term::Dimension(position) => self.dimensions[position],
            Term::Symbol(position) => self.symbols[position],
            Term::Binary(operator, left, right) => {
                let divides = !matches!(operator, Operator::Add | Operator::Mul);
                if let (Term::Constant(divisor @ ..=0), true) = (right.term(), divides) {
                    let why = format!(
                        "{} divides by {divisor}, and a divisor must be positive",
                        self.op.described()
                    );
                    return Err(self.op.error(why));
                }
                let (left, right) = (self.value(left)?, self.value(right)?);
                match operator {
                    Operator::Add => at.binary("arith.addi", left, right),
                    Operator::Mul => at.binary("arith.muli", left, right),
                    Operator::Mod => modulo(at, left, right),
                    Operator::FloorDiv => at.binary("arith.floordivsi", left, right),
                    Operator::CeilDiv => at.binary("arith.ceildivsi", left, right),
                }
            }
        };
        self.done.insert(expr, value);
        Ok(value)
    }
}

fn modulo<'m>(at: Builder<'m>, value: Value<'m>, divisor: Value<'m>) -> Value<'m> {
    let rest = at.binary("arith.remsi", value, divisor);
    at.select(at.compare_to("slt", rest, 0), at.binary("arith.addi", rest, divisor), rest)
}

/// The `min` or the `max` of `values`.
fn extreme<'m>(op: Op<'m>, which: &str, values: &[Value<'m>]) -> Result<Value<'m>> {
    let pick = |one, other| Builder::before(op).binary(&format!("arith.{which}si"), one, other);
    let why = || op.error(format!("{} takes the {which} of no values", op.described()));
    values.iter().copied().reduce(pick).ok_or_else(why)
}

/// The results of an `scf` op that takes over the regions of `op`.
fn with_regions_of<'m>(op: Op<'m>, name: &str, operands: &[Value<'m>], types: &[Type]) -> Vec<Value<'m>> {
    let new = Builder::before(op).with_regions(name, operands, types, &[], op.regions().len());
    for (region, old) in new.regions().into_iter().zip(op.regions()) {
        region.take_blocks(old);
        if let Some(end) = region.entry().and_then(|block| block.last()) {
            Builder::before(end).op("scf.yield", &end.operands(), &[], &[]);
            end.erase();
        }
    }
    new.results()
}

/// One call runs on one thread, so the iterations run in order.
fn parallel<'m>(op: Op<'m>, types: &[Type]) -> Result<Vec<Value<'m>>> {
    let (at, operands) = (Builder::before(op), op.operands());
    let (for_lower, for_upper) =
        operands.split_at(op.attr("lowerBoundsMap").and_then(Attr::as_map).map_or(0, |map| map.inputs));
    let bounds = |side: &str, inputs, which| -> Result<Vec<Value>> {
        let mut values = apply(op, &format!("{side}BoundsMap"), inputs)?;
        let groups = op.attr(&format!("{side}BoundsGroups")).and_then(Attr::dense_bits).unwrap_or_default();
        groups.into_iter().map(|size| extreme(op, which, values.drain(..size as usize).as_slice())).collect()
    };
    let sides = bounds("lower", for_lower, "max")?.into_iter().zip(bounds("upper", for_upper, "min")?);
    let ranges: Vec<_> =
        sides.zip(op.ints("steps")).map(|((lower, upper), step)| [lower, upper, at.index(step)]).collect();
    let kinds: Vec<&str> =
        op.ints("reductions").into_iter().map(|kind| ATOMIC_KINDS[kind as usize]).collect();
    // Upstream's verifier wants integers with a sign for minima and maxima, and `arith` takes none.
    let signless = |ty: &Type| if ty.bits(64).is_some() { ty.signless() } else { *ty };
    let initial =
        kinds.iter().zip(types).map(|(kind, ty)| neutral(op, kind, signless(ty))).collect::<Result<_>>()?;
    let totals = nest_loops(at, &ranges, initial, |inside, indices, totals| {
        let yielded = inside.inline(op.blocks()[0], indices).operands();
        let combine = |((&kind, total), value): ((&&str, Value<'m>), _)| {
            let value = inside.cast(CAST, value, total.ty());
            if kind == "assign" { value } else { inside.binary(&format!("arith.{kind}"), total, value) }
        };
        kinds.iter().zip(totals).zip(yielded).map(combine).collect()
    });
    Ok(totals.into_iter().zip(types).map(|(total, &ty)| at.cast(CAST, total, ty)).collect())
}

/// What a reduction gives for no values.
fn neutral<'m>(op: Op<'m>, kind: &str, ty: Type) -> Result<Value<'m>> {
    let at = Builder::before(op);
    let highest = || at.by("arith.shrui", at.int(ty, -1), 1);
    Ok(match kind {
        "assign" => at.poison(ty),
        _ if ty.element().bits(64).is_none()
            || (ty != ty.element() && !ty.is_vector())
            || kind.ends_with('f') != ty.element().float_bits().is_some() =>
        {
            return Err(op.error(format!("{} cannot reduce `{ty}` with `{kind}`", op.described())));
        }
        "addf" => at.float(ty, 0.0),
        "mulf" => at.float(ty, 1.0),
        "maximumf" | "minimumf" | "maxnumf" | "minnumf" => at.float(ty, super::float::neutral(kind, ty)),
        "muli" => at.int(ty, 1),
        "andi" | "minui" => at.int(ty, -1),
        "minsi" | "maxsi" if ty.element() == Type::int(1) => at.int(ty, (kind == "maxsi").into()),
        "minsi" => highest(),
        "maxsi" => at.by("arith.xori", highest(), -1),
        _ => at.int(ty, 0),
    })
}
