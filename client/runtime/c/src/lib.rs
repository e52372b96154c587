//! The functions of `kiln_runtime.h`, which says what each expects. That is every `unsafe` here.
#![allow(unsafe_code, clippy::missing_safety_doc)]

use kiln_launch::runtime::{Class, Dtype, Input, Options, Program, Tensor};
use std::{
    cell::RefCell,
    error::Error,
    ffi::{CStr, CString, OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    ptr, slice,
};

#[repr(C)]
pub struct CTensor {
    kind: u8,
    element_size: usize,
    rank: usize,
    shape: *const usize,
    data: *mut u8,
    owner: Option<Box<Tensor>>,
}

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

fn attempt<T>(work: impl FnOnce() -> Result<T, Box<dyn Error>>) -> Option<T> {
    work()
        .inspect_err(|error| {
            ERROR.set(CString::new(error.to_string().replace('\0', " ")).unwrap_or_default())
        })
        .ok()
}

unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is null or a string.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

unsafe fn array<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    // SAFETY: it has so many, unless that is none.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(pointer, count) } }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_program_load(
    path: *const c_char,
    threads: usize,
    device: *const c_char,
) -> Option<Box<Program>> {
    // SAFETY: see above.
    let (path, device, mut options) = unsafe { (text(path), text(device), Options::default()) };
    (options.threads, options.device) =
        (threads.try_into().ok(), device.map(|name| name.to_string_lossy().into()));
    attempt(|| {
        Ok(Program::open(OsStr::from_bytes(path.ok_or("the path is null")?.to_bytes()), &options)?.into())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kiln_program_free(_: Option<Box<Program>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_program_call(
    program: Option<&Program>,
    function: *const c_char,
    arguments: *const CTensor,
    argument_count: usize,
    results: *mut CTensor,
    result_count: usize,
) -> c_int {
    let input = |(nth, given): (usize, &CTensor)| {
        let class =
            Class::of_letter(given.kind.into()).ok_or_else(|| format!("argument {nth} has no known kind"))?;
        // SAFETY: see above.
        Ok(unsafe {
            Input::from_raw(
                Dtype { class, size: given.element_size },
                given.data,
                array(given.shape, given.rank),
                true,
            )
        })
    };
    let call = || {
        // SAFETY: see above.
        let (name, arguments) =
            unsafe { (text(function).ok_or("the name is null")?, array(arguments, argument_count)) };
        let function = program.ok_or("the program is null")?.function(&name.to_string_lossy())?;
        if result_count != function.results().len() {
            return Err(format!(
                "`{}` has {} results, not {result_count}",
                function.name(),
                function.results().len()
            )
            .into());
        }
        Ok(function.call(&arguments.iter().enumerate().map(input).collect::<Result<Vec<_>, String>>()?)?)
    };
    let Some(tensors) = attempt(call) else { return -1 };
    for (nth, mut tensor) in tensors.into_iter().enumerate() {
        let (Dtype { class, size }, rank, shape) =
            (tensor.dtype(), tensor.shape().len(), tensor.shape().as_ptr());
        let (kind, data) = (class.letter() as u8, tensor.as_mut_ptr());
        // SAFETY: there is room for each result.
        unsafe {
            results.add(nth).write(CTensor {
                kind,
                element_size: size,
                rank,
                shape,
                data,
                owner: Some(tensor.into()),
            })
        };
    }
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn kiln_tensor_free(result: Option<&mut CTensor>) {
    if let Some(result) = result {
        (result.owner, result.data, result.shape) = (None, ptr::null_mut(), ptr::null());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn kiln_error() -> *const c_char {
    ERROR.with_borrow(|text| text.as_ptr())
}
