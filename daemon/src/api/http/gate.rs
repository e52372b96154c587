//! Who may read over HTTP: whoever may over gRPC.

use crate::{
    auth::{Access, Caller, Need},
    config::Config,
};
use hyper::{
    HeaderMap, StatusCode,
    header::{AUTHORIZATION, HOST},
    http::uri::Authority,
};
use kiln_proto::{Address, Failure, Fault};
use std::{net::IpAddr, sync::Arc};

pub struct Gate {
    access: Arc<Access>,
    /// The host in its address, where only loopback keeps out callers without a token.
    loopback_host: Option<String>,
}

impl Gate {
    pub fn new(access: Arc<Access>, config: &Config, address: &Address) -> Gate {
        let loopback_host = match address {
            Address::Tcp(authority) if !config.access.allow_unauthenticated => host_of(authority),
            _ => None,
        };
        Gate { access, loopback_host }
    }

    pub fn admit(&self, headers: &HeaderMap, peer: Option<IpAddr>) -> Result<Caller, (StatusCode, String)> {
        let header = headers.get(AUTHORIZATION).map(|header| header.as_bytes());
        let caller = self.access.identify(header, peer).map_err(|refusal| refusal.logged("HTTP", peer));
        let caller = caller.and_then(|caller| caller.require(Need::Read, "HTTP").map(|()| caller));
        let caller = caller.map_err(|Failure { fault, summary, .. }| match fault {
            Fault::Denied => (StatusCode::FORBIDDEN, summary),
            _ => {
                let why =
                    if header.is_some() { &summary } else { "this needs a token that the server knows" };
                let how = "send it as a bearer token, or as the password with any user name";
                (StatusCode::UNAUTHORIZED, format!("{why}: {how}"))
            }
        })?;
        if caller.token_name().is_none() && self.is_for_another_host(headers) {
            return Err((
                StatusCode::FORBIDDEN,
                "without a token, ask for localhost or an IP address".into(),
            ));
        }
        Ok(caller)
    }

    /// A web site can point its own name at 127.0.0.1, and then read what its visitor's loopback serves.
    fn is_for_another_host(&self, headers: &HeaderMap) -> bool {
        let (Some(ours), Some(header)) = (&self.loopback_host, headers.get(HOST)) else { return false };
        let is_ours = |host: String| {
            host == *ours || host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        };
        !header.to_str().ok().and_then(host_of).is_some_and(is_ours)
    }
}

fn host_of(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().to_ascii_lowercase())
}
