use crate::{
    lease::{Grant, LeaseTable, Leases},
    *,
};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use kiln_proto::{Failure, Key, v1::Outcome};
use kiln_store::{disk::SystemDisk, remote::Away, *};
use object_store::memory::InMemory;
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};
use tokio::{
    sync::broadcast,
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::task::TaskTracker;

pub const LEASE: Duration = Duration::from_secs(15);
pub const PATIENCE: Duration = Duration::from_secs(1800);

pub fn id(number: u8) -> EntryId {
    EntryId::new(&Tenant::default(), Space::new("text", Rule::FirstWins), Key::from_bytes([number; 32]))
}

#[derive(Debug, Clone, PartialEq)]
pub struct Text(pub String);

impl Value for Text {
    async fn find(store: &Store, id: &EntryId, reach: Reach) -> Option<Text> {
        Some(Text(String::from_utf8(store.get(id, reach).await?.record.to_vec()).unwrap()))
    }
}

/// What the nodes of a fleet share: the object store, and names with their revisions and last renewals.
pub struct Servers {
    objects: Arc<InMemory>,
    leases: Mutex<HashMap<String, (u64, Instant)>>,
    revisions: Counter,
    endings: broadcast::Sender<(String, Bytes)>,
}

/// One node's view of the leases, which can be cut.
pub struct Link {
    servers: Arc<Servers>,
    pub is_cut: AtomicBool,
}

impl Link {
    /// Writes the lease anew, if it has this revision: 0 for none.
    fn write(&self, name: &str, revision: u64) -> Option<u64> {
        if self.is_cut.load(SeqCst) || self.revision(name) != revision {
            return None;
        }
        self.servers.revisions.add(1);
        self.servers
            .leases
            .lock()
            .unwrap()
            .insert(name.into(), (self.servers.revisions.get(), Instant::now()));
        Some(self.servers.revisions.get())
    }

    fn revision(&self, name: &str) -> u64 {
        let leases = self.servers.leases.lock().unwrap();
        leases.get(name).filter(|(_, renewed)| renewed.elapsed() < LEASE).map_or(0, |(revision, _)| *revision)
    }
}

#[async_trait]
impl LeaseTable for Link {
    async fn endings(&self, name: &str) -> Result<BoxStream<'static, Bytes>, Away> {
        if self.is_cut.load(SeqCst) {
            return Err(Away("cut".into()));
        }
        let name = name.to_owned();
        let all = stream::unfold(self.servers.endings.subscribe(), async |mut all| {
            Some((all.recv().await.ok()?, all))
        });
        Ok(all.filter_map(move |(of, ending)| std::future::ready((of == name).then_some(ending))).boxed())
    }

    async fn create(&self, name: &str) -> Result<Option<Grant>, Away> {
        Ok(self.write(name, 0).map(|revision| Grant { revision, renewal_period: LEASE / 3 }))
    }

    async fn renew(&self, name: &str, revision: u64) -> Option<u64> {
        self.write(name, revision)
    }

    async fn release(&self, name: &str, revision: u64, ending: Bytes) {
        if self.write(name, revision).is_some() {
            self.servers.leases.lock().unwrap().remove(name);
        }
        if !self.is_cut.load(SeqCst) {
            let _ = self.servers.endings.send((name.into(), ending));
        }
    }

    async fn is_worth_waiting_for(&self, name: &str) -> bool {
        !self.is_cut.load(SeqCst) && self.revision(name) != 0
    }
}

pub struct Node {
    pub cluster: Arc<Cluster>,
    pub memoizer: Arc<Memoizer<Text>>,
    pub link: Arc<Link>,
    _folder: tempfile::TempDir,
}

/// Each admits two misses at once.
pub fn fleet<const N: usize>() -> [Node; N] {
    let (objects, leases, revisions) = Default::default();
    let servers = Arc::new(Servers { objects, leases, revisions, endings: broadcast::Sender::new(64) });
    [(); N].map(|()| {
        let (folder, tasks) = (tempfile::tempdir().unwrap(), TaskTracker::new());
        let bucket = Bucket::new(Box::new(servers.objects.clone()), LEASE, Scratch::new(folder.path()));
        let shared = Arc::new(Shared::new(bucket, |_| u64::MAX));
        let config = LocalConfig {
            root: folder.path().into(),
            shares: (1 << 30).into(),
            max_memory: 0,
            label_of: |_, _| String::new(),
        };
        let local = Local::new(config, Arc::new(SystemDisk), Arc::new(SystemClock));
        let store = Arc::new(Store::new("node".into(), local, Some(shared.clone())));
        tokio::spawn(async move { shared.stay_connected().await });
        let link = Arc::new(Link { servers: servers.clone(), is_cut: AtomicBool::new(false) });
        let leases = Leases::new(Some(link.clone()), PATIENCE, tasks.clone());
        let cluster = Arc::new(Cluster { store, fleet: None, tasks, leases });
        let memoizer = Memoizer::new(cluster.clone(), Some(Limit::new(2, "full".into())));
        Node { cluster, memoizer, link, _folder: folder }
    })
}

/// A call of `memoize` in progress.
pub struct Call {
    pub task: JoinHandle<(Result<Memoized<Text>, Failure>, Duration)>,
    pub has_waited: Arc<AtomicBool>,
}

impl Node {
    /// Asks for an entry, with a maker that takes so many seconds to give `made`. It returns a moment later, when the
    /// call has found its place.
    pub async fn ask(&self, number: u8, seconds: u64, made: Result<&'static str, Failure>) -> Call {
        let (memoizer, has_waited) = (self.memoizer.clone(), Arc::<AtomicBool>::default());
        let make = move || async move {
            sleep(Duration::from_secs(seconds)).await;
            let text = made?;
            assert_ne!(text, "panic");
            let result = Memoized { value: Text(text.into()), outcome: Outcome::Compiled };
            Ok(Made { result, entry: Some(Entry::new(text, Vec::new())) })
        };
        let (flag, start) = (has_waited.clone(), Instant::now());
        let task = tokio::spawn(async move {
            (
                memoizer
                    .memoize(&id(number), &Principal::default(), make, move || flag.store(true, SeqCst))
                    .await,
                start.elapsed(),
            )
        });
        sleep(Duration::from_millis(1)).await;
        Call { task, has_waited }
    }
}

impl Call {
    /// The text or the failure's summary, the outcome, and the whole seconds that it took, rounded.
    pub async fn end(self) -> (String, Option<Outcome>, u64) {
        let (result, took) = self.task.await.unwrap();
        let seconds = took.as_secs_f64().round() as u64;
        match result {
            Ok(Memoized { value, outcome }) => (value.0, Some(outcome), seconds),
            Err(failure) => (failure.summary, None, seconds),
        }
    }
}

pub fn got(text: &str, outcome: Outcome, seconds: u64) -> (String, Option<Outcome>, u64) {
    (text.into(), Some(outcome), seconds)
}

pub fn failed(summary: &str, seconds: u64) -> (String, Option<Outcome>, u64) {
    (summary.into(), None, seconds)
}
