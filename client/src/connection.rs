//! Reaching one daemon.

use crate::{Credentials, Error, credentials::Bearer, error::root_cause, tls::Tls, watchdog::Watchdog};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use kiln_proto::{
    Address, CHUNK_BYTES, Fault, SocketPath, local,
    v1::{kiln_client::KilnClient, namespaces_client::NamespacesClient},
};
use std::{io, net::SocketAddr, path::Path, sync::Arc, time::Duration};
use tokio::{
    net::{self, TcpStream, UnixStream},
    time,
};
use tonic::{
    service::interceptor::InterceptedService,
    transport::{Channel, Endpoint},
};
use tower::util::MapResponse;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A server is pinged after this much silence, so a live one is never silent for long.
const PING_AFTER: Duration = Duration::from_secs(2);
/// The watchdog decides when a server is dead, so hyper's own limit must never be reached.
const PING_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// How long a named server may be silent.
const NAMED_PATIENCE: Duration = Duration::from_secs(10);
/// The user's own daemon gets longer: it shares a machine that may be swamped, and is the last resort.
const OWN_PATIENCE: Duration = Duration::from_secs(60);
/// The first message has the manifest, which grows with the number of kernels.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

type Transport = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Link {
    pub rpc: KilnClient<Transport>,
    pub namespaces: NamespacesClient<Transport>,
    /// For the services that few commands use.
    pub transport: Transport,
    pub address: Address,
    /// Whether this is the user's own daemon, rather than a named server.
    pub own: bool,
    /// Shared by the clones of one link, to tell it from its successor.
    identity: Arc<()>,
    tls: Option<Arc<Tls>>,
}

impl Link {
    pub fn is(&self, other: &Link) -> bool {
        Arc::ptr_eq(&self.identity, &other.identity)
    }

    /// After a failed call: fails if the server refuses our certificate, which is no reason to fall back.
    pub async fn check_welcome(&self) -> Result<(), Error> {
        match &self.tls {
            Some(tls) => tls.check_welcome(CONNECT_TIMEOUT).await,
            None => Ok(()),
        }
    }

    /// A request whose answer depends on the toolchain, which the user's own daemon must share.
    pub fn with_setup<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        if self.own
            && let Ok(setup) = local::setup().parse()
        {
            request.metadata_mut().insert(local::SETUP_HEADER, setup);
        }
        request
    }
}

pub async fn unix_stream(path: &Path) -> io::Result<UnixStream> {
    let path = SocketPath::new(path)?;
    loop {
        match UnixStream::connect(&path).await {
            // The daemon is there, but its backlog is full.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                time::sleep(Duration::from_millis(5)).await
            }
            result => return result,
        }
    }
}

/// Whether it is certain that nothing listens there. Only a Unix socket can tell, and not one that we may not use.
pub async fn is_vacant(address: &Address) -> bool {
    let Address::Unix(path) = address else { return false };
    let failure = unix_stream(path).await.err().map(|error| error.kind());
    matches!(failure, Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused))
}

pub async fn connect(address: &Address, own: bool, credentials: &Credentials) -> Result<Link, Error> {
    let (bearer, mut tls) = (credentials.bearer()?, None);
    let patience = if own { OWN_PATIENCE } else { NAMED_PATIENCE };
    let tune = |endpoint: Endpoint| {
        endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_AFTER)
            .keep_alive_while_idle(true)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(4 * CHUNK_BYTES as u32)
            .initial_connection_window_size(16 * CHUNK_BYTES as u32)
            .max_frame_size(CHUNK_BYTES as u32)
    };
    let bad_address = || Error::new(Fault::Request, format!("bad address {address}"));
    let endpoint = |scheme: &str, authority: &str| {
        Endpoint::from_shared(format!("{scheme}://{authority}")).map(tune).map_err(|_| bad_address())
    };
    let channel = match address {
        Address::Unix(path) => {
            let path: Arc<Path> = path.as_path().into();
            let connector = tower::service_fn(move |_| unix_transport(path.clone(), own));
            tune(Endpoint::from_static("http://localhost"))
                .connect_with_connector(watched(connector, patience))
                .await
        }
        Address::Tcp(authority) if bearer.has_token() => {
            // These very sockets are used, since the name may lead elsewhere the next time.
            let sockets = on_loopback(authority).await?;
            let connector = tower::service_fn(move |_| tcp_transport(sockets.clone()));
            endpoint("http", authority)?.connect_with_connector(watched(connector, patience)).await
        }
        Address::Tcp(authority) => {
            let mut connector = HttpConnector::new();
            connector.set_nodelay(true);
            connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
            endpoint("http", authority)?.connect_with_connector(watched(connector, patience)).await
        }
        Address::Tls(authority) => {
            let tls = tls.insert(Arc::new(Tls::new(authority, credentials)?)).clone();
            let connector = tower::service_fn(move |_| {
                let tls = tls.clone();
                async move { tls.connect().await.map(TokioIo::new) }
            });
            endpoint("https", authority)?.connect_with_connector(watched(connector, patience)).await
        }
        _ => return Err(bad_address()),
    };
    if let (Some(tls), Err(error)) = (&tls, &channel) {
        tls.explain(error, CONNECT_TIMEOUT).await?;
    }
    let channel = channel.map_err(|error| {
        let cause = root_cause(&error);
        let fault = if cause == ANOTHER_USER { Fault::Service } else { Fault::Unavailable };
        Error::new(fault, format!("cannot reach {address}: {cause}"))
    })?;
    let channel = InterceptedService::new(channel, bearer);
    let namespaces = NamespacesClient::new(channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES);
    let rpc = KilnClient::new(channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES);
    Ok(Link {
        rpc,
        namespaces,
        transport: channel,
        address: address.clone(),
        own,
        identity: Arc::default(),
        tls,
    })
}

/// `connector`, with a watchdog on each connection that it makes.
fn watched<C, S>(
    connector: C,
    patience: Duration,
) -> MapResponse<C, impl FnOnce(TokioIo<S>) -> TokioIo<Watchdog<S>> + Clone> {
    MapResponse::new(connector, move |io: TokioIo<S>| TokioIo::new(Watchdog::new(io.into_inner(), patience)))
}

/// The sockets that `authority` names, if a token sent to them in clear text stays on this machine.
async fn on_loopback(authority: &str) -> Result<Arc<[SocketAddr]>, Error> {
    let found = time::timeout(CONNECT_TIMEOUT, net::lookup_host(authority)).await;
    let sockets: Arc<[SocketAddr]> = found
        .unwrap_or_else(|late| Err(late.into()))
        .map_err(|error| Error::new(Fault::Unavailable, format!("cannot reach {authority}: {error}")))?
        .collect();
    if sockets.iter().all(|socket| socket.ip().to_canonical().is_loopback()) {
        return Ok(sockets);
    }
    let advice = format!("use https://{authority}, or unset KILN_TOKEN");
    Err(Error::new(Fault::Request, format!("will not send a token in clear text beyond loopback; {advice}")))
}

async fn tcp_transport(sockets: Arc<[SocketAddr]>) -> io::Result<TokioIo<TcpStream>> {
    let stream = TcpStream::connect(&sockets[..]).await?;
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

const ANOTHER_USER: &str = "that daemon belongs to another user; set KILN_DIR, or name it with --server";

async fn unix_transport(path: Arc<Path>, own: bool) -> io::Result<TokioIo<UnixStream>> {
    let stream = unix_stream(&path).await?;
    // Someone else may have got to a folder in a shared place first, and would choose our code.
    if own && stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(ANOTHER_USER));
    }
    Ok(TokioIo::new(stream))
}
