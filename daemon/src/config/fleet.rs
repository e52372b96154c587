//! The flags that make a daemon a node.

use super::units::{seconds, size};
use clap::{Args, value_parser};
use kiln_cluster::NatsConfig;
use std::{path::PathBuf, time::Duration};

#[derive(Args)]
#[command(next_help_heading = "Fleet")]
pub struct FleetFlags {
    /// The store that nodes share: s3://BUCKET, gs://BUCKET, az://CONTAINER or file:///FOLDER
    #[arg(long, value_name = "URL", env = "KILN_SHARED_STORE")]
    pub shared_store: Option<String>,

    /// NATS 2.10 or later, with JetStream: nats:// or tls://[USER:PASSWORD@|TOKEN@]HOST[:PORT], several
    /// with commas
    #[arg(long, value_name = "URL", value_delimiter = ',', requires = "shared_store")]
    #[arg(env = "KILN_NATS", hide_env_values = true)]
    pub nats: Vec<String>,

    /// A NATS .creds file, with a user's JWT and seed
    #[arg(long, value_name = "FILE", requires = "nats")]
    pub nats_creds: Option<PathBuf>,

    /// Use TLS, and trust these certificates (PEM) in place of the system's
    #[arg(long, value_name = "FILE", requires = "nats")]
    pub nats_ca: Option<PathBuf>,

    /// This node's certificate (PEM), where NATS asks for one
    #[arg(long, value_name = "FILE", requires = "nats", requires = "nats_key")]
    pub nats_cert: Option<PathBuf>,

    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "nats_cert")]
    pub nats_key: Option<PathBuf>,

    /// Copies of the streams that this node creates [default: 3 in a cluster, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=5))]
    pub nats_replicas: Option<u8>,

    /// Keeps apart fleets that share a NATS account
    #[arg(long, value_name = "NAME", default_value = "kiln", value_parser = fleet_name)]
    pub fleet_name: String,

    /// This node's name in `kiln stats --fleet` [default: the host's]
    #[arg(long, value_name = "NAME")]
    pub node_name: Option<String>,

    /// What to ask for where this node has no workers: a toolset or a fingerprint, or the start of one;
    /// may be repeated [default: what most nodes announce]
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = hash_prefix, requires = "nats")]
    pub toolchain: Vec<String>,

    /// How long NATS or the store may take to answer before the node goes on without it
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = seconds)]
    pub fleet_timeout: Duration,

    /// How long to wait for another node's compile, its time in the queue included
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = seconds)]
    pub fleet_wait: Duration,

    /// How long a dead node keeps its leases and jobs. The fleet's first node sets it for all
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = lease)]
    pub lease: Duration,

    /// The most space in the shared store; the least recently used entries make room
    #[arg(long, value_name = "SIZE", default_value = "100GiB", value_parser = size)]
    pub shared_max_size: u64,

    /// How long an entry stays in the shared store after its last use, such as 12h or 90d
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = seconds)]
    pub shared_max_age: Duration,

    /// How often one node of the fleet applies those two limits
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = seconds)]
    pub shared_gc_period: Duration,

    /// With no credentials for the store in the environment, ask the cloud's metadata service for some
    #[arg(long, requires = "shared_store")]
    pub instance_credentials: bool,
}

impl FleetFlags {
    /// `None` for a daemon that is in no fleet.
    pub fn nats(&self) -> Option<NatsConfig> {
        (!self.nats.is_empty()).then(|| NatsConfig {
            urls: self.nats.clone(),
            creds: self.nats_creds.clone(),
            ca: self.nats_ca.clone(),
            cert: self.nats_cert.clone(),
            key: self.nats_key.clone(),
            replicas: self.nats_replicas,
            fleet_name: self.fleet_name.clone(),
            timeout: self.fleet_timeout,
            lease: self.lease,
        })
    }
}

/// It becomes a part of subjects and of the names of streams.
fn fleet_name(text: &str) -> Result<String, &'static str> {
    let fits = (1..=32).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    fits.then(|| text.into()).ok_or("write up to 32 letters, digits and hyphens")
}

fn hash_prefix(text: &str) -> Result<String, &'static str> {
    let fits = (6..=64).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    fits.then(|| text.to_ascii_lowercase())
        .ok_or("write 6 to 64 hexadecimal digits; see `kiln stats --fleet`")
}

fn lease(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?).filter(|lease| lease.as_secs() >= 1).ok_or_else(|| "the least is 1 second".into())
}
