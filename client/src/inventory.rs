//! The calls that look after what is stored.

use crate::{Client, Error, connection::Link};
use kiln_proto::{Fault, TENANT_HEADER, v1};
use std::ops::ControlFlow;
use tonic::{Code, Status, metadata::MetadataValue};

fn too_old() -> Error {
    Error::new(Fault::Service, "the daemon is too old for this; upgrade it")
}

fn failed(status: Status) -> Error {
    if status.code() == Code::Unimplemented { too_old() } else { Error::from_status(status) }
}

impl Client {
    fn with_tenant<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        // What cannot be a header is no tenant's name either, and the daemon says so.
        if let Some(tenant) = &self.tenant {
            request
                .metadata_mut()
                .insert(TENANT_HEADER, tenant.parse().unwrap_or(MetadataValue::from_static("?")));
        }
        request
    }

    pub async fn manifest(&self, key: &str) -> Result<v1::Manifest, Error> {
        Ok(self.describe(key).await?.manifest.unwrap_or_default())
    }

    /// The manifest, with who made the entry and when.
    pub async fn describe(&self, key: &str) -> Result<v1::GetManifestResponse, Error> {
        let request = &v1::GetManifestRequest { key: key.into() };
        self.for_key(key)
            .call(|mut link| async move { link.rpc.get_manifest(self.with_tenant(request.clone())).await })
            .await
    }

    /// Every entry in the daemon's own store, the most recently used first.
    pub async fn list(&self) -> Result<Vec<v1::Entry>, Error> {
        let mut all = Vec::new();
        let keep = |page: Vec<v1::Entry>| {
            all.extend(page);
            ControlFlow::Continue(())
        };
        self.list_each(&Default::default(), keep).await.map(|_| all)
    }

    /// Shows the entries to `see` as they come, until it has had enough. Gives the nodes that did not answer. A listing
    /// that breaks off is not repeated, since `see` has had its start.
    pub async fn list_each(
        &self,
        request: &v1::ListMatchingRequest,
        mut see: impl FnMut(Vec<v1::Entry>) -> ControlFlow<()>,
    ) -> Result<Vec<String>, Error> {
        let begin = |mut link: Link| async move {
            // The first release has only `List`.
            let reply = match *request == Default::default() {
                true => link.rpc.list(v1::ListRequest {}).await,
                false => link.rpc.list_matching(request.clone()).await,
            };
            let mut pages = reply.map_err(failed)?.into_inner();
            Ok((pages.message().await.map_err(failed)?, pages))
        };
        let ((mut next, mut pages), mut unreached) = (self.pinned().persist(begin).await?, Vec::new());
        while let Some(page) = next {
            unreached.extend(page.unreached);
            if see(page.entries).is_break() {
                break;
            }
            next = pages.message().await.map_err(Error::from_status)?;
        }
        Ok(unreached)
    }

    /// Removes an entry, and gives its whole key.
    pub async fn evict(&self, key: &str) -> Result<String, Error> {
        // One that knows no tenants would remove the default tenant's entry.
        if self.tenant.is_some() && self.describe(key).await.is_ok_and(|found| found.entry.is_none()) {
            return Err(too_old());
        }
        let request = &v1::EvictRequest { key: key.into() };
        Ok(self
            .call_first(|mut link| async move { link.rpc.evict(self.with_tenant(request.clone())).await })
            .await?
            .key)
    }

    /// Removes all that a filter matches from the whole fleet, or with `dry_run` counts it.
    pub async fn evict_matching(
        &self,
        filter: v1::Filter,
        dry_run: bool,
    ) -> Result<v1::EvictMatchingResponse, Error> {
        let request = &v1::EvictMatchingRequest { filter: Some(filter), dry_run };
        let evict =
            |mut link: Link| async move { link.rpc.evict_matching(request.clone()).await.map_err(failed) };
        Ok(self.pinned().persist(evict).await?.into_inner())
    }

    /// Keeps an entry, and all that it needs, from being removed by any limit.
    pub async fn pin(&self, key: &str) -> Result<v1::PinResponse, Error> {
        self.set_pin(key, false).await
    }

    pub async fn unpin(&self, key: &str) -> Result<v1::PinResponse, Error> {
        self.set_pin(key, true).await
    }

    async fn set_pin(&self, key: &str, unpin: bool) -> Result<v1::PinResponse, Error> {
        let request = &v1::PinRequest { key: key.into(), unpin };
        let pin = |mut link: Link| async move {
            link.rpc.pin(self.with_tenant(request.clone())).await.map_err(failed)
        };
        Ok(self.pinned().persist(pin).await?.into_inner())
    }
}
