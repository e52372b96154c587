//! The C math functions with which LLVM, MLIR and kiln fold constants.
//!
//! The system's own round differently from one release of glibc to the next, and on processors without FMA. Workers with
//! one fingerprint must make the same bytes wherever they run, so the worker defines each function that is not exact.

#![allow(unsafe_code)]

unsafe extern "C" {
    safe fn feclearexcept(flags: libc::c_int) -> libc::c_int;
}

/// LLVM leaves a call to run time if it sets `errno`, as C's do for a result that is out of range or has no value.
fn report_range(arguments: &[f64], is_finite: bool, is_normal: bool) {
    // It would for the processor's flags too, and which of those Rust code raises is up to its compiler.
    feclearexcept(!0);
    // The functions are zero only at 0 and 1.
    let underflows = is_finite && !is_normal && arguments[0] != 0.0 && arguments[0] != 1.0;
    if arguments.iter().all(|argument| argument.is_finite()) && (underflows || !is_finite) {
        // SAFETY: it points to this thread's own `errno`.
        unsafe { *libc::__errno_location() = libc::ERANGE };
    }
}

macro_rules! define {
    ($float:ty: $($name:ident($($argument:ident),+))*) => {$(
        // SAFETY: it has the signature of the C function, whose place it is meant to take.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $float),+) -> $float {
            let result = std::hint::black_box(libm::$name($($argument),+));
            report_range(&[$($argument.into()),+], result.is_finite(), result.is_normal());
            result
        }
    )*};
}

define!(f64: acos(x) acosh(x) asin(x) asinh(x) atan(x) atan2(y, x) atanh(x) cos(x) cosh(x) erf(x) erfc(x) exp(x) exp2(x)
    expm1(x) log(x) log10(x) log1p(x) log2(x) pow(x, y) sin(x) sinh(x) tan(x) tanh(x));
define!(f32: acosf(x) acoshf(x) asinf(x) asinhf(x) atanf(x) atan2f(y, x) atanhf(x) cosf(x) coshf(x) erff(x) erfcf(x) expf(x)
    exp2f(x) expm1f(x) logf(x) log10f(x) log1pf(x) log2f(x) powf(x, y) sinf(x) sinhf(x) tanf(x) tanhf(x));
