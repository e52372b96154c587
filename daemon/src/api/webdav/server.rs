//! The connections of `--cache-http`, and who is let in.

use super::{
    methods::{self, Reply, text},
    path::Path,
};
use crate::{
    api::{
        http::Gate,
        sockets::{self, Seat, Socket},
    },
    auth::Protocol,
    caches::{Asker, Connection, Tool},
    node::Node,
};
use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    convert::Infallible,
    io,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::timeout;

/// It bounds a request's head too.
const BUFFER_BYTES: usize = 256 << 10;

/// So much of a body that is of no use is read all the same. A client that is cut off while it sends sees a broken
/// connection, and not the reason.
const DRAIN: (usize, Duration) = (4 << 20, Duration::from_secs(1));

struct Session {
    node: Arc<Node>,
    gate: Arc<Gate>,
    seat: Mutex<Seat>,
    connection: Connection,
}

/// Gives the URLs.
pub async fn listen(node: &Arc<Node>) -> io::Result<Vec<String>> {
    let mut urls = Vec::new();
    for address in &node.config.caches.cache_http {
        let (served, gate) = (node.clone(), Arc::new(Gate::new(node.access.clone(), &node.config, address)));
        let serve = move |socket, seat| serve(served.clone(), gate.clone(), socket, seat);
        urls.push(sockets::open(node, address, (Protocol::Http1, "http"), serve).await?);
    }
    Ok(urls)
}

async fn serve(node: Arc<Node>, gate: Arc<Gate>, socket: Socket, seat: Seat) {
    let ((connection, _until_it_closes), mut http) = (Connection::open(), http1::Builder::new());
    // One past its client's limit gets just the time to show a token, or be told.
    let patience = if seat.is_granted() { node.config.max_stall } else { DRAIN.1 };
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER_BYTES);
    let session = &Session { node, gate, seat: Mutex::new(seat), connection };
    let answer = service_fn(async |request| Ok::<_, Infallible>(session.answer(request).await));
    let mut served = pin!(http.serve_connection(TokioIo::new(socket), answer));
    if session.node.stopping.run_until_cancelled(&mut served).await.is_none() {
        served.as_mut().graceful_shutdown();
        let _ = served.await;
    }
}

impl Session {
    async fn answer(&self, mut request: Request<Incoming>) -> Reply {
        self.node.begun.add(1);
        let replying = self.node.replying.token();
        let mut reply = self.route(&mut request).await;
        if reply.status().is_client_error() && !request.headers().contains_key(header::EXPECT) {
            let mut rest = Limited::new(request.into_body(), DRAIN.0);
            let _ = timeout(DRAIN.1, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
        }
        let (status, headers) = (reply.status(), reply.headers_mut());
        let mut add = |name, value| headers.append(name, HeaderValue::from_static(value));
        // A browser must never take a value for a page.
        add(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if status == StatusCode::UNAUTHORIZED {
            add(header::WWW_AUTHENTICATE, "Basic realm=\"kiln\", charset=\"UTF-8\"");
            add(header::WWW_AUTHENTICATE, "Bearer realm=\"kiln\"");
        }
        if [StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
            add(header::CONNECTION, "close");
        }
        reply.map(|content| content.keeping(replying))
    }

    async fn route(&self, request: &mut Request<Incoming>) -> Reply {
        let user_agent = request.headers().get(header::USER_AGENT).map_or(&[][..], HeaderValue::as_bytes);
        let Path { namespace, resource, tool } = Path::parse(request.uri().path(), user_agent);
        let peer = self.seat.lock().unwrap().peer();
        let caller = match self.gate.admit(request.headers(), peer) {
            Ok(caller) => caller,
            Err(_) if tool == Tool::SccacheCheck && request.method() == Method::GET => {
                return text(StatusCode::NOT_FOUND, "");
            }
            Err((status, why)) => return text(status, &why),
        };
        if !self.seat.lock().unwrap().give_to(&caller) {
            self.node.counters.of(&caller.principal().tenant).refusals.add(1);
            let why = "this client has as many connections as the daemon allows (--max-client-requests)";
            return text(StatusCode::TOO_MANY_REQUESTS, why);
        }
        let asker = Asker::new(tool, &self.connection);
        methods::answer(request, self.node.caches.open(caller, &namespace), resource, asker).await
    }
}
