//! Going through this node's own entries, a page at a time.

use super::filter::{Filter, summary};
use crate::spaces::{self, WITH_MANIFEST};
use futures_util::{Stream, stream};
use kiln_proto::{Failure, Fault, v1};
use kiln_store::{EntryId, Listed, Store, Tenant, Walk, bulk};
use prost::Message;
use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) const PAGE: usize = 512;

/// A page for another node must fit in a message of NATS, and come within `--fleet-timeout` from a cold disk.
const MAX_PAGE: (usize, Duration) = (256 << 10, Duration::from_millis(250));

/// For another node. Add fields, and never renumber one.
#[derive(Clone, Message)]
pub struct PageRequest {
    #[prost(message, required, tag = "1")]
    pub filter: v1::Filter,
    /// [`EntryId::to_bytes`], or empty for the start.
    #[prost(bytes = "vec", tag = "2")]
    pub after: Vec<u8>,
}

#[derive(Message)]
pub struct Page {
    /// By tenant and key.
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<v1::Entry>,
    /// The last id that was looked at, or empty at the end.
    #[prost(bytes = "vec", tag = "2")]
    pub through: Vec<u8>,
}

pub fn unknown(key: impl std::fmt::Display) -> Failure {
    Failure::new(Fault::NotFound, format!("no artifact has the key {key}"))
}

/// The entry that has this key, or a key that starts so, of the first of these tenants that has one.
pub async fn find(store: &Store, tenants: &[Tenant], prefix: &str) -> Result<EntryId, Failure> {
    if !(1..=64).contains(&prefix.len()) || !prefix.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(Failure::new(Fault::Request, "a key is 64 hexadecimal digits, or the start of them"));
    }
    for (number, tenant) in tenants.iter().enumerate() {
        if let Ok(key) = prefix.parse() {
            // Another node may have what no tier here does.
            let id = spaces::id_of(tenant, key);
            if number + 1 == tenants.len() || store.record(&id).await.is_some() {
                return Ok(id);
            }
            continue;
        }
        match store.keys_with_prefix(tenant, &WITH_MANIFEST, &prefix.to_ascii_lowercase()).await[..] {
            [] => {}
            [key] => return Ok(spaces::id_of(tenant, key)),
            [a, b, ..] => {
                return Err(Failure::new(Fault::Request, format!("{prefix} is ambiguous: {a} or {b}")));
            }
        }
    }
    Err(unknown(prefix))
}

/// It may block.
fn read(store: &Store, filter: &Filter, Listed { id, last_used, pin, .. }: &Listed) -> Option<v1::Entry> {
    let (record, origin) = WITH_MANIFEST.contains(&id.space).then(|| store.local.record_blocking(id))??;
    filter.matches(id, &record, &origin).then(|| summary(id, &record, origin, *last_used, pin.is_some()))?
}

/// Tenant by tenant, the most recently used first. A page is read only when it is asked for, and may be empty.
pub fn walk_here(store: Arc<Store>, filter: Filter) -> impl Stream<Item = io::Result<Vec<v1::Entry>>> {
    let next = move |(tenants, walk): (Option<Vec<Tenant>>, Option<Walk>)| {
        let (store, filter) = (store.clone(), filter.clone());
        async move {
            store.local.load().await?;
            let mut tenants = tenants.unwrap_or_else(|| {
                filter.tenant.clone().map_or_else(|| store.local.tenants(), |own| vec![own])
            });
            let walk = match walk {
                Some(walk) => walk,
                None if tenants.is_empty() => return Ok(None),
                None => store.local.walk(&tenants.swap_remove(0), 0).await?,
            };
            let page = walk.next_page(PAGE);
            let walk = (!page.is_empty()).then_some(walk);
            let entries =
                bulk(move || page.iter().filter_map(|listed| read(&store, &filter, listed)).collect()).await;
            Ok(Some((entries, (Some(tenants), walk))))
        }
    };
    stream::try_unfold((None, None), next)
}

pub async fn page_here(store: Arc<Store>, PageRequest { filter, after }: PageRequest) -> io::Result<Page> {
    let filter = Filter::from_node(filter).ok_or(io::ErrorKind::InvalidInput)?;
    let listed =
        store.local.page(filter.tenant.as_ref(), EntryId::from_bytes(&after).as_ref(), 4 * PAGE).await?;
    let read_some = move || {
        let (mut page, mut bytes, start) = (Page::default(), 0, Instant::now());
        for listed in listed {
            let entry = read(&store, &filter, &listed);
            bytes += entry.as_ref().map_or(0, Message::encoded_len);
            page.entries.extend(entry);
            page.through = listed.id.to_bytes();
            if bytes > MAX_PAGE.0 || start.elapsed() > MAX_PAGE.1 {
                break;
            }
        }
        page
    };
    Ok(kiln_store::blocking(read_some).await)
}
