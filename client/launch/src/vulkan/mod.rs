//! Kernels on any Vulkan device.

mod compute;
mod features;
mod instance;
mod module;
mod subgroups;

use crate::{
    Error, Result, check_axes,
    device::{Device, Kernels, Memory, Work},
    find_device, product,
};
use ash::vk;
use compute::{Compute, Pipeline};
use instance::{Adapter, Instance};
use kiln_proto::v1;
use module::Module;
use std::collections::HashMap;

/// The fields are dropped in order.
pub struct Vulkan {
    compute: Compute,
    adapter: Adapter,
    kernels: Vec<(v1::Kernel, Module)>,
    /// By kernel and workgroup size. Each is made for its first launch.
    pipelines: HashMap<(usize, [u32; 3]), Pipeline>,
    _instance: Instance,
}

impl Vulkan {
    pub fn open(kernels: &Kernels, wanted: Option<&str>) -> Result<Vulkan> {
        let read = |(kernel, &image): (&v1::Kernel, &usize)| {
            Ok((kernel.clone(), Module::read(&kernels.images[image], &kernel.name)?))
        };
        let kernels =
            kernels.manifest.kernels.iter().zip(&kernels.image_of).map(read).collect::<Result<Vec<_>>>()?;
        let instance = Instance::new()?;
        let adapter = choose(instance.adapters()?, wanted)?;
        let compute = instance.open(&adapter, kernels.iter().map(|(_, module)| module))?;
        Ok(Vulkan { compute, adapter, kernels, pipelines: HashMap::new(), _instance: instance })
    }
}

impl Device for Vulkan {
    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        let (device, limit) =
            (&self.adapter.name, self.adapter.properties.limits.max_storage_buffer_range as usize);
        if bytes.next_multiple_of(4) > limit {
            return Err(Error::machine(format!(
                "a buffer on {device} holds at most {limit} bytes, and this needs {bytes}"
            )));
        }
        self.compute.allocate(bytes)
    }

    fn free(&mut self, memory: Memory) {
        self.compute.free(memory);
    }

    fn write(&mut self, memory: Memory, bytes: &[u8]) -> Result<()> {
        self.compute.contents(memory).map(|contents| contents[..bytes.len()].copy_from_slice(bytes))
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.compute
            .contents(memory)
            .map(|contents| bytes.copy_from_slice(&contents[offset..][..bytes.len()]))
    }

    fn copy(&mut self, to: Memory, from: Memory, bytes: usize) -> Result<()> {
        self.compute.copy(to, from, bytes).map_err(failed("copy a buffer"))
    }

    fn launch(&mut self, work: &Work) -> Result<()> {
        let (adapter, (kernel, module), key) =
            (&self.adapter, &self.kernels[work.kernel], (work.kernel, work.workgroup_size));
        check_axes("grid", work.grid, adapter.properties.limits.max_compute_work_group_count, &adapter.name)?;
        if !self.pipelines.contains_key(&key) {
            check_limits(adapter, kernel, work)?;
            let subgroups = adapter.subgroups.choose(
                kernel,
                work.workgroup_size,
                module.version >= (1, 6),
                &adapter.name,
            )?;
            let pipeline = self.compute.pipeline(module, work.workgroup_size, subgroups, layout(kernel));
            self.pipelines.insert(key, pipeline.map_err(failed("compile the module for the device"))?);
        }
        let constants = Vec::from_iter(work.constants.iter().flat_map(|word| word.to_le_bytes()));
        let in_buffer = kernel.constants_in_buffer.then(|| self.compute.filled(&constants)).transpose()?;
        let (bindings, pushed) =
            ([work.bindings, in_buffer.as_slice()].concat(), &constants[..layout(kernel).1 as usize]);
        let recorded = self.compute.dispatch(&self.pipelines[&key], &bindings, pushed, work.grid);
        in_buffer.inspect(|&memory| self.compute.free(memory));
        recorded.map_err(failed("run the kernel"))
    }

    fn finish(&mut self) -> Result<()> {
        self.compute.submit().map_err(failed("run the kernel"))
    }
}

/// The device that was asked for, or else the likely fastest.
fn choose(mut adapters: Vec<Adapter>, wanted: Option<&str>) -> Result<Adapter> {
    use vk::PhysicalDeviceType as Type;
    let rank = |adapter: &Adapter| {
        let order = [Type::DISCRETE_GPU, Type::INTEGRATED_GPU, Type::VIRTUAL_GPU];
        order.iter().position(|&ty| ty == adapter.properties.device_type).unwrap_or(order.len())
    };
    let best = (0..adapters.len()).min_by_key(|&n| rank(&adapters[n]));
    let best = best.ok_or_else(|| no_driver("no device has Vulkan 1.1 and a compute queue"))?;
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.name.clone()).collect();
    Ok(adapters.swap_remove(wanted.map_or(Ok(best), |wanted| find_device(wanted, &names))?))
}

/// How many storage buffers it has, and how many bytes of push constants.
fn layout(kernel: &v1::Kernel) -> (u32, u32) {
    let bindings = kernel.bindings.len() as u32;
    if kernel.constants_in_buffer { (bindings + 1, 0) } else { (bindings, 4 * kernel.constants) }
}

fn check_limits(adapter: &Adapter, kernel: &v1::Kernel, work: &Work) -> Result<()> {
    let (device, limits, (buffers, pushed)) = (&adapter.name, &adapter.properties.limits, layout(kernel));
    check_axes("workgroup size", work.workgroup_size, limits.max_compute_work_group_size, device)?;
    let needs = [
        ("threads in a workgroup", product(work.workgroup_size), limits.max_compute_work_group_invocations),
        ("bytes of workgroup memory", kernel.workgroup_memory.into(), limits.max_compute_shared_memory_size),
        (
            "storage buffers",
            buffers.into(),
            limits.max_per_stage_descriptor_storage_buffers.min(compute::MAX_BOUND),
        ),
        ("bytes of push constants", pushed.into(), limits.max_push_constants_size),
    ];
    match needs.into_iter().find(|(_, needed, limit)| *needed > (*limit).into()) {
        Some((what, needed, limit)) => {
            Err(Error::machine(format!("`{}` needs {needed} {what}, and {device} has {limit}", kernel.name)))
        }
        None => Ok(()),
    }
}

fn no_driver(why: &str) -> Error {
    Error::machine(format!(
        "cannot use Vulkan: {why}\ninstall the Vulkan loader and a driver; on Debian, libvulkan1 and \
         mesa-vulkan-drivers, which has one for the CPU"
    ))
}

/// For `map_err` on a Vulkan call that was to do `what`.
fn failed(what: &'static str) -> impl Fn(vk::Result) -> Error {
    move |error| Error::machine(format!("Vulkan cannot {what}: {error}"))
}
