//! What nodes say to each other, format 1. Nodes of two releases meet during an upgrade: add
//! fields, and never renumber one.
//!
//! ```text
//! bucket F_v1_leases       SPACE.KEY[.TENANT]     the holder's id; expires unless it is renewed
//! bucket F_v1_nodes        workers.CLASS.NODE     the node's offer; expires likewise
//!                          cache.NODE             empty: a node that takes no jobs
//!                          census                 Census: a summary of workers.>
//! stream F_v1_jobs         F.v1.job.LANE.KEY      a job's payload; one consumer for each lane
//! stream F_v1_evictions    F.v1.evicted           `EntryId::to_bytes`; or "matching " and a filter of the daemon's
//! not stored               F.v1.result.KEY        Ending of the job with this key; or empty, for "it is still running"
//!                          F.v1.call.QUEUE        a tenant's name: its lane of this queue has a job
//!                          F.v1.ended.LEASE       Ending of this lease
//!                          F.v1.roll              Broadcast, which every node answers: Status
//! ```
//!
//! F is `--fleet-name`. LANE is QUEUE for the default tenant, and else QUEUE.TENANT. A node of the first release pulls
//! `job.QUEUE.*`, where `*` is one word, so it never gets another tenant's job.
//!
//! No message carries an entry: those come from the shared store alone, so a message that is lost, repeated or late costs only time.

use crate::queue::{Finished, Lane};
use bytes::Bytes;
use kiln_proto::{Failure, Fault, Key, Scope, v1, worker};
use kiln_store::EntryId;
use prost::Message;

/// NATS refuses a message of more than 1 MiB unless it is set up otherwise.
const MAX_FAILURE_BYTES: usize = 256 << 10;

pub const MATCHING: &[u8] = b"matching ";

#[derive(Clone)]
pub struct Names(pub String);

impl Names {
    pub fn stream(&self, name: &str) -> String {
        format!("{}_v1_{name}", self.0)
    }

    pub fn subject(&self, rest: impl std::fmt::Display) -> String {
        format!("{}.v1.{rest}", self.0)
    }

    pub fn job(&self, Lane { queue, tenant }: &Lane, key: impl std::fmt::Display) -> String {
        match tenant.is_default() {
            true => self.subject(format_args!("job.{queue}.{key}")),
            false => self.subject(format_args!("job.{queue}.{tenant}.{key}")),
        }
    }

    pub fn call(&self, queue: &str) -> String {
        self.subject(format_args!("call.{queue}"))
    }

    pub fn result(&self, job: Key) -> String {
        self.subject(format_args!("result.{job}"))
    }

    pub fn ended(&self, lease: &str) -> String {
        self.subject(format_args!("ended.{lease}"))
    }

    pub fn broadcast(&self) -> String {
        self.subject("roll")
    }
}

pub fn encode(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

/// It holds no text of a client's, so it is safe in any subject.
pub fn lease_name(id: &EntryId) -> String {
    let name = format!("{}.{}", id.space.name(), id.key);
    if id.tenant.is_default() { name } else { format!("{name}.{}", id.tenant) }
}

/// No queue's name has a `_`.
pub fn consumer_name(Lane { queue, tenant }: &Lane) -> String {
    if tenant.is_default() { queue.clone() } else { format!("{queue}_{tenant}") }
}

/// The one field of a job's payload that is the queue's. Appended to a payload, it replaces the one there.
#[derive(Message)]
pub struct Tries {
    /// Those that were made before this copy of the job was queued.
    #[prost(uint32, tag = "6")]
    pub earlier: u32,
}

/// How a job or a lease ended.
#[derive(Message)]
pub struct Ending {
    #[prost(enumeration = "v1::Outcome", tag = "1")]
    outcome: i32,
    /// As in the trailer `kiln-error`; empty for success.
    #[prost(string, tag = "2")]
    fault: String,
    #[prost(string, tag = "3")]
    summary: String,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<worker::Message>,
    #[prost(bytes = "bytes", tag = "50")]
    detail: Bytes,
}

impl Ending {
    pub fn write(result: Result<Finished, Failure>) -> Bytes {
        encode(&match result {
            Ok(Finished { outcome, detail }) => {
                Ending { outcome: outcome.into(), detail, ..Default::default() }
            }
            Err(Failure { fault, summary, messages, .. }) => {
                let mut room = MAX_FAILURE_BYTES;
                let fit = |mut message: worker::Message| {
                    if let Some(diagnostic) = &mut message.diagnostic {
                        shorten(&mut diagnostic.message);
                    }
                    room = room.checked_sub(message.encoded_len())?;
                    Some(message)
                };
                let messages = messages.into_iter().map_while(fit).collect();
                let mut ending =
                    Ending { fault: fault.name().into(), summary, messages, ..Default::default() };
                shorten(&mut ending.summary);
                ending
            }
        })
    }

    pub fn read(payload: &[u8]) -> Result<Finished, Failure> {
        let ending = Ending::decode(payload)
            .map_err(|_| Failure::new(Fault::Service, "another node's answer cannot be read"))?;
        if ending.fault.is_empty() {
            return Ok(Finished { outcome: ending.outcome(), detail: ending.detail });
        }
        let failure = Failure::with_messages(Fault::named(&ending.fault), ending.summary, ending.messages);
        // A node reports a limit only where it knows of none that has a higher one.
        Err(if failure.is_past_a_limit() { Failure { scope: Scope::Fleet, ..failure } } else { failure })
    }
}

fn shorten(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_FAILURE_BYTES / 4));
}

/// Small however large the fleet is, since every node reads it.
#[derive(Message)]
pub struct Census {
    #[prost(message, repeated, tag = "1")]
    pub classes: Vec<Class>,
}

#[derive(Message)]
pub struct Class {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(uint32, tag = "2")]
    pub nodes: u32,
    /// The key of one of those nodes, which has their offer.
    #[prost(string, tag = "3")]
    pub sample: String,
}

#[derive(Message)]
pub struct Broadcast {
    /// An entry to evict before answering, or empty.
    #[prost(bytes = "vec", tag = "1")]
    pub evict: Vec<u8>,
    /// That eviction's number in the stream. Without an entry, it tells the node to follow the stream that far.
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    /// For [`crate::Responder::answer`].
    #[prost(bytes = "bytes", tag = "3")]
    pub question: Bytes,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, required, tag = "2")]
    pub node: v1::Node,
    /// It had the entry that it was told to evict.
    #[prost(bool, tag = "3")]
    pub evicted: bool,
    /// `None` where the node could not answer the question, as one of the first release never can.
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub answer: Option<Bytes>,
    /// The last eviction up to which it has applied all. The first release does not say.
    #[prost(uint64, optional, tag = "5")]
    pub followed: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_any_size_fits_in_a_message_and_keeps_its_first_error() {
        let diagnostic = v1::Diagnostic { message: "é".repeat(1 << 20), line: 7, ..Default::default() };
        let messages = vec![worker::Message { diagnostic: Some(diagnostic), anchor: 3 }; 20];
        let payload = Ending::write(Err(Failure::with_messages(Fault::Input, "x".repeat(2 << 20), messages)));
        assert!(payload.len() < 1 << 20);
        let failure = Ending::read(&payload).unwrap_err();
        let first = &failure.messages[0];
        assert_eq!(
            (failure.fault, first.anchor, first.diagnostic.as_ref().unwrap().line),
            (Fault::Input, 3, 7)
        );
    }
}
