//! The one pool of threads that all programs of a process share. A caller works too, and never waits for a thread to start.
#![allow(unsafe_code)]

use crate::cpu::STACK_BYTES;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::{
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicPtr, AtomicU64, Ordering},
    },
    thread,
};

/// Enough turns to even out uneven workgroups, and few enough that tiny ones do not queue for the counter.
const TURNS_PER_THREAD: u64 = 16;

type Work = dyn Fn(u64) + Sync;

struct Job {
    /// Only whoever has taken a turn may call it.
    work: &'static Work,
    total: u64,
    turn: u64,
    next: AtomicU64,
    done: AtomicU64,
}

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// `None` where the system allows no threads. A forked child has none of its parent's, and gets its own.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: AtomicPtr<(u32, Option<ThreadPool>)> = AtomicPtr::new(std::ptr::null_mut());
    let current = POOL.load(Ordering::Acquire);
    // SAFETY: it is null, or a box that is never freed.
    if let Some((_, pool)) = unsafe { current.as_ref() }.filter(|(process, _)| *process == std::process::id())
    {
        return pool.as_ref();
    }
    let builder = ThreadPoolBuilder::new().num_threads(cores() - 1).stack_size(STACK_BYTES);
    let new = Box::leak(Box::new((
        std::process::id(),
        builder.thread_name(|nth| format!("kiln-{nth}")).build().ok(),
    )));
    if POOL.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
        new.1 = None;
    }
    pool()
}

/// Calls `work` once with each number below `total`, on up to so many threads.
pub fn each(total: u64, threads: usize, work: &(dyn Fn(u64) + Sync)) {
    let threads = total.min(threads.min(cores()) as u64);
    let Some(pool) = (threads > 1).then(pool).flatten() else { return (0..total).for_each(work) };
    // SAFETY: this returns only when all turns are done, and a thread that comes later gets none.
    let work = unsafe { mem::transmute::<&(dyn Fn(u64) + Sync), &'static Work>(work) };
    let job = Arc::new(Job {
        work,
        total,
        turn: total.div_ceil(threads * TURNS_PER_THREAD),
        next: 0.into(),
        done: 0.into(),
    });
    for _ in 1..threads {
        let job = job.clone();
        pool.spawn(move || job.take_turns());
    }
    job.take_turns();
    while job.done.load(Ordering::Acquire) < total {
        thread::yield_now();
    }
}

impl Job {
    fn take_turns(&self) {
        let starts = std::iter::repeat_with(|| self.next.fetch_add(self.turn, Ordering::Relaxed));
        for start in starts.take_while(|&start| start < self.total) {
            let end = self.total.min(start + self.turn);
            (start..end).for_each(self.work);
            self.done.fetch_add(end - start, Ordering::Release);
        }
    }
}
