//! Bazel's remote API, as `remote_execution.proto` and `bytestream.proto` describe it.

use crate::{daemon, guarded, key_of};
use bazel_remote_apis::{
    build::bazel::remote::execution::v2::{capabilities_client::CapabilitiesClient, *},
    google::bytestream::*,
};
use futures_util::{TryStreamExt, stream};
use kiln_tests::{
    modules::noise,
    protocols::{Remote, result_with, sha256},
};
use prost::Message;
use tonic::{Code, Status};

fn name(kind: &str, content: &[u8]) -> String {
    format!("{kind}/{}/{}", sha256(content).hash, content.len())
}

/// In messages of Buck2's size.
async fn write(remote: &mut Remote, resource: &str, bytes: &[u8]) -> Result<i64, Status> {
    let (resource_name, size) = (format!("uploads/1-2/{resource}"), 4_000_000);
    let messages = Vec::from_iter(bytes.chunks(size).enumerate().map(|(number, data)| WriteRequest {
        resource_name: resource_name.clone(),
        write_offset: (number * size) as i64,
        finish_write: (number + 1) * size >= bytes.len(),
        data: data.into(),
    }));
    Ok(remote.streams.write(stream::iter(messages)).await?.into_inner().committed_size)
}

async fn read(
    remote: &mut Remote,
    resource_name: String,
    read_offset: i64,
    read_limit: i64,
) -> Result<Vec<u8>, Status> {
    let messages =
        remote.streams.read(ReadRequest { resource_name, read_offset, read_limit }).await?.into_inner();
    messages.map_ok(|message| message.data).try_concat().await
}

/// Buck2 has no package. These are the calls of its `re_grpc` client for one action, in its order.
#[tokio::test]
async fn buck2s_calls_miss_upload_and_then_hit_after_a_kill() {
    let (mut daemon, [writer, reader]) = guarded(["write:bazel", "read"], &[]);
    let (mut buck, small, large) =
        (Remote::new(&daemon, &writer).await, noise(1, 3_999_000), noise(2, 9 << 20));
    let served = CapabilitiesClient::new(buck.transport.clone())
        .get_capabilities(GetCapabilitiesRequest::default())
        .await;
    let served = served.unwrap().into_inner().cache_capabilities.unwrap();
    assert!(served.max_batch_total_size_bytes == 4_000_000 && served.digest_functions.contains(&1));
    // It finds out whether it may write by trying.
    assert!(buck.update("probe", ActionResult::default()).await.unwrap().execution_metadata.is_some());
    assert_eq!(buck.get("action").await.unwrap_err().code(), Code::NotFound);
    assert!(!buck.has(&small).await && !buck.has(&large).await && buck.has(b"").await);
    buck.upload(&small).await;
    assert_eq!(write(&mut buck, &name("blobs", &large), &large).await.unwrap(), large.len() as i64);
    buck.update("action", ActionResult { stderr_digest: Some(sha256(&small)), ..result_with(&large) })
        .await
        .unwrap();

    daemon.signal(rustix::process::Signal::KILL);
    daemon.restart();
    let mut buck = Remote::new(&daemon, &reader).await;
    assert_eq!(
        buck.update("probe", ActionResult::default()).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    assert_eq!(
        write(&mut buck, &name("blobs", b"x"), b"x").await.unwrap_err().code(),
        Code::PermissionDenied
    );
    let result = buck.get("action").await.unwrap();
    assert!(result.execution_metadata.is_some() && result.output_files == result_with(&large).output_files);
    let request = BatchReadBlobsRequest { digests: vec![sha256(&small), sha256(b"x")], ..Default::default() };
    let [found, missing] = &buck.blobs.batch_read_blobs(request).await.unwrap().into_inner().responses[..]
    else {
        panic!()
    };
    assert!(found.data == small && missing.status.as_ref().unwrap().code == Code::NotFound as i32);
    assert!(read(&mut buck, name("blobs", &large), 0, 0).await.unwrap() == large);
}

#[tokio::test]
async fn a_stream_may_be_compressed_start_anywhere_and_end_early_for_a_known_blob() {
    let (daemon, blob) = (daemon(&[]), [noise(1, 5 << 20), vec![0; 4 << 20]].concat());
    let (mut remote, compressed) = (Remote::new(&daemon, "").await, zstd::encode_all(&blob[..], 3).unwrap());
    let (plain, zstd) = (name("blobs", &blob), name("compressed-blobs/zstd", &blob));
    assert_eq!(write(&mut remote, &zstd, &compressed).await.unwrap(), compressed.len() as i64);
    assert_eq!(write(&mut remote, &zstd, &compressed).await.unwrap(), -1);
    assert_eq!(write(&mut remote, &plain, &blob).await.unwrap(), blob.len() as i64);
    for start in [0, 1, 1 << 20, blob.len()] {
        let bytes = read(&mut remote, zstd.clone(), start as i64, 0).await.unwrap();
        assert!(zstd::decode_all(&bytes[..]).unwrap() == blob[start..], "{start}");
    }
    assert!(read(&mut remote, plain.clone(), 700_000, 700_000).await.unwrap() == blob[700_000..1_400_000]);
    assert_eq!(read(&mut remote, plain, 10 << 20, 0).await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn an_upload_that_is_not_what_its_digest_says_is_refused() {
    let daemon = daemon(&[]);
    let (mut remote, bomb) =
        (Remote::new(&daemon, "").await, zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap());
    let claimed = vec![0; 100_000];
    let (plain, zstd) = (name("blobs", &claimed), name("compressed-blobs/zstd", &claimed));
    for (resource, bytes) in
        [(&plain, &vec![1; 100_000]), (&plain, &vec![0; 9]), (&zstd, &bomb), (&zstd, &claimed)]
    {
        assert_eq!(write(&mut remote, resource, bytes).await.unwrap_err().code(), Code::InvalidArgument);
    }
    let codes = remote.upload_as(&[(sha256(b"a"), b"b"), (sha256(b"c"), b"c")]).await.unwrap();
    assert_eq!((codes, daemon.stat("entries")), (vec![Code::InvalidArgument as i32, 0], 1));
}

#[tokio::test]
async fn a_result_is_a_miss_over_both_protocols_once_any_blob_that_it_needs_is_gone() {
    let daemon = daemon(&[]);
    let mut remote = Remote::new(&daemon, "").await;
    let folder = |content: &[u8]| Directory {
        files: vec![FileNode { name: "f".into(), digest: Some(sha256(content)), ..Default::default() }],
        ..Default::default()
    };
    let tree =
        Tree { root: Some(Directory::default()), children: vec![folder(b"in a tree")] }.encode_to_vec();
    let below = folder(b"in a folder").encode_to_vec();
    let directories = vec![DirectoryNode { name: "d".into(), digest: Some(sha256(&below)) }];
    let root = Directory { directories, ..Default::default() }.encode_to_vec();
    let output_directories = vec![
        OutputDirectory { tree_digest: Some(sha256(&tree)), ..Default::default() },
        OutputDirectory { root_directory_digest: Some(sha256(&root)), ..Default::default() },
    ];
    let result =
        ActionResult { output_directories, stdout_digest: Some(sha256(b"said")), ..result_with(b"file") };
    remote.update("action", result).await.unwrap();
    let (blobs, path) =
        ([&b"file"[..], b"said", &tree, b"in a tree", &root, &below, b"in a folder"], sha256(b"action").hash);
    for blob in blobs {
        remote.upload(blob).await;
    }
    for blob in blobs {
        daemon.kiln(["evict", &key_of(&daemon, &sha256(blob).hash)]).ok();
        assert_eq!(remote.get("action").await.unwrap_err().code(), Code::NotFound);
        remote.upload(blob).await;
        assert!(remote.get("action").await.is_ok());
    }
    assert_eq!(daemon.http("", &format!("GET /bazel/ac/{path}"), b"").0, 200);
    assert_eq!(daemon.http("", &format!("DELETE /bazel/cas/{}", sha256(b"said").hash), b"").0, 204);
    assert_eq!(daemon.http("", &format!("GET /bazel/ac/{path}"), b"").0, 404);

    let request = GetTreeRequest { root_digest: Some(sha256(&root)), page_size: 1, ..Default::default() };
    let pages: Vec<_> =
        remote.blobs.get_tree(request).await.unwrap().into_inner().try_collect().await.unwrap();
    assert_eq!((pages.len(), &pages[1].directories), (2, &vec![folder(b"in a folder")]));
}

#[tokio::test]
async fn finding_a_blob_or_its_result_renews_it() {
    let daemon = daemon(&["--max-size", "2MiB"]);
    let (mut remote, [asked, output, idle]) =
        (Remote::new(&daemon, "").await, [1, 2, 3].map(|seed| noise(seed, 200_000)));
    for blob in [&asked, &output, &idle] {
        remote.upload(blob).await;
    }
    remote.update("action", result_with(&output)).await.unwrap();
    for seed in 10..30 {
        remote.upload(&noise(seed, 200_000)).await;
        assert!(remote.has(&asked).await && remote.get("action").await.is_ok());
    }
    assert!(!remote.has(&idle).await);
}
