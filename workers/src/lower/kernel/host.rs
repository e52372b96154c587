//! Separates device code from the host code around it.

use super::{Kernel, flatten::DEVICE};
use crate::{
    ir::mlir::{Module, Op},
    report::{Failure, Result},
};
use kiln_proto::Family;
use std::collections::{HashMap, HashSet};

/// Which top-level ops refer to which.
pub struct Calls<'m> {
    ops: Vec<Op<'m>>,
    users: HashMap<Op<'m>, Vec<Op<'m>>>,
    used: HashMap<Op<'m>, Vec<Op<'m>>>,
}

impl<'m> Calls<'m> {
    pub fn new(module: &'m Module) -> Calls<'m> {
        let ops = module.body().ops();
        let symbols: HashMap<&str, Op> = ops.iter().filter_map(|&op| Some((op.symbol()?, op))).collect();
        let mut calls = Calls { ops, users: HashMap::new(), used: HashMap::new() };
        for &user in &calls.ops {
            let names = user.walk().into_iter().flat_map(Op::symbol_uses);
            for &used in names.filter_map(|name| symbols.get(&name[..])) {
                calls.users.entry(used).or_default().push(user);
                calls.used.entry(user).or_default().push(used);
            }
        }
        calls
    }

    pub fn is_called(&self, op: Op<'m>) -> bool {
        self.users.contains_key(&op)
    }

    /// The top-level ops that hold a `wanted` op, and all that refer to those, however indirectly.
    pub fn reaching(&self, wanted: impl Fn(Op<'m>) -> bool) -> HashSet<Op<'m>> {
        closure(
            self.ops.iter().copied().filter(|op| op.walk().into_iter().any(&wanted)).collect(),
            &self.users,
        )
    }

    /// `roots` and all that they refer to.
    pub fn reached(&self, roots: Vec<Op<'m>>) -> HashSet<Op<'m>> {
        closure(roots, &self.used)
    }
}

fn closure<'m>(mut pending: Vec<Op<'m>>, edges: &HashMap<Op<'m>, Vec<Op<'m>>>) -> HashSet<Op<'m>> {
    let mut all = HashSet::new();
    while let Some(op) = pending.pop() {
        if all.insert(op) {
            pending.extend(edges.get(&op).into_iter().flatten());
        }
    }
    all
}

fn drives_a_gpu(op: Op) -> bool {
    let driving = [
        "launch",
        "launch_func",
        "alloc",
        "dealloc",
        "memcpy",
        "memset",
        "wait",
        "host_register",
        "host_unregister",
        "set_default_device",
    ];
    op.name().strip_prefix("gpu.").is_some_and(|name| driving.contains(&name))
}

/// An `llvm.func` that is already a kernel, and keeps its signature.
pub fn is_native_kernel(op: Op) -> bool {
    let convention = op.attr("CConv").map(|convention| convention.to_string()).unwrap_or_default();
    op.is("llvm.func")
        && (op.attr("nvvm.kernel").or(op.attr("rocdl.kernel")).is_some() || convention.contains("kernel"))
}

pub fn is_on_device(op: Op) -> bool {
    op.attr(DEVICE).is_some()
}

/// Makes private what the artifact holds only for its roots.
pub fn settle(op: Op, is_root: bool) {
    if !is_root && op.dialect() != "llvm" && (op.body().is_some() || op.attr("initial_value").is_some()) {
        op.make_private();
    }
    op.remove_attr(DEVICE);
}

pub fn refuse_strays(module: &Module) -> Result<()> {
    match module.body().ops().iter().find(|op| op.attr("sym_name").is_none() && op.dialect() != "llvm") {
        Some(stray) => Err(stray.error(format!(
            "`{}` cannot be compiled here: a module holds functions and globals",
            stray.name()
        ))),
        None => Ok(()),
    }
}

/// Removes what the artifact is not to hold, and returns the names of the functions among that.
pub fn leave_out(module: &Module, kernels: &[Kernel], family: Family) -> Result<Vec<String>> {
    refuse_strays(module)?;
    let ops = module.body().ops();
    let names: HashSet<&str> = kernels.iter().map(Kernel::name).collect();
    let is_kernel = |op: Op| {
        op.symbol().is_some_and(|name| names.contains(name))
            || (family != Family::Cpu && is_native_kernel(op))
    };
    let calls = Calls::new(module);
    let hosts = calls.reaching(drives_a_gpu);
    if let Some(kernel) = ops.iter().find(|&&op| is_kernel(op) && hosts.contains(&op)) {
        let culprit = kernel.walk().into_iter().find(|&op| drives_a_gpu(op)).unwrap_or(*kernel);
        return Err(culprit.error("a kernel cannot launch kernels or manage a GPU's memory"));
    }
    // A `gpu.module` without kernels is a library of device functions.
    let is_library = !ops.iter().any(|&op| is_kernel(op));
    let is_root = |op: Op| match family {
        Family::Cpu if !is_on_device(op) => !hosts.contains(&op),
        Family::Spirv => is_kernel(op),
        _ => is_kernel(op) || (is_on_device(op) && (is_library || op.name().ends_with(".global"))),
    };
    let roots: Vec<Op> = ops.iter().copied().filter(|&op| is_root(op)).collect();
    if roots.is_empty() && family != Family::Cpu {
        return Err(Failure::input(format!("the module has no kernel to compile for {family}")).note(
            "a kernel is a `gpu.func` marked `kernel`, the body of a `gpu.launch`, or a public function without arguments \
             that uses `hal.interface` ops; plain functions compile for cpu, and functions on tensors with `--emit program`",
        ));
    }
    let kept = calls.reached(roots);
    let mut left_out = Vec::new();
    for op in ops {
        if !kept.contains(&op) {
            if op.name().ends_with(".func") && op.body().is_some() && !is_on_device(op) {
                left_out.extend(op.symbol().map(String::from));
            }
            op.erase();
        } else {
            settle(op, is_root(op));
        }
    }
    Ok(left_out)
}
