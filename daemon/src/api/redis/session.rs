//! One connection of `--cache-redis`: its life, and who is at its other end.

use super::{
    replies::Replies,
    requests::{Command, Requests},
};
use crate::{
    api::sockets::{self, Seat, Socket},
    auth::{Need, Protocol},
    caches::{Cache, Connection},
    node::Node,
};
use bytes::Bytes;
use futures_util::FutureExt;
use kiln_proto::{Failure, Fault, NO_TOKEN, check_namespace};
use std::{io, sync::Arc};
use tokio::{
    io::{AsyncBufReadExt, BufReader, ReadHalf, WriteHalf},
    time::timeout,
};

const DEFAULT_NAMESPACE: &str = "redis";

/// A client that has been let in may be silent for so many times `--max-stall`. ccache is while it compiles, and
/// does not connect again.
const IDLE_STALLS: u32 = 15;

pub(super) struct Session {
    pub node: Arc<Node>,
    pub requests: Requests<BufReader<ReadHalf<Socket>>>,
    pub replies: Replies<WriteHalf<Socket>>,
    pub connection: Connection,
    pub database: u32,
    /// The major version that the client's library has named.
    pub library_version: Option<u32>,
    seat: Seat,
    namespace: String,
    token: Option<String>,
    is_known: bool,
}

/// Why a command did not get its usual reply.
pub(super) enum Trouble {
    /// The client is told, and may go on.
    Refused(String),
    /// It is told, and the connection ends.
    Fatal(String),
    Closed,
}

impl From<io::Error> for Trouble {
    fn from(_: io::Error) -> Trouble {
        Trouble::Closed
    }
}

impl From<Failure> for Trouble {
    fn from(Failure { fault, summary, .. }: Failure) -> Trouble {
        match fault {
            Fault::Unauthenticated => Trouble::Refused(format!("NOAUTH {summary}")),
            Fault::Denied => Trouble::Refused(format!("NOPERM {summary}")),
            _ => Trouble::Refused(format!("ERR {summary}")),
        }
    }
}

impl Trouble {
    /// redis-py knows these words, and takes them for a server that is away.
    fn crowded() -> Trouble {
        Trouble::Fatal("ERR max number of clients reached".into())
    }

    /// For a failure in the middle of a command.
    pub fn fatal(failure: Failure) -> Trouble {
        match failure.into() {
            Trouble::Refused(text) => Trouble::Fatal(text),
            other => other,
        }
    }
}

/// Gives the URLs.
pub async fn listen(node: &Arc<Node>) -> io::Result<Vec<String>> {
    let mut urls = Vec::new();
    for address in &node.config.caches.cache_redis {
        let served = node.clone();
        let serve = move |socket, seat| serve(served.clone(), socket, seat);
        urls.push(sockets::open(node, address, (Protocol::Redis, "redis"), serve).await?);
    }
    Ok(urls)
}

async fn serve(node: Arc<Node>, socket: Socket, seat: Seat) {
    let ((reader, writer), (connection, _until_it_closes)) = (tokio::io::split(socket), Connection::open());
    let mut session = Session {
        requests: Requests::new(BufReader::new(reader)),
        replies: Replies::new(writer),
        database: 0,
        library_version: None,
        namespace: DEFAULT_NAMESPACE.into(),
        token: None,
        is_known: false,
        node,
        connection,
        seat,
    };
    let Err(trouble) = session.run().await;
    if let Trouble::Fatal(text) = trouble {
        session.replies.error(&text);
    }
    let _ = session.replies.send().await;
}

impl Session {
    async fn run(&mut self) -> Result<std::convert::Infallible, Trouble> {
        if !self.seat.is_granted() {
            return Err(Trouble::crowded());
        }
        let (node, max_stall) = (self.node.clone(), self.node.config.max_stall);
        let mut stopping = std::pin::pin!(node.stopping.cancelled());
        loop {
            let idle = if self.is_known { max_stall * IDLE_STALLS } else { max_stall };
            tokio::select! {
                biased;
                () = &mut stopping => return Err(Trouble::Closed),
                filled = timeout(idle, self.requests.reader.fill_buf()) => if !matches!(filled, Ok(Ok([_, ..]))) {
                    return Err(Trouble::Closed);
                }
            }
            node.begun.add(1);
            let _replying = node.replying.token();
            let command = {
                let mut next = std::pin::pin!(self.requests.next());
                match next.as_mut().now_or_never() {
                    Some(command) => command,
                    // The client may be waiting for the replies so far.
                    None => {
                        self.replies.send().await?;
                        timeout(max_stall, next).await.map_err(|_| Trouble::Closed)?
                    }
                }
            };
            self.answer(command.map_err(Trouble::fatal)?).await?;
            match self.requests.reader.buffer() {
                [] => self.replies.send().await?,
                _ => self.replies.send_if_many().await?,
            }
        }
    }

    async fn answer(&mut self, command: Command) -> Result<(), Trouble> {
        match self.execute(command).await {
            Err(Trouble::Refused(text)) => {
                self.replies.error(&text);
                Ok(())
            }
            other => other,
        }
    }

    /// The user's name is the namespace.
    pub fn log_in(&mut self, user: &[u8], password: &Bytes) -> Result<(), Trouble> {
        let namespace = match &*String::from_utf8_lossy(user) {
            "" | "default" => DEFAULT_NAMESPACE.to_owned(),
            name => name.to_owned(),
        };
        let token = (!password.is_empty() && password != NO_TOKEN)
            .then(|| String::from_utf8_lossy(password).into_owned());
        let (peer, wrong) = (self.seat.peer(), |why: String| Trouble::Refused(format!("WRONGPASS {why}")));
        let caller = self.node.access.holder_of(token.as_deref(), peer);
        let caller = caller.map_err(|refusal| wrong(refusal.logged("AUTH", peer).summary))?;
        // The name is not repeated: it may be a token in the wrong place.
        if check_namespace(&namespace).is_err() || namespace.starts_with("kiln_") {
            return Err(wrong(
                "the user's name is the namespace: up to 64 ASCII letters, digits, '-', '_' and '.'".into(),
            ));
        }
        if !self.seat.give_to(&caller) {
            return Err(Trouble::crowded());
        }
        self.is_known |= caller.may(Need::Read);
        (self.namespace, self.token) = (namespace, token);
        Ok(())
    }

    /// The token is looked up for each command, so that revoking it shuts out an open connection too.
    pub fn open_cache(&mut self, method: &str) -> Result<Cache, Failure> {
        let peer = self.seat.peer();
        let caller = self.node.access.holder_of(self.token.as_deref(), peer);
        let caller = caller.map_err(|refusal| refusal.logged(method, peer));
        let caller = caller.and_then(|caller| caller.require(Need::Read, method).map(|()| caller));
        self.is_known = caller.is_ok();
        let mut cache = self.node.caches.open(caller?, &self.namespace)?;
        cache.database = self.database;
        Ok(cache)
    }
}
