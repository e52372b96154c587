//! LLVM knows nothing of the user's ops. So before a module goes there, what LLVM would reject is refused
//! where that can be foreseen, and otherwise the ops are noted that its messages may be about.

use super::{all_types, float};
use crate::{
    ir::{
        llvm::Machine,
        mlir::{Attr, Module, Op, Type},
    },
    job::Request,
    report::{self, Result, Suspect},
};
use kiln_proto::Family;

/// The numbers of address spaces that memrefs may be in on NVIDIA's and AMD's chips.
const NVIDIA_SPACES: [i64; 6] = [0, 1, 3, 4, 5, 7];
const AMD_SPACES: [i64; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// The feature that an `x86vector` op needs, by the first of these that its name starts with.
const X86_FEATURES: [(&str, &str); 8] = [
    ("avx512.vp2intersect", "avx512vp2intersect"),
    ("avx512.dot", "avx512bf16"),
    ("avx512.cvt", "avx512bf16"),
    ("avx512.", "avx512f"),
    ("avx.dot.i8", "avxvnniint8"),
    ("avx.bcst", "avxneconvert"),
    ("avx.cvt", "avxneconvert"),
    ("avx.", "avx"),
];

fn missing_feature(op: Op, machine: &Machine) -> Option<&'static str> {
    let name = op.name().strip_prefix("x86vector.")?;
    let (_, feature) = X86_FEATURES.into_iter().find(|(start, _)| name.starts_with(start))?;
    (!machine.enabled_features().contains(feature)).then_some(feature)
}

pub fn refuse_types(module: &Module, request: &Request, machine: &Machine) -> Result<()> {
    let family = request.target.family();
    let is_scalable =
        || machine.enabled_features().iter().any(|name| ["sve", "sme", "zve32x"].contains(&&name[..]));
    let has_space = |space: Attr| match (space.as_int(), family) {
        (None, _) => ["#gpu.", "#amdgpu.", "#nvvm.", "#llvm.", "#ptr."]
            .iter()
            .any(|known| space.to_string().starts_with(known)),
        (Some(number), Family::Nvvm) => NVIDIA_SPACES.contains(&number),
        (Some(number), Family::Rocdl) => AMD_SPACES.contains(&number),
        (Some(_), _) => true,
    };
    for op in module.op().walk() {
        if let Some(feature) = missing_feature(op, machine) {
            return Err(op.error(format!(
                "{} cannot be lowered: {} has no `{feature}`",
                op.described(),
                request.target
            )));
        }
        for ty in all_types(op).chain(op.attr("type").and_then(Attr::as_type)) {
            let lacks = match ty.element() {
                element if element == Type::int(0) => "integers of no bits",
                element
                    if element.float_bits() > Some(64) && family != Family::Cpu && float::computes(op) =>
                {
                    "arithmetic on floats of more than 64 bits"
                }
                _ if (ty.is_scalable() || op.is("vector.vscale")) && !is_scalable() => "scalable vectors",
                _ if !ty.memory_space().is_none_or(has_space) => "such memory space",
                _ => continue,
            };
            let why = format!(
                "{} cannot be lowered with `{ty}`: {} has no {lacks}",
                op.described(),
                request.target
            );
            return Err(op.error(why));
        }
    }
    Ok(())
}

/// Notes the ops of a module in the `llvm` dialect, the more telling clues first.
pub fn note(module: &Module) {
    let suspect = |op: Op, clue: String| Suspect { clue, op: op.location().original_op(), place: op.place() };
    let text = |op: Op, name: &str| op.attr(name).and_then(Attr::as_str).unwrap_or_default();
    let (mut suspects, mut functions) = (Vec::new(), Vec::new());
    for op in module.op().walk() {
        match op.name() {
            "llvm.call" => suspects.extend(callee(op).map(|name| suspect(op, format!("`{name}`")))),
            "llvm.call_intrinsic" => suspects.push(suspect(op, text(op, "intrin").into())),
            "llvm.inline_asm" => suspects.extend(
                text(op, "asm_string").split_whitespace().next().map(|first| suspect(op, first.into())),
            ),
            "llvm.func" if op.body().is_some() => functions.push(op),
            _ => {}
        }
    }
    for &function in &functions {
        let name = function.symbol().unwrap_or_default();
        suspects.extend(
            [format!("'{name}'"), format!("'@{name}'"), format!("function {name} ")]
                .map(|clue| suspect(function, clue)),
        );
    }
    if let [only] = functions[..] {
        suspects.push(suspect(only, String::new()));
    }
    report::suspect(suspects);
}

pub fn callee(call: Op) -> Option<&'static str> {
    Some(call.attr("callee")?.as_symbol()?.0)
}
