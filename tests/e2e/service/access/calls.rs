//! Every gRPC method against every kind of token.

use super::{WRONG, bearing, channel, guarded};
use futures_util::stream;
use kiln_proto::{DESCRIPTORS, v1::*};
use prost::Message;
use prost_types::FileDescriptorSet;
use std::collections::BTreeSet;
use tonic::{Code, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

/// The weakest permission that each method takes, written apart from the daemon's own table.
const WEAKEST: [(&str, &str); 5] = [
    ("nothing", "Health/Check Health/Watch"),
    (
        "read",
        "Kiln/Lookup Kiln/GetProgress Kiln/Fetch Kiln/GetManifest Kiln/List Kiln/ListMatching Kiln/Export Kiln/GetStats Kiln/GetFleet \
         Kiln/GetTargets Kiln/GetServer Namespaces/Get ServerReflection/ServerReflectionInfo",
    ),
    ("compile", "Kiln/Compile Kiln/Upload Kiln/FindChunks Kiln/Explain Kiln/Check Kiln/Inspect"),
    ("write:ours", "Namespaces/Claim Namespaces/Put"),
    ("admin", "Kiln/Evict Kiln/EvictMatching Kiln/Pin Kiln/Import Kiln/Verify Kiln/Stop Namespaces/Remove"),
];

const HELD: [&str; 7] =
    ["none", "read", "compile", "write:ours", "write:our,write:ours2", "write:*", "admin"];

fn suffices(held: &str, weakest: &str) -> bool {
    match weakest {
        "nothing" => true,
        "read" => held != "none",
        "write:ours" => ["write:ours", "write:*", "admin"].contains(&held),
        _ => held == weakest || held == "admin",
    }
}

/// Every method that the daemon serves, with `Stop` last.
fn methods() -> Vec<String> {
    let sets = [
        DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut paths = BTreeSet::new();
    for file in sets.into_iter().flat_map(|set| FileDescriptorSet::decode(set).unwrap().file) {
        for service in &file.service {
            let names = service.method.iter().map(|method| method.name());
            paths.extend(names.map(|name| format!("/{}.{}/{name}", file.package(), service.name())));
        }
    }
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_key(|path| path.ends_with("/Stop"));
    paths
}

/// How the daemon answers a call's first message. On the wire, every kind of call is a pair of streams.
async fn send<M: Message + 'static>(channel: &Channel, path: &str, token: &str, message: M) -> Code {
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await.unwrap();
    let request = bearing(token, stream::iter([message]));
    match grpc.streaming(request, path.parse().unwrap(), ProstCodec::<M, ()>::default()).await {
        Ok(replies) => replies.into_inner().message().await.map_or_else(|status| status.code(), |_| Code::Ok),
        Err(status) => status.code(),
    }
}

async fn call(channel: &Channel, path: &str, token: &str) -> Code {
    let name = Some(GroupName::new("ours", "key"));
    match path {
        "/kiln.v1.Namespaces/Claim" => {
            send(channel, path, token, ClaimRequest { name, ..Default::default() }).await
        }
        "/kiln.v1.Namespaces/Put" => {
            let group = Some(Group { name, ..Default::default() });
            // Longer than a frame, so the namespace is in a message that comes in pieces.
            let data = vec![0; 3 << 20].into();
            send(channel, path, token, PutGroupRequest { group, data, ..Default::default() }).await
        }
        _ => send(channel, path, token, ()).await,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_refuses_a_missing_a_wrong_and_a_too_weak_token() {
    let (mut daemon, tokens) = guarded(HELD, &["--log-level", "debug", "--workers", "0"]);
    let (channel, methods) = (channel(&daemon).await, methods());
    let listed = || {
        WEAKEST.iter().flat_map(|(may, names)| names.split(' ').map(move |name| (*may, format!(".{name}"))))
    };
    assert!(listed().all(|(_, name)| methods.iter().any(|path| path.ends_with(&name))));
    for path in &methods {
        let found = listed().find(|(_, name)| path.ends_with(name));
        let (weakest, _) = found.unwrap_or_else(|| panic!("say in WEAKEST what {path} takes"));
        let (cut, longer) = (&tokens[6][..tokens[6].len() - 1], format!("{}A", tokens[6]));
        for token in ["", WRONG, cut, &longer] {
            let expected = if weakest == "nothing" { Code::Ok } else { Code::Unauthenticated };
            assert_eq!(call(&channel, path, token).await, expected, "{path} with {token:?}");
        }
        for (held, token) in HELD.iter().zip(&tokens) {
            let code = call(&channel, path, token).await;
            if suffices(held, weakest) {
                let refusals = [Code::Unauthenticated, Code::PermissionDenied, Code::Unimplemented];
                assert!(!refusals.contains(&code), "{path} with {held}: {code:?}");
            } else {
                assert_eq!(code, Code::PermissionDenied, "{path} with {held}");
            }
        }
    }
    drop(channel);
    assert!(tokio::task::block_in_place(|| daemon.wait()).success(), "the admin's Stop should have ended it");

    let log = daemon.log();
    assert!(log.contains("the token `t2` lacks the permission `admin`") && log.contains("an admin called"));
    assert!(tokens.iter().map(String::as_str).chain([WRONG]).all(|token| !log.contains(&token[5..25])));
}

#[tokio::test]
async fn a_method_that_is_not_listed_is_refused_even_to_an_admin() {
    let (daemon, [admin]) = guarded(["admin"], &[]);
    let channel = channel(&daemon).await;
    for path in
        ["/kiln.v1.Kiln/Later", "/kiln.v1.Kiln/Stop/", "/kiln.v1.Kiln//Stop", "/kiln.v1.Kiln/%53top", "/"]
    {
        assert_eq!(send(&channel, path, &admin, ()).await, Code::Unimplemented, "{path}");
    }
    assert_eq!(call(&channel, "/kiln.v1.Kiln/GetStats", &admin).await, Code::Ok);
}
