//! A module that is already in the `spirv` dialect is serialised as it is.

use super::{
    check,
    environment::{Environment, Need},
};
use crate::{
    backend::Artifact,
    ir::mlir::{Attr, Module},
    job::Request,
    report::{Failure, Result},
};
use kiln_proto::v1::{Kernel, Manifest};

/// What a module that does not say what it requires is tried with, besides what the target has. The
/// check of the binary then names the target that would work.
const OPTIONAL: &str = "Shader, Int8, Int16, Int64, Float16, Float64, Int64Atomics, StorageBuffer8BitAccess, \
                        StorageBuffer16BitAccess, GroupNonUniformArithmetic, GroupNonUniformBallot, GroupNonUniformShuffle, \
                        GroupNonUniformShuffleRelative, GroupNonUniformClustered, GroupNonUniformVote";

pub fn serialize(mut module: Module, environment: &Environment, request: &Request) -> Result<Artifact> {
    let found = module.op().find("spirv.module");
    if let Some(other) = found.get(1) {
        return Err(other
            .error("an artifact is one SPIR-V module, and this is a second")
            .note("join them, or compile each by itself"));
    }
    if let Some(graph) = found[0].find("spirv.ARM.Graph").first() {
        return Err(graph.error("`spirv.ARM.Graph` cannot be compiled: a graph is no compute shader"));
    }
    if found[0].attr("vce_triple").is_none()
        || found[0].walk().iter().any(|op| op.attr("spirv.entry_point_abi").is_some())
    {
        complete(&mut module, environment)?;
    }
    let source = module.op().find("spirv.module")[0];
    let bytes = source
        .serialize_spirv()
        .ok_or_else(|| Failure::reported("the `spirv.module` cannot be serialised"))?;
    let mut kernels = Vec::new();
    for entry in check::entry_points(&check::load(&bytes)?) {
        if request.settings.workgroup_size.is_some_and(|size| entry.workgroup_size != size) {
            return Err(source.error(format!(
                "the workgroup size of `{}` is {:?}, and --workgroup-size cannot change a `spirv.module`",
                entry.name, entry.workgroup_size
            )));
        }
        kernels.push(Kernel {
            name: entry.name,
            abi: "native".into(),
            workgroup_size: entry.workgroup_size,
            ..Default::default()
        });
    }
    Ok(Artifact { bytes, manifest: Manifest { kernels, ..Default::default() } })
}

/// Does what upstream leaves until just before serialising: entry points, and the list of needs.
fn complete(module: &mut Module, environment: &Environment) -> Result<()> {
    let source = module.op().find("spirv.module")[0];
    if source.attr("spirv.target_env").is_none() {
        let allowed = environment.allowed();
        let has = |name: &&str| allowed.contains(&Need::Extension(name.to_string()));
        let extensions =
            ["SPV_KHR_storage_buffer_storage_class", "SPV_KHR_16bit_storage", "SPV_KHR_variable_pointers"];
        let extensions: Vec<&str> =
            extensions.into_iter().filter(has).chain(["SPV_KHR_8bit_storage"]).collect();
        let triple =
            format!("#spirv.vce<v1.{}, [{OPTIONAL}], [{}]>", environment.newest(), extensions.join(", "));
        source.set_attr(
            "spirv.target_env",
            Attr::parse(&format!("#spirv.target_env<{triple}, #spirv.resource_limits<>>")),
        );
    }
    let mut around: Vec<&str> = source.ancestors().map(|op| op.name()).collect();
    around.pop();
    let passes = around
        .into_iter()
        .fold("spirv.module(spirv-lower-abi-attrs,spirv-update-vce)".into(), |inner: String, name| {
            format!("{name}({inner})")
        });
    module.run(&passes)
}
