//! What a node asks of all the nodes of its fleet, and how each answers. Nodes of two releases meet during an
//! upgrade: add fields, and never renumber one.

use crate::{auth::View, node::Node};
use bytes::Bytes;
use kiln_cluster::Responder;
use kiln_proto::v1;
use kiln_store::{Tenant, remote::Away};
use prost::Message;
use std::io;

/// Of the tenants and of the namespaces in one node's description, which must fit in a message of NATS.
const MAX_ROWS: usize = 2000;

#[derive(Message)]
struct Question {
    #[prost(oneof = "Kind", tags = "1, 2, 3")]
    kind: Option<Kind>,
}

#[derive(prost::Oneof)]
enum Kind {
    /// The node's description for [`View::All`].
    #[prost(bool, tag = "1")]
    All(bool),
    /// The same for this tenant.
    #[prost(string, tag = "2")]
    Tenant(String),
}

impl Node {
    /// Every node, this one included.
    pub async fn nodes(&self, view: &View) -> Result<Vec<v1::Node>, Away> {
        let Some(fleet) = &self.cluster.fleet else { return Ok(vec![self.describe(view).await]) };
        let kind = match view {
            View::All => Some(Kind::All(true)),
            View::Untenanted => None,
            View::Tenant(tenant) => Some(Kind::Tenant(tenant.to_string())),
        };
        let answers = fleet.ask(Question { kind }.encode_to_vec().into()).await?;
        let seen = |(node, answer): (v1::Node, Option<Bytes>)| match answer {
            // A node of the first release gives its figures whoever asks, and they are the default tenant's.
            None if !view.shows(&Tenant::default()) => {
                v1::Node { stats: node.stats.map(|_| Default::default()), ..node }
            }
            _ => node,
        };
        Ok(answers.into_iter().map(seen).collect())
    }

    async fn describe_briefly(&self, view: &View) -> (v1::Node, Option<Bytes>) {
        let mut node = self.describe(view).await;
        if let Some(stats) = &mut node.stats {
            stats.tenants.truncate(MAX_ROWS);
            stats.namespaces.truncate(MAX_ROWS);
        }
        (node, Some(Bytes::new()))
    }
}

#[tonic::async_trait]
impl Responder for Node {
    async fn answer(&self, question: Bytes) -> (v1::Node, Option<Bytes>) {
        let named = v1::Node { name: self.name.clone(), ..Default::default() };
        match Question::decode(question.clone()).ok().and_then(|question| question.kind) {
            None if question.is_empty() => self.describe_briefly(&self.access.view_of_default()).await,
            None => (named, None),
            Some(Kind::All(_)) => self.describe_briefly(&View::All).await,
            Some(Kind::Tenant(name)) => match Tenant::named(&name) {
                Some(tenant) => self.describe_briefly(&View::Tenant(tenant)).await,
                None => (named, None),
            },
        }
    }

    async fn evict_matching(&self, _filter: Bytes) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
