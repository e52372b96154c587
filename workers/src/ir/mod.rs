//! The safe layers over MLIR and LLVM. Each says at its top what keeps its handles from dangling.

mod host_math;
pub mod llvm;
pub mod mlir;

/// One call into MLIR's C API or the shim, on handles that are alive and of the kind that it expects.
macro_rules! ffi {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: see the rules at the top of `mlir/mod.rs` and `llvm/mod.rs`.
        unsafe { kiln_llvm_sys::$function($($argument),*) }
    }};
}
use ffi;
