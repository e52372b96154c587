//! The services `Capabilities` and `ActionCache`.

use super::{MAX_BATCH_BYTES, RemoteCache, names::Instance};
use crate::{
    api::grpc::Reply,
    caches::{Asker, Hash, Terms, Tool, is_well_formed},
};
use bazel_remote_apis::build::bazel::{remote::execution::v2::*, semver::SemVer};
use kiln_proto::{Failure, Fault};
use kiln_store::Body;
use prost::Message;
use tonic::{Request, Response};

const METADATA_HEADER: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

/// Of an invocation's id, which is a UUID as a rule.
const MAX_ID_BYTES: usize = 64;

#[tonic::async_trait]
impl capabilities_server::Capabilities for RemoteCache {
    async fn get_capabilities(&self, request: Request<GetCapabilitiesRequest>) -> Reply<ServerCapabilities> {
        use digest_function::Value::{Blake3, Sha1, Sha256};
        let (call, GetCapabilitiesRequest { instance_name }) = self.0.begin(request);
        let (cache, zstd) = (self.open(&call, &instance_name)?, vec![compressor::Value::Zstd.into()]);
        let version = |minor| Some(SemVer { major: 2, minor, ..Default::default() });
        let capabilities = CacheCapabilities {
            digest_functions: [Sha256, Blake3, Sha1].map(Into::into).into(),
            action_cache_update_capabilities: Some(ActionCacheUpdateCapabilities {
                update_enabled: cache.may_write(),
            }),
            max_batch_total_size_bytes: MAX_BATCH_BYTES as i64,
            max_cas_blob_size_bytes: cache.caches.max_bytes as i64,
            symlink_absolute_path_strategy: symlink_absolute_path_strategy::Value::Allowed.into(),
            supported_batch_update_compressors: zstd.clone(),
            supported_compressors: zstd,
            ..Default::default()
        };
        Ok(Response::new(ServerCapabilities {
            cache_capabilities: Some(capabilities),
            low_api_version: version(0),
            high_api_version: version(3),
            ..Default::default()
        }))
    }
}

fn asker_of<T>(request: &Request<T>) -> Asker {
    let metadata = request.metadata().get_bin(METADATA_HEADER).and_then(|header| header.to_bytes().ok());
    let metadata = metadata.and_then(|bytes| RequestMetadata::decode(bytes).ok()).unwrap_or_default();
    let mut process = metadata.tool_invocation_id;
    process.truncate(process.floor_char_boundary(MAX_ID_BYTES));
    let connection = request.extensions().get().cloned().expect("the server names each call's connection");
    Asker { tool: Tool::Action, connection, process, timeout: None }
}

/// Buck2 fails on a result that has none.
fn with_metadata(mut result: ActionResult) -> Reply<ActionResult> {
    result.execution_metadata.get_or_insert_default();
    Ok(Response::new(result))
}

#[tonic::async_trait]
impl action_cache_server::ActionCache for RemoteCache {
    async fn get_action_result(&self, request: Request<GetActionResultRequest>) -> Reply<ActionResult> {
        let asker = asker_of(&request);
        let (call, GetActionResultRequest { instance_name, action_digest, .. }) = self.0.begin(request);
        let key = Instance::parse(&instance_name).key_of(&Hash::of(action_digest.as_ref())?);
        let found = self.open(&call, &instance_name)?.get(key.as_bytes(), &asker).await?;
        let unknown = || Fault::NotFound.to_status("the cache has no result of this action");
        let bytes = found.filter(|item| item.record.is_action).ok_or_else(unknown)?.body.bytes().await;
        with_metadata(bytes.ok().and_then(|bytes| ActionResult::decode(bytes).ok()).ok_or_else(unknown)?)
    }

    async fn update_action_result(&self, request: Request<UpdateActionResultRequest>) -> Reply<ActionResult> {
        let (call, UpdateActionResultRequest { instance_name, action_digest, action_result, .. }) =
            self.0.begin(request);
        let cache = self.open(&call, &instance_name)?;
        let writer = cache.writer("UpdateActionResult")?;
        let key = Instance::parse(&instance_name).key_of(&Hash::of(action_digest.as_ref())?);
        let malformed =
            || Failure::new(Fault::Request, "the result is missing, or one of its digests is malformed");
        let result = action_result.filter(is_well_formed).ok_or_else(malformed)?;
        let body = Body::from_bytes(result.encode_to_vec().into());
        writer.put(key.as_bytes(), body, Terms { may_be_action: true, life: None }).await?;
        with_metadata(result)
    }
}
