//! Loops and switches, in forms that upstream's conversions between `scf` and `cf` get right.

use super::vector::extract;
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    job::Request,
    report::Result,
};
use kiln_proto::Family;
use std::collections::HashSet;

/// One `scf.for` inside another, for each lower bound, upper bound and step. `body` gets the indices and
/// the carried values, and returns the next ones.
pub fn nest_loops<'m>(
    mut at: Builder<'m>,
    ranges: &[[Value<'m>; 3]],
    mut carried: Vec<Value<'m>>,
    body: impl FnOnce(Builder<'m>, &[Value<'m>], Vec<Value<'m>>) -> Vec<Value<'m>>,
) -> Vec<Value<'m>> {
    let types: Vec<Type> = carried.iter().map(|value| value.ty()).collect();
    let (mut indices, mut loops) = (Vec::new(), Vec::new());
    for range in ranges {
        let op = at.with_regions("scf.for", &[range, &carried[..]].concat(), &types, &[], 1);
        let (inside, arguments) = at.block(op.regions()[0], &[&[range[0].ty()], &types[..]].concat());
        indices.push(arguments[0]);
        loops.push((op, inside));
        (at, carried) = (inside, arguments[1..].to_vec());
    }
    loops.into_iter().rev().fold(body(at, &indices, carried), |yielded, (op, inside)| {
        inside.op("scf.yield", &yielded, &[], &[]);
        op.results()
    })
}

/// What `then` gives where this holds, and it runs only there.
pub fn only_if<'m>(
    at: Builder<'m>,
    holds: Value<'m>,
    otherwise: Value<'m>,
    then: impl FnOnce(Builder<'m>) -> Value<'m>,
) -> Value<'m> {
    let choice = at.with_regions("scf.if", &[holds], &[otherwise.ty()], &[], 2);
    let [taken, other] = [0, 1].map(|nth| at.block(choice.regions()[nth], &[]).0);
    taken.op("scf.yield", &[then(taken)], &[], &[]);
    other.op("scf.yield", &[otherwise], &[], &[]);
    choice.result()
}

/// One call runs on one thread.
///
/// ```mlir
/// scf.parallel (%i, %j) ... { scf.reduce(%x) { ... } }  =>  scf.for %i ... { scf.for %j ... iter_args ... }
/// ```
pub fn serialize_parallel_loops(module: &mut Module, _: &Request) -> Result<()> {
    for op in module.op().find("scf.parallel") {
        let mut groups = op.operand_groups();
        let ranges: Vec<_> =
            (0..groups[0].len()).map(|axis| [0, 1, 2].map(|part| groups[part][axis])).collect();
        op.replace(&nest_loops(Builder::before(op), &ranges, groups.remove(3), |inside, indices, totals| {
            let reduce = inside.inline(op.blocks()[0], indices);
            let steps = reduce.regions().into_iter().zip(totals).zip(reduce.operands());
            steps
                .map(|((step, total), value)| inside.inline(step.blocks()[0], &[total, value]).operand(0))
                .collect()
        }));
    }
    Ok(())
}

/// A step past the upper bound can wrap round and land below it again. So a loop that might do that asks
/// how far the bound is, before it steps.
///
/// ```mlir
/// scf.for %i = %low to %high step %step  =>  scf.while (%more = %low < %high, %i = %low) ...
///                                              scf.yield %high - %i >u %step, %i + %step
/// ```
pub fn guard_steps(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().find("scf.for").into_iter().filter(|&op| may_wrap(op, request.settings.index_bits))
    {
        let (at, operands) = (Builder::before(op), op.operands());
        let (low, high, step) = (operands[0], operands[1], operands[2]);
        let starts = at.compare(if op.attr("unsignedCmp").is_some() { "ult" } else { "slt" }, low, high);
        let initial = [&[starts, low], &operands[3..]].concat();
        let types: Vec<Type> = initial.iter().map(|value| value.ty()).collect();
        let repeat = at.with_regions("scf.while", &initial, &types[1..], &[], 2);
        let (test, carried) = at.block(repeat.regions()[0], &types);
        test.op("scf.condition", &carried, &[], &[]);

        repeat.regions()[1].take_blocks(op.regions()[0]);
        let body = repeat.regions()[1].blocks()[0];
        let (index, end) = (body.arguments()[0], body.last().expect("a block has a terminator"));
        let last = Builder::before(end);
        let more = last.compare("ugt", last.binary("arith.subi", high, index), step);
        last.op(
            "scf.yield",
            &[&[more, last.binary("arith.addi", index, step)], &end.operands()[..]].concat(),
            &[],
            &[],
        );
        end.erase();
        op.replace(&repeat.results()[1..]);
    }
    Ok(())
}

fn may_wrap(op: Op, index_bits: u32) -> bool {
    let highest = (1i128 << (op.operand(0).ty().bits(index_bits).unwrap_or(1).clamp(1, 64) - 1)) - 1;
    match (op.operand(1).constant(), op.operand(2).constant()) {
        (_, Some(1)) => false,
        (Some(high @ 0..), Some(step @ 1..)) => i128::from(high) - 1 + i128::from(step) > highest,
        _ => true,
    }
}

/// Upstream cuts what a switch looks at to 32 bits between `scf` and `cf`, and to 64 on the way to LLVM. So a
/// wider value gets a number of 32 bits first: itself if it is small, and else one that stands for its case,
/// or for none.
///
/// ```mlir
/// scf.index_switch %x case 1 ... case 4294967298  =>  %key = %x == 4294967298 ? 2^30 : %x <u 2^30 ? %x : 0
///                                                     scf.index_switch %key case 1 ... case 2^30
/// ```
pub fn narrow_switches(module: &mut Module, request: &Request) -> Result<()> {
    for op in module.op().walk() {
        if op.is("scf.index_switch") {
            let mut cases = op.ints("cases");
            if request.settings.index_bits == 64 {
                op.set_operand(0, renumber(op, &mut cases));
                op.set_attr("cases", Attr::ints(&cases));
            } else if let Some(case) = cases.iter().find(|&&case| i32::try_from(case).is_err()) {
                return Err(
                    op.error(format!("{} has the case {case}, and `index` has 32 bits here", op.described()))
                );
            }
        } else if let Some(cases) = op.attr("case_values")
            && op.operand(0).ty().bits(64)
                > Some(if request.target.family() == Family::Spirv { 32 } else { 64 })
        {
            number_cases(op, cases);
        }
    }
    Ok(())
}

/// The key of a switch, for `cases` as it leaves them.
fn renumber<'m>(switch: Op<'m>, cases: &mut [i64]) -> Value<'m> {
    let (at, value) = (Builder::before(switch), switch.operand(0));
    let taken: HashSet<i64> = cases.iter().copied().collect();
    let (none, own) = ((0..).find(|number| !taken.contains(number)).unwrap_or_default(), 0..1 << 30);
    let mut key = at.select(at.compare_to("ult", value, own.end), value, at.int(value.ty(), none));
    for (case, number) in cases.iter_mut().filter(|case| !own.contains(case)).zip(own.end..) {
        key = at.select(at.compare_to("eq", value, *case), at.int(value.ty(), number), key);
        *case = number;
    }
    key
}

/// Makes a `cf.switch` or `llvm.switch` look at the number of its case.
fn number_cases(switch: Op, cases: Attr) {
    let (at, value, count) =
        (Builder::before(switch), switch.operand(0), cases.ty().count().unwrap_or(0) as i64);
    let all = at.op("arith.constant", &[], &[cases.ty()], &[("value", cases)]).result();
    let key = (0..count).fold(at.int(Type::int(32), count), |otherwise, number| {
        let is_it = at.compare("eq", value, extract(at, all, &[number], value.ty()));
        at.select(is_it, at.int(Type::int(32), number), otherwise)
    });
    switch.set_operand(0, key);
    let numbers: Vec<i64> = (0..count).collect();
    switch.set_attr("case_values", Attr::parse(&format!("dense<{numbers:?}> : vector<{count}xi32>")));
}

/// SPIR-V's loops and conditions are made only of branches that meet again.
///
/// ```mlir
/// ub.unreachable  =>  func.return (ub.poison)
/// ```
pub fn return_from_unreachable(module: &mut Module, request: &Request) -> Result<()> {
    for op in
        module.op().find("ub.unreachable").into_iter().filter(|_| request.target.family() == Family::Spirv)
    {
        let (at, outer) = (Builder::before(op), op.parent().expect("it is in a module"));
        let (name, types) = match outer.name() {
            "func.func" => ("func.return", outer.signature().1),
            "scf.execute_region" => ("scf.yield", outer.results().into_iter().map(Value::ty).collect()),
            _ => continue,
        };
        at.op(name, &Vec::from_iter(types.into_iter().map(|ty| at.poison(ty))), &[], &[]);
        op.erase();
    }
    Ok(())
}
