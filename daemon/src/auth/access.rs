//! The tokens and certificates that a daemon is running with.

use super::{
    caller::{Caller, Identity, Refusal, View},
    config::{AccessConfig, wrong_usage},
    permission::{Need, Permissions},
    reload::Reloaded,
    tls::{Certificates, Protocol, TlsListener},
    tokens::Tokens,
};
use crate::listen;
use base64::prelude::*;
use kiln_proto::{Address, BadRequest, v1::Expiry};
use std::{io, net::IpAddr, sync::Arc, time::SystemTime};
use tokio::net::TcpListener;

const WARNING_SECONDS: i64 = 14 * 24 * 3600;

pub struct Access {
    config: AccessConfig,
    tokens: Option<Arc<Reloaded<Tokens>>>,
    certificates: Option<Arc<Reloaded<Certificates>>>,
    anonymous: Arc<Identity>,
}

impl Access {
    /// Reads the tokens and certificates, and reads them again whenever they change.
    pub fn start(config: &AccessConfig) -> io::Result<Arc<Access>> {
        let tokens = config
            .tokens
            .clone()
            .map(|path| Reloaded::start("tokens", vec![path.clone()], move || Tokens::read(&path)));
        let certificates = config.tls_cert.clone().zip(config.tls_key.clone()).map(|(cert, key)| {
            let client_ca = config.tls_client_ca.clone();
            let files = [&cert, &key].into_iter().chain(&client_ca).cloned().collect();
            Reloaded::start("certificates", files, move || {
                Certificates::read(&cert, &key, client_ca.as_deref())
            })
        });
        let everyone = if config.tokens.is_some() { Permissions::default() } else { Permissions::all() };
        Ok(Arc::new(Access {
            tokens: tokens.transpose()?,
            certificates: certificates.transpose()?,
            anonymous: Arc::new(Identity {
                principal: Default::default(),
                may: config.without_token.clone().unwrap_or(everyone),
                expires: None,
                hash: None,
            }),
            config: config.clone(),
        }))
    }

    /// Who sent this `Authorization` header.
    pub fn identify(&self, header: Option<&[u8]>, peer: Option<IpAddr>) -> Result<Caller, Refusal> {
        let Some(header) = header.filter(|_| self.tokens.is_some()) else {
            return self.holder_of(None, peer);
        };
        let unclear = || Refusal::Unauthenticated("the authorization header is not `Bearer TOKEN`".into());
        self.holder_of(Some(&token_in(header).ok_or_else(unclear)?), peer)
    }

    pub fn holder_of(&self, token: Option<&str>, peer: Option<IpAddr>) -> Result<Caller, Refusal> {
        // A user's KILN_TOKEN also reaches daemons that have no use for it, such as their own.
        let (Some(tokens), Some(token)) = (&self.tokens, token) else {
            return Ok(Caller { identity: self.anonymous.clone(), peer, tokens: self.tokens.clone() });
        };
        let unknown = || Refusal::Unauthenticated("the server does not know this token".into());
        let identity = tokens.get().find(token).cloned().ok_or_else(unknown)?;
        if let Some(end) = identity.expires.filter(|end| *end <= SystemTime::now()) {
            let (name, end) = (&identity.principal.name, humantime::format_rfc3339_seconds(end));
            return Err(Refusal::Unauthenticated(format!("the token `{name}` expired at {end}")));
        }
        Ok(Caller { identity, peer, tokens: self.tokens.clone() })
    }

    /// That of a reader of the tenant `default`.
    pub fn view_of_default(&self) -> View {
        let has_tenants = self.tokens.as_ref().is_some_and(|tokens| tokens.get().has_tenants);
        if has_tenants { View::Tenant(Default::default()) } else { View::Untenanted }
    }

    /// What has an end, of the certificates, the caller's own token and those that it governs. The soonest first.
    pub fn expiries(&self, caller: &Caller) -> Vec<Expiry> {
        let now = SystemTime::now();
        let expiry = |kind: &str, name: &String, end: SystemTime| {
            let left = end
                .duration_since(now)
                .map_or_else(|past| -past.duration().as_secs_f64(), |left| left.as_secs_f64());
            Expiry { kind: kind.into(), name: name.clone(), seconds_left: left.floor() as i64 }
        };
        let mut expiries = Vec::new();
        if let Some(certificates) = &self.certificates {
            expiries
                .extend(certificates.get().ends.iter().map(|(name, end)| expiry("certificate", name, *end)));
        }
        let (view, is_admin) = (caller.view(), caller.may(Need::Monitor));
        for Identity { principal, expires, .. } in
            self.tokens.as_ref().map(|tokens| tokens.get()).iter().flat_map(|tokens| tokens.holders())
        {
            let is_known =
                is_admin && view.shows(&principal.tenant) || principal.name == caller.principal().name;
            expiries.extend(expires.filter(|_| is_known).map(|end| expiry("token", &principal.name, end)));
        }
        expiries.sort_by_key(|expiry| expiry.seconds_left);
        expiries
    }

    /// Those of them that are worth a warning.
    pub fn expiring(&self, caller: &Caller) -> Vec<Expiry> {
        self.expiries(caller).into_iter().take_while(|expiry| expiry.seconds_left < WARNING_SECONDS).collect()
    }

    /// Refuses an address that cannot be served, or that strangers could use.
    pub fn check_address(&self, address: &Address) -> io::Result<()> {
        let encrypted = matches!(address, Address::Tls(_));
        if encrypted && self.certificates.is_none() {
            return Err(no_certificate(address));
        }
        let by_token = self.tokens.is_some() && !self.anonymous.may.cover(Need::Read);
        let by_certificate = encrypted && self.config.tls_client_ca.is_some();
        if !(by_token || by_certificate || self.config.allow_unauthenticated) {
            return listen::require_loopback(address);
        }
        if self.tokens.is_some() && !encrypted && listen::require_loopback(address).is_err() {
            tracing::warn!(%address, "kiln sends no token to this address, unless through a proxy that adds TLS");
        }
        Ok(())
    }

    /// Makes `listener` speak TLS, with the certificates that are current at each connection.
    pub fn secure(&self, listener: TcpListener, protocol: Protocol) -> io::Result<TlsListener> {
        match &self.certificates {
            Some(certificates) => Ok(TlsListener::new(listener, certificates.clone(), protocol)),
            None => Err(no_certificate(&Address::Tls(listener.local_addr()?.to_string()))),
        }
    }
}

/// A browser cannot be made to send `Bearer`, so a token also counts as the password of `Basic`.
fn token_in(header: &[u8]) -> Option<String> {
    let (scheme, rest) = str::from_utf8(header).ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(rest.trim()).ok()?;
            Some(String::from_utf8_lossy(&pair).split_once(':')?.1.into())
        }
        _ => None,
    }
}

fn no_certificate(address: &Address) -> io::Error {
    wrong_usage(BadRequest(format!("{address} needs --tls-cert and --tls-key")))
}
