//! Remarks on each kernel's registers, spills and shared memory, from a code object's metadata. One is made for them,
//! whatever the kind of the artifact.

use super::link::{kernels_in, take_note};
use crate::{
    inspect::{self, remarks},
    ir::llvm::{Machine, Module},
    report::Result,
};

/// Each with its key in the metadata.
const FIGURES: [(&str, &str); 6] = [
    ("registers", ".vgpr_count"),
    ("scalar_registers", ".sgpr_count"),
    ("spilled_registers", ".vgpr_spill_count"),
    ("spilled_scalar_registers", ".sgpr_spill_count"),
    ("stack_bytes", ".private_segment_fixed_size"),
    ("shared_bytes", ".group_segment_fixed_size"),
];

pub fn remark(module: &Module, machine: &Machine) -> Result<()> {
    let object = remarks::are_wanted().then(|| inspect::aside(|| machine.object(module.stand_in())));
    let Some(mut object) = object.flatten().transpose()? else { return Ok(()) };
    for kernel in kernels_in(&mut take_note(&mut object).1) {
        let figures = FIGURES.map(|(name, key)| (name, kernel[key].as_u64().unwrap_or(0)));
        let [vector, scalar, vector_spills, scalar_spills, stack, shared] = figures.map(|(_, number)| number);
        let uses = format!(
            "uses {vector} vector and {scalar} scalar registers, {shared} bytes of shared memory and {stack} bytes \
             of stack; spills: {vector_spills} vector and {scalar_spills} scalar registers"
        );
        remarks::on_kernel(kernel[".name"].as_str().unwrap_or_default(), &uses, &figures);
    }
    Ok(())
}
