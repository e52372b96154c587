//! The one pool of threads that all programs of a process share. A caller works too, and never waits for a thread to start.
//!
//! A model is hundreds of launches, many of them shorter than it takes to wake a thread. So a thread that has finished
//! one looks out for the next for a while before it sleeps. The pool serves one launch at a time, and any other runs on its
//! caller's thread meanwhile.
#![allow(unsafe_code)]

use crate::cpu::STACK_BYTES;
use std::{
    hint, ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::*},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

/// Enough turns to even out uneven workgroups, and few enough that tiny ones do not queue for the counter.
const TURNS_PER_THREAD: u64 = 16;

const WAKEFUL: Duration = Duration::from_micros(300);

struct Job<'a> {
    work: &'a (dyn Fn(u64) + Sync),
    total: u64,
    turn: u64,
    /// One for each thread that works on it.
    shares: &'a [Share],
}

/// How much of a thread's share has been taken. Each has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicU64);

#[derive(Default)]
struct Pool {
    process: u32,
    /// Whoever has the lock may post a job.
    threads: Mutex<Vec<Thread>>,
    job: AtomicPtr<Job<'static>>,
    posted: AtomicU64,
    shares: Vec<Share>,
    /// How many threads may be using the job.
    inside: AtomicUsize,
}

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// A forked child has none of its parent's threads, and gets a pool of its own.
fn pool() -> &'static Pool {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());
    let (current, process) = (POOL.load(Acquire), std::process::id());
    // SAFETY: it is null, or a box that is never freed.
    unsafe { current.as_ref() }.filter(|pool| pool.process == process).unwrap_or_else(|| {
        let new = Box::into_raw(Box::new(Pool {
            process,
            shares: (0..cores()).map(|_| Share::default()).collect(),
            ..Default::default()
        }));
        let _ = POOL.compare_exchange(current, new, AcqRel, Acquire);
        pool()
    })
}

/// Calls `work` once with each number below `total`, on up to so many threads.
pub fn each(total: u64, threads: usize, work: &(dyn Fn(u64) + Sync)) {
    let helpers = (total.min(threads.min(cores()) as u64) as usize).saturating_sub(1);
    let free = (helpers > 0).then(pool).and_then(|pool| Some((pool, pool.threads.try_lock().ok()?)));
    let Some((pool, mut started)) = free else { return (0..total).for_each(work) };
    // Where the system allows fewer threads, those do all the work.
    while let nth = started.len()
        && nth < helpers
        && let Ok(new) = thread::Builder::new()
            .name(format!("kiln-{nth}"))
            .stack_size(STACK_BYTES)
            .spawn(move || pool.serve(nth))
    {
        started.push(new.thread().clone());
    }

    let turn = total.div_ceil((helpers as u64 + 1) * TURNS_PER_THREAD);
    let job = Job { work, total, turn, shares: &pool.shares[..=helpers] };
    job.shares.iter().for_each(|share| share.0.store(0, Relaxed));
    pool.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    pool.posted.fetch_add(1, SeqCst);
    started.iter().take(helpers).for_each(Thread::unpark);
    job.take_turns(0);
    pool.job.store(ptr::null_mut(), SeqCst);
    while !spin_until(|| pool.inside.load(SeqCst) == 0) {
        thread::sleep(WAKEFUL / 4);
    }
}

/// Gives up after a while. Other threads that want this core get it.
fn spin_until(holds: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < WAKEFUL {
        for _ in 0..64 {
            if holds() {
                return true;
            }
            hint::spin_loop();
        }
        thread::yield_now();
    }
    holds()
}

impl Pool {
    fn serve(&self, nth: usize) {
        loop {
            let seen = self.posted.load(SeqCst);
            self.inside.fetch_add(1, SeqCst);
            // SAFETY: whoever has posted it takes it away, and then waits until nobody is inside.
            let job = unsafe { self.job.load(SeqCst).as_ref() };
            let is_wanted = job.is_none_or(|job| nth + 1 < job.shares.len());
            job.into_iter().filter(|_| is_wanted).for_each(|job| job.take_turns(nth + 1));
            self.inside.fetch_sub(1, SeqCst);
            if !(is_wanted && spin_until(|| self.posted.load(SeqCst) != seen)) {
                thread::park();
            }
        }
    }
}

impl Job<'_> {
    /// A thread begins with its own share, whose inputs it has likely just written, and then helps the others.
    fn take_turns(&self, own: usize) {
        let length = self.total.div_ceil(self.shares.len() as u64);
        for nth in (own..self.shares.len()).chain(0..own) {
            let (first, end) = (nth as u64 * length, self.total.min((nth as u64 + 1) * length));
            let starts = std::iter::repeat_with(|| first + self.shares[nth].0.fetch_add(self.turn, Relaxed));
            for start in starts.take_while(|&start| start < end) {
                (start..end.min(start + self.turn)).for_each(self.work);
            }
        }
    }
}
