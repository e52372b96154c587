//! Every call of every protocol against every kind of caller.
//!
//! Two daemons are alike, except that in one the tenant `owner` has entries and holds leases. Each call is made on
//! both. A stranger must get the same answer from the two, and so learns nothing; whoever may read the owner's cache
//! must not, or the row would prove nothing.

use super::{bearing, channel, kilnd};
use bazel_remote_apis::{build::bazel::remote::execution::v2 as bazel, google::bytestream as stream};
use futures_util::{StreamExt, stream::iter};
use kiln::{Claim, Client, Config, Credentials, Digest};
use kiln_proto::{DESCRIPTORS, v1::*};
use kiln_tests::{
    Daemon, Sandbox, modules,
    protocols::{FLAGS, Remote, result_with, sha256},
};
use prost::Message;
use std::{collections::BTreeSet, fmt::Debug};
use tonic::{client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

/// The strangers, and then those who may read the owner's entries. Weaker ones come first in each tenant, since a
/// stronger one's write would be there for the next.
const CALLERS: [(&str, &str); 7] = [
    ("anonymous", ""),
    ("plain", "--may compile,write:*"),
    ("reader", "--may read --tenant other"),
    ("admin", "--may admin --tenant other"),
    ("pull", "--may admin --tenant pull --read-also owner"),
    ("owner", "--may admin --tenant owner"),
    ("root", "--may admin"),
];
const STRANGERS: usize = 4;

/// Each call with whether it shows the owner's entries to a token with `--read-also`. Reads come before the writes
/// that would give a caller entries of its own.
const CALLS: &str = "\
    Lookup+ GetProgress Fetch+ GetManifest+ List ListMatching+ Export+ Explain+ FindChunks Get+ GetCapabilities \
    GetActionResult+ BatchReadBlobs+ GetTree+ Read+ redis:GET+ redis:MGET+ redis:EXISTS+ http:GET+ http:HEAD+ \
    http:PROPFIND+ http:OPTIONS http:MKCOL redis:AUTH redis:HELLO redis:SELECT redis:PING redis:ECHO redis:CLIENT \
    redis:INFO Pin Evict EvictMatching Remove redis:DEL redis:UNLINK http:DELETE Verify Check+ Inspect QueryWriteStatus+ \
    FindMissingBlobs+ Write+ BatchUpdateBlobs UpdateActionResult redis:SET redis:SETEX redis:PSETEX http:PUT Claim Put \
    Compile+ Upload+ Import GetTargets GetServer GetStats GetFleet site:/metrics site:/status.json site:/ site:/healthz \
    site:/readyz Stop";

const HELD: &str = "pt2:fx-graph-v1::held:c1";

struct World {
    daemon: Daemon,
    channel: Channel,
}

/// What differs between any two daemons.
fn without_noise(text: &str) -> String {
    let noise = [
        "seconds",
        "pid:",
        "\"id\":",
        "dir:",
        "://",
        "made:",
        "last_used:",
        "compile_seconds",
        "digest:",
        "data:",
        "bytes",
    ];
    let lines = text.split(['\n', ',']).filter(|line| !noise.iter().any(|word| line.contains(word)));
    lines.collect::<Vec<_>>().join("\n")
}

impl World {
    async fn new(tokens: &Sandbox) -> World {
        let file = tokens.path("tokens").display().to_string();
        let flags =
            ["--tokens", &file, "--without-token", "read", "--http", "127.0.0.1:0", "--cache-wait", "15m"];
        let daemon = Daemon::with_flags(&[&FLAGS[..], &flags].concat());
        World { channel: channel(&daemon).await, daemon }
    }

    /// Once as it is, and once with the header that names the owner.
    async fn grpc<Q, A>(&self, path: &str, token: &str, messages: Vec<Q>) -> String
    where
        Q: Message + Clone + 'static,
        A: Message + Default + Debug + 'static,
    {
        let mut seen = String::new();
        for tenant in ["", "owner"] {
            let (mut grpc, mut request) =
                (Grpc::new(self.channel.clone()), bearing(token, iter(messages.clone())));
            request.metadata_mut().insert("kiln-tenant", tenant.parse().unwrap());
            grpc.ready().await.unwrap();
            let replies =
                match grpc.streaming(request, path.parse().unwrap(), ProstCodec::<Q, A>::default()).await {
                    Ok(replies) => replies.into_inner().collect().await,
                    Err(status) => vec![Err(status)],
                };
            for reply in replies {
                seen += &reply.map_or_else(
                    |it| format!("{:?}: {}\n", it.code(), it.message()),
                    |it| format!("{it:#?}\n"),
                );
            }
        }
        seen
    }

    async fn call(&self, name: &str, token: &str, key: &str) -> String {
        let (module, key, prefix) = (module(0), key.to_owned(), key[..8].to_owned());
        let build = Some(Build { target: "cpu".into(), ..Default::default() });
        let (input_digest, group) = (Digest::of(&module).to_string(), Some(GroupName::new("n", "group")));
        let lookup =
            LookupRequest { build: build.clone(), input_digest: input_digest.clone(), input_size: 0 };
        let upload = UploadRequest {
            build: build.clone(),
            input_digest,
            data: module.clone().into(),
            ..Default::default()
        };
        let (blob, action) = (sha256(&folder()), Some(sha256(b"action")));
        let resource = format!("blobs/{}/{}", blob.hash, blob.size_bytes);
        let filters = ["", "owner", "*"].map(|tenant| Filter {
            tenant: tenant.into(),
            since: Some(0.0),
            ..Default::default()
        });
        let filters =
            filters.into_iter().chain([Filter { writer: Some("owner".into()), ..Default::default() }]);
        macro_rules! each {
            ($service:expr, $requests:expr => $reply:ty) => {{
                let mut seen = String::new();
                for request in $requests {
                    seen +=
                        &self.grpc::<_, $reply>(&format!("/{}/{name}", $service), token, vec![request]).await;
                }
                seen
            }};
        }
        let (kiln, groups, streams) = ("kiln.v1.Kiln", "kiln.v1.Namespaces", "google.bytestream.ByteStream");
        let [capabilities, actions, blobs] = ["Capabilities", "ActionCache", "ContentAddressableStorage"]
            .map(|service| format!("build.bazel.remote.execution.v2.{service}"));
        let keys = [key, prefix];
        without_noise(&match name.split_once(':').unwrap_or(("", name)) {
            ("redis", command) => {
                let arguments: &[&str] = match command {
                    "SET" => &["value", "mine"],
                    "SETEX" | "PSETEX" => &["value", "99999", "mine"],
                    "MGET" => &["value", "none"],
                    "HELLO" | "SELECT" => &["2"],
                    _ => &["value"],
                };
                let mut client = self.daemon.redis("n", if token.is_empty() { "none" } else { token });
                client.command(&["GET", HELD]) + &client.command(&[&[command], arguments].concat())
            }
            ("http", method) => {
                let ask = |path: String| {
                    let mut client = self.daemon.connect("http");
                    client.send_request(
                        &format!("{method} {path}"),
                        &format!("Authorization: Bearer {token}\r\n"),
                        &folder(),
                    );
                    client.head()
                };
                format!("{:?}", ["/n/value".into(), format!("/bazel/cas/{}", blob.hash)].map(ask))
            }
            ("site", path) => {
                let header = format!("Authorization: Bearer {token}");
                let page =
                    self.daemon.get(path, &["-H", if token.is_empty() { "X: y" } else { &header }]).body;
                // When a request came decides which step of the chart it is in.
                let Ok(mut status) = serde_json::from_str::<serde_json::Value>(&page) else {
                    return without_noise(&page);
                };
                for span in status["history"].as_array_mut().into_iter().flatten() {
                    let steps: Vec<[u64; 3]> = serde_json::from_value(span["buckets"].take()).unwrap();
                    span["buckets"] =
                        [0, 1, 2].map(|nth| steps.iter().map(|step| step[nth]).sum::<u64>()).into();
                }
                status.to_string()
            }
            (_, "Lookup") => each!(kiln, [lookup] => ArtifactResponse),
            (_, "GetProgress") => each!(kiln, [lookup] => GetProgressResponse),
            (_, "Fetch") => each!(kiln, keys.map(|key| FetchRequest { key }) => ArtifactResponse),
            (_, "GetManifest") => {
                each!(kiln, keys.map(|key| GetManifestRequest { key }) => GetManifestResponse)
            }
            (_, "List") => each!(kiln, [()] => ListResponse),
            (_, "ListMatching") => {
                let both = |filter: Filter| {
                    [false, true].map(|fleet| ListMatchingRequest { filter: Some(filter.clone()), fleet })
                };
                each!(kiln, filters.flat_map(both) => ListResponse)
            }
            (_, "Export") => {
                each!(kiln, [vec![], keys.into()].map(|keys| ExportRequest { keys }) => ExportResponse)
            }
            (_, "Explain") => each!(kiln, [upload] => ExplainResponse),
            (_, "Check") => each!(kiln, [upload] => CheckResponse),
            // It looks at no entry. A module's units would come in any order, so this one has none.
            (_, "Inspect") => {
                let (data, build) = (modules::add(1), upload.build);
                let input_digest = Digest::of(data.as_bytes()).to_string();
                let upload = UploadRequest { build, input_digest, data: data.into(), ..Default::default() };
                each!(kiln, [InspectRequest { upload: Some(upload), options: None }] => InspectResponse)
            }
            (_, "Upload") => {
                let by_digest =
                    UploadRequest { data: Default::default(), kept_chunks: chunk(), ..upload.clone() };
                each!(kiln, [by_digest, upload] => ArtifactResponse)
            }
            // The owner has a module that shares units with this one.
            (_, "Compile") => {
                each!(kiln, [CompileRequest { build, input: self::module(1).into() }] => ArtifactResponse)
            }
            (_, "FindChunks") => each!(kiln, [FindChunksRequest { digests: chunk() }] => FindChunksResponse),
            (_, "Pin") => {
                each!(kiln, keys.map(|key| PinRequest { unpin: key.len() < 64, key }) => PinResponse)
            }
            (_, "Evict") => each!(kiln, keys.map(|key| EvictRequest { key }) => EvictResponse),
            (_, "EvictMatching") => {
                each!(kiln, filters.map(|it| EvictMatchingRequest { filter: Some(it), dry_run: false }) => EvictMatchingResponse)
            }
            (_, "Verify") => each!(kiln, [()] => VerifyResponse),
            (_, "Import") => {
                each!(kiln, [ImportRequest { data: self.daemon.read("bundle").into() }] => ImportResponse)
            }
            (_, "GetTargets") => each!(kiln, [()] => GetTargetsResponse),
            (_, "GetServer") => each!(kiln, [()] => GetServerResponse),
            (_, "GetStats") => each!(kiln, [()] => GetStatsResponse).replace("bytes", "size"),
            (_, "GetFleet") => each!(kiln, [()] => GetFleetResponse),
            (_, "Stop") => each!(kiln, [()] => StopResponse),
            (_, "Get") => each!(groups, [GetGroupRequest { name: group }] => ArtifactResponse),
            (_, "Remove") => each!(groups, [RemoveGroupRequest { name: group }] => RemoveGroupResponse),
            (_, "Put") => {
                let (group, digest) =
                    (Some(Group { name: group, files: Vec::new() }), Digest::of(b"").to_string());
                each!(groups, [PutGroupRequest { group, digest, ..Default::default() }] => PutGroupResponse)
            }
            (_, "Claim") => match client(&self.daemon, token).namespace("n").claim("held", None).await {
                Ok(Claim::Yours(lease)) => lease.is_held().to_string(),
                other => format!("{other:?}"),
            },
            (_, "GetCapabilities") => each!(capabilities, [()] => bazel::ServerCapabilities),
            (_, "GetActionResult") => {
                each!(actions, [bazel::GetActionResultRequest { action_digest: action, ..Default::default() }] => bazel::ActionResult)
            }
            (_, "UpdateActionResult") => {
                let action_result = Some(result_with(b"mine"));
                each!(actions, [bazel::UpdateActionResultRequest { action_digest: action, action_result, ..Default::default() }] => bazel::ActionResult)
            }
            (_, "FindMissingBlobs") => {
                each!(blobs, [bazel::FindMissingBlobsRequest { blob_digests: vec![blob], ..Default::default() }] => bazel::FindMissingBlobsResponse)
            }
            (_, "BatchReadBlobs") => {
                each!(blobs, [bazel::BatchReadBlobsRequest { digests: vec![blob], ..Default::default() }] => bazel::BatchReadBlobsResponse)
            }
            (_, "BatchUpdateBlobs") => {
                let requests = vec![bazel::batch_update_blobs_request::Request {
                    digest: Some(blob),
                    ..Default::default()
                }];
                each!(blobs, [bazel::BatchUpdateBlobsRequest { requests, ..Default::default() }] => bazel::BatchUpdateBlobsResponse)
            }
            (_, "GetTree") => {
                each!(blobs, [bazel::GetTreeRequest { root_digest: Some(blob), ..Default::default() }] => bazel::GetTreeResponse)
            }
            (_, "Read") => {
                each!(streams, [stream::ReadRequest { resource_name: resource, ..Default::default() }] => stream::ReadResponse)
            }
            // An upload of a known blob ends after its first message.
            (_, "Write") => {
                each!(streams, [stream::WriteRequest { resource_name: resource, ..Default::default() }] => stream::WriteResponse)
            }
            (_, "QueryWriteStatus") => {
                each!(streams, [stream::QueryWriteStatusRequest { resource_name: resource }] => stream::QueryWriteStatusResponse)
            }
            _ => panic!("say how {name} is called"),
        })
    }
}

fn client(daemon: &Daemon, token: &str) -> Client {
    let config = Config::default().server(daemon.address().parse().unwrap()).fallback(false);
    Client::new(config.credentials(Credentials::default().token(token)))
}

/// Large enough to be cut into units.
fn module(edit: u32) -> Vec<u8> {
    (modules::functions(20).concat() + &modules::looping("edited", 1000 + edit, None)).into()
}

fn chunk() -> bytes::Bytes {
    Digest::of(&module(0)).as_bytes().to_vec().into()
}

fn folder() -> Vec<u8> {
    bazel::Directory { symlinks: vec![Default::default()], ..Default::default() }.encode_to_vec()
}

/// Gives the artifact's key.
async fn fill(World { daemon, channel }: &World, token: &str) -> String {
    let (module, mut rpc) = (module(0), kiln_client::KilnClient::new(channel.clone()));
    let (build, input_digest) =
        (Some(Build { target: "cpu".into(), ..Default::default() }), Digest::of(&module).to_string());
    let upload =
        UploadRequest { build, input_digest, data: module.into(), is_chunk: true, ..Default::default() };
    let first = rpc
        .upload(bearing(token, iter([upload])))
        .await
        .unwrap()
        .into_inner()
        .message()
        .await
        .unwrap()
        .unwrap();
    assert!(first.units > 1);
    let group = kiln::Group::default().with("file", "secret");
    client(daemon, token).namespace("n").put("group", &group).await.unwrap();
    daemon.redis("n", token).command(&["SET", "value", "secret"]);
    let mut remote = Remote::new(daemon, token).await;
    remote.upload(&folder()).await;
    remote.update("action", result_with(&folder())).await.unwrap();
    first.manifest.unwrap().key
}

#[test]
fn every_call_of_every_protocol_has_a_row() {
    let quoted = |text: &'static str| text.split('"').skip(1).step_by(2);
    let between = |text: &'static str, start: &str, end: &str| {
        text.split_once(start).unwrap().1.split_once(end).unwrap().0
    };
    let files = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
    let methods = files.iter().flat_map(|file| &file.service).flat_map(|service| &service.method);
    let mut served = BTreeSet::from_iter(methods.map(|method| method.name().to_owned()));
    // The gate refuses what is not in its table, so that has all of Bazel's.
    let gate =
        between(include_str!("../../../../daemon/src/api/grpc/methods.rs"), "\"kiln.v1.Kiln\"", "_ =>");
    served.extend(quoted(gate).filter(|word| !word.contains('.')).map(Into::into));
    let commands =
        between(include_str!("../../../../daemon/src/api/redis/commands.rs"), "const COMMANDS", "];");
    served.extend(quoted(commands).map(|command| format!("redis:{command}")));
    let methods = between(
        include_str!("../../../../daemon/src/api/webdav/methods.rs"),
        "const METHODS: &str = \"",
        "\"",
    );
    served.extend(methods.split(", ").map(|method| format!("http:{method}")));
    let site = quoted(between(
        include_str!("../../../../daemon/src/api/http/site.rs"),
        "async fn route",
        "async fn check_ready",
    ));
    served.extend(site.filter(|word| word.starts_with('/')).map(|path| format!("site:{path}")));
    assert_eq!(served, CALLS.split_whitespace().map(|call| call.trim_end_matches('+').into()).collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_tells_a_stranger_of_another_tenants_entries_or_changes_them() {
    let file = Sandbox::new();
    let tokens = CALLERS.map(|(name, flags)| match flags {
        "" => String::new(),
        _ => kilnd(&file, &format!("token {name} {flags} --tokens tokens")).ok().text().trim().into(),
    });
    let [.., pull, owner, root] = &tokens;
    let (full, empty) = (World::new(&file).await, World::new(&file).await);
    let key = fill(&full, owner).await;
    let (mut bundle, owners) = (Vec::new(), client(&full.daemon, owner));
    owners.export(&[], &mut bundle).await.unwrap();
    [&full, &empty].iter().for_each(|world| drop(world.daemon.write("bundle", &bundle)));
    let (_lease, mut turn) =
        (owners.namespace("n").claim("held", None).await.unwrap(), full.daemon.redis("n", owner));
    turn.command(&["GET", HELD]);
    let inventory = async || {
        Vec::from_iter(
            owners
                .list()
                .await
                .unwrap()
                .into_iter()
                .map(|it| (it.key, it.size, it.pinned))
                .collect::<BTreeSet<_>>(),
        )
    };
    let before = inventory().await;

    for call in CALLS.split_whitespace() {
        let name = call.trim_end_matches('+');
        let both = async |token| tokio::join!(full.call(name, token, &key), empty.call(name, token, &key));
        for ((caller, _), token) in CALLERS.iter().zip(&tokens).take(STRANGERS) {
            let (seen, expected) = both(token).await;
            let differences =
                Vec::from_iter(seen.lines().zip(expected.lines()).filter(|(a, b)| a != b).take(9));
            assert!(seen == expected, "{name} by {caller}: {differences:#?}");
        }
        let (seen, without) = both(pull).await;
        assert!(call == name || seen != without, "{name} with --read-also: {seen}");
    }
    assert_eq!(inventory().await, before);

    // Only the daemon's own admin can.
    let roots = client(&full.daemon, root);
    assert!(
        roots
            .stats()
            .await
            .unwrap()
            .tenants
            .iter()
            .any(|tenant| tenant.name == "owner" && tenant.entries == 5)
    );
    roots.for_tenant(Some("owner".into())).evict(&key).await.unwrap();
    assert_eq!(inventory().await.len(), before.len() - 1);
    assert!(roots.stop().await.unwrap());
}
