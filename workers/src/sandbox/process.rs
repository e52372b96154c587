//! The system calls behind "each job runs in a fresh fork".

#![allow(unsafe_code)]

use crate::inspect::position::{self, Position};
use kiln_proto::worker::EXIT_OUT_OF_MEMORY;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    io::{self, Read},
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::ExitStatus,
};

/// A fork that waits for its turn. It and its parent talk over a pair of sockets: one byte says "begin",
/// and one back says "done".
pub struct Fork {
    pid: Pid,
    socket: UnixStream,
    pub position: Position,
}

impl Fork {
    /// The fork runs `prepare` at once and `child` when [`Fork::begin`] is called, and exits with what that
    /// returns. This process must have only one thread. `sibling` is a fork that the new one must not be
    /// able to speak for.
    pub fn new<T>(
        sibling: &mut Option<Fork>,
        prepare: impl FnOnce() -> T,
        child: impl FnOnce(T, UnixStream) -> u8,
    ) -> io::Result<Fork> {
        let ((socket, mut theirs), position) = (UnixStream::pair()?, Position::new()?);
        // SAFETY: with one thread, no lock is held across the fork.
        let pid = unsafe { libc::fork() };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        let Some(pid) = Pid::from_raw(pid) else {
            drop((socket, sibling.take()));
            position.adopt();
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            let prepared = prepare();
            exit(theirs.read_exact(&mut [0]).map_or(0, |()| child(prepared, theirs)));
        };
        Ok(Fork { pid, socket, position })
    }

    pub fn begin(&mut self) -> io::Result<()> {
        // The socket's own `write` is a `sendto`, which the worker may not call.
        Ok(rustix::io::write(&self.socket, &[1]).map(drop)?)
    }

    /// Waits until it says that it is done, or ends by itself. If the pipe `replies` loses its reader first,
    /// the daemon has given the job up, or is gone with its time limit: this whole process group is then killed.
    ///
    /// A parent-death signal would not do. It follows the daemon's thread, and would miss a job's tools.
    pub fn is_done(&mut self, replies: BorrowedFd) -> io::Result<bool> {
        // An error, which is what a pipe without a reader has, is reported without being asked for.
        let mut watched = [(self.socket.as_raw_fd(), libc::POLLIN), (replies.as_raw_fd(), 0)]
            .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
        // SAFETY: the array has the two entries that are claimed.
        while unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        if watched[1].revents != 0 {
            // As in a crash, it then notes the function that it is in. This signal dumps no core.
            let _ = rustix::process::kill_process(self.pid, Signal::ALARM);
            // SAFETY: the array has that entry.
            unsafe { libc::poll(watched.as_mut_ptr(), 1, position::PATIENCE.as_millis() as i32) };
            self.position.announce();
            rustix::process::kill_current_process_group(Signal::KILL)?;
        }
        let done = self.socket.read_exact(&mut [0]).is_ok();
        // One that is already ending keeps its status. One that only closed its socket must not run on.
        rustix::process::kill_process(self.pid, Signal::KILL)?;
        Ok(done)
    }

    pub fn wait(self) -> io::Result<ExitStatus> {
        let waited =
            rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()))?;
        Ok(ExitStatus::from_raw(waited.map_or(0, |(_, status)| status.as_raw())))
    }
}

/// Makes sure that this process's group holds only it and what it starts, also behind a wrapper script.
pub fn lead_group() -> io::Result<()> {
    if rustix::process::getpgrp() != rustix::process::getpid() {
        rustix::process::setpgid(None, None)?;
    }
    Ok(())
}

/// Has the allocator tidy its lists now. Otherwise each fork would, and copy every page that they run through.
pub fn tidy_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Ends the process at once: LLVM's destructors would only take time.
pub fn exit(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

pub extern "C" fn out_of_memory() {
    position::note_step();
    exit(EXIT_OUT_OF_MEMORY);
}

/// Bounds what this process and the tools that it starts may allocate, write and open, and turns off core files.
pub fn set_limits(memory: Option<u64>) -> io::Result<()> {
    let always = [(Resource::Core, 0), (Resource::Fsize, 8 << 30), (Resource::Nofile, 256)];
    for (resource, limit) in always.into_iter().chain(memory.map(|bytes| (Resource::Data, bytes))) {
        let limit = limit.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
        rustix::process::setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    Ok(())
}

/// The system's allocator, except that failing is reported as it is for LLVM, not as an abort.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn allocated(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        out_of_memory();
    }
    memory
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        allocated(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        allocated(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}
