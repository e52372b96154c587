//! The fleet's nodes, for the status page. Every node is asked for its status, so all who look share the answers.

use kiln_proto::v1;
use serde_json::{Value, json};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

const SHOWN_NODES: usize = 200;
const ANSWERS_LIFE: Duration = Duration::from_secs(15);

/// A silent node or a hung NATS takes `--fleet-timeout`, and must not make this node look hung too.
const PATIENCE: Duration = Duration::from_secs(2);

/// Or why they cannot be asked.
pub type Nodes = Result<Vec<v1::Node>, String>;

#[derive(Default)]
pub struct Roster(Mutex<State>);

#[derive(Default)]
struct State {
    /// With the time at which they were asked.
    last: Option<(Instant, Arc<Nodes>)>,
    /// When the open question was put, and its end.
    asking: Option<(Instant, CancellationToken)>,
}

impl Roster {
    /// The latest answers and their age, if there have been any. `ask` goes on in the background if it is slow.
    pub async fn get(
        self: &Arc<Self>,
        ask: impl Future<Output = Nodes> + Send + 'static,
    ) -> Option<(Duration, Arc<Nodes>)> {
        if let Some((since, answered)) = self.ask_if_old(ask) {
            let _ = timeout_at(since + PATIENCE, answered.cancelled()).await;
        }
        self.0.lock().unwrap().last.clone().map(|(asked, nodes)| (asked.elapsed(), nodes))
    }

    fn ask_if_old(
        self: &Arc<Self>,
        ask: impl Future<Output = Nodes> + Send + 'static,
    ) -> Option<(Instant, CancellationToken)> {
        let mut state = self.0.lock().unwrap();
        // A node that is alone has asked nobody.
        let is_worth_keeping = |nodes: &Nodes| nodes.as_ref().is_ok_and(|nodes| nodes.len() > 1);
        if state
            .last
            .as_ref()
            .is_some_and(|(asked, nodes)| asked.elapsed() < ANSWERS_LIFE && is_worth_keeping(nodes))
        {
            return None;
        }
        let start = || {
            let (roster, since, answered) = (self.clone(), Instant::now(), CancellationToken::new());
            let tell = answered.clone().drop_guard();
            tokio::spawn(async move {
                let last = Some((since, Arc::new(ask.await)));
                *roster.0.lock().unwrap() = State { last, asking: None };
                drop(tell);
            });
            (since, answered)
        };
        Some(state.asking.get_or_insert_with(start).clone())
    }
}

/// `own` stands in where the fleet has not answered.
pub fn describe(answers: Option<(Duration, Arc<Nodes>)>, own: &v1::Node) -> Value {
    match answers.as_ref().map(|(age, nodes)| (age, &**nodes)) {
        Some((age, Ok(all))) => {
            let mut nodes = Vec::from_iter(all);
            // Silent nodes first, then those with workers: they are what a long list must not lose.
            nodes.sort_by_key(|node| (node.stats.is_some(), node.max_workers == 0));
            nodes.truncate(SHOWN_NODES);
            json!({ "nodes": nodes, "count": all.len(), "age_seconds": age.as_secs_f64() })
        }
        Some((_, Err(why))) => json!({ "nodes": [own], "count": 1, "away": why }),
        None => json!({ "nodes": [own], "count": 1, "away": "they have not all answered yet" }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::{pending, ready};
    use tokio::time::{advance, sleep};

    fn nodes(count: usize) -> Nodes {
        Ok(vec![v1::Node::default(); count])
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_fleet_is_waited_for_once_and_its_old_answers_have_their_age() {
        let roster = Arc::<Roster>::default();
        assert_eq!(roster.get(ready(nodes(2))).await, Some((Duration::ZERO, nodes(2).into())));
        assert_eq!(roster.get(ready(nodes(3))).await, Some((Duration::ZERO, nodes(2).into())));

        advance(ANSWERS_LIFE).await;
        let slow = async {
            sleep(PATIENCE * 3).await;
            nodes(4)
        };
        let old = Some((ANSWERS_LIFE + PATIENCE, nodes(2).into()));
        assert_eq!([roster.get(slow).await, roster.get(pending()).await], [old.clone(), old]);
        sleep(PATIENCE * 3).await;
        assert_eq!(roster.get(pending()).await, Some((PATIENCE * 4, nodes(4).into())));
    }
}
