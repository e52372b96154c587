//! The metrics that have labels. Clients choose targets, so each label has a bounded set of values.

use super::traces;
use kiln_cluster::Memoized;
use kiln_proto::{Failure, Family, Fault, Target, v1::Outcome};
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, core::Collector,
    proto::MetricFamily,
};
use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

/// How many architectures of one family get a label of their own. The rest are `FAMILY:other`.
const MAX_ARCHITECTURES: usize = 16;

const REQUEST_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];
const COMPILE_BUCKETS: [f64; 13] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0];

/// The causes that alerts are about. They start at 0, or `increase` would not see the first of each.
const WATCHED: [Fault; 6] =
    [Fault::Toolchain, Fault::Crash, Fault::Timeout, Fault::OutOfMemory, Fault::Unavailable, Fault::Service];

#[derive(Clone, Copy)]
enum Ending {
    Hit,
    Joined,
    Compiled,
    Failed,
    Refused,
}

/// In the order of [`Ending`].
const ENDINGS: [&str; 5] = ["hit", "joined", "compiled", "failed", "refused"];

pub struct Metrics {
    registry: Registry,
    vectors: Vectors,
    failures: IntCounterVec,
    /// By family, then by architecture.
    targets: [RwLock<HashMap<String, Arc<Series>>>; Family::ALL.len()],
    others: [Arc<Series>; Family::ALL.len()],
    /// For requests that failed before their target was known.
    unknown: Arc<Series>,
}

struct Vectors {
    requests: IntCounterVec,
    latency: HistogramVec,
    compile_time: HistogramVec,
}

/// One target's metrics, looked up once so that a hit hashes no labels.
struct Series {
    requests: [IntCounter; ENDINGS.len()],
    /// A refusal takes no time, so it has none.
    latency: [Histogram; Ending::Refused as usize],
    compile_time: Histogram,
}

impl Vectors {
    fn series(&self, target: &str) -> Arc<Series> {
        Arc::new(Series {
            requests: ENDINGS.map(|outcome| self.requests.with_label_values(&[target, outcome])),
            latency: std::array::from_fn(|ending| self.latency.with_label_values(&[target, ENDINGS[ending]])),
            compile_time: self.compile_time.with_label_values(&[target]),
        })
    }
}

pub fn register<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let metric = metric.expect("a metric's name and labels are valid");
    registry.register(Box::new(metric.clone())).expect("no two metrics have one name");
    metric
}

impl Default for Metrics {
    fn default() -> Metrics {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let histogram = |name: &str, help: &str, labels: &[&str], buckets: &[f64]| {
            register(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels),
            )
        };
        let vectors = Vectors {
            requests: counter("kiln_requests_total", "Requests, by how they ended.", &["target", "outcome"]),
            latency: histogram(
                "kiln_request_duration_seconds",
                "The time from a request's arrival until its answer is ready to send.",
                &["target", "outcome"],
                &REQUEST_BUCKETS,
            ),
            compile_time: histogram(
                "kiln_compile_duration_seconds",
                "The time that this node's workers took for each lowering that succeeded.",
                &["target"],
                &COMPILE_BUCKETS,
            ),
        };
        let failures = counter("kiln_failures_total", "Requests that failed, by cause.", &["cause"]);
        for fault in WATCHED {
            failures.with_label_values(&[fault.name()]);
        }
        Metrics {
            targets: Default::default(),
            others: Family::ALL.map(|family| vectors.series(&format!("{family}:other"))),
            unknown: vectors.series("unknown"),
            registry,
            vectors,
            failures,
        }
    }
}

impl Metrics {
    pub fn timer(&self) -> Timer<'_> {
        Timer { metrics: self, start: Instant::now(), target: None }
    }

    pub fn lowered(&self, target: &Target, time: Duration) {
        self.series(target.family(), target.arch(), true).compile_time.observe(time.as_secs_f64());
    }

    /// Counts a request for a client's group, which was found with this outcome, or was not.
    pub fn group(&self, found: Option<Outcome>) {
        let outcome = found.map_or("missed", |outcome| ENDINGS[ending(outcome) as usize]);
        traces::note_outcome(outcome, None);
        self.vectors.requests.with_label_values(&["group", outcome]).inc();
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }

    /// An architecture earns its label by compiling, so that misspelt ones use up none.
    fn series(&self, family: Family, arch: &str, compiles: bool) -> Arc<Series> {
        let (known, other) = (&self.targets[family as usize], &self.others[family as usize]);
        if let Some(series) = known.read().unwrap().get(arch) {
            return series.clone();
        }
        if !compiles {
            return other.clone();
        }
        let mut known = known.write().unwrap();
        if known.len() < MAX_ARCHITECTURES {
            let label = if arch.is_empty() { family.to_string() } else { format!("{family}:{arch}") };
            known.entry(arch.into()).or_insert_with(|| self.vectors.series(&label));
        }
        known.get(arch).unwrap_or(other).clone()
    }
}

fn ending(outcome: Outcome) -> Ending {
    match outcome {
        Outcome::Hit => Ending::Hit,
        Outcome::Joined => Ending::Joined,
        _ => Ending::Compiled,
    }
}

/// Times one request to compile. One that is dropped counts nothing.
pub struct Timer<'a> {
    metrics: &'a Metrics,
    start: Instant,
    target: Option<(Family, String)>,
}

impl Timer<'_> {
    pub fn is_for(&mut self, target: &Target) {
        traces::note_target(target);
        self.target = Some((target.family(), target.arch().into()));
    }

    pub fn stop<T>(self, result: Result<Memoized<T>, Failure>) -> Result<Memoized<T>, Failure> {
        let Timer { metrics, start, target } = self;
        let ending = match &result {
            Ok(answer) => ending(answer.outcome),
            Err(Failure { fault: Fault::Busy, .. }) => Ending::Refused,
            Err(failure) => {
                metrics.failures.with_label_values(&[failure.fault.name()]).inc();
                Ending::Failed
            }
        };
        traces::note_outcome(ENDINGS[ending as usize], result.as_ref().err().map(|failure| failure.fault));
        let series = match target {
            Some((family, arch)) => metrics.series(family, &arch, result.is_ok()),
            None => metrics.unknown.clone(),
        };
        series.requests[ending as usize].inc();
        if let Some(latency) = series.latency.get(ending as usize) {
            latency.observe(start.elapsed().as_secs_f64());
        }
        result
    }
}
