//! The stages that all targets share: from tensors and `linalg` down to loops, loads and stores.
//!
//! A stage runs only where the module holds what it is for, so nobody writes a pass pipeline.

pub mod abi;
pub mod affine;
pub mod checks;
mod complex;
mod control;
mod dma;
mod elements;
mod float;
pub mod gather;
mod input;
mod integer;
pub mod kernel;
mod linalg;
mod math;
mod memref;
mod pack;
pub mod parallel;
mod power;
pub mod runtime;
mod shape;
pub mod sparse;
pub mod stack;
pub mod suspects;
mod tensor;
pub mod tosa;
pub mod translate;
pub mod variables;
pub mod vector;
mod view;

pub use input::Input;
pub use math::library_name;
pub use memref::{ATOMIC_KINDS, atomic_kind};

use crate::{
    inspect,
    ir::mlir::{Builder, Module, Op, Type, Value},
    job::Request,
    report::Result,
};
use kiln_proto::DYNAMIC;
use std::collections::HashSet;

pub struct Stage {
    /// It runs if the name of some op starts with one of these. A tensor type counts as `tensor.`,
    /// and a quantized one as `quant.`.
    pub needed_by: &'static [&'static str],
    pub step: Step,
}

pub enum Step {
    Passes(&'static str),
    Rewrite(&'static dyn Rewrite),
}

/// A function that is a stage. Its type tells its name, which a plain pointer would lose.
pub trait Rewrite: Fn(&mut Module, &Request) -> Result<()> {
    /// `tensor-bufferize` for `kiln_worker::lower::tensor::bufferize`.
    fn name(&self) -> String {
        Vec::from_iter(std::any::type_name::<Self>().split("::").skip(2)).join("-").replace('_', "-")
    }
}

impl<F: Fn(&mut Module, &Request) -> Result<()>> Rewrite for F {}

pub const fn passes(needed_by: &'static [&'static str], passes: &'static str) -> Stage {
    Stage { needed_by, step: Step::Passes(passes) }
}

pub const fn rewrite(needed_by: &'static [&'static str], rewrite: &'static dyn Rewrite) -> Stage {
    Stage { needed_by, step: Step::Rewrite(rewrite) }
}

/// What a program needs before it reads its functions: of the ops on tensors, only `tensor`'s and generic ones are left.
pub const TO_FORMULAS: &[Stage] = &[
    rewrite(&["tensor."], &tensor::refuse_encodings),
    rewrite(&["affine."], &affine::lower),
    rewrite(&["tosa.", "quant.", "kiln.retype"], &tosa::lower),
    rewrite(&["linalg.batch_reduce_matmul"], &linalg::heed_unsigned_casts),
    rewrite(&["linalg.softmax"], &linalg::lower_softmax),
    rewrite(&["linalg.pack", "linalg.unpack"], &pack::lower),
    rewrite(&["tensor.gather"], &gather::lower_gathers),
    rewrite(&["shape."], &shape::lower),
    rewrite(&["ub.poison"], &elements::lower_poison),
    passes(&["linalg."], "linalg-generalize-named-ops"),
    // Those passes compute sizes with these.
    rewrite(&["affine."], &affine::lower),
];

/// Leaves no tensors.
pub const TO_BUFFERS: &[Stage] = &[
    // First, so that no pass simplifies the user's maps, and bufferization knows each loop for one.
    rewrite(&["affine."], &affine::lower),
    rewrite(&["arith.constant", "index.constant"], &integer::warn_of_cut_constants),
    // Bufferization cannot copy a tensor for a write that is inside a mask.
    rewrite(&["vector.mask"], &vector::unmask),
    rewrite(&["scf.parallel"], &control::serialize_parallel_loops),
    // Before the stages that would drop an encoding.
    rewrite(&["tensor.", "sparse_tensor."], &sparse::lower),
    rewrite(&["tensor."], &tensor::refuse_encodings),
    rewrite(&["tosa.", "quant.", "kiln.retype"], &tosa::lower),
    rewrite(&["linalg.batch_reduce_matmul"], &linalg::heed_unsigned_casts),
    // These have no loops of their own, and some are only rewritten on tensors.
    rewrite(&["linalg.softmax"], &linalg::lower_softmax),
    rewrite(&["linalg.pack", "linalg.unpack"], &pack::lower),
    rewrite(&["tensor.gather"], &gather::lower_gathers),
    rewrite(&["tensor.scatter"], &gather::lower_scatters),
    rewrite(&["shape."], &shape::lower),
    rewrite(&["ub.poison"], &elements::lower_poison),
    rewrite(&["tensor.", "bufferization."], &tensor::bufferize),
];

/// What is left afterwards is `scf` and `cf`, `arith`, simple `math`, vectors of rank 1 in memory,
/// and memref views as `reinterpret_cast`.
pub const TO_LOOPS: &[Stage] = &[
    rewrite(&["linalg."], &linalg::to_loops),
    // One call runs on one thread.
    passes(&["scf.forall"], "scf-forall-to-for"),
    rewrite(&["memref.dma_"], &dma::lower),
    rewrite(&["ub.unreachable"], &control::return_from_unreachable),
    rewrite(&["memref."], &memref::simplify_layouts),
    // Reallocation makes copies, so it comes before them.
    passes(&["memref.realloc", "memref.reshape"], "expand-realloc,memref-expand"),
    rewrite(&["memref.copy", "memref.atomic_rmw"], &memref::expand),
    // Before the stages that spell ops out, so that each op rounds once.
    rewrite(&["arith.", "math.", "complex.", "vector."], &float::widen),
    rewrite(&["vector.fma"], &vector::keep_fused),
    // Complex functions and integer powers become real math, so they come before that.
    rewrite(&["complex.sin", "complex.cos", "complex.bitcast"], &complex::expand),
    passes(&["complex."], "convert-complex-to-standard"),
    rewrite(&["math.absi", "math.ipowi", "math.ct"], &math::simplify_integers),
    rewrite(&["math.ipowi", "math.fpowi"], &power::lower),
    passes(&["math.ipowi", "math.fpowi"], "convert-math-to-funcs"),
    rewrite(&["math.", "arith.remf"], &math::lower),
    rewrite(&["vector."], &vector::lower),
    // Contractions on vectors have become `arith` by now.
    rewrite(&["arith.", "math.", "vector.", "memref.atomic_rmw", "memref.generic", "gpu."], &float::lower),
    // Passes compute indices with these.
    rewrite(&["affine."], &affine::lower),
    rewrite(
        &["arith.ceildiv", "arith.floordiv", "index.ceildiv", "index.floordiv"],
        &integer::round_divisions,
    ),
    rewrite(
        &["arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended"],
        &integer::expand_extended,
    ),
    rewrite(&["memref.subview", "memref.expand_shape", "memref.collapse_shape"], &view::lower),
    rewrite(&["memref.alloc"], &memref::fix_sizes),
    rewrite(&["memref.alloca"], &stack::tidy),
    rewrite(&["memref.generic_atomic_rmw"], &memref::simplify_exchanges),
    // Last, since the stages above know `scf.for` and make more of them.
    rewrite(&["scf.for"], &control::guard_steps),
    rewrite(&["scf.index_switch", "cf.switch", "llvm.switch"], &control::narrow_switches),
    // A pass may make ops that are not valid. Further on, that gives an error without a line, or wrong code.
    rewrite(&["func."], &verify),
];

fn verify(module: &mut Module, _: &Request) -> Result<()> {
    module.verify()
}

/// The types of its operands and results, and those of a function that it declares.
fn all_types(op: Op) -> impl Iterator<Item = Type> {
    let (arguments, results) = op.signature();
    op.types().chain(arguments).chain(results)
}

pub fn has_tensors(op: Op) -> bool {
    all_types(op).any(Type::is_tensor)
}

fn contents(module: &Module) -> HashSet<&'static str> {
    let mut names = HashSet::new();
    for op in module.op().walk() {
        names.insert(op.name());
        for ty in all_types(op) {
            names.extend(ty.is_tensor().then_some("tensor."));
            names.extend(ty.element().storage().map(|_| "quant."));
        }
    }
    names
}

pub fn run(stages: &[Stage], module: &mut Module, request: &Request) -> Result<()> {
    let mut present = contents(module);
    for stage in stages {
        if present.iter().any(|name| stage.needed_by.iter().any(|prefix| name.starts_with(prefix))) {
            match stage.step {
                Step::Passes(passes) => module.run(passes)?,
                Step::Rewrite(rewrite) => {
                    inspect::stage(&rewrite.name(), module, |module| rewrite(module, request))?
                }
            }
            present = contents(module);
        }
    }
    Ok(())
}

/// Replaces an op of one result with the op `name` on the same operands.
fn replace_name(op: Op, name: &str) {
    op.replace(&[Builder::before(op).value(name, &op.operands(), op.result().ty())]);
}

/// Every position in a static shape, in row-major order.
pub fn positions(shape: &[i64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![Vec::new()], |outer, &size| {
        outer
            .iter()
            .flat_map(|position| (0..size).map(move |index| [&position[..], &[index]].concat()))
            .collect()
    })
}

/// The indices of a list in which `dynamic` stands for those that are not constants.
fn mixed<'m>(at: Builder<'m>, list: &[i64], dynamic: &[Value<'m>]) -> Vec<Value<'m>> {
    let mut dynamic = dynamic.iter().copied();
    list.iter()
        .filter_map(|&number| if number == DYNAMIC { dynamic.next() } else { Some(at.index(number)) })
        .collect()
}
