//! Calls the functions of a program, which `--emit program` makes. It needs no daemon and no LLVM.
//!
//! ```no_run
//! use kiln_launch::runtime::{Input, Options, Program};
//! # fn example() -> kiln_launch::Result<()> {
//! let program = Program::open("model.so", &Options::default())?;
//! let results = program.function("main")?.call(&[Input::new(&[0.5f32; 8], &[2, 4])])?;
//! println!("{:?} of shape {:?}", results[0].as_slice::<f32>(), results[0].shape());
//! # Ok(())
//! # }
//! ```
//!
//! Any number of threads may call at once. On a GPU the calls take turns.

mod command;
mod cpu;
mod file;
mod floats;
mod mirrors;
mod pool;
mod session;
mod signature;
mod table;
mod tensor;
mod threads;

pub use crate::array::{Class, Dtype};
pub use command::Called;
pub use signature::Parameter;
pub use tensor::{Element, Input, Tensor};

pub(crate) use {signature::Signature, tensor::Allocation, threads::cores};

use crate::{Error, Result, cpu::check_target, cuda::Cuda, device::Device, program::damaged, vulkan::Vulkan};
use file::File;
use kiln_proto::{Family, Target, did_you_mean, v1};
use session::Session;
use std::{
    fs,
    io::Read,
    num::NonZero,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The most that work on one call, on the CPU. By default, one for each core.
    pub threads: Option<NonZero<usize>>,
    /// A GPU's number, or a part of its name.
    pub device: Option<String>,
    /// Shared objects with functions that the host's code calls.
    pub libraries: Vec<PathBuf>,
    /// Supply what `async` and `omp` code calls, as `kiln run` does. It is then the whole process's OpenMP runtime.
    pub parallel_runtime: bool,
}

/// A clone is the same program.
#[derive(Clone)]
pub struct Program(Arc<Loaded>);

struct Loaded {
    /// Those that no call is using. A GPU has just one, which a call keeps locked.
    idle: Mutex<Vec<Session>>,
    file: Arc<File>,
    signatures: Vec<Signature>,
    /// Set on the CPU.
    threads: Option<usize>,
}

#[derive(Clone)]
pub struct Function {
    program: Program,
    number: usize,
}

impl Program {
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Program> {
        let path = path.as_ref();
        let file = fs::File::open(path).map_err(|error| Error::usage(format!("cannot read it: {error}")));
        file.and_then(|file| Program::read(file, options))
            .map_err(|error| error.about(&path.display().to_string()))
    }

    /// Loading a program runs none of it. Calling one runs its code in this process, with all its rights.
    pub fn read(source: impl Read, options: &Options) -> Result<Program> {
        let file = Arc::new(File::load(source, options)?);
        let manifest = file.manifest();
        let parse = |text: &str| text.parse::<Target>().map_err(|error| damaged(&error.0));
        let built = manifest.options.clone().unwrap_or_default();
        check_target(&parse(&built.host)?)?;
        let signatures = manifest.functions.iter().map(Signature::of).collect::<Result<_>>()?;
        let wanted = options.device.as_deref();
        let gpu: Option<Box<dyn Device>> = match parse(&manifest.target)?.family() {
            Family::Cpu if wanted.is_some() => {
                return Err(Error::usage("a device is a GPU, and this program is for the CPU"));
            }
            Family::Cpu => None,
            Family::Spirv => Some(Box::new(Vulkan::open(&file.kernels()?, wanted)?)),
            Family::Nvvm if built.kernels != "llvm" => Some(Box::new(Cuda::open(&file.kernels()?, wanted)?)),
            family => {
                let kernels = built.kernels;
                return Err(Error::usage(format!(
                    "kiln cannot launch {kernels} for {family}; an AMD GPU runs programs for spirv"
                )));
            }
        };
        let threads = gpu.is_none().then(|| options.threads.map_or_else(threads::cores, NonZero::get));
        let idle = Mutex::new(
            gpu.map(|device| Session::new(&file, device, false)).into_iter().collect::<Result<_>>()?,
        );
        Ok(Program(Arc::new(Loaded { idle, file, signatures, threads })))
    }

    pub fn manifest(&self) -> &v1::Manifest {
        self.0.file.manifest()
    }

    pub fn functions(&self) -> impl Iterator<Item = Function> {
        (0..self.0.signatures.len()).map(|number| Function { program: self.clone(), number })
    }

    /// A program's only function also answers to `main`, since ONNX names it after the graph.
    pub fn function(&self, name: &str) -> Result<Function> {
        let names = Vec::from_iter(self.0.signatures.iter().map(|signature| &signature.name[..]));
        let number =
            names.iter().position(|&own| own == name).or((name == "main" && names.len() == 1).then_some(0));
        number.map(|number| Function { program: self.clone(), number }).ok_or_else(|| {
            let why = match self.manifest().left_out.iter().any(|own| own == name) {
                true => format!("`{name}` takes or returns a type that a program cannot pass"),
                false => format!("there is no function `{name}`{}", did_you_mean(name, names.clone())),
            };
            Error::usage(format!("{why}\nthe functions are: {}", names.join(", ")))
        })
    }
}

impl Function {
    fn signature(&self) -> &Signature {
        &self.program.0.signatures[self.number]
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    pub fn arguments(&self) -> &[Parameter] {
        &self.signature().arguments
    }

    pub fn results(&self) -> &[Parameter] {
        &self.signature().results
    }

    /// The error that a call with so many arguments would get.
    pub fn check_count(&self, count: usize) -> Result<()> {
        self.signature().check_count(count)
    }

    /// A scalar is an input of no axes. Only a memref is ever written to, and only if its input allows that.
    pub fn call(&self, inputs: &[Input]) -> Result<Vec<Tensor>> {
        let Loaded { idle, file, threads, .. } = &*self.program.0;
        let (signature, lock) = (self.signature(), || idle.lock().unwrap_or_else(PoisonError::into_inner));
        let arguments = signature.accept(inputs)?;
        let call = |session: &mut Session| {
            session
                .call(self.number, &arguments.words, &signature.results)
                .map_err(|error| error.about(&format!("`{}`", signature.name)))
        };
        let Some(threads) = *threads else { return call(&mut lock()[0]) };
        let spare = lock().pop();
        let mut session =
            spare.map_or_else(|| Session::new(file, Box::new(cpu::Cpu::new(file, threads)?), true), Ok)?;
        let results = call(&mut session);
        lock().push(session);
        results
    }
}
