//! A node's work that no request waits for.

use crate::node::Node;
use kiln_compile::Runner;
use std::{convert::Infallible, io, sync::Arc, time::Duration};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

/// How long a node puts off listening in order to join its fleet. After that it joins while it serves.
const JOIN_PATIENCE: Duration = Duration::from_secs(1);

const MAINTENANCE_PERIOD: Duration = Duration::from_secs(1);

/// Dropping it ends that work. A task that ends with an error stops the daemon.
pub struct Background(JoinSet<io::Result<()>>);

impl Background {
    pub async fn start(node: &Arc<Node>) -> io::Result<Background> {
        let mut background = Background(JoinSet::new());
        background.spawn(node, |node| async move {
            loop {
                sleep(MAINTENANCE_PERIOD).await;
                node.store().local.maintain().await;
            }
        });
        if let Some(shared) = node.store().shared.clone() {
            background.spawn(node, |_| async move { shared.stay_connected().await });
            background.spawn(node, |node| async move {
                // A node of the first release evicts without leaving a tombstone.
                if let Some(fleet) = &node.cluster.fleet {
                    fleet.caught_up().await;
                }
                node.store().send_backlog().await
            });
            background.spawn(node, |node| async move {
                node.store().keep_reporting_uses(&node.config.collector()).await
            });
            // A node without workers may not be allowed to remove records.
            if node.config.workers() > 0 {
                background.spawn(node, |node| async move {
                    node.cluster.collect_garbage(node.config.collector()).await
                });
            }
        }
        if let Some(fleet) = node.cluster.fleet.clone() {
            let runner = Runner {
                compiler: node.compiler.clone(),
                fleet: fleet.clone(),
                node_name: node.name.clone(),
            };
            let runner = Arc::new(runner);
            // Hits need the fingerprints too, so this delays none.
            runner.update_offer().await;
            fleet.start(&mut background.0, runner.clone(), node.clone(), node.stopping.clone());
            background.spawn(node, |node| async move {
                runner.follow_toolchains(node.config.fleet.lease / 3).await
            });
            tokio::select! {
                _ = timeout(JOIN_PATIENCE, async { tokio::join!(fleet.introduced(), fleet.caught_up()) }) => {}
                error = background.failure() => return Err(error),
            }
        }
        Ok(background)
    }

    fn spawn<F: Future<Output = Infallible> + Send + 'static>(
        &mut self,
        node: &Arc<Node>,
        work: impl FnOnce(Arc<Node>) -> F,
    ) {
        let work = work(node.clone());
        self.0.spawn(async move { match work.await {} });
    }

    /// Resolves if the node cannot go on.
    pub async fn failure(&mut self) -> io::Error {
        while let Some(ended) = self.0.join_next().await {
            if let Err(error) = ended.unwrap_or_else(|panic| Err(io::Error::other(panic))) {
                return error;
            }
        }
        std::future::pending().await
    }
}
