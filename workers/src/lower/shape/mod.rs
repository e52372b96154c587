//! The `shape` dialect as numbers and tensors of them. Upstream's conversion leaves every op that has one of the
//! dialect's own types.
//!
//! ```mlir
//! !shape.size  =>  index        !shape.shape  =>  tensor<?xindex>        !shape.witness  =>  i1
//! %w = shape.cstr_eq %a, %b  =>  cf.assert (%a == %b)
//! ```
//!
//! Neither holds an error, so an op that would give one fails an assertion instead.

mod extents;

use super::{
    all_types,
    elements::{element, size},
};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    job::Request,
    report::Result,
};
use extents::Extents;

pub fn lower(module: &mut Module, _: &Request) -> Result<()> {
    let all = module.op().walk();
    // A terminator goes with its op.
    let own = all.iter().filter(|op| op.dialect() == "shape" && !op.name().ends_with("yield"));
    let has_errors = |ty: Type| ty == Type::parse("!shape.shape") || ty == Type::parse("!shape.size");
    let own = Vec::from_iter(own.map(|&op| (op, op.results().into_iter().map(Value::ty).any(has_errors))));
    let pair = Type::parse("!shape.value_shape");
    for &(op, _) in &own {
        if let Some(ty) =
            all_types(op).find(|&ty| ty == pair || (ty.is_scalable() && op.regions().is_empty()))
        {
            return Err(op.error(format!("{} cannot be lowered with a `{ty}`", op.described())));
        }
    }
    retype(&all);
    own.into_iter().try_for_each(|(op, gives_errors)| lower_op(op, gives_errors))
}

fn retype(ops: &[Op]) {
    let table = [("!shape.size", "index"), ("!shape.shape", "tensor<?xindex>"), ("!shape.witness", "i1")];
    let table = table.map(|(own, plain)| (Type::parse(own), Type::parse(plain)));
    let plain = |ty: Type| table.iter().find(|(own, _)| *own == ty).map_or(ty, |&(_, plain)| plain);
    for op in ops {
        let arguments = op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments);
        arguments.chain(op.results()).for_each(|value| value.set_type(plain(value.ty())));
        if op.is("func.func") {
            let [arguments, results] =
                <[_; 2]>::from(op.signature()).map(|types| Vec::from_iter(types.into_iter().map(plain)));
            op.set_attr("function_type", Attr::of_type(Type::function(&arguments, &results)));
        }
    }
}

/// Where the op's types hold no errors, what would be one is undefined, and is not looked for.
fn lower_op<'m>(op: Op<'m>, gives_errors: bool) -> Result<()> {
    let (at, operands, name) = (Builder::before(op), op.operands(), &op.name()["shape.".len()..]);
    let shapes = || Vec::from_iter(operands.iter().map(|&shape| Extents::of(at, shape)));
    let first = || Extents::of(at, operands[0]);
    let assert = |holds: Value<'m>| {
        let message = op.attr("msg").or(op.attr("error"));
        let message =
            message.unwrap_or_else(|| Attr::string(format!("`{}` has operands that do not fit", op.name())));
        at.op("cf.assert", &[holds], &[], &[("msg", message)]);
        holds
    };
    let require = |holds: &dyn Fn() -> Value<'m>| _ = gives_errors.then(|| assert(holds()));
    let is_on_shapes = operands.first().is_some_and(|first| first.ty().is_tensor());
    let results = match name {
        "const_size" => vec![at.index(op.int("value").unwrap_or(0))],
        "const_shape" => {
            let numbers = op.attr("shape").and_then(Attr::dense_bits).unwrap_or_default();
            vec![extents::list(
                at,
                &Vec::from_iter(numbers.into_iter().map(|number| at.index(number as i64))),
            )]
        }
        "from_extents" => vec![extents::list(at, &operands)],
        "index_to_size" | "size_to_index" | "from_extent_tensor" | "to_extent_tensor" | "any"
            if !operands.is_empty() =>
        {
            vec![operands[0]]
        }
        "value_as_shape" => vec![extents::make(at, size(at, operands[0], 0), |inside, axis| {
            inside.cast("arith.index_cast", element(inside, operands[0], &[axis]), Type::index())
        })],
        "shape_of" => vec![extents::of_value(at, operands[0])],
        "rank" => vec![first().rank],
        "get_extent" | "dim" => {
            let shape =
                if name == "dim" { Extents::of(at, extents::of_value(at, operands[0])) } else { first() };
            require(&|| at.compare("ult", operands[1], shape.rank));
            vec![shape.get(at, operands[1])]
        }
        "add" => vec![at.binary("arith.addi", operands[0], operands[1])],
        "mul" => vec![at.binary("arith.muli", operands[0], operands[1])],
        "div" => vec![at.binary("arith.floordivsi", operands[0], operands[1])],
        "max" | "min" if is_on_shapes => {
            let (left, right) = (first(), Extents::of(at, operands[1]));
            require(&|| at.compare("eq", left.rank, right.rank));
            vec![extents::make(at, left.rank, |inside, axis| {
                inside.binary(&format!("arith.{name}si"), left.get(inside, axis), right.get(inside, axis))
            })]
        }
        "max" | "min" => vec![at.binary(&format!("arith.{name}si"), operands[0], operands[1])],
        "meet" => {
            assert(if is_on_shapes {
                extents::are_equal(at, &shapes())
            } else {
                at.compare("eq", operands[0], operands[1])
            });
            vec![operands[0]]
        }
        "num_elements" => extents::fold(at, first().rank, vec![at.index(1)], |inside, axis, product| {
            vec![inside.binary("arith.muli", product[0], element(inside, operands[0], &[axis]))]
        }),
        "reduce" => extents::fold(at, first().rank, operands[1..].to_vec(), |inside, axis, totals| {
            let arguments = [vec![axis, element(inside, operands[0], &[axis])], totals].concat();
            inside.inline(op.blocks()[0], &arguments).operands()
        }),
        "concat" => {
            let joined = Type::tensor(&[None], Type::index());
            let parts = Vec::from_iter(operands.iter().map(|&part| at.cast("tensor.cast", part, joined)));
            vec![at.op("tensor.concat", &parts, &[joined], &[("dim", Attr::int(Type::int(64), 0))]).result()]
        }
        "split_at" => {
            let (shape, given) = (first(), operands[1]);
            let cut =
                at.select(at.compare_to("slt", given, 0), at.binary("arith.addi", given, shape.rank), given);
            require(&|| at.compare("ule", cut, shape.rank));
            let part = |start, count| {
                extents::make(at, count, |inside, axis| {
                    shape.get(inside, inside.binary("arith.addi", start, axis))
                })
            };
            vec![part(at.index(0), cut), part(cut, at.binary("arith.subi", shape.rank, cut))]
        }
        "broadcast" => {
            require(&|| extents::can_broadcast(at, &shapes()));
            vec![extents::broadcast(at, &shapes())]
        }
        "shape_eq" => vec![extents::are_equal(at, &shapes())],
        "is_broadcastable" => vec![extents::can_broadcast(at, &shapes())],
        "cstr_eq" => vec![assert(extents::are_equal(at, &shapes()))],
        "cstr_broadcastable" => vec![assert(extents::can_broadcast(at, &shapes()))],
        "cstr_require" => vec![assert(operands[0])],
        "const_witness" if op.int("passing") == Some(0) => vec![assert(at.int(Type::int(1), 0))],
        // Each witness was asserted where it was made.
        "const_witness" | "assuming_all" => vec![at.int(Type::int(1), 1)],
        "assuming" => at.inline(op.blocks()[0], &[]).operands(),
        _ => return Err(op.error(format!("{} cannot be lowered", op.described()))),
    };
    let cast = |(new, old): (Value<'m>, Value)| at.cast("tensor.cast", new, old.ty());
    op.replace(&Vec::from_iter(results.into_iter().zip(op.results()).map(cast)));
    Ok(())
}
