//! The misses in progress, and the last requests that ended. It is of bounded size, and in memory only.

use crate::{
    artifact::{ARTIFACTS, Answer, REQUESTS},
    plan::{Miss, Plan},
    progress::Progress,
    reason::{self, Reason},
    shares::Shares,
    trace::{Trace, cut},
};
use kiln_cluster::Made;
use kiln_proto::{
    Digest, Failure, Fault,
    v1::{GetProgressResponse, Outcome},
};
use kiln_store::{EntryId, Store, Tenant, blocking};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// How many compiles are kept, and as many hits, and as many entries from before the start.
const REMEMBERED: usize = 4096;
const MAX_ERROR_BYTES: usize = 400;

pub struct History {
    notes: Mutex<Notes>,
    /// Marks of the hits that have a note, so that a repeated hit takes no lock and allocates nothing.
    noted_hits: Box<[AtomicU64]>,
    hasher: RandomState,
}

#[derive(Default)]
struct Notes {
    compiles: Shares<Arc<Compile>, REMEMBERED>,
    /// A file that has only ever hit can be edited too.
    hits: Shares<(Instant, Arc<Trace>), REMEMBERED>,
    recalled: Shares<Arc<Trace>, REMEMBERED>,
    /// By the order of their start.
    open: BTreeMap<u64, OpenMiss>,
    started: u64,
}

#[derive(Clone)]
pub struct OpenMiss {
    pub request: EntryId,
    pub plan: Arc<Plan>,
    pub start: Instant,
    /// Whether this node's workers have it, or else the fleet.
    pub here: bool,
    /// This node gave it to the fleet and then took it itself, so the other note speaks for both.
    taken_over: bool,
    progress: Arc<Progress>,
}

pub struct Compile {
    pub tenant: Tenant,
    /// As in [`crate::Source`].
    pub name: String,
    pub trace: Arc<Trace>,
    /// The artifact's size, or the failure.
    pub result: Result<u64, (Fault, String)>,
    pub here: bool,
    pub end: Instant,
    /// How long it had a worker. Another node does not say that of a failure.
    pub took: Option<Duration>,
    /// The rest of its time.
    pub waited: Duration,
    reason: OnceLock<Reason>,
}

/// A miss in progress. Dropping it leaves no entry.
pub(crate) struct OpenMissGuard<'a> {
    history: &'a History,
    number: u64,
    input: Digest,
    /// The store knew this very request, but no longer had its artifact.
    was_known: bool,
    in_fleet: bool,
    pub canonical: Option<Digest>,
    pub progress: Arc<Progress>,
}

impl Default for History {
    fn default() -> History {
        let noted_hits = (0..REMEMBERED).map(|_| AtomicU64::new(0)).collect();
        History { notes: Mutex::default(), noted_hits, hasher: RandomState::new() }
    }
}

impl OpenMiss {
    pub fn has_worker(&self) -> bool {
        self.plan.work.is_running()
    }
}

impl History {
    /// Opens a note on a miss that goes to this node's workers (`here`), or to the fleet.
    pub(crate) fn begin(
        &self,
        store: &Store,
        Miss { plan, id, input, .. }: &Miss,
        here: bool,
    ) -> OpenMissGuard<'_> {
        let (history, was_known, request, input) = (self, store.local.contains(id), id.clone(), input.digest);
        let (mut notes, mut start) = (history.notes.lock().unwrap(), Instant::now());
        for open in notes.open.values_mut().filter(|open| here && !open.here && open.request == request) {
            (open.taken_over, start) = (true, start.min(open.start));
        }
        notes.started += 1;
        let (number, progress) = (notes.started, Arc::<Progress>::default());
        let open = OpenMiss {
            request,
            plan: plan.clone(),
            start,
            here,
            taken_over: false,
            progress: progress.clone(),
        };
        notes.open.insert(number, open);
        let in_fleet = store.shared.is_some();
        OpenMissGuard { history, number, input, was_known, in_fleet, canonical: None, progress }
    }

    pub(crate) fn note_hit(&self, request: &EntryId, plan: &Plan, input: Digest, answer: &Answer) {
        if plan.source.file == 0 {
            return;
        }
        let mark = self.hasher.hash_one((request, plan.source.file));
        let slot = &self.noted_hits[mark as usize % REMEMBERED];
        if slot.load(Relaxed) != mark {
            slot.store(mark, Relaxed);
            let trace = Arc::new(Trace::of(plan, input, None, Some(answer.artifact.manifest())));
            self.notes.lock().unwrap().hits.push(&request.tenant, (Instant::now(), trace));
        }
    }
}

impl OpenMissGuard<'_> {
    /// Keeps an entry if `result` is that of a compile.
    pub fn end(self, result: Result<Made<Answer>, Failure>) -> Result<Made<Answer>, Failure> {
        let kept = match &result {
            Ok(Made { result, .. }) if result.outcome == Outcome::Compiled => {
                Ok(result.value.artifact.manifest())
            }
            Ok(_) => return result,
            Err(failure) => Err((failure.fault, cut(&failure.summary, MAX_ERROR_BYTES))),
        };
        let mut notes = self.history.notes.lock().unwrap();
        if let Some(OpenMiss { request, plan, start, here, taken_over: false, .. }) =
            notes.open.remove(&self.number)
        {
            let (made, in_all) = (kept.as_ref().ok().copied(), start.elapsed());
            // Only the manifest tells of work on other nodes, be it the whole module or its units.
            let lowering = made.and_then(|made| Duration::try_from_secs_f64(made.compile_seconds).ok());
            let own = here.then(|| plan.work.elapsed());
            let took = own.max(lowering.filter(|_| self.in_fleet)).map(|took| took.min(in_all));
            let compile = Compile {
                tenant: request.tenant.clone(),
                name: plan.source.name.clone(),
                trace: Arc::new(Trace::of(&plan, self.input, self.canonical, made)),
                result: kept.map(|made| made.size),
                here,
                end: Instant::now(),
                took,
                waited: in_all - took.unwrap_or_default(),
                reason: if self.was_known { Reason::Evicted.into() } else { OnceLock::new() },
            };
            notes.compiles.push(&request.tenant, Arc::new(compile));
        }
        result
    }
}

impl Drop for OpenMissGuard<'_> {
    fn drop(&mut self) {
        self.history.notes.lock().unwrap().open.remove(&self.number);
    }
}

impl History {
    /// The last compiles of one tenant or of all, the latest first.
    pub fn ended(&self, tenant: Option<&Tenant>, limit: usize) -> Vec<Arc<Compile>> {
        let notes = self.notes.lock().unwrap();
        if let Some(tenant) = tenant {
            return notes.compiles.of(tenant).rev().take(limit).cloned().collect();
        }
        let mut all = Vec::from_iter(notes.compiles.all().cloned());
        drop(notes);
        all.sort_by_key(|compile| Reverse(compile.end));
        all.truncate(limit);
        all
    }

    /// `None` for a failure. The first call for a compile takes a while.
    pub fn reason<'a>(&self, compile: &'a Compile) -> Option<&'a Reason> {
        compile.result.as_ref().ok()?;
        Some(compile.reason.get_or_init(|| {
            let mut earlier = self.traces(&compile.tenant, compile.end);
            earlier.extend(self.notes.lock().unwrap().recalled.of(&compile.tenant).rev().cloned());
            reason::find(&compile.trace, &Vec::from_iter(earlier.iter().map(Arc::as_ref)))
        }))
    }

    /// Of a tenant's requests that have been answered since the daemon's start and `before`, the latest first.
    pub(crate) fn traces(&self, tenant: &Tenant, before: Instant) -> Vec<Arc<Trace>> {
        let notes = self.notes.lock().unwrap();
        let compiles = notes.compiles.of(tenant).filter(|compile| compile.result.is_ok());
        let all = compiles
            .map(|compile| (compile.end, compile.trace.clone()))
            .chain(notes.hits.of(tenant).cloned());
        let mut all = Vec::from_iter(all.filter(|(when, _)| *when < before));
        drop(notes);
        all.sort_by_key(|(when, _)| Reverse(*when));
        all.into_iter().map(|(_, trace)| trace).collect()
    }

    pub(crate) fn progress(&self, request: &EntryId) -> GetProgressResponse {
        let notes = self.notes.lock().unwrap();
        let open = notes.open.values().find(|open| open.here && open.request == *request);
        open.map(|open| open.progress.get()).unwrap_or_default()
    }

    /// Of one tenant or of all: the oldest first, and at most `limit`.
    pub fn open(&self, tenant: Option<&Tenant>, limit: usize) -> Vec<OpenMiss> {
        let is_shown =
            |open: &&OpenMiss| !open.taken_over && tenant.is_none_or(|it| *it == open.request.tenant);
        self.notes.lock().unwrap().open.values().filter(is_shown).take(limit).cloned().collect()
    }

    /// Reads what was stored before the microsecond `start`, so that reasons reach back past a restart.
    pub async fn recall(&self, store: &Arc<Store>, start: u64) {
        let Ok(listing) = store.local.list(|id| [REQUESTS, ARTIFACTS].contains(&id.space)).await else {
            return;
        };
        let store = store.clone();
        let read = move || {
            // An alias and an artifact make one trace.
            let mut latest = Shares::<&EntryId, { 2 * REMEMBERED }>::default();
            listing.entries.iter().for_each(|(id, _)| latest.push(&id.tenant, id));
            let (ids, mut recalled) = (Vec::from_iter(latest.all().copied()), Shares::default());
            let mut found = Vec::from_iter(
                Trace::stored(&store.local, ids.into_iter(), start).map(|(id, trace, _)| (id, trace)),
            );
            // Those with an alias say more, so they count as the later ones.
            found.sort_by_key(|(id, _)| id.space == REQUESTS);
            found.into_iter().for_each(|(id, trace)| recalled.push(&id.tenant, Arc::new(trace)));
            recalled
        };
        let recalled = blocking(read).await;
        self.notes.lock().unwrap().recalled = recalled;
    }
}
