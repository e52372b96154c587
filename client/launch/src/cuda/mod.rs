//! Kernels on NVIDIA GPUs, through the driver.

mod driver;

use crate::{
    Error, Result, check_axes,
    device::{Device, Kernels, Memory, Work},
    find_device, product,
};
use driver::{Context, Driver, Function, Gpu};

pub struct Cuda {
    context: Context,
    gpu: Gpu,
    /// Each kernel's name, its function, and the most threads that its registers leave room for.
    kernels: Vec<(String, Function, u32)>,
    /// The kernels that have been launched since the last wait.
    running: Vec<usize>,
}

impl Cuda {
    pub fn open(kernels: &Kernels, wanted: Option<&str>) -> Result<Cuda> {
        let driver = Driver::load()?;
        let mut gpus = driver.gpus()?;
        let names: Vec<String> = gpus.iter().map(|gpu| gpu.name.clone()).collect();
        let chosen = wanted.map_or(Ok(0), |wanted| find_device(wanted, &names))?;
        let gpu =
            gpus.drain(..).nth(chosen).ok_or_else(|| Error::machine("the NVIDIA driver finds no GPU"))?;

        let (mut context, manifest) = (driver.open(&gpu)?, &kernels.manifest);
        let does_not_load = |error: Error| {
            let about =
                format!("the code for {} does not load on {} (sm_{})", manifest.target, gpu.name, gpu.chip);
            let needs = manifest.driver.as_ref().map(|driver| format!("\nit needs {driver}"));
            Error::machine(format!("{about}: {}{}", error.message.trim_end(), needs.unwrap_or_default()))
        };
        kernels.images.iter().try_for_each(|image| context.load(image)).map_err(does_not_load)?;
        let mut found = Vec::new();
        for (kernel, &image) in manifest.kernels.iter().zip(&kernels.image_of) {
            let function = context.function(image, &kernel.name).map_err(does_not_load)?;
            found.push((kernel.name.clone(), function, context.max_threads(function)?));
        }
        Ok(Cuda { context, gpu, kernels: found, running: Vec::new() })
    }
}

impl Device for Cuda {
    fn enter(&mut self) -> Result<()> {
        self.context.make_current()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        self.context.allocate(bytes)
    }

    fn free(&mut self, memory: Memory) {
        self.context.free(memory);
    }

    fn write(&mut self, memory: Memory, bytes: &[u8]) -> Result<()> {
        self.context.write(memory, bytes)
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.finish()?;
        self.context.read(memory + offset as u64, bytes)
    }

    fn copy(&mut self, to: Memory, from: Memory, bytes: usize) -> Result<()> {
        self.context.copy(to, from, bytes)
    }

    fn launch(&mut self, work: &Work) -> Result<()> {
        let (Gpu { name: device, max_grid, max_workgroup_size, .. }, (name, function, most)) =
            (&self.gpu, &self.kernels[work.kernel]);
        check_axes("grid", work.grid, *max_grid, device)?;
        check_axes("workgroup size", work.workgroup_size, *max_workgroup_size, device)?;
        let threads = product(work.workgroup_size);
        if threads > (*most).into() {
            return Err(Error::machine(format!(
                "`{name}` needs {threads} threads in a workgroup, and {device} has room for {most}"
            )));
        }
        if !self.running.contains(&work.kernel) {
            self.running.push(work.kernel);
        }
        self.context.launch(*function, work)
    }

    fn finish(&mut self) -> Result<()> {
        let names =
            Vec::from_iter(self.running.drain(..).map(|kernel| format!("`{}`", self.kernels[kernel].0)));
        if names.is_empty() {
            return Ok(());
        }
        self.context
            .synchronize()
            .map_err(|error| Error::code(format!("{} failed: {error}", names.join(" or "))))
    }
}
