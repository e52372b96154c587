//! Generates the messages and services from the `.proto` files, without `protoc`.

use prost::Message;
use std::{env, error::Error, fs, path::PathBuf};

const PUBLIC: [&str; 4] =
    ["kiln/v1/types.proto", "kiln/v1/program.proto", "kiln/v1/kiln.proto", "kiln/v1/namespaces.proto"];
const WORKER: &str = "kiln/worker/v1/worker.proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=kiln");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let public = protox::compile(PUBLIC, ["."])?;
    fs::write(out.join("kiln.descriptors"), public.encode_to_vec())?;

    let mut builder =
        tonic_prost_build::configure().bytes(".kiln.v1").boxed(".kiln.v1.ClaimResponse.event.group");
    builder = builder.btree_map(".kiln.v1.Remark");
    // These are also JSON, for `--json` and `--manifest`.
    for name in [
        "Options",
        "Diagnostic",
        "Remark",
        "Manifest",
        "Driver",
        "Runtime",
        "Toolchain",
        "Component",
        "Kernel",
        "Binding",
        "Argument",
        "Memref",
        "Layout",
        "Function",
        "SparseTensor",
        "SparseLevel",
        "SparsePart",
        "Group",
        "GroupName",
        "GroupFile",
        "Entry",
        "Filter",
        "EvictMatchingResponse",
        "ExplainResponse",
        "Difference",
        "VerifyResponse",
        "Damage",
        "ImportResponse",
        "BundleContents",
        "GetStatsResponse",
        "NamespaceStats",
        "TenantStats",
        "Expiry",
        "Node",
        "GetTargetsResponse",
        "TargetFamily",
        "OutputKind",
        "TargetArchitecture",
        "ToolStatus",
        "GetServerResponse",
    ] {
        builder = builder.message_attribute(
            format!(".kiln.v1.{name}"),
            "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]",
        );
    }
    for name in ["group", "driver"] {
        builder = builder.field_attribute(
            format!(".kiln.v1.Manifest.{name}"),
            "#[serde(skip_serializing_if = \"Option::is_none\")]",
        );
    }
    for name in ["host", "math", "kernels"] {
        builder = builder.field_attribute(
            format!(".kiln.v1.Options.{name}"),
            "#[serde(skip_serializing_if = \"String::is_empty\")]",
        );
    }
    for (name, is_unset) in [
        ("Options.checks", "std::ops::Not::not"),
        ("Function.sparse_tensors", "Vec::is_empty"),
        ("Manifest.runtimes", "Vec::is_empty"),
        ("Manifest.llvm_functions", "Vec::is_empty"),
    ] {
        builder = builder.field_attribute(
            format!(".kiln.v1.{name}"),
            format!("#[serde(skip_serializing_if = {is_unset:?})]"),
        );
    }
    builder.compile_fds(protox::compile(PUBLIC.iter().chain([&WORKER]), ["."])?)?;
    Ok(())
}
