//! The C math functions that this program's libraries call, for sizes and progress bars. `build.rs` has the linker
//! send those calls here. The names differ from C's, so that a kernel which `kiln run` loads still gets the system's.

#![allow(unsafe_code)]

// SAFETY: here and below, nothing else has the name, and the signature is that of the C function.
#[unsafe(no_mangle)]
extern "C" fn __wrap_log(x: f64) -> f64 {
    libm::log(x)
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_log2(x: f64) -> f64 {
    libm::log2(x)
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_pow(x: f64, y: f64) -> f64 {
    libm::pow(x, y)
}
