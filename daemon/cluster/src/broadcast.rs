//! A message that every node answers. It may carry an eviction or a question.

use crate::{
    census,
    evictions::Evictions,
    nats::{Nats, Session},
    wire::{self, Broadcast, Status},
};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use kiln_proto::v1;
use kiln_store::remote::Away;
use prost::Message;
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};
use tokio::time::{Instant, timeout_at};

/// What a node does for the others.
#[async_trait]
pub trait Responder: Send + Sync {
    /// How the node describes itself for this question, which may be empty, and its answer to it.
    async fn answer(&self, question: Bytes) -> (v1::Node, Option<Bytes>);
    /// Removes the node's own copies of the entries that a filter matches.
    async fn evict_matching(&self, filter: Bytes) -> io::Result<()>;
}

/// The answers, and the ids of the nodes that are announced but gave none in time. Those that are `absent` are
/// not waited for.
pub async fn ask_all(
    session: &Session,
    message: &Broadcast,
    absent: &BTreeSet<String>,
) -> Result<(Vec<Status>, BTreeSet<String>), Away> {
    let keys = census::keys(session, "*.>").await?;
    let mut silent: BTreeSet<String> =
        keys.iter().filter_map(|key| Some(key.rsplit_once('.')?.1.into())).collect();
    let inbox = session.client.new_inbox();
    let mut answers = session.call(session.client.subscribe(inbox.clone())).await?;
    session
        .call(session.client.publish_with_reply(session.names.broadcast(), inbox, wire::encode(message)))
        .await?;

    let (mut heard, deadline) = (BTreeMap::new(), Instant::now() + session.remote.deadline);
    while (heard.is_empty() || !silent.is_subset(absent))
        && let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await
    {
        // The server's own answer, where nobody listens, is empty.
        if let Some(answer) = Status::decode(answer.payload).ok().filter(|answer| !answer.id.is_empty()) {
            silent.remove(&answer.id);
            heard.insert(answer.id.clone(), answer);
        }
    }
    Ok((heard.into_values().collect(), silent))
}

/// Answers for the node with this `id`. An eviction that waits for the disk holds up no other answer.
pub async fn answer(nats: &Nats, id: &str, evictions: &Evictions, responder: &dyn Responder) {
    let messages = loop {
        let session = nats.next_session().await;
        if let Ok(messages) = session.call(session.client.subscribe(session.names.broadcast())).await {
            break messages;
        }
    };
    // For those that came since the first catching up.
    evictions.may_be_behind.notify_one();
    let answer_one = async |message: async_nats::Message| {
        let (Some(reply), Ok(Broadcast { evict, sequence, question })) =
            (message.reply, Broadcast::decode(message.payload))
        else {
            return;
        };
        let session = nats.next_session().await;
        let mut status = Status { id: id.into(), followed: Some(evictions.followed()), ..Default::default() };
        if !evict.is_empty() {
            status.evicted = evictions.apply(&evict, sequence).await;
        } else if sequence == 0 {
            (status.node, status.answer) = responder.answer(question).await;
        } else if sequence > evictions.followed() {
            evictions.may_be_behind.notify_one();
        }
        session.tell(reply.to_string(), wire::encode(&status)).await;
    };
    messages.for_each_concurrent(None, answer_one).await
}
