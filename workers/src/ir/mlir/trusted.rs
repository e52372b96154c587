//! All of upstream's rewrites that may run, each with its reason.
//!
//! MLIR folds ops in nearly every pass, and its folders and canonicalisations have often been wrong at the
//! edges of their types. LLVM and the drivers optimise anyway, so kiln runs only what lowering needs. No other
//! op is folded, in any pass (see `sys/shim/overrides.cpp`), and [`Module::run`](super::Module::run) takes
//! no other pass. Before you add one, search upstream's tracker for it, and let the oracle make its ops.

use super::{Op, Type, Value};

pub const PASSES: &[&str] = &[
    // Drops functions that were inlined or left out.
    "symbol-dce",
    // Runs kiln's own script, which takes apart softmax.
    "transform-interpreter",
    // Sparse tensors to loops and buffers, after `lower::sparse` has taken out what they get wrong. The loops of a
    // `linalg.generic` come from patterns, since that pass also canonicalizes `scf.for`.
    "sparse-reinterpret-map",
    "stage-sparse-ops",
    "lower-sparse-ops-to-foreach",
    "lower-sparse-foreach-to-scf",
    "sparse-tensor-codegen",
    "sparse-buffer-rewrite",
    "sparse-storage-specifier-to-llvm",
    // Tensors to buffers. `lower::tensor` frees them.
    "convert-elementwise-to-linalg",
    "one-shot-bufferize",
    "convert-bufferization-to-memref",
    // Gives the CPU's tiling, and programs, one form of op to look at.
    "linalg-generalize-named-ops",
    // Each replaces ops that no back end has with simpler ones.
    "scf-forall-to-for",
    "normalize-memrefs",
    "expand-realloc",
    "memref-expand",
    "convert-complex-to-standard",
    "convert-math-to-funcs",
    // Only for `vector.print`, which it makes a loop. No transfer is left by then.
    "convert-vector-to-scf",
    // A device has no heap to speak of.
    "promote-buffers-to-stack",
    // LLVM wants branches, and SPIR-V wants loops and conditions.
    "convert-scf-to-cf",
    "lift-cf-to-scf",
    // Op by op into the dialects that LLVM IR is made from.
    "convert-nvgpu-to-nvvm",
    "convert-gpu-to-nvvm",
    "convert-nvvm-to-llvm",
    "convert-math-to-llvm",
    "amdgpu-emulate-atomics",
    "convert-gpu-to-rocdl",
    "reconcile-unrealized-casts",
    "ensure-debug-info-scope-on-llvm-func",
    // They fill in what a module in the `spirv` dialect must declare, and change no code.
    "spirv-lower-abi-attrs",
    "spirv-update-vce",
];

/// The sets of patterns that bring vector ops down to the few, of rank 1, that LLVM has.
pub fn vector_patterns(index_bits: u32) -> [&'static str; 13] {
    [
        // Each takes an op of several rows apart into rows.
        "bitcast",
        "broadcast",
        "fma",
        "from-elements",
        "interleave",
        "mask-rows",
        "to-elements",
        // Each spells out an op that LLVM does not have.
        "scan",
        "shape-cast",
        "step",
        "strided-slice",
        "transpose",
        // Masks as comparisons of lane numbers.
        if index_bits == 32 { "mask-lanes-32" } else { "mask-lanes-64" },
    ]
}

/// Whether upstream's folder for this op may run.
pub fn may_fold(op: Op) -> bool {
    match op.name() {
        // Conversions leave these in pairs that cancel.
        "builtin.unrealized_conversion_cast" | "bufferization.to_buffer" | "bufferization.to_tensor" => true,
        // So does the sparsifier, which must see that an output is new.
        "sparse_tensor.reinterpret_map" => true,
        // Passes work out the shapes that they make with these. The user's own are gone by then.
        "affine.apply" | "affine.min" | "affine.max" => true,
        // Static sizes must stay known where there is no heap. A slice may have lost axes, and upstream guesses which.
        "tensor.dim" | "memref.dim" => !op
            .operand(0)
            .definition()
            .is_some_and(|source| source.is("tensor.extract_slice") || source.is("memref.subview")),
        // So must sizes that are computed. On such numbers the width of `index` changes no result.
        "arith.addi" | "arith.subi" | "arith.muli" | "arith.divsi" | "arith.divui" | "arith.remsi"
        | "arith.remui" | "arith.minsi" | "arith.maxsi" | "arith.minui" | "arith.maxui" | "arith.cmpi"
        | "arith.andi" | "arith.xori" | "arith.select" | "arith.index_cast" | "arith.index_castui" => {
            op.operands().into_iter().all(is_small_constant)
        }
        // Patterns make casts that change nothing, and count on their going away.
        "vector.broadcast" | "vector.shape_cast" | "vector.bitcast" | "tensor.cast" | "memref.cast" => {
            op.operand(0).ty() == op.result().ty()
        }
        // So too for a part that is the whole, and for axes that stay in order.
        "vector.extract"
        | "vector.insert"
        | "vector.extract_strided_slice"
        | "vector.insert_strided_slice" => op.operand(0).ty() == op.result().ty(),
        "vector.transpose" => op.ints("permutation").is_sorted(),
        _ => false,
    }
}

fn is_small_constant(value: Value) -> bool {
    value.constant().is_some_and(|number| (0..1 << 31).contains(&number) || value.ty() == Type::int(1))
}
