//! What runs kernels: memory, copies and launches, in order.

use crate::{Dispatch, Result, runtime::Allocation};
use kiln_proto::v1;

/// An address on the CPU and under CUDA, and a handle under Vulkan.
pub type Memory = u64;

/// The kernels that a device is opened for.
pub struct Kernels {
    pub manifest: v1::Manifest,
    pub images: Vec<Vec<u8>>,
    /// For each kernel of the manifest.
    pub image_of: Vec<usize>,
}

/// One launch, in the terms of the kernel ABI.
pub struct Work<'a> {
    /// Its place in the manifest.
    pub kernel: usize,
    pub grid: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub workgroup_memory: u32,
    pub bindings: &'a [Memory],
    pub constants: &'a [u32],
}

/// Callers keep within what they have allocated. A launch may end later, but before anything that follows it.
pub trait Device: Send {
    /// Comes first on each thread that uses it.
    fn enter(&mut self) -> Result<()> {
        Ok(())
    }
    fn allocate(&mut self, bytes: usize) -> Result<Memory>;
    fn free(&mut self, memory: Memory);
    /// Hands over what it has allocated, if that is the host's memory.
    fn take(&mut self, _: Memory) -> Option<Allocation> {
        None
    }
    fn write(&mut self, memory: Memory, bytes: &[u8]) -> Result<()>;
    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) -> Result<()>;
    fn copy(&mut self, to: Memory, from: Memory, bytes: usize) -> Result<()>;
    fn launch(&mut self, work: &Work) -> Result<()>;
    /// Waits for all launches, and gives the first's failure.
    fn finish(&mut self) -> Result<()>;
}

impl Kernels {
    pub fn of_one(manifest: &v1::Manifest, kernel: &v1::Kernel, image: &[u8]) -> Kernels {
        let manifest = v1::Manifest { kernels: vec![kernel.clone()], ..manifest.clone() };
        Kernels { manifest, images: vec![image.into()], image_of: vec![0] }
    }
}

/// Copies the buffers in, runs the device's only kernel to its end, and copies them out.
pub fn run_once(device: &mut dyn Device, dispatch: &mut Dispatch, workgroup_memory: u32) -> Result<()> {
    let mut bindings = Vec::new();
    for buffer in &dispatch.buffers {
        let memory = device.allocate(buffer.bytes.len()).map_err(|error| error.about(&buffer.name))?;
        device.write(memory, &buffer.bytes)?;
        bindings.push(memory);
    }
    let Dispatch { grid, workgroup_size, ref constants, .. } = *dispatch;
    device.launch(&Work {
        kernel: 0,
        grid,
        workgroup_size,
        workgroup_memory,
        bindings: &bindings,
        constants,
    })?;
    device.finish()?;
    dispatch
        .buffers
        .iter_mut()
        .zip(bindings)
        .try_for_each(|(buffer, memory)| device.read(memory, 0, &mut buffer.bytes))
}
