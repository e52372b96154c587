//! Exporting requests as OpenTelemetry traces.
//!
//! A span of the target `trace::root` begins this node's part of a trace, and those of `trace::stage` hang below it.
//! The log sees neither, and the exporter sees nothing else, so no log line's text can reach a collector. Without an
//! endpoint, nobody is interested in those targets, and a span is a load and a branch.

use super::collector::{self, Endpoint};
use crate::auth::Caller;
use hyper::{HeaderMap, Request};
use kiln_proto::{Fault, Target};
use opentelemetry::{KeyValue, global, trace::TracerProvider};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use std::time::Duration;
use tracing::{Level, Span, Subscriber, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::dynamic_filter_fn, registry::LookupSpan};

/// What the targets of all exported spans start with.
pub const TARGETS: &str = "trace::";

/// How long a daemon that stops waits for the collector to take its last spans.
const LAST_EXPORT: Duration = Duration::from_secs(1);

/// Spans wait in a bounded queue for a thread of their own. What does not fit is dropped.
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// It connects to nothing until a span has ended.
    pub fn new(endpoint: &Endpoint, node: String, runtime: tokio::runtime::Handle) -> Result<Traces, String> {
        let (given, mut resource) = (Resource::builder().build(), Resource::builder());
        for ours in [
            KeyValue::new("service.name", "kilnd"),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("service.instance.id", node),
        ] {
            if given.get(&ours.key).is_none_or(|theirs| theirs.as_str().starts_with("unknown_service")) {
                resource = resource.with_attribute(ours);
            }
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(collector::exporter(endpoint, runtime)?)
            .with_resource(resource.build())
            .build();
        global::set_text_map_propagator(TraceContextPropagator::new());
        global::set_tracer_provider(provider.clone());
        Ok(Traces(provider))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        // A stage that no request waits for, such as a late upload, would be a trace of its own.
        let is_exported = dynamic_filter_fn(|span, context| match span.target() {
            "trace::root" => true,
            "trace::stage" => context.lookup_current().is_some(),
            _ => false,
        });
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("kiln"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(is_exported)
    }

    /// The runtime must still be running.
    pub fn finish(self) {
        let _ = self.0.shutdown_with_timeout(LAST_EXPORT);
    }
}

/// The span of a gRPC call that was admitted. It continues the trace that the call's `traceparent` names.
pub fn of_call<B>(request: &Request<B>, caller: &Caller) -> Span {
    let method = request.uri().path().trim_start_matches('/');
    // Probes and reflection would bury the requests.
    if method.starts_with("grpc.") {
        return Span::none();
    }
    let span = tracing::info_span!(
        target: "trace::root",
        parent: None,
        "call",
        otel.name = method,
        otel.kind = "server",
        otel.status_code = Empty,
        rpc.system = "grpc",
        rpc.grpc.status_code = Empty,
        error.type = Empty,
        kiln.tenant = %caller.principal().tenant,
        kiln.target = Empty,
        kiln.outcome = Empty,
    );
    if !span.is_disabled() {
        let headers = HeaderExtractor(request.headers());
        let _ = span.set_parent(global::get_text_map_propagator(|propagator| propagator.extract(&headers)));
    }
    span
}

/// A call that fails before its first message has its status in its headers.
pub fn note_status(call: &Span, headers: &HeaderMap) {
    if !call.is_disabled()
        && let Some(code) =
            headers.get("grpc-status").and_then(|code| code.to_str().ok()?.parse::<i64>().ok())
    {
        call.record("rpc.grpc.status_code", code);
    }
}

/// Of the call that is being answered.
pub fn note_target(target: &Target) {
    with_call(|call| call.record("kiln.target", tracing::field::display(target)));
}

/// Of a failure it takes only the cause, since the text may quote the module.
pub fn note_outcome(outcome: &str, fault: Option<Fault>) {
    with_call(|call| {
        call.record("kiln.outcome", outcome)
            .record("error.type", fault.map(|fault| fault.name()))
            .record("otel.status_code", fault.map(|_| "error"))
    });
}

fn with_call(note: impl FnOnce(&Span) -> &Span) {
    if tracing::span_enabled!(target: "trace::root", Level::INFO) {
        note(&Span::current());
    }
}
