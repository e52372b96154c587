//! Loading a shared object, with all that it calls, and calling into it.
//!
//! The user asked to run this code, so what it does is theirs to answer for. Ours is to call it
//! by the signature that the manifest gives, and the digest ties the manifest to the code.
#![allow(unsafe_code)]

use super::{memory::Fenced, parallel::Parallel};
use crate::{Dispatch, Error, Launch, Program, Result, element::Scalar, program::damaged, runtime::Options};
use libc::FILE;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};
use std::{
    ffi::c_int,
    fs::File,
    io::{self, Read},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    ptr,
    sync::atomic::{AtomicU64, Ordering},
};

const RUNTIME_32: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime32.so"));
const RUNTIME_64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime64.so"));

type Sizes = *const [u32; 3];
type EntryPoint = unsafe extern "C" fn(*const usize, *const u32, Sizes, Sizes, Sizes);

unsafe extern "C" {
    static stdout: *mut FILE;
}

/// The fields are dropped in order, so each library outlives those that call it.
pub struct Loaded {
    artifact: Library,
    _libraries: Vec<Library>,
    parallel: Option<Parallel>,
}

/// A kernel with all its arguments but the workgroup's id.
pub struct Kernel<'a> {
    entry: EntryPoint,
    bindings: Vec<usize>,
    dispatch: &'a Dispatch<'a>,
}

impl Loaded {
    pub fn new(program: &Program, launch: &Launch) -> Result<Loaded> {
        let runtime = if program.index_bits() == 32 { RUNTIME_32 } else { RUNTIME_64 };
        let (libraries, threads) = (launch.libraries.clone(), launch.threads);
        Loaded::with_libraries(
            in_memory(&program.bytes[..])?,
            &program.manifest.undefined_symbols,
            &Options { libraries, threads, parallel_runtime: true, ..Default::default() },
            Some(runtime),
        )
    }

    /// It leaves the process that it is in as it is, unless the program prints.
    pub fn of_program(file: File, undefined: &[String], options: &Options) -> Result<Loaded> {
        let is_in_the_runtime = |name: &String| {
            ["print", "_mlir_ciface_", "verify", "rt", "nanoTime", "mlirAl", "mlirFree", "getTensorFilename"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        Loaded::with_libraries(
            file,
            undefined,
            options,
            undefined.iter().any(is_in_the_runtime).then_some(RUNTIME_64),
        )
    }

    /// The user's libraries come before the runtime, so that theirs win over its functions.
    fn with_libraries(
        file: File,
        undefined: &[String],
        options: &Options,
        runtime: Option<&[u8]>,
    ) -> Result<Loaded> {
        // A user's library may call math functions without being linked to their library.
        let mut libraries =
            vec![open("libm.so.6".as_ref(), RTLD_LAZY | RTLD_GLOBAL).map_err(Error::machine)?];
        for path in &options.libraries {
            libraries.push(open_library(path)?);
        }
        if let Some(runtime) = runtime {
            // A crash must not lose what was printed before it, such as the message of an assertion.
            // SAFETY: C's stdout is always valid, and without a buffer of ours this only sets its mode.
            unsafe { libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0) };
            libraries.push(open_embedded(runtime)?);
        }
        let is_parallel = options.parallel_runtime && !kiln_proto::runtimes(undefined).is_empty();
        let parallel = is_parallel.then(|| Parallel::load(options.threads)).transpose()?;
        let artifact =
            open(&path_of(&file), RTLD_NOW | RTLD_LOCAL).map_err(|error| explain(undefined, &error))?;
        Ok(Loaded { artifact, _libraries: libraries, parallel })
    }

    pub fn kernel<'a>(&'a self, dispatch: &'a Dispatch, bindings: &'a [Fenced]) -> Result<Kernel<'a>> {
        let entry = self.symbol(&dispatch.kernel.name)?;
        Ok(Kernel { entry, bindings: bindings.iter().map(Fenced::address).collect(), dispatch })
    }

    /// Calls a function without arguments. Its result, if any, is in the low bits.
    pub fn call(&self, name: &str, result: Option<Scalar>) -> Result<u64> {
        type Returning<T> = unsafe extern "C" fn() -> T;
        // SAFETY: the manifest gives this signature. A narrower result comes in the low bits of
        // the same register, on each of the three instruction sets.
        Ok(unsafe {
            match result {
                None => self.symbol::<Returning<()>>(name).map(|function| function()).map(|()| 0)?,
                Some(Scalar::F64) => self.symbol::<Returning<f64>>(name)?().to_bits(),
                Some(Scalar::F32 | Scalar::F16 | Scalar::Bf16) => {
                    self.symbol::<Returning<f32>>(name)?().to_bits().into()
                }
                Some(_) => self.symbol::<Returning<u64>>(name)?(),
            }
        })
    }

    /// `F` is an address, or a pointer that only `unsafe` code can use, so whoever does answers for its type.
    pub fn symbol<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: only the address is taken here.
        let symbol = unsafe { self.artifact.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| damaged(&format!("the artifact does not export `{name}`")))
    }
}

impl Drop for Loaded {
    /// Lets the code's tasks end, and puts its last unfinished line before whatever Rust prints next.
    fn drop(&mut self) {
        self.parallel.iter().for_each(Parallel::finish_tasks);
        // SAFETY: C's stdout is always valid.
        unsafe { libc::fflush(stdout) };
    }
}

impl Kernel<'_> {
    pub fn run(&self, id: [u32; 3]) {
        let Dispatch { constants, grid, workgroup_size, .. } = self.dispatch;
        // SAFETY: this is the kernel ABI, with as many bindings and constants as the manifest
        // names. The library and the bindings are borrowed, and calls may overlap.
        unsafe { (self.entry)(self.bindings.as_ptr(), constants.as_ptr(), &id, grid, workgroup_size) }
    }
}

/// The bytes that were checked are the bytes that run, and no folder need allow programs.
pub fn in_memory(mut source: impl Read) -> Result<File> {
    let file = memfd_create("kiln", MemfdFlags::CLOEXEC).map(File::from).map_err(Into::into);
    let written = file.and_then(|mut file| io::copy(&mut source, &mut file).map(|_| file));
    written.map_err(|error| Error::machine(format!("cannot put code in memory: {error}")))
}

/// The loader knows a library by its path, and may keep one after its file has been closed. So each gets a path of its own.
fn path_of(file: &File) -> PathBuf {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let spelt = format!("{:b}", LOADS.fetch_add(1, Ordering::Relaxed)).replace('0', "/").replace('1', "./");
    format!("/proc/self/fd/{spelt}{}", file.as_raw_fd()).into()
}

fn open(path: &Path, flags: c_int) -> std::result::Result<Library, String> {
    // SAFETY: this runs the initialisers of code that the user asked to run.
    let library = unsafe { Library::open(Some(path), flags) };
    library.map_err(|error| error.to_string().replace(&format!("{}: ", path.display()), ""))
}

/// One of kiln's own libraries, for all later ones to call.
pub fn open_embedded(library: &[u8]) -> Result<Library> {
    open(&path_of(&in_memory(library)?), RTLD_NOW | RTLD_GLOBAL)
        .map_err(|error| Error::machine(format!("cannot load code from memory: {error}")))
}

/// A bare name is a file in the working folder if there is one, and else the loader searches for it.
fn open_library(name: &Path) -> Result<Library> {
    let path = if name.exists() { Path::new(".").join(name) } else { name.into() };
    // Lazily, since it may call a later library or the runtime.
    open(&path, RTLD_LAZY | RTLD_GLOBAL)
        .map_err(|error| Error::usage(format!("cannot load the library {}: {error}", name.display())))
}

/// The loader names only the first symbol that it misses.
fn explain(undefined: &[String], error: &str) -> Error {
    let everything = Library::this();
    // SAFETY: the address is not used.
    let is_missing = |name: &&String| unsafe { everything.get::<*const ()>(name.as_bytes()) }.is_err();
    let missing: Vec<&str> = undefined.iter().filter(is_missing).map(|name| &**name).collect();
    if missing.is_empty() || !error.contains("undefined symbol") {
        return Error::code(format!("cannot load the artifact: {error}"));
    }
    Error::code(format!(
        "the code uses symbols that nothing defines: {}\nname a shared object that has them with --library FILE",
        missing.join(", ")
    ))
}
