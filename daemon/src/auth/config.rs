//! The flags that say who may use the daemon.

use super::permission::Permissions;
use clap::{Args, value_parser};
use kiln_proto::BadRequest;
use std::{io, path::PathBuf};

#[derive(Args, Clone)]
#[command(next_help_heading = "Access")]
pub struct AccessConfig {
    /// Ask every caller for one of the tokens in this file, which `kilnd token` writes
    #[arg(long, value_name = "FILE")]
    pub tokens: Option<PathBuf>,

    /// What a caller with no token may do, such as read [default: none with --tokens, else admin]
    #[arg(long, value_name = "PERMISSIONS")]
    pub without_token: Option<Permissions>,

    /// The certificate for https:// addresses, followed by any intermediate ones (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// On https:// addresses, admit only clients with a certificate from one of these authorities (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,

    /// Listen beyond loopback, although callers need neither a token nor a certificate
    #[arg(long)]
    pub allow_unauthenticated: bool,

    /// Also append admins' actions and all refusals to this file, a line of JSON each
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,

    /// The most calls in flight from one machine with one token; more are told to try again
    #[arg(long, value_name = "N", default_value = "1024", value_parser = value_parser!(u32).range(1..))]
    pub max_client_requests: u32,
}

/// The daemon exits with status 2 for it.
pub fn wrong_usage(error: BadRequest) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error.0)
}
