//! Finding and running the tools outside this process.

use crate::{
    ir::llvm,
    report::{Failure, Result},
    sandbox::{broker, process},
};
use kiln_proto::worker::{self, reply::Status};
use std::{
    env,
    ffi::CStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[derive(Clone, Copy)]
pub enum Tool {
    Ptxas,
    Libdevice,
    Ocml,
    Ockl,
    TorchMlirOpt,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn on_path(program: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(program)).collect()
}

/// Where `make setup` puts what it takes from wheels.
fn installed(path: &str) -> Option<PathBuf> {
    let data = variable("XDG_DATA_HOME").or(variable("HOME").map(|home| home.join(".local/share")));
    Some(data?.join("kiln").join(path))
}

/// `file` in each place where CUDA may be, the first being where `make setup` puts NVIDIA's wheel.
fn in_cuda(file: &str) -> Vec<PathBuf> {
    let chosen = [variable("CUDA_HOME"), installed("nvidia/cuda_nvcc")];
    let usual =
        ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"].map(PathBuf::from);
    chosen.into_iter().flatten().chain(usual).map(|root| root.join(file)).collect()
}

fn in_rocm(file: &str) -> Vec<PathBuf> {
    let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let roots = variable("ROCM_PATH").into_iter().chain(["/opt/rocm".into(), debian.into()]);
    roots.map(|root| root.join("amdgcn/bitcode").join(file)).collect()
}

impl Tool {
    const ALL: [Tool; 5] = [Tool::Ptxas, Tool::Libdevice, Tool::Ocml, Tool::Ockl, Tool::TorchMlirOpt];

    pub fn name(self) -> &'static str {
        match self {
            Tool::Ptxas => "ptxas",
            Tool::Libdevice => "libdevice",
            Tool::Ocml => "ocml",
            Tool::Ockl => "ockl",
            Tool::TorchMlirOpt => "torch-mlir-opt",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Tool::Ptxas | Tool::Libdevice => {
                "run `pip install --no-deps --target ~/.local/share/kiln nvidia-cuda-nvcc-cu12`, or install CUDA, or \
                 set KILN_PTXAS and KILN_LIBDEVICE"
            }
            Tool::Ocml | Tool::Ockl => {
                "install the package rocm-device-libs, or set KILN_ROCM_DEVICE_LIBS to the folder with ocml.bc"
            }
            Tool::TorchMlirOpt => {
                "run `pip install --no-deps --python-version 3.12 --target ~/.local/share/kiln torch-mlir`, or set \
                 KILN_TORCH_MLIR_OPT to the program in that package, torch_mlir/_mlir_libs/torch-mlir-opt"
            }
        }
    }

    /// Where it may be, in order. A variable that names it is the only place: a mistake there must
    /// not pick another version in silence.
    fn places(self) -> Vec<PathBuf> {
        let chosen = |name: &str, file: &str| {
            variable(name).map(|path| vec![if path.is_dir() { path.join(file) } else { path }])
        };
        let rocm = |file: &str| {
            variable("KILN_ROCM_DEVICE_LIBS").map_or(in_rocm(file), |folder| vec![folder.join(file)])
        };
        match self {
            Tool::Ptxas => {
                chosen("KILN_PTXAS", "ptxas").unwrap_or([in_cuda("bin/ptxas"), on_path("ptxas")].concat())
            }
            Tool::Libdevice => chosen("KILN_LIBDEVICE", "libdevice.10.bc")
                .unwrap_or(in_cuda("nvvm/libdevice/libdevice.10.bc")),
            Tool::Ocml => rocm("ocml.bc"),
            Tool::Ockl => rocm("ockl.bc"),
            // On `PATH` is only a script that starts it through Python.
            Tool::TorchMlirOpt => chosen("KILN_TORCH_MLIR_OPT", self.name())
                .unwrap_or(installed("torch_mlir/_mlir_libs/torch-mlir-opt").into_iter().collect()),
        }
    }

    fn find(self) -> Result<PathBuf> {
        let places = self.places();
        places.iter().find(|place| place.is_file()).cloned().ok_or_else(|| {
            Failure::toolchain(format!("this needs {}, which the server does not have", self.name()))
                .note(format!("to get it, {}; `kiln doctor` shows where kiln looked", self.remedy()))
        })
    }

    fn broken(self, why: impl std::fmt::Display) -> Failure {
        Failure::toolchain(format!("{} does not work: {why}", self.name()))
            .note(format!("to get it, {}", self.remedy()))
    }

    /// Links what `module` needs of this bitcode library into it.
    pub fn link_into(self, module: &mut llvm::Module, machine: &llvm::Machine) -> Result<()> {
        let bitcode = broker::call(move || fs::read(self.find()?).map_err(|error| self.broken(error)))?;
        module.link_library(&bitcode, machine).map_err(|failure| self.broken(failure.diagnostic().message))
    }

    /// Runs the program on `input`, which it finds as the file `name` in `folder`. Returns whether
    /// it accepted that, what it printed, and the file `output`, if it did.
    pub fn run_on(
        self,
        (name, input): (&'static str, Vec<u8>),
        arguments: &[&str],
        output: &str,
        folder: &Path,
    ) -> Result<(bool, String, Vec<u8>)> {
        let (arguments, output, folder): (Vec<String>, _, _) = (
            arguments.iter().map(|&argument| argument.into()).collect(),
            folder.join(output),
            folder.to_owned(),
        );
        let run = move || {
            fs::write(folder.join(name), input)?;
            let (accepted, printed) = self.run(&arguments, &folder)?;
            let made = if accepted {
                fs::read(output).map_err(|error| self.broken(format!("it wrote no output: {error}")))?
            } else {
                Vec::new()
            };
            Ok((accepted, printed, made))
        };
        crate::inspect::phase(self.name(), || broker::call(run))
    }

    /// With an empty environment.
    fn run(self, arguments: &[String], folder: &Path) -> Result<(bool, String)> {
        let mut command = Command::new(self.find()?);
        command.args(arguments).current_dir(folder).env_clear().stdin(Stdio::null());
        let output = command.output().map_err(|error| self.broken(error))?;
        let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        match output.status.code() {
            None => Err(Failure::new(Status::Crash, format!("{} ended with {}", self.name(), output.status))
                .note(printed)),
            // What the shell and the loader exit with when the program never ran.
            Some(126 | 127) => Err(self.broken(printed)),
            Some(code) => Ok((code == 0, printed)),
        }
    }

    fn describe(self) -> worker::Tool {
        let path = self.find().ok();
        let mut places = self.places();
        places.truncate(
            places.iter().position(|place| Some(place) == path.as_ref()).map_or(usize::MAX, |at| at + 1),
        );
        let is_program = matches!(self, Tool::Ptxas | Tool::TorchMlirOpt);
        let printed = is_program
            .then(|| self.run(&["--version".into()], Path::new("/")).ok())
            .flatten()
            .unwrap_or_default()
            .1;
        let version = printed
            .lines()
            .find(|line| line.contains("release") || line.contains("LLVM version"))
            .or(printed.lines().next());
        worker::Tool {
            name: self.name().into(),
            remedy: if path.is_none() { self.remedy().into() } else { String::new() },
            path: path.unwrap_or_default().display().to_string(),
            digest: String::new(),
            searched: places.iter().map(|place| place.display().to_string()).collect(),
            version: version.unwrap_or_default().trim().into(),
        }
    }
}

/// The files and folders that running the tools reads. A tool that is a script finds the usual ptxas too.
pub fn files() -> Vec<PathBuf> {
    let found = Tool::ALL.into_iter().filter_map(|tool| tool.find().ok()).chain(in_cuda("bin/ptxas"));
    let found: Vec<PathBuf> = found.filter_map(|file| file.canonicalize().ok()).collect();
    let libraries = found.iter().filter_map(|file| {
        Some(file.parent().filter(|folder| folder.ends_with("bin"))?.with_file_name("lib"))
    });
    libraries.chain(found.iter().cloned()).collect()
}

/// Every tool that can change an artifact, this program and its libraries included.
pub fn describe() -> Vec<worker::Tool> {
    let built_in = |name: &str, path: Option<PathBuf>, version: String| {
        let path = path.unwrap_or_default().display().to_string();
        worker::Tool { name: name.into(), searched: vec![path.clone()], path, version, ..Default::default() }
    };
    let library = |name: &str, symbol: &CStr| built_in(name, process::library_of(symbol), llvm::version());
    let lowering = worker::Tool {
        digest: env!("KILN_LOWERING_DIGEST").into(),
        ..built_in("lowering", env::current_exe().ok(), env!("CARGO_PKG_VERSION").into())
    };
    // The second symbol is the destructor of `mlir::MLIRContext`.
    [lowering, library("llvm", c"LLVMContextCreate"), library("mlir", c"_ZN4mlir11MLIRContextD1Ev")]
        .into_iter()
        .chain(Tool::ALL.map(Tool::describe))
        .collect()
}
