//! A program allocates, launches and fails through its loader, which only the thread that has called it can reach. So
//! where its `async` or `omp` code needs memory or aborts, it does that as a plain object would.

use super::runtime::define;
use crate::{
    ir::llvm::{Global, Machine},
    lower::{parallel::Concurrent, translate::Translated},
    report::Result,
};

const ALLOCATOR: [(&str, &str); 2] = [("kiln.allocate_memory", "malloc"), ("kiln.free_memory", "free")];

/// A program's own `abort` returns to the loader. 6 is `SIGABRT`.
const ABORT: &str = "
declare i32 @raise(i32)
define void @abort() {
  call i32 @raise(i32 6)
  call void @llvm.trap()
  unreachable
}";

pub fn bypass(code: &mut Translated, concurrent: &[Concurrent], machine: &Machine) -> Result<()> {
    let module = &code.module;
    if module.function("kiln.fail").is_none() {
        return Ok(());
    }
    let caller_of = |callee: Global| {
        let callers = Vec::from_iter(callee.reached_from().into_iter().map(Global::name));
        concurrent.iter().find(|function| callers.contains(&function.name))
    };
    let is_needed = |name: &str| module.function(name).and_then(caller_of).is_some();
    // The loader must see memory freed that it mirrors on a device.
    let has_mirrors = module.function("kiln.mirror").is_some_and(Global::is_used);
    if !has_mirrors && ALLOCATOR.iter().any(|(name, _)| is_needed(name)) {
        for (name, plain) in ALLOCATOR {
            module.function(name).inspect(|function| function.redirect(plain));
        }
    }
    let is_loaders = |function: &Global| function.is_declaration() && function.name().starts_with("kiln.");
    if let Some(function) = module.functions().into_iter().filter(is_loaders).find_map(caller_of) {
        let why = "needs the program's loader, which only the thread that has called the program can reach";
        let what = "that is for a launch, for memory in a program that uses `gpu.alloc`, and for an assertion in a kernel";
        return Err(code.place(&function.name).error(format!("{} {why}", function.op)).note(what));
    }
    if is_needed("abort") {
        define(&mut code.module, "abort", ABORT, machine)?;
    }
    Ok(())
}
