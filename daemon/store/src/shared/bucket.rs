//! Objects in the shared store: each request with a deadline, and each body compressed and checked.

use super::layout::{ABSENT, Object};
use crate::{
    blocking::bulk,
    body::{Body, Scratch, Spool, ZSTD_LEVEL},
    record::MAX_RECORD_BYTES,
    remote::{Away, Remote, bounded},
    seal,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use kiln_proto::{Digest, Key};
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, path::Path};
use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tokio::{sync::Semaphore, time::sleep};

/// A burst of misses waits here, where its deadlines do not run yet, and not in the store's queue.
const MAX_TRANSFERS: usize = 32;

/// Larger bodies are uploaded in parts of this size. S3 takes none smaller.
const PART_BYTES: u64 = 5 << 20;

/// An upload shows no progress, so its deadline grows with its size.
const SLOWEST_BYTES_PER_SECOND: f64 = 1e6;

/// How a condition is refused: with 501 or 400, or by a client that was told not to try. These come only as text.
const REFUSALS: [&str; 3] = ["501 not implemented", "400 bad request", "not yet implemented"];

pub struct Bucket {
    pub remote: Remote,
    store: Box<dyn ObjectStore>,
    transfers: Semaphore,
    scratch: Scratch,
    has_conditional_puts: AtomicBool,
}

/// Why a read gave nothing.
#[derive(Debug)]
pub enum ReadError {
    Missing,
    Damaged,
    /// The store, or only this object, cannot be read now.
    Failed(Away),
}

impl From<Away> for ReadError {
    fn from(away: Away) -> ReadError {
        ReadError::Failed(away)
    }
}

impl Bucket {
    pub fn new(store: Box<dyn ObjectStore>, deadline: Duration, scratch: Scratch) -> Bucket {
        let (remote, transfers) = (Remote::new("the shared store", deadline), Semaphore::new(MAX_TRANSFERS));
        Bucket { remote, store, transfers, scratch, has_conditional_puts: AtomicBool::new(false) }
    }

    /// Whether the store answers, has the bucket and takes the credentials. A read alone would not tell a missing
    /// bucket from a missing object.
    pub(crate) async fn probe(&self, deadline: Duration) -> Result<(), String> {
        let path = Path::from(ABSENT);
        let mut nothing = self.store.list(Some(&path));
        let read = async { if_found(self.store.head(&path).await) };
        bounded(deadline, async { tokio::try_join!(nothing.try_next(), read) }).await.map(drop)
    }

    /// Makes one request. If that fails, a probe tells an outage from trouble with one object. For a request that
    /// hangs the probe is made meanwhile, so that no caller waits longer than `deadline`.
    async fn request<T>(
        &self,
        deadline: Duration,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Away> {
        let lead = self.remote.deadline / 2;
        let judged = async {
            let (mut request, mut probe) = (pin!(bounded(deadline, request)), pin!(self.probe(lead)));
            let is_up = tokio::select! {
                biased;
                answer = &mut request => return judge(answer, async { probe.await.is_ok() }).await,
                probed = async { sleep(deadline - lead).await; probe.as_mut().await } => probed.is_ok(),
            };
            judge(request.await, async { is_up }).await
        };
        self.remote
            .unless_away(judged)
            .await?
            .map_err(|why| Away::new(format!("the shared store failed: {why}")))
    }

    /// The same, counted. One that changes the store says how many `bytes` it uploads, and gets time for those.
    async fn call<T>(
        &self,
        bytes: Option<usize>,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Away> {
        self.remote.calls.add(1);
        let allowance = Duration::from_secs_f64(bytes.unwrap_or(0) as f64 / SLOWEST_BYTES_PER_SECOND);
        let answer = self.request(self.remote.deadline + allowance, async {
            match request.await {
                // A node may be allowed to read and no more.
                Err(Error::PermissionDenied { path, .. }) if bytes.is_some() => Ok(Err(path)),
                other => other.map(Ok),
            }
        });
        answer.await?.map_err(|path| Away(format!("the shared store does not let this node change {path}")))
    }

    /// Gives an object to `sink`, piece by piece, unless it is longer than `sink` has room for.
    async fn download<W: Write + Send + 'static>(&self, path: &Path, mut sink: W) -> Result<W, ReadError> {
        let _transfer = self.transfers.acquire().await;
        let found = self.call(None, async { if_found(self.store.get(path).await) }).await?;
        let mut pieces = found.ok_or(ReadError::Missing)?.into_stream();
        while let Some(piece) = self.request(self.remote.deadline, pieces.try_next()).await? {
            sink = bulk(move || sink.write_all(&piece).and_then(|()| sink.flush()).map(|()| sink))
                .await
                .map_err(unwritten)?;
        }
        Ok(sink)
    }

    async fn read(&self, path: &Path) -> Result<Vec<u8>, ReadError> {
        Ok(self.download(path, Capped { sink: Vec::new(), room: MAX_RECORD_BYTES }).await?.sink)
    }

    /// The body that [`Bucket::write_body`] stored, if it has this digest.
    pub(crate) async fn read_body(&self, path: &Path, digest: Digest, size: u64) -> Result<Body, ReadError> {
        let spool = Capped { sink: Spool::new(&self.scratch), room: size };
        let decoder = zstd::stream::write::Decoder::new(spool).map_err(local)?;
        let body = self.download(path, decoder).await?.into_inner().sink.finish();
        Some(body).filter(|body| (body.digest, body.size) == (digest, size)).ok_or(ReadError::Damaged)
    }

    pub(crate) async fn write(&self, path: &Path, bytes: Bytes) -> Result<(), Away> {
        let _transfer = self.transfers.acquire().await;
        self.call(Some(bytes.len()), self.store.put(path, bytes.into())).await.map(drop)
    }

    /// Writes an object unless there is one, and says whether it did. See [`Bucket::has_conditional_puts`].
    pub(crate) async fn create(&self, path: &Path, bytes: Bytes) -> Result<bool, Away> {
        let _transfer = self.transfers.acquire().await;
        self.call(Some(bytes.len()), async {
            match self.store.put_opts(path, bytes.into(), PutMode::Create.into()).await {
                Err(Error::AlreadyExists { .. }) => Ok(false),
                other => other.map(|_| true),
            }
        })
        .await
    }

    /// Whether [`Bucket::create`] works. Some stores refuse its condition, and some ignore it. This finds out by trying,
    /// among the inputs, which is where every node that writes may do so. Only a yes is kept, since a refusal may have
    /// had another cause.
    pub(crate) async fn has_conditional_puts(&self) -> Result<bool, Away> {
        if self.has_conditional_puts.load(Relaxed) {
            return Ok(true);
        }
        let path = Object::Input(Key::from_bytes(*random_name().as_bytes())).path();
        self.write(&path, Bytes::new()).await?;
        let created = self.create(&path, Bytes::new()).await;
        let _ = self.delete(&path).await;
        let has = match created {
            Err(Away(why)) if REFUSALS.iter().any(|words| why.to_lowercase().contains(words)) => false,
            created => !created?,
        };
        Ok(self.has_conditional_puts.fetch_or(has, Relaxed) | has)
    }

    /// Stores `body` compressed. No reader sees a part of it.
    pub(crate) async fn write_body(&self, path: &Path, body: &Body) -> Result<(), Away> {
        let _transfer = self.transfers.acquire().await;
        self.remote.ready().await?;
        let frame = body.reader().and_then(|reader| zstd::stream::read::Encoder::new(reader, ZSTD_LEVEL));
        let (mut frame, mut part) = next_part(Box::new(frame.map_err(local)?)).await?;
        if (part.len() as u64) < PART_BYTES {
            return self.call(Some(part.len()), self.store.put(path, part.into())).await.map(drop);
        }
        let mut upload = self.call(Some(0), self.store.put_multipart(path)).await?;
        while !part.is_empty() {
            self.call(Some(part.len()), upload.put_part(part.into())).await?;
            (frame, part) = next_part(frame).await?;
        }
        self.call(Some(PART_BYTES as usize), upload.complete()).await.map(drop)
    }

    pub(crate) async fn delete(&self, path: &Path) -> Result<(), Away> {
        let _transfer = self.transfers.acquire().await;
        self.call(Some(0), async { if_found(self.store.delete(path).await) }).await.map(drop)
    }

    pub(crate) async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>, Away> {
        self.call(None, async { if_found(self.store.head(path).await) }).await
    }

    /// Shows every object under `folder` to `see`, in no order.
    pub(crate) async fn list(&self, folder: &str, mut see: impl FnMut(ObjectMeta)) -> Result<(), Away> {
        self.remote.calls.add(1);
        let mut objects = self.store.list(Some(&folder.into())).fuse();
        while let Some(object) = self.request(self.remote.deadline, objects.try_next()).await? {
            see(object);
        }
        Ok(())
    }

    /// The names of the folders in `folder`.
    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>, Away> {
        let listed = self.call(None, self.store.list_with_delimiter(Some(&folder.into()))).await?;
        Ok(listed.common_prefixes.iter().filter_map(|path| Some(path.filename()?.into())).collect())
    }

    pub(super) async fn read_sealed<T>(
        &self,
        object: Object,
        decode: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> Result<T, ReadError> {
        let path = object.path();
        seal::unseal(path.as_ref(), &self.read(&path).await?).and_then(decode).map_err(|_| ReadError::Damaged)
    }

    pub(super) async fn write_sealed(
        &self,
        object: Object,
        message: &impl prost::Message,
    ) -> Result<(), Away> {
        let path = object.path();
        self.write(&path, seal::seal(path.as_ref(), &message.encode_to_vec()).into()).await
    }

    /// Leaves the input of a job where another node can read it.
    #[tracing::instrument(target = "trace::stage", name = "upload", skip_all, fields(kiln.space = "input"))]
    pub async fn put_input(&self, job: Key, input: &Body) -> Result<(), Away> {
        self.write_body(&Object::Input(job).path(), input).await
    }

    #[tracing::instrument(target = "trace::stage", name = "fetch", skip_all, fields(kiln.space = "input"))]
    pub async fn input(&self, job: Key, digest: Digest, size: u64) -> Result<Body, ReadError> {
        self.read_body(&Object::Input(job).path(), digest, size).await
    }

    pub async fn remove_input(&self, job: Key) -> Result<(), Away> {
        self.delete(&Object::Input(job).path()).await
    }
}

/// `None` for an object that has gone since it was listed, or is damaged.
pub(super) fn if_sound<T>(read: Result<T, ReadError>) -> Result<Option<T>, Away> {
    match read {
        Err(ReadError::Failed(away)) => Err(away),
        other => Ok(other.ok()),
    }
}

pub(super) fn random_name() -> Digest {
    Digest::of(&RandomState::new().hash_one(()).to_le_bytes())
}

/// The outer error is an outage.
async fn judge<T>(
    answer: Result<T, String>,
    is_up: impl Future<Output = bool>,
) -> Result<Result<T, String>, String> {
    let Err(why) = answer else { return Ok(answer) };
    if is_up.await { Ok(Err(why)) } else { Err(why) }
}

async fn next_part(mut frame: Box<dyn Read + Send>) -> Result<(Box<dyn Read + Send>, Vec<u8>), Away> {
    let mut part = Vec::new();
    bulk(move || frame.by_ref().take(PART_BYTES).read_to_end(&mut part).map(|_| (frame, part)))
        .await
        .map_err(local)
}

fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn local(error: io::Error) -> Away {
    Away::new(format!("the daemon cannot use its files: {error}"))
}

/// Why a download could not be written down: through its own fault, or this machine's.
fn unwritten(error: io::Error) -> ReadError {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::Other => ReadError::Damaged,
        _ => local(error).into(),
    }
}

/// Refuses more bytes than were expected, however well they were compressed.
struct Capped<W> {
    sink: W,
    room: u64,
}

impl<W: Write> Write for Capped<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::InvalidData)?;
        self.sink.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
