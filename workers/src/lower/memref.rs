//! The memref ops that upstream lowers to calls into its runtime, or not at all.

use super::mixed;
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type},
    job::Request,
    lower::kernel::layout,
    report::Result,
};
use kiln_proto::{DYNAMIC, Family};

/// `arith::AtomicRMWKind`, by value.
pub const ATOMIC_KINDS: [&str; 16] = [
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf", "minnumf",
    "minsi", "minui", "mulf", "muli", "ori", "xori",
];

/// `assign`, or the `arith` op that a `memref.atomic_rmw` applies, without its dialect.
pub fn atomic_kind(op: Op) -> &'static str {
    ATOMIC_KINDS[op.int("kind").unwrap_or(0) as usize]
}

/// Upstream allocates only memrefs of the plain layout, and accesses only strided ones.
///
/// ```mlir
/// memref.alloc() : memref<2xf32, strided<[4]>>  =>  a view of memref.alloc() : memref<5xf32>
/// ```
pub fn simplify_layouts(module: &mut Module, _: &Request) -> Result<()> {
    let is_allocation = |op: &Op| op.is("memref.alloc") || op.is("memref.alloca");
    let is_tiled = |op: &Op| op.types().any(|ty| ty.is_memref() && ty.layout().is_none());
    if module.op().walk().iter().any(is_tiled) {
        module.op().find("memref.dim").into_iter().try_for_each(keep_size)?;
        let signatures = Vec::from_iter(module.op().find("func.func").into_iter().map(Op::signature));
        module.run("normalize-memrefs")?;
        module.op().find("func.func").into_iter().zip(signatures).try_for_each(check_interface)?;
        if let Some(op) = module.op().walk().into_iter().find(is_tiled) {
            return Err(
                op.error(format!("{} has a layout that is neither strided nor tiled", op.described()))
            );
        }
    }
    for op in module.op().walk().into_iter().filter(is_allocation) {
        let (at, ty) = (Builder::before(op), op.result().ty());
        if let Some(extent) =
            layout::extent(ty).filter(|_| !ty.has_identity_layout() && op.operands().is_empty())
        {
            let flat = ty.with_shape(&[Some(extent as i64)]);
            op.replace(&[layout::static_view(at, at.op(op.name(), &[], &[flat], &op.attrs()).result(), ty)]);
        }
    }
    Ok(())
}

/// Normalising also flattens the strided memrefs of a signature, of which code outside the module knows nothing.
fn check_interface((function, (arguments, results)): (Op, (Vec<Type>, Vec<Type>))) -> Result<()> {
    let (is_defined, (new_arguments, new_results)) = (function.body().is_some(), function.signature());
    // A function ignores the static numbers of a descriptor that it is given, so only their count matters.
    let is_read_alike = |(old, new): &(Type, Type)| {
        is_defined
            && old.is_memref()
            && old.static_shape().is_some()
            && old.shape().len() == new.shape().len()
    };
    let arguments = arguments.into_iter().zip(new_arguments).filter(|pair| !is_read_alike(pair));
    let mut pairs = arguments.chain(results.into_iter().zip(new_results));
    match pairs.find(|(old, new)| old != new && old.layout().is_some()) {
        Some((old, _)) if function.is_public() || !is_defined => Err(function.error(format!(
            "{} cannot pass a `{old}` in a module that has tiled layouts",
            function.described()
        ))),
        _ => Ok(()),
    }
}

/// Once a memref is normalised, `memref.dim` would give the sizes of its tiles, or the span of its strides.
fn keep_size(dim: Op) -> Result<()> {
    let (at, memref) = (Builder::before(dim), dim.operand(0));
    let ty = memref.ty();
    if !ty.is_memref() || (ty.layout().is_some() && ty.static_shape().is_none()) {
        return Ok(());
    }
    let given = memref.definition().filter(|op| op.name().starts_with("memref.alloc")).map(Op::operands);
    let shape: Vec<i64> = memref.ty().shape().into_iter().map(|size| size.unwrap_or(DYNAMIC)).collect();
    let sizes = mixed(at, &shape, &given.unwrap_or_default());
    let pick = |rest, (axis, &size)| at.select(at.compare_to("eq", dim.operand(1), axis), size, rest);
    if sizes.len() < shape.len() {
        return Err(dim.error(format!("`memref.dim` cannot tell a dynamic size of `{}`", memref.ty())));
    }
    dim.replace(&[(0..).zip(&sizes).fold(at.index(0), pick)]);
    Ok(())
}

/// Only what has a static size can go on a stack.
///
/// ```mlir
/// memref.alloc(%c2 * %c2) : memref<?xf32>  =>  memref.cast (memref.alloc() : memref<4xf32>)
/// ```
pub fn fix_sizes(module: &mut Module, _: &Request) -> Result<()> {
    let is_dynamic = |op: &Op| {
        (op.is("memref.alloc") || op.is("memref.alloca"))
            && !op.operands().is_empty()
            && op.result().ty().has_identity_layout()
    };
    // The size of one may be that of another, which `memref.dim` asks for.
    while module.op().walk().iter().any(is_dynamic) {
        module.fold();
        let sizes = |op: Op| {
            op.operands()
                .iter()
                .map(|size| size.constant().filter(|&size| size >= 0))
                .collect::<Option<Vec<_>>>()
        };
        let fixed: Vec<_> = module
            .op()
            .walk()
            .into_iter()
            .filter(is_dynamic)
            .filter_map(|op| Some((op, sizes(op)?)))
            .collect();
        if fixed.is_empty() {
            break;
        }
        for (op, sizes) in fixed {
            let (at, ty, mut sizes) = (Builder::before(op), op.result().ty(), sizes.into_iter());
            let shape: Vec<_> = ty.shape().into_iter().map(|size| size.or_else(|| sizes.next())).collect();
            op.set_attr("operandSegmentSizes", Attr::segments(&[0, 0]));
            let new = at.op(op.name(), &[], &[ty.with_shape(&shape)], &op.attrs()).result();
            let frees = op.result().uses().into_iter().filter(|(user, _)| user.is("memref.dealloc"));
            frees.for_each(|(free, _)| free.set_operand(0, new));
            op.replace(&[at.value("memref.cast", &[new], ty)]);
        }
    }
    Ok(())
}

pub fn expand(module: &mut Module, request: &Request) -> Result<()> {
    let family = request.target.family();
    for op in module.op().walk() {
        match op.name() {
            // What is left on the CPU is a `memcpy`, or unranked and for a helper of kiln's own.
            "memref.copy" if op.types().all(Type::has_identity_layout) && family == Family::Cpu => {}
            "memref.copy" => copy(op),
            "memref.atomic_rmw" => atomic(op, family),
            _ => {}
        }
    }
    Ok(())
}

/// ```mlir
/// memref.copy %a, %b  =>  scf.for %i ... { memref.store (memref.load %a[%i]), %b[%i] }
/// ```
fn copy(op: Op) {
    let [from, to] = [0, 1].map(|index| op.operand(index));
    if !(from.ty().is_memref() && to.ty().is_memref()) {
        return;
    }
    let rank = from.ty().shape().len();
    let indices = (0..rank).map(|axis| format!("%i{axis}")).collect::<Vec<_>>().join(", ");
    let mut source = format!(
        "%value = memref.load %from[{indices}] : {}\nmemref.store %value, %to[{indices}] : {}",
        from.ty(),
        to.ty()
    );
    for axis in (0..rank).rev() {
        source = format!(
            "%axis{axis} = arith.constant {axis} : index
             %size{axis} = memref.dim %from, %axis{axis} : {}
             scf.for %i{axis} = %c0 to %size{axis} step %c1 {{\n{source}\n}}",
            from.ty()
        );
    }
    let at = Builder::before(op);
    at.text(&[("from", from), ("to", to), ("c0", at.index(0)), ("c1", at.index(1))], &source);
    op.erase();
}

/// ```mlir
/// memref.atomic_rmw mulf %x, %m[%i]  =>  memref.generic_atomic_rmw %m[%i] { arith.mulf %old, %x }
/// ```
fn atomic(op: Op, family: Family) {
    let kind = atomic_kind(op);
    let is_small = kind != "assign" && super::float::is_small(op.result().ty());
    if !is_small && (kind != "mulf" && kind != "muli" || family == Family::Spirv) {
        return;
    }
    let (operand, ty) = (op.operand(0), op.result().ty());
    let general =
        Builder::before(op).with_regions("memref.generic_atomic_rmw", &op.operands()[1..], &[ty], &[], 1);
    let body = general.regions()[0].add_block();
    let inside = Builder::at_end(body, op.location());
    let new = inside.binary(&format!("arith.{kind}"), body.add_argument(ty, op.location()), operand);
    inside.op("memref.atomic_yield", &[new], &[], &[]);
    op.replace(&general.results());
}

/// Upstream wants the new value to come from the body, out of which folding also moves constants.
///
/// ```mlir
/// memref.generic_atomic_rmw %m[%i] { memref.atomic_yield %x }  =>  memref.atomic_rmw assign %x, %m[%i]
/// ```
pub fn simplify_exchanges(module: &mut Module, _: &Request) -> Result<()> {
    let assign = ATOMIC_KINDS.iter().position(|&kind| kind == "assign").expect("it is a kind");
    for op in module.op().find("memref.generic_atomic_rmw") {
        let new = op.blocks()[0].last().expect("a block has a terminator").operand(0);
        if new.block() != op.body() {
            let (operands, kind) =
                ([vec![new], op.operands()].concat(), Attr::int(Type::int(64), assign as i64));
            op.replace(
                &Builder::before(op)
                    .op("memref.atomic_rmw", &operands, &[new.ty()], &[("kind", kind)])
                    .results(),
            );
        }
    }
    Ok(())
}
