//! AMD GPUs: code objects from LLVM and lld.

mod link;
mod resources;
mod version;
mod wave;

use super::{Artifact, Backend, gpu, processor, retarget};
use crate::{
    ir::{
        llvm::{self, Machine},
        mlir::{self, Attr, Builder},
    },
    job::Request,
    link::{
        device, elf, llvm_ir,
        plan::{self, Parts},
    },
    lower::{
        Input, Stage,
        kernel::{Kernel, MAX_THREADS},
        rewrite,
        translate::Translated,
    },
    report::{Failure, Result},
    toolchain::Tool,
};
use kiln_proto::{Kind, Target, v1::Manifest, worker::Architecture};
use wave::Wave;

const TRIPLE: &str = "amdgcn-amd-amdhsa";
pub const AMDGPU_KERNEL: u32 = 91;

const FINISH: &[Stage] = &[
    gpu::TEMPORARIES_TO_STACK,
    rewrite(&["cf.assert"], &trap_on_failed_assertions),
    rewrite(&["func.call"], &keep_sign_of_zero),
];

pub struct Rocdl;

/// The chips that ROCm loads code for: no marketing names, and nothing before GFX7.
fn is_usable(name: &str) -> bool {
    name.starts_with("gfx") && !name.starts_with("gfx6") && !name.ends_with("generic")
}

impl Backend for Rocdl {
    fn architectures(&self) -> Vec<Architecture> {
        let mut architecture = processor::architecture(TRIPLE, is_usable);
        architecture.features.extend(version::FEATURES.map(|(name, ..)| name.into()));
        architecture.features.sort();
        vec![architecture]
    }

    fn tools(&self, _: Kind) -> Vec<&'static str> {
        [Tool::Ocml, Tool::Ockl].map(Tool::name).into()
    }

    fn check(&self, target: &Target) -> Result<()> {
        processor::check_with(target, is_usable, &version::FEATURES.map(|(name, ..)| name))?;
        let own = llvm::enabled_features(TRIPLE, target.arch(), "");
        let supported = |name: &str| match name {
            "xnack" | "sramecc" => own.contains(&format!("{name}-support")),
            "wavefrontsize32" => !own.contains("wavefrontsize64"),
            "wavefrontsize64" => !own.contains("wavefrontsize32"),
            _ => true,
        };
        match target.features().find(|(name, _)| !supported(name)) {
            Some((name, _)) => Err(Failure::request(format!("{} has no choice of `{name}`", target.arch()))),
            None => Ok(()),
        }
    }

    fn lower(&self, input: Input, request: &Request) -> Result<Artifact> {
        let machine = machine(request);
        let (code, kernels) = match input {
            Input::Mlir(module, kernels) => from_mlir(module, kernels, request, &machine)?,
            Input::Llvm(module) => (retarget::adopt(module, request, &machine)?, Vec::new()),
            Input::Ptx(_) => return Err(Failure::input("rocdl does not take PTX")),
        };
        generate(code, kernels, request, &machine)
    }

    fn link(&self, mut parts: Parts, request: &Request) -> Result<Artifact> {
        if request.kind == Kind::Llvm {
            return llvm_ir::link(parts, |_, _| Ok(()));
        }
        Ok(Artifact { bytes: loadable(link::objects(&mut parts), request)?, manifest: parts.manifest })
    }
}

fn machine(request: &Request) -> Machine {
    let target = &request.target;
    let features = processor::feature_string(target, &[&format!("wavefrontsize{}", Wave::of(target).lanes)]);
    Machine::new(TRIPLE, target.arch(), &features, "", request.settings.opt_level)
}

fn loadable(objects: elf::Objects, request: &Request) -> Result<Vec<u8>> {
    elf::shared_object(objects, Vec::new(), &["--no-undefined"], &request.scratch)
}

/// There is no `__assertfail` to call.
fn trap_on_failed_assertions(module: &mut mlir::Module, _: &Request) -> Result<()> {
    for op in module.op().find("cf.assert") {
        Builder::before(op).text(&[("holds", op.operand(0))], "scf.if %holds {} else { llvm.intr.trap }");
        op.erase();
    }
    Ok(())
}

/// ocml gives +0 for -0 in these functions, where C gives the argument back.
///
/// ```mlir
/// call @__ocml_expm1_f32(%x)  =>  %x == 0 ? %x : call @__ocml_expm1_f32(%x)
/// ```
fn keep_sign_of_zero(module: &mut mlir::Module, _: &Request) -> Result<()> {
    for call in module.op().find("func.call") {
        let (name, _) = call.attr("callee").and_then(Attr::as_symbol).unwrap_or_default();
        if ["__ocml_expm1_f32", "__ocml_expm1_f64", "__ocml_log1p_f32", "__ocml_log1p_f64"].contains(&name) {
            let (at, ty) = (Builder::before(call), call.result().ty());
            let source = format!(
                "%zero = arith.constant 0.0 : {ty}
                 %is_zero = arith.cmpf oeq, %x, %zero : {ty}
                 %0 = arith.select %is_zero, %x, %result : {ty}"
            );
            let inputs = [("x", call.operand(0)), ("result", at.insert(call.duplicate()).result())];
            call.replace(&at.text(&inputs, &source).results());
        }
    }
    Ok(())
}

fn from_mlir(
    module: mlir::Module,
    kernels: Vec<Kernel>,
    request: &Request,
    machine: &Machine,
) -> Result<(Translated, Vec<Kernel>)> {
    let chip = &machine.processor;
    let conversion = format!(
        "amdgpu-emulate-atomics{{chipset={chip}}},convert-gpu-to-rocdl{{chipset={chip} runtime=HIP index-bitwidth={}}}",
        request.settings.index_bits
    );
    let (code, kernels) =
        gpu::from_mlir(module, kernels, &Wave::of(&request.target), FINISH, &conversion, request, machine)?;
    for (function, kernel) in gpu::entry_points(&code, &kernels, AMDGPU_KERNEL) {
        let threads = kernel.workgroup_size().map(|size| size.iter().product::<u32>());
        function.set_attribute(
            "amdgpu-flat-work-group-size",
            &format!("{},{}", threads.unwrap_or(1), threads.unwrap_or(MAX_THREADS)),
        );
        function.set_attribute("uniform-work-group-size", "true");
        if let Some(size) = kernel.workgroup_size() {
            function.set_metadata("reqd_work_group_size", &size);
        }
    }
    Ok((code, kernels))
}

/// The constants by which ocml and ockl choose their code. Defining them here, and not linking the
/// files that ROCm has for each, lets an older ROCm serve newer chips.
fn library_settings(target: &Target, code_object: u32) -> String {
    let lanes = Wave::of(target).lanes;
    let digits = &target.arch()["gfx".len()..];
    let (major, rest) = digits.split_at(digits.len() - 2);
    let digit = |text: &str, radix| u64::from_str_radix(text, radix).unwrap_or(0);
    let settings = [
        ("ISA_version", "i32", digit(major, 10) * 1000 + digit(&rest[..1], 16) * 100 + digit(&rest[1..], 16)),
        ("ABI_version", "i32", u64::from(code_object) * 100),
        ("wavefrontsize64", "i8", (lanes == 64).into()),
        ("wavefrontsize_log2", "i32", lanes.ilog2().into()),
        ("correctly_rounded_sqrt32", "i8", 1),
        ("daz_opt", "i8", 0),
        ("finite_only_opt", "i8", 0),
        ("unsafe_math_opt", "i8", 0),
    ];
    settings
        .map(|(name, ty, value)| {
            format!("@__oclc_{name} = linkonce_odr addrspace(4) constant {ty} {value}\n")
        })
        .concat()
}

fn generate(
    mut code: Translated,
    kernels: Vec<Kernel>,
    request: &Request,
    machine: &Machine,
) -> Result<Artifact> {
    retarget::functions(&code, request, machine)?;
    let data = plan::share(&code.module, request);
    let has_instruction =
        |name: &str| ["sin", "cos", "exp", "exp2", "log", "log2", "log10", "pow"].contains(&name);
    gpu::redirect_intrinsics(&code, request, |name, double| double || !has_instruction(name));
    let code_object = version::settle(&code.module, &request.target)?;
    let settings = library_settings(&request.target, code_object);
    device::libraries(&mut code, &[("__ocml_", Tool::Ocml), ("__ockl_", Tool::Ockl)], &settings, machine)?;
    // LLVM takes an address inside a generic variable to be in the space of whatever it is chosen beside.
    code.module.place_variables(gpu::GLOBAL_SPACE);
    code.module.optimize(machine)?;
    // Code generation promotes arrays on the stack once more.
    code.module.shield_stack_indices();
    gpu::check_symbols(&code, &[], &data)?;
    let manifest =
        gpu::manifest(&code, kernels, AMDGPU_KERNEL, |function| function.metadata("reqd_work_group_size"));
    resources::remark(&code.module, machine)?;
    let bytes = match request.kind {
        Kind::Llvm => code.module.to_text().into_bytes(),
        Kind::Asm => machine.assembly(code.module)?,
        _ if request.is_unit() => machine.object(code.module)?,
        _ => loadable(machine.object(code.module)?.into(), request)?,
    };
    Ok(Artifact { bytes, manifest: Manifest { driver: Some(version::driver(code_object)), ..manifest } })
}
