//! The client of kiln, the compile server and cache. The `kiln` command is a thin layer on this.
//!
//! ```no_run
//! # async fn example() -> Result<(), kiln::Error> {
//! let client = kiln::Client::new(kiln::Config::from_env()?);
//! let module = kiln::Module::read("saxpy.mlir")?;
//! let request = kiln::Request::new(module, kiln::Target::parse_here("nvvm:sm_80")?);
//! let (receipt, ptx) = client.compile(&request).await?;
//! println!("{} bytes, key {}", ptx.len(), receipt.manifest.key);
//! # Ok(())
//! # }
//! ```
//!
//! Calls need a tokio runtime with I/O and time; one thread is enough. With no server named, the
//! user's own daemon is used, and started if need be.

mod attempts;
mod bundle;
mod client;
mod config;
mod connection;
mod credentials;
mod error;
mod folder;
mod group;
mod inspect;
mod inventory;
mod namespace;
mod output;
mod own_daemon;
mod render;
mod request;
mod staging;
mod tls;
mod transfer;
mod upload;
mod watchdog;

pub use client::Client;
pub use config::Config;
pub use credentials::Credentials;
pub use error::Error;
pub use folder::{Folders, Transfer};
pub use group::{Group, GroupFile};
pub use inspect::{Inspect, Inspection};
pub use kiln_launch::runtime;
pub use kiln_proto::{Address, Digest, Family, Fault, Kind, Target, v1};
pub use namespace::{Claim, Lease, Namespace};
pub use output::{Output, Sink};
pub use render::printable;
pub use request::{Module, Request};
pub use transfer::Receipt;
