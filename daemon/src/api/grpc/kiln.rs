//! The service `Kiln`: messages to calls of the node, and results back to messages.

use super::{
    bundles,
    calls::{Call, Calls, MAX_MESSAGE_BYTES, Messages, Reply},
    inventory,
    replies::{head, respond, send},
    uploads,
};
use crate::{inventory::unknown, spaces};
use futures_util::StreamExt;
use kiln_cluster::Memoized;
use kiln_compile::Source;
use kiln_proto::{Digest, Failure, Fault, Recipe, local::SETUP_HEADER, v1::*};
use kiln_store::{Body, Reach};
use std::{convert::identity, sync::Arc};
use tonic::{Request, Response, Status, Streaming};

pub struct KilnService(pub Arc<Calls>, pub CacheUrls);

/// Where the daemon's other protocols are, for `kiln env`.
pub struct CacheUrls {
    pub http: Vec<String>,
    pub redis: Vec<String>,
}

impl KilnService {
    /// Starts a call whose answer depends on the toolchain.
    fn begin_with_tools<T>(&self, request: Request<T>) -> Result<(Call, T), Status> {
        match (&self.0.node.config.setup, request.metadata().get(SETUP_HEADER)) {
            (Some(ours), Some(theirs)) if theirs != ours => Err(Fault::Outdated
                .to_status("the daemon was started by another version of kiln, or with other tools")),
            _ => Ok(self.0.begin(request)),
        }
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        self.0.node.compiler.workers.limits.check_input(size)
    }

    /// `piece_of` takes the piece of an upload out of each message.
    async fn receive<T>(
        &self,
        call: &Call,
        mut upload: Streaming<T>,
        mut piece_of: impl FnMut(T) -> UploadRequest,
    ) -> Result<(Recipe, Source, Body), Failure> {
        let _place = self.0.node.queue.enter(&call.who().tenant)?;
        let mut first = self.0.stalls.next_piece(&mut upload).await?.map(&mut piece_of).unwrap_or_default();
        let ((recipe, source), promised) =
            (read_build(first.build.take())?, first.input_digest.parse::<Digest>()?);
        let input = uploads::join(&self.0, call.who(), first, &mut upload, piece_of).await?;
        if input.digest != promised {
            return Err(Failure::new(Fault::Request, "the upload does not have the digest that it named"));
        }
        Ok((recipe, source, input))
    }
}

fn read_build(build: Option<Build>) -> Result<(Recipe, Source), Failure> {
    let build = build.unwrap_or_default();
    Ok((Recipe::new(&build)?, Source::of(&build)))
}

#[tonic::async_trait]
impl kiln_server::Kiln for KilnService {
    type CompileStream = Messages<ArtifactResponse>;
    type LookupStream = Messages<ArtifactResponse>;
    type UploadStream = Messages<ArtifactResponse>;
    type FetchStream = Messages<ArtifactResponse>;
    type InspectStream = Messages<InspectResponse>;
    type ListStream = Messages<ListResponse>;
    type ListMatchingStream = Messages<ListResponse>;
    type ExportStream = Messages<ExportResponse>;

    async fn compile(&self, request: Request<CompileRequest>) -> Reply<Self::CompileStream> {
        let ((call, CompileRequest { build, input }), node) = (self.begin_with_tools(request)?, &self.0.node);
        let mut timer = node.metrics.timer();
        let result = async {
            let (recipe, source) = read_build(build)?;
            timer.is_for(&recipe.target);
            self.check_size(input.len() as u64)?;
            node.compiler.compile(call.who(), &recipe, &source, &Body::from_bytes(input)).await
        };
        let result = result.await;
        respond(timer.stop(result), call)
    }

    async fn lookup(&self, request: Request<LookupRequest>) -> Reply<Self::LookupStream> {
        let ((call, LookupRequest { build, input_digest, input_size }), node) =
            (self.begin_with_tools(request)?, &self.0.node);
        let mut timer = node.metrics.timer();
        let result = async {
            let (recipe, source) = read_build(build)?;
            timer.is_for(&recipe.target);
            self.check_size(input_size)?;
            let found = node.compiler.lookup(call.who(), &recipe, &source, input_digest.parse()?).await?;
            Ok(found.map(|value| Memoized { value, outcome: Outcome::Hit }))
        };
        match result.await.transpose() {
            Some(result) => respond(timer.stop(result), call),
            None => Err(Fault::NotFound.to_status("this module has not been compiled this way")),
        }
    }

    async fn upload(&self, request: Request<Streaming<UploadRequest>>) -> Reply<Self::UploadStream> {
        let ((call, upload), node) = (self.begin_with_tools(request)?, &self.0.node);
        let mut timer = node.metrics.timer();
        let result = async {
            let (recipe, source, input) = self.receive(&call, upload, identity).await?;
            timer.is_for(&recipe.target);
            node.compiler.compile(call.who(), &recipe, &source, &input).await
        };
        match result.await {
            // A chunk has gone. As after a `Lookup` that misses, the request that counts is yet to come.
            Err(failure @ Failure { fault: Fault::NotFound, .. }) => Err(failure.into()),
            result => respond(timer.stop(result), call),
        }
    }

    async fn find_chunks(&self, request: Request<FindChunksRequest>) -> Reply<FindChunksResponse> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(uploads::find_chunks(&self.0, call.who(), request).await?))
    }

    async fn get_progress(&self, request: Request<LookupRequest>) -> Reply<GetProgressResponse> {
        let (call, LookupRequest { build, input_digest, .. }) = self.0.begin(request);
        let recipe = Recipe::new(&build.unwrap_or_default()).map_err(Failure::from)?;
        let input = input_digest.parse::<Digest>().map_err(Failure::from)?;
        Ok(Response::new(self.0.node.compiler.progress(call.who(), &recipe, input).await?))
    }

    async fn fetch(&self, request: Request<FetchRequest>) -> Reply<Self::FetchStream> {
        let ((call, FetchRequest { key }), store) = (self.0.begin(request), self.0.node.store());
        let id = inventory::find_readable(store, &call, &key).await?;
        let entry =
            store.get(&id, Reach::Shared).await.filter(|entry| spaces::is_sound(&id, entry) == Some(true));
        let found = entry
            .as_ref()
            .and_then(|entry| spaces::manifest(id.space, &entry.record).zip(entry.blobs.first()));
        let (manifest, body) = found.ok_or_else(|| unknown(&key))?;
        Ok(Response::new(send(head(manifest, Outcome::Hit), body, call)))
    }

    async fn get_manifest(&self, request: Request<GetManifestRequest>) -> Reply<GetManifestResponse> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(inventory::manifest(self.0.node.store(), &call, request).await?))
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<Self::ListStream> {
        self.list_matching(request.map(|ListRequest {}| Default::default())).await
    }

    async fn list_matching(&self, request: Request<ListMatchingRequest>) -> Reply<Self::ListMatchingStream> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(inventory::list(&self.0.node, call, request).await?))
    }

    async fn evict(&self, request: Request<EvictRequest>) -> Reply<EvictResponse> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(inventory::evict(&self.0.node, &call, request).await?))
    }

    async fn evict_matching(&self, request: Request<EvictMatchingRequest>) -> Reply<EvictMatchingResponse> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(inventory::evict_matching(&self.0.node, call, request).await?))
    }

    async fn pin(&self, request: Request<PinRequest>) -> Reply<PinResponse> {
        let (call, request) = self.0.begin(request);
        Ok(Response::new(inventory::pin(&self.0.node, &call, request).await?))
    }

    async fn explain(&self, request: Request<Streaming<UploadRequest>>) -> Reply<ExplainResponse> {
        let (call, upload) = self.begin_with_tools(request)?;
        let (recipe, source, input) = self.receive(&call, upload, identity).await?;
        Ok(Response::new(
            kiln_compile::explain(&self.0.node.compiler, call.who(), &recipe, source, input).await?,
        ))
    }

    async fn check(&self, request: Request<Streaming<UploadRequest>>) -> Reply<CheckResponse> {
        let (call, upload) = self.begin_with_tools(request)?;
        let (recipe, _, input) = self.receive(&call, upload, identity).await?;
        Ok(Response::new(kiln_compile::check(&self.0.node.compiler, call.who(), &recipe, input).await?))
    }

    async fn inspect(&self, request: Request<Streaming<InspectRequest>>) -> Reply<Self::InspectStream> {
        let ((call, upload), mut wanted) = (self.begin_with_tools(request)?, None);
        let piece_of = |InspectRequest { upload, options }| {
            wanted.get_or_insert(options.unwrap_or_default());
            upload.unwrap_or_default()
        };
        let (recipe, _, input) = self.receive(&call, upload, piece_of).await?;
        let (compiler, options) = (&self.0.node.compiler, wanted.unwrap_or_default());
        let report = kiln_compile::inspect(compiler, call.who(), &recipe, options, input).await?;
        let replying = call.into_reply();
        let messages = kiln_compile::responses(&report).map(move |message| {
            let _until_the_last_message = &replying;
            message.map_err(|error| Fault::Unavailable.to_status(format!("cannot read the report: {error}")))
        });
        Ok(Response::new(messages.boxed()))
    }

    async fn verify(&self, request: Request<VerifyRequest>) -> Reply<VerifyResponse> {
        let (call, _) = self.0.begin(request);
        Ok(Response::new(inventory::verify(self.0.node.store(), &call).await?))
    }

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let (call, ExportRequest { keys }) = self.0.begin(request);
        Ok(Response::new(bundles::export(self.0.node.store().clone(), keys, call).await?))
    }

    async fn import(&self, request: Request<Streaming<ImportRequest>>) -> Reply<ImportResponse> {
        let (call, upload) = self.begin_with_tools(request)?;
        let imported = bundles::import(&self.0, &call.caller, upload).await?;
        call.caller.audit("imported a bundle", &serde_json::json!(imported).to_string());
        Ok(Response::new(imported))
    }

    async fn get_stats(&self, request: Request<GetStatsRequest>) -> Reply<GetStatsResponse> {
        let ((call, _), node) = (self.0.begin(request), &self.0.node);
        // A failure shows in the stats.
        let _ = node.store().local.load().await;
        let expiring = node.access.expiring(&call.caller);
        Ok(Response::new(GetStatsResponse { expiring, ..node.stats(&call.caller.view()).await }))
    }

    async fn get_fleet(&self, request: Request<GetFleetRequest>) -> Reply<GetFleetResponse> {
        let (call, _) = self.0.begin(request);
        // Not `unavailable`: a client would fall back, and show its own daemon as the fleet.
        let nodes =
            self.0.node.nodes(&call.caller.view()).await.map_err(|away| Fault::Service.to_status(away.0))?;
        Ok(Response::new(GetFleetResponse { nodes }))
    }

    async fn get_targets(&self, request: Request<GetTargetsRequest>) -> Reply<GetTargetsResponse> {
        let (_call, GetTargetsRequest { architectures }) = self.begin_with_tools(request)?;
        Ok(Response::new(self.0.node.compiler.targets(architectures).await?))
    }

    async fn get_server(&self, request: Request<GetServerRequest>) -> Reply<GetServerResponse> {
        let (_call, node) = (self.0.begin(request), &self.0.node);
        let config = &node.config;
        Ok(Response::new(GetServerResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            dir: node.folder.dir.to_string_lossy().into(),
            setup: config.setup.clone().unwrap_or_default(),
            max_message_bytes: MAX_MESSAGE_BYTES as u64,
            max_input_bytes: config.max_input,
            max_artifact_bytes: config.max_artifact,
            max_workers: config.workers(),
            max_queue: config.max_queue,
            job_timeout_seconds: config.job_timeout.as_secs_f64(),
            job_memory_bytes: config.job_memory,
            unconfined: node.compiler.workers.unconfined.unwrap_or_default().into(),
            cache_http: self.1.http.clone(),
            cache_redis: self.1.redis.clone(),
        }))
    }

    async fn stop(&self, request: Request<StopRequest>) -> Reply<StopResponse> {
        let _call = self.0.begin(request);
        self.0.node.stop();
        Ok(Response::new(StopResponse {}))
    }
}
