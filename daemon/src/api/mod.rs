//! The ways in: one folder for each protocol. Nothing else in the daemon knows one.

mod bazel;
pub mod grpc;
pub mod http;
pub mod redis;
mod sockets;
pub mod webdav;
