//! Evictions from other nodes. Each is broadcast, and also kept in a stream for the nodes that were not there to hear
//! it.

use crate::{
    broadcast::Responder,
    nats::{Nats, Session},
    wire::MATCHING,
};
use async_nats::jetstream::stream::RawMessageErrorKind;
use bytes::Bytes;
use kiln_store::{EntryId, StateFile, Store, remote::Away};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};
use tokio::{
    sync::{Mutex, Notify},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// How far this node has followed the stream.
#[derive(Clone, PartialEq, prost::Message)]
struct Cursor {
    /// When that stream was created, in seconds since 1970: a new one counts from 1 again.
    #[prost(int64, tag = "1")]
    stream: i64,
    #[prost(uint64, tag = "2")]
    sequence: u64,
}

pub struct Evictions {
    store: Arc<Store>,
    cursor: Mutex<Cursor>,
    /// Its sequence, which can be read while the node catches up.
    followed: AtomicU64,
    file: StateFile,
    pub may_be_behind: Notify,
    /// Cancelled when the first try to catch up has ended.
    pub caught_up: CancellationToken,
}

impl Evictions {
    pub async fn load(store: Arc<Store>, file: StateFile) -> Evictions {
        let cursor = Mutex::new(file.load().await.unwrap_or_default());
        Evictions {
            store,
            cursor,
            followed: AtomicU64::new(0),
            file,
            may_be_behind: Notify::new(),
            caught_up: CancellationToken::new(),
        }
    }

    pub fn followed(&self) -> u64 {
        self.followed.load(SeqCst)
    }

    /// Broadcasts are missed during an outage, so this catches up at the start, after each, and when told to.
    pub async fn follow(&self, nats: &Nats, responder: &dyn Responder) -> Infallible {
        let mut changes = nats.remote.changes();
        loop {
            let is_behind = match nats.session().await {
                Ok(session) => self.advance(&session, responder).await.is_err(),
                Err(_) => false,
            };
            self.caught_up.cancel();
            tokio::select! {
                _ = changes.changed() => {}
                () = self.may_be_behind.notified() => {}
                () = sleep(RETRY_PAUSE), if is_behind => {}
            }
        }
    }

    /// Applies the eviction with this number in the stream, and says whether this node may have had the entry.
    pub async fn apply(&self, id: &[u8], sequence: u64) -> bool {
        let evicted = self.evict(id).await;
        // Catching up can take longer than the node that asks will wait.
        match self.cursor.try_lock() {
            Ok(mut cursor) if evicted.is_ok() && sequence == cursor.sequence + 1 => {
                cursor.sequence = sequence;
                self.save(&cursor).await;
            }
            _ => self.may_be_behind.notify_one(),
        }
        evicted.unwrap_or(true)
    }

    async fn advance(&self, session: &Session, responder: &dyn Responder) -> Result<(), Away> {
        let mut cursor = self.cursor.lock().await;
        let (before, result) = (cursor.clone(), self.catch_up(session, &mut cursor, responder).await);
        if *cursor != before {
            self.save(&cursor).await;
        }
        self.followed.store(cursor.sequence, SeqCst);
        result
    }

    async fn save(&self, cursor: &Cursor) {
        self.file.save(cursor).await;
        self.followed.store(cursor.sequence, SeqCst);
    }

    async fn catch_up(
        &self,
        session: &Session,
        cursor: &mut Cursor,
        responder: &dyn Responder,
    ) -> Result<(), Away> {
        let info = session.call(session.evictions.get_info()).await?;
        let (stream, last) = (info.created.unix_timestamp(), info.state.last_sequence);
        if cursor.stream != stream || cursor.sequence > last {
            *cursor = Cursor { stream, sequence: 0 };
        }
        let local = &self.store.local;
        if cursor.sequence < last && local.load().await.is_ok() && local.stats().disk_bytes == 0 {
            cursor.sequence = last;
        }
        let mut applied = Ok(());
        for sequence in info.state.first_sequence.max(cursor.sequence + 1)..=last {
            let eviction = session.call(async {
                match session.evictions.get_raw_message(sequence).await {
                    Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(Bytes::new()),
                    other => other.map(|message| message.payload),
                }
            });
            let eviction = eviction.await?;
            let evicted = match eviction.strip_prefix(MATCHING).map(|filter| eviction.slice_ref(filter)) {
                Some(filter) => {
                    responder.evict_matching(filter).await.map_err(|error| Away::new(error.to_string()))
                }
                None => self.evict(&eviction).await.map(drop),
            };
            // One that fails keeps the cursor back, for another try, but not the evictions after it.
            applied = applied.and(evicted);
            if applied.is_ok() {
                cursor.sequence = sequence;
            }
        }
        applied
    }

    async fn evict(&self, id: &[u8]) -> Result<bool, Away> {
        let Some(id) = EntryId::from_bytes(id) else { return Ok(false) };
        self.store.evict_local(&id).await.map_err(|error| {
            tracing::warn!(%id, "cannot evict for another node yet: {error}");
            Away::new(error.to_string())
        })
    }
}
