//! What kiln's client, daemon and workers share: the gRPC messages, targets, options and keys.

mod address;
mod digest;
mod driver;
mod failure;
mod fault;
mod group;
mod key;
mod kind;
pub mod local;
pub mod pem;
mod program;
mod runtimes;
mod settings;
mod subtrees;
mod suggest;
mod target;
mod text;
pub mod worker;

pub use address::{Address, SocketPath};
pub use digest::{Digest, Hasher};
#[doc(hidden)]
pub use failure::{Failure, Scope};
pub use fault::Fault;
pub use group::{GROUP_KIND, MAX_GROUP_BYTES, check_namespace};
pub use key::{KEY_SCHEMA, Key, Recipe, toolchain};
pub use kind::Kind;
pub use program::{Math, ProgramSettings};
pub use runtimes::runtimes;
pub use settings::{Abi, Allocator, Settings};
pub use suggest::did_you_mean;
pub use target::{Cpu, Family, Target};
pub use text::read_text;

mod generated {
    pub mod v1 {
        tonic::include_proto!("kiln.v1");
    }
    pub mod worker {
        pub mod v1 {
            tonic::include_proto!("kiln.worker.v1");
        }
    }
}

/// The public gRPC API.
pub use generated::v1;

/// The public API's encoded `FileDescriptorSet`, for server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kiln.descriptors"));

/// The size of the pieces in which modules and artifacts travel.
pub const CHUNK_BYTES: usize = 1 << 20;

/// How many content-defined chunks one message may name.
pub const MAX_CHUNKS_PER_MESSAGE: usize = 1 << 16;

/// The longest module that any server takes.
pub const MAX_INPUT_BYTES: u64 = 2 << 30;

/// Names whose entries a call by key is about.
pub const TENANT_HEADER: &str = "kiln-tenant";

/// A Redis password that stands for none, since clients send no user's name without one.
pub const NO_TOKEN: &str = "none";

/// The version of the manifest's format.
pub const MANIFEST_FORMAT: u32 = 1;

/// The version of a program's file; see [`v1::Program`].
pub const PROGRAM_FORMAT: u32 = 1;

/// The section of a program's file that holds its constants.
pub const CONSTANTS_SECTION: &str = ".kiln.constants";

/// A dynamic offset or stride in a [`v1::Layout`].
pub const DYNAMIC: i64 = i64::MIN;

/// A target, output kind or option is wrong: the requester's fault, whatever the input.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub String);
