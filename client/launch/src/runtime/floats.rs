//! A caller may flush subnormals, or round another way. Results must depend neither on that, nor on which thread works.
#![allow(unsafe_code)]

use std::{ffi::c_int, ptr};

/// Larger than any C library's `fenv_t`.
type Environment = [u64; 8];

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// While it lasts, this thread has C's default mode for floats. So has each thread that it starts.
pub struct DefaultFloats(Environment);

impl DefaultFloats {
    pub fn new() -> DefaultFloats {
        let mut callers = Environment::default();
        // SAFETY: there is room, and on Linux -1 is `FE_DFL_ENV`.
        unsafe { (fegetenv(&mut callers), fesetenv(ptr::without_provenance(usize::MAX))) };
        DefaultFloats(callers)
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        // SAFETY: it is what `fegetenv` wrote.
        unsafe { fesetenv(&self.0) };
    }
}
