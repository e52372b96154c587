//! The calls that move a snapshot and its files.

use super::{
    scan::Scan,
    tree::{Blob, Snapshot, unusable},
};
use crate::{Error, connection::Link};
use bazel_remote_apis::{
    build::bazel::remote::execution::v2::{
        action_cache_client::ActionCacheClient,
        content_addressable_storage_client::ContentAddressableStorageClient, *,
    },
    google::bytestream::{ReadRequest, WriteRequest, byte_stream_client::ByteStreamClient},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_proto::{CHUNK_BYTES, Fault, Hasher};
use prost::Message;
use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};
use tonic::{Code, Status};

pub const FILES_AT_ONCE: usize = 16;
const DIGESTS_PER_CALL: usize = 2000;

/// The daemon reads no longer one.
const MAX_TREE_BYTES: u64 = 32 << 20;

const BLAKE3: i32 = digest_function::Value::Blake3 as i32;

pub struct Remote<'a> {
    link: Link,
    namespace: &'a str,
}

fn failed(status: Status) -> Error {
    match status.code() {
        Code::Unimplemented => {
            Error::new(Fault::Service, "the daemon is too old to keep folders; upgrade it")
        }
        _ => Error::from_status(status),
    }
}

impl Remote<'_> {
    pub fn new(link: Link, namespace: &str) -> Remote<'_> {
        Remote { link, namespace }
    }

    /// The contents that the daemon lacks, each with a file that has it.
    async fn missing<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<(Blob, &'s str)>, Error> {
        let paths: HashMap<_, _> = snapshot.files().map(|(path, blob, _)| (blob, path)).collect();
        let (mut missing, mut blobs) =
            (Vec::new(), ContentAddressableStorageClient::new(self.link.transport.clone()));
        for some in Vec::from_iter(paths.keys().copied()).chunks(DIGESTS_PER_CALL) {
            let blob_digests = some.iter().copied().map(Into::into).collect();
            let request = FindMissingBlobsRequest {
                instance_name: self.namespace.into(),
                blob_digests,
                digest_function: BLAKE3,
            };
            for digest in
                blobs.find_missing_blobs(request).await.map_err(failed)?.into_inner().missing_blob_digests
            {
                missing.extend(
                    paths.get_key_value(&Blob::named(Some(&digest))?).map(|(blob, path)| (*blob, *path)),
                );
            }
        }
        Ok(missing)
    }

    /// Gives those that the daemon lacked.
    pub async fn send_files(&self, scan: &Scan) -> Result<Vec<Blob>, Error> {
        let missing = self.missing(&scan.snapshot).await?;
        let send = |(blob, path): (Blob, &str)| {
            let path = scan.folder.join(path);
            async move {
                let file = File::open(&path).map_err(|error| Error::file("read", &path, error))?;
                self.upload(blob, file).await.map_err(|error| match error.fault {
                    Fault::TooLarge => {
                        Error::new(error.fault, format!("cannot save {}: {error}", path.display()))
                    }
                    _ => error,
                })
            }
        };
        stream::iter(missing.iter().copied()).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, send).await?;
        // A store that is too small has made room for the last files with the first.
        if !missing.is_empty() && !self.missing(&scan.snapshot).await?.is_empty() {
            return Err(Error::new(
                Fault::TooLarge,
                "the folder does not fit in the daemon's store (--max-size)",
            ));
        }
        Ok(missing.into_iter().map(|(blob, _)| blob).collect())
    }

    /// Content that cannot be read to its end is sent short, which the daemon refuses.
    async fn upload(
        &self,
        Blob { digest, size }: Blob,
        mut content: impl Read + Send + 'static,
    ) -> Result<(), Error> {
        let mut resource_name = format!("{}/uploads/kiln/blobs/blake3/{digest}/{size}", self.namespace);
        let piece = move |offset: u64| {
            let mut data = Vec::new();
            let _ = content.by_ref().take((size - offset).min(CHUNK_BYTES as u64)).read_to_end(&mut data);
            let (resource_name, finish_write) =
                (std::mem::take(&mut resource_name), offset + CHUNK_BYTES as u64 >= size);
            WriteRequest { resource_name, write_offset: offset as i64, finish_write, data }
        };
        let pieces = stream::iter((0..size.max(1)).step_by(CHUNK_BYTES).map(piece));
        ByteStreamClient::new(self.link.transport.clone()).write(pieces).await.map(drop).map_err(failed)
    }

    /// `path` is where `out` leads, for messages.
    pub async fn download(&self, blob: Blob, out: &mut impl Write, path: &Path) -> Result<(), Error> {
        let resource_name = format!("{}/blobs/blake3/{}/{}", self.namespace, blob.digest, blob.size);
        let (mut client, mut hasher) =
            (ByteStreamClient::new(self.link.transport.clone()), Hasher::default());
        let mut pieces = client
            .read(ReadRequest { resource_name, ..Default::default() })
            .await
            .map_err(failed)?
            .into_inner();
        while hasher.length() <= blob.size
            && let Some(piece) = pieces.message().await.map_err(failed)?
        {
            hasher.update(&piece.data);
            out.write_all(&piece.data).map_err(|error| Error::file("write", path, error))?;
        }
        if hasher.digest() == blob.digest {
            Ok(())
        } else {
            Err(Error::new(Fault::Unavailable, "a file arrived damaged"))
        }
    }

    pub async fn put_snapshot(&self, action: Blob, name: &str, snapshot: &Snapshot) -> Result<(), Error> {
        let tree = snapshot.to_tree().encode_to_vec();
        let blob = Blob::of(&tree);
        if blob.size > MAX_TREE_BYTES {
            return Err(Error::new(Fault::TooLarge, "the list of the folder's files is longer than 32 MiB"));
        }
        self.upload(blob, io::Cursor::new(tree)).await?;
        let output =
            OutputDirectory { path: name.into(), tree_digest: Some(blob.into()), ..Default::default() };
        let request = UpdateActionResultRequest {
            instance_name: self.namespace.into(),
            action_digest: Some(action.into()),
            action_result: Some(ActionResult { output_directories: vec![output], ..Default::default() }),
            digest_function: BLAKE3,
            ..Default::default()
        };
        ActionCacheClient::new(self.link.transport.clone())
            .update_action_result(request)
            .await
            .map(drop)
            .map_err(failed)
    }

    async fn result_of(&self, action: Blob) -> Result<Option<ActionResult>, Error> {
        let (instance_name, action_digest) = (self.namespace.into(), Some(action.into()));
        let request = GetActionResultRequest {
            instance_name,
            action_digest,
            digest_function: BLAKE3,
            ..Default::default()
        };
        match ActionCacheClient::new(self.link.transport.clone()).get_action_result(request).await {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            found => Ok(Some(found.map_err(failed)?.into_inner())),
        }
    }

    pub async fn get_snapshot(&self, action: Blob) -> Result<Option<Snapshot>, Error> {
        let Some(result) = self.result_of(action).await? else { return Ok(None) };
        let [output] = &result.output_directories[..] else { return Err(unusable("it is no folder")) };
        let (blob, mut tree) = (Blob::named(output.tree_digest.as_ref())?, Vec::new());
        if blob.size > MAX_TREE_BYTES {
            return Err(unusable("its list of files is too long"));
        }
        self.download(blob, &mut tree, Path::new("memory")).await?;
        Snapshot::from_tree(&Tree::decode(&tree[..]).map_err(|_| unusable("its list of files is damaged"))?)
            .map(Some)
    }
}
