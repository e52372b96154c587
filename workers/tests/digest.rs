//! The digest of the lowering code, on copies of this workspace.

#[path = "../build/digest.rs"]
mod digest;

use std::{env, fs, path::Path};
use tempfile::TempDir;
use walkdir::WalkDir;

struct Copy(TempDir);

impl Copy {
    fn new() -> Copy {
        let (workspace, copy) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), Copy(TempDir::new().unwrap()));
        for entry in digest::watched(&workspace).iter().flat_map(WalkDir::new) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                copy.write(path.strip_prefix(&workspace).unwrap(), fs::read(&path).unwrap());
            }
        }
        copy.write("libtool.a", "one");
        copy
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    fn digest(&self) -> blake3::Hash {
        digest::of(self.0.path(), &[self.0.path().join("libtool.a")]).unwrap()
    }

    /// Whether the digest notices this change of a file.
    fn notices(&self, name: &str, change: impl Fn(String) -> String) -> bool {
        let (before, old) = (self.digest(), fs::read_to_string(self.0.path().join(name)).unwrap_or_default());
        assert_ne!(change(old.clone()), old);
        self.write(name, change(old));
        self.digest() != before
    }

    fn notices_new_release(&self, package: &str) -> bool {
        self.notices("Cargo.lock", |lock| {
            let entry =
                lock.split("[[package]]").find(|entry| entry.contains(&format!("name = {package:?}\n")));
            lock.replace(entry.unwrap(), &entry.unwrap().replace("checksum = \"", "checksum = \"0"))
        })
    }
}

#[test]
fn it_does_not_depend_on_where_the_workspace_is() {
    assert_eq!(Copy::new().digest(), Copy::new().digest());
}

#[test]
fn it_has_the_workers_source_and_archives_and_no_other_file() {
    let copy = Copy::new();
    let notices = |name| copy.notices(name, |text| text + "\n");
    for name in [
        "libtool.a",
        "workers/src/main.rs",
        "workers/src/new/file.ll",
        "workers/sys/shim/shim.h",
        "workers/sys/src/lib.rs",
        "proto/src/kind.rs",
        "proto/kiln/v1/types.proto",
    ] {
        assert!(notices(name), "{name}");
    }
    for name in ["daemon/src/main.rs", "proto/tests/keys.rs", "workers/src/.main.rs.swp", "Cargo.toml"] {
        assert!(!notices(name), "{name}");
    }
}

#[test]
fn it_has_the_workers_crates_and_their_features_and_no_other_crate() {
    let copy = Copy::new();
    // Used directly, through another crate, and to build one.
    for package in ["inkwell", "llvm-sys", "rspirv", "spirv", "prost-derive", "bindgen"] {
        assert!(copy.notices_new_release(package), "{package}");
    }
    // The daemon's, the client's, and the tests'.
    for package in ["sled", "indicatif", "proptest"] {
        assert!(!copy.notices_new_release(package), "{package}");
    }
    assert!(copy.notices("Cargo.toml", |manifest| manifest.replace("\"no-libffi-linking\"", "\"serde\"")));
    assert!(!copy.notices("Cargo.toml", |manifest| manifest.replace("\"jetstream\"", "\"service\"")));
}

#[test]
fn the_worker_was_built_with_the_digest_of_its_validator() {
    let archives = Vec::from_iter(env::split_paths(env!("KILN_ARCHIVES")));
    assert!(archives.iter().any(|archive| archive.ends_with("libSPIRV-Tools.a")));
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    assert_eq!(digest::of(workspace, &archives).unwrap().to_string(), env!("KILN_LOWERING_DIGEST"));
}
