//! One try at a call that gives an artifact.

use crate::{
    Error, Module, Sink,
    connection::Link,
    upload::{self, MAX_INLINE_BYTES, Upload},
};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, TryFutureExt, TryStreamExt, future};
use kiln_proto::{
    Fault, Hasher,
    v1::{self, ArtifactResponse, Build, Diagnostic, Manifest, Outcome},
};
use tokio::task;
use tonic::{Response, Status, Streaming};

/// From here on, a piece takes longer to hash than to hand to another thread.
const MIN_HASHED_APART_BYTES: usize = 256 << 10;

/// What came with an artifact.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Receipt {
    pub manifest: Manifest,
    pub outcome: Outcome,
    /// The same on a hit as on a fresh compile.
    pub warnings: Vec<Diagnostic>,
    /// How many units the module was lowered in, and how many of them for this request. Both are 0 for an artifact
    /// that was fetched by its key, and from a daemon that has no units.
    pub units: u32,
    pub units_compiled: u32,
}

#[allow(clippy::large_enum_variant)]
pub enum Wanted<'a> {
    Compile(&'a Module, Build),
    Fetch(&'a str),
}

pub async fn download(mut link: Link, wanted: &Wanted<'_>, sink: &mut dyn Sink) -> Result<Receipt, Error> {
    let response = match wanted {
        Wanted::Compile(module, build) => compile(&mut link, module, build).await,
        Wanted::Fetch(key) => link.rpc.fetch(v1::FetchRequest { key: key.to_string() }).await,
    };
    sink.clear();
    receive(response.map_err(Error::from_status)?.into_inner(), sink).await
}

async fn compile(
    link: &mut Link,
    module: &Module,
    build: &Build,
) -> Result<Response<Streaming<ArtifactResponse>>, Status> {
    let input = module.shared_bytes();
    let mut denied = None;
    if input.len() <= MAX_INLINE_BYTES {
        let request = v1::CompileRequest { build: Some(build.clone()), input: input.clone() };
        match link.rpc.compile(link.with_setup(request)).await {
            // A client that may only read still gets hits.
            Err(status) if Fault::of_status(&status) == Some(Fault::Denied) => denied = Some(status),
            answer => return answer,
        }
    }
    let lookup = v1::LookupRequest {
        build: Some(build.clone()),
        input_digest: module.digest().to_string(),
        input_size: input.len() as u64,
    };
    match link.rpc.lookup(link.with_setup(lookup)).await {
        Err(status) if Fault::of_status(&status) == Some(Fault::NotFound) => denied.map_or(Ok(()), Err)?,
        hit_or_failure => return hit_or_failure,
    }
    let call = |mut link: Link, module: Upload| async move { link.rpc.upload(module).await };
    // Boxed, to keep the future of a hit small.
    Box::pin(upload::send(link.clone(), module, build, call)).await
}

pub async fn receive(
    mut messages: impl Stream<Item = Result<ArtifactResponse, Status>> + Unpin,
    sink: &mut dyn Sink,
) -> Result<Receipt, Error> {
    let first = messages.try_next().await.map_err(Error::from_status)?.unwrap_or_default();
    let outcome = first.outcome();
    let Some(manifest) = first.manifest else {
        let error = messages.try_next().await.err().map_or_else(damaged, Error::from_status);
        return Err(Error { diagnostics: first.diagnostics, ..error });
    };
    sink.reserve(manifest.size);
    let (mut hasher, mut piece) = (Box::<Hasher>::default(), Some(first.data));
    while let Some(data) = piece {
        if hasher.length() + data.len() as u64 > manifest.size {
            return Err(damaged());
        }
        let hashed = hash_meanwhile(hasher, data.clone());
        sink.append(&data)?;
        piece = messages.try_next().await.map_err(Error::from_status)?.map(|message| message.data);
        hasher = hashed.await?;
    }
    if hasher.digest().to_string() != manifest.digest {
        return Err(damaged());
    }
    Ok(Receipt {
        manifest,
        outcome,
        warnings: first.diagnostics,
        units: first.units,
        units_compiled: first.units_compiled,
    })
}

/// Starts at once, so that a large piece is hashed on another core while it is written and the next one arrives.
fn hash_meanwhile(mut hasher: Box<Hasher>, data: Bytes) -> impl Future<Output = Result<Box<Hasher>, Error>> {
    let is_large = data.len() >= MIN_HASHED_APART_BYTES;
    let hash = move || {
        hasher.update(&data);
        hasher
    };
    if is_large {
        task::spawn_blocking(hash)
            .map_err(|error| Error::new(Fault::Service, error.to_string()))
            .left_future()
    } else {
        future::ok(hash()).right_future()
    }
}

fn damaged() -> Error {
    Error::new(Fault::Unavailable, "the artifact that arrived does not match its digest")
}
