//! Where makers, distributions, pip and conda put the tools. Each list is in the order of the search.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Where one tool's file is in each kind of installation.
struct Layout {
    /// In the folders that a variable names, or that `make setup` filled.
    chosen: Vec<PathBuf>,
    /// In the folders of its maker's or a distribution's package.
    system: Vec<PathBuf>,
    /// Below a folder of Python packages.
    pip: Vec<PathBuf>,
    /// Below an environment's own folder.
    conda: Vec<PathBuf>,
}

impl Layout {
    /// What was installed together with the worker comes before the system's, and the shell's environment after it.
    fn places(self) -> Vec<PathBuf> {
        let own = env::current_exe().ok().and_then(|worker| Some(worker.parent()?.parent()?.to_owned()));
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
        let active = active.filter(|prefix| prefix.is_absolute() && Some(prefix) != own.as_ref());
        let mut places = self.chosen.clone();
        places.extend(own.iter().flat_map(|prefix| self.in_environment(prefix)));
        places.extend(self.system.clone());
        places.extend(active.flat_map(|prefix| self.in_environment(&prefix)));
        places
    }

    /// For the environment whose programs are in `prefix/bin`. The folders that decide what is on the list are on it
    /// too, since the daemon watches each place for a change.
    fn in_environment(&self, prefix: &Path) -> Vec<PathBuf> {
        let (libraries, conda_mark) =
            (["lib", "lib64"].map(|name| prefix.join(name)), prefix.join("conda-meta"));
        let entries =
            libraries.iter().filter(|folder| !folder.is_symlink()).flat_map(fs::read_dir).flatten().flatten();
        let pythons = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
        let mut packages: Vec<_> = pythons
            .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)))
            .collect();
        packages.sort();
        // As `pip install --target` has it.
        packages.push(prefix.into());
        let by_pip = packages.iter().flat_map(|folder| self.pip.iter().map(|file| folder.join(file)));
        let by_conda = self.conda.iter().filter(|_| conda_mark.is_dir()).map(|file| prefix.join(file));
        libraries.iter().chain([&conda_mark]).cloned().chain(by_pip).chain(by_conda).collect()
    }
}

pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where `make setup` puts what it takes from wheels.
fn installed(path: &str) -> Option<PathBuf> {
    let data = variable("XDG_DATA_HOME").or(variable("HOME").map(|home| home.join(".local/share")));
    Some(data?.join("kiln").join(path))
}

fn below<Root: AsRef<Path>>(roots: impl IntoIterator<Item = Root>, file: &str) -> Vec<PathBuf> {
    roots.into_iter().map(|root| root.as_ref().join(file)).collect()
}

fn cuda(file: &str) -> Layout {
    Layout {
        chosen: below([variable("CUDA_HOME"), installed("nvidia/cuda_nvcc")].into_iter().flatten(), file),
        system: below(
            ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"],
            file,
        ),
        pip: below(["nvidia/cuda_nvcc", "nvidia/cu13"], file),
        conda: vec![file.into()],
    }
}

fn ptxas_on_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    below(env::split_paths(&path).filter(|folder| folder.is_absolute()), "ptxas")
}

pub fn ptxas() -> Vec<PathBuf> {
    [cuda("bin/ptxas").places(), ptxas_on_path()].concat()
}

pub fn libdevice() -> Vec<PathBuf> {
    const FILE: &str = "nvvm/libdevice/libdevice.10.bc";
    let mut layout = cuda(FILE);
    // That of the package `cudatoolkit`, up to CUDA 11.
    layout.conda.push("lib/libdevice.10.bc".into());
    let ptxas = ptxas_on_path().into_iter().find(|file| file.is_file());
    [layout.places(), below(ptxas.as_deref().and_then(|file| file.parent()?.parent()), FILE)].concat()
}

pub fn rocm_library(name: &str) -> Vec<PathBuf> {
    let file = format!("amdgcn/bitcode/{name}");
    Layout {
        chosen: below(variable("ROCM_PATH"), &file),
        system: below(["/opt/rocm"], &file),
        pip: below(["_rocm_sdk_core/lib/llvm"], &file),
        conda: below(["lib"], &file),
    }
    .places()
}

/// On `PATH` is only a script that starts it through Python.
pub fn torch_mlir_opt() -> Vec<PathBuf> {
    const FILE: &str = "torch_mlir/_mlir_libs/torch-mlir-opt";
    Layout {
        chosen: Vec::from_iter(installed(FILE)),
        system: Vec::new(),
        pip: vec![FILE.into()],
        conda: Vec::new(),
    }
    .places()
}
