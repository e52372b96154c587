//! An artifact with its manifest: choosing the entry point, and the way of a launch.

use crate::{
    Array, Dispatch, Error, Result, bind, commas, cpu,
    crash::Report,
    cuda::Cuda,
    device::{Device, Kernels, run_once},
    element::Scalar,
    product,
    vulkan::Vulkan,
};
use kiln_proto::{Digest, Family, Kind, MANIFEST_FORMAT, Target, did_you_mean, v1};
use std::{ffi::OsString, num::NonZero, path::PathBuf};

/// What to run, and on what. The fields are the flags of `kiln run`, and messages name those.
#[derive(Debug, Default, Clone)]
pub struct Launch {
    /// May be left out where only one kernel or function could be meant.
    pub entry: Option<String>,
    /// In workgroups. By default the manifest's, or else one workgroup.
    pub grid: Option<[u32; 3]>,
    /// By default the manifest's, or else one thread.
    pub workgroup_size: Option<[u32; 3]>,
    /// Bytes of dynamic workgroup memory.
    pub workgroup_memory: Option<u32>,
    /// A number for each scalar, and the path of a `.npy` file for each memref or HAL binding.
    pub arguments: Vec<OsString>,
    /// The constants of a HAL kernel.
    pub constants: Vec<String>,
    /// A GPU's number, or a part of its name.
    pub device: Option<String>,
    /// Shared objects that supply undefined symbols on the CPU.
    pub libraries: Vec<PathBuf>,
    /// The most that work at once on the CPU. By default, one for each core.
    pub threads: Option<NonZero<usize>>,
}

#[derive(Default)]
pub struct Outcome {
    /// Each array as the kernel left it, with its position among the arguments.
    pub arrays: Vec<(usize, Array)>,
    /// What a plain function returned.
    pub result: Option<String>,
}

/// An artifact that matches its manifest, and whose target this machine may be able to run.
pub struct Program {
    pub(crate) manifest: v1::Manifest,
    pub(crate) target: Target,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Entry<'a> {
    Kernel(&'a v1::Kernel),
    Function(&'a v1::Function),
}

/// The kinds of artifact that can be launched for `target`, the usual one first. It is an error
/// if this machine can be seen not to run the target, without loading any driver.
pub fn launchable_kinds(target: &Target) -> Result<&'static [Kind]> {
    match target.family() {
        Family::Cpu => cpu::check_target(target).map(|()| &[Kind::So][..]),
        Family::Nvvm => Ok(&[Kind::Ptx, Kind::Cubin]),
        Family::Spirv => Ok(&[Kind::Spv]),
        Family::Rocdl => Err(Error::usage(
            "kiln cannot launch rocdl code; load the output of `kiln compile` with HIP, or run on an AMD GPU \
             with -t spirv",
        )),
    }
}

impl Program {
    pub fn new(manifest: v1::Manifest, bytes: Vec<u8>) -> Result<Program> {
        if manifest.format != MANIFEST_FORMAT {
            return Err(Error::usage(format!(
                "the manifest's `format` is {}, and this kiln reads {MANIFEST_FORMAT}; \
                 `kiln compile --manifest FILE` writes one",
                manifest.format
            )));
        }
        let digest = Digest::of(&bytes);
        if manifest.digest.parse() != Ok(digest) {
            return Err(Error::usage(format!(
                "the artifact is not the one that the manifest describes\nits digest: {digest}\nexpected:   {}",
                manifest.digest
            )));
        }
        let target: Target = manifest.target.parse().map_err(|error| damaged(&format!("{error}")))?;
        let kinds = launchable_kinds(&target)?;
        if !manifest.kind.parse().is_ok_and(|kind| kinds.contains(&kind)) {
            let (kind, usual) = (&manifest.kind, kinds[0]);
            return Err(Error::usage(format!(
                "an artifact of the kind `{kind}` cannot be launched; compile with --emit {usual}"
            )));
        }
        Ok(Program { manifest, target, bytes })
    }

    /// Whether `entry` can only be called as a function of a [program](crate::runtime): it is host code, or passes more
    /// than a number. With no name, that goes for a module in which nothing else can run.
    pub fn needs_runtime(manifest: &v1::Manifest, entry: Option<&str>) -> bool {
        let is_plain = |function: &v1::Function| {
            function.arguments.is_empty()
                && function.results.len() <= 1
                && function.results.iter().all(|ty| Scalar::parse(ty, 64).is_some())
        };
        let v1::Manifest { kernels, functions, left_out, .. } = manifest;
        match entry {
            Some(name) => {
                left_out.iter().any(|own| own == name)
                    || functions.iter().any(|own| own.name == name && !is_plain(own))
            }
            None => kernels.is_empty() && !functions.is_empty() && !functions.iter().any(is_plain),
        }
    }

    pub fn run(&self, launch: &Launch) -> Result<Outcome> {
        let on_cpu = self.target.family() == Family::Cpu;
        if on_cpu && launch.device.is_some() {
            return Err(Error::usage("--device chooses a GPU, and this code is for the CPU"));
        }
        if !on_cpu && !launch.libraries.is_empty() {
            return Err(Error::usage("--library is only for code that runs on the CPU"));
        }
        match self.entry(launch.entry.as_deref())? {
            Entry::Kernel(kernel) => self.launch(kernel, launch),
            Entry::Function(function) => self.call(function, launch),
        }
    }

    pub(crate) fn index_bits(&self) -> u32 {
        if self.target.family() == Family::Spirv { 32 } else { index_bits(&self.manifest) }
    }

    fn launch(&self, kernel: &v1::Kernel, launch: &Launch) -> Result<Outcome> {
        self.check_kernel(kernel, launch)?;
        let grid = launch.grid.or(three(&kernel.grid)?).unwrap_or([1; 3]);
        let workgroup_size = workgroup_size(kernel, launch.workgroup_size)?;
        let bind::Bound { buffers, constants, arrays } = bind::arguments(kernel, launch, self.index_bits())?;

        let mut dispatch = Dispatch { kernel, grid, workgroup_size, buffers, constants };
        let (kernels, wanted) =
            (|| Kernels::of_one(&self.manifest, kernel, &self.bytes), launch.device.as_deref());
        let mut run =
            |device: &mut dyn Device| run_once(device, &mut dispatch, launch.workgroup_memory.unwrap_or(0));
        match self.target.family() {
            Family::Cpu => cpu::launch(self, &mut dispatch, launch)?,
            Family::Nvvm => {
                Report::of_driver("NVIDIA").watch(|| run(&mut Cuda::open(&kernels(), wanted)?))?
            }
            Family::Spirv => {
                Report::of_driver("Vulkan").watch(|| run(&mut Vulkan::open(&kernels(), wanted)?))?
            }
            Family::Rocdl => unreachable!("`Program::new` refuses rocdl"),
        }
        let arrays = arrays.into_iter().zip(dispatch.buffers);
        let arrays = arrays.map(|((position, placement), buffer)| (position, placement.take(buffer.bytes)));
        Ok(Outcome { arrays: arrays.collect(), result: None })
    }

    fn check_kernel(&self, kernel: &v1::Kernel, launch: &Launch) -> Result<()> {
        let why = match (kernel.abi.as_str(), kernel.dynamic_workgroup_memory, launch.workgroup_memory) {
            ("kiln", true, None) => {
                "uses dynamic workgroup memory; give its size with --workgroup-memory BYTES"
            }
            ("kiln", false, Some(_)) => "has no dynamic workgroup memory, so it takes no --workgroup-memory",
            ("kiln", ..) => return Ok(()),
            ("memref", ..) => "takes MLIR's descriptors; compile it without `--abi memref` to launch it",
            _ => {
                "keeps the signature of its source, which the manifest does not describe, so kiln cannot launch it"
            }
        };
        Err(Error::usage(format!("`{}` {why}", kernel.name)))
    }

    fn call(&self, function: &v1::Function, launch: &Launch) -> Result<Outcome> {
        let name = &function.name;
        if !function.arguments.is_empty() {
            let is_llvm = self.manifest.llvm_functions.contains(function);
            let remedy = if is_llvm { "call it from one" } else { "compile with --emit program" };
            return Err(Error::usage(format!(
                "`{name}` is a plain function with arguments, and only one without any can be run; {remedy}"
            )));
        }
        let for_kernels = [
            ("--arg", !launch.arguments.is_empty()),
            ("--constant", !launch.constants.is_empty()),
            ("--grid", launch.grid.is_some_and(|grid| grid != [1; 3])),
            ("--workgroup-memory", launch.workgroup_memory.is_some()),
        ];
        if let Some((flag, _)) = for_kernels.into_iter().find(|(_, given)| *given) {
            return Err(Error::usage(format!("`{name}` is a plain function, so it takes no {flag}")));
        }
        Ok(Outcome { arrays: Vec::new(), result: cpu::call(self, function, launch)? })
    }

    fn entry(&self, wanted: Option<&str>) -> Result<Entry<'_>> {
        let v1::Manifest { kernels, functions, llvm_functions, left_out, .. } = &self.manifest;
        // Beside other entry points, an `llvm.func` is only found by name.
        let is_alone = kernels.is_empty() && functions.is_empty();
        let llvm_functions = llvm_functions.iter().filter(|_| is_alone || wanted.is_some());
        let functions =
            functions.iter().chain(llvm_functions).filter(|_| self.target.family() == Family::Cpu);
        // A function with arguments is only found by name, to be told why it cannot run.
        let functions = functions
            .filter(|function| function.arguments.is_empty() || Some(function.name.as_str()) == wanted);
        let entries: Vec<(&str, Entry)> =
            (kernels.iter().map(|kernel| (&*kernel.name, Entry::Kernel(kernel))))
                .chain(functions.map(|function| (&*function.name, Entry::Function(function))))
                .collect();
        let names: Vec<&str> = entries.iter().map(|(name, _)| *name).collect();
        let choice = match names.is_empty() {
            true => "there is nothing to run: no kernel, and no public function without arguments".into(),
            false => format!("the entry points are: {}", names.join(", ")),
        };
        let Some(wanted) = wanted else {
            return match entries[..] {
                [(_, only)] => Ok(only),
                [] => Err(Error::usage(choice)),
                _ => Err(Error::usage(format!("choose what to run with --entry\n{choice}"))),
            };
        };
        match entries.iter().find(|(name, _)| *name == wanted) {
            Some((_, entry)) => Ok(*entry),
            None if left_out.iter().any(|name| name == wanted) => Err(Error::usage(format!(
                "`{wanted}` is host code that launches kernels, and the artifact has only the kernels; compile with --emit program\n{choice}"
            ))),
            None => Err(Error::usage(format!(
                "there is no entry point `{wanted}`{}\n{choice}",
                did_you_mean(wanted, names)
            ))),
        }
    }
}

pub(crate) fn index_bits(manifest: &v1::Manifest) -> u32 {
    if manifest.options.as_ref().is_some_and(|options| options.index_bits == 32) { 32 } else { 64 }
}

/// For what no compiler would write.
pub(crate) fn damaged(what: &str) -> Error {
    Error::usage(format!("the manifest is damaged: {what}"))
}

fn three(sizes: &[u32]) -> Result<Option<[u32; 3]>> {
    match *sizes {
        [] => Ok(None),
        [x, y, z] if !sizes.contains(&0) => Ok(Some([x, y, z])),
        _ => Err(damaged(&format!("{sizes:?} is not three sizes"))),
    }
}

fn workgroup_size(kernel: &v1::Kernel, given: Option<[u32; 3]>) -> Result<[u32; 3]> {
    let (name, most) = (&kernel.name, kernel.max_workgroup_threads);
    match (three(&kernel.workgroup_size)?, given) {
        (Some(fixed), Some(given)) if fixed != given => Err(Error::usage(format!(
            "`{name}` was compiled for the workgroup size {}, not {}",
            commas(fixed),
            commas(given)
        ))),
        (None, Some(given)) if most != 0 && product(given) > most.into() => Err(Error::usage(format!(
            "`{name}` allows at most {most} threads in a workgroup, and {} is {}",
            commas(given),
            product(given)
        ))),
        (fixed, given) => Ok(fixed.or(given).unwrap_or([1; 3])),
    }
}
