use super::{faulty_disk::FaultyDisk, faulty_objects::FaultyObjects};
use crate::*;
use futures_util::TryStreamExt;
use kiln_proto::Key;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};
use tempfile::TempDir;

pub const LARGE: u64 = 1 << 30;

pub const SAME: Space = Space::new("same", Rule::Reproducible);
pub const FIRST: Space = Space::new("first", Rule::FirstWins);
pub const LAST: Space = Space::new("last", Rule::Replaceable);

/// It ticks once for each reading.
#[derive(Default)]
pub struct TestClock(AtomicU64);

impl TestClock {
    pub fn set(&self, time: Duration) {
        self.0.store(time.as_micros() as u64, SeqCst);
    }
}

impl Clock for TestClock {
    fn now(&self) -> u64 {
        self.0.fetch_add(1, SeqCst)
    }
}

/// One node's folder, disk and clock.
pub struct Machine {
    pub folder: TempDir,
    pub disk: Arc<FaultyDisk>,
    pub clock: Arc<TestClock>,
}

impl Machine {
    pub fn new() -> Machine {
        Machine { folder: TempDir::new().unwrap(), disk: Arc::default(), clock: Arc::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With no memory tier, so that every read is from disk.
    pub fn open(&self, max_bytes: u64) -> Store {
        self.open_with(max_bytes, 0, None)
    }

    pub fn open_with(&self, max_bytes: u64, max_memory: u64, shared: Option<Arc<Shared>>) -> Store {
        self.open_for(max_bytes.into(), max_memory, shared)
    }

    pub fn open_for(&self, shares: Shares, max_memory: u64, shared: Option<Arc<Shared>>) -> Store {
        let label_of = |space: Space, _: &[u8]| space.name().into();
        // As `Folder::open` does.
        disk::remove(&self.path("scratch")).unwrap();
        let config = LocalConfig { root: self.folder.path().into(), shares, max_memory, label_of };
        Store::new("node".into(), Local::new(config, self.disk.clone(), self.clock.clone()), shared)
    }

    /// A store that is connected to `objects`.
    pub async fn join(&self, objects: &FaultyObjects) -> Arc<Store> {
        let bucket = Bucket::new(
            Box::new(objects.clone()),
            Duration::from_secs(3),
            Scratch::new(&self.path("scratch")),
        );
        let shared = Arc::new(Shared::new(bucket, |_| LARGE));
        let store = Arc::new(self.open_with(LARGE, LARGE, Some(shared.clone())));
        let connected = shared.clone();
        tokio::spawn(async move { connected.stay_connected().await });
        if shared.bucket.remote.ready().await.is_ok() {
            let _ = shared.bucket.has_conditional_puts().await;
        }
        store
    }

    /// Every file under one of the store's folders.
    pub fn files(&self, name: &str) -> Vec<PathBuf> {
        files(&self.path(name))
    }

    pub fn copy(&self) -> Machine {
        let copy = Machine { clock: self.clock.clone(), ..Machine::new() };
        for file in files(self.folder.path()) {
            let to = copy.folder.path().join(file.strip_prefix(self.folder.path()).unwrap());
            fs::create_dir_all(to.parent().unwrap()).and_then(|()| fs::copy(file, to)).unwrap();
        }
        copy
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(children) => children.flat_map(|child| files(&child.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.into())),
    }
}

pub fn id(space: Space, number: u8) -> EntryId {
    EntryId::new(&Tenant::default(), space, Key::from_bytes([number; 32]))
}

/// Bytes that do not compress.
pub fn noise(seed: u8, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn entry(bytes: &[u8]) -> Entry {
    Entry::new("a record", vec![Body::from_bytes(bytes.to_vec().into())])
}

/// Says whether the key has these bytes now.
pub async fn put(store: &Store, id: &EntryId, bytes: &[u8]) -> bool {
    matches!(store.put(id, entry(bytes), &Principal::default()).await, Ok(None))
}

pub async fn pin(store: &Store, id: &EntryId) -> Result<u64, PinError> {
    store.pin(id, &[], &LARGE.into()).await
}

/// Its blobs, as a client would be sent them. `None` also where that breaks off.
pub async fn content(store: &Store, id: &EntryId) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for blob in &store.get(id, Reach::Shared).await?.blobs {
        bytes.extend(blob.pieces().try_collect::<Vec<_>>().await.ok()?.concat());
    }
    Some(bytes)
}

/// The least recently used first, by the first byte of their keys.
pub async fn order(store: &Store) -> Vec<u8> {
    store.local.list(|_| true).await.unwrap().entries.iter().map(|(id, _)| id.key.as_bytes()[0]).collect()
}
