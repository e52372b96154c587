//! What a snapshot holds, and its form as a `Tree` of Bazel's remote API. No I/O.
//!
//! Whoever may write to the namespace chooses a tree, so nothing in one may lead out of its folder.

use crate::Error;
use bazel_remote_apis::build::bazel::remote::execution::v2::{
    self as api, Directory, DirectoryNode, FileNode, SymlinkNode, Tree,
};
use kiln_proto::{Digest, Fault};
use prost::Message;
use std::{
    collections::{BTreeMap, HashMap},
    path::{Component, Path},
};

/// A tree can name one directory many times, and so stand for far more than it holds.
pub const MAX_ENTRIES: usize = 200_000;

/// Linux takes no longer path.
const MAX_PATH_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Blob {
        Blob { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }

    pub fn named(digest: Option<&api::Digest>) -> Result<Blob, Error> {
        let blob = digest.and_then(|named| {
            Some(Blob { digest: named.hash.parse().ok()?, size: named.size_bytes.try_into().ok()? })
        });
        blob.ok_or_else(|| unusable("a digest is malformed"))
    }
}

impl From<Blob> for api::Digest {
    fn from(blob: Blob) -> api::Digest {
        api::Digest { hash: blob.digest.to_string(), size_bytes: blob.size as i64 }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    Folder,
    File { blob: Blob, is_executable: bool },
    Link(String),
}

/// By their paths in the folder, so each folder comes before what it holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot(pub BTreeMap<String, Node>);

pub fn unusable(why: &str) -> Error {
    Error::new(Fault::Input, format!("the snapshot cannot be used: {why}"))
}

/// Whether a link at `path` leads to a place in the folder, whatever other links it passes. After one of those, `..`
/// could lead anywhere, so it may come only at the start.
pub fn stays_inside(path: &str, target: &str) -> bool {
    let mut steps = Path::new(target).components().filter(|step| *step != Component::CurDir).peekable();
    let climbs = std::iter::from_fn(|| steps.next_if_eq(&Component::ParentDir)).count();
    let descends = steps.all(|step| matches!(step, Component::Normal(_)));
    !target.is_empty() && descends && climbs <= path.matches('/').count()
}

impl Snapshot {
    /// With whether each is executable.
    pub fn files(&self) -> impl Iterator<Item = (&str, Blob, bool)> {
        self.0.iter().filter_map(|(path, node)| match node {
            Node::File { blob, is_executable } => Some((path.as_str(), *blob, *is_executable)),
            _ => None,
        })
    }

    pub fn to_tree(&self) -> Tree {
        let (mut open, mut children) = (HashMap::<&str, Directory>::new(), BTreeMap::new());
        // Backwards, a folder is complete when it is reached. The API wants each list by name.
        let close = |mut directory: Directory| {
            directory.files.reverse();
            directory.directories.reverse();
            directory.symlinks.reverse();
            directory
        };
        for (path, node) in self.0.iter().rev() {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            let (name, own) = (name.into(), open.remove(path.as_str()));
            let parent = open.entry(parent).or_default();
            match node.clone() {
                Node::File { blob, is_executable } => parent.files.push(FileNode {
                    name,
                    digest: Some(blob.into()),
                    is_executable,
                    node_properties: None,
                }),
                Node::Link(target) => {
                    parent.symlinks.push(SymlinkNode { name, target, node_properties: None })
                }
                Node::Folder => {
                    let directory = close(own.unwrap_or_default());
                    let blob = Blob::of(&directory.encode_to_vec());
                    parent.directories.push(DirectoryNode { name, digest: Some(blob.into()) });
                    children.insert(blob.digest, directory);
                }
            }
        }
        Tree {
            root: Some(close(open.remove("").unwrap_or_default())),
            children: children.into_values().collect(),
        }
    }

    pub fn from_tree(tree: &Tree) -> Result<Snapshot, Error> {
        let children: HashMap<_, _> =
            tree.children.iter().map(|child| (Blob::of(&child.encode_to_vec()), child)).collect();
        let (mut snapshot, mut unread) =
            (Snapshot::default(), Vec::from_iter(tree.root.iter().map(|root| (String::new(), root))));
        while let Some((prefix, directory)) = unread.pop() {
            for FileNode { name, digest, is_executable, .. } in &directory.files {
                snapshot.add(
                    &prefix,
                    name,
                    Node::File { blob: Blob::named(digest.as_ref())?, is_executable: *is_executable },
                )?;
            }
            for SymlinkNode { name, target, .. } in &directory.symlinks {
                if !stays_inside(&snapshot.add(&prefix, name, Node::Link(target.clone()))?, target) {
                    return Err(unusable("a link leads out of the folder"));
                }
            }
            for DirectoryNode { name, digest } in &directory.directories {
                let child = children
                    .get(&Blob::named(digest.as_ref())?)
                    .ok_or_else(|| unusable("it lacks a folder"))?;
                unread.push((snapshot.add(&prefix, name, Node::Folder)? + "/", child));
            }
        }
        Ok(snapshot)
    }

    /// Gives the path.
    fn add(&mut self, prefix: &str, name: &str, node: Node) -> Result<String, Error> {
        let path = format!("{prefix}{name}");
        if ["", ".", ".."].contains(&name)
            || name.contains(['/', '\0'])
            || self.0.insert(path.clone(), node).is_some()
        {
            return Err(unusable("a name is a path, or is there twice"));
        }
        if self.0.len() > MAX_ENTRIES || path.len() > MAX_PATH_BYTES {
            return Err(unusable("it has too many files, or too deep a folder"));
        }
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(content: &str) -> Node {
        Node::File { blob: Blob::of(content.as_bytes()), is_executable: content.is_empty() }
    }

    #[test]
    fn a_snapshot_survives_its_tree_and_equal_folders_are_there_once() {
        let nodes = [
            ("a", Node::Folder),
            ("a-b", file("1")),
            ("a/x", file("")),
            ("b", Node::Folder),
            ("b/x", file("")),
            ("c", Node::Folder),
            ("c/empty", Node::Folder),
            ("c/link", Node::Link("../a/x".into())),
        ];
        let snapshot = Snapshot(nodes.map(|(path, node)| (path.to_owned(), node)).into());
        let tree = snapshot.to_tree();
        let names =
            Vec::from_iter(tree.root.iter().flat_map(|root| &root.directories).map(|folder| &folder.name));
        assert_eq!((names, tree.children.len()), (vec![&"a".to_owned(), &"b".into(), &"c".into()], 3));
        assert_eq!(Snapshot::from_tree(&tree).unwrap(), snapshot);
    }

    #[test]
    fn no_name_or_link_leads_out_of_the_folder() {
        let with = |name: &str, target: &str| {
            let link =
                |name: &str| SymlinkNode { name: name.into(), target: target.into(), node_properties: None };
            let root = Directory { symlinks: vec![link("other"), link(name)], ..Default::default() };
            Snapshot::from_tree(&Tree { root: Some(root), children: Vec::new() }).is_ok()
        };
        assert!(with("é ..", "./a/b"));
        assert!(["..", ".", "", "a/b", "/etc", "a\0", "other"].iter().all(|name| !with(name, "a")));
        assert!(["..", "/etc", "other/..", ""].iter().all(|target| !with("a", target)));
    }

    #[test]
    fn a_small_tree_of_a_billion_folders_is_refused() {
        let mut children = vec![Directory::default()];
        for _ in 0..30 {
            let digest = Some(Blob::of(&children.last().unwrap().encode_to_vec()).into());
            let directories =
                ["a", "b"].map(|name| DirectoryNode { name: name.into(), digest: Option::clone(&digest) });
            children.push(Directory { directories: directories.into(), ..Default::default() });
        }
        let refusal = Snapshot::from_tree(&Tree { root: children.pop(), children }).unwrap_err();
        assert!(refusal.message.contains("too many files"));
    }
}
