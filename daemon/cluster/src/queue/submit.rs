//! Queueing a job, and waiting for it.

use super::lanes::{CallsMade, Lane};
use crate::{
    census::{CensusReader, NodeClass},
    lease::CHECK_PERIOD,
    nats::Session,
    wire::Ending,
};
use async_nats::jetstream::stream::DirectGetErrorKind;
use bytes::Bytes;
use futures_util::StreamExt;
use kiln_proto::{Failure, Key, v1::Outcome};
use kiln_store::{
    Counter, Tenant,
    remote::{Away, Remote},
};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// A job can seem to be gone while it is handed back, or just before its result arrives.
const CHECKS_UNTIL_LOST: u32 = 2;

pub struct Job<'a> {
    pub queue: &'a str,
    pub tenant: &'a Tenant,
    /// Jobs with one key are the same work, so no two tenants may have the same.
    pub key: Key,
    /// A protobuf message that leaves its field 6 to the queue.
    pub payload: Bytes,
    /// Fails, with the reason, if none of these classes takes jobs from the queue.
    pub require_nodes: &'a (dyn Fn(&[NodeClass]) -> Result<(), Away> + Sync),
    pub deadline: Instant,
}

#[derive(Debug)]
pub struct Finished {
    pub outcome: Outcome,
    /// A few bytes for whoever queued the job.
    pub detail: Bytes,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Finished {
        Finished { outcome, detail: Bytes::new() }
    }
}

pub enum JobEnd {
    Done(Finished),
    Failed(Failure),
    /// It is no longer queued, and no word of it came.
    Lost,
    /// Its deadline has passed.
    Late,
}

impl Job<'_> {
    pub(crate) async fn check_for_nodes(&self, session: &Session, census: &CensusReader) -> Result<(), Away> {
        if (self.require_nodes)(&census.classes.borrow()).is_err() {
            census.refresh(session, Duration::ZERO).await?;
        }
        (self.require_nodes)(&census.classes.borrow())
    }
}

#[derive(Default)]
pub struct Submitter {
    pub queued: Counter,
    calls: CallsMade,
}

impl Submitter {
    /// It gives up when `store` is away, since the result would come through that.
    pub async fn submit(
        &self,
        session: &Session,
        census: &CensusReader,
        store: &Remote,
        job: &Job<'_>,
    ) -> Result<JobEnd, Away> {
        let lane = Lane { queue: job.queue.into(), tenant: job.tenant.clone() };
        let subject = session.names.job(&lane, job.key);
        let mut results = session.call(session.client.subscribe(session.names.result(job.key))).await?;
        session.append(subject.clone(), job.payload.clone()).await?;
        self.queued.add(1);
        let wait = async {
            let (mut missed, mut running_until) = (0, Instant::now());
            while missed < CHECKS_UNTIL_LOST {
                if self.calls.is_due(&lane) {
                    session.tell(session.names.call(job.queue), job.tenant.to_string().into()).await;
                }
                let check = job.deadline.min(Instant::now() + CHECK_PERIOD);
                while let Ok(Some(message)) = timeout_at(check, results.next()).await {
                    if !message.payload.is_empty() {
                        return Ok(Ending::read(&message.payload).map_or_else(JobEnd::Failed, JobEnd::Done));
                    }
                    running_until = Instant::now() + session.lease;
                }
                if Instant::now() >= job.deadline {
                    return Ok(JobEnd::Late);
                }
                store.ready().await?;
                // A node that is leaving the fleet still finishes its jobs.
                if Instant::now() >= running_until {
                    census.refresh(session, CHECK_PERIOD).await?;
                    job.check_for_nodes(session, census).await?;
                }
                missed = if is_queued(session, &subject).await? { 0 } else { missed + 1 };
            }
            Ok(JobEnd::Lost)
        };
        let end = wait.await;
        if matches!(end, Err(_) | Ok(JobEnd::Late)) {
            let _ = session.call(session.jobs.purge().filter(subject).into_future()).await;
        }
        end
    }
}

/// A job stays in the stream until it is acknowledged, so also while it runs.
async fn is_queued(session: &Session, subject: &str) -> Result<bool, Away> {
    let found = session.call(async {
        match session.jobs.direct_get_last_for_subject(subject).await {
            Err(error) if error.kind() == DirectGetErrorKind::NotFound => Ok(false),
            other => other.map(|_| true),
        }
    });
    found.await
}
