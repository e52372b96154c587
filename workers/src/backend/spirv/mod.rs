//! Vulkan SPIR-V.
//!
//! Upstream's conversion lacks much of what kernels use, and widens some types in silence. So kiln
//! writes SPIR-V itself: [`emit`] walks a kernel, [`code`] holds the instructions, and [`math`] is the
//! library that Vulkan does not have.

mod check;
mod code;
mod dialect;
mod emit;
mod environment;
mod link;
mod math;
mod resources;
mod subgroups;

use super::{Artifact, Backend, gpu};
use crate::{
    ir::{llvm, mlir::Module},
    job::Request,
    link::plan::Parts,
    lower::{
        self, Input,
        kernel::{self, Kernel, inline},
        translate,
    },
    report::{Failure, Result},
};
use environment::Environment;
use kiln_proto::{Family, Kind, Target, v1::Manifest, worker::Architecture};
use rspirv::binary::Assemble;
use std::collections::HashSet;

pub struct Spirv;

impl Backend for Spirv {
    fn architectures(&self) -> Vec<Architecture> {
        vec![environment::architecture()]
    }

    fn tools(&self, _: Kind) -> Vec<&'static str> {
        Vec::new()
    }

    fn check(&self, target: &Target) -> Result<()> {
        Environment::of_target(target).map(drop)
    }

    fn lower(&self, input: Input, request: &Request) -> Result<Artifact> {
        let Input::Mlir(module, kernels) = input else { return Err(Failure::input("spirv takes only MLIR")) };
        let environment = Environment::choose(&request.target, &module)?;
        let artifact = match module.has("spirv.module") {
            false => from_kernels(module, kernels, &environment, request)?,
            true => dialect::serialize(module, &environment, request)?,
        };
        resources::show(&artifact);
        check::binary(&artifact, &environment)?;
        if !request.is_unit() {
            validate(&artifact.bytes, &environment)?;
        }
        Ok(artifact)
    }

    /// An open workgroup size beside two fixed ones changes how all entry points are declared.
    fn can_link(&self, input: &Input, _: Kind) -> bool {
        let Input::Mlir(_, kernels) = input else { return false };
        let sizes: HashSet<_> = kernels.iter().map(Kernel::workgroup_size).collect();
        !sizes.contains(&None) || sizes.len() <= 2
    }

    fn link(&self, parts: Parts, _: &Request) -> Result<Artifact> {
        let module = link::link(&parts)?;
        // Each unit has been held to the target, and linking adds no need.
        check::against_manifest(&module, &parts.manifest)?;
        let bytes = Vec::from_iter(module.assemble().into_iter().flat_map(u32::to_le_bytes));
        validate(&bytes, &Environment::oldest_for(module.header.map_or(0, |header| header.version().1)))?;
        Ok(Artifact { bytes, manifest: parts.manifest })
    }
}

fn validate(binary: &[u8], environment: &Environment) -> Result<()> {
    llvm::tools::validate_spirv(binary, environment.name())
        .map_err(|why| Failure::input(format!("the SPIR-V is not valid for {}: {why}", environment.name())))
}

fn from_kernels(
    mut module: Module,
    mut kernels: Vec<Kernel>,
    environment: &Environment,
    request: &Request,
) -> Result<Artifact> {
    kernel::prepare(&mut module, &mut kernels, request)?;
    translate::refuse_foreign_ops(&module, request)?;
    lower::run(lower::TO_BUFFERS, &mut module, request)?;
    lower::run(lower::TO_LOOPS, &mut module, request)?;
    // So that no loop has to carry a temporary that is only allocated in it.
    lower::run(&[gpu::TEMPORARIES_TO_STACK], &mut module, request)?;
    crate::inspect::stage("structure", &mut module, |module| structure(module, &mut kernels))?;
    let bytes = emit::module(&module, &mut kernels, environment, request)?;
    let described = kernels.into_iter().map(|kernel| kernel.manifest).collect();
    Ok(Artifact { bytes, manifest: Manifest { kernels: described, ..Default::default() } })
}

/// Leaves each kernel one block, without calls, whose control flow is `scf`'s loops and conditions.
fn structure(module: &mut Module, kernels: &mut [Kernel]) -> Result<()> {
    // Lowering has added functions for integer powers.
    inline::into_kernels(module, kernels, Family::Spirv)?;
    // What is unused might otherwise ask for a capability.
    module.run("symbol-dce")?;
    module.fold();
    for kernel in kernels {
        subgroups::prepare(kernel.function(module), kernel);
    }
    if module.op().walk().iter().any(|op| !op.successors().is_empty()) {
        module.run("convert-scf-to-cf,lift-cf-to-scf")?;
        module.fold();
    }
    Ok(())
}
