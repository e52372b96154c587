//! What a client says of where its module came from. It is for explaining misses, and in no key.

use kiln_proto::{Digest, v1};

const MAX_NAME_BYTES: usize = 200;

/// A [`v1::Source`] of bounded size.
#[derive(Clone, Default)]
pub struct Source {
    pub name: String,
    pub(crate) file: u64,
    pub(crate) command: u64,
}

impl Source {
    pub fn of(build: &v1::Build) -> Source {
        let Some(v1::Source { name, file, command }) = &build.source else { return Source::default() };
        // The end of a path says more than its start.
        let name = match name.len() > MAX_NAME_BYTES {
            true => {
                format!("…{}", &name[name.ceil_char_boundary(name.len() - MAX_NAME_BYTES + '…'.len_utf8())..])
            }
            false => name.clone(),
        };
        Source { name, file: *file, command: *command }
    }

    pub(crate) fn to_message(&self) -> v1::Source {
        v1::Source { name: self.name.clone(), file: self.file, command: self.command }
    }

    /// 0 where it has no name. Records hold this, since they travel in bundles and a user's path should not.
    pub(crate) fn name_hash(&self) -> u64 {
        let name = self.name.trim_start_matches("./");
        if name.is_empty() { 0 } else { Digest::of(name.as_bytes()).short() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_its_end_and_is_not_cut_again_by_the_next_node() {
        let read = |source| Source::of(&v1::Build { source: Some(source), ..Default::default() });
        let source = read(v1::Source { name: "é".repeat(5000) + "/k.mlir", ..Default::default() });
        assert!(
            source.name.len() <= MAX_NAME_BYTES
                && source.name.starts_with("…é")
                && source.name.ends_with("/k.mlir")
        );
        assert_eq!(read(source.to_message()).name, source.name);
    }
}
