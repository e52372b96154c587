//! What the handlers of all gRPC services share.

use super::stall::StallGuard;
use crate::{auth::Caller, node::Node, telemetry::TenantCounters};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use kiln_proto::{Failure, TENANT_HEADER};
use kiln_store::{Body, Principal, Spool};
use std::sync::Arc;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::{Request, Response, Status, Streaming};

/// gRPC's usual limit, with room for a `Build` beside a module of that size.
pub const MAX_MESSAGE_BYTES: usize = (4 << 20) + (64 << 10);

pub type Reply<T> = Result<Response<T>, Status>;
pub type Messages<T> = BoxStream<'static, Result<T, Status>>;

pub struct Calls {
    pub node: Arc<Node>,
    pub stalls: StallGuard,
}

/// A call whose answer is being worked out. The daemon keeps its folder for it.
pub struct Call {
    pub caller: Caller,
    /// The one that its header names, or empty.
    pub tenant: String,
    /// Those of its own tenant.
    pub counters: Arc<TenantCounters>,
    _working: TaskTrackerToken,
    replying: TaskTrackerToken,
}

impl Call {
    pub fn who(&self) -> &Principal {
        self.caller.principal()
    }

    /// For the stream that sends the answer.
    pub fn into_reply(self) -> TaskTrackerToken {
        self.replying
    }
}

impl Calls {
    /// Every call starts here.
    pub fn begin<T>(&self, request: Request<T>) -> (Call, T) {
        self.node.begun.add(1);
        let (headers, mut extensions, message) = request.into_parts();
        let tenant = headers
            .get(TENANT_HEADER)
            .map(|name| String::from_utf8_lossy(name.as_bytes()).into())
            .unwrap_or_default();
        let caller: Caller = extensions.remove().expect("every call has passed the gate");
        let counters = self.node.counters.of(&caller.principal().tenant);
        (
            Call {
                caller,
                tenant,
                counters,
                _working: self.node.cluster.tasks.token(),
                replying: self.node.replying.token(),
            },
            message,
        )
    }

    /// Joins `first` and the data of the `rest`. `check` sees each size before it is reached.
    pub async fn receive<T>(
        &self,
        first: Bytes,
        rest: &mut Streaming<T>,
        data_of: fn(T) -> Bytes,
        check: impl Fn(u64) -> Result<(), Failure>,
    ) -> Result<Body, Failure> {
        let (mut spool, mut data) = (Spool::new(&self.node.folder.scratch()), Some(first));
        while let Some(bytes) = data {
            check(spool.size() + bytes.len() as u64)?;
            spool = spool.push(bytes).await?;
            data = self.stalls.next_piece(rest).await?.map(data_of);
        }
        Ok(spool.finish())
    }
}
