//! LLVM through inkwell, with the shim and a few calls of the C API for what inkwell lacks.
//!
//! inkwell's handles borrow only their context, so its safe functions can free what a handle points to. None
//! of them leaves this folder. These rules hold instead:
//! - A context is never freed, so types and attributes live for ever.
//! - Globals and instructions borrow their [`Module`]. Whatever frees one needs `&mut Module`: passes, linking,
//!   and the edits in `erase.rs`.
//! - Only linking moves anything from one module to another, and it consumes the other.

#![allow(unsafe_code)]

mod erase;
mod global;
mod instruction;
mod machine;
mod module;
mod partition;
mod remark;
pub mod tools;
mod value;

pub use global::{Global, Linkage};
pub use instruction::{Atomic, Instruction, OnStack};
pub use machine::{Machine, enabled_features, features, processors};
pub use module::Module;
pub use partition::Facts;
pub use remark::Remark;

use super::{ffi, mlir::print};
use crate::report::{self, Place};
use inkwell::{
    context::Context,
    llvm_sys::{LLVMDiagnosticSeverity, prelude::LLVMDiagnosticInfoRef},
    support::{self, error_handling::install_fatal_error_handler},
};
use std::{
    cell::Cell,
    ffi::{CStr, CString, c_char, c_void},
    sync::OnceLock,
};

/// One call into LLVM's C API, on handles that the rules above keep alive and of the kind that it expects.
macro_rules! c_api {
    ($header:ident::$function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: see the rules at the top of `llvm/mod.rs`.
        unsafe { inkwell::llvm_sys::$header::$function($($argument),*) }
    }};
}
use c_api;

static ON_FATAL_ERROR: OnceLock<fn(&str) -> !> = OnceLock::new();

thread_local! {
    static OPTIONS_FROZEN: Cell<bool> = const { Cell::new(false) };
    static CONTEXT: Cell<&'static Context> = Cell::new(new_context());
}

/// LLVM cannot go on after a fatal error or a failed allocation, so both handlers end the process.
pub fn initialize(on_fatal_error: fn(&str) -> !, on_out_of_memory: extern "C" fn()) {
    extern "C" fn forward(message: *const c_char) {
        ON_FATAL_ERROR.wait()(&string(message));
    }
    ON_FATAL_ERROR.get_or_init(|| on_fatal_error);
    ffi!(kilnInitializeLLVM(Some(on_out_of_memory)));
    // SAFETY: the handler never returns.
    unsafe { install_fatal_error_handler(forward) };
    // Otherwise invalid IR with debug info aborts in the parser, before it can be verified.
    set_option(c"-disable-auto-upgrade-debug-info");
    // On x86 it moves a prologue to where r11 is live, and that prologue's stack probe overwrites r11.
    set_option(c"-enable-shrink-wrap=false");
    // This pass of x86's aborts on the pieces of a wide masked load.
    set_option(c"-x86-disable-avoid-SFB");
}

/// Sets one of LLVM's global options, for the rest of this process.
pub fn set_option(option: &'static CStr) {
    if OPTIONS_FROZEN.get() {
        return;
    }
    let arguments = [c"kiln-worker".as_ptr(), option.as_ptr()];
    c_api!(support::LLVMParseCommandLineOptions(2, arguments.as_ptr(), c"".as_ptr()));
}

/// Ignores [`set_option`] during `work`. Before a fork, one back end's option would reach the jobs of all.
pub fn with_options_frozen(work: impl FnOnce()) {
    OPTIONS_FROZEN.set(true);
    work();
    OPTIONS_FROZEN.set(false);
}

/// Which pass is running on which function, if any is.
pub fn current_step() -> String {
    print(|write, data| ffi!(kilnCurrentStep(write, data)))
}

pub fn version() -> String {
    let (major, minor, patch) = support::get_llvm_version();
    format!("{major}.{minor}.{patch}")
}

pub(super) fn context() -> &'static Context {
    CONTEXT.get()
}

/// Parses later modules in a context that has seen no names of types or metadata.
pub fn forget_names() {
    CONTEXT.set(new_context());
}

fn new_context() -> &'static Context {
    extern "C" fn on_diagnostic(info: LLVMDiagnosticInfoRef, _: *mut c_void) {
        let severity = match c_api!(core::LLVMGetDiagInfoSeverity(info)) {
            LLVMDiagnosticSeverity::LLVMDSError => "error",
            LLVMDiagnosticSeverity::LLVMDSWarning => "warning",
            _ => return,
        };
        let message = string(c_api!(core::LLVMGetDiagInfoDescription(info)));
        report::emit(Place::Nowhere.message(severity, message.trim_start_matches("<unknown>:0:0: ")));
    }
    let context = Box::leak(Box::new(Context::create()));
    c_api!(core::LLVMContextSetDiagnosticHandler(context.raw(), Some(on_diagnostic), std::ptr::null_mut()));
    context
}

/// A string that LLVM returned, or nothing for null.
fn string(raw: *const c_char) -> String {
    if raw.is_null() {
        return String::new();
    }
    // SAFETY: LLVM ends its strings with a NUL.
    unsafe { CStr::from_ptr(raw) }.to_string_lossy().into()
}

/// The text at a pointer that LLVM returned with a length.
fn counted(get: impl FnOnce(*mut usize) -> *const c_char) -> String {
    let mut length = 0;
    let data = get(&mut length);
    if length == 0 {
        return String::new();
    }
    // SAFETY: LLVM has just said that this many bytes are there.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(data.cast(), length) }).into()
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}
