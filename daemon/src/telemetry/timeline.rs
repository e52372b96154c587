//! Requests over the last day, from samples of the counters. A request pays nothing for it.

use std::{array, collections::VecDeque, time::Duration};

/// It divides every step.
pub const SAMPLE_PERIOD: Duration = Duration::from_secs(5);

/// Three spans of time, as seconds in a step and steps: ten minutes, two hours and a day.
pub const SPANS: [(u64, u64); 3] = [(10, 60), (120, 60), (1200, 72)];

/// Requests, hits and joins.
pub type Counts = [u64; 3];

/// Times and steps count from the daemon's start, so that a finished step keeps its value.
#[derive(Default)]
pub struct Timeline {
    /// The totals at the last sample.
    sampled: Counts,
    /// For each span, the steps that had requests, by number and the oldest first.
    steps: [VecDeque<(u64, Counts)>; 3],
}

impl Timeline {
    /// A period in which the totals have not changed needs no sample.
    pub fn sample(&mut self, now: Duration, totals: Counts) {
        let news = self.news(totals);
        if news == Counts::default() {
            return;
        }
        // A sample is taken just after its period's end, which may be in the next step.
        let middle = now.saturating_sub(SAMPLE_PERIOD / 2).as_secs();
        for ((seconds, count), steps) in SPANS.into_iter().zip(&mut self.steps) {
            let current = middle / seconds;
            match steps.back_mut() {
                Some((step, counts)) if *step == current => *counts = sum(*counts, news),
                _ => steps.push_back((current, news)),
            }
            while steps.front().is_some_and(|(step, _)| step + count <= current) {
                steps.pop_front();
            }
        }
        self.sampled = sum(self.sampled, news);
    }

    /// What happened in each step of a span, the oldest first. The last is still going on.
    pub fn buckets(&self, span: usize, now: Duration, totals: Counts) -> Vec<Counts> {
        let (seconds, count) = SPANS[span];
        let (current, mut buckets) = (now.as_secs() / seconds, vec![Counts::default(); count as usize]);
        for &(step, counts) in self.steps[span].iter().chain([&(current, self.news(totals))]) {
            if let Some(bucket) = buckets.iter_mut().nth_back(current.saturating_sub(step) as usize) {
                *bucket = sum(*bucket, counts);
            }
        }
        buckets
    }

    fn news(&self, totals: Counts) -> Counts {
        array::from_fn(|i| totals[i].saturating_sub(self.sampled[i]))
    }
}

fn sum(a: Counts, b: Counts) -> Counts {
    array::from_fn(|i| a[i] + b[i])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_fall_into_the_step_in_which_they_came() {
        let mut timeline = Timeline::default();
        timeline.sample(SAMPLE_PERIOD, [1, 0, 0]);
        timeline.sample(SAMPLE_PERIOD * 2, [4, 1, 0]);
        let buckets = timeline.buckets(0, Duration::from_secs(22), [10, 6, 1]);
        assert_eq!(buckets[56..], [[0, 0, 0], [4, 1, 0], [0, 0, 0], [6, 5, 1]]);
    }

    #[test]
    fn a_busy_week_keeps_a_day_and_does_not_heap_the_rest_on_its_first_step() {
        let (mut timeline, periods) = (Timeline::default(), 7 * 24 * 720);
        (0..=periods).for_each(|period| timeline.sample(SAMPLE_PERIOD * period, [period.into(), 0, 0]));
        assert_eq!(timeline.steps.each_ref().map(VecDeque::len), [60, 60, 72]);
        let totals = [periods.into(), 0, 0];
        assert_eq!(timeline.buckets(2, SAMPLE_PERIOD * periods, totals)[..71], [[240, 0, 0]; 71]);
        assert_eq!(timeline.buckets(2, SAMPLE_PERIOD * periods * 2, totals), [[0, 0, 0]; 72]);
    }

    #[test]
    fn an_idle_time_takes_no_room() {
        let mut timeline = Timeline::default();
        (1..1000).for_each(|period| timeline.sample(SAMPLE_PERIOD * period, [1, 0, 0]));
        assert_eq!(timeline.steps.each_ref().map(VecDeque::len), [1, 1, 1]);
    }
}
