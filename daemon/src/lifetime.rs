//! The daemon's life: start, serve, stop.

use crate::{
    api::{grpc, http, redis, webdav},
    auth::{self, Access},
    background::Background,
    config::Config,
    listen,
    node::Node,
};
use kiln_proto::local;
use kiln_store::Folder;
use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep, sleep_until},
};

const WATCH_PERIOD: Duration = Duration::from_secs(1);

pub async fn run(config: Config) -> io::Result<()> {
    let access = Access::start(&config.access)?;
    config.addresses().try_for_each(|address| access.check_address(address))?;
    let dir = config.dir.clone().or_else(local::default_dir);
    dir.as_deref().map_or(Ok(()), auth::require_own_store)?;
    let folder = Folder::open(&dir.ok_or_else(|| io::Error::other("there is no home folder; give --dir"))?)?;
    let mut signals = Signals::new()?;
    let node = Arc::new(Node::new(config, access, folder).await?);
    check_confinement(&node)?;
    let mut background = Background::start(&node).await?;
    let site = http::Site::open(&node).await?;
    let ways_in = grpc::CacheUrls { http: webdav::listen(&node).await?, redis: redis::listen(&node).await? };
    let urls: String = ways_in.http.iter().chain(&ways_in.redis).map(|url| format!("{url}\n")).collect();
    let mut server = grpc::Server::start(&node, ways_in).await?;
    site.inspect(|site| site.announce());
    let _ = io::stdout().write_all(urls.as_bytes());

    let reason = tokio::select! {
        () = node.stopping.cancelled() => "a client asked",
        () = signals.next() => "a signal came",
        reason = until_unneeded(&node) => reason,
        error = background.failure() => return Err(error),
    };
    tracing::info!(reason, "stopping");
    node.stop();
    server.report_stopping().await;

    let deadline = Instant::now() + node.config.shutdown_grace;
    let work = async {
        if let Some(fleet) = &node.cluster.fleet {
            fleet.left().await;
        }
        node.cluster.tasks.close();
        node.cluster.tasks.wait().await;
        node.store().report_uses().await;
    };
    let is_finished = within_grace(work, deadline, &mut signals).await;
    drop(background);
    node.compiler.workers.close().await;
    node.store().local.close().await;
    if is_finished {
        // A download needs only the files that it has open, so the next daemon need not wait for it.
        node.folder.release();
        within_grace(server.finish_replies(), deadline, &mut signals).await;
    }
    tracing::info!("stopped");
    Ok(())
}

fn check_confinement(node: &Node) -> io::Result<()> {
    let Some(why) = node.compiler.workers.unconfined else { return Ok(()) };
    tracing::warn!("workers are not confined: {why}");
    let mut exposed = node.config.addresses().filter(|address| listen::require_loopback(address).is_err());
    match exposed.next().filter(|_| !node.config.allow_unconfined) {
        Some(address) => Err(io::Error::other(format!(
            "{address} is beyond loopback, and workers are not confined; --allow-unconfined permits that"
        ))),
        None => Ok(()),
    }
}

/// Says whether `work` ended before the deadline, and before a further signal.
async fn within_grace(work: impl Future<Output = ()>, deadline: Instant, signals: &mut Signals) -> bool {
    tokio::select! {
        () = work => return true,
        () = sleep_until(deadline) => tracing::warn!("giving up on unfinished work"),
        () = signals.next() => tracing::warn!("a signal came; giving up on unfinished work"),
    }
    false
}

/// Returns why the daemon should stop, once it should.
async fn until_unneeded(node: &Node) -> &'static str {
    let (mut calls, mut idle) = (node.begun.get(), Duration::ZERO);
    loop {
        sleep(WATCH_PERIOD).await;
        if node.folder.is_gone() {
            return "its folder was deleted";
        }
        let has_no_news = std::mem::replace(&mut calls, node.begun.get()) == calls;
        let is_quiet = has_no_news && node.cluster.tasks.is_empty() && node.replying.is_empty();
        idle = if is_quiet { idle + WATCH_PERIOD } else { Duration::ZERO };
        if node.config.idle_timeout.is_some_and(|limit| idle >= limit) {
            return "it was idle";
        }
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Signals> {
        Ok(Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
