//! The cache half of Bazel's remote API, which Buck2 and `kiln dir` speak too. It shares the listeners and the gate of
//! kiln's own gRPC services.

mod actions;
mod blobs;
mod byte_stream;
mod names;

use super::grpc::{Call, Calls};
use crate::caches::Cache;
use bazel_remote_apis::{
    build::bazel::remote::execution::v2::{
        action_cache_server::ActionCacheServer, capabilities_server::CapabilitiesServer,
        content_addressable_storage_server::ContentAddressableStorageServer,
    },
    google::bytestream::byte_stream_server::ByteStreamServer,
};
use kiln_proto::Failure;
pub use names::DEFAULT_NAMESPACE;
use names::Instance;
use std::sync::Arc;
use tonic::service::Routes;

/// Of the blobs in one batch. It leaves room for their digests in the 4 MiB that clients take by default.
const MAX_BATCH_BYTES: u64 = 4_000_000;

/// Buck2 counts only a batch's blobs, and many small ones take much more than that.
const MAX_BLOB_MESSAGE_BYTES: usize = 8 << 20;

#[derive(Clone)]
struct RemoteCache(Arc<Calls>);

impl RemoteCache {
    fn open(&self, call: &Call, instance_name: &str) -> Result<Cache, Failure> {
        self.0.node.caches.open(call.caller.clone(), Instance::parse(instance_name).namespace)
    }
}

pub fn add_services(routes: Routes, calls: &Arc<Calls>) -> Routes {
    let cache = || RemoteCache(calls.clone());
    routes
        .add_service(CapabilitiesServer::new(cache()))
        .add_service(ActionCacheServer::new(cache()))
        .add_service(
            ContentAddressableStorageServer::new(cache()).max_decoding_message_size(MAX_BLOB_MESSAGE_BYTES),
        )
        .add_service(ByteStreamServer::new(cache()).max_decoding_message_size(MAX_BLOB_MESSAGE_BYTES))
}
