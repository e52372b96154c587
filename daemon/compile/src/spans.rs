//! Carrying a request's trace to the node that runs its job, and saying how a stage ended.

use kiln_proto::{Failure, v1::Outcome};
use opentelemetry::{
    global,
    trace::{Span as _, Tracer},
};
use prost::Message;
use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

#[derive(Clone, Message)]
pub struct TraceContext {
    /// W3C's `traceparent` and `tracestate`.
    #[prost(map = "string, string", tag = "1")]
    context: HashMap<String, String>,
    /// When the job was queued, in microseconds since 1970.
    #[prost(uint64, tag = "2")]
    queued: u64,
}

impl TraceContext {
    /// For a job that is about to be queued. `None` where nothing is being traced.
    pub fn current() -> Option<TraceContext> {
        let (span, mut context) = (Some(Span::current()).filter(|span| !span.is_disabled())?, HashMap::new());
        global::get_text_map_propagator(|propagator| {
            propagator.inject_context(&span.context(), &mut context)
        });
        Some(TraceContext { context, queued: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64 })
    }

    /// The span of the job on the node that has pulled it. Only that node knows when the wait in the queue ended, so it
    /// reports that too.
    pub fn resume(&self) -> Span {
        let span = tracing::info_span!(
            target: "trace::root",
            parent: None,
            "job",
            otel.kind = "consumer",
            otel.status_code = Empty,
            error.type = Empty,
            kiln.tenant = Empty,
            kiln.target = Empty,
            kiln.outcome = Empty,
        );
        if !span.is_disabled() {
            let asker = global::get_text_map_propagator(|propagator| propagator.extract(&self.context));
            // The asker's clock may be ahead.
            let queued = SystemTime::now().min(UNIX_EPOCH + Duration::from_micros(self.queued));
            let tracer = global::tracer("kiln");
            tracer.span_builder("queue").with_start_time(queued).start_with_context(&tracer, &asker).end();
            let _ = span.set_parent(asker);
        }
        span
    }
}

/// Of a job or a unit. A failure's text may quote the module, so only its cause is taken.
pub fn note_outcome(span: &Span, result: Result<Outcome, &Failure>) {
    let outcome = match result {
        Ok(Outcome::Hit) => "hit",
        Ok(Outcome::Joined) => "joined",
        Ok(_) => "compiled",
        Err(failure) => {
            span.record("error.type", failure.fault.name()).record("otel.status_code", "error");
            "failed"
        }
    };
    span.record("kiln.outcome", outcome);
}
