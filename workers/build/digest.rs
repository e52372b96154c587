//! The digest of all that the worker is made of: kiln's source, the crates that it locks, and static archives.
//!
//! The binary itself is not hashed, nor any path outside the workspace, so that machines which each build
//! one release of kiln agree on their keys.

use std::{
    collections::BTreeSet,
    error::Error,
    fs,
    path::{Path, PathBuf},
};
use toml::{Table, Value};
use walkdir::{DirEntry, WalkDir};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The worker and the crates of this workspace that it uses: each one's name, folder, and source in that.
const OWN_CRATES: [(&str, &str, &[&str]); 3] = [
    ("kiln-worker", "workers", &["Cargo.toml", "build.rs", "build", "src"]),
    ("kiln-llvm-sys", "workers/sys", &["Cargo.toml", "build.rs", "build", "shim", "src"]),
    ("kiln-proto", "proto", &["Cargo.toml", "build.rs", "kiln", "src"]),
];

fn sources(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    OWN_CRATES
        .iter()
        .flat_map(|(_, folder, parts)| parts.iter().map(|part| workspace.join(*folder).join(part)))
}

/// The files and folders of the workspace that the digest depends on.
pub fn watched(workspace: &Path) -> Vec<PathBuf> {
    sources(workspace).chain(["Cargo.lock", "Cargo.toml"].map(|file| workspace.join(file))).collect()
}

pub fn of(workspace: &Path, archives: &[PathBuf]) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |name: &[u8], content: &[u8]| {
        hasher.update(blake3::hash(name).as_bytes()).update(blake3::hash(content).as_bytes());
    };
    // An editor's leftovers differ from one checkout to the next.
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        !name.starts_with(b".") && !name.ends_with(b"~")
    };
    for root in sources(workspace) {
        for entry in
            WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_source)
        {
            let path = entry?.into_path();
            if path.is_file() {
                add(path.strip_prefix(workspace)?.as_os_str().as_encoded_bytes(), &read(&path)?);
            }
        }
    }
    for package in dependencies(workspace)? {
        add(b"crate", package.as_bytes());
    }
    for archive in archives {
        add(b"archive", &read(archive)?);
    }
    Ok(hasher.finalize())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

fn read_table(path: &Path) -> Result<Table> {
    Ok(String::from_utf8(read(path)?)?.parse()?)
}

fn text<'v>(value: &'v Value, key: &str) -> &'v str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn texts<'v>(value: &'v Value, key: &str) -> Vec<&'v str> {
    value.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A line for each crate that the worker is built from, however indirectly.
fn dependencies(workspace: &Path) -> Result<BTreeSet<String>> {
    let lock = read_table(&workspace.join("Cargo.lock"))?;
    let packages = lock.get("package").and_then(Value::as_array).ok_or("Cargo.lock has no packages")?;
    let manifest = read_table(&workspace.join("Cargo.toml"))?;
    let declared = |name: &str| manifest.get("workspace")?.get("dependencies")?.get(name);

    let (mut found, mut wanted) = (BTreeSet::new(), vec![OWN_CRATES[0].0]);
    while let Some(reference) = wanted.pop() {
        // The lock writes `NAME`, and adds ` VERSION` and then ` (SOURCE)`, without its commit, where it must.
        let is_it = |package: &&Value| {
            let fields = ["name", "version", "source"].map(|key| text(package, key).split('#').next());
            reference.split(' ').zip(fields).all(|(part, field)| Some(part.trim_matches(['(', ')'])) == field)
        };
        let package = packages.iter().find(is_it).ok_or(format!("Cargo.lock lacks {reference}"))?;
        let identity = ["name", "version", "source", "checksum"].map(|key| text(package, key));
        let features = declared(identity[0])
            .map(|it| (texts(it, "features"), it.get("default-features").and_then(Value::as_bool)));
        if !found.insert(format!("{identity:?} {features:?}")) {
            continue;
        }
        let for_tests =
            if identity[2].is_empty() { only_for_tests(workspace, identity[0])? } else { Vec::new() };
        let is_linked = |other: &&str| !for_tests.iter().any(|name| other.split(' ').next() == Some(name));
        wanted.extend(texts(package, "dependencies").into_iter().filter(is_linked));
    }
    Ok(found)
}

/// Of a crate in this workspace, the lock also lists what only its tests use.
fn only_for_tests(workspace: &Path, name: &str) -> Result<Vec<String>> {
    let own = OWN_CRATES.iter().find(|own| own.0 == name);
    let folder = own.ok_or(format!("the worker uses {name}; add it to OWN_CRATES, so that it is hashed"))?.1;
    let manifest = read_table(&workspace.join(folder).join("Cargo.toml"))?;
    let names =
        |section: &str| manifest.get(section).and_then(Value::as_table).into_iter().flat_map(Table::keys);
    let is_built =
        |name: &String| names("dependencies").chain(names("build-dependencies")).any(|it| it == name);
    Ok(names("dev-dependencies").filter(|name| !is_built(name)).cloned().collect())
}
