//! Running passes only to see what they do, such as what they say of loops and vectors.

use super::{Machine, Module, c_string, counted};
use crate::ir::ffi;
use kiln_llvm_sys::{KilnRemark, MlirStringRef};
use std::ffi::c_void;

/// See `KilnRemark` in the shim.
pub struct Remark {
    pub pass: String,
    pub name: String,
    pub message: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub is_passed: bool,
    pub is_missed: bool,
    pub uses_vectors: bool,
}

impl Module {
    /// A copy that passes treat as they would this one. A [`Module::duplicate`] may get other code.
    pub fn stand_in(&self) -> Module {
        let raw = ffi!(kilnCloneInOrder(self.raw()));
        // SAFETY: the module is new.
        unsafe { Module::from_raw(raw) }.unwrap_or_else(|| self.duplicate())
    }

    /// Runs passes as [`Module::run`] does, only to hear them.
    pub fn remarks(self, passes: &str, machine: &Machine) -> Vec<Remark> {
        unsafe extern "C" fn keep(remark: *const KilnRemark, data: *mut c_void) {
            // SAFETY: `data` is the vector below, and the remark and its texts live as long as this call.
            let (remark, all) = unsafe { (&*remark, &mut *data.cast::<Vec<Remark>>()) };
            all.push(Remark {
                pass: owned(remark.pass),
                name: owned(remark.name),
                message: owned(remark.message),
                function: owned(remark.function),
                file: owned(remark.file),
                line: remark.line,
                column: remark.column,
                is_passed: remark.isPassed,
                is_missed: remark.isMissed,
                uses_vectors: remark.usesVectors,
            });
        }
        let (mut all, passes, vectorize) = (Vec::<Remark>::new(), c_string(passes), machine.opt_level > 1);
        let (machine, data) = (machine.inner.as_mut_ptr(), (&raw mut all).cast());
        let exist =
            ffi!(kilnCollectRemarks(self.raw(), passes.as_ptr(), machine, vectorize, Some(keep), data));
        assert!(exist, "kiln's own passes exist");
        all
    }
}

fn owned(text: MlirStringRef) -> String {
    counted(|length| {
        // SAFETY: `counted` passes the address of a number of its own.
        unsafe { length.write(text.length) };
        text.data
    })
}
