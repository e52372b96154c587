//! What a node asks of all the nodes of its fleet, and how each answers. Nodes of two releases meet during an
//! upgrade: add fields, and never renumber one.

use crate::{
    auth::View,
    inventory::{self, Filter, Page, PageRequest},
    node::Node,
};
use bytes::Bytes;
use kiln_cluster::{Fleet, Responder};
use kiln_proto::v1;
use kiln_store::{EntryId, Tenant, remote::Away};
use prost::Message;
use std::{collections::BTreeSet, io};

/// Of the tenants and of the namespaces in one node's description, which must fit in a message of NATS.
const MAX_ROWS: usize = 2000;

/// Each is a write to the disk, and the answer must come within `--fleet-timeout`.
const UNPINS_PER_QUESTION: usize = 256;

#[derive(Message)]
struct Question {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4")]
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
    /// Its answer is a [`Page`].
    #[prost(message, tag = "3")]
    Page(PageRequest),
    #[prost(message, tag = "4")]
    Unpin(Ids),
}

#[derive(Clone, Message)]
struct Ids {
    /// Each is [`EntryId::to_bytes`].
    #[prost(bytes = "vec", repeated, tag = "1")]
    ids: Vec<Vec<u8>>,
}

fn question(kind: Option<Kind>) -> Bytes {
    Question { kind }.encode_to_vec().into()
}

/// Takes the pins off every node's own copies.
pub async fn unpin(fleet: &Fleet, ids: &[EntryId]) -> Result<(), Away> {
    for some in ids.chunks(UNPINS_PER_QUESTION) {
        let ids = Ids { ids: some.iter().map(EntryId::to_bytes).collect() };
        // A node of the first release gives its figures instead, and has no pins.
        let answers = fleet.ask(question(Some(Kind::Unpin(ids))), &BTreeSet::new()).await?;
        if let Some((node, _)) =
            answers.iter().find(|(node, answer)| answer.is_none() && node.stats.is_none())
        {
            return Err(Away(format!("the node {} did not answer", node.name)));
        }
    }
    Ok(())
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
        let answers = fleet.ask(question(kind), &BTreeSet::new()).await?;
        let seen = |(node, answer): (v1::Node, Option<Bytes>)| match answer {
            // A node of the first release gives its figures whoever asks, and they are the default tenant's.
            None if !view.shows(&Tenant::default()) => {
                v1::Node { stats: node.stats.map(|_| Default::default()), ..node }
            }
            _ => node,
        };
        Ok(answers.into_iter().map(seen).collect())
    }

    /// Every node's page, and the names of the nodes that gave none. Those that are `absent` are not waited for again.
    pub async fn pages(
        &self,
        request: PageRequest,
        absent: &BTreeSet<String>,
    ) -> Result<(Vec<Page>, Vec<String>), Away> {
        let Some(fleet) = &self.cluster.fleet else {
            let page = inventory::page_here(self.store().clone(), request).await;
            return Ok((vec![page.map_err(|error| Away::new(error.to_string()))?], Vec::new()));
        };
        let (mut pages, mut silent) = (Vec::new(), Vec::new());
        for (node, answer) in fleet.ask(question(Some(Kind::Page(request))), absent).await? {
            match answer.and_then(|answer| Page::decode(answer).ok()) {
                Some(page) => pages.push(page),
                None => silent.push(node.name),
            }
        }
        Ok((pages, silent))
    }

    async fn unpin_here(&self, Ids { ids }: Ids) -> io::Result<()> {
        for id in ids.iter().filter_map(|id| EntryId::from_bytes(id)) {
            self.store().unpin_local(&id).await?;
        }
        Ok(())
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
            Some(Kind::Page(request)) => {
                let page = inventory::page_here(self.store().clone(), request).await;
                (named, page.ok().map(|page| page.encode_to_vec().into()))
            }
            Some(Kind::Unpin(ids)) => (named, self.unpin_here(ids).await.ok().map(|()| Bytes::new())),
        }
    }

    async fn evict_matching(&self, filter: Bytes) -> io::Result<()> {
        let filter = v1::Filter::decode(filter).ok().and_then(Filter::from_node);
        inventory::evict_here(self.store(), filter.ok_or(io::ErrorKind::InvalidData)?).await
    }
}
