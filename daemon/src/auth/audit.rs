//! The audit log: what admins did, and whom the daemon refused. Its lines are events of the ordinary log, which
//! `--audit-log` also writes to a file whatever `--log-level` is.

use super::caller::{Caller, Refusal};
use kiln_proto::{Failure, Fault};
use std::net::IpAddr;
use tracing::field::display;

pub const AUDIT: &str = "kiln::audit";

impl Caller {
    /// `detail` is what it was done to, and with which result.
    pub fn audit(&self, action: &str, detail: &str) {
        let (name, tenant, peer) =
            (self.token_name(), display(&self.principal().tenant), self.peer.map(display));
        tracing::info!(target: AUDIT, name, tenant, peer, detail, "{action}");
    }

    /// As a failure, once the log has it.
    pub fn refuse(&self, method: &str, refusal: Refusal) -> Failure {
        refusal.log(method, self.peer, Some(self))
    }
}

impl Refusal {
    /// The same, where nobody is known to have called.
    pub fn logged(self, method: &str, peer: Option<IpAddr>) -> Failure {
        self.log(method, peer, None)
    }

    fn log(self, method: &str, peer: Option<IpAddr>, caller: Option<&Caller>) -> Failure {
        let (fault, why) = match self {
            Refusal::Unauthenticated(why) => (Fault::Unauthenticated, why),
            Refusal::Denied(why) => (Fault::Denied, why),
        };
        let (name, tenant) =
            (caller.and_then(Caller::token_name), caller.map(|caller| display(&caller.principal().tenant)));
        tracing::info!(target: AUDIT, method, name, tenant, peer = peer.map(display), why, "refused");
        Failure::new(fault, why)
    }
}
