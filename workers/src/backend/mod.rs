//! The back ends. Each family is a folder behind [`Backend`]; a new one is one more line in
//! [`backend`]. `gpu`, `processor` and `retarget` hold what several share.

mod cpu;
mod gpu;
mod nvvm;
mod processor;
mod retarget;
mod rocdl;
mod spirv;

pub use cpu::{register_tile, shared_object};
pub use gpu::{CONSTANT_SPACE, GLOBAL_SPACE, WORKGROUP_SPACE};

use crate::{
    inspect, ir::llvm::Global, job::Request, link::plan::Parts, lower::Input, report::Result, toolchain::Tool,
};
use kiln_proto::{Family, Kind, Target, v1::Manifest, worker};

pub struct Artifact {
    pub bytes: Vec<u8>,
    /// Only what the worker knows: kernels, functions and symbols.
    pub manifest: Manifest,
}

trait Backend {
    /// The processors and features that its targets may name.
    fn architectures(&self) -> Vec<worker::Architecture>;
    /// The tools that can change an artifact of this kind, besides kiln's own code, LLVM and MLIR.
    fn tools(&self, kind: Kind) -> Vec<&'static str>;
    /// Refuses a target that names something unknown.
    fn check(&self, target: &Target) -> Result<()>;
    /// For a unit, the artifact is a piece that [`Backend::link`] takes.
    fn lower(&self, input: Input, request: &Request) -> Result<Artifact>;
    /// Whether the units of `input` could be joined into an artifact of this kind.
    fn can_link(&self, _input: &Input, kind: Kind) -> bool {
        kind != Kind::Asm
    }
    fn link(&self, parts: Parts, request: &Request) -> Result<Artifact>;
}

fn backend(family: Family) -> &'static dyn Backend {
    match family {
        Family::Cpu => &cpu::Cpu,
        Family::Nvvm => &nvvm::Nvvm,
        Family::Rocdl => &rocdl::Rocdl,
        Family::Spirv => &spirv::Spirv,
    }
}

pub fn check(target: &Target) -> Result<()> {
    backend(target.family()).check(target)
}

pub fn lower(input: Input, request: &Request) -> Result<Artifact> {
    let family = request.target.family();
    inspect::input(&input);
    inspect::phase(&format!("{family}-backend"), || backend(family).lower(input, request))
}

pub fn can_link(input: &Input, request: &Request) -> bool {
    backend(request.target.family()).can_link(input, request.kind)
}

pub fn link(parts: Parts, request: &Request) -> Result<Artifact> {
    backend(request.target.family()).link(parts, request)
}

/// Whether it is an entry point of a GPU.
pub fn is_kernel(global: Global) -> bool {
    global.is_function() && [nvvm::PTX_KERNEL, rocdl::AMDGPU_KERNEL].contains(&global.calling_convention())
}

pub fn describe() -> Vec<worker::Family> {
    let describe = |family: Family| {
        let output = |&kind: &Kind| worker::Output {
            kind: kind.name().into(),
            tools: ["lowering", "llvm", "mlir"]
                .into_iter()
                .chain(backend(family).tools(kind))
                .chain((kind == Kind::Program).then(|| Tool::TorchMlirOpt.name()))
                .map(String::from)
                .collect(),
        };
        worker::Family {
            name: family.name().into(),
            outputs: family.kinds().iter().map(output).collect(),
            architectures: backend(family).architectures(),
        }
    };
    Family::ALL.map(describe).into()
}
