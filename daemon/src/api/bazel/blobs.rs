//! The service `ContentAddressableStorage`.

use super::{MAX_BATCH_BYTES, RemoteCache};
use crate::{
    api::grpc::{Messages, Reply},
    caches::{Cache, Hash, Writer, directories},
};
use bazel_remote_apis::{build::bazel::remote::execution::v2::*, google::rpc};
use futures_util::{StreamExt, stream};
use kiln_proto::{CHUNK_BYTES, Failure, Fault};
use kiln_store::Body;
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

/// Of one call's blobs.
const AT_ONCE: usize = 16;

pub(super) fn missing() -> Failure {
    Failure::new(Fault::NotFound, "the cache has no blob with this digest")
}

fn status_of<T>(result: &Result<T, Failure>) -> Option<rpc::Status> {
    let failed = result.as_ref().err().cloned().map(Status::from);
    let status = |failed: Status| rpc::Status {
        code: failed.code().into(),
        message: failed.message().into(),
        details: Vec::new(),
    };
    Some(failed.map(status).unwrap_or_default())
}

fn check_batch<'a>(digests: impl Iterator<Item = &'a Digest>) -> Result<(), Status> {
    if digests.fold(0, |sum: u64, digest| sum.saturating_add(digest.size_bytes.max(0) as u64))
        > MAX_BATCH_BYTES
    {
        return Err(
            Fault::Request.to_status(format!("a batch has at most {MAX_BATCH_BYTES} bytes; use ByteStream"))
        );
    }
    Ok(())
}

async fn update(
    cache: &Cache,
    writer: Writer<'_>,
    blob: batch_update_blobs_request::Request,
) -> Result<(), Failure> {
    let (hash, body) = (Hash::of(blob.digest.as_ref())?, Body::from_bytes(blob.data.into()));
    let body = match blob.compressor.try_into() {
        Ok(compressor::Value::Identity) => body,
        Ok(compressor::Value::Zstd) => cache.caches.decompress(body, hash.size.unwrap_or(0)).await?,
        _ => return Err(Failure::new(Fault::Request, "the only compressor is zstd")),
    };
    writer.put_blob(&hash, body).await
}

async fn read(cache: &Cache, digest: &Digest) -> Result<Vec<u8>, Failure> {
    Ok(cache.get_blob(&Hash::of(Some(digest))?).await.ok_or_else(missing)?.bytes().await?.into())
}

fn no_chunks<T>() -> Reply<T> {
    Err(Status::unimplemented("this server does not split or splice blobs"))
}

#[tonic::async_trait]
impl content_addressable_storage_server::ContentAddressableStorage for RemoteCache {
    type GetTreeStream = Messages<GetTreeResponse>;
    type GetChunkMappingStream = Messages<GetChunkMappingResponse>;

    async fn find_missing_blobs(
        &self,
        request: Request<FindMissingBlobsRequest>,
    ) -> Reply<FindMissingBlobsResponse> {
        let (call, FindMissingBlobsRequest { instance_name, blob_digests, .. }) = self.0.begin(request);
        let cache = &self.open(&call, &instance_name)?;
        let hashes: Vec<_> =
            blob_digests.iter().map(|digest| Hash::of(Some(digest))).collect::<Result<_, _>>()?;
        let found: Vec<_> = stream::iter(hashes)
            .map(|hash| async move { cache.has_blob(&hash).await })
            .buffered(AT_ONCE)
            .collect()
            .await;
        let missing = blob_digests.into_iter().zip(found).filter(|(_, is_found)| !is_found);
        Ok(Response::new(FindMissingBlobsResponse {
            missing_blob_digests: missing.map(|(digest, _)| digest).collect(),
        }))
    }

    async fn batch_update_blobs(
        &self,
        request: Request<BatchUpdateBlobsRequest>,
    ) -> Reply<BatchUpdateBlobsResponse> {
        let (call, BatchUpdateBlobsRequest { instance_name, requests, .. }) = self.0.begin(request);
        let cache = &self.open(&call, &instance_name)?;
        let writer = cache.writer("BatchUpdateBlobs")?;
        check_batch(requests.iter().flat_map(|blob| &blob.digest))?;
        let answer = |blob: batch_update_blobs_request::Request| async move {
            let digest = blob.digest.clone();
            batch_update_blobs_response::Response {
                digest,
                status: status_of(&update(cache, writer, blob).await),
            }
        };
        let responses = stream::iter(requests).map(answer).buffered(AT_ONCE).collect().await;
        Ok(Response::new(BatchUpdateBlobsResponse { responses }))
    }

    async fn batch_read_blobs(
        &self,
        request: Request<BatchReadBlobsRequest>,
    ) -> Reply<BatchReadBlobsResponse> {
        let (call, BatchReadBlobsRequest { instance_name, digests, .. }) = self.0.begin(request);
        let cache = &self.open(&call, &instance_name)?;
        check_batch(digests.iter())?;
        let answer = |digest: Digest| async move {
            let data = read(cache, &digest).await;
            let (digest, status) = (Some(digest), status_of(&data));
            batch_read_blobs_response::Response {
                digest,
                status,
                data: data.unwrap_or_default(),
                ..Default::default()
            }
        };
        let responses = stream::iter(digests).map(answer).buffered(AT_ONCE).collect().await;
        Ok(Response::new(BatchReadBlobsResponse { responses }))
    }

    /// A page's token is the number of directories before it. Those that are missing are left out, as the API says.
    async fn get_tree(&self, request: Request<GetTreeRequest>) -> Reply<Self::GetTreeStream> {
        let (call, GetTreeRequest { instance_name, root_digest, page_size, page_token, .. }) =
            self.0.begin(request);
        let cache = &self.open(&call, &instance_name)?;
        let start = if page_token.is_empty() { Ok(0) } else { page_token.parse::<usize>() };
        let start = start.map_err(|_| Fault::Request.to_status("this server gave no such page token"))?;
        let all =
            directories(Hash::of(root_digest.as_ref())?, |hash| async move { cache.get_blob(&hash).await })
                .await;
        all[0].1.as_ref().ok_or_else(missing)?;
        let (mut pages, mut bytes) = (vec![GetTreeResponse::default()], 0);
        for (number, directory) in
            all.into_iter().filter_map(|(_, directory)| directory).enumerate().skip(start)
        {
            let page = pages.last_mut().expect("there is a first");
            if bytes >= CHUNK_BYTES || page_size > 0 && page.directories.len() >= page_size as usize {
                (page.next_page_token, bytes) = (number.to_string(), 0);
                pages.push(GetTreeResponse::default());
            }
            bytes += directory.encoded_len();
            pages.last_mut().expect("there is a first").directories.push(directory);
        }
        Ok(Response::new(stream::iter(pages).map(Ok).boxed()))
    }

    async fn split_blob(&self, _: Request<SplitBlobRequest>) -> Reply<SplitBlobResponse> {
        no_chunks()
    }

    async fn splice_blob(&self, _: Request<SpliceBlobRequest>) -> Reply<SpliceBlobResponse> {
        no_chunks()
    }

    async fn get_chunk_mapping(
        &self,
        _: Request<GetChunkMappingRequest>,
    ) -> Reply<Self::GetChunkMappingStream> {
        no_chunks()
    }

    async fn register_chunk_mapping(
        &self,
        _: Request<Streaming<RegisterChunkMappingRequest>>,
    ) -> Reply<RegisterChunkMappingResponse> {
        no_chunks()
    }
}
