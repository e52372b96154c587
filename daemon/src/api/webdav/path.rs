//! What a request's path names. No part of it is ever a path on this machine, so `..` is text like any other.
//!
//! ```text
//! path = "/" NAMESPACE *("/" PART) "/cas/" HASH     a blob
//!      | "/" NAMESPACE *("/" PART) "/ac/" HASH      an action result, unless its content is something else
//!      | "/" NAMESPACE 1*("/" PART)                 a value
//!      | anything else, and all that ends in "/"    a folder; every one exists, and is empty
//! ```

use crate::{
    api::bazel::DEFAULT_NAMESPACE,
    caches::{Hash, Tool},
};
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq)]
pub enum Resource {
    Folder,
    Blob(Hash),
    /// A blob under a hash that kiln cannot check.
    Unchecked,
    Value {
        key: Vec<u8>,
        may_be_action: bool,
    },
}

#[derive(Debug, PartialEq)]
pub struct Path {
    pub namespace: String,
    pub resource: Resource,
    pub tool: Tool,
}

impl Path {
    pub fn parse(path: &str, user_agent: &[u8]) -> Path {
        let decoded: Vec<u8> = percent_decode_str(path).collect();
        let mut parts: Vec<_> = decoded.split(|byte| *byte == b'/').filter(|part| !part.is_empty()).collect();
        let hash = parts.last().and_then(|last| Hash::parse(str::from_utf8(last).ok()?));
        // Bazel is often given an address with no path.
        if let ([b"ac" | b"cas", _], Some(_)) = (&parts[..], &hash) {
            parts.insert(0, DEFAULT_NAMESPACE.as_bytes());
        }
        let (namespace, parts) =
            parts.split_first().map_or((&[][..], &[][..]), |(first, rest)| (first, rest));
        let tool = Tool::of_path(parts, user_agent);
        let resource = match (parts, hash) {
            _ if parts.is_empty() || decoded.ends_with(b"/") => Resource::Folder,
            ([.., b"cas", _], Some(hash)) => Resource::Blob(hash),
            ([.., b"cas", hex], None) if hex.len() >= 32 && hex.iter().all(u8::is_ascii_hexdigit) => {
                Resource::Unchecked
            }
            (_, hash) => {
                let may_be_action = hash.is_some() && tool == Tool::Action;
                Resource::Value { key: parts.join(&b'/'), may_be_action }
            }
        };
        Path { namespace: String::from_utf8_lossy(namespace).into(), resource, tool }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn value(key: &str, may_be_action: bool) -> Resource {
        Resource::Value { key: key.into(), may_be_action }
    }

    #[test]
    fn a_path_is_read_as_its_grammar_says() {
        let hash = "abc".repeat(21) + "d";
        let blob = || Resource::Blob(Hash::parse(&hash).unwrap());
        for (path, namespace, resource, tool) in [
            ("/".into(), "", Resource::Folder, Tool::Unknown),
            ("/n/a/b/".into(), "n", Resource::Folder, Tool::Unknown),
            ("//n//a%2Fb/../%41".into(), "n", value("a/b/../A", false), Tool::Unknown),
            (format!("/n/p/cas/{hash}"), "n", blob(), Tool::Unknown),
            (format!("/cas/{hash}"), "bazel", blob(), Tool::Unknown),
            (format!("/ac/{hash}"), "bazel", value(&format!("ac/{hash}"), true), Tool::Action),
            (format!("/n/a/b/c/{hash}"), "n", value(&format!("a/b/c/{hash}"), false), Tool::Sccache),
            ("/n/p/.sccache_check".into(), "n", value("p/.sccache_check", false), Tool::SccacheCheck),
        ] {
            assert_eq!(
                Path::parse(&path, b""),
                Path { namespace: namespace.into(), resource, tool },
                "{path}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_path_reaches_into_another_namespace(rest in "(/|%2F|%|\\.\\.|ac|cas|[0-9a-f]{40}|%FF|é|.){0,12}") {
            prop_assert_eq!(Path::parse(&format!("/n/{rest}"), b"").namespace, "n");
        }
    }
}
