//! What `--cache-http` serves: values and blobs at paths, and as much of WebDAV as sccache needs to write them.

mod methods;
mod path;
mod server;

pub use server::listen;
