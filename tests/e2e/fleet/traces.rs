//! Requests as OpenTelemetry traces.

use crate::{
    block_on,
    collector::{Collector, Span},
    compile,
    fleet::{Fleet, PATIENT},
    tokens::Tokens,
};
use kiln_proto::v1::{Build, CompileRequest, kiln_client::KilnClient};
use kiln_tests::{Daemon, Run, Sandbox, binary, modules, wait_until};
use std::{collections::BTreeSet, net::TcpListener};

const CALLERS_SPAN: &str = "00f067aa0ba902b7";
const COMPILE: &str = "kiln.v1.Kiln/Compile";

/// Compiles within a caller's trace, and gives the number of units if that succeeds.
fn compile_in(trace: &str, is_sampled: bool, node: &Daemon, token: &str, source: &str) -> Option<u32> {
    let build = Some(Build { target: "cpu:x86-64".into(), ..Default::default() });
    let mut request = tonic::Request::new(CompileRequest { build, input: source.to_owned().into() });
    let parent = format!("00-{trace}-{CALLERS_SPAN}-0{}", u8::from(is_sampled));
    request.metadata_mut().insert("traceparent", parent.parse().unwrap());
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    block_on(async {
        let mut kiln = KilnClient::connect(node.address().to_owned()).await.unwrap();
        let mut answer = kiln.compile(request).await.ok()?.into_inner();
        let head = answer.message().await.ok()??;
        while answer.message().await.ok()?.is_some() {}
        Some(head.units)
    })
}

/// The names from the caller's span down to this one. It panics where the chain is broken.
fn path(span: &Span, all: &[Span]) -> String {
    if span.parent == CALLERS_SPAN {
        return span.name.clone();
    }
    let parent = all.iter().find(|other| other.id == span.parent && other.trace == span.trace);
    format!("{} > {}", path(parent.unwrap_or_else(|| panic!("{span:?} has no parent")), all), span.name)
}

#[test]
fn a_callers_trace_goes_on_through_every_stage_on_both_nodes() {
    let (mut fleet, collector, tokens) = (Fleet::start(PATIENT), Collector::start(), Tokens::new());
    let token = tokens.add("team", &[]);
    fleet.set("OTEL_EXPORTER_OTLP_HEADERS", "x-key=for-the-collector");
    let mut front = fleet.node(&[&tokens.flags("0")[..], &["--otlp-endpoint", &collector.url]].concat());
    fleet.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let mut maker = fleet.node(&tokens.flags("1"));

    let ([miss, hit, failed, unsampled], source) =
        (["a", "b", "c", "d"].map(|digit| digit.repeat(32)), modules::functions(20).concat());
    let units = compile_in(&miss, true, &front, &token, &source).unwrap();
    compile_in(&hit, true, &front, &token, &source).unwrap();
    let wrong = modules::UNDEFINED_VALUE.replace("missing", "trade_secret");
    assert_eq!(compile_in(&failed, true, &front, &token, &wrong), None);
    compile_in(&unsampled, false, &front, &token, &modules::add(1)).unwrap();
    // Each sends its last spans as it stops.
    assert!(front.stop().success() && maker.stop().success());

    let spans = collector.spans();
    let of = |trace: &str| Vec::from_iter(spans.iter().filter(|span| span.trace == trace));
    let place = |span: &Span| format!("{}: {}", span.attributes["service.instance.id"], path(span, &spans));
    let places = BTreeSet::from_iter(of(&miss).into_iter().map(|span| place(span).replace(COMPILE, "call")));
    for expected in [
        "node1: call > fetch",
        "node1: call > delegate > upload",
        "node2: call > delegate > queue",
        "node2: call > delegate > job > fetch",
        "node2: call > delegate > job > queue",
        "node2: call > delegate > job > parse",
        "node2: call > delegate > job > lower",
        "node2: call > delegate > job > unit > delegate > job > lower",
        "node2: call > delegate > job > link",
        "node2: call > delegate > job > upload",
        "node1: call > delegate > fetch",
    ] {
        assert!(places.contains(expected), "no {expected} in {places:#?}");
    }
    assert!(units > 1 && of(&miss).iter().filter(|span| span.name == "unit").count() == units as usize);
    assert_eq!([of(&hit).len(), of(&unsampled).len()], [1, 0]);

    let says = |trace: &str, name: &str| {
        let span = of(trace).into_iter().find(|span| span.name == name).unwrap();
        let keys = ["service.name", "kiln.tenant", "kiln.target", "kiln.outcome", "error.type"];
        Vec::from_iter(keys.iter().filter_map(|key| span.attributes.get(*key).cloned())).join(" ")
    };
    assert_eq!(says(&hit, COMPILE), "kilnd team cpu:x86-64 hit");
    for name in [COMPILE, "job"] {
        assert_eq!(says(&miss, name), "kilnd team cpu:x86-64 compiled");
        assert_eq!(says(&failed, name), "kilnd team cpu:x86-64 failed input");
    }
    for export in collector.exports() {
        assert!(
            export.head.starts_with("POST /v1/traces ") && export.head.contains("x-key: for-the-collector")
        );
        let text = String::from_utf8_lossy(&export.body);
        assert!(!["trade_secret", "func.func", &token].iter().any(|secret| text.contains(secret)));
    }
    assert!(front.log().contains(" INFO compiled key=") && !front.log().contains("kiln.tenant"));
}

#[test]
fn a_collector_that_hangs_or_is_away_costs_one_line_of_the_log() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sandbox = Sandbox::new();
    sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    sandbox.set("OTEL_BSP_SCHEDULE_DELAY", "10");
    sandbox.set("OTEL_BSP_MAX_QUEUE_SIZE", "2");
    // Longer than any test waits, so whatever waited for the collector would fail this one.
    sandbox.set("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let mut daemon = Daemon::in_sandbox(sandbox, &[]);
    let ask = |daemon: &Daemon, number| compile(daemon, &modules::add(number)).ok().outcome();

    assert_eq!(ask(&daemon, 1), "compiled");
    let hanging = listener.accept().unwrap();
    assert_eq!([1, 2, 2].map(|number| ask(&daemon, number)), ["hit", "compiled", "hit"]);
    daemon.restart();
    drop(hanging);

    // Closing each connection keeps the port this test's own.
    listener.set_nonblocking(true).unwrap();
    let mut refused = 0;
    wait_until("several exports have failed", || {
        assert_eq!(ask(&daemon, 1), "hit");
        refused += usize::from(listener.accept().is_ok());
        refused >= 4
    });
    assert_eq!(daemon.log().matches("dropping traces").count(), 1);
}

#[test]
fn a_wrong_flag_stops_the_daemon_and_a_wrong_variable_does_not() {
    let mut sandbox = Sandbox::new();
    Run::of(sandbox.program(binary("kilnd")).args(["--dir", "cache", "--otlp-endpoint", "collector:4317"]))
        .fails(2, "--otlp-endpoint: write the collector's address as http://");
    sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4317");
    assert!(Daemon::in_sandbox(sandbox, &[]).log().contains("traces are not exported"));
}
