//! What an inspection shows of a SPIR-V module.

use crate::{
    backend::Artifact,
    inspect::{self, Text, remarks},
};
use rspirv::binary::Disassemble;

pub fn show(artifact: &Artifact) {
    for kernel in artifact.manifest.kernels.iter().filter(|_| remarks::are_wanted()) {
        let shared = kernel.workgroup_memory;
        let uses =
            format!("uses {shared} bytes of shared memory; its registers are for the driver to choose");
        remarks::on_kernel(&kernel.name, &uses, &[("shared_bytes", shared)]);
    }
    let text = || Some(rspirv::dr::load_bytes(&artifact.bytes).ok()?.disassemble().into_bytes());
    inspect::show(&Text("spvasm", text));
}
