//! kiln's own runtime for `async` and `omp` code. It is C, so that the dynamic loader finds it by name.
#![allow(unsafe_code)]

use super::{STACK_BYTES, loader::open_embedded};
use crate::{Error, Result, runtime::cores};
use libloading::os::unix::Library;
use std::{ffi::c_int, num::NonZero, sync::OnceLock};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/parallel.so"));

/// The most threads in a team, whatever the code asks for.
const MAX_THREADS: usize = 1024;

pub struct Parallel {
    finish_tasks: unsafe extern "C" fn(),
}

impl Parallel {
    /// A process has one, and the last number of threads holds for all of it.
    pub fn load(threads: Option<NonZero<usize>>) -> Result<Parallel> {
        static LOADED: OnceLock<Result<Library>> = OnceLock::new();
        let library = LOADED.get_or_init(|| open_embedded(LIBRARY)).as_ref().map_err(Error::clone)?;
        let or = |default| threads.map_or(default, NonZero::get).min(MAX_THREADS) as c_int;
        // SAFETY: `threads.c` and `async.c` define these so, and the library is never unloaded.
        unsafe {
            let set_threads = library.get::<unsafe extern "C" fn(c_int, c_int, usize)>(b"kiln_set_threads");
            set_threads.expect("it is defined")(or(cores()), or(MAX_THREADS), STACK_BYTES);
            Ok(Parallel { finish_tasks: *library.get(b"kiln_finish_tasks").expect("it is defined") })
        }
    }

    pub fn finish_tasks(&self) {
        // SAFETY: it takes nothing, and only waits.
        unsafe { (self.finish_tasks)() }
    }
}
