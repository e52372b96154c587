//! TLS on a listener.

use super::reload::Reloaded;
use crate::listen::Accept;
use kiln_proto::{BadRequest, pem};
use rustls::{InconsistentKeys, RootCertStore, ServerConfig, crypto::ring, server::WebPkiClientVerifier};
use std::{
    fmt, io,
    net::IpAddr,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Mutex,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use x509_cert::{Certificate, TbsCertificate, der::Decode};

/// How long a stranger may hold a connection before it has proved anything.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a listener speaks inside TLS.
#[derive(Clone, Copy)]
pub enum Protocol {
    Grpc,
    Http1,
    Redis,
}

pub struct Certificates {
    grpc: TlsAcceptor,
    http1: TlsAcceptor,
    redis: TlsAcceptor,
    /// The subject and the end of each in the chain, and of each authority for clients.
    pub ends: Vec<(String, SystemTime)>,
}

impl Certificates {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is the one provider here")]
    pub fn read(cert: &Path, key: &Path, client_ca: Option<&Path>) -> Result<Certificates, BadRequest> {
        let bad = |path: &Path, why: &dyn fmt::Display| BadRequest(format!("{}: {why}", path.display()));
        let provider = Arc::new(ring::default_provider());
        let clients = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                for authority in pem::certificates(path)? {
                    roots.add(authority).map_err(|error| bad(path, &error))?;
                }
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                verifier.build().map_err(|error| bad(path, &error))?
            }
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_client_cert_verifier(clients)
            .with_single_cert(pem::certificates(cert)?, pem::private_key(key)?)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => bad(
                    key,
                    &format_args!("it is not the key of the first certificate in {}", cert.display()),
                ),
                rustls::Error::InvalidCertificate(_) => bad(cert, &error),
                _ => bad(key, &error),
            })?;
        let speaking = |protocol: &str| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            TlsAcceptor::from(Arc::new(config))
        };
        let (grpc, http1) = (speaking("h2"), speaking("http/1.1"));
        let mut ends = Vec::new();
        for path in [cert].into_iter().chain(client_ca) {
            for certificate in
                pem::certificates(path)?.iter().filter_map(|der| Certificate::from_der(der).ok())
            {
                let TbsCertificate { subject, validity, .. } = certificate.tbs_certificate;
                ends.push((
                    subject.to_string(),
                    SystemTime::UNIX_EPOCH + validity.not_after.to_unix_duration(),
                ));
            }
        }
        Ok(Certificates { grpc, http1, redis: TlsAcceptor::from(Arc::new(config)), ends })
    }
}

/// With its peer.
type TlsConnection = (TlsStream<TcpStream>, Option<IpAddr>);

/// Gives connections whose handshake has succeeded. Handshakes overlap, so a silent client delays nobody.
pub struct TlsListener {
    listener: TcpListener,
    certificates: Arc<Reloaded<Certificates>>,
    protocol: Protocol,
    handshakes: Mutex<JoinSet<Option<TlsConnection>>>,
}

impl TlsListener {
    pub(super) fn new(
        listener: TcpListener,
        certificates: Arc<Reloaded<Certificates>>,
        protocol: Protocol,
    ) -> TlsListener {
        TlsListener { listener, certificates, protocol, handshakes: Mutex::default() }
    }

    fn acceptor(&self) -> TlsAcceptor {
        match self.protocol {
            Protocol::Grpc => self.certificates.get().grpc.clone(),
            Protocol::Http1 => self.certificates.get().http1.clone(),
            Protocol::Redis => self.certificates.get().redis.clone(),
        }
    }
}

impl Accept for TlsListener {
    type Connection = TlsStream<TcpStream>;

    async fn next(&self) -> io::Result<TlsConnection> {
        let mut handshakes = self.handshakes.lock().await;
        loop {
            tokio::select! {
                stream = self.listener.next() => drop(handshakes.spawn(handshake(stream?, self.acceptor()))),
                Some(ended) = handshakes.join_next() => if let Ok(Some(connection)) = ended {
                    return Ok(connection);
                }
            }
        }
    }
}

async fn handshake(
    (stream, peer): (TcpStream, Option<IpAddr>),
    acceptor: TlsAcceptor,
) -> Option<TlsConnection> {
    match timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await.ok()? {
        Ok(stream) => return Some((stream, peer)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::info!(peer = peer.map(tracing::field::display), "a TLS handshake failed: {error}")
        }
        // A load balancer's check, which connects and leaves.
        Err(_) => {}
    }
    None
}
