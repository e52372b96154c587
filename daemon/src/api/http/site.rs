//! The listener of `--http`, and its routes.

use super::{gate::Gate, page, readings, status::Status};
use crate::{
    auth::Protocol,
    listen::{self, Accept, Listener},
    node::Node,
};
use futures_util::StreamExt;
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use kiln_proto::Address;
use std::{
    convert::Infallible,
    io::{self, Write},
    net::IpAddr,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Each connection has one request and this long, so that none who is slow or silent can keep one.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The page's script sends it. That has its own form for a token.
const PAGE_HEADER: &str = "kiln-page";

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Site {
    node: Arc<Node>,
    gate: Gate,
    status: Status,
    policy: HeaderValue,
    url: String,
    /// Set once every `--listen` address takes connections.
    started: OnceLock<()>,
}

impl Site {
    /// Serves until the process ends, so that probes and scrapes see a daemon that is stopping.
    pub async fn open(node: &Arc<Node>) -> io::Result<Option<Arc<Site>>> {
        let Some(address) = &node.config.http else { return Ok(None) };
        let gate = Gate::new(node.access.clone(), &node.config, address);
        let (listener, address) = listen::bind(address, &node.folder.dir).await?;
        let site = Arc::new(Site {
            node: node.clone(),
            gate,
            status: Status::start(node.clone()),
            policy: page::policy().try_into().map_err(io::Error::other)?,
            url: if let Address::Tcp(_) = address {
                format!("http://{address}")
            } else {
                address.to_string()
            },
            started: OnceLock::new(),
        });
        match listener {
            Listener::Unix(listener) => tokio::spawn(site.clone().serve(listener)),
            Listener::Tcp(listener) => tokio::spawn(site.clone().serve(listener)),
            Listener::Tls(listener) => {
                tokio::spawn(site.clone().serve(node.access.secure(listener, Protocol::Http1)?))
            }
        };
        tracing::info!(url = %site.url, "monitoring");
        Ok(Some(site))
    }

    pub fn announce(&self) {
        let _ = self.started.set(());
        let _ = writeln!(io::stdout(), "{}", self.url);
    }

    async fn serve(self: Arc<Self>, listener: impl Accept) {
        let mut connections = pin!(listen::connections(listener, CancellationToken::new()));
        while let Some((connection, peer)) = connections.next().await {
            let site = self.clone();
            let answer = service_fn(move |request| {
                let site = site.clone();
                async move { Ok::<_, Infallible>(site.answer(request, peer).await) }
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
            tokio::spawn(timeout(CONNECTION_LIFE, http.serve_connection(TokioIo::new(connection), answer)));
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: Option<IpAddr>) -> Response<String> {
        let is_from_page = request.headers().contains_key(PAGE_HEADER);
        let (status, kind, body) = match self.route(request, peer).await {
            Ok((kind, body)) => (StatusCode::OK, kind, body),
            Err((status, why)) => (status, TEXT, why + "\n"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_SECURITY_POLICY, self.policy.clone());
        let mut add = |name, value| headers.append(name, HeaderValue::from_static(value));
        add(header::CONTENT_TYPE, kind);
        add(header::CACHE_CONTROL, "no-store");
        add(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if status == StatusCode::UNAUTHORIZED {
            // This makes a browser ask for the token, which must not happen at each refresh.
            if !is_from_page {
                add(header::WWW_AUTHENTICATE, "Basic realm=\"kiln\", charset=\"UTF-8\"");
            }
            add(header::WWW_AUTHENTICATE, "Bearer realm=\"kiln\"");
        } else if status == StatusCode::METHOD_NOT_ALLOWED {
            add(header::ALLOW, "GET, HEAD");
        }
        response
    }

    /// A content type and a body.
    async fn route(
        &self,
        request: Request<Incoming>,
        peer: Option<IpAddr>,
    ) -> Result<(&'static str, String), (StatusCode, String)> {
        let (request, _) = request.into_parts();
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served here".into()));
        }
        let caller = match request.uri.path() {
            "/healthz" => return Ok((TEXT, "ok\n".into())),
            "/readyz" => {
                self.check_ready().await.map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why.into()))?;
                return Ok((TEXT, "ready\n".into()));
            }
            _ => self.gate.admit(&request.headers, peer)?,
        };
        match request.uri.path() {
            "/" => Ok(("text/html; charset=utf-8", page::html(&self.status.report(&caller).await))),
            "/status.json" => Ok(("application/json", self.status.report(&caller).await.to_string())),
            "/metrics" => match readings::exposition(&self.node, &caller).await {
                Ok(text) => Ok(("text/plain; version=0.0.4; charset=utf-8", text)),
                Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
            },
            _ => Err((
                StatusCode::NOT_FOUND,
                "there are /, /status.json, /metrics, /healthz and /readyz".into(),
            )),
        }
    }

    /// NATS and the shared store are no condition: a node serves without them, and their outage would
    /// take every node out of service at once. Anyone may ask, so the reason has no details.
    async fn check_ready(&self) -> Result<(), &'static str> {
        if self.node.stopping.is_cancelled() {
            return Err("stopping");
        }
        self.started.get().ok_or("starting")?;
        let tools = self.node.compiler.toolchains.report(false).await;
        tools.map(drop).map_err(|_| "kiln-worker does not run; `kiln doctor` says why")
    }
}
