//! NVIDIA GPUs: PTX from LLVM, and cubins from ptxas.

mod atomics;
mod link;
mod ptx;
mod resources;
mod version;
mod warp;

use super::{Artifact, Backend, gpu, processor, retarget};
use crate::{
    ir::{
        llvm::{self, Global, Machine},
        mlir,
    },
    job::Request,
    link::{
        device, llvm_ir,
        plan::{self, Parts},
    },
    lower::{Input, Stage, kernel::Kernel, passes, rewrite, translate::Translated},
    report::{Failure, Result},
    toolchain::Tool,
};
use kiln_proto::{Kind, Target, v1::Manifest, worker::Architecture};

const TRIPLE: &str = "nvptx64-nvidia-cuda";
pub const PTX_KERNEL: u32 = 71;

/// What the driver links in when it loads a module.
const SUPPLIED: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];

/// More than this must be dynamic shared memory, except on chips such as `sm_90a`.
const MAX_STATIC_SHARED: u64 = 48 << 10;

const FINISH: &[Stage] = &[
    gpu::TEMPORARIES_TO_STACK,
    passes(&["nvgpu."], "convert-nvgpu-to-nvvm"),
    rewrite(&["gpu.shuffle", "gpu.subgroup_reduce", "gpu.subgroup_broadcast"], &warp::structure),
];

pub struct Nvvm;

/// 90 for `sm_90a`.
fn chip_number(chip: &str) -> Option<u32> {
    chip.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()
}

/// Whether code for the chip `wanted` also runs on `chip`. A suffix ties code to one chip (`a`) or to
/// later chips of one major version (`f`).
pub fn runs_on(wanted: &str, chip: &str) -> bool {
    let split =
        |name: &str| Some((chip_number(name)?, name.chars().last().filter(char::is_ascii_alphabetic)));
    match (split(wanted), split(chip)) {
        (Some((low, None)), Some((high, _))) => low <= high,
        (Some((low, Some('f'))), Some((high, Some(_)))) => low <= high && low / 10 == high / 10,
        _ => wanted == chip,
    }
}

impl Backend for Nvvm {
    fn architectures(&self) -> Vec<Architecture> {
        let mut architecture = processor::architecture(TRIPLE, |_| true);
        architecture.features.retain(|name| name.starts_with("ptx"));
        vec![architecture]
    }

    fn tools(&self, kind: Kind) -> Vec<&'static str> {
        [Tool::Libdevice]
            .into_iter()
            .chain(matches!(kind, Kind::Cubin | Kind::Program).then_some(Tool::Ptxas))
            .map(Tool::name)
            .collect()
    }

    fn check(&self, target: &Target) -> Result<()> {
        processor::check(target, |_| true)?;
        match target.features().find(|(name, _)| !name.starts_with("ptx")) {
            Some((name, _)) => {
                Err(Failure::request(format!("`{name}` is a chip, not a feature; write nvvm:{name}")))
            }
            None => Ok(()),
        }
    }

    fn lower(&self, input: Input, request: &Request) -> Result<Artifact> {
        let is_from_mlir = matches!(input, Input::Mlir(..));
        let (code, kernels, ptx_version) = match input {
            Input::Ptx(text) => return ptx::compile(text, request),
            Input::Mlir(module, kernels) => from_mlir(module, kernels, request)?,
            Input::Llvm(module) => {
                // Triton's IR is written for 32-bit pointers to shared memory.
                if module.data_layout().contains("p3:32") {
                    llvm::set_option(c"-nvptx-short-ptr");
                }
                let ptx_version = request.target.ptx_version();
                let code = retarget::adopt(module, request, &machine(request, ptx_version))?;
                (code, Vec::new(), ptx_version)
            }
        };
        generate(code, kernels, request, ptx_version, is_from_mlir)
    }

    fn link(&self, parts: Parts, request: &Request) -> Result<Artifact> {
        if request.kind == Kind::Llvm {
            return llvm_ir::link(parts, |_, _| Ok(()));
        }
        let (text, ptx_version) = link::join(&parts);
        finish(text, ptx_version, parts.manifest, request)
    }
}

fn machine(request: &Request, ptx_version: u32) -> Machine {
    let features = format!("+ptx{ptx_version}");
    Machine::new(TRIPLE, request.target.arch(), &features, "", request.settings.opt_level)
}

/// Also chooses the version of PTX.
fn from_mlir(
    module: mlir::Module,
    kernels: Vec<Kernel>,
    request: &Request,
) -> Result<(Translated, Vec<Kernel>, u32)> {
    let target = &request.target;
    let machine = machine(request, target.ptx_version());
    let conversion = format!(
        "convert-gpu-to-nvvm{{index-bitwidth={}}},convert-nvvm-to-llvm,convert-math-to-llvm",
        request.settings.index_bits
    );
    let (code, kernels) =
        gpu::from_mlir(module, kernels, &warp::Warp, FINISH, &conversion, request, &machine)?;
    for (function, kernel) in gpu::entry_points(&code, &kernels, PTX_KERNEL) {
        if !ptx::is_identifier(kernel.name()) {
            return Err(kernel.place.clone().error(format!(
                "`{}` cannot be a name in PTX, which allows letters, digits, `_` and `$`",
                kernel.name()
            )));
        }
        if let Some([x, y, z]) = kernel.workgroup_size() {
            function.set_attribute("nvvm.reqntid", &format!("{x},{y},{z}"));
        }
    }
    // Upstream allocates the arguments where it prints, so a loop would take more stack on each trip.
    let vprintf = code.module.function("vprintf");
    for instruction in code.module.functions().into_iter().flat_map(Global::instructions) {
        if vprintf.is_some() && instruction.callee() == vprintf {
            instruction.hoist_stack_operands();
        }
    }
    let oldest =
        || Some(version::for_code(&code.module, target.arch())?.max(version::for_chip(target.arch())));
    let ptx_version = target.chosen_ptx_version().or_else(oldest).unwrap_or(target.ptx_version());
    Ok((code, kernels, ptx_version))
}

fn generate(
    mut code: Translated,
    kernels: Vec<Kernel>,
    request: &Request,
    ptx_version: u32,
    is_from_mlir: bool,
) -> Result<Artifact> {
    let machine = &machine(request, ptx_version);
    retarget::functions(&code, request, machine)?;
    let data = plan::share(&code.module, request);
    gpu::redirect_intrinsics(&code, request, |name, double| double || name != "exp2");
    device::libraries(&mut code, &[("__nv_", Tool::Libdevice)], "", machine)?;
    // As nvcc does by default. LLVM would answer 0, and libdevice would then approximate.
    for question in ["__CUDA_PREC_SQRT", "__CUDA_PREC_DIV"] {
        code.module.answer_calls("__nvvm_reflect", question, 1);
    }
    code.module.optimize(machine)?;
    // Where the mask is a constant, code generation drops what a load gives for the lanes that are off, and
    // dies on some numbers of lanes.
    code.module.expand_masked_accesses(machine)?;
    atomics::repair(&mut code.module, chip_number(&machine.processor).unwrap_or(0), is_from_mlir);
    gpu::check_symbols(&code, &SUPPLIED, &data)?;
    let manifest = gpu::manifest(&code, kernels, PTX_KERNEL, |function| {
        function.attribute("nvvm.reqntid")?.split(',').map(|size| size.trim().parse().ok()).collect()
    });
    if let Some(kernel) = manifest
        .kernels
        .iter()
        .find(|kernel| kernel.workgroup_memory > MAX_STATIC_SHARED && !machine.processor.ends_with('a'))
    {
        return Err(code.place(&kernel.name).error(format!(
            "the kernel `{}` declares {} bytes of workgroup memory, and {} allows {MAX_STATIC_SHARED}",
            kernel.name, kernel.workgroup_memory, machine.processor
        )));
    }

    // There is no library to call for conversions between floats and wider integers.
    llvm::set_option(c"-expand-fp-convert-bits=64");
    let ir = (request.kind == Kind::Llvm).then(|| code.module.to_text());
    if request.is_unit() {
        link::make_names_unique(&code.module);
    }
    let text = String::from_utf8_lossy(&machine.assembly(code.module)?).into_owned();
    // Code generation can bring in calls of its own.
    let undefined_symbols = ptx::undefined_symbols(&text, false, &data)?;
    resources::remark(&text, &manifest.kernels, request);
    finish(ir.unwrap_or(text), ptx_version, Manifest { undefined_symbols, ..manifest }, request)
}

/// `text` is the artifact, unless that is a cubin.
fn finish(text: String, ptx_version: u32, manifest: Manifest, request: &Request) -> Result<Artifact> {
    let bytes = match request.kind {
        // ptxas does not optimise what is marked so. It keeps the lines without the mark.
        Kind::Cubin if request.settings.opt_level > 0 => {
            let target = format!(".target {}", request.target.arch());
            ptx::assemble(&text.replacen(&format!("{target}, debug"), &target, 1), request, false)?
        }
        Kind::Cubin => ptx::assemble(&text, request, false)?,
        _ => text.into_bytes(),
    };
    let driver = Some(version::driver(&bytes, ptx_version, request));
    Ok(Artifact { bytes, manifest: Manifest { driver, ..manifest } })
}
