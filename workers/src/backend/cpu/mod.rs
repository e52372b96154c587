//! x86-64, AArch64 and RISC-V 64.

mod contraction;
mod entry;
mod namesakes;
mod runtime;
mod thread;

use super::{Artifact, Backend, processor, retarget};
use crate::{
    ir::{
        llvm::{self, Machine},
        mlir::{self, Attr, Op},
    },
    job::Request,
    link::{
        self, elf,
        plan::{self, Parts},
    },
    lower::{
        self, Input,
        kernel::{self, Kernel},
        translate::{self, Translated},
    },
    report::{Failure, Result},
};
use kiln_proto::{
    Allocator, Cpu as Isa, Kind, Target,
    v1::{Function, Manifest},
    worker::Architecture,
};
use namesakes::Namesake;
use std::collections::HashSet;

/// What Linux takes for granted on RISC-V: RV64GC.
const RISCV_BASELINE: [&str; 7] = ["m", "a", "f", "d", "c", "zicsr", "zifencei"];

pub struct Cpu;

/// LLVM lists 32-bit processors too, and dies on them only once it generates code.
fn is_64_bit(isa: Isa, processor: &str) -> bool {
    isa == Isa::Aarch64 || llvm::enabled_features(isa.triple(), processor, "").contains("64bit")
}

impl Backend for Cpu {
    fn architectures(&self) -> Vec<Architecture> {
        Isa::ALL.map(|isa| processor::architecture(isa.triple(), |name| is_64_bit(isa, name))).into()
    }

    fn tools(&self, _: Kind) -> Vec<&'static str> {
        Vec::new()
    }

    fn check(&self, target: &Target) -> Result<()> {
        processor::check(target, |name| target.cpu().is_some_and(|isa| is_64_bit(isa, name))).map_err(
            |failure| {
                let has_it = |isa: &Isa| {
                    Some(*isa) != target.cpu() && llvm::processors(isa.triple()).contains(target.arch())
                };
                match Isa::ALL.into_iter().find(has_it) {
                    Some(isa) => failure
                        .note(format!("for that processor, add `,triple={}` to the target", isa.triple())),
                    None => failure,
                }
            },
        )
    }

    fn lower(&self, input: Input, request: &Request) -> Result<Artifact> {
        let mlir = if let Input::Mlir(module, _) = &input { Some(module) } else { None };
        let machine = machine(request, mlir);
        let namesakes = mlir.map(namesakes::find).unwrap_or_default();
        let (mut code, manifest) = match input {
            Input::Mlir(module, kernels) => from_mlir(module, kernels, request, &machine)?,
            Input::Llvm(module) => (retarget::adopt(module, request, &machine)?, Manifest::default()),
            Input::Ptx(_) => return Err(Failure::input("cpu does not take PTX")),
        };
        retarget::functions(&code, request, &machine)?;
        plan::share(&code.module, request);
        namesakes.iter().for_each(|namesake| namesake.rename(&code.module));
        code.module.make_position_independent();
        code.module.optimize(&machine)?;
        if request.target.cpu() == Some(Isa::X86_64) {
            code.module.guard_x86(&machine);
        }
        generate(code.module, manifest, &namesakes, request, &machine)
    }

    /// Another unit's calls of the library would be linked to an exported namesake.
    fn can_link(&self, input: &Input, kind: Kind) -> bool {
        let has_namesake = |module| namesakes::find(module).iter().any(|namesake| namesake.is_exported);
        kind != Kind::Asm && !matches!(input, Input::Mlir(module, _) if has_namesake(module))
    }

    fn link(&self, parts: Parts, request: &Request) -> Result<Artifact> {
        if request.kind == Kind::Llvm {
            return link::llvm_ir::link(parts, |module, undefined| {
                runtime::link_conversions(module, undefined, &machine(request, None)).map(drop)
            });
        }
        let Parts { pieces, data, hidden, mut manifest, .. } = parts;
        let defined = pieces.iter().flat_map(|piece| elf::defined_symbols(piece));
        let defined: HashSet<String> = defined.chain(data.iter().map(|(data, _)| data.symbol())).collect();
        manifest.undefined_symbols.retain(|symbol| !defined.contains(symbol));
        let objects = elf::Objects { objects: pieces, data, note: None, appendix: None };
        let bytes = match request.kind {
            Kind::So => shared_object(objects, &manifest, request)?,
            _ => elf::one_object(objects, &hidden, &request.scratch)?,
        };
        Ok(Artifact { bytes, manifest })
    }
}

/// The rows, and the bytes in a row, of a tile that fits in the target's vector registers.
pub fn register_tile(request: &Request) -> (u32, u32) {
    contraction::register_tile(&machine(request, None))
}

fn machine(request: &Request, module: Option<&mlir::Module>) -> Machine {
    let target = &request.target;
    let is_riscv = target.cpu() == Some(Isa::Riscv64);
    let mut features = processor::feature_string(
        target,
        if is_riscv && target.arch() == Isa::Riscv64.baseline() { &RISCV_BASELINE } else { &[] },
    );
    if let (Some(Isa::X86_64), Some(module)) = (target.cpu(), module) {
        runtime::keep_bfloat_subnormals(module, &mut features);
    }
    let hard_float =
        is_riscv && llvm::enabled_features(target.triple(), target.arch(), &features).contains("d");
    Machine::new(
        target.triple(),
        target.arch(),
        &features,
        if hard_float { "lp64d" } else { "" },
        request.settings.opt_level,
    )
}

fn from_mlir(
    mut module: mlir::Module,
    mut kernels: Vec<Kernel>,
    request: &Request,
    machine: &Machine,
) -> Result<(Translated, Manifest)> {
    let settings = &request.settings;
    kernel::prepare(&mut module, &mut kernels, request)?;
    translate::refuse_foreign_ops(&module, request)?;
    lower::suspects::refuse_types(&module, request, machine)?;
    if let Some(op) = module
        .op()
        .find("memref.extract_aligned_pointer_as_index")
        .first()
        .filter(|_| settings.index_bits == 32)
    {
        return Err(op.error("a pointer does not fit in an `index` of 32 bits"));
    }
    lower::run(lower::TO_BUFFERS, &mut module, request)?;
    contraction::tile(&mut module, machine)?;
    lower::run(lower::TO_LOOPS, &mut module, request)?;
    for dispatch in kernels.iter().filter(|kernel| kernel.single_threaded) {
        dispatch.function(&module).find("vector.reduction").into_iter().for_each(allow_any_order);
    }
    let is_kernel = |op: Op| kernels.iter().any(|kernel| Some(kernel.name()) == op.symbol());
    let is_hidden =
        |op: Op| request.hidden.as_ref().zip(op.symbol()).is_some_and(|(hidden, name)| hidden.contains(name));
    let plain = module
        .body()
        .ops()
        .into_iter()
        .filter(|&op| op.is("func.func") && op.is_public() && !is_kernel(op) && !is_hidden(op));
    let functions = plain.map(|function| export(function, settings.c_interface)).collect();
    thread::lower(&module, &mut kernels, settings.index_bits)?;
    module.run("convert-scf-to-cf")?;
    let custom = matches!(settings.allocator, Allocator::Custom { .. });
    module.convert_to_llvm(settings.index_bits, settings.allocator == Allocator::AlignedAlloc, custom)?;

    let mut code = translate::translate(module, request, machine)?;
    runtime::link(&mut code.module, settings, machine)?;
    for kernel in &kernels {
        entry::wrap(&mut code.module, kernel, machine)?;
    }
    entry::suspend_at_barriers(&mut code.module, machine)?;
    let described = kernels.into_iter().map(|kernel| kernel.manifest).collect();
    Ok((code, Manifest { kernels: described, functions, ..Default::default() }))
}

/// IREE's own CPU back end does this, so its dispatches reduce vectors in their innermost loops.
fn allow_any_order(reduction: Op) {
    let is_strict = reduction.attr("fastmath").is_none_or(|flags| flags.to_string().contains("<none>"));
    if is_strict && reduction.result().ty().float_bits().is_some() {
        reduction.set_attr("fastmath", Attr::parse("#arith.fastmath<reassoc>"));
    }
}

/// Describes a plain function, and asks for its wrapper if all are to have one.
fn export(function: Op, c_interface: bool) -> Function {
    if c_interface {
        function.set_attr("llvm.emit_c_interface", Attr::unit());
    }
    let (arguments, results) =
        function.attr("function_type").and_then(|ty| ty.as_type()?.signature()).unwrap_or_default();
    let spelt = |types: Vec<mlir::Type>| types.iter().map(ToString::to_string).collect();
    Function {
        name: function.symbol().unwrap_or_default().into(),
        arguments: spelt(arguments),
        results: spelt(results),
        c_interface: function.attr("llvm.emit_c_interface").is_some(),
        sparse_tensors: lower::sparse::describe(function),
    }
}

fn generate(
    mut module: llvm::Module,
    mut manifest: Manifest,
    namesakes: &[Namesake],
    request: &Request,
    machine: &Machine,
) -> Result<Artifact> {
    // Only the object tells which helpers code generation calls, and whether inline assembly is valid.
    let mut object = machine.object(module.duplicate())?;
    let undefined = elf::undefined_symbols(&object);
    let renames = namesakes.iter().map(|namesake| namesake.restore(&module, &undefined, request.kind));
    let renames = renames.collect::<Result<Vec<_>>>()?.concat();
    // LLVM's linker would drop them, since no IR calls them.
    let is_for_later = request.is_unit() && request.kind == Kind::Llvm;
    if (!is_for_later && runtime::link_conversions(&mut module, &undefined, machine)?)
        || namesakes.iter().any(|namesake| namesake.is_exported)
    {
        object = machine.object(module.duplicate())?;
    }
    let object = elf::rename(object, &renames, false)?;
    manifest.undefined_symbols = elf::undefined_symbols(&object);
    if let Some(name) = manifest.undefined_symbols.iter().find(|name| name.starts_with("llvm.")) {
        return Err(Failure::input(format!(
            "LLVM 22 does not know the intrinsic `{name}`, so a newer LLVM must have written it"
        )));
    }
    let bytes = match request.kind {
        Kind::Llvm => module.to_text().into_bytes(),
        Kind::Asm => machine.assembly(module)?,
        Kind::So => shared_object(object.into(), &manifest, request)?,
        _ => object,
    };
    Ok(Artifact { bytes, manifest })
}

pub fn shared_object(objects: elf::Objects, manifest: &Manifest, request: &Request) -> Result<Vec<u8>> {
    let libraries = runtime::system_libraries(&manifest.undefined_symbols);
    elf::shared_object(objects, libraries, &["-Bsymbolic", "--eh-frame-hdr"], &request.scratch)
}
