//! A thin safe layer over MLIR's C API.
//!
//! These rules make it safe:
//! - The one context is never freed, so types and attributes live for ever.
//! - Ops, blocks and values borrow their [`Module`]. Passes free them, so a pass needs `&mut Module`.
//! - An op can be moved to another module and keep its handle. So no pass runs while another module exists.
//! - Nothing else frees anything: [`Op::erase`] and [`Block::erase_arguments`] only unlink. A job's process
//!   ends with the job, so nothing needs freeing.
//!
//! An accessor that C++ would answer with a bad cast returns `None` or panics first.

#![allow(unsafe_code)]

pub mod affine;
mod attribute;
mod builder;
mod context;
mod module;
mod op;
mod quantized;
mod trusted;
mod types;

pub use attribute::Attr;
pub use builder::{Builder, FLOAT_PREDICATES, INTEGER_PREDICATES};
pub use context::{ANCHOR, Location, initialize, op_names};
pub use module::Module;
pub use op::{Block, Op, Region, Value};
pub use quantized::Quantization;
pub use types::{Scalar, Type};

use super::ffi;
use kiln_llvm_sys::{MlirStringCallback, MlirStringRef};
use std::ffi::c_void;

pub(super) fn text(bytes: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    MlirStringRef { data: bytes.as_ref().as_ptr().cast(), length: bytes.as_ref().len() }
}

/// # Safety
/// `text` must stay valid for `'a`.
unsafe fn bytes<'a>(text: MlirStringRef) -> &'a [u8] {
    if text.length == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(text.data.cast(), text.length) }
}

/// Calls `write` with a callback and its data, and passes each piece that it is given to `each`.
pub(super) fn pieces(write: impl FnOnce(MlirStringCallback, *mut c_void), mut each: impl FnMut(&[u8])) {
    unsafe extern "C" fn forward(piece: MlirStringRef, data: *mut c_void) {
        // SAFETY: `data` is the reference below, and the piece lives as long as this call.
        unsafe { (*data.cast::<&mut dyn FnMut(&[u8])>())(bytes(piece)) }
    }
    let mut each: &mut dyn FnMut(&[u8]) = &mut each;
    write(Some(forward), (&raw mut each).cast());
}

pub(super) fn collect(write: impl FnOnce(MlirStringCallback, *mut c_void)) -> Vec<u8> {
    let mut all = Vec::new();
    pieces(write, |piece| all.extend_from_slice(piece));
    all
}

pub(super) fn print(write: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    String::from_utf8_lossy(&collect(write)).into_owned()
}
