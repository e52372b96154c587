//! What each gRPC method takes. One that is not listed is refused to everyone.

use crate::auth::{Lane, Need};

/// Without a need, a call is open to all, and its token is not looked at.
pub fn rule(path: &str) -> Option<(Option<Need<'static>>, Lane)> {
    let needs = |need| (Some(need), Lane::Work);
    Some(match path.strip_prefix('/')?.split_once('/')? {
        // The probes of an orchestrator cannot carry a token.
        ("grpc.health.v1.Health", "Check" | "Watch") => (None, Lane::Control),
        (
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection",
            "ServerReflectionInfo",
        ) => needs(Need::Read),

        (
            "kiln.v1.Kiln",
            "Lookup" | "GetProgress" | "Fetch" | "GetManifest" | "List" | "ListMatching" | "Export",
        ) => needs(Need::Read),
        ("kiln.v1.Kiln", "GetStats" | "GetFleet" | "GetTargets" | "GetServer") => needs(Need::Read),
        // `Explain` has a worker parse the module.
        ("kiln.v1.Kiln", "Compile" | "Upload" | "FindChunks" | "Explain" | "Check" | "Inspect") => {
            needs(Need::Compile)
        }
        ("kiln.v1.Kiln", "Import" | "Evict" | "EvictMatching" | "Pin" | "Verify") => needs(Need::Admin),
        ("kiln.v1.Kiln", "Stop") => (Some(Need::Govern), Lane::Control),

        ("kiln.v1.Namespaces", "Get") => needs(Need::Read),
        // A lease makes others wait for its holder's `Put`. Both handlers check the namespace, once a message names it.
        ("kiln.v1.Namespaces", "Claim") => (Some(Need::WriteSomewhere), Lane::Claims),
        ("kiln.v1.Namespaces", "Put") => needs(Need::WriteSomewhere),
        // With this, a writer could replace a group, and the first write would not win.
        ("kiln.v1.Namespaces", "Remove") => needs(Need::Admin),

        ("build.bazel.remote.execution.v2.Capabilities", "GetCapabilities") => needs(Need::Read),
        ("build.bazel.remote.execution.v2.ActionCache", "GetActionResult") => {
            (Some(Need::Read), Lane::Claims)
        }
        (
            "build.bazel.remote.execution.v2.ContentAddressableStorage",
            "FindMissingBlobs" | "BatchReadBlobs" | "GetTree",
        )
        | ("google.bytestream.ByteStream", "Read" | "QueryWriteStatus" | "Write") => needs(Need::Read),
        // These and `Write` check the namespace too. A reader is refused before its message takes any memory.
        ("build.bazel.remote.execution.v2.ActionCache", "UpdateActionResult")
        | ("build.bazel.remote.execution.v2.ContentAddressableStorage", "BatchUpdateBlobs") => {
            needs(Need::WriteSomewhere)
        }
        _ => return None,
    })
}
