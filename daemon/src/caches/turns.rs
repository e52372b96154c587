//! One maker for each value, among clients that know of no such thing.
//!
//! The first to miss is told so at once, and that gives it a *turn*. Others are kept waiting until it writes the
//! value, closes its connection, or has had its time. No protocol says that a compile has failed, or that a client
//! will not write, so a client that lets several turns lapse gets no more until it writes.

use super::{item::Item, tools::Tool};
use crate::auth::Caller;
use hashlink::LruCache;
use kiln_cluster::{Cluster, Limit, Memoized, Memoizer, Value};
use kiln_proto::{Failure, Fault, Scope, v1::Outcome};
use kiln_store::{EntryId, Reach};
use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::oneshot,
    time::{Instant, interval, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// One compile that fails makes ccache miss two keys.
const MAX_LAPSES: u32 = 3;

/// How many turns and clients are remembered.
const REMEMBERED: usize = 1 << 14;

/// A write may reach another node than the miss did, which ends no turn. So waiters also look this often.
const LOOK_PERIOD: Duration = Duration::from_secs(2);

/// How a wait ends when the value may be there now.
const WRITTEN: Fault = Fault::Outdated;

/// Stands for one connection of any protocol.
#[derive(Clone)]
pub struct Connection(Arc<CancellationToken>);

impl Connection {
    /// With what must be dropped when it closes.
    pub fn open() -> (Connection, DropGuard) {
        let closed = CancellationToken::new();
        (Connection(Arc::new(closed.clone())), closed.drop_guard())
    }
}

#[derive(Clone)]
pub struct Asker {
    pub tool: Tool,
    pub connection: Connection,
    /// Tells apart the processes of one machine, where the protocol can.
    pub process: String,
}

/// One token on one machine, in one namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Client(String, Option<IpAddr>, String);

impl Client {
    pub fn new(caller: &Caller, namespace: &str) -> Client {
        Client(caller.principal().name.clone(), caller.peer, namespace.into())
    }
}

struct Turn {
    client: Client,
    asker: Asker,
    since: Instant,
    is_over: bool,
}

struct Book {
    /// The last turn at each value that has not been written since.
    turns: LruCache<EntryId, Turn>,
    /// How many turns each client has let lapse since its last write.
    lapses: LruCache<Client, u32>,
}

pub struct Turns {
    cluster: Arc<Cluster>,
    memoizer: Arc<Memoizer<Item>>,
    book: Arc<Mutex<Book>>,
    max_wait: Duration,
    stopping: CancellationToken,
}

impl Turns {
    pub fn new(
        cluster: Arc<Cluster>,
        max_turns: u32,
        max_wait: Duration,
        stopping: CancellationToken,
    ) -> Turns {
        let book = Book { turns: LruCache::new(REMEMBERED), lapses: LruCache::new(REMEMBERED) };
        let memoizer = Memoizer::new(cluster.clone(), Some(Limit::new(max_turns, String::new())));
        Turns { cluster, memoizer, book: Arc::new(Mutex::new(book)), max_wait, stopping }
    }

    /// The value, if it is stored or another client makes it in time. A `writer` may get the turn with its miss.
    /// What `waiting` gives is kept for as long as the caller waits.
    pub async fn find<K>(
        &self,
        caller: &Caller,
        id: &EntryId,
        (client, is_writer): (Client, bool),
        asker: &Asker,
        waiting: impl FnOnce() -> K,
    ) -> Option<Memoized<Item>> {
        let (store, who) = (&self.cluster.store, caller.principal());
        let Some(patience) = asker.tool.patience().filter(|_| !self.is_own_turn(id, &client, asker)) else {
            return Item::find_for(who, store, id)
                .await
                .map(|value| Memoized { value, outcome: Outcome::Hit });
        };
        let (patience, (grant, granted), (on_wait, has_to_wait)) =
            (patience.min(self.max_wait), oneshot::channel(), oneshot::channel());
        let turn =
            is_writer.then(|| Turn { client, asker: asker.clone(), since: Instant::now(), is_over: false });
        let make = || {
            let held = hold(self.book.clone(), id.clone(), turn, grant, patience, self.stopping.clone());
            async {
                Err(Failure {
                    scope: held.await,
                    ..Failure::new(Fault::NotFound, "the client wrote nothing")
                })
            }
        };
        let look = async || {
            Item::find(store, id, Reach::Shared)
                .await
                .map(|value| Memoized { value, outcome: Outcome::Joined })
        };
        let look_meanwhile = async {
            if has_to_wait.await.is_err() {
                return std::future::pending().await;
            }
            let (_waiting, mut looks) = (waiting(), interval(LOOK_PERIOD));
            let found = timeout(patience, async {
                loop {
                    looks.tick().await;
                    if let Some(found) = look().await {
                        return found;
                    }
                }
            });
            found.await.ok().inspect(|_| self.settle(id))
        };
        let memoized = tokio::select! {
            biased;
            memoized = self.memoizer.memoize(id, who, make, || _ = on_wait.send(())) => memoized,
            Ok(()) = granted => return None,
            found = look_meanwhile => return found,
            () = self.stopping.cancelled() => return None,
        };
        match memoized {
            Err(Failure { fault: WRITTEN, .. }) => look().await,
            other => other.ok(),
        }
    }

    /// A client that asks again has failed to make the value, or is another part of what is making it.
    fn is_own_turn(&self, id: &EntryId, client: &Client, asker: &Asker) -> bool {
        self.book.lock().unwrap().turns.peek(id).is_some_and(|turn| {
            let is_same_process = turn.client == *client && turn.asker.process == asker.process;
            let is_same_connection = Arc::ptr_eq(&turn.asker.connection.0, &asker.connection.0);
            !turn.is_over && (is_same_connection || asker.tool.pools_connections() && is_same_process)
        })
    }

    /// Notes that `client` is writing a value. Gives how long that took to make, if it had the turn.
    pub fn note_write(&self, id: &EntryId, client: &Client) -> Option<Duration> {
        let mut book = self.book.lock().unwrap();
        book.lapses.remove(client);
        book.turns.remove(id).filter(|turn| turn.client == *client).map(|turn| turn.since.elapsed())
    }

    /// Ends the turn at a value. Each waiter looks for itself, and so gets no action result that lacks a blob.
    pub fn settle(&self, id: &EntryId) {
        self.memoizer.settle(id, Err(Failure::new(WRITTEN, "")));
    }
}

/// Lasts as long as a turn that no write ends. Says who should stop waiting then.
async fn hold(
    book: Arc<Mutex<Book>>,
    id: EntryId,
    turn: Option<Turn>,
    grant: oneshot::Sender<()>,
    patience: Duration,
    stopping: CancellationToken,
) -> Scope {
    let is_trusted =
        |turn: &Turn| book.lock().unwrap().lapses.get(&turn.client).is_none_or(|n| *n < MAX_LAPSES);
    let Some(turn) = turn.filter(|turn| is_trusted(turn) && !grant.is_closed()) else { return Scope::Caller };
    let (client, closed) = (turn.client.clone(), turn.asker.connection.0.clone());
    book.lock().unwrap().turns.insert(id.clone(), Turn { since: Instant::now(), ..turn });
    let _ = grant.send(());
    let scope = tokio::select! {
        () = closed.cancelled() => Scope::Caller,
        // The next maker would be as slow.
        () = sleep(patience) => Scope::Node,
        () = stopping.cancelled() => Scope::Node,
    };
    let Book { turns, lapses } = &mut *book.lock().unwrap();
    if let Some(turn) = turns.peek_mut(&id) {
        turn.is_over = true;
        let count = lapses.remove(&client).unwrap_or(0);
        lapses.insert(client, count + 1);
    }
    scope
}
