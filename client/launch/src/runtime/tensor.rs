//! The arrays that a call takes and gives. All are in row-major order.
#![allow(unsafe_code)]

use super::{Class, Dtype};
use crate::{Error, Result};
use std::{marker::PhantomData, ptr::NonNull, slice};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;

/// A type of Rust's that a program's arrays can hold. Any other element goes as bytes.
///
/// # Safety
/// Its values must be just those that an array of [`Element::DTYPE`] holds.
pub unsafe trait Element: Copy {
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($class:ident: $($ty:ty)*;)*) => {$($(
        // SAFETY: each is the number of its class and size.
        unsafe impl Element for $ty {
            const DTYPE: Dtype = Dtype { class: Class::$class, size: size_of::<$ty>() };
        }
    )*)*};
}

elements! {
    Int: i8 i16 i32 i64;
    Uint: u8 u16 u32 u64;
    Float: f32 f64;
}

pub struct Input<'a> {
    pub(super) dtype: Dtype,
    pub(super) shape: &'a [usize],
    pub(super) data: *const u8,
    pub(super) length: usize,
    pub(super) is_writable: bool,
    pub(super) borrow: PhantomData<&'a [u8]>,
}

impl<'a> Input<'a> {
    pub fn new<T: Element>(data: &'a [T], shape: &'a [usize]) -> Input<'a> {
        Input {
            dtype: T::DTYPE,
            shape,
            data: data.as_ptr().cast(),
            length: size_of_val(data),
            is_writable: false,
            borrow: PhantomData,
        }
    }

    /// For a memref, which the function may write to.
    pub fn writable<T: Element>(data: &'a mut [T], shape: &'a [usize]) -> Input<'a> {
        let (length, data) = (size_of_val(data), data.as_mut_ptr().cast_const().cast());
        Input { dtype: T::DTYPE, shape, data, length, is_writable: true, borrow: PhantomData }
    }

    pub fn of_bytes(dtype: Dtype, data: &'a [u8], shape: &'a [usize]) -> Input<'a> {
        Input { dtype, ..Input::new(data, shape) }
    }

    /// # Safety
    /// `data` must hold all elements of the shape for `'a`, and allow writes if it `is_writable`.
    pub unsafe fn from_raw(
        dtype: Dtype,
        data: *const u8,
        shape: &'a [usize],
        is_writable: bool,
    ) -> Input<'a> {
        Input {
            dtype,
            shape,
            data,
            length: length(dtype, shape).unwrap_or(0),
            is_writable,
            borrow: PhantomData,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: each way to make one promises this much.
        if self.length == 0 { &[] } else { unsafe { slice::from_raw_parts(self.data, self.length) } }
    }
}

/// In bytes.
pub(super) fn length(dtype: Dtype, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(dtype.size, |bytes, &size| bytes.checked_mul(size))
}

/// Memory from C's allocator, which is where the CPU's buffers are. It is aligned by hand, since glibc before 2.38 does
/// not reuse what `aligned_alloc` gave, and a heap then grows from call to call.
pub struct Allocation(NonNull<u8>);

// SAFETY: it is only bytes, and owns them.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub fn new(bytes: usize) -> Result<Allocation> {
        // SAFETY: any size may be asked for.
        let allocate = |bytes| NonNull::new(unsafe { libc::malloc(bytes) }.cast());
        let memory = bytes.checked_add(ALIGNMENT).and_then(allocate);
        memory.map(Allocation).ok_or_else(|| Error::machine(format!("cannot allocate {bytes} bytes")))
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Allocation> {
        // SAFETY: the new memory has this many bytes.
        Allocation::new(bytes.len())
            .inspect(|copy| unsafe { copy.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) })
    }

    fn start(&self) -> *mut u8 {
        self.0.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }

    pub fn address(&self) -> u64 {
        self.start() as u64
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `malloc`.
        unsafe { libc::free(self.0.as_ptr().cast()) }
    }
}

/// A result. It owns its memory, and outlives its program.
pub struct Tensor {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    /// It holds all elements.
    pub(super) data: Allocation,
}

impl Tensor {
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// It stays where it is if the tensor moves.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.data.start()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: see the field.
        unsafe {
            slice::from_raw_parts(self.data.start(), self.dtype.size * self.shape.iter().product::<usize>())
        }
    }

    /// `None` unless its elements are `T`s.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        // SAFETY: the memory is aligned, and any bytes are a `T`.
        (self.dtype == T::DTYPE).then(|| unsafe { self.bytes().align_to().1 })
    }

    pub fn as_input(&self) -> Input<'_> {
        Input::of_bytes(self.dtype, self.bytes(), &self.shape)
    }
}
