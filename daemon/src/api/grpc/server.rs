//! The listeners of `--listen`, and their connections.

use super::{
    calls::{Calls, MAX_MESSAGE_BYTES},
    gate::Gate,
    kiln::{CacheUrls, KilnService},
    namespaces::Namespaces,
    stall::StallGuard,
};
use crate::{
    api::bazel,
    auth::Protocol,
    caches::Connection,
    listen::{self, Accept, Listener},
    node::Node,
};
use futures_util::StreamExt;
use hyper::{Request, body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use kiln_proto::{
    Address, CHUNK_BYTES, DESCRIPTORS, local,
    v1::{kiln_server::KilnServer, namespaces_server::NamespacesServer},
};
use std::{
    io::{self, Write},
    pin::pin,
    sync::Arc,
    time::Duration,
};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

const PING_PERIOD: Duration = Duration::from_secs(60);

/// How long connections may stay open after the last call has ended, for their last bytes to leave.
const LINGER: Duration = Duration::from_secs(2);

pub struct Server {
    calls: Arc<Calls>,
    health: HealthReporter,
    /// Listeners and connections.
    sockets: TaskTracker,
}

impl Server {
    pub async fn start(node: &Arc<Node>, urls: CacheUrls) -> io::Result<Server> {
        let stalls = StallGuard { max_stall: node.config.max_stall, stopping: node.stopping.clone() };
        let calls = Arc::new(Calls { node: node.clone(), stalls });
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<KilnServer<KilnService>>().await;
        let kiln =
            KilnServer::new(KilnService(calls.clone(), urls)).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let namespaces =
            NamespacesServer::new(Namespaces(calls.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let routes = Routes::new(kiln).add_service(namespaces).add_service(health_service);
        let routes = with_reflection(bazel::add_services(routes, &calls))?;
        let gate = Arc::new(Gate::new(node.clone(), routes));
        let server = Server { calls, health, sockets: TaskTracker::new() };

        let (dir, mut ready) = (&node.folder.dir, String::new());
        let own = [Address::Unix(local::socket(dir))];
        for address in if node.config.listen.is_empty() { &own[..] } else { &node.config.listen } {
            let (listener, address) = listen::bind(address, dir).await?;
            match listener {
                Listener::Unix(listener) => server.serve(listener, gate.clone()),
                Listener::Tcp(listener) => server.serve(listener, gate.clone()),
                Listener::Tls(listener) => {
                    server.serve(node.access.secure(listener, Protocol::Grpc)?, gate.clone())
                }
            }
            tracing::info!(%address, ?dir, version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "listening");
            ready += &format!("{address}\n");
        }
        // Whoever started the daemon waits for this, if it is still there.
        let _ = io::stdout().write_all(ready.as_bytes());
        Ok(server)
    }

    /// tonic's own server cannot end a call whose client has stopped reading.
    fn serve(&self, listener: impl Accept, gate: Arc<Gate>) {
        let (sockets, stopping) = (self.sockets.clone(), self.calls.node.stopping.clone());
        let mut http = http2::Builder::new(self.calls.stalls.clone());
        http.timer(TokioTimer::new())
            .initial_stream_window_size(4 * CHUNK_BYTES as u32)
            .initial_connection_window_size(16 * CHUNK_BYTES as u32)
            .max_frame_size(CHUNK_BYTES as u32)
            .max_send_buf_size(CHUNK_BYTES / 8)
            // The gate bounds each client's calls, and tells it so.
            .max_concurrent_streams(None)
            .max_local_error_reset_streams(None)
            .keep_alive_interval(PING_PERIOD)
            .keep_alive_timeout(PING_PERIOD);
        self.sockets.spawn(async move {
            let mut connections = pin!(listen::connections(listener, stopping.clone()));
            while let Some((socket, peer)) = connections.next().await {
                let (gate, stopping) = (gate.clone(), stopping.clone());
                let (identity, open) = Connection::open();
                let answer = service_fn(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(identity.clone());
                    gate.clone().call(request, peer)
                });
                let connection = http.serve_connection(TokioIo::new(socket), answer);
                sockets.spawn(async move {
                    let _until_it_closes = open;
                    let mut connection = pin!(connection);
                    if stopping.run_until_cancelled(&mut connection).await.is_none() {
                        connection.as_mut().graceful_shutdown();
                        let _ = connection.await;
                    }
                });
            }
        });
    }

    pub async fn report_stopping(&mut self) {
        self.health.set_not_serving::<KilnServer<KilnService>>().await;
        self.health.set_service_status("", ServingStatus::NotServing).await;
    }

    /// Once the daemon is stopping: resolves when every reply has been sent, or given up.
    pub async fn finish_replies(&self) {
        self.calls.node.replying.close();
        self.calls.node.replying.wait().await;
        self.sockets.close();
        let _ = timeout(LINGER, self.sockets.wait()).await;
    }
}

/// Adds both versions of reflection, since tools in use speak only one or the other.
fn with_reflection(routes: Routes) -> io::Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(routes
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?))
}
