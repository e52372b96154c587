//! The oldest PTX that holds some code, and the driver that some PTX or cubin needs.
//!
//! Versions are written as in `+ptx78`. The numbers are those of the PTX ISA's notes on each
//! instruction, and of its table of releases.

use crate::{
    ir::llvm::{Global, Module},
    job::Request,
};
use kiln_proto::{Kind, v1::Driver};
use regex_lite::Regex;

/// The first PTX with warp-level synchronisation and a memory model.
const OLDEST: u32 = 60;

/// For `tanh.approx`.
const FAST_TANH: u32 = 70;

/// For the address of one variable at an odd place in another.
const PACKED_POINTERS: u32 = 71;

/// For `alloca`, `stacksave` and `stackrestore`.
const GROWING_STACK: u32 = 73;

/// Before this, a kernel's parameters take at most 4 KiB.
const LARGE_PARAMETERS: u32 = 81;

/// For conversions of 8-bit floats on `sm_89`.
const SMALL_FLOATS_ON_ADA: u32 = 81;

/// Each version of PTX, the CUDA that it came with, and that CUDA's branch of the driver.
#[rustfmt::skip]
const RELEASES: [(u32, &str, u32); 27] = [
    (60, "9.0", 384), (61, "9.1", 387), (62, "9.2", 396), (63, "10.0", 400), (64, "10.1", 418),
    (65, "10.2", 440), (70, "11.0", 445), (71, "11.1", 455), (72, "11.2", 460), (73, "11.3", 465),
    (74, "11.4", 470), (75, "11.5", 495), (76, "11.6", 510), (77, "11.7", 515), (78, "11.8", 520),
    (80, "12.0", 525), (81, "12.1", 530), (82, "12.2", 535), (83, "12.3", 545), (84, "12.4", 550),
    (85, "12.5", 555), (86, "12.7", 565), (87, "12.8", 570), (88, "12.9", 575), (90, "13.0", 580),
    (91, "13.1", 590), (92, "13.2", 595),
];

/// Patterns for the names of intrinsics, after `llvm.nvvm.`, and of instructions in inline assembly,
/// with a dot for each `_` and `::`. An instruction that came with a chip needs no more than the chip.
/// The first that matches counts. `None`, like no match, is for what needs some recent version.
const INSTRUCTIONS: [(&str, Option<u32>); 20] = [
    (r"ff\.to\.e(4m3|5m2)x2\.rn$|e(4m3|5m2)x2\.to\.f16x2\.rn$", Some(78)),
    (r"ff\.to\.e(2m[13]|3m2)x2\.rn\.satfinite$|e(2m[13]|3m2)x2\.to\.f16x2\.rn$", Some(86)),
    (r".*\.(e[2-5]m[1-3]|ue8m0|kind|sp|b1|L2|oob|relaxed|g2s\.cta|restrict)", None),
    (r"(cp\.async\.(ca|cg|mbarrier)|ldmatrix|wmma).*\.shared\.cta", Some(78)),
    // In assembly, an operand may ask for what came with this version.
    (r"cp\.async\.(ca|cg)\.shared\.global$", Some(75)),
    (r"read\.ptx\.sreg\.(n?cluster|is\.explicit)", Some(78)),
    (r"read\.ptx\.sreg\.(n?(tid|ctaid|warpid|smid)|lane|warpsize|gridid|clock|globaltimer)", Some(OLDEST)),
    (r"barrier\.cta.*\.(all|count)$", Some(OLDEST)),
    (r"bar\.(warp|sync)|shfl\.sync|vote\.|match\.|membar\.(cta|gl|sys)$|(bra|setp|selp)\b", Some(OLDEST)),
    (r"(rcp|sqrt|rsqrt|div|lg2|ex2|sin|cos)(\.(approx|rn|ftz))*\.(f|d|f32|f64)$", Some(OLDEST)),
    (r"activemask", Some(62)),
    (r"nanosleep|wmma\.(m16n16k|m32n8k16|m8n32k16|m8n8k4\.)", Some(63)),
    (r"mma\.m(8n8|16n8)k|ldmatrix\.sync\.aligned\.m8n8", Some(65)),
    (r"cp\.async\.(ca|cg|commit|wait|mbarrier)|redux\.sync\.(add|and|or|xor|u?min|u?max)$", Some(70)),
    (r"mbarrier\.(init|inval|arrive|arrive\.noComplete|test\.wait)(\.shared)?(\.b64)?$", Some(70)),
    (r"stmatrix\.sync\.aligned\.m8n8|griddepcontrol", Some(78)),
    (r"wgmma\.(fence|commit|wait)|wgmma\.mma\.async.*\.(f16|bf16|tf32)$", Some(80)),
    (r"mbarrier\.(arrive|expect|complete|t\w+\.wait)|elect\.sync|setmaxnreg|barrier\.cluster", Some(80)),
    (
        r"cp\.async\.bulk\.(commit|wait|tensor\.(g2s|s2g)\.tile\.\dd|tensor\.\dd\.(global|shared\.cluster))",
        Some(80),
    ),
    (r"fence\.(proxy\.async|mbarrier\.init)|prefetch\.tensormap", Some(80)),
];

/// The first version that knows the chip.
pub fn for_chip(chip: &str) -> u32 {
    match super::chip_number(chip).unwrap_or(0) {
        88 | 110 => 90,
        _ if chip.ends_with('f') => 88,
        ..=70 => OLDEST,
        72 => 61,
        75 => 63,
        80 => 70,
        86 => 71,
        87 => 74,
        90 if chip.ends_with('a') => 80,
        89 | 90 => 78,
        100 | 101 => 86,
        120 => 87,
        _ => 88,
    }
}

/// What the code itself needs, or `None` if it has an instruction that is not known here.
pub fn for_code(module: &Module, chip: &str) -> Option<u32> {
    let (mut version, mut names) = (OLDEST, Vec::new());
    if module.variables().into_iter().any(Global::holds_structs) {
        version = PACKED_POINTERS;
    }
    for function in module.functions() {
        let name = function.name();
        if name == "__nv_fast_tanhf" {
            version = version.max(FAST_TANH);
        }
        if chip == "sm_89" && (name.contains(".e4m3x2") || name.contains(".e5m2x2")) {
            version = version.max(SMALL_FLOATS_ON_ADA);
        }
        names.extend(name.strip_prefix("llvm.nvvm.").map(String::from));
        if name.starts_with("llvm.stack") {
            version = version.max(GROWING_STACK);
        }
        if function.parameter_bytes() > 4096 {
            version = version.max(LARGE_PARAMETERS);
        }
    }
    for instruction in module.functions().into_iter().flat_map(Global::instructions) {
        if instruction.is_unusual_atomic() {
            return None;
        }
        if instruction.grows_stack() {
            version = version.max(GROWING_STACK);
        }
        names.extend(instruction.inline_assembly().as_deref().map(opcodes).unwrap_or_default());
    }
    names.sort();
    names.dedup();
    names.iter().try_fold(version, |version, name| Some(version.max(for_instruction(name)?)))
}

fn for_instruction(name: &str) -> Option<u32> {
    let name = name.replace("::", ".").replace('_', ".");
    let matches =
        |pattern: &str| Regex::new(&format!("^(?:{pattern})")).expect("a valid pattern").is_match(&name);
    INSTRUCTIONS.into_iter().find(|(pattern, _)| matches(pattern))?.1
}

/// The first word of each statement, past braces, labels and guards. Registers may be declared freely.
fn opcodes(assembly: &str) -> Vec<String> {
    let first_word = |statement: &str| {
        let mut words = statement.split(|c: char| c.is_whitespace() || "{}".contains(c));
        words
            .find(|word| !word.is_empty() && !word.ends_with(':') && !word.starts_with('@'))
            .map(String::from)
    };
    assembly.split(';').filter_map(first_word).filter(|word| word != ".reg").collect()
}

/// A driver compiles PTX itself, so it must know the version. A cubin loads on any driver that knows its
/// chip, from the major version of the ptxas that made it on.
pub fn driver(artifact: &[u8], ptx_version: u32, request: &Request) -> Driver {
    let (code_format, version) = match request.kind {
        Kind::Cubin => {
            let first = format!("{}.0", cuda_major(artifact));
            let release = RELEASES.into_iter().find(|(_, cuda, _)| *cuda == first);
            let version = release.map_or(u32::MAX, |(version, ..)| version);
            ("cubin".into(), version.max(for_chip(request.target.arch())))
        }
        _ => (format!("PTX {}.{}", ptx_version / 10, ptx_version % 10), ptx_version),
    };
    let (_, cuda, min_branch) =
        RELEASES.into_iter().find(|(known, ..)| version <= *known).unwrap_or_default();
    Driver { api: "CUDA".into(), min_version: cuda.into(), min_branch, code_format }
}

/// Newer cubins name their tools in a note. Older ones have 129, for 12.9, as their ELF version.
fn cuda_major(cubin: &[u8]) -> u32 {
    const RELEASE: &[u8] = b"Cuda compilation tools, release ";
    const ELF_VERSION: usize = 20;
    let noted = cubin.windows(RELEASE.len() + 2).find_map(|text| text.strip_prefix(RELEASE));
    let noted = noted.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    noted.or(cubin.get(ELF_VERSION).map(|version| u32::from(*version) / 10)).unwrap_or(0)
}
