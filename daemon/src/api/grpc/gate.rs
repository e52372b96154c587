//! The one way into the gRPC services. A call is judged by its headers, before its messages are read.

use super::{methods, stall::Watched};
use crate::{
    auth::{Caller, Client, Need, Place, Quota},
    node::Node,
    telemetry::traces,
};
use hyper::{Request, Response, body::Incoming, header::AUTHORIZATION};
use kiln_proto::Fault;
use std::{convert::Infallible, net::IpAddr, sync::Arc};
use tonic::{Status, body::Body, codegen::Service, service::Routes};
use tracing::{Instrument, Span};

pub struct Gate {
    quota: Arc<Quota>,
    node: Arc<Node>,
    routes: Routes,
}

impl Gate {
    pub fn new(node: Arc<Node>, routes: Routes) -> Gate {
        Gate { quota: Quota::new(node.config.access.max_client_requests), node, routes: routes.prepare() }
    }

    pub async fn call(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        peer: Option<IpAddr>,
    ) -> Result<Response<Watched<Option<(Place, Span)>>>, Infallible> {
        let (caller, place) = match self.admit(&request, peer) {
            Ok(admitted) => admitted,
            Err(status) => return Ok(status.into_http().map(|body| Watched::new(body, None))),
        };
        // What no handler has, none can log.
        request.headers_mut().remove(AUTHORIZATION);
        let span = traces::of_call(&request, &caller);
        request.extensions_mut().insert(caller);
        let response = self.routes.clone().call(request.map(Body::new)).instrument(span.clone()).await?;
        traces::note_status(&span, response.headers());
        Ok(response.map(|body| Watched::new(body, Some((place, span)))))
    }

    /// The caller, and the call's place among its client's, if it may go on.
    fn admit(&self, request: &Request<Incoming>, peer: Option<IpAddr>) -> Result<(Caller, Place), Status> {
        let method = request.uri().path();
        let (need, lane) =
            methods::rule(method).ok_or_else(|| Status::unimplemented("this server has no such call"))?;
        let header = need.and(request.headers().get(AUTHORIZATION)).map(|header| header.as_bytes());
        let caller =
            self.node.access.identify(header, peer).map_err(|refusal| refusal.logged(method, peer))?;
        need.map_or(Ok(()), |need| caller.require(need, method))?;

        let Some(place) = self.quota.enter(Client { token: caller.token_name().map(Into::into), peer, lane })
        else {
            self.node.counters.of(&caller.principal().tenant).refusals.add(1);
            return Err(Fault::Busy.to_status(format!(
                "this client has as many calls in flight as the daemon allows, {} (--max-client-requests)",
                self.quota.limit
            )));
        };
        if let Some(Need::Admin | Need::Govern) = need {
            caller.audit("an admin called", method);
        }
        Ok((caller, place))
    }
}
