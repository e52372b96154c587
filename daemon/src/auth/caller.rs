//! Who is asking.

use super::{
    permission::{Need, Permissions},
    reload::Reloaded,
    tokens::{Hash, Tokens},
};
use crate::config;
use kiln_proto::{Failure, Fault};
use kiln_store::{Principal, Tenant};
use std::{net::IpAddr, sync::Arc, time::SystemTime};

/// The holder of a token, or whoever comes without one.
pub struct Identity {
    pub principal: Principal,
    pub may: Permissions,
    pub expires: Option<SystemTime>,
    /// Of the token.
    pub hash: Option<Hash>,
}

/// An identity at the other end of one connection.
#[derive(Clone)]
pub struct Caller {
    pub(super) identity: Arc<Identity>,
    /// `None` on a Unix socket.
    pub peer: Option<IpAddr>,
    pub(super) tokens: Option<Arc<Reloaded<Tokens>>>,
}

/// Whose figures a caller may see.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum View {
    /// The daemon's, and every tenant's.
    All,
    /// The daemon's, since it has no tenants.
    Untenanted,
    Tenant(Tenant),
}

impl View {
    pub fn shows(&self, tenant: &Tenant) -> bool {
        match self {
            View::All => true,
            View::Untenanted => tenant.is_default(),
            View::Tenant(own) => own == tenant,
        }
    }
}

/// The reason is safe to log and to send: it never quotes the header.
pub enum Refusal {
    /// No token, or an unknown one. In HTTP, 401.
    Unauthenticated(String),
    /// A caller who is admitted, but lacks the permission. In HTTP, 403.
    Denied(String),
}

impl Caller {
    /// The tenant, and the name that its writes get.
    pub fn principal(&self) -> &Principal {
        &self.identity.principal
    }

    pub fn token_name(&self) -> Option<&str> {
        Some(self.principal().name.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether it may act on the daemon, and on every tenant.
    pub fn governs_daemon(&self) -> bool {
        self.principal().tenant.is_default() && self.identity.may.cover(Need::Admin)
    }

    pub fn view(&self) -> View {
        let tenant = &self.principal().tenant;
        match self.tokens.as_ref().is_some_and(|tokens| tokens.get().has_tenants) {
            _ if tenant.is_default() && self.may(Need::Monitor) => View::All,
            true => View::Tenant(tenant.clone()),
            false => View::Untenanted,
        }
    }

    pub fn may(&self, need: Need) -> bool {
        if let Need::Govern = need { self.governs_daemon() } else { self.identity.may.cover(need) }
    }

    /// A refusal is logged as one of `method`.
    pub fn require(&self, need: Need, method: &str) -> Result<(), Failure> {
        self.check(need).map_err(|refusal| self.refuse(method, refusal))
    }

    /// For the end of an upload. One that outlasted its token would also outlast the eviction of what that wrote.
    pub fn require_unrevoked(&self, method: &str) -> Result<(), Failure> {
        match self.tokens.as_ref().zip(self.identity.hash) {
            Some((tokens, hash)) if !tokens.get().has(&hash) => {
                Err(self.refuse(method, Refusal::Unauthenticated("the token has been revoked".into())))
            }
            _ => Ok(()),
        }
    }

    /// The tenant that a request names, if the caller may read it, or with `is_change`, change it. Empty is its own.
    /// The refusal is the same whether or not there is such a tenant.
    pub fn tenant_named(&self, name: &str, is_change: bool, method: &str) -> Result<Tenant, Failure> {
        let Principal { tenant: own, also_reads, .. } = self.principal();
        let named = || config::tenant(name).map_err(|rule| Failure::new(Fault::Request, rule));
        let tenant = if name.is_empty() { own.clone() } else { named()? };
        if tenant != *own && (is_change || !also_reads.contains(&tenant)) {
            self.require(Need::Govern, method)?;
        }
        Ok(tenant)
    }

    pub fn check(&self, need: Need) -> Result<(), Refusal> {
        let wanted = || {
            format!("the server wants a token with the permission {need}, and none was sent; set KILN_TOKEN")
        };
        match self.token_name() {
            _ if self.may(need) => Ok(()),
            Some(name) => Err(Refusal::Denied(format!("the token `{name}` lacks the permission {need}"))),
            None if self.may(Need::Read) => Err(Refusal::Denied(wanted())),
            None => Err(Refusal::Unauthenticated(wanted())),
        }
    }
}
