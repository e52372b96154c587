//! The table of functions through which a program reaches memory and its device. `docs/program-abi.md` describes each.
//!
//! What the program passes is believed: an address has as many bytes as it says.
#![allow(unsafe_code)]

use super::{file::File, floats::DefaultFloats, session::Session};
use crate::{Error, Result};
use std::{ffi::c_void, slice, sync::OnceLock};

pub type Entry = unsafe extern "C" fn(*mut c_void, u64, u64, u64, u64) -> i64;
pub type Table = [Entry; 15];

/// # Safety
/// There must be so many `T`s at `address` for `'a`.
pub unsafe fn at<'a, T>(address: u64, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(address as *const T, count) } }
}

/// # Safety
/// As for [`at`], and nothing else may use them meanwhile.
pub unsafe fn at_mut<'a>(address: u64, count: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(address as *mut u8, count) } }
}

macro_rules! table {
    ($(|$session:ident, $words:pat_param| $body:expr,)*) => {[$({
        #[allow(unused_unsafe)]
        unsafe extern "C" fn entry(call: *mut c_void, a: u64, b: u64, c: u64, d: u64) -> i64 {
            // SAFETY: `run` passes its session, which nothing else uses until that returns. For the rest, see above.
            unsafe {
                let ($session, $words) = (&mut *call.cast::<Session>(), [a, b, c, d]);
                let result: Result<u64> = $body;
                result.map_err(|error| $session.failure = Some(error)).map_or(-1, |word| word as i64)
            }
        }
        entry
    },)*]};
}

static FOR_FUNCTIONS: Table = table![
    |session, [bytes, ..]| session.allocate(bytes as usize),
    |session, [address, bytes, ..]| session.borrow(at(address, bytes as usize)),
    |session, [buffer, ..]| Ok(session.retain(buffer)),
    |session, [buffer, ..]| Ok(session.release(buffer)),
    |session, [buffer, ..]| session.own(buffer),
    |session, [buffer, offset, address, bytes]| session.read(
        buffer,
        offset as usize,
        at_mut(address, bytes as usize)
    ),
    |session, [buffer, address, bytes, _]| session.write(buffer, at(address, bytes as usize)),
    |session, [kernel, words, ..]| session
        .launch(kernel as usize, at(words, session.words_of(kernel as usize, 1))),
    |session, [nth, buffer, shape, _]| session.give(
        nth as usize,
        buffer,
        at(shape, session.rank_of(nth as usize))
    ),
    |session, [message, values, count, _]| Err(session.file.failure(message, at(values, count as usize))),
    |session, [bytes, ..]| session.allocate_memory(bytes as usize),
    |session, [address, ..]| Ok(session.free_memory(address)),
    |session, [address, bytes, ..]| session.mirror(address, bytes as usize),
    |session, [address, will_write, ..]| session.touch(address, will_write != 0),
    |session, [kernel, words, ..]| session
        .launch_on_memory(kernel as usize, at(words, session.words_of(kernel as usize, 2))),
];

/// Calls a function of the session's program.
pub fn run(session: &mut Session, number: usize, arguments: &[u64]) {
    let file = session.file.clone();
    let words = [arguments.as_ptr() as usize, 0, 0, 0, 0];
    let _mode = DefaultFloats::new();
    // SAFETY: the arguments have been held to the function's signature.
    unsafe { file.enter(&FOR_FUNCTIONS, std::ptr::from_mut(session).cast(), file.functions[number], words) }
}

/// A kernel on the CPU can only fail. The first of its workgroups to do so says why.
pub struct Workgroups<'a> {
    pub file: &'a File,
    pub failure: OnceLock<Error>,
}

impl Workgroups<'_> {
    /// # Safety
    /// `words` must be what the kernel at `address` takes.
    pub unsafe fn run(&self, address: usize, words: [usize; 5]) {
        unsafe extern "C" fn fail(call: *mut c_void, message: u64, _: u64, _: u64, _: u64) -> i64 {
            // SAFETY: it is passed below, and outlives the workgroup.
            let workgroups = unsafe { &*call.cast::<Workgroups>() };
            workgroups.failure.get_or_init(|| workgroups.file.failure(message, &[]));
            -1
        }
        // SAFETY: the caller's promise.
        unsafe { self.file.enter(&[fail; 15], std::ptr::from_ref(self).cast_mut().cast(), address, words) }
    }
}
