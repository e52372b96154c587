//! `kiln pin` and `kiln unpin`.

use crate::{Exit, evict::each_key, filter::not_empty};
use kiln::Client;

#[derive(clap::Args)]
pub struct Args {
    /// Keys, or unique prefixes of them
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,

    /// Whose entries they are [default: yours]
    #[arg(long, value_parser = not_empty)]
    tenant: Option<String>,
}

pub async fn run(client: &Client, args: Args, is_pin: bool) -> Exit {
    let client = client.for_tenant(args.tenant);
    each_key(&args.keys, async |key| {
        if is_pin { client.pin(key).await } else { client.unpin(key).await }.map(drop)
    })
    .await
}
