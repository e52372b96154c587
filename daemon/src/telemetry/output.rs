//! Sends events to the logs, and spans to a collector.

use super::{
    collector::{ENDPOINT_VARIABLE, Endpoint},
    traces::{self, Traces},
};
use crate::{
    auth::AUDIT,
    config::{Config, LogFormat},
};
use kiln_store::disk::at;
use std::{env, fs::File, io, path::PathBuf, sync::Arc};
use tokio::runtime::Handle;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The log works even where this fails.
pub fn start(config: &Config, runtime: &Handle) -> io::Result<Option<Traces>> {
    // clap has taken the variable for the flag, but it ranks below the one for traces.
    let flag =
        config.otlp_endpoint.as_deref().filter(|given| env::var(ENDPOINT_VARIABLE).as_deref() != Ok(given));
    let traces = Endpoint::choose(flag, |name| env::var(name).ok()).and_then(|endpoint| {
        endpoint.map(|endpoint| Traces::new(&endpoint, config.node_name(), runtime.clone())).transpose()
    });

    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // The libraries would log every try to reach a server that is away. The names of our own crates all start alike.
    let ours = Targets::new().with_target("kiln", config.log_level);
    let open = |path: &PathBuf| File::options().append(true).create(true).open(path).map_err(at(path));
    let (file, unopened) = match config.access.audit_log.as_ref().map(open).transpose() {
        Ok(file) => (file, Ok(())),
        Err(error) => (None, Err(error)),
    };
    let audit = file.map(|file| {
        let lines = fmt::layer()
            .json()
            .flatten_event(true)
            .with_target(false)
            .with_current_span(false)
            .with_span_list(false);
        lines.with_writer(Arc::new(file)).with_filter(Targets::new().with_target(AUDIT, Level::INFO))
    });
    let spans = traces.as_ref().ok().and_then(Option::as_ref).map(Traces::layer);
    let mut wanted = ours.clone().with_target(AUDIT, Level::INFO);
    if spans.is_some() {
        wanted = wanted.with_target(traces::TARGETS, Level::INFO);
    }
    tracing_subscriber::registry().with(lines.with_filter(ours)).with(audit).with(spans).with(wanted).init();
    unopened?;

    traces.or_else(|why| match flag {
        Some(_) => Err(io::Error::new(io::ErrorKind::InvalidInput, format!("--otlp-endpoint: {why}"))),
        // The variables may be meant for other programs.
        None => {
            tracing::warn!("traces are not exported: {why}");
            Ok(None)
        }
    })
}
