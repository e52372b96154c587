//! Where a job is: its stage and its function. That is kept in memory which the job shares with the worker, so the
//! worker can tell it however the job ends, and keeping it takes no system call.

#![allow(unsafe_code)]

use crate::ir::llvm;
use kiln_proto::worker::POSITION_PREFIX;
use libc::{SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, c_int};
use std::{
    io::{self, Write},
    mem, ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

/// How long a job that is dying may take to ask LLVM where it is. That hangs where it died inside the allocator.
pub const PATIENCE: Duration = Duration::from_secs(1);

const SIGNAL_STACK_BYTES: usize = 256 << 10;
const RESERVE_BYTES: usize = 32 << 10;

/// Text up to a NUL. The job may write anything here.
struct Field([AtomicU8; 400]);

struct Fields {
    stage: Field,
    functions: Field,
    /// The pass or the pattern.
    step: Field,
}

/// One job's. No other job has it mapped.
pub struct Position(*mut Fields);

static OWN: OnceLock<&Fields> = OnceLock::new();
static COMPILER_THREAD: AtomicI32 = AtomicI32::new(0);
/// Given back for [`note_step`], which allocates, in case memory has run out.
static RESERVE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

impl Field {
    fn set(&self, text: &str) {
        self.0.iter().zip(text.bytes().chain([0])).for_each(|(place, byte)| place.store(byte, Relaxed));
    }

    fn get(&self) -> String {
        let bytes = self.0.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).replace(char::is_control, "?")
    }
}

impl Fields {
    fn describe(&self) -> Option<String> {
        let stage = Some(self.stage.get()).filter(|stage| !stage.is_empty())?;
        Some(format!("in the stage `{stage}`{}{}", self.functions.get(), self.step.get()))
    }
}

impl Position {
    /// To be made before the job's fork.
    pub fn new() -> io::Result<Position> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping overlaps nothing.
        match unsafe { libc::mmap(ptr::null_mut(), size_of::<Fields>(), access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            memory => Ok(Position(memory.cast())),
        }
    }

    fn fields(&self) -> &Fields {
        // SAFETY: it stays mapped while `self` lives, and any bytes are valid atomics.
        unsafe { &*self.0 }
    }

    /// In the fork: makes it this process's own.
    pub fn adopt(self) {
        OWN.get_or_init(|| Box::leak(Box::new(self)).fields()).stage.set("");
    }

    /// In the worker: tells the daemon, if that is still there.
    pub fn announce(&self) {
        if let Some(position) = self.fields().describe() {
            let _ = io::stderr().write_all(format!("\n{POSITION_PREFIX}{position}\n").as_bytes());
        }
    }
}

impl Drop for Position {
    fn drop(&mut self) {
        // SAFETY: `new` mapped it, and nothing borrows it now.
        unsafe { libc::munmap(self.0.cast(), size_of::<Fields>()) };
    }
}

/// Such as "in the stage `llvm-optimize` of the function `f`".
pub fn own() -> Option<String> {
    OWN.get()?.describe()
}

pub(super) fn set_stage(name: &str) {
    OWN.get().inspect(|own| own.stage.set(name));
}

/// The stages from here on work on `count` functions, which `names` begins to list.
pub(super) fn set_functions(count: usize, names: &str) {
    let text = match count {
        0 => String::new(),
        1 => format!(" of the function {names}"),
        _ => format!(" of one of the functions {names}"),
    };
    OWN.get().inspect(|own| own.functions.set(&text));
}

/// For a job that is about to die: notes which pass this thread is running, and on which function.
pub fn note_step() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    // Memory may run out again in here.
    let Some(own) = OWN.get().filter(|_| !IS_NOTED.swap(true, Relaxed)) else { return };
    drop(RESERVE.try_lock().map(|mut reserve| mem::take(&mut *reserve)));
    if let Some((step, function)) = llvm::current_step().split_once(" on function ") {
        set_functions(1, &format!("`{:.200}`", function.trim_matches(['\'', '"', '@', '\n'])));
        own.step.set(&format!(" ({step:.100})"));
    }
}

/// Has the signals of a crash, and the worker's that time is up, call [`note_step`] on this thread before they end the
/// job. This thread is the compiler's.
pub fn catch_crashes() {
    RESERVE.lock().unwrap().reserve(RESERVE_BYTES);
    let stack = Vec::<u8>::with_capacity(SIGNAL_STACK_BYTES).leak().as_mut_ptr();
    // SAFETY: the stack is never freed, `sigaction` is plain data, and the handler only ever ends the process.
    unsafe {
        COMPILER_THREAD.store(thread_id(), Relaxed);
        let stack = libc::stack_t { ss_sp: stack.cast(), ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
        libc::sigaltstack(&stack, ptr::null_mut());
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_crash as *const () as usize, libc::SA_ONSTACK);
        for signal in [SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP] {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// Both of the job's threads come here. The compiler's notes its step, and the main one bounds how long that takes.
extern "C" fn on_crash(signal: c_int) {
    let (main, compiler) = (std::process::id() as c_int, COMPILER_THREAD.load(Relaxed));
    // SAFETY: these calls take only numbers. The signal is blocked until this returns, and then ends the process.
    unsafe {
        let is_compiler = thread_id() == compiler;
        libc::syscall(libc::SYS_tgkill, main, if is_compiler { main } else { compiler }, signal);
        if is_compiler {
            note_step()
        } else {
            thread::sleep(PATIENCE)
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// glibc has `gettid` only from 2.30 on.
fn thread_id() -> libc::pid_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}
