//! Ops that combine lanes. Each element of the result starts as the accumulator's and takes its terms
//! first to last. Each product and each sum is rounded, so the result is the same on every chip.
//!
//! ```mlir
//! vector.contract (i, k), (k, j) -> (i, j)  =>  for each i, k:
//!                                                 %row[i] = %row[i] + broadcast(%a[i, k]) * %b[k]
//! ```

use super::{
    assemble, extract, has_scalable_rows, positions, refuse_scalable, row, row_positions, row_type, shape,
    transfer::dimensions, transpose,
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Scalar, Type, Value},
    job::Request,
    lower::{float, kernel::collective::combining_op},
    report::Result,
};
use kiln_proto::Family;

/// Marks an op whose multiply and add are one instruction where the chip has it, and else two.
const MAY_FUSE: &str = "kiln.may_fuse";

/// IREE's own back ends do this, so its dispatches count on it for their speed.
pub fn allow_fusing(dispatch: Op) {
    for name in ["vector.fma", "vector.contract", "vector.outerproduct"] {
        dispatch.find(name).into_iter().for_each(|op| op.set_attr(MAY_FUSE, Attr::unit()));
    }
}

/// `vector.fma` is to round once, but upstream leaves that to the chip and the optimiser, as Vulkan does.
///
/// ```mlir
/// vector.fma %a, %b, %c  =>  math.fma %a, %b, %c
/// ```
pub fn keep_fused(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().find("vector.fma") {
        if op.attr(MAY_FUSE).is_none() && request.target.family() != Family::Spirv {
            op.replace(&[Builder::before(op).value("math.fma", &op.operands(), op.result().ty())]);
        }
    }
    Ok(())
}

/// A value, and the loop that each of its axes belongs to.
type Operand<'m> = (Value<'m>, Vec<usize>);

/// Any of these ops, as a nest of loops.
struct Nest<'m> {
    op: Op<'m>,
    /// A term is their product.
    factors: Vec<Operand<'m>>,
    accumulator: Option<Value<'m>>,
    /// It has an axis for each loop.
    mask: Option<Operand<'m>>,
    /// The loops of the result's axes.
    kept: Vec<usize>,
    sizes: Vec<i64>,
}

pub fn lower<'m>(op: Op<'m>, mask: Option<Value<'m>>) -> Result<()> {
    let operands = op.operands();
    let (loops, kept): (Vec<Vec<usize>>, Vec<usize>) = match op.name() {
        "vector.reduction" => {
            complete(op, mask);
            return Ok(());
        }
        "vector.multi_reduction" => {
            let (all, reduced) = (0..shape(operands[0].ty()).len(), op.ints("reduction_dims"));
            (vec![all.clone().collect()], all.filter(|&axis| !reduced.contains(&(axis as i64))).collect())
        }
        "vector.outerproduct" if operands[1].ty().is_vector() => (vec![vec![0], vec![1]], vec![0, 1]),
        "vector.outerproduct" => (vec![vec![0], vec![]], vec![0]),
        _ => {
            let maps = op.attr("indexing_maps").and_then(Attr::as_array).unwrap_or_default();
            let loops = |index: usize| dimensions(maps[index]).into_iter().flatten().collect::<Vec<_>>();
            (vec![loops(0), loops(1)], loops(2))
        }
    };
    let mut sizes = vec![1; loops.iter().flatten().max().map_or(0, |last| last + 1)];
    let (accumulator, mut factors) = (operands.get(loops.len()).copied(), Vec::new());
    for (&value, loops) in operands.iter().zip(loops) {
        loops.iter().zip(shape(value.ty())).for_each(|(&axis, size)| sizes[axis] = size);
        let is_unrolled = if kept.is_empty() { loops.len() > 1 } else { loops.last() != kept.last() };
        if has_scalable_rows(value.ty()) || (value.ty().is_scalable() && is_unrolled) {
            return Err(refuse_scalable(op));
        }
        factors.push((promote(op, value)?, loops));
    }
    let mask = mask.map(|mask| (mask, (0..sizes.len()).collect()));
    let nest = Nest { op, factors, accumulator, mask, kept, sizes };
    op.replace(&[if nest.kept.is_empty() { nest.scalar() } else { nest.rows() }]);
    Ok(())
}

/// `value` with the result's element type.
fn promote<'m>(op: Op<'m>, value: Value<'m>) -> Result<Value<'m>> {
    let (from, to) = (value.ty().element(), op.result().ty().element());
    let name = match (from.scalar(), to.scalar()) {
        _ if from == to => return Ok(value),
        (Some(Scalar::Int(from)), Some(Scalar::Int(to))) if from < to => "arith.extsi",
        _ if from.float_bits().is_some() && from.float_bits() < to.float_bits() => "arith.extf",
        _ => return Err(op.error(format!("{} cannot promote `{from}` to `{to}`", op.described()))),
    };
    Ok(Builder::before(op).value(name, &[value], value.ty().with_element(to)))
}

fn kind(op: Op) -> String {
    op.attr("kind").map_or("add".into(), Attr::case)
}

fn product<'m>(at: Builder<'m>, factors: &[Value<'m>]) -> Value<'m> {
    let name = combining_op("mul", factors[0].ty().element());
    factors[1..].iter().fold(factors[0], |product, &factor| at.binary(name, product, factor))
}

impl<'m> Nest<'m> {
    /// All terms in one row, and its reduction.
    fn scalar(&self) -> Value<'m> {
        let (at, ty) = (Builder::before(self.op), self.op.result().ty());
        let all: Vec<usize> = (0..self.sizes.len()).collect();
        let flatten = |(value, loops): &Operand<'m>| {
            if all.len() == 1 {
                return *value;
            }
            let vector = |sizes: String| Type::parse(&format!("vector<{sizes}{}>", value.ty().element()));
            let order: Vec<usize> =
                all.iter().filter(|axis| !loops.contains(axis)).chain(loops).copied().collect();
            let spread = vector(order.iter().map(|&axis| format!("{}x", self.sizes[axis])).collect());
            let sorted = transpose(at, at.cast("vector.broadcast", *value, spread), &order, &all);
            at.cast("vector.shape_cast", sorted, vector(format!("{}x", self.sizes.iter().product::<i64>())))
        };
        let terms = product(at, &self.factors.iter().map(flatten).collect::<Vec<_>>());
        let mask = self.mask.as_ref().map(flatten);
        let kind = Attr::parse(&format!("#vector.kind<{}>", kind(self.op)));
        let operands = [&[terms], self.accumulator.as_slice()].concat();
        complete(at.op("vector.reduction", &operands, &[ty], &[("kind", kind)]), mask)
    }

    /// Each row of the result by itself, with a step for each term.
    fn rows(&self) -> Value<'m> {
        let (at, ty) = (Builder::before(self.op), self.op.result().ty());
        let (lanes, row_ty) = (self.kept[self.kept.len() - 1], row_type(ty));
        let lanes_last = |(value, loops): &Operand<'m>| {
            let mut order = loops.clone();
            order.sort_by_key(|&axis| axis == lanes);
            (transpose(at, *value, loops, &order), order)
        };
        let factors: Vec<Operand> = self.factors.iter().map(lanes_last).collect();
        let mask = self.mask.as_ref().map(lanes_last);
        let reduced: Vec<usize> = (0..self.sizes.len()).filter(|axis| !self.kept.contains(axis)).collect();
        let steps = positions(&reduced.iter().map(|&axis| self.sizes[axis]).collect::<Vec<_>>());
        let combine = combining_op(&kind(self.op), ty.element());
        let may_fuse = combine == "arith.addf" && self.op.attr(MAY_FUSE).is_some();
        let (mut point, mut rows) = (vec![0; self.sizes.len()], Vec::new());
        for position in row_positions(ty) {
            let mut total = self.accumulator.map(|accumulator| row(at, accumulator, &position));
            for step in &steps {
                for (&axis, &index) in self.kept.iter().zip(&position).chain(reduced.iter().zip(step)) {
                    point[axis] = index;
                }
                let pick = |(value, loops): &Operand<'m>| {
                    let position: Vec<i64> = loops.iter().map(|&axis| point[axis]).collect();
                    let one = match loops.last() {
                        Some(&last) if last == lanes => return row(at, *value, &position[..loops.len() - 1]),
                        Some(_) => extract(at, *value, &position, ty.element()),
                        None => *value,
                    };
                    at.value("vector.broadcast", &[one], row_ty)
                };
                let picked: Vec<Value> = factors.iter().map(pick).collect();
                let next = match total {
                    Some(total) if may_fuse => {
                        let operands = [picked[0], picked[1], total];
                        at.op("vector.fma", &operands, &[row_ty], &[(MAY_FUSE, Attr::unit())]).result()
                    }
                    Some(total) => at.binary(combine, total, product(at, &picked)),
                    None => product(at, &picked),
                };
                total = Some(
                    mask.as_ref().zip(total).map_or(next, |(mask, total)| at.select(pick(mask), next, total)),
                );
            }
            rows.extend(total.map(|total| (position, total)));
        }
        assemble(at, ty, rows)
    }
}

/// Gives a `vector.reduction` the neutral elements that upstream gets wrong: in the lanes that its mask
/// leaves out, and at the start of a sum of floats, which may be `-0.0`. Returns its result.
fn complete<'m>(op: Op<'m>, mask: Option<Value<'m>>) -> Value<'m> {
    let (at, ty, kind) = (Builder::before(op), op.result().ty(), kind(op));
    if float::is_small(ty) {
        return float::reduce(op, &kind, mask);
    }
    if let Some(mask) = mask {
        op.set_operand(0, at.select(mask, op.operand(0), neutral(at, &kind, op.operand(0).ty())));
        if kind.starts_with("min") || kind.starts_with("max") {
            // The flags may rule out the infinity or NaN that is now among the lanes.
            op.set_attr("fastmath", Attr::parse("#arith.fastmath<none>"));
        }
    }
    if kind != "add" || ty.float_bits().is_none() || op.operands().len() == 2 {
        return op.result();
    }
    let mut start = neutral(at, &kind, ty);
    if let Some(mask) = mask {
        let any =
            at.op("vector.reduction", &[mask], &[Type::int(1)], &[("kind", Attr::parse("#vector.kind<or>"))]);
        start = at.select(any.result(), start, at.float(ty, 0.0));
    }
    let sum = at.op(op.name(), &[op.operand(0), start], &[ty], &op.attrs()).result();
    op.replace(&[sum]);
    sum
}

fn neutral<'m>(at: Builder<'m>, kind: &str, ty: Type) -> Value<'m> {
    if ty.element().float_bits().is_some() {
        return at.float(ty, float::neutral(kind, ty));
    }
    // Computed, since the type may be `index` or wider than 64 bits.
    let ones = || at.by("arith.subi", at.int(ty, 0), 1);
    let highest =
        || if ty.element() == Type::int(1) { at.int(ty, 0) } else { at.by("arith.shrui", ones(), 1) };
    match kind {
        "mul" => at.int(ty, 1),
        "and" | "minui" => ones(),
        "minsi" => highest(),
        "maxsi" => at.binary("arith.xori", highest(), ones()),
        _ => at.int(ty, 0),
    }
}
