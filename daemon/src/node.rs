//! Puts a node together, and says how it is doing.

use crate::{
    config::Config,
    groups::{GROUPS, Groups},
    spaces,
    telemetry::{Counters, Metrics},
};
use kiln_cluster::{Cluster, Fleet, FleetConfig, Limit};
use kiln_compile::{Compiler, CompilerConfig, Delegator, Pool, Toolchains, toolset_of};
use kiln_proto::{Digest, Family, MAX_GROUP_BYTES, v1};
use kiln_store::{
    Bucket, Folder, Local, LocalConfig, Shared, SpaceStats, Store, SystemClock, disk::SystemDisk,
    open_object_store, remote::Away,
};
use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a report that others wait for waits itself for the store's catalog. Without that, it counts no entries.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// What every protocol's handlers work with.
pub struct Node {
    pub config: Config,
    pub folder: Folder,
    pub name: String,
    pub cluster: Arc<Cluster>,
    pub compiler: Arc<Compiler>,
    pub groups: Arc<Groups>,
    /// On the distinct misses and the uploads in progress.
    pub queue: Limit,
    pub counters: Counters,
    pub metrics: Arc<Metrics>,
    pub started: Instant,
    pub stopping: CancellationToken,
}

impl Node {
    /// It reads no entry, and connects to nothing.
    pub async fn new(config: Config, folder: Folder) -> io::Result<Node> {
        let (name, tasks) = (config.node_name(), TaskTracker::new());
        let store = Arc::new(open_store(&config, &folder, name.clone())?);
        store.local.prepare().await;
        let (mut fleet, mut delegator) = (None, None);
        if let Some(nats) = config.fleet.nats() {
            let (node_id, cursor_file) = (node_id(&name, &folder), folder.state_file("fleet-evictions"));
            let settings = FleetConfig {
                nats,
                node_id,
                slots: config.workers(),
                patience: config.fleet.fleet_wait,
                cursor_file,
            };
            let joined = Arc::new(Fleet::new(settings, store.clone(), tasks.clone()).await?);
            let (wanted, file) = (config.fleet.toolchain.clone(), folder.state_file("fleet-toolchains"));
            delegator = Some(Delegator::new(joined.clone(), store.clone(), wanted, file).await);
            fleet = Some(joined);
        }
        let cluster = Arc::new(Cluster::new(store, fleet, tasks));

        let refusal = format!("the daemon's queue is full ({} misses; see --max-queue)", config.max_queue);
        let (queue, metrics) = (Limit::new(config.max_queue, refusal), Arc::<Metrics>::default());
        let (program, observer) =
            (config.worker_program.as_ref().map(std::path::absolute).transpose()?, metrics.clone());
        let parts = CompilerConfig {
            workers: Pool::new(
                config.workers(),
                config.job_limits(),
                !config.no_confinement,
                folder.scratch(),
            ),
            toolchains: Toolchains::new(config.families(), program, folder.state_file("toolchain")),
            delegator,
            queue: queue.clone(),
            on_lowered: Box::new(move |target, time| observer.lowered(target, time)),
        };
        Ok(Node {
            compiler: Arc::new(Compiler::new(&cluster, parts)),
            groups: Arc::new(Groups::new(cluster.clone(), config.max_queue, config.group_hold)),
            counters: Counters::default(),
            started: Instant::now(),
            stopping: CancellationToken::new(),
            config,
            folder,
            name,
            cluster,
            queue,
            metrics,
        })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.cluster.store
    }

    pub fn stop(&self) {
        self.folder.announce_stop();
        self.stopping.cancel();
    }

    /// Of the entries that users see.
    pub fn entry_stats(&self, part: fn(&SpaceStats) -> u64) -> u64 {
        let spaces = self.store().local.stats().spaces;
        spaces::WITH_MANIFEST.iter().filter_map(|space| spaces.get(space)).map(part).sum()
    }

    pub async fn stats(&self) -> v1::GetStatsResponse {
        let (Node { counters, compiler, .. }, local) = (self, &self.store().local);
        let _ = timeout(LOAD_PATIENCE, local.load()).await;
        let (stored, (workers, busy_workers)) = (local.stats(), compiler.workers.alive_and_busy());
        let mut stats = v1::GetStatsResponse {
            requests: counters.requests.get(),
            hits: counters.hits.get(),
            joined: counters.joined.get(),
            failures: counters.failures.get(),
            refusals: counters.refusals.get(),
            compiles: compiler.workers.compiles.get(),
            units_compiled: compiler.workers.units_compiled.get(),
            crashes: compiler.workers.crashes.get(),
            seconds_saved: counters.microseconds_saved.get() as f64 / 1e6,
            entries: self.entry_stats(|space| space.entries),
            bytes: self.entry_stats(|space| space.record_bytes) + stored.blob_bytes,
            disk_bytes: stored.disk_bytes,
            max_disk_bytes: self.config.max_size,
            evictions: self.entry_stats(|space| space.evictions),
            store_faults: stored.faults,
            store_outage: local.outage().unwrap_or_default(),
            failed_checks: compiler.failed_checks.get(),
            workers,
            busy_workers,
            queued: self.queue.in_use(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            awaiting: self.cluster.awaited_leases() as u32,
            ..Default::default()
        };
        self.groups.report(&mut stats);
        if let Some(shared) = &self.store().shared {
            stats.shared_store = shared.bucket.remote.status();
            stats.shared_requests = shared.bucket.remote.calls.get();
            stats.shared_downloads = shared.downloads.get();
            stats.shared_faults = shared.faults.get();
            stats.unshared = stored.unshared;
        }
        if let Some(fleet) = &self.cluster.fleet {
            fleet.report(&mut stats);
        }
        stats
    }

    pub async fn describe(&self) -> v1::Node {
        let class = self.cluster.fleet.as_ref().and_then(|fleet| fleet.own_class()).unwrap_or_default();
        v1::Node {
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            max_workers: self.config.workers(),
            families: self.compiler.toolchains.families.iter().map(Family::to_string).collect(),
            toolset: toolset_of(&class).into(),
            stats: Some(self.stats().await),
        }
    }

    /// Every node, this one included.
    pub async fn nodes(&self) -> Result<Vec<v1::Node>, Away> {
        match &self.cluster.fleet {
            Some(fleet) => fleet.nodes().await,
            None => Ok(vec![self.describe().await]),
        }
    }
}

fn open_store(config: &Config, folder: &Folder, node_name: String) -> io::Result<Store> {
    let open_shared = |url: &String| {
        let objects = open_object_store(url, config.fleet.instance_credentials).map_err(|error| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("--shared-store: {error}"))
        })?;
        let (bucket, max_artifact) =
            (Bucket::new(objects, config.fleet.fleet_timeout, folder.scratch()), config.max_artifact);
        io::Result::Ok(Arc::new(Shared::new(bucket, move |space| {
            if space == GROUPS { MAX_GROUP_BYTES } else { max_artifact }
        })))
    };
    let shared = config.fleet.shared_store.as_ref().map(open_shared).transpose()?;
    let local =
        LocalConfig { root: folder.store(), max_bytes: config.max_size, max_memory: config.memory_cache };
    Ok(Store::new(node_name, Local::new(local, Arc::new(SystemDisk), Arc::new(SystemClock)), shared))
}

/// Readable, but with nothing that means something in a subject. Nodes may share a host.
fn node_id(name: &str, folder: &Folder) -> String {
    let plain: String =
        name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let host = rustix::system::uname();
    let place = Digest::of(format!("{:?}", (name, host.nodename(), &folder.dir)).as_bytes());
    format!("{plain}-{:.12}", place.to_string())
}
