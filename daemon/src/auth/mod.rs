//! Who may do what. [`Access::identify`] makes the [`Caller`] at every listener's door.

mod access;
mod audit;
mod caller;
mod config;
mod folder;
mod permission;
mod quota;
mod reload;
mod tls;
mod tokens;

pub use access::Access;
pub use audit::AUDIT;
pub use caller::{Caller, View};
pub use config::AccessConfig;
pub use folder::require_own_store;
pub use permission::Need;
pub use quota::{Client, Lane, Place, Quota};
pub use tls::Protocol;
pub use tokens::NewToken;
