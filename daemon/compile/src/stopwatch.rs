//! For how long at least one of a request's jobs has had a worker. The rest of its time, it waited.

use std::{sync::Mutex, time::Duration};
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Stopwatch(Mutex<State>);

#[derive(Default)]
struct State {
    jobs: u32,
    /// Set while there are jobs.
    since: Option<Instant>,
    before: Duration,
}

pub(crate) struct Running<'a>(&'a Stopwatch);

impl Stopwatch {
    pub fn start(&self) -> Running<'_> {
        let mut state = self.0.lock().unwrap();
        state.jobs += 1;
        state.since.get_or_insert_with(Instant::now);
        Running(self)
    }

    pub fn is_running(&self) -> bool {
        self.0.lock().unwrap().jobs > 0
    }

    pub fn elapsed(&self) -> Duration {
        let state = self.0.lock().unwrap();
        state.before + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock().unwrap();
        state.jobs -= 1;
        if state.jobs == 0
            && let Some(since) = state.since.take()
        {
            state.before += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    #[tokio::test(start_paused = true)]
    async fn jobs_at_once_count_once_and_the_wait_between_jobs_not_at_all() {
        let (watch, second) = (Stopwatch::default(), Duration::from_secs(1));
        advance(second * 100).await;
        let jobs = (watch.start(), watch.start());
        advance(second).await;
        drop(jobs.0);
        advance(second).await;
        drop(jobs.1);
        advance(second * 100).await;
        assert_eq!((watch.is_running(), watch.elapsed()), (false, second * 2));
        let _job = watch.start();
        advance(second).await;
        assert_eq!((watch.is_running(), watch.elapsed()), (true, second * 3));
    }
}
