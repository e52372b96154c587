//! What the parent does once, so that no fork has to.

use crate::{ir::llvm, job, report};
use kiln_proto::{
    Family,
    worker::{Job, job::Step},
};

const SAMPLE: &str = "
gpu.module @sample {
  gpu.func @sample(%a: memref<?xf32>, %n: index, %x: f32) kernel {
    %first = gpu.global_id x
    %step = arith.constant 1 : index
    scf.for %i = %first to %n step %step {
      %old = memref.load %a[%i] : memref<?xf32>
      %scaled = arith.mulf %old, %x : f32
      %new = arith.addf %scaled, %old : f32
      memref.store %new, %a[%i] : memref<?xf32>
    }
    linalg.fill ins(%x : f32) outs(%a : memref<?xf32>)
    gpu.return
  }
}";

/// Compiles a kernel of kiln's own for each family, which fills LLVM's tables and brings the code in that
/// jobs run. Every worker does the same, whatever its daemon serves, so all forks on all nodes start alike.
pub fn up() {
    llvm::with_options_frozen(|| Family::ALL.into_iter().for_each(compile_sample));
}

fn compile_sample(family: Family) {
    let (target, kind) = match family {
        Family::Cpu => ("cpu", "obj"),
        Family::Nvvm => ("nvvm:sm_80", "ptx"),
        Family::Rocdl => ("rocdl:gfx942", "asm"),
        Family::Spirv => ("spirv", "spv"),
    };
    let mut job = Job { target: target.into(), kind: kind.into(), ..Default::default() };
    // With a size, it needs no device library, which could be missing or broken.
    job.options.get_or_insert_default().workgroup_size = vec![64];
    let (_, canonical) = job::run(&job, SAMPLE.into());
    job.set_step(Step::Lower);
    job::run(&job, canonical.concat());
    report::take();
}
