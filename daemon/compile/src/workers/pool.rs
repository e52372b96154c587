//! The pool of workers: started on demand, kept warm, and bounded in number. Each serves every family.

use super::{
    claim::Claim,
    confinement,
    limits::Limits,
    process::{Broken, MAX_RESULT_BYTES, Part, Worker},
};
use crate::{
    inspect::{JobLog, Watch},
    plan::Plan,
    toolchain::Tools,
};
use bytesize::ByteSize;
use kiln_cluster::Turns;
use kiln_proto::{
    Failure, Fault,
    worker::{Confinement, EXIT_OUT_OF_MEMORY, Job, Piece, Reply, job::Step, reply::Status},
};
use kiln_store::{Body, Scratch, TenantCounter, disk};
use std::{
    path::Path,
    sync::Mutex,
    time::{Duration, Instant},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

pub struct Pool {
    /// One for each worker that there may be.
    turns: Turns,
    closed: CancellationToken,
    state: Mutex<State>,
    pub(crate) max_workers: usize,
    pub limits: Limits,
    confinement: Confinement,
    /// Why jobs are not confined, if they are not.
    pub unconfined: Option<&'static str>,
    pub(crate) scratch: Scratch,
    /// Modules that were lowered or cut, and units that were lowered, failed ones included. A whole module is also a unit.
    pub compiles: TenantCounter,
    pub units_compiled: TenantCounter,
    /// Jobs that crashed, or passed the time or memory limit.
    pub crashes: TenantCounter,
}

#[derive(Default)]
struct State {
    /// The longest idle first.
    idle: Vec<Worker>,
    busy: usize,
}

/// A job that succeeded.
pub struct Done {
    pub reply: Reply,
    pub payload: Body,
    /// Not counting the wait for a worker.
    pub elapsed: Duration,
}

/// A job's hold on the pool, given up however the job ends.
struct Reservation<'a> {
    state: &'a Mutex<State>,
    /// A worker that is between jobs, and so can serve another.
    worker: Option<Worker>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.busy -= 1;
        state.idle.extend(self.worker.take());
    }
}

impl Pool {
    pub fn new(max_workers: u32, limits: Limits, is_confined: bool, scratch: Scratch) -> Pool {
        let (max_workers, (confinement, unconfined)) =
            (max_workers as usize, confinement::choose(is_confined));
        let (turns, unconfined) = (Turns::new(max_workers), unconfined.filter(|_| max_workers > 0));
        let (closed, state, compiles, units_compiled, crashes) = Default::default();
        Pool {
            turns,
            closed,
            state,
            max_workers,
            limits,
            confinement,
            unconfined,
            scratch,
            compiles,
            units_compiled,
            crashes,
        }
    }

    /// Runs one step on a worker with the plan's tools, when it is the claim's turn.
    pub(crate) async fn run(
        &self,
        step: Step,
        plan: &Plan,
        input: Body,
        claim: &Claim,
    ) -> Result<Done, Failure> {
        let done =
            self.run_job(Job { step: step.into(), ..Default::default() }, plan, &[input.into()], claim).await;
        let is_whole = step == Step::Lower && !done.as_ref().is_ok_and(|done| done.reply.cut.is_some());
        self.units_compiled.add(&claim.tenant, (is_whole || step == Step::LowerUnit).into());
        done
    }

    pub(crate) async fn link(
        &self,
        plan: &Plan,
        pieces: Vec<Piece>,
        input: &[Part],
        claim: &Claim,
    ) -> Result<Done, Failure> {
        self.run_job(Job { step: Step::Link.into(), pieces, ..Default::default() }, plan, input, claim).await
    }

    /// `job` has only what is particular to its step.
    async fn run_job(&self, job: Job, plan: &Plan, input: &[Part], claim: &Claim) -> Result<Done, Failure> {
        let no_tools = || Failure::new(Fault::Unavailable, "this daemon has no workers for the target");
        let (recipe, tools) = (&plan.recipe, plan.tools.as_ref().ok_or_else(no_tools)?);
        let stopping = || Failure::new(Fault::Unavailable, "the daemon is stopping");
        let turn = claim.turn(&self.turns).instrument(info_span!(target: "trace::stage", "queue"));
        let turn = self.closed.run_until_cancelled(turn).await.ok_or_else(stopping)?;
        let _working = plan.work.start();
        let (mut reserved, step) = (self.reserve(tools.generation()), job.step());
        let mut job = Job {
            target: recipe.target.to_string(),
            kind: recipe.kind.to_string(),
            options: Some(recipe.settings.to_options()),
            input_name: recipe.input_name.clone(),
            memory_limit: self.limits.memory().unwrap_or(0),
            ..job
        };
        self.compiles.add(&claim.tenant, (step == Step::Lower).into());

        let _span = info_span!(target: "trace::stage", "step", otel.name = span_name(step));
        let was_warm = reserved.worker.is_some();
        let mut watched = plan.watch.as_ref().map(|watch| (watch, None));
        let mut done = self.attempt_with_room(&mut reserved, &mut job, tools, input, &mut watched).await;
        // Something may have killed it while it was idle; only a new worker's death is the job's.
        if was_warm
            && reserved.worker.is_none()
            && done.as_ref().is_err_and(|failure| failure.fault == Fault::Crash)
        {
            done = self.attempt_with_room(&mut reserved, &mut job, tools, input, &mut watched).await;
        }
        if let Some((watch, Some(log))) = watched {
            watch.record(log).await?;
        }
        if let Err(Failure {
            fault: fault @ (Fault::Crash | Fault::Timeout | Fault::OutOfMemory),
            summary,
            ..
        }) = &done
        {
            self.crashes.add(&claim.tenant, 1);
            let (fault, target) = (fault.name(), recipe.target.to_string());
            let input = input.last().map(|part| tracing::field::display(part.body.digest));
            tracing::warn!(fault, target, step = step.as_str_name(), input, ?summary, "a job died");
        }
        // The result would be stored under the old tools' fingerprint, whichever tools made it.
        if !tools.unchanged() {
            return Err(Failure::new(Fault::Toolchain, "the toolchain changed during the compile"));
        }
        // The worker is back before its turn is.
        drop(reserved);
        if step == Step::Canonicalize && done.is_ok() {
            claim.keep(turn);
        }
        done
    }

    /// Takes a warm worker that fits, or else makes room for a new one.
    fn reserve(&self, generation: u64) -> Reservation<'_> {
        let mut state = self.state.lock().unwrap();
        state.idle.retain_mut(|worker| worker.generation >= generation && worker.is_alive());
        let fit = state.idle.iter().rposition(|worker| worker.generation == generation);
        let worker = fit.map(|index| state.idle.remove(index));
        state.busy += 1;
        let excess = (state.idle.len() + state.busy).saturating_sub(self.max_workers);
        state.idle.drain(..excess);
        Reservation { state: &self.state, worker }
    }

    /// Moves on to the next place for scratch files each time that the job fills one. `watched` is left with the log of
    /// the last attempt.
    async fn attempt_with_room(
        &self,
        reserved: &mut Reservation<'_>,
        job: &mut Job,
        tools: &Tools,
        input: &[Part],
        watched: &mut Option<(&Watch, Option<JobLog>)>,
    ) -> Result<Done, Failure> {
        let make = |place: &Path| tempfile::Builder::new().prefix("kiln-job").tempdir_in(place);
        let (mut folder, mut place) = self.scratch.make(0, 0, make)?;
        loop {
            job.scratch = folder.path().to_string_lossy().into();
            if let Some((watch, log)) = watched {
                *log = Some(watch.begin(job)?);
            }
            match self.attempt(reserved, job, tools, input).await {
                Err(failure) if lacked_space(&failure, folder.path()) => {
                    drop(folder);
                    (folder, place) = self.scratch.make(place + 1, 0, make)?;
                }
                done => return done,
            }
        }
    }

    async fn attempt(
        &self,
        reserved: &mut Reservation<'_>,
        job: &Job,
        tools: &Tools,
        input: &[Part],
    ) -> Result<Done, Failure> {
        let mut worker = match reserved.worker.take() {
            Some(worker) => worker,
            None => {
                Worker::start(tools.program(), self.confinement, tools.generation()).map_err(|error| {
                    Failure::new(
                        Fault::Toolchain,
                        format!("cannot start {}: {error}", tools.program().display()),
                    )
                })?
            }
        };
        let start = Instant::now();
        match worker.run(job, input, &self.scratch, self.limits.time(), self.limits.artifact_bytes).await {
            Ok((reply, payload)) => {
                reserved.worker = Some(worker);
                Ok(Done { reply: accepted(reply)?, payload, elapsed: start.elapsed() })
            }
            Err(broken) => {
                let position = worker.give_up(&broken).await.map(|position| format!(", {position}"));
                Err(self.explain(broken, &format!("{}{}", doing(job.step()), position.unwrap_or_default())))
            }
        }
    }

    pub(crate) fn timed_out(&self, doing: &str) -> Failure {
        let seconds = self.limits.time().as_secs_f64();
        let summary = format!("the compiler passed its time limit of {seconds} s while {doing}");
        Failure::new(Fault::Timeout, summary + " (kilnd --job-timeout)")
    }

    fn explain(&self, broken: Broken, doing: &str) -> Failure {
        match broken {
            Broken::TimedOut => self.timed_out(doing),
            Broken::Died { status: Some(status), .. } if status.code() == Some(EXIT_OUT_OF_MEMORY.into()) => {
                let limit = self.limits.memory().map_or("none".into(), |bytes| ByteSize(bytes).to_string());
                let summary = format!("the compiler ran out of memory while {doing}; its limit is {limit}");
                Failure::new(Fault::OutOfMemory, summary + " (kilnd --job-memory)")
            }
            Broken::Died { status, stderr, .. } => {
                let how = status.map_or("it stopped answering".into(), |status| status.to_string());
                let summary =
                    format!("the compiler crashed while {doing} ({how}); nothing was cached\n{stderr}");
                Failure::new(Fault::Crash, summary.trim_end())
            }
            Broken::TooLarge { is_artifact } => {
                let (limit, flag) = if is_artifact {
                    (self.limits.artifact_bytes, " (kilnd --max-artifact)")
                } else {
                    (MAX_RESULT_BYTES, "")
                };
                let limit = ByteSize(limit);
                Failure::new(
                    Fault::TooLarge,
                    format!("the result of {doing} is larger than the limit of {limit}{flag}"),
                )
            }
            Broken::Io(error) => error.into(),
        }
    }

    pub fn alive_and_busy(&self) -> (u32, u32) {
        let state = self.state.lock().unwrap();
        ((state.idle.len() + state.busy) as u32, state.busy as u32)
    }

    /// Refuses new jobs and ends the idle workers.
    pub async fn close(&self) {
        self.closed.cancel();
        let idle = std::mem::take(&mut self.state.lock().unwrap().idle);
        futures_util::future::join_all(idle.into_iter().map(Worker::stop)).await;
    }
}

fn span_name(step: Step) -> &'static str {
    match step {
        Step::Canonicalize => "parse",
        Step::Join => "join",
        Step::Outline => "outline",
        Step::Lower | Step::LowerUnit => "lower",
        Step::Link => "link",
    }
}

pub(crate) fn doing(step: Step) -> &'static str {
    match step {
        Step::Canonicalize | Step::Join | Step::Outline => "reading the module",
        Step::Lower | Step::LowerUnit | Step::Link => "lowering the module",
    }
}

/// Tools report a full disk in many ways, and one that maps its output just crashes.
fn lacked_space(failure: &Failure, folder: &Path) -> bool {
    let says = |words| failure.summary.contains(words);
    let is_full = failure.fault != Fault::Timeout && disk::require_room(disk::free(folder), 0).is_err();
    is_full || says("No space left on device") || says("Disk quota exceeded")
}

/// A reply that says OK, or else the failure that it reports.
fn accepted(reply: Reply) -> Result<Reply, Failure> {
    let fault = match Status::try_from(reply.status) {
        Ok(Status::Ok) => return Ok(reply),
        Ok(Status::BadInput) => Fault::Input,
        Ok(Status::BadRequest) => Fault::Request,
        Ok(Status::Toolchain) => Fault::Toolchain,
        Ok(Status::Crash) | Err(_) => Fault::Crash,
    };
    let mut diagnostics = reply.messages.iter().filter_map(|message| message.diagnostic.as_ref());
    let first_error = diagnostics.find(|diagnostic| diagnostic.severity == "error");
    let summary = first_error.map_or("the compiler failed", |error| &error.message).to_owned();
    Err(Failure::with_messages(fault, summary, reply.messages))
}
