//! The one way in which an entry is made: look in the tiers, join a flight, take the lease, make, store, wake the
//! waiters.

use crate::{cluster::Cluster, lease::Attempt, limit::Limit, wire};
use futures_util::{FutureExt, future::BoxFuture};
use kiln_proto::{Failure, Fault, Scope, v1::Outcome};
use kiln_store::{Entry, EntryId, Principal, Reach, Store};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

/// What the entries of one space mean.
pub trait Value: Clone + Send + Sync + 'static {
    /// `None` is a miss.
    fn find(store: &Store, id: &EntryId, reach: Reach) -> impl Future<Output = Option<Self>> + Send;

    /// In any tier of the first tenant that has it, of those that `reader` may read.
    fn find_for(
        reader: &Principal,
        store: &Store,
        id: &EntryId,
    ) -> impl Future<Output = Option<Self>> + Send {
        async move {
            for tenant in reader.readable() {
                if let Some(value) = Self::find(store, &id.of(tenant), Reach::Shared).await {
                    return Some(value);
                }
            }
            None
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Memoized<T> {
    pub value: T,
    /// Only the caller whose own `make` ran gets `Compiled`.
    pub outcome: Outcome,
}

/// What a `make` gives.
pub struct Made<T> {
    pub result: Memoized<T>,
    /// `None` where it is stored already, or should not be.
    pub entry: Option<Entry>,
}

type Reply<T> = Result<Memoized<T>, Failure>;
type Make<T> = BoxFuture<'static, Result<Made<T>, Failure>>;

/// For the entries of one space.
pub struct Memoizer<T> {
    cluster: Arc<Cluster>,
    /// On the flights that have missed.
    limit: Option<Limit>,
    flights: Mutex<Flights<T>>,
}

struct Flights<T> {
    by_id: HashMap<EntryId, Flight<T>>,
    /// Numbers the callers. A flight has the number of its first.
    callers: u64,
}

/// The callers on this node that want one entry. Its work is a task of its own, so any of them may leave.
struct Flight<T> {
    number: u64,
    /// In the order of their coming, which is that in which they get to make it.
    callers: BTreeMap<u64, Waiter<T>>,
    /// Whether a newcomer has to wait for a maker, here or on another node.
    has_maker: bool,
    is_making: bool,
    cancel: CancellationToken,
}

struct Waiter<T> {
    make: Option<(Make<T>, Principal)>,
    on_wait: Option<Box<dyn FnOnce() + Send>>,
    reply: oneshot::Sender<Reply<T>>,
}

impl<T: Value> Memoizer<T> {
    pub fn new(cluster: Arc<Cluster>, limit: Option<Limit>) -> Arc<Memoizer<T>> {
        Arc::new(Memoizer {
            cluster,
            limit,
            flights: Mutex::new(Flights { by_id: HashMap::new(), callers: 0 }),
        })
    }

    /// The entry's value: from a tier, from whoever is making it, or else from `make`, whose result is then stored as
    /// `writer`'s. `on_wait` is called if the caller has to wait for another maker.
    ///
    /// A `make` that has begun goes on if its caller leaves. Its failure goes to the waiters within its scope, and the
    /// next of the others takes over. No failure is stored.
    pub async fn memoize<F>(
        self: &Arc<Self>,
        id: &EntryId,
        writer: &Principal,
        make: impl FnOnce() -> F,
        on_wait: impl FnOnce() + Send + 'static,
    ) -> Reply<T>
    where
        F: Future<Output = Result<Made<T>, Failure>> + Send + 'static,
    {
        if let Some(value) = T::find(&self.cluster.store, id, Reach::Local).await {
            return Ok(Memoized { value, outcome: Outcome::Hit });
        }
        // Boxed, to keep the future of a local hit small.
        if !writer.also_reads.is_empty()
            && let Some(value) = Box::pin(T::find_for(writer, &self.cluster.store, id)).await
        {
            return Ok(Memoized { value, outcome: Outcome::Hit });
        }
        let (reply, replied) = oneshot::channel();
        let caller = Waiter {
            make: Some((make().in_current_span().boxed(), writer.clone())),
            on_wait: Some(Box::new(on_wait)),
            reply,
        };
        let _leaves_when_dropped = self.join(id, caller);
        let lost = |_| Err(Failure::new(Fault::Service, "the daemon failed on this request; see its log"));
        replied.await.unwrap_or_else(lost)
    }

    /// Ends the flight for an entry that has been written in another way, or found impossible to write.
    pub fn settle(&self, id: &EntryId, result: Result<T, Failure>) {
        let flight = self.flights.lock().unwrap().by_id.remove(id);
        if let Some(flight) = flight {
            flight.end(&result.map(|value| Memoized { value, outcome: Outcome::Joined }));
        }
    }

    fn join<'a>(self: &'a Arc<Self>, id: &'a EntryId, mut caller: Waiter<T>) -> Joined<'a, T> {
        let mut flights = self.flights.lock().unwrap();
        flights.callers += 1;
        let number = flights.callers;
        let flight = flights.by_id.entry(id.clone()).or_insert_with(|| {
            let (callers, cancel) = Default::default();
            Flight { number, callers, has_maker: false, is_making: false, cancel }
        });
        if flight.has_maker {
            caller.wait();
        }
        flight.callers.insert(number, caller);
        let cancel = (flight.number == number).then(|| flight.cancel.clone());
        drop(flights);
        if let Some(cancel) = cancel {
            self.cluster.tasks.spawn(
                Task { memoizer: self.clone(), id: id.clone(), number, cancel }.run().in_current_span(),
            );
        }
        Joined { memoizer: self, id, number }
    }
}

/// The work of one flight.
struct Task<T> {
    memoizer: Arc<Memoizer<T>>,
    id: EntryId,
    number: u64,
    cancel: CancellationToken,
}

impl<T: Value> Task<T> {
    async fn run(self) {
        if let Some(reply) = self.resolve().await.transpose() {
            // It is taken off first, so that whoever hears of a failure and tries again starts afresh.
            self.take_flight().into_iter().for_each(|flight| flight.end(&reply));
        }
    }

    /// `None` where the flight has been settled, or all have left it.
    async fn resolve(&self) -> Result<Option<Memoized<T>>, Failure> {
        let Cluster { store, leases, .. } = &*self.memoizer.cluster;
        let look = async |outcome| {
            T::find(store, &self.id, Reach::Shared).await.map(|value| Memoized { value, outcome })
        };
        if let Some(hit) = look(Outcome::Hit).await {
            return Ok(Some(hit));
        }
        let _place = self.memoizer.limit.as_ref().map(|limit| limit.enter(&self.id.tenant)).transpose()?;
        let (name, mut since) = (wire::lease_name(&self.id), Instant::now());
        while !self.cancel.is_cancelled() {
            let lease = match leases.acquire(&name, since).await {
                Attempt::Acquired(lease) => Some(lease),
                Attempt::Taken(end) => {
                    self.with_flight(Flight::announce_maker);
                    let Some(ended) = self.cancel.run_until_cancelled(end).await else { break };
                    ended.map(|()| None)?
                }
            };
            // Also with the lease: its last holder may have finished since the look before.
            if let Some(joined) = look(Outcome::Joined).await {
                return Ok(Some(joined));
            }
            let Some(lease) = lease else { continue };
            let Some((maker, make, writer)) = self.with_flight(Flight::next_maker).flatten() else {
                continue;
            };
            match self.cancel.run_until_cancelled(make).await {
                Some(Ok(made)) => return Ok(Some(self.store(made, &writer).await)),
                Some(Err(failure)) if failure.scope == Scope::Caller => self.dismiss(maker, failure),
                Some(Err(failure)) => return Err(failure).inspect_err(|failure| lease.fail(failure)),
                None => break,
            }
            since = Instant::now();
        }
        Ok(None)
    }

    /// What cannot be stored is still served.
    async fn store(&self, Made { result, entry }: Made<T>, writer: &Principal) -> Memoized<T> {
        let store = &self.memoizer.cluster.store;
        if let Some(entry) = entry
            && let Ok(Some(_earlier)) = store.put(&self.id, entry, writer).await
            && let Some(value) = T::find(store, &self.id, Reach::Shared).await
        {
            return Memoized { value, outcome: Outcome::Joined };
        }
        result
    }

    /// Ends the turn of a maker whose failure is its own.
    fn dismiss(&self, maker: u64, failure: Failure) {
        let caller = self.with_flight(|flight| {
            flight.is_making = false;
            flight.callers.remove(&maker)
        });
        self.memoizer.end_if_deserted(&self.id);
        caller.flatten().map(|caller| caller.reply.send(Err(failure)));
    }
}

impl<T> Task<T> {
    fn with_flight<R>(&self, work: impl FnOnce(&mut Flight<T>) -> R) -> Option<R> {
        let mut flights = self.memoizer.flights.lock().unwrap();
        flights.by_id.get_mut(&self.id).filter(|flight| flight.number == self.number).map(work)
    }

    fn take_flight(&self) -> Option<Flight<T>> {
        let mut flights = self.memoizer.flights.lock().unwrap();
        flights.by_id.get(&self.id).filter(|flight| flight.number == self.number)?;
        flights.by_id.remove(&self.id)
    }
}

impl<T> Drop for Task<T> {
    /// After a panic, this frees the callers and the id.
    fn drop(&mut self) {
        self.take_flight();
    }
}

impl<T> Memoizer<T> {
    fn end_if_deserted(&self, id: &EntryId) {
        let mut flights = self.flights.lock().unwrap();
        if flights.by_id.get(id).is_some_and(|flight| flight.callers.is_empty() && !flight.is_making) {
            flights.by_id.remove(id).inspect(|flight| flight.cancel.cancel());
        }
    }
}

impl<T: Clone> Flight<T> {
    fn announce_maker(&mut self) {
        if !std::mem::replace(&mut self.has_maker, true) {
            self.callers.values_mut().for_each(Waiter::wait);
        }
    }

    fn next_maker(&mut self) -> Option<(u64, Make<T>, Principal)> {
        let (&number, caller) = self.callers.iter_mut().next()?;
        let (make, writer) = caller.make.take()?;
        (caller.on_wait, self.is_making) = (None, true);
        self.announce_maker();
        Some((number, make, writer))
    }

    fn end(self, reply: &Reply<T>) {
        self.cancel.cancel();
        for Waiter { make, reply: sender, .. } in self.callers.into_values() {
            let seen = reply.clone().map(|Memoized { value, outcome }| match outcome {
                Outcome::Compiled if make.is_some() => Memoized { value, outcome: Outcome::Joined },
                _ => Memoized { value, outcome },
            });
            let _ = sender.send(seen);
        }
    }
}

impl<T> Waiter<T> {
    fn wait(&mut self) {
        if let Some(on_wait) = self.on_wait.take() {
            on_wait();
        }
    }
}

/// A caller's place in a flight.
struct Joined<'a, T> {
    memoizer: &'a Memoizer<T>,
    id: &'a EntryId,
    number: u64,
}

impl<T> Drop for Joined<'_, T> {
    fn drop(&mut self) {
        let mut flights = self.memoizer.flights.lock().unwrap();
        let left = flights.by_id.get_mut(self.id).and_then(|flight| flight.callers.remove(&self.number));
        drop(flights);
        if left.is_some() {
            self.memoizer.end_if_deserted(self.id);
        }
    }
}
