//! What `nvvm` and `rocdl` share: the way through a `gpu.module`, entry points, and manifests.

mod dynamic_memory;
pub mod subgroup;

use crate::{
    ir::{
        llvm::{Global, Machine},
        mlir::{Builder, Location, Module, Op, Type},
    },
    job::Request,
    link,
    lower::{
        self, Stage, abi,
        kernel::{self, Kernel, collective},
        rewrite, stack, suspects,
        translate::{self, Translated},
    },
    report::Result,
};
use kiln_proto::v1;

pub const GLOBAL_SPACE: u32 = 1;
pub const WORKGROUP_SPACE: u32 = 3;
pub const CONSTANT_SPACE: u32 = 4;

/// A device has no heap to speak of, and small temporaries do not need one.
pub const TEMPORARIES_TO_STACK: Stage = rewrite(&["memref.alloc"], &stack::promote);

/// `finish` holds the vendor's stages, and `conversion` its passes for a `gpu.module`.
pub fn from_mlir(
    mut module: Module,
    mut kernels: Vec<Kernel>,
    device: &dyn subgroup::Device,
    finish: &[Stage],
    conversion: &str,
    request: &Request,
    machine: &Machine,
) -> Result<(Translated, Vec<Kernel>)> {
    kernel::prepare(&mut module, &mut kernels, request)?;
    translate::refuse_foreign_ops(&module, request)?;
    suspects::refuse_types(&module, request, machine)?;
    for kernel in &mut kernels {
        collective::lower_wide_shuffles(&module, kernel, device.lanes());
    }
    lower::run(lower::TO_BUFFERS, &mut module, request)?;
    lower::run(lower::TO_LOOPS, &mut module, request)?;
    lower::run(finish, &mut module, request)?;
    subgroup::lower(&module, &kernels, device)?;
    dynamic_memory::refuse_size(&module)?;
    for kernel in kernels.iter().filter(|kernel| kernel.manifest.abi == "kiln") {
        abi::add_parameters(
            kernel.function(&module),
            kernel,
            Type::parse("!llvm.ptr<1>"),
            request.settings.index_bits,
        );
    }
    drop_loose_bounds(&module);
    if !request.settings.debug_info {
        // The message of a failed assertion would hold the location.
        module.op().find("cf.assert").into_iter().for_each(|op| op.set_location(Location::unknown()));
    }

    // Upstream's conversions run only on a `gpu.module`. They give C wrappers to the functions directly
    // inside it, and so would rename each call into a device library.
    let contents = module.body().ops();
    let wrapper = Builder::at_end(module.body(), Location::unknown())
        .text(&[], "gpu.module @device { builtin.module {} }");
    move_into(contents, wrapper.children()[0]);
    module.run(&format!("convert-scf-to-cf,gpu.module({conversion},reconcile-unrealized-casts)"))?;
    for name in ["gpu.module", "builtin.module"] {
        let wrapper = module.body().ops().into_iter().find(|op| op.is(name)).expect("it was made above");
        move_into(wrapper.children(), module.op());
        wrapper.erase();
    }
    let code = translate::translate(module, request, machine)?;
    dynamic_memory::declare(&code);
    Ok((code, kernels))
}

/// Upstream cuts the bound of an id to 32 bits, and LLVM then believes what is left of it.
fn drop_loose_bounds(module: &Module) {
    for op in module.op().walk().into_iter().filter(|op| op.dialect() == "gpu") {
        if op.int("upper_bound").is_some_and(|bound| !(1..i32::MAX.into()).contains(&bound)) {
            op.remove_attr("upper_bound");
        }
    }
}

fn move_into<'m>(ops: Vec<Op<'m>>, container: Op<'m>) {
    let end = Builder::at_end(container.blocks()[0], container.location());
    ops.into_iter().for_each(|op| _ = end.insert(op));
}

/// Makes entry points of the functions of `kernels`, and returns each pair.
pub fn entry_points<'m>(
    code: &'m Translated,
    kernels: &'m [Kernel],
    convention: u32,
) -> Vec<(Global<'m>, &'m Kernel)> {
    let pair = |kernel: &'m Kernel| {
        let function = code.module.function(kernel.name()).expect("a kernel is a public function");
        function.set_calling_convention(convention);
        abi::annotate(function, kernel);
        (function, kernel)
    };
    kernels.iter().map(pair).collect()
}

/// Points calls of LLVM's math intrinsics, which the device has no instruction for, at its library.
pub fn redirect_intrinsics(code: &Translated, request: &Request, missing: impl Fn(&str, bool) -> bool) {
    for function in code.module.functions() {
        if let ["llvm", name, ty @ ("f32" | "f64")] = function.name().split('.').collect::<Vec<_>>()[..]
            && [
                "sin", "cos", "tan", "exp", "exp2", "log", "log2", "log10", "pow", "asin", "acos", "atan",
                "atan2", "sinh", "cosh", "tanh",
            ]
            .contains(&name)
            && missing(name, ty == "f64")
        {
            function.redirect(&lower::library_name(request.target.family(), name, ty == "f64"));
        }
    }
}

/// Refuses undefined symbols but for dynamic shared memory, what the driver has `supplied`, and a unit's `data`.
pub fn check_symbols(code: &Translated, supplied: &[&str], data: &[String]) -> Result<()> {
    let is_shared = |global: &Global| !global.is_function() && global.address_space() == WORKGROUP_SPACE;
    let names = code.module.undefined().into_iter().filter(|global| !is_shared(global)).map(Global::name);
    let names = names.filter(|name| !data.contains(name));
    link::device::resolve(names.map(|name| (code.place(&name), name)).collect(), supplied).map(drop)
}

/// Describes the functions with the calling `convention` of kernels. `size_of` reads the workgroup
/// size of one that came as LLVM IR.
pub fn manifest(
    code: &Translated,
    kernels: Vec<Kernel>,
    convention: u32,
    size_of: impl Fn(Global) -> Option<Vec<u32>>,
) -> v1::Manifest {
    let shared =
        code.module.variables().into_iter().filter(|variable| variable.address_space() == WORKGROUP_SPACE);
    let shared: Vec<_> = shared.map(|variable| (variable, variable.reached_from())).collect();
    let mut described: Vec<v1::Kernel> = kernels.into_iter().map(|kernel| kernel.manifest).collect();
    for function in code
        .module
        .functions()
        .into_iter()
        .filter(|function| !function.is_declaration() && function.calling_convention() == convention)
    {
        let name = function.name();
        let index = described.iter().position(|kernel| kernel.name == name).unwrap_or_else(|| {
            let workgroup_size = size_of(function)
                .map(|size| size.into_iter().chain([1; 3]).take(3).collect())
                .unwrap_or_default();
            described.push(v1::Kernel { name, abi: "native".into(), workgroup_size, ..Default::default() });
            described.len() - 1
        });
        for (variable, _) in shared.iter().filter(|(_, users)| users.contains(&function)) {
            described[index].workgroup_memory += variable.size();
            described[index].dynamic_workgroup_memory |= variable.is_declaration() || variable.size() == 0;
        }
    }
    v1::Manifest { kernels: described, ..Default::default() }
}
