//! Where traces go, and how they get there: OTLP over HTTP.

use bytes::Bytes;
use hyper::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use reqwest::Url;
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tokio::runtime::Handle;

pub const ENDPOINT_VARIABLE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// OpenTelemetry's own default.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Endpoint {
    url: Url,
    timeout: Duration,
}

impl Endpoint {
    /// From `--otlp-endpoint` and OpenTelemetry's variables. There is no default.
    ///
    /// An error does not repeat the URL, which may have a password.
    pub fn choose(
        flag: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Endpoint>, String> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let setting = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER")
                .is_some_and(|all| !all.split(',').any(|one| one.trim() == "otlp"));
        let below = |base: &str| format!("{}/v1/traces", base.trim_end_matches('/'));
        let url = flag
            .map(below)
            .or_else(|| variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
            .or_else(|| variable(ENDPOINT_VARIABLE).as_deref().map(below));
        let Some(url) = url.filter(|_| !is_off) else { return Ok(None) };

        if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            return Err(format!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, and kilnd speaks only http/protobuf"
            ));
        }
        let url = url.parse::<Url>().ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|url| url.host_str() != Some("v1"));
        let timeout = setting("TIMEOUT").and_then(|text| text.parse().ok()).filter(|millis| *millis > 0);
        Ok(Some(Endpoint {
            url: url.ok_or("write the collector's address as http://HOST:PORT or https://HOST:PORT")?,
            timeout: timeout.map_or(TIMEOUT, Duration::from_millis),
        }))
    }
}

/// It takes the headers to send from `OTEL_EXPORTER_OTLP_HEADERS`.
pub fn exporter(endpoint: &Endpoint, runtime: Handle) -> Result<SpanExporter, String> {
    #[allow(deprecated, reason = "the only provider that is built, as for the shared store")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would take the headers, which may hold a key, to a host that nobody named.
    let client =
        reqwest::Client::builder().timeout(endpoint.timeout).redirect(reqwest::redirect::Policy::none());
    let client = client.build().map_err(|error| error.to_string())?;
    SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(endpoint.url.as_str())
        .with_timeout(endpoint.timeout)
        .with_http_client(Sender { client, runtime, is_failing: false.into() })
        .build()
        .map_err(|error| error.to_string())
}

/// The exporter's thread has no runtime, so its requests run on the daemon's.
#[derive(Debug)]
struct Sender {
    client: reqwest::Client,
    runtime: Handle,
    is_failing: AtomicBool,
}

#[tonic::async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let sent = self.runtime.spawn(async move { client.send_bytes(request).await }).await?;
        let trouble = match &sent {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("the collector answered {}", response.status())),
            // The outermost error has the URL.
            Err(error) => std::iter::successors(error.source(), |cause| cause.source())
                .last()
                .map(ToString::to_string)
                .or(Some("the request failed".into())),
        };
        match (self.is_failing.swap(trouble.is_some(), Relaxed), trouble) {
            (false, Some(reason)) => tracing::warn!(reason, "dropping traces"),
            (true, None) => tracing::info!("exporting traces again"),
            _ => {}
        }
        sent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(flag: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Ok(Endpoint::choose(flag, variable)?.map(|endpoint| endpoint.url.into()))
    }

    const GENERAL: (&str, &str) = (ENDPOINT_VARIABLE, "http://general:4318/");
    const FOR_TRACES: (&str, &str) = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://traces/own/path");

    #[test]
    fn nothing_is_exported_unless_an_endpoint_is_named_and_no_variable_forbids_it() {
        assert_eq!(chosen(None, &[("OTEL_TRACES_EXPORTER", "otlp"), (ENDPOINT_VARIABLE, "")]), Ok(None));
        for off in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
            assert_eq!(chosen(Some("http://flag"), &[GENERAL, off]), Ok(None));
        }
    }

    #[test]
    fn the_flag_wins_and_only_the_variable_for_traces_is_a_whole_url() {
        let url = |flag, variables| chosen(flag, variables).unwrap().unwrap();
        assert_eq!(url(None, &[GENERAL]), "http://general:4318/v1/traces");
        assert_eq!(url(None, &[GENERAL, FOR_TRACES]), FOR_TRACES.1);
        assert_eq!(url(Some("http://flag/x"), &[GENERAL, FOR_TRACES]), "http://flag/x/v1/traces");
    }

    #[test]
    fn another_protocol_or_an_address_without_a_host_is_an_error() {
        assert!(
            chosen(None, &[GENERAL, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap_err().contains("grpc")
        );
        for wrong in ["collector:4317", "grpc://collector", "http://", ""] {
            assert!(chosen(Some(wrong), &[]).is_err(), "{wrong}");
        }
    }
}
