//! kiln's own gRPC services. Every call passes `gate`, which makes its [`crate::auth::Caller`].

mod bundles;
mod calls;
mod gate;
mod inventory;
mod kiln;
mod methods;
mod namespaces;
mod replies;
mod server;
mod stall;
mod uploads;

pub(super) use calls::{Call, Calls, Messages, Reply};
pub use kiln::CacheUrls;
pub use server::Server;
