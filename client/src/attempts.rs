//! Which daemon a call goes to, and what to do when it fails: wait, reconnect, replace the daemon,
//! fail over to the next server, or fall back to the user's own.

use crate::{
    Config, Error,
    connection::{Link, connect},
    own_daemon,
};
use kiln_proto::Fault;
use std::{
    sync::Once,
    time::{Duration, Instant},
};
use tokio::{sync::Mutex, time};

/// How long a client prefers any other daemon to a server that has failed it.
const AVOID_PERIOD: Duration = Duration::from_secs(60);
/// How long a call keeps trying for a place in a full queue.
const BUSY_PATIENCE: Duration = Duration::from_secs(600);
/// A try that fails after this long has met a daemon that hangs. It is less than a server may be silent,
/// as the silence may have begun before the try.
const SLOW_FAILURE: Duration = Duration::from_secs(7);
/// Clients with different toolchain variables replace each other's daemon, so this can take a few.
const MAX_RETRIES: u32 = 20;

/// Which daemons may answer a call, where servers are named.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// All give the same answer.
    Any,
    /// Any of them will do, but not the user's own daemon.
    Named,
    /// Any that has the entry will do, but only the first can say that there is none.
    Holder,
    /// The call is about the first one's own cache or state.
    First,
}

/// The links that a client's calls share.
pub struct Connector {
    pub config: Config,
    /// One for each of the configured servers.
    servers: Mutex<Vec<Server>>,
    own: Mutex<Option<Link>>,
    announced: Once,
}

#[derive(Default, Clone)]
struct Server {
    link: Option<Link>,
    failure: Option<(Instant, Error)>,
}

impl Server {
    fn recent_failure(&self) -> Option<&Error> {
        self.failure.as_ref().filter(|(when, _)| when.elapsed() < AVOID_PERIOD).map(|(_, error)| error)
    }
}

/// Drops `link`, unless another call that failed on it has already made a new one.
fn forget(current: &mut Option<Link>, link: &Link) -> bool {
    current.take_if(|current| current.is(link)).is_some()
}

impl Connector {
    pub fn new(config: Config) -> Connector {
        let servers = Mutex::new(vec![Server::default(); config.servers.len()]);
        Connector { config, servers, own: Mutex::default(), announced: Once::new() }
    }

    /// Gives `error` back where it is no reason to fall back, or where that is forbidden.
    fn announce_fallback(&self, error: Error) -> Result<(), Error> {
        if self.config.no_fallback || error.fault != Fault::Unavailable {
            return Err(error);
        }
        if let Some(notice) = &self.config.on_fallback {
            self.announced.call_once(|| notice(&error));
        }
        Ok(())
    }

    async fn own_link(&self) -> Result<Link, Error> {
        let mut own = self.own.lock().await;
        match &*own {
            Some(link) => Ok(link.clone()),
            None => Ok(own.insert(own_daemon::connect_or_start(&self.config).await?).clone()),
        }
    }
}

/// The tries of one call.
pub struct Attempts<'a> {
    connector: &'a Connector,
    scope: Scope,
    /// Why this call has given up on each server, where it has.
    given_up: Vec<Option<Error>>,
    /// The server of the latest try.
    current: usize,
    /// A server that has failed this call once.
    warned: Option<usize>,
    first: Instant,
    latest: Instant,
    retries: u32,
    pause: Duration,
}

impl<'a> Attempts<'a> {
    pub fn new(connector: &'a Connector, scope: Scope) -> Attempts<'a> {
        let (now, given_up) = (Instant::now(), vec![None; connector.config.servers.len()]);
        let pause = Duration::from_millis(5);
        Attempts {
            connector,
            scope,
            given_up,
            current: 0,
            warned: None,
            first: now,
            latest: now,
            retries: 0,
            pause,
        }
    }

    pub async fn link(&mut self) -> Result<Link, Error> {
        let link = match self.named_link().await? {
            Some(link) => link,
            None => self.connector.own_link().await?,
        };
        self.latest = Instant::now();
        Ok(link)
    }

    /// The first server that can be reached; `None` where the user's own daemon should be used.
    async fn named_link(&mut self) -> Result<Option<Link>, Error> {
        let Config { servers: addresses, no_fallback, credentials, .. } = &self.connector.config;
        let mut servers = self.connector.servers.lock().await;
        let (is_pinned, no_fallback) =
            (self.scope == Scope::First, *no_fallback || self.scope == Scope::Named);
        let eligible = if is_pinned { servers.len().min(1) } else { servers.len() };
        // With nothing to fall back on, a server that failed lately is still worth a try, as the last.
        let (good, avoided): (Vec<_>, Vec<_>) =
            (0..eligible).partition(|&index| servers[index].recent_failure().is_none());
        for index in good.into_iter().chain(avoided.into_iter().filter(|_| no_fallback || is_pinned)) {
            if self.given_up[index].is_some() {
                continue;
            }
            let server = &mut servers[index];
            let reached = match server.link.clone() {
                Some(link) => Ok(link),
                None => connect(&addresses[index], false, credentials).await,
            };
            match reached {
                Ok(link) => {
                    self.current = index;
                    return Ok(Some(server.link.insert(link).clone()));
                }
                Err(error) if error.fault == Fault::Unavailable => self.give_up(index, server, error),
                Err(error) => return Err(error),
            }
        }
        if is_pinned && let Some(Some(error)) = self.given_up.first() {
            let advice = if servers.len() > 1 { "; only the first server is asked this" } else { "" };
            return Err(Error::new(Fault::Unavailable, format!("{error}{advice}")));
        }
        if !servers.is_empty() {
            let errors = servers.iter().zip(&self.given_up);
            let errors = errors.filter_map(|(server, ours)| ours.as_ref().or(server.recent_failure()));
            let reasons: Vec<_> = errors.map(|error| error.message.as_str()).collect();
            let error = Error::new(Fault::Unavailable, reasons.join("; "));
            if no_fallback {
                return Err(error);
            }
            self.connector.announce_fallback(error)?;
        }
        Ok(None)
    }

    fn give_up(&mut self, index: usize, server: &mut Server, error: Error) {
        server.failure = Some((Instant::now(), error.clone()));
        self.given_up[index] = Some(error);
    }

    /// Prepares another try after `error` on `link`, or gives the error back if none would help.
    pub async fn recover(&mut self, link: &Link, error: Error) -> Result<(), Error> {
        match error.fault {
            Fault::Busy if self.first.elapsed() < BUSY_PATIENCE => self.back_off().await,
            Fault::Outdated if link.own && self.retry() => {
                // The other client's requests get their turn first.
                self.back_off().await;
                let mut own = self.connector.own.lock().await;
                if forget(&mut own, link) {
                    *own = Some(own_daemon::replace(&self.connector.config).await?);
                }
            }
            Fault::Unavailable => self.reconnect(link, error).await?,
            Fault::NotFound if self.scope == Scope::Holder => return Err(self.doubt(link, error).await),
            _ => return Err(error),
        }
        Ok(())
    }

    /// What a stand-in lacks, the first server may well have.
    async fn doubt(&self, link: &Link, miss: Error) -> Error {
        let servers = self.connector.servers.lock().await;
        match servers.first().and_then(|first| first.failure.as_ref()) {
            Some((_, away)) if link.own || self.current > 0 => {
                Error::new(Fault::Unavailable, format!("{away}; and at {}, {miss}", link.address))
            }
            _ => miss,
        }
    }

    async fn reconnect(&mut self, link: &Link, error: Error) -> Result<(), Error> {
        let error = Error { message: format!("{}: {error}", link.address), ..error };
        if link.own {
            let may_retry = self.retry();
            forget(&mut *self.connector.own.lock().await, link);
            self.back_off().await;
            return if may_retry { Ok(()) } else { Err(error) };
        }
        let was_slow = self.was_slow();
        if !was_slow {
            link.check_welcome().await?;
        }
        let server = &mut self.connector.servers.lock().await[self.current];
        forget(&mut server.link, link);
        // A named server gets one more try, which a restart or a damaged download needs.
        if self.warned.replace(self.current) == Some(self.current) || was_slow {
            self.give_up(self.current, server, error);
        }
        Ok(())
    }

    /// The daemon hangs, or this very compile brings it down.
    fn was_slow(&self) -> bool {
        self.latest.elapsed() >= SLOW_FAILURE
    }

    /// Counts a retry, and says whether it is allowed. A slow failure counts for many.
    fn retry(&mut self) -> bool {
        self.retries += if self.was_slow() { MAX_RETRIES / 2 } else { 1 };
        self.retries < MAX_RETRIES
    }

    async fn back_off(&mut self) {
        time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(Duration::from_millis(500));
    }
}
