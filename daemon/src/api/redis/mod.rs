//! What `--cache-redis` serves: the commands that compile caches use, in RESP 2 and 3.

mod commands;
mod replies;
mod requests;
mod session;

pub use session::listen;
