//! The calls.

use crate::{
    Config, Credentials, Error, Kind, Receipt, Request, Sink,
    attempts::{Attempts, Connector, Scope},
    bundle,
    connection::{self, Link},
    own_daemon, runtime,
    transfer::{self, Wanted},
    upload::{self, Upload},
};
use futures_util::TryFutureExt;
use kiln_proto::{Address, Fault, Key, local, v1};
use std::{fs::File, sync::Arc};
use tonic::{Response, Status};

/// A connection to a daemon, made on the first call. Clones share it, and calls may overlap.
///
/// A call is repeated where the daemon was busy or went away, or where an artifact arrived damaged.
/// Dropping a call's future abandons it; a compile that has begun is finished and cached.
///
/// A call about one cache or daemon, such as [`Client::evict`] or [`Client::stats`], is always
/// [pinned](Client::pinned): it neither fails over nor falls back.
#[derive(Clone)]
pub struct Client {
    connector: Arc<Connector>,
    scope: Scope,
    /// Whose entries `describe`, `evict` and `pin` are about, if not the caller's own.
    pub(crate) tenant: Option<String>,
}

impl Client {
    pub fn new(config: Config) -> Client {
        Client { connector: Arc::new(Connector::new(config)), scope: Scope::Any, tenant: None }
    }

    /// A client that asks only the first named server, and fails while that is unavailable. With no server
    /// named, it asks the user's own daemon.
    pub fn pinned(&self) -> Client {
        Client { scope: Scope::First, ..self.clone() }
    }

    /// A client that asks any named server, but never the user's own daemon in their place.
    pub fn without_fallback(&self) -> Client {
        Client { scope: Scope::Named, ..self.clone() }
    }

    /// A client whose [`Client::describe`], [`Client::evict`] and [`Client::pin`] are about this tenant's entries.
    pub fn for_tenant(&self, tenant: Option<String>) -> Client {
        Client { tenant, ..self.clone() }
    }

    pub fn credentials(&self) -> &Credentials {
        &self.connector.config.credentials
    }

    /// A whole key means the same everywhere, but a prefix may be another artifact's in another cache.
    pub(crate) fn for_key(&self, key: &str) -> Client {
        let is_portable = self.scope != Scope::First && key.parse::<Key>().is_ok();
        Client { scope: if is_portable { Scope::Holder } else { Scope::First }, ..self.clone() }
    }

    fn attempts(&self) -> Attempts<'_> {
        Attempts::new(&self.connector, self.scope)
    }

    /// The artifact for `request`, checked against its digest.
    pub async fn compile(&self, request: &Request) -> Result<(Receipt, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        Ok((self.compile_into(request, &mut bytes).await?, bytes))
    }

    /// Compiles `request` as a program, whatever its kind, and loads that.
    pub async fn load(
        &self,
        request: &Request,
        options: &runtime::Options,
    ) -> Result<runtime::Program, Error> {
        let (_, bytes) = self.compile(&Request { kind: Kind::Program, ..request.clone() }).await?;
        // Opening a GPU takes a while.
        let options = options.clone();
        let loaded = tokio::task::spawn_blocking(move || runtime::Program::read(&bytes[..], &options)).await;
        Ok(loaded.map_err(|error| Error::new(Fault::Service, error.to_string()))??)
    }

    /// As [`Client::compile`], without holding the artifact in memory.
    pub async fn compile_into(&self, request: &Request, sink: &mut dyn Sink) -> Result<Receipt, Error> {
        let receipt = self.download(Wanted::Compile(&request.module, request.build()?), sink).await?;
        // A daemon skips an option that it does not know.
        if request.options.checks && !receipt.manifest.options.as_ref().is_some_and(|made| made.checks) {
            return Err(Error::new(Fault::Request, "the daemon is of a release without --checks"));
        }
        Ok(receipt)
    }

    /// How far the daemon has got with `request`, which another call is waiting for.
    pub async fn progress(&self, request: &Request) -> Result<v1::GetProgressResponse, Error> {
        let input_digest = request.module.digest().to_string();
        let lookup = v1::LookupRequest { build: Some(request.build()?), input_digest, input_size: 0 };
        let mut link = self.attempts().link().await?;
        Ok(link.rpc.get_progress(lookup).await.map_err(Error::from_status)?.into_inner())
    }

    /// A stored artifact, by its key or a unique prefix of it.
    pub async fn fetch(&self, key: &str) -> Result<(Receipt, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        Ok((self.fetch_into(key, &mut bytes).await?, bytes))
    }

    /// As [`Client::fetch`], without holding the artifact in memory.
    pub async fn fetch_into(&self, key: &str, sink: &mut dyn Sink) -> Result<Receipt, Error> {
        self.for_key(key).download(Wanted::Fetch(key), sink).await
    }

    /// Whether `request` would hit, and if not, how it differs from the nearest stored artifact.
    pub async fn explain(&self, request: &Request) -> Result<v1::ExplainResponse, Error> {
        let build = request.build()?;
        let explain = |mut link: Link, module: Upload| async move { link.rpc.explain(module).await };
        self.call_first(|link| upload::send(link, &request.module, &build, explain)).await
    }

    /// Has `request` compiled afresh, and compared with what it hits. Nothing is stored or replaced.
    pub async fn check(&self, request: &Request) -> Result<v1::CheckResponse, Error> {
        let build = request.build()?;
        let check = |mut link: Link, module: Upload| async move { link.rpc.check(module).await };
        self.call(|link| upload::send(link, &request.module, &build, check)).await
    }

    /// Has the daemon read all of its store, and drop what is damaged.
    pub async fn verify(&self) -> Result<v1::VerifyResponse, Error> {
        self.call_first(|mut link| async move { link.rpc.verify(v1::VerifyRequest {}).await }).await
    }

    /// Writes a bundle of the entries with these keys or prefixes; with none, of all that are stored.
    pub async fn export(&self, keys: &[String], sink: &mut dyn Sink) -> Result<v1::BundleContents, Error> {
        let mut attempts = Attempts::new(&self.connector, Scope::First);
        loop {
            let link = attempts.link().await?;
            match bundle::export(link.clone(), keys, sink).await {
                Ok(contents) => return Ok(contents),
                Err(error) => attempts.recover(&link, error).await?,
            }
        }
    }

    /// Stores the entries of a bundle, which must be a regular file.
    pub async fn import(&self, file: File) -> Result<v1::ImportResponse, Error> {
        let (file, mut attempts) = (Arc::new(file), Attempts::new(&self.connector, Scope::First));
        loop {
            let link = attempts.link().await?;
            match bundle::import(link.clone(), file.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => attempts.recover(&link, error).await?,
            }
        }
    }

    pub async fn stats(&self) -> Result<v1::GetStatsResponse, Error> {
        self.call_first(|mut link| async move { link.rpc.get_stats(v1::GetStatsRequest {}).await }).await
    }

    /// Every node of the daemon's fleet, with its counters.
    pub async fn fleet(&self) -> Result<Vec<v1::Node>, Error> {
        Ok(self
            .call_first(|mut link| async move { link.rpc.get_fleet(v1::GetFleetRequest {}).await })
            .await?
            .nodes)
    }

    /// The daemon's families, kinds and tools; with `architectures`, its processors and features.
    pub async fn targets(&self, architectures: bool) -> Result<v1::GetTargetsResponse, Error> {
        let request = v1::GetTargetsRequest { architectures };
        self.call(|mut link| async move { link.rpc.get_targets(link.with_setup(request)).await }).await
    }

    /// The daemon's version and limits.
    pub async fn server(&self) -> Result<v1::GetServerResponse, Error> {
        self.call_first(|mut link| async move { link.rpc.get_server(v1::GetServerRequest {}).await }).await
    }

    /// Where calls go now: a named server, or the user's own daemon.
    pub async fn address(&self) -> Result<Address, Error> {
        Ok(self.attempts().link().await?.address)
    }

    /// Asks the daemon to finish its work and exit, and says whether one was running. Over a Unix
    /// socket this waits until it has gone. It never starts a daemon. A named server that cannot be
    /// reached is an error, since it may be running still, unless it is a Unix socket where nothing listens.
    pub async fn stop(&self) -> Result<bool, Error> {
        let config = &self.connector.config;
        if config.servers.len() > 1 {
            return Err(Error::new(Fault::Request, "several servers are named; name the one to stop"));
        }
        if let Some(address) = config.servers.first() {
            return match connection::connect(address, false, &config.credentials).await {
                Ok(link) => own_daemon::stop(link).await.map(|()| true),
                Err(_) if connection::is_vacant(address).await => Ok(false),
                Err(error) => Err(error),
            };
        }
        match connection::connect(
            &Address::Unix(local::socket(&config.own_dir()?)),
            true,
            &config.credentials,
        )
        .await
        {
            Ok(link) => own_daemon::stop(link).await.map(|()| true),
            Err(error) if error.fault == Fault::Unavailable => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn download(&self, wanted: Wanted<'_>, sink: &mut dyn Sink) -> Result<Receipt, Error> {
        let mut attempts = self.attempts();
        loop {
            let link = attempts.link().await?;
            match transfer::download(link.clone(), &wanted, sink).await {
                Ok(receipt) => return Ok(receipt),
                Err(error) => attempts.recover(&link, error).await?,
            }
        }
    }

    pub(crate) async fn call<T, F>(&self, call: impl Fn(Link) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.persist(|link| call(link).map_ok(Response::into_inner).map_err(Error::from_status)).await
    }

    pub(crate) async fn call_first<T, F>(&self, call: impl Fn(Link) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.pinned().call(call).await
    }

    /// Repeats `attempt`, here or on another daemon, while that may help.
    pub(crate) async fn persist<T, F>(&self, attempt: impl Fn(Link) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut attempts = self.attempts();
        loop {
            let link = attempts.link().await?;
            match attempt(link.clone()).await {
                Ok(value) => return Ok(value),
                Err(error) => attempts.recover(&link, error).await?,
            }
        }
    }
}
