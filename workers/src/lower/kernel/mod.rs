//! Finds the kernels of a module and brings them to one form.
//!
//! Afterwards the module is flat, and a kernel is a `func.func` without arguments, into which every
//! function that touches the launch is inlined. It sees its launch only through these ops:
//!
//! ```mlir
//! %word = "kiln.constant"() {ordinal = 2} : () -> i32
//! // A view that starts %bytes into the binding. Offset, sizes and strides are all spelt out.
//! %view = "kiln.binding"(%bytes, %offset, %size, %stride) {binding = 0} : (...) -> memref<?xf32>
//! %x = gpu.thread_id x        // and gpu.block_id, gpu.block_dim, gpu.grid_dim
//! ```
//!
//! Workgroup memory is `memref.global`s in the workgroup space.

mod arguments;
pub mod collective;
mod find;
mod flatten;
mod hal;
mod host;
pub mod inline;
pub mod launch;
pub mod layout;
pub mod memory;
mod printf;
mod shuffles;
mod sizes;
pub mod uniform;
pub mod width;

pub use host::{Calls, is_native_kernel, is_on_device, refuse_strays, settle};

use crate::{
    ir::mlir::{Module, Op},
    job::Request,
    lower,
    report::{Place, Result},
};
use kiln_proto::{Family, v1};

/// The most threads in a workgroup whose size is chosen at launch.
pub const MAX_THREADS: u32 = 1024;

/// The first one in the input stays, on the module itself.
pub const SPIRV_ENVIRONMENT: &str = "spirv.target_env";

pub const AXES: [&str; 3] = ["x", "y", "z"];

pub struct Kernel {
    pub manifest: v1::Kernel,
    pub place: Place,
    /// The bindings that the source promises do not overlap any other.
    pub unaliased: Vec<usize>,
    /// A HAL dispatch that knows nothing of threads: its body runs once for a whole workgroup.
    pub single_threaded: bool,
}

impl Kernel {
    /// One that has been found, and not yet prepared.
    pub fn described_by(manifest: v1::Kernel, function: Op) -> Kernel {
        Kernel { manifest, place: function.place(), unaliased: Vec::new(), single_threaded: false }
    }

    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub fn workgroup_size(&self) -> Option<[u32; 3]> {
        self.manifest.workgroup_size[..].try_into().ok()
    }

    pub fn function<'m>(&self, module: &'m Module) -> Op<'m> {
        module.symbol(self.name()).expect("passes keep public functions")
    }
}

/// The axis of an op such as `gpu.thread_id`.
pub fn axis(op: Op) -> usize {
    let name = op.attr("dimension").map(|dimension| dimension.case());
    AXES.iter().position(|axis| Some(*axis) == name.as_deref()).unwrap_or(0)
}

/// Leaves the module flat, and each kernel a `func.func`.
pub fn gather(module: &Module, request: &Request) -> Result<Vec<Kernel>> {
    let family = request.target.family();
    let environment = (family == Family::Spirv)
        .then(|| module.op().walk().into_iter().find_map(|op| op.attr(SPIRV_ENVIRONMENT)));
    lower::tosa::lower_variables(module)?;
    let exports = flatten::flatten(module, family)?;
    environment.flatten().inspect(|&environment| module.op().set_attr(SPIRV_ENVIRONMENT, environment));
    let kernels = find::kernels(module, &exports, request)?;
    for function in module.body().ops() {
        let layout = function.symbol().and_then(|name| exports.get(name)?.layout);
        layout.inspect(|&layout| function.set_attr(hal::EXPORTED_LAYOUT, layout));
    }
    Ok(kernels)
}

/// The same, without host code. Also gives the names of the host functions that are left out.
pub fn identify(module: &Module, request: &Request) -> Result<(Vec<Kernel>, Vec<String>)> {
    let (family, kernels) = (request.target.family(), gather(module, request)?);
    let left_out = host::leave_out(module, &kernels, family)?;
    if !kernels.is_empty() || family != Family::Cpu {
        memory::unify_spaces(module);
    }
    Ok((kernels, left_out))
}

/// Brings the kernels that [`identify`] has found to their one form.
pub fn prepare(module: &mut Module, kernels: &mut [Kernel], request: &Request) -> Result<()> {
    let family = request.target.family();
    printf::promote_arguments(module)?;
    module.op().find("gpu.rotate").into_iter().for_each(shuffles::from_rotation);
    if kernels.is_empty() && family == Family::Cpu {
        return Ok(());
    }
    module.verify()?;
    module.run("symbol-dce")?;
    // Inlining would put affine ops where their operands are no longer valid symbols.
    lower::affine::lower(module, request)?;
    inline::into_kernels(module, kernels, family)?;
    for kernel in kernels {
        let function = kernel.function(module);
        if kernel.manifest.source == "hal" {
            hal::lower(function, kernel, request)?;
        } else if kernel.manifest.abi == "kiln" {
            arguments::lower(function, kernel, request.settings.index_bits)?;
        }
        sizes::apply(function, kernel, family);
        collective::lower(module, function, kernel, &request.target);
        memory::declare_workgroup_memory(module, function)?;
    }
    module.verify()?;
    module.run("symbol-dce")
}
