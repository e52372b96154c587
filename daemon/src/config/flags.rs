//! The daemon's flags.

use super::{
    caches::CacheFlags,
    fleet::FleetFlags,
    units::{artifact_size, group_size, input_size, seconds, size, tenant_size},
};
use crate::auth::AccessConfig;
use clap::{Parser, ValueEnum, value_parser};
use kiln_compile::Limits;
use kiln_proto::{Address, Family};
use kiln_store::{Collector, Shares, Tenant};
use std::{path::PathBuf, thread::available_parallelism, time::Duration};

/// The kiln compile server and cache.
///
/// Prints each address on stdout once it accepts connections, and logs to stderr.
#[derive(Parser)]
#[command(name = "kilnd", version)]
pub struct Config {
    /// unix:PATH, HOST:PORT or https://HOST:PORT; may be repeated [default: unix:DIR/kilnd.sock]
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<Address>,

    /// Serve the status page, /metrics, /healthz and /readyz there; an address as for --listen
    #[arg(long, value_name = "ADDR")]
    pub http: Option<Address>,

    /// The store's folder [default: $KILN_DIR, or kiln in your cache folder]
    #[arg(long)]
    pub dir: Option<PathBuf>,

    /// The most disk space for the store; the least recently used entries make room
    #[arg(long, value_name = "SIZE", env = "KILN_MAX_SIZE", default_value = "10GiB", value_parser = size)]
    pub max_size: u64,

    /// The most that a tenant may have in this store, and in the shared one; may be repeated
    #[arg(long, value_name = "TENANT=SIZE", value_parser = tenant_size)]
    tenant_size: Vec<(Tenant, u64)>,

    /// Memory for recently used small artifacts
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size)]
    pub memory_cache: u64,

    /// The most worker processes, over all target families; with 0, other nodes compile [default: one per core]
    #[arg(long, value_name = "N", env = "KILN_WORKERS", value_parser = value_parser!(u32).range(0..=4096))]
    workers: Option<u32>,

    /// The target families to have workers for, such as cpu,nvvm [default: all]
    #[arg(long, value_name = "FAMILY", value_delimiter = ',')]
    targets: Vec<Family>,

    /// The most distinct misses in progress; more are told to try again
    #[arg(long, value_name = "N", default_value = "4096", value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub max_queue: u32,

    /// The largest module to accept
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = input_size)]
    pub max_input: u64,

    /// The largest artifact to make, download or import, before compression
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = artifact_size)]
    pub max_artifact: u64,

    /// The largest group of files that a client may store
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = group_size)]
    pub max_group: u64,

    /// How long a client that has fallen silent keeps its lease on a group
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub group_expiry: Duration,

    /// The longest that any client keeps its lease on a group
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub group_hold: Duration,

    /// The time limit for parsing a module, and again for lowering it
    #[arg(long, value_name = "SECONDS", env = "KILN_JOB_TIMEOUT", default_value = "600", value_parser = seconds)]
    pub job_timeout: Duration,

    /// The memory limit of one job; 0 for none
    #[arg(long, value_name = "SIZE", env = "KILN_JOB_MEMORY", default_value = "16GiB", value_parser = size)]
    pub job_memory: u64,

    /// How long a client may pause in sending a request, or in reading its answer
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub max_stall: Duration,

    /// Exit after this long with no request and no work [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub idle_timeout: Option<Duration>,

    /// How long work in progress may take once the daemon is told to stop
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub shutdown_grace: Duration,

    /// The worker program [default: kiln-worker beside kilnd, or on PATH]
    #[arg(long, value_name = "PATH")]
    pub worker_program: Option<PathBuf>,

    /// Listen beyond loopback, although the kernel cannot confine workers
    #[arg(long)]
    pub allow_unconfined: bool,

    /// Let workers and their tools use any file and the network, as a wrapper script may need to
    #[arg(long, env = "KILN_NO_CONFINEMENT", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_confinement: bool,

    /// error, warn, info, or debug, which adds a line for every hit
    #[arg(long, value_name = "LEVEL", env = "KILN_LOG_LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Export requests as traces to this OpenTelemetry collector, such as http://HOST:4318 [default: none]
    #[arg(long, value_name = "URL", env = "OTEL_EXPORTER_OTLP_ENDPOINT", hide_env_values = true)]
    pub otlp_endpoint: Option<String>,

    /// Given by the client that starts its user's own daemon; see `GetServerResponse.setup`.
    #[arg(long, hide = true)]
    pub setup: Option<String>,

    #[command(flatten)]
    pub access: AccessConfig,

    #[command(flatten)]
    pub caches: CacheFlags,

    #[command(flatten)]
    pub fleet: FleetFlags,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Config {
    pub fn workers(&self) -> u32 {
        self.workers.unwrap_or_else(|| available_parallelism().map_or(1, |cores| cores.get() as u32))
    }

    pub fn node_name(&self) -> String {
        let host = || rustix::system::uname().nodename().to_string_lossy().into();
        self.fleet.node_name.clone().unwrap_or_else(host)
    }

    /// Those that flags name.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.listen.iter().chain(&self.http).chain(&self.caches.cache_http).chain(&self.caches.cache_redis)
    }

    /// Of a store of `max_bytes`.
    pub fn shares(&self, max_bytes: u64) -> Shares {
        Shares { max_bytes, sizes: self.tenant_size.iter().cloned().collect() }
    }

    pub fn collector(&self) -> Collector {
        let FleetFlags { shared_max_size, shared_max_age, shared_gc_period, lease, .. } = self.fleet;
        Collector {
            shares: self.shares(shared_max_size),
            max_age: shared_max_age,
            period: shared_gc_period,
            grace: lease,
        }
    }

    pub fn job_limits(&self) -> Limits {
        Limits {
            memory_bytes: if self.job_memory == 0 { u64::MAX } else { self.job_memory },
            microseconds: self.job_timeout.as_micros() as u64,
            artifact_bytes: self.max_artifact,
            input_bytes: self.max_input,
        }
    }

    /// The families that this node has workers for.
    pub fn families(&self) -> Vec<Family> {
        let wanted = |family: &Family| self.targets.is_empty() || self.targets.contains(family);
        Family::ALL.into_iter().filter(|family| self.workers() > 0 && wanted(family)).collect()
    }
}
