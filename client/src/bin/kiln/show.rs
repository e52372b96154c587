//! `kiln show`: a stored entry's manifest, and who made it.

use crate::{Exit, terminal};
use bytesize::ByteSize;
use kiln::{Client, v1};
use serde::Serialize;
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct Args {
    /// An artifact key, or a unique prefix of one
    key: String,

    /// Print the whole manifest, and who made it, as JSON
    #[arg(long)]
    json: bool,

    /// Whose it is [default: yours, or one that you may also read]
    #[arg(long)]
    tenant: Option<String>,
}

/// The manifest, with the fields of `list --json` that it lacks.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    manifest: &'a v1::Manifest,
    writer: &'a str,
    node: &'a str,
    made: u64,
    last_used: u64,
    tenant: &'a str,
    pinned: bool,
}

pub async fn run(client: &Client, args: Args) -> Exit {
    let found = client.for_tenant(args.tenant).describe(&args.key).await?;
    let manifest = found.manifest.unwrap_or_default();
    let v1::Entry { writer, node, made, last_used, tenant, pinned, .. } = found.entry.unwrap_or_default();
    if args.json {
        let shown = Shown {
            manifest: &manifest,
            writer: &writer,
            node: &node,
            made,
            last_used,
            tenant: &tenant,
            pinned,
        };
        return terminal::print(&terminal::json_line(&shown));
    }
    let mut rows = vec![
        ("key", manifest.key),
        ("target", manifest.target),
        ("kind", manifest.kind),
        ("driver", manifest.driver.map(|driver| driver.to_string()).unwrap_or_default()),
        ("options", manifest.options.as_ref().map(flags).unwrap_or_default()),
        ("toolchain", manifest.toolchain.unwrap_or_default().fingerprint),
        ("digest", manifest.digest),
        ("size", ByteSize(manifest.size).to_string()),
        ("compile time", terminal::span(manifest.compile_seconds)),
        ("undefined", manifest.undefined_symbols.join(", ")),
        ("left out", manifest.left_out.join(", ")),
        ("tenant", tenant),
        ("writer", writer),
        ("node", node),
        ("made", time(made)),
        ("last used", time(last_used)),
        ("pinned", if pinned { "yes" } else { "" }.into()),
    ];
    rows.extend(manifest.runtimes.iter().map(|it| ("runtime", it.libraries.join(" or "))));
    rows.extend(manifest.kernels.iter().map(|kernel| ("kernel", describe(kernel))));
    for function in &manifest.functions {
        let (arguments, results) = (function.arguments.join(", "), function.results.join(", "));
        rows.push(("function", format!("{}({arguments}) -> ({results})", function.name)));
        rows.extend(function.sparse_tensors.iter().map(|tensor| ("sparse", describe_sparse(tensor))));
    }
    let v1::Group { name, files } = manifest.group.unwrap_or_default();
    rows.extend(name.into_iter().flat_map(|name| [("namespace", name.namespace), ("its key", name.key)]));
    rows.extend(files.iter().map(|file| ("file", format!("{} ({})", file.name, ByteSize(file.size)))));
    rows.retain(|(_, value)| !value.is_empty());
    terminal::print(&terminal::table(rows.into_iter().map(|(name, value)| [name.into(), value])))
}

/// Empty where it is not known.
fn time(seconds: u64) -> String {
    let time = humantime::format_rfc3339_seconds(
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(u32::MAX.into())),
    );
    if seconds == 0 { String::new() } else { format!("{time} ({})", terminal::ago(seconds)) }
}

fn commas(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

/// Such as `argument 0, a tensor<...>, as 0: positions[1], 1: coordinates[1], 2: values, 3: size[0], 4: size[1]`.
fn describe_sparse(tensor: &v1::SparseTensor) -> String {
    let parts = tensor.parts.iter().map(|v1::SparsePart { index, role, of }| match of.is_empty() {
        true => format!("{index}: {role}"),
        false => format!("{index}: {role}[{}]", commas(of)),
    });
    let side = if tensor.is_result { "result" } else { "argument" };
    format!("{side} {}, a {}, as {}", tensor.position, tensor.r#type, Vec::from_iter(parts).join(", "))
}

/// The flags that would ask for `options`.
fn flags(options: &v1::Options) -> String {
    let flags = [
        (true, format!("-O{}", options.opt_level())),
        (options.debug_info, "-g".into()),
        (options.checks, "--checks".into()),
        (options.allocator != "malloc", format!("--allocator {}", options.allocator)),
        (true, format!("--index-bits {}", options.index_bits)),
        (options.c_interface, "--c-interface".into()),
        (options.abi != "kiln", format!("--abi {}", options.abi)),
        (!options.workgroup_size.is_empty(), format!("--workgroup-size {}", commas(&options.workgroup_size))),
        (options.allow_function_features, "--allow-function-features".into()),
    ];
    flags.into_iter().filter_map(|(set, flag)| set.then_some(flag)).collect::<Vec<_>>().join(" ")
}

fn describe(kernel: &v1::Kernel) -> String {
    let mut text = format!("{}: {} ABI", kernel.name, kernel.abi);
    if kernel.abi == "kiln" {
        text += &format!("; bindings {}; constants {}", kernel.bindings.len(), kernel.constants);
    }
    if !kernel.workgroup_size.is_empty() {
        text += &format!("; workgroup size {}", commas(&kernel.workgroup_size));
    }
    if kernel.workgroup_memory > 0 {
        text += &format!("; workgroup memory {}", ByteSize(kernel.workgroup_memory));
    }
    if kernel.subgroup_size > 0 {
        text += &format!("; subgroup size {}", kernel.subgroup_size);
    } else if kernel.min_subgroup_size > 0 {
        text += &format!("; subgroup size {} or more", kernel.min_subgroup_size);
    }
    if !kernel.full_subgroups.is_empty() {
        text += &format!("; full subgroups {}", kernel.full_subgroups);
    }
    text
}
