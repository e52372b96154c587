//! One maker for each value, among clients that know of no such thing.
//!
//! The first to miss is told so at once, and that gives it a *turn*. Others are kept waiting until it writes the
//! value, closes its connection, or has had its time. No protocol says that a client will not write, so a tool that can
//! be set to read only gets turns on *credit*: a write gives it some, and each turn that lapses takes one away.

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
const CREDIT: u32 = 3;

/// How many turns and clients are remembered.
const REMEMBERED: usize = 1 << 14;

/// A write may reach another node than the miss did, which ends no turn. So waiters also look this often.
const LOOK_PERIOD: Duration = Duration::from_secs(2);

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
    /// How long it can be kept waiting, where that is less than its tool can.
    pub timeout: Option<Duration>,
}

impl Asker {
    pub fn new(tool: Tool, connection: &Connection) -> Asker {
        Asker { tool, connection: connection.clone(), process: String::new(), timeout: None }
    }
}

/// A client as far as credit goes: one token on one machine, in one namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Account(String, Option<IpAddr>, String);

impl Account {
    pub fn new(caller: &Caller, namespace: &str) -> Account {
        Account(caller.principal().name.clone(), caller.peer, namespace.into())
    }
}

struct Turn {
    client: Account,
    asker: Asker,
    since: Instant,
    is_over: bool,
}

struct Book {
    /// The last turn at each value that has not been written since.
    turns: LruCache<EntryId, Turn>,
    credit: LruCache<Account, u32>,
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
        let book = Book { turns: LruCache::new(REMEMBERED), credit: LruCache::new(REMEMBERED) };
        let memoizer = Memoizer::new(
            cluster.clone(),
            Some(Limit::new(max_turns, "too many values are being made".into())),
        );
        Turns { cluster, memoizer, book: Arc::new(Mutex::new(book)), max_wait, stopping }
    }

    /// The value, if it is stored or another client makes it in time. A `writer` may get the turn with its miss.
    /// What `waiting` gives is kept for as long as the caller waits.
    pub async fn find<K>(
        &self,
        caller: &Caller,
        id: &EntryId,
        (client, is_writer): (Account, bool),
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
            let found = timeout(asker.timeout.map_or(patience, |limit| limit.min(patience)), async {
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
            Err(Failure { fault: Fault::Outdated, .. }) => look().await,
            other => other.ok(),
        }
    }

    /// A client that asks again has failed to make the value, or is another part of what is making it.
    fn is_own_turn(&self, id: &EntryId, client: &Account, asker: &Asker) -> bool {
        self.book.lock().unwrap().turns.peek(id).is_some_and(|turn| {
            let is_same_process = turn.client == *client && turn.asker.process == asker.process;
            let is_same_connection = Arc::ptr_eq(&turn.asker.connection.0, &asker.connection.0);
            !turn.is_over && (is_same_connection || asker.tool.pools_connections() && is_same_process)
        })
    }

    /// Notes that `client` is writing a value. Gives how long that took to make, if it had the turn.
    pub fn note_write(&self, id: &EntryId, client: &Account) -> Option<Duration> {
        let mut book = self.book.lock().unwrap();
        book.credit.insert(client.clone(), CREDIT);
        book.turns.remove(id).filter(|turn| turn.client == *client).map(|turn| turn.since.elapsed())
    }

    /// Ends the turn at a value. Each waiter looks for itself, and so gets no action result that lacks a blob.
    pub fn settle(&self, id: &EntryId) {
        self.memoizer
            .settle(id, Err(Failure::new(Fault::Outdated, "the value has been written since the miss")));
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
    let has_credit =
        |client: &Account| book.lock().unwrap().credit.get(client).is_some_and(|credit| *credit > 0);
    let will_write = |turn: &Turn| turn.asker.tool.always_writes() || has_credit(&turn.client);
    let Some(turn) = turn.filter(|turn| will_write(turn) && !grant.is_closed()) else { return Scope::Caller };
    let (client, closed) = (turn.client.clone(), turn.asker.connection.0.clone());
    book.lock().unwrap().turns.insert(id.clone(), Turn { since: Instant::now(), ..turn });
    let _ = grant.send(());
    let scope = tokio::select! {
        () = closed.cancelled() => Scope::Caller,
        // The next maker would be as slow.
        () = sleep(patience) => Scope::Node,
        () = stopping.cancelled() => Scope::Node,
    };
    let Book { turns, credit } = &mut *book.lock().unwrap();
    if let Some(turn) = turns.peek_mut(&id) {
        turn.is_over = true;
        credit.peek_mut(&client).into_iter().for_each(|credit| *credit = credit.saturating_sub(1));
    }
    scope
}
