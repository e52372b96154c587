//! The listeners of the protocols that have one request at a time on a connection.

use crate::{
    auth::{Caller, Client, Lane, Place, Protocol, Quota},
    listen::{self, Accept, Listener},
    node::Node,
};
use futures_util::StreamExt;
use kiln_proto::Address;
use std::{
    io,
    net::IpAddr,
    pin::{Pin, pin},
    sync::Arc,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_io_timeout::TimeoutWriter;

pub trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

/// A write to it fails once its client has read nothing for `--max-stall`.
pub type Socket = Pin<Box<dyn Stream>>;

/// A connection's place among its client's. That bounds the client's requests too, at no cost for each.
pub struct Seat {
    quota: Arc<Quota>,
    client: Client,
    place: Option<Place>,
}

impl Seat {
    pub fn peer(&self) -> Option<IpAddr> {
        self.client.peer
    }

    pub fn is_granted(&self) -> bool {
        self.place.is_some()
    }

    /// Until a connection shows a token, it counts as that of a client with none. Says whether there is room.
    pub fn give_to(&mut self, caller: &Caller) -> bool {
        if self.place.is_none() || self.client.token.as_deref() != caller.token_name() {
            self.client.token = caller.token_name().map(Into::into);
            self.place = self.quota.enter(self.client.clone());
        }
        self.is_granted()
    }
}

/// Calls `serve` for each connection until the daemon stops. Gives the URL, with the scheme for plain text or for TLS.
pub async fn open<F: Future<Output = ()> + Send + 'static>(
    node: &Arc<Node>,
    address: &Address,
    (protocol, scheme): (Protocol, &str),
    serve: impl Fn(Socket, Seat) -> F + Send + 'static,
) -> io::Result<String> {
    let (listener, address) = listen::bind(address, &node.folder.dir).await?;
    match listener {
        Listener::Unix(listener) => tokio::spawn(accept(node.clone(), listener, serve)),
        Listener::Tcp(listener) => tokio::spawn(accept(node.clone(), listener, serve)),
        Listener::Tls(listener) => {
            tokio::spawn(accept(node.clone(), node.access.secure(listener, protocol)?, serve))
        }
    };
    let url = match address {
        Address::Tcp(authority) => format!("{scheme}://{authority}"),
        Address::Tls(authority) => format!("{scheme}s://{authority}"),
        other => other.to_string(),
    };
    tracing::info!(url, "serving other tools");
    Ok(url)
}

async fn accept<F: Future<Output = ()> + Send + 'static>(
    node: Arc<Node>,
    listener: impl Accept,
    serve: impl Fn(Socket, Seat) -> F,
) {
    let quota = Quota::new(node.config.access.max_client_requests);
    let mut connections = pin!(listen::connections(listener, node.stopping.clone()));
    while let Some((socket, peer)) = connections.next().await {
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(node.config.max_stall));
        let client = Client { token: None, peer, lane: Lane::Work };
        let seat = Seat { place: quota.enter(client.clone()), quota: quota.clone(), client };
        tokio::spawn(serve(Box::pin(socket), seat));
    }
}
