//! Fleets of real daemons, with real NATS and S3 servers. `scripts/fleet-servers.sh` installs those.

mod access;
mod calls;
mod collector;
mod cost;
mod evict;
mod failover;
mod failures;
mod fair;
mod fleet;
mod gate;
mod groups;
mod inspect;
mod limits;
mod load;
mod mixed;
mod monitor;
mod once;
mod outages;
mod proxy;
mod quirks;
mod servers;
mod store;
mod tenants;
mod tokens;
mod traces;
mod units;

use calls::{assert_no_outage, block_on, client, compile, get, put, remove, request, status, total};
