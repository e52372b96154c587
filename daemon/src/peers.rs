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
use kiln_store::{Tenant, remote::Away};
use prost::Message;
use std::{collections::BTreeSet, io};

/// Of the tenants and of the namespaces in one node's description, which must fit in a message of NATS.
const MAX_ROWS: usize = 2000;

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
    /// This tenant's pins have changed in the shared store.
    #[prost(string, tag = "4")]
    FollowPins(String),
}

fn question(kind: Option<Kind>) -> Bytes {
    Question { kind }.encode_to_vec().into()
}

/// A node that does not hear this finds out by itself, later.
pub async fn follow_pins(fleet: &Fleet, tenant: &Tenant) {
    let _ = fleet.ask(question(Some(Kind::FollowPins(tenant.to_string()))), &BTreeSet::new()).await;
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
            Some(Kind::FollowPins(name)) => {
                let followed = self.store().follow_shared_pins(Tenant::named(&name).as_ref()).await;
                (named, followed.ok().map(|()| Bytes::new()))
            }
        }
    }

    async fn evict_matching(&self, filter: Bytes) -> io::Result<()> {
        let filter = v1::Filter::decode(filter).ok().and_then(Filter::from_node);
        inventory::evict_here(self.store(), filter.ok_or(io::ErrorKind::InvalidData)?).await
    }
}
