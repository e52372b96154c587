//! Kernels and plain functions on this machine's processor.

mod host;
mod loader;
mod memory;
mod parallel;

pub use host::check_target;
pub use loader::{Loaded, in_memory};

use crate::{
    Dispatch, Error, Launch, Program, Result, crash::Report, element::Scalar, number, product, runtime::cores,
};
use kiln_proto::v1;
use memory::Fenced;
use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
    thread::{self, Scope, ScopedJoinHandle},
};

/// Workgroup memory and every `memref.alloca` are on the stack. Untouched pages cost nothing.
pub const STACK_BYTES: usize = 256 << 20;

/// Enough turns to even out uneven workgroups, and few enough that tiny ones do not queue for the counter.
const TURNS_PER_THREAD: u64 = 16;

pub fn launch(program: &Program, dispatch: &mut Dispatch, launch: &Launch) -> Result<()> {
    let name = &dispatch.kernel.name;
    let total =
        i64::try_from(product(dispatch.grid)).map_err(|_| Error::usage("the grid is too large"))? as u64;
    let mut report = Report::of_code(name);
    let mut bindings = Vec::new();
    for (buffer, binding) in dispatch.buffers.iter().zip(&dispatch.kernel.bindings) {
        let fenced =
            Fenced::new(&buffer.bytes, binding.alignment).map_err(|error| error.about(&buffer.name))?;
        report.blame(fenced.surroundings(), &buffer.name);
        bindings.push(fenced);
    }

    report.watch(|| {
        let loaded = Loaded::new(program, launch)?;
        let kernel = loaded.kernel(dispatch, &bindings)?;
        let [x, y, _] = dispatch.grid.map(u64::from);
        across_threads(total, launch.threads.map_or_else(cores, NonZero::get), |n| {
            kernel.run([n % x, n / x % y, n / x / y].map(|id| id as u32))
        })
    })?;

    for (buffer, fenced) in dispatch.buffers.iter_mut().zip(bindings) {
        if !fenced.copy_out(&mut buffer.bytes) {
            return Err(Error::code(format!("`{name}` wrote outside {}", buffer.name)));
        }
    }
    Ok(())
}

/// Calls a function without arguments, and gives its result as text.
pub fn call(program: &Program, function: &v1::Function, launch: &Launch) -> Result<Option<String>> {
    let v1::Function { name, results, .. } = function;
    let result = results.first().and_then(|ty| Scalar::parse(ty, program.index_bits()));
    if results.len() != usize::from(result.is_some()) {
        return Err(Error::usage(format!(
            "`{name}` returns ({}), and only one number can be shown; print the rest with `vector.print`",
            results.join(", ")
        )));
    }
    let bits = Report::of_code(name).watch(|| {
        let loaded = Loaded::new(program, launch)?;
        thread::scope(|scope| {
            spawn(scope, || loaded.call(name, result))?.join().expect("the call does not panic")
        })
    })?;
    Ok(result.map(|scalar| number::show(bits, scalar)))
}

/// Calls `work` once with each number below `total`.
fn across_threads(total: u64, threads: usize, work: impl Fn(u64) + Sync) -> Result<()> {
    let threads = (threads.min(cores()) as u64).min(total);
    let (next, step) = (AtomicU64::new(0), total.div_ceil(threads * TURNS_PER_THREAD));
    let take_turns = || {
        let starts = std::iter::repeat_with(|| next.fetch_add(step, Ordering::Relaxed));
        for start in starts.take_while(|&start| start < total) {
            (start..total.min(start + step)).for_each(&work);
        }
    };
    thread::scope(|scope| {
        spawn(scope, take_turns)?;
        // Where the system allows fewer threads, those do all the work.
        (1..threads).for_each(|_| drop(spawn(scope, take_turns)));
        Ok(())
    })
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
    spawned.map_err(|error| Error::machine(format!("cannot start a thread: {error}")))
}
