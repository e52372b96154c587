//! Puts a node together.

use crate::{
    auth::Access,
    caches::{BLOBS, Caches, VALUES},
    config::Config,
    groups::{GROUPS, Groups},
    spaces,
    telemetry::{Counters, Metrics},
};
use kiln_cluster::{Cluster, Fleet, FleetConfig, Limit};
use kiln_compile::{Compiler, CompilerConfig, Delegator, Pool, Toolchains};
use kiln_proto::{Digest, MAX_GROUP_BYTES};
use kiln_store::{
    Bucket, Counter, Folder, Local, LocalConfig, Shared, Store, SystemClock, disk::SystemDisk,
    open_object_store,
};
use std::{io, sync::Arc, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What every protocol's handlers work with.
pub struct Node {
    pub config: Config,
    pub access: Arc<Access>,
    pub folder: Folder,
    pub name: String,
    pub cluster: Arc<Cluster>,
    pub compiler: Arc<Compiler>,
    pub groups: Arc<Groups>,
    pub caches: Arc<Caches>,
    /// On the distinct misses and the uploads in progress.
    pub queue: Limit,
    /// Calls of any protocol, to tell when the daemon is idle.
    pub begun: Counter,
    /// Has a token for each call that has more to send. The daemon waits for those before it exits.
    pub replying: TaskTracker,
    pub counters: Arc<Counters>,
    pub metrics: Arc<Metrics>,
    pub started: Instant,
    pub stopping: CancellationToken,
}

impl Node {
    /// It reads no entry, and connects to nothing.
    pub async fn new(config: Config, access: Arc<Access>, folder: Folder) -> io::Result<Node> {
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
        let (counters, stopping) = (Arc::<Counters>::default(), CancellationToken::new());
        let caches = Caches::new(
            &config,
            cluster.clone(),
            counters.clone(),
            queue.clone(),
            folder.scratch(),
            stopping.clone(),
        );
        Ok(Node {
            compiler: Arc::new(Compiler::new(&cluster, parts)),
            groups: Arc::new(Groups::new(cluster.clone(), config.max_queue, config.group_hold)),
            caches: Arc::new(caches),
            begun: Counter::default(),
            replying: TaskTracker::new(),
            started: Instant::now(),
            counters,
            stopping,
            access,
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
}

fn open_store(config: &Config, folder: &Folder, node_name: String) -> io::Result<Store> {
    let open_shared = |url: &String| {
        let objects = open_object_store(url, config.fleet.instance_credentials).map_err(|error| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("--shared-store: {error}"))
        })?;
        let bucket = Bucket::new(objects, config.fleet.fleet_timeout, folder.scratch());
        let (max_artifact, max_value) = (config.max_artifact, config.caches.max_value);
        io::Result::Ok(Arc::new(Shared::new(bucket, move |space| match space {
            GROUPS => MAX_GROUP_BYTES,
            VALUES | BLOBS => max_value,
            _ => max_artifact,
        })))
    };
    let shared = config.fleet.shared_store.as_ref().map(open_shared).transpose()?;
    let local = LocalConfig {
        root: folder.store(),
        shares: config.shares(config.max_size),
        max_memory: config.memory_cache,
        label_of: spaces::namespace_of,
    };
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
