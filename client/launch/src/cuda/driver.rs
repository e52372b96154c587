//! The calls into `libcuda`.
//!
//! Where `cuda.h` redirects a name to a `_v2`, that is the one to load: the plain symbol is an
//! older function, with 32-bit sizes.
#![allow(unsafe_code)]

use crate::{Error, Result, device::Work, program::damaged};
use libloading::Library;
use std::{
    collections::HashMap,
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    mem, ptr,
};

type Status = c_int;
type Handle = *mut c_void;
type DevicePointer = u64;

// Of `CUdevice_attribute`. Y and Z follow each X.
const MAX_BLOCK_DIM_X: c_int = 2;
const MAX_GRID_DIM_X: c_int = 5;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
// Of `CUfunction_attribute`.
const MAX_THREADS_PER_BLOCK: c_int = 0;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
// Of `CUjit_option`.
const ERROR_LOG_BUFFER: c_int = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            $($name: unsafe extern "C" fn($($parameter),*) -> Status,)*
            /// Only a program copies on the device.
            cuMemcpyDtoD_v2: Option<unsafe extern "C" fn(DevicePointer, DevicePointer, usize) -> Status>,
        }

        impl Driver {
            fn find(library: &Library) -> std::result::Result<Driver, libloading::Error> {
                // SAFETY: each type is the function's in `cuda.h`, and the library is never unloaded.
                unsafe {
                    Ok(Driver {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        cuMemcpyDtoD_v2: library.get(b"cuMemcpyDtoD_v2").ok().map(|function| *function),
                    })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorString(Status, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();
    cuModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuFuncGetAttribute(*mut c_int, c_int, Handle);
    cuFuncSetAttribute(Handle, c_int, c_int);
    cuMemAlloc_v2(*mut DevicePointer, usize);
    cuMemFree_v2(DevicePointer);
    cuMemcpyHtoD_v2(DevicePointer, *const c_void, usize);
    cuMemcpyDtoH_v2(*mut c_void, DevicePointer, usize);
    cuLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint,
        Handle, *mut *mut c_void, *mut *mut c_void);
}

/// Calls a function of the driver, and names it in the error.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $driver.check(stringify!($name), ($driver.$name)($($argument),*))
    };
}

pub struct Gpu {
    device: c_int,
    pub name: String,
    /// 90 for sm_90.
    pub chip: u32,
    pub max_grid: [u32; 3],
    pub max_workgroup_size: [u32; 3],
}

/// A GPU's primary context, with what was made in it. All happens on its default stream, and so in order.
pub struct Context {
    driver: Driver,
    device: c_int,
    handle: Handle,
    modules: Vec<Handle>,
    /// Where each starts, by the pointer that was given out.
    allocations: HashMap<DevicePointer, DevicePointer>,
}

#[derive(Clone, Copy)]
pub struct Function(Handle);

// SAFETY: the driver's handles serve any thread on which their context is current.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Send for Function {}

impl Driver {
    pub fn load() -> Result<Driver> {
        let no_driver = |error| Error::machine(format!("cannot load the NVIDIA driver: {error}"));
        // SAFETY: this is the system's driver.
        let library = unsafe { Library::new("libcuda.so.1") }.map_err(no_driver)?;
        let driver = Driver::find(&library).map_err(no_driver)?;
        // The driver starts threads, which would outlive its code.
        mem::forget(library);
        // SAFETY: the flags must be 0.
        unsafe { call!(driver, cuInit(0)) }?;
        Ok(driver)
    }

    pub fn gpus(&self) -> Result<Vec<Gpu>> {
        let mut count = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        (0..count).map(|ordinal| self.describe(ordinal)).collect()
    }

    fn describe(&self, ordinal: c_int) -> Result<Gpu> {
        let (mut device, mut name) = (0, [0u8; 256]);
        // SAFETY: the first writes one int, and the second at most the length that it is given.
        unsafe {
            call!(self, cuDeviceGet(&mut device, ordinal))?;
            call!(self, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: it writes one int.
            unsafe { call!(self, cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value as u32)
        };
        let axes = |x| Ok([attribute(x)?, attribute(x + 1)?, attribute(x + 2)?]);
        Ok(Gpu {
            device,
            name: text(&name),
            chip: 10 * attribute(COMPUTE_CAPABILITY_MAJOR)? + attribute(COMPUTE_CAPABILITY_MINOR)?,
            max_grid: axes(MAX_GRID_DIM_X)?,
            max_workgroup_size: axes(MAX_BLOCK_DIM_X)?,
        })
    }

    pub fn open(self, gpu: &Gpu) -> Result<Context> {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle, and `Context` releases that.
        unsafe { call!(self, cuDevicePrimaryCtxRetain(&mut handle, gpu.device)) }?;
        let context = Context {
            driver: self,
            device: gpu.device,
            handle,
            modules: Vec::new(),
            allocations: HashMap::new(),
        };
        context.make_current().map(|()| context)
    }

    fn check(&self, function: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut words = ptr::null();
        // SAFETY: it writes null, or a pointer to a constant string.
        let words = unsafe {
            (self.cuGetErrorString)(status, &mut words);
            if words.is_null() { c"unknown error" } else { CStr::from_ptr(words) }
        };
        Err(Error::machine(format!("{} (CUDA error {status} in {function})", words.to_string_lossy())))
    }
}

impl Context {
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the handle is retained.
        unsafe { call!(self.driver, cuCtxSetCurrent(self.handle)) }
    }

    /// Loads PTX or a cubin.
    pub fn load(&mut self, image: &[u8]) -> Result<()> {
        // PTX must end in a NUL, and one does no harm after a cubin.
        let image = [image, &[0]].concat();
        let mut log = vec![0u8; 16 << 10];
        let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES];
        // An option that is a number goes in the place of a pointer.
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        let mut module = ptr::null_mut();
        // SAFETY: the image is whole, there are two options with their values, and the log has that size.
        unsafe {
            call!(self.driver, cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), 2, options, values))
        }
        .map_err(|error| Error::machine(format!("{error}\n{}", text(&log))))?;
        self.modules.push(module);
        Ok(())
    }

    /// A kernel of the image that was loaded `nth`.
    pub fn function(&self, nth: usize, kernel: &str) -> Result<Function> {
        let name = CString::new(kernel).map_err(|_| damaged("a kernel's name has a NUL"))?;
        let (module, mut function) = (self.modules[nth], ptr::null_mut());
        // SAFETY: the module is loaded, and the name ends in a NUL.
        unsafe { call!(self.driver, cuModuleGetFunction(&mut function, module, name.as_ptr())) }?;
        Ok(Function(function))
    }

    pub fn max_threads(&self, function: Function) -> Result<u32> {
        let mut threads = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self.driver, cuFuncGetAttribute(&mut threads, MAX_THREADS_PER_BLOCK, function.0)) }?;
        Ok(threads as u32)
    }

    pub fn launch(&self, function: Function, work: &Work) -> Result<()> {
        let shared = work.workgroup_memory;
        if shared > 0 {
            let bytes = shared.try_into().unwrap_or(c_int::MAX);
            // SAFETY: it takes only numbers. Without it, a launch gets at most 48 KiB.
            unsafe {
                call!(self.driver, cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes))
            }
            .map_err(|error| error.about(&format!("{shared} bytes of workgroup memory")))?;
        }
        let bindings = work.bindings.iter().map(|pointer| ptr::from_ref(pointer).cast_mut().cast());
        let constants = work.constants.iter().map(|word| ptr::from_ref(word).cast_mut().cast());
        let mut parameters: Vec<*mut c_void> = bindings.chain(constants).collect();
        let list = if parameters.is_empty() { ptr::null_mut() } else { parameters.as_mut_ptr() };
        let ([gx, gy, gz], [x, y, z]) = (work.grid, work.workgroup_size);
        let (stream, extra) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the list points to a value for each parameter that the manifest gives the kernel.
        unsafe {
            call!(self.driver, cuLaunchKernel(function.0, gx, gy, gz, x, y, z, shared, stream, list, extra))
        }
    }

    /// A fault in a kernel shows here.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        unsafe { call!(self.driver, cuCtxSynchronize()) }
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<DevicePointer> {
        // The driver promises no alignment beyond a variable's, and a binding may ask for a page's.
        const ALIGNMENT: usize = 4096;
        let mut start = 0;
        // SAFETY: it writes one pointer, and the size is not zero.
        unsafe { call!(self.driver, cuMemAlloc_v2(&mut start, bytes.saturating_add(ALIGNMENT))) }?;
        let pointer = start.next_multiple_of(ALIGNMENT as u64);
        self.allocations.insert(pointer, start);
        Ok(pointer)
    }

    pub fn free(&mut self, pointer: DevicePointer) {
        // SAFETY: it was allocated, and is freed once. The call waits for kernels that still use it.
        self.allocations.remove(&pointer).inspect(|&start| _ = unsafe { (self.driver.cuMemFree_v2)(start) });
    }

    pub fn write(&self, to: DevicePointer, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: both sides hold this many bytes.
        unsafe { call!(self.driver, cuMemcpyHtoD_v2(to, bytes.as_ptr().cast(), bytes.len())) }
    }

    pub fn read(&self, from: DevicePointer, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: both sides hold this many bytes.
        unsafe { call!(self.driver, cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), from, bytes.len())) }
    }

    pub fn copy(&self, to: DevicePointer, from: DevicePointer, bytes: usize) -> Result<()> {
        let copy = self
            .driver
            .cuMemcpyDtoD_v2
            .ok_or_else(|| Error::machine("the NVIDIA driver lacks cuMemcpyDtoD_v2"))?;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: both sides hold this many bytes.
        self.driver.check("cuMemcpyDtoD_v2", unsafe { copy(to, from, bytes) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let (_, driver) = (self.make_current(), &self.driver);
        // SAFETY: each was made in this context and is freed once. After a fault these fail, harmlessly.
        unsafe {
            self.allocations.values().for_each(|&pointer| _ = (driver.cuMemFree_v2)(pointer));
            self.modules.iter().for_each(|&module| _ = (driver.cuModuleUnload)(module));
            (driver.cuCtxSetCurrent)(ptr::null_mut());
            (driver.cuDevicePrimaryCtxRelease_v2)(self.device);
        }
    }
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into()
}
