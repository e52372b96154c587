//! Instances, and the names of blobs in ByteStream.
//!
//! ```text
//! instance = [NAMESPACE *("/" PART)]
//! resource = [instance "/"] ["uploads/" UUID "/"] ("blobs/" | "compressed-blobs/zstd/") [FUNCTION "/"] HASH "/" SIZE *("/" PART)
//! ```

use crate::caches::Hash;
use kiln_proto::{Failure, Fault};

pub const DEFAULT_NAMESPACE: &str = "bazel";

/// It names what the same text does at the start of a path of `--cache-http`, so the two share their entries.
pub struct Instance<'a> {
    pub namespace: &'a str,
    prefix: &'a str,
}

impl Instance<'_> {
    pub fn parse(name: &str) -> Instance<'_> {
        let name = Some(name.trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        let (namespace, prefix) = name.split_once('/').unwrap_or((name, ""));
        Instance { namespace, prefix }
    }

    pub fn key_of(&self, action: &Hash) -> String {
        let prefix = self.prefix.split('/').filter(|part| !part.is_empty());
        Vec::from_iter(prefix.chain(["ac", &action.hex])).join("/")
    }
}

#[derive(Debug, PartialEq)]
pub struct Resource {
    pub instance: String,
    pub hash: Hash,
    /// Before compression.
    pub size: u64,
    pub is_compressed: bool,
}

impl Resource {
    pub fn parse(name: &str) -> Result<Resource, Failure> {
        let rule =
            "a resource is [INSTANCE/][uploads/UUID/]blobs/HASH/SIZE, or the same with compressed-blobs/zstd";
        Resource::read(name).ok_or_else(|| Failure::new(Fault::Request, rule))
    }

    /// The API keeps instances from having its keywords as parts.
    fn read(name: &str) -> Option<Resource> {
        let parts: Vec<_> = name.split('/').collect();
        let keyword =
            parts.iter().position(|part| ["uploads", "blobs", "compressed-blobs"].contains(part))?;
        let (instance, rest) = parts.split_at(keyword);
        let (is_compressed, rest) = match if let ["uploads", _, rest @ ..] = rest { rest } else { rest } {
            ["blobs", rest @ ..] => (false, rest),
            ["compressed-blobs", "zstd", rest @ ..] => (true, rest),
            _ => return None,
        };
        let (["blake3" | "sha256" | "sha1", hash, size, ..] | [hash, size, ..]) = rest else { return None };
        let size = u64::try_from(size.parse::<i64>().ok()?).ok()?;
        let hash = Hash { size: Some(size), ..Hash::parse(hash)? };
        Some(Resource { instance: instance.join("/"), hash, size, is_compressed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    /// The forms are those in the comments of `remote_execution.proto`.
    #[test]
    fn each_form_of_the_api_is_read() {
        let hex = "ab".repeat(32);
        for (name, instance, is_compressed) in [
            (format!("blobs/{hex}/7"), "", false),
            (format!("/blobs/blake3/{hex}/7"), "", false),
            (format!("a/b/uploads/1-2/blobs/{hex}/7/some/file"), "a/b", false),
            (format!("a/compressed-blobs/zstd/blake3/{hex}/7"), "a", true),
        ] {
            let hash = Hash { hex: hex.clone(), size: Some(7) };
            assert_eq!(
                Resource::read(&name),
                Some(Resource { instance: instance.into(), hash, size: 7, is_compressed })
            );
        }
        for name in
            [format!("blobs/{hex}"), format!("blobs/{hex}/-1"), format!("compressed-blobs/brotli/{hex}/7")]
        {
            assert_eq!(Resource::read(&name), None, "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn what_is_read_of_any_name_is_in_it(
            name in "((uploads|blobs|compressed-blobs|zstd|blake3|[0-9a-f]{40}|-?[0-9]{1,20}|.{0,2})/){0,7}"
        ) {
            if let Some(Resource { instance, hash, size, .. }) = Resource::read(&name) {
                prop_assert!(name.starts_with(&instance) && name.contains(&hash.hex) && name.contains(&size.to_string()));
            }
        }
    }
}
