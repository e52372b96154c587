//! Makes a kernel of the body of each `gpu.launch`.
//!
//! ```mlir
//! func.func @f(%m: memref<?xf32>) {           func.func @f_kernel(%m: memref<?xf32>) {
//!   %c = arith.constant 1.0 : f32               %c = arith.constant 1.0 : f32
//!   gpu.launch ... threads(%x, ...) {    =>     %x = gpu.thread_id x
//!     memref.store %c, %m[%x]                   memref.store %c, %m[%x]
//! ```

use super::{AXES, find::same_name, sizes::Hints};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    report::Result,
};
use std::collections::{HashMap, HashSet};

/// What the arguments of a launch's body stand for, three each. The last two come with a cluster size.
const IDS: [&str; 6] = ["block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim"];

/// The place of the cluster's size in x among a launch's groups of operands.
const CLUSTER_OPERAND: usize = 7;

/// What launches a body that has become a kernel. It has the operands of a `gpu.launch_func`, and the kernel's name as a
/// string, so that the host is no user of that symbol.
pub const LAUNCH: &str = "kiln.launch";

pub fn outline<'m>(module: &'m Module, host: Op<'m>) -> Result<Vec<(Op<'m>, Hints)>> {
    let mut kernels = Vec::new();
    for (index, launch) in host.find("gpu.launch").into_iter().enumerate() {
        let suffix = if index == 0 { String::new() } else { format!("_{index}") };
        let name = format!("{}_kernel{suffix}", host.symbol().unwrap_or_default());
        if let Some(first) = module.symbol(&name) {
            return Err(same_name(launch, first));
        }
        if let Some(inner) = launch.find("gpu.launch").get(1) {
            return Err(inner.error("a kernel cannot launch another"));
        }
        let function =
            Builder::at_end(module.body(), launch.location()).function(&name, Type::function(&[], &[]));
        let clustered = launch
            .attr("operandSegmentSizes")
            .and_then(Attr::as_ints)
            .is_some_and(|sizes| sizes[CLUSTER_OPERAND] > 0);
        let ids = if clustered { 18 } else { 12 };
        adopt_body(function, launch, ids, "gpu.terminator");

        let entry = function.blocks()[0];
        let start = Builder::at_start(entry, launch.location());
        for (index, argument) in
            entry.arguments().into_iter().enumerate().filter(|(_, argument)| !argument.uses().is_empty())
        {
            argument.replace(
                start.text(&[], &format!("%0 = gpu.{} {}", IDS[index / 3], AXES[index % 3])).result(),
            );
        }
        entry.erase_arguments(0..ids);
        let groups = [&launch.operand_groups()[1..], &[capture(function)]].concat();
        let sizes = Vec::from_iter([0].into_iter().chain(groups.iter().map(Vec::len)));
        let attrs = [("kernel", Attr::string(&name)), ("operandSegmentSizes", Attr::segments(&sizes))];
        Builder::before(launch).op(LAUNCH, &groups.concat(), &[], &attrs);
        kernels.push((function, Hints::default().or_launches(&[launch])));
    }
    Ok(kernels)
}

/// Moves the body of a `gpu.func` or `gpu.launch` into `function`. The block arguments after the
/// first `arguments` are workgroup and private memory, and become allocations.
pub fn adopt_body<'m>(function: Op<'m>, source: Op<'m>, arguments: usize, terminator: &str) {
    function.regions()[0].take_blocks(source.regions()[0]);
    let entry = function.blocks()[0];
    let start = Builder::at_start(entry, source.location());
    let shared = source.int("workgroup_attributions").unwrap_or(0) as usize;
    let all = entry.arguments();
    for (index, memory) in all[arguments..].iter().enumerate() {
        let allocation = start.op(
            if index < shared { "memref.alloc" } else { "memref.alloca" },
            &[],
            &[memory.ty()],
            &[("operandSegmentSizes", Attr::parse("array<i32: 0, 0>"))],
        );
        if index < shared {
            // The list that it is in makes it workgroup memory, whatever space its type names.
            allocation.set_attr(super::memory::SHARED, Attr::unit());
        }
        memory.replace(allocation.result());
    }
    entry.erase_arguments(arguments..all.len());
    for end in function.children().into_iter().filter(|op| op.is(terminator)) {
        Builder::before(end).op("func.return", &end.operands(), &[], &[]);
        end.erase();
    }
}

/// Copies the constants that `function` uses from outside into it, and makes the other values from
/// outside its arguments, in order of first use. Returns those.
fn capture(function: Op<'_>) -> Vec<Value<'_>> {
    let ops = function.walk();
    let inside: HashSet<Op> = ops.iter().copied().collect();
    let entry = function.blocks()[0];
    let start = Builder::at_start(entry, function.location());
    let (mut captured, mut passed) = (HashMap::<Value, Value>::new(), Vec::new());
    for &op in &ops {
        for (index, value) in op.operands().into_iter().enumerate() {
            if value.owner().is_some_and(|owner| inside.contains(&owner)) {
                continue;
            }
            let is_constant = |op: &Op| op.name().ends_with(".constant") || op.is("ub.poison");
            let own = captured.entry(value).or_insert_with(|| match value.definition().filter(is_constant) {
                Some(constant) => start.insert(constant.duplicate()).result(),
                None => {
                    passed.push(value);
                    entry.add_argument(value.ty(), function.location())
                }
            });
            op.set_operand(index, *own);
        }
    }
    update_type(function);
    passed
}

/// Gives a function without results the type that its entry block now has.
pub fn update_type(function: Op<'_>) {
    let inputs: Vec<Type> = function.blocks()[0].arguments().into_iter().map(Value::ty).collect();
    function.set_attr("function_type", Attr::of_type(Type::function(&inputs, &[])));
}
