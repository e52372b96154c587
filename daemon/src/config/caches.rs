//! The flags for other tools' caches.

use super::units::{artifact_size, seconds};
use clap::Args;
use kiln_proto::{Address, BadRequest};
use std::time::Duration;

/// redis-py 7 takes a frame of Python's stack for each sign of life that it gets while it waits.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

#[derive(Args)]
#[command(next_help_heading = "Other tools' caches")]
pub struct CacheFlags {
    /// Serve an HTTP and WebDAV cache there, for Bazel, ccache and sccache; an address as for --listen,
    /// and may be repeated
    #[arg(long, value_name = "ADDR")]
    pub cache_http: Vec<Address>,

    /// Speak Redis there, for PyTorch, Triton, ccache and sccache; an address as for --listen, and may
    /// be repeated
    #[arg(long, value_name = "ADDR", value_parser = redis_address)]
    pub cache_redis: Vec<Address>,

    /// The longest that such a tool is kept waiting while another client makes its entry
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = wait)]
    pub cache_wait: Duration,

    /// The largest value or blob that such a tool may store
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = artifact_size)]
    pub max_value: u64,
}

fn redis_address(text: &str) -> Result<Address, BadRequest> {
    text.replacen("redis://", "http://", 1).replacen("rediss://", "https://", 1).parse()
}

fn wait(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?).filter(|wait| *wait <= LONGEST_WAIT).ok_or_else(|| "the most is 15m".into())
}
