//! Groups of files that clients make: what a valid one is, and its key in the cache.
//!
//! ```text
//! key = blake3(field(SCHEMA) field("group") field(namespace) field(client's key))[..24] MARK
//! ```
//!
//! A group is kept as an artifact is, under a key that no client can steer towards a compile's.

use crate::{BadRequest, Hasher, KEY_SCHEMA, Key, v1};
use std::collections::HashSet;

/// The `kind` in a group's manifest.
pub const GROUP_KIND: &str = "group";

/// The largest group that any server takes.
pub const MAX_GROUP_BYTES: u64 = 2 << 30;

const MAX_FILES: usize = 4096;
const MAX_NAMESPACE_BYTES: usize = 64;
const MAX_KEY_BYTES: usize = 1024;
const MAX_FILE_NAME_BYTES: usize = 255;

/// Ends every group's key, so that a store can keep groups apart from artifacts by the key alone.
const MARK: [u8; 8] = [0; 8];

impl Key {
    pub fn is_group(&self) -> bool {
        self.as_bytes().ends_with(&MARK)
    }
}

pub fn check_namespace(name: &str) -> Result<(), BadRequest> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=MAX_NAMESPACE_BYTES).contains(&name.len()) && name.bytes().all(plain) {
        return Ok(());
    }
    let rule = format!("write 1 to {MAX_NAMESPACE_BYTES} ASCII letters, digits, '-', '_' and '.'");
    Err(BadRequest(format!("bad namespace {:?}: {rule}", shortened(name))))
}

impl v1::GroupName {
    pub fn new(namespace: impl Into<String>, key: impl Into<String>) -> v1::GroupName {
        v1::GroupName { namespace: namespace.into(), key: key.into() }
    }

    /// The key under which the cache keeps this group, if the name is valid.
    pub fn cache_key(&self) -> Result<Key, BadRequest> {
        check_namespace(&self.namespace)?;
        if !(1..=MAX_KEY_BYTES).contains(&self.key.len()) {
            return Err(BadRequest(format!("a group's key is 1 to {MAX_KEY_BYTES} bytes long")));
        }
        let mut hasher = Hasher::default();
        hasher.field(KEY_SCHEMA).field("group").field(&self.namespace).field(&self.key);
        let mut bytes = *hasher.digest().as_bytes();
        bytes[32 - MARK.len()..].copy_from_slice(&MARK);
        Ok(Key::from_bytes(bytes))
    }
}

impl v1::Group {
    /// As [`v1::GroupName::cache_key`], if the files' names are valid too.
    pub fn cache_key(&self) -> Result<Key, BadRequest> {
        if self.files.len() > MAX_FILES {
            return Err(BadRequest(format!("a group has at most {MAX_FILES} files")));
        }
        let mut seen = HashSet::new();
        for v1::GroupFile { name, .. } in &self.files {
            let bad = |why: &str| Err(BadRequest(format!("bad file name {:?}: {why}", shortened(name))));
            if !(1..=MAX_FILE_NAME_BYTES).contains(&name.len()) {
                return bad(&format!("it must be 1 to {MAX_FILE_NAME_BYTES} bytes long"));
            }
            // kiln never takes one for a path. This protects clients that are less careful.
            if name == "." || name == ".." || name.contains(['/', '\\']) || name.contains(char::is_control) {
                return bad("it must not be a path, or have control characters");
            }
            if !seen.insert(name) {
                return bad("the group has it twice");
            }
        }
        self.name.clone().unwrap_or_default().cache_key()
    }

    /// The size of all its files.
    pub fn size(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.size))
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(namespace: &str, key: &str) -> Result<Key, BadRequest> {
        v1::GroupName::new(namespace, key).cache_key()
    }

    /// Stores and bundles hold groups under these keys.
    #[test]
    fn a_key_is_as_its_grammar_says() {
        let fields = ["kiln key 1", "group", "ns", "k"];
        let bytes = fields.map(|field| [&(field.len() as u64).to_le_bytes(), field.as_bytes()].concat());
        let expected = format!("{:.48}{}", blake3::hash(&bytes.concat()).to_hex().as_str(), "0".repeat(16));
        assert_eq!(key("ns", "k").unwrap().to_string(), expected);
        assert!(key("ns", "k").unwrap().is_group());
        assert_ne!(key("a", "bc"), key("ab", "c"));
    }

    #[test]
    fn a_key_is_any_text_and_a_namespace_is_plain() {
        assert!(key("team-1.triton_3", "../a b\n>.*é").is_ok());
        for namespace in ["", "a/b", "a b", "é", &"n".repeat(65)] {
            assert!(key(namespace, "k").unwrap_err().0.starts_with("bad namespace"));
        }
        assert!(key("n", "").is_err() && key("n", &"k".repeat(1025)).is_err());
    }
}
