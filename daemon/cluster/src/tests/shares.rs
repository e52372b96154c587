//! How tenants share workers, the limit on misses, and the fleet's queues.

use crate::{
    Limit, Place, Turn, Turns,
    lease::CHECK_PERIOD,
    queue::{CallsHeard, CallsMade, Lane},
    wire::{Names, consumer_name},
};
use futures_util::{FutureExt, future::BoxFuture};
use kiln_store::Tenant;
use std::collections::VecDeque;
use tokio::time::sleep;

fn tenant(name: &str) -> Tenant {
    Tenant::named(name).unwrap()
}

/// Jobs that end in the order in which they began.
struct Bench {
    turns: Turns,
    waiting: Vec<(&'static str, BoxFuture<'static, Turn>)>,
    running: VecDeque<(&'static str, Turn)>,
}

impl Bench {
    fn new(workers: usize) -> Bench {
        Bench { turns: Turns::new(workers), waiting: Vec::new(), running: VecDeque::new() }
    }

    fn ask(&mut self, name: &'static str, jobs: usize) {
        for _ in 0..jobs {
            let turns = self.turns.clone();
            let mut turn = async move { turns.take(&tenant(name)).await }.boxed();
            match (&mut turn).now_or_never() {
                Some(turn) => self.running.push_back((name, turn)),
                None => self.waiting.push((name, turn)),
            }
        }
    }

    /// Ends the oldest job, and says whose begins.
    fn end_with(&mut self, end: fn(Turn)) -> &'static str {
        end(self.running.pop_front().unwrap().1);
        let granted =
            |(index, (_, turn)): (usize, &mut (_, BoxFuture<Turn>))| Some((index, turn.now_or_never()?));
        let (index, turn) = self.waiting.iter_mut().enumerate().find_map(granted).unwrap();
        let name = self.waiting.remove(index).0;
        self.running.push_back((name, turn));
        name
    }

    fn run(&mut self, jobs: usize) -> String {
        (0..jobs).map(|_| self.end_with(drop)).collect()
    }
}

#[test]
fn a_lone_tenant_gets_every_worker_and_is_served_in_order() {
    let mut bench = Bench::new(4);
    bench.ask("a", 7);
    assert_eq!(bench.running.len(), 4);
    bench.running.pop_front();
    let granted = Vec::from_iter(bench.waiting.iter_mut().map(|(_, turn)| turn.now_or_never()));
    assert_eq!(Vec::from_iter(granted.iter().map(Option::is_some)), [true, false, false]);
}

#[test]
fn a_newcomer_gets_the_next_worker_ahead_of_a_thousand_jobs() {
    for workers in [1, 2, 16] {
        let mut bench = Bench::new(workers);
        bench.ask("a", 1000);
        bench.run(5);
        bench.ask("b", 1);
        assert_eq!(bench.run(3), "baa");
    }
}

#[test]
fn busy_tenants_come_to_hold_equally_many_workers() {
    let mut bench = Bench::new(6);
    ["a", "b", "c"].into_iter().for_each(|name| bench.ask(name, 100));
    bench.run(20);
    let held = ["a", "b", "c"].map(|name| bench.running.iter().filter(|job| job.0 == name).count());
    assert_eq!(held, [2, 2, 2]);
}

#[test]
fn tenants_that_keep_coming_back_do_not_starve_a_flood() {
    let mut bench = Bench::new(1);
    [("a", 100), ("b", 1), ("c", 1)].into_iter().for_each(|(name, jobs)| bench.ask(name, jobs));
    let mut order = String::new();
    for _ in 0..9 {
        let ended = bench.running[0].0;
        order += &bench.run(1);
        bench.ask(ended, 1);
    }
    assert_eq!(order, "bcabcabca");
}

#[test]
fn looking_into_an_empty_queue_does_not_cost_a_tenant_its_turn() {
    let mut bench = Bench::new(1);
    bench.ask("a", 100);
    bench.ask("b", 4);
    let order = [drop, Turn::pass, Turn::pass, drop].map(|end| bench.end_with(end));
    assert_eq!(order, ["b", "b", "b", "a"]);
}

#[test]
fn a_waiter_that_leaves_loses_no_worker_whether_or_not_it_was_granted_one() {
    let mut bench = Bench::new(1);
    bench.ask("a", 1);
    bench.ask("b", 2);
    bench.waiting.pop();
    bench.running.clear();
    bench.waiting.clear();
    bench.ask("c", 2);
    assert_eq!((bench.running.len(), bench.waiting.len()), (1, 1));
}

/// As many places as `name` is given.
fn fill(limit: &Limit, name: &str) -> Vec<Place> {
    std::iter::from_fn(|| limit.enter(&tenant(name)).ok()).collect()
}

#[test]
fn a_lone_tenant_gets_the_whole_limit_and_shuts_nobody_out() {
    let limit = Limit::new(8, "full".into());
    let held = ["a", "b", "c", "d", "e", "f"].map(|name| fill(&limit, name));
    assert_eq!(held.each_ref().map(Vec::len), [8, 4, 2, 1, 1, 1]);
    assert_eq!((limit.in_use(), limit.in_use_by(&tenant("b"))), (17, 4));
    drop(held);
    assert_eq!((limit.in_use(), fill(&limit, "b").len()), (0, 8));
}

#[test]
fn tenants_that_keep_asking_come_to_hold_equal_parts_of_the_limit() {
    let limit = Limit::new(30, "full".into());
    let mut held = ["a", "b"].map(|name| (name, fill(&limit, name)));
    for _ in 0..30 {
        for (name, places) in &mut held {
            places.pop();
            places.extend(fill(&limit, name));
        }
    }
    assert_eq!(held.map(|(_, places)| places.len()), [20, 20]);
}

fn lane(name: &str) -> Lane {
    Lane { queue: "q".into(), tenant: tenant(name) }
}

/// Nodes of the first release know only the first of each.
#[test]
fn only_the_default_tenants_jobs_have_the_released_subject_and_consumer() {
    let names = |name| [Names("f".into()).job(&lane(name), "key"), consumer_name(&lane(name))];
    assert_eq!(names("default"), ["f.v1.job.q.key", "q"]);
    assert_eq!(names("team"), ["f.v1.job.q.team.key", "q_team"]);
}

#[tokio::test(start_paused = true)]
async fn many_jobs_call_as_one_and_the_default_tenants_never_do() {
    let made = CallsMade::default();
    for _ in 0..2 {
        let due = ["a", "a", "b", "default"].map(|name| made.is_due(&lane(name)));
        assert_eq!(due, [true, false, true, false]);
        sleep(CHECK_PERIOD).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_lane_is_pulled_from_once_and_until_its_calls_end() {
    let (heard, team) = (CallsHeard::default(), tenant("team"));
    assert!(heard.hear(&team) && !heard.hear(&Tenant::default()));
    for _ in 0..5 {
        sleep(2 * CHECK_PERIOD).await;
        assert!(!heard.leave(&team) && !heard.hear(&team));
    }
    sleep(3 * CHECK_PERIOD).await;
    assert!(heard.leave(&team) && !heard.leave(&Tenant::default()));
    assert!(heard.hear(&team));
}
