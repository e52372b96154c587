//! Finding and running the tools outside this process.

mod places;

use crate::{
    ir::llvm,
    report::{Failure, Result},
    sandbox::broker,
};
use kiln_proto::{
    Digest,
    worker::{self, reply::Status},
};
use places::variable;
use std::{
    borrow::Cow,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

#[derive(Clone, Copy)]
pub enum Tool {
    Ptxas,
    Libdevice,
    Ocml,
    Ockl,
    TorchMlirOpt,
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
                "run `pip install nvidia-cuda-nvcc-cu12==12.9.86` in kiln's environment, or with `--no-deps \
                 --target ~/.local/share/kiln`; or install CUDA; or set KILN_PTXAS and KILN_LIBDEVICE"
            }
            Tool::Ocml | Tool::Ockl => {
                "set KILN_ROCM_DEVICE_LIBS to a folder with ocml.bc and ockl.bc, or unset it for kiln's own"
            }
            Tool::TorchMlirOpt => {
                "run `pip install torch-mlir==20261001` in kiln's environment, or with `--no-deps --target \
                 ~/.local/share/kiln`; or set KILN_TORCH_MLIR_OPT to torch_mlir/_mlir_libs/torch-mlir-opt of that package"
            }
        }
    }

    /// Where it may be, in order. A variable that names it is the only place: a mistake there must
    /// not pick another version in silence.
    fn list_places(self) -> Vec<PathBuf> {
        let chosen = |name: &str, file: &str| {
            variable(name).map(|path| vec![if path.is_dir() { path.join(file) } else { path }])
        };
        let rocm = |file: &str| {
            variable("KILN_ROCM_DEVICE_LIBS")
                .map_or_else(|| places::rocm_library(file), |folder| vec![folder.join(file)])
        };
        match self {
            Tool::Ptxas => chosen("KILN_PTXAS", "ptxas").unwrap_or_else(places::ptxas),
            Tool::Libdevice => chosen("KILN_LIBDEVICE", "libdevice.10.bc").unwrap_or_else(places::libdevice),
            Tool::Ocml => rocm("ocml.bc"),
            Tool::Ockl => rocm("ockl.bc"),
            Tool::TorchMlirOpt => {
                chosen("KILN_TORCH_MLIR_OPT", self.name()).unwrap_or_else(places::torch_mlir_opt)
            }
        }
    }

    /// Listed once, before the worker is confined: a job may not read the folders that this takes.
    fn places(self) -> &'static [PathBuf] {
        static PLACES: LazyLock<[Vec<PathBuf>; 5]> = LazyLock::new(|| Tool::ALL.map(Tool::list_places));
        &PLACES[self as usize]
    }

    /// The worker's own copy, which stands in for it where it is not found.
    fn carried(self) -> Option<&'static [u8]> {
        match self {
            _ if variable("KILN_ROCM_DEVICE_LIBS").is_some() => None,
            Tool::Ocml => Some(include_bytes!(env!("KILN_OCML"))),
            Tool::Ockl => Some(include_bytes!(env!("KILN_OCKL"))),
            Tool::Ptxas | Tool::Libdevice | Tool::TorchMlirOpt => None,
        }
    }

    fn find(self) -> Result<PathBuf> {
        self.places().iter().find(|place| place.is_file()).cloned().ok_or_else(|| {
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
        let bitcode = broker::call(move || match (self.find(), self.carried()) {
            (Err(_), Some(carried)) => Ok(Cow::Borrowed(carried)),
            (path, _) => fs::read(path?).map(Cow::Owned).map_err(|error| self.broken(error)),
        })?;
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
        let mut places = self.places().to_vec();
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
        let searched = places.iter().map(|place| place.display().to_string()).collect();
        if let (None, Some(carried)) = (&path, self.carried()) {
            return worker::Tool { searched, ..built_in(self.name(), Digest::of(carried), "") };
        }
        worker::Tool {
            name: self.name().into(),
            remedy: if path.is_none() { self.remedy().into() } else { String::new() },
            path: path.unwrap_or_default().display().to_string(),
            digest: String::new(),
            searched,
            version: version.unwrap_or_default().trim().into(),
        }
    }
}

/// The files and folders that running the tools reads. A tool that is a script finds the usual ptxas too.
pub fn files() -> Vec<PathBuf> {
    let usual_ptxas = places::ptxas().into_iter().find(|place| place.is_file());
    let found = Tool::ALL.into_iter().filter_map(|tool| tool.find().ok()).chain(usual_ptxas);
    let found: Vec<PathBuf> = found.filter_map(|file| file.canonicalize().ok()).collect();
    let libraries = found.iter().filter_map(|file| {
        Some(file.parent().filter(|folder| folder.ends_with("bin"))?.with_file_name("lib"))
    });
    libraries.chain(found.iter().cloned()).collect()
}

/// A tool that is part of this program.
fn built_in(name: &str, digest: impl ToString, version: &str) -> worker::Tool {
    let path = env::current_exe().unwrap_or_default().display().to_string();
    let (name, digest, version) = (name.into(), digest.to_string(), version.into());
    worker::Tool { name, digest, version, searched: vec![path.clone()], path, remedy: String::new() }
}

/// Every tool that can change an artifact, this program's own parts included.
pub fn describe() -> Vec<worker::Tool> {
    let own = [
        built_in("lowering", env!("KILN_LOWERING_DIGEST"), env!("CARGO_PKG_VERSION")),
        built_in("llvm", env!("KILN_LLVM_DIGEST"), &llvm::version()),
        built_in("mlir", env!("KILN_MLIR_DIGEST"), &llvm::version()),
    ];
    own.into_iter().chain(Tool::ALL.map(Tool::describe)).collect()
}
