//! Tenants share the workers, and nothing else. A wait is counted in the compiles that come to the gate first.
//!
//! `KILN_TEST_FLOOD=1000` makes the flood that long, and `--nocapture` prints the counts.

use crate::{
    block_on,
    fleet::{Fleet, PATIENT},
    gate::Gate,
    request,
    servers::Server,
    tokens::{Tokens, client_with},
    total,
};
use futures_util::future::try_join_all;
use kiln::{Kind, Module, Request, Target};
use kiln_proto::v1::Outcome;
use kiln_tests::{Daemon, Sandbox, modules, wait_until};
use std::{
    env,
    ops::Range,
    thread::{self, JoinHandle},
};

fn flood_size() -> u32 {
    env::var("KILN_TEST_FLOOD").map_or(24, |size| size.parse().unwrap())
}

/// Asks for these cubins all at once.
fn ask(node: &Daemon, token: &str, target: &str, numbers: Range<u32>) -> JoinHandle<Vec<Outcome>> {
    let (client, target) = (client_with(node, token), Target::parse_here(target).unwrap());
    let one = async move |number| {
        let mut request = Request::new(Module::new("k.ptx", modules::ptx(number)), target.clone());
        request.kind = Kind::Cubin;
        client.compile(&request).await.map(|(receipt, _)| receipt.outcome)
    };
    thread::spawn(move || block_on(try_join_all(numbers.map(|number| one(number)))).unwrap())
}

/// Lets all compiles through, and gives how many came to the gate before the one for `sm_86`.
fn jobs_waited(what: &str, gate: &Gate, askers: impl IntoIterator<Item = JoinHandle<Vec<Outcome>>>) -> usize {
    gate.open();
    for asker in askers {
        assert!(asker.join().unwrap().iter().all(|outcome| *outcome == Outcome::Compiled));
    }
    let waited = gate.commands().iter().position(|command| command.contains("sm_86")).unwrap();
    println!(
        "{what}: behind {} misses, {waited} began first, those that were running included",
        flood_size()
    );
    waited
}

/// With one worker, and a token for each of two tenants.
fn lone_daemon(flags: &[&str]) -> (Daemon, Gate, [String; 2], Tokens) {
    let (gate, tokens, mut sandbox) = (Gate::new(), Tokens::new(), Sandbox::new());
    let keys = ["a", "b"].map(|tenant| tokens.add(tenant, &[]));
    gate.variables().into_iter().for_each(|(name, value)| sandbox.set(name, value));
    (Daemon::in_sandbox(sandbox, &[&tokens.flags("1"), flags].concat()), gate, keys, tokens)
}

#[test]
fn on_one_daemon_a_miss_waits_for_one_job_of_a_flood_that_fills_the_queue() {
    let size = flood_size();
    let (daemon, gate, [a, b], _tokens) = lone_daemon(&["--max-queue", &size.to_string()]);
    let flood = ask(&daemon, &a, "sm_80", 0..size + 1);
    wait_until("the queue is full", || daemon.stat("refusals") > 0 && gate.arrivals().len() == 1);
    assert_eq!(daemon.stat("queued"), u64::from(size));
    let small = ask(&daemon, &b, "sm_86", 0..1);
    wait_until("it is admitted", || daemon.stat("queued") == u64::from(size) + 1);
    assert_eq!(jobs_waited("one daemon", &gate, [flood, small]), 1);
}

#[test]
fn in_a_fleet_a_miss_waits_for_about_one_job_of_a_flood_through_other_nodes() {
    let (size, mut fleet, tokens) = (flood_size(), Fleet::start(PATIENT), Tokens::new());
    let (gate, keys) =
        (Gate::install(&mut fleet), ["default", "a", "b"].map(|tenant| tokens.add(tenant, &[])));
    let nodes = ["1", "1", "0"].map(|workers| fleet.node(&tokens.flags(workers)));
    let lanes = || fleet.stream("kiln_v1_jobs").state.consumer_count;
    // The default tenant's lane is pulled from in another way, so it is on each side once.
    for (round, (flooder, other)) in (0..).zip([(1, 2), (0, 1), (2, 0)]) {
        let (first, queued) = (round * size, total(&nodes, "jobs_queued"));
        let floods = [(0, first..first + size / 2), (2, first + size / 2..first + size)]
            .map(|(node, numbers)| ask(&nodes[node], &keys[flooder], "sm_80", numbers));
        wait_until("all are queued", || total(&nodes, "jobs_queued") == queued + u64::from(size));
        wait_until("both workers are busy", || gate.arrivals().len() == 2);
        let known_lanes = lanes();
        let small = ask(&nodes[2], &keys[other], "sm_86", round..round + 1);
        wait_until("it is queued too", || total(&nodes, "jobs_queued") > queued + u64::from(size));
        wait_until("its lane is known", || round > 0 || lanes() > known_lanes);
        // Two were running. While its node reads and parses it, the other node goes on with the flood.
        assert!(jobs_waited("a fleet", &gate, floods.into_iter().chain([small])) <= 2 + 4);
        gate.close();
        gate.forget();
    }
}

#[test]
fn two_tenants_with_one_module_run_two_jobs_and_write_as_themselves() {
    // The other tests show that NATS 2.10 allows a consumer for each lane.
    let (mut fleet, tokens) = (Fleet::new(vec![Server::nats("nats-server-new", "")], PATIENT), Tokens::new());
    fleet.start_servers();
    let (gate, keys) =
        (Gate::install(&mut fleet), ["default", "a", "b"].map(|tenant| tokens.add(tenant, &[])));
    let (maker, front) = (fleet.node(&tokens.flags("3")), fleet.node(&tokens.flags("0")));
    let askers = keys.map(|token| ask(&front, &token, "sm_80", 0..1));
    wait_until("none waits for another", || gate.arrivals().len() == 3);
    assert_eq!((fleet.store.objects("v1/inputs").len(), maker.stat("awaiting")), (3, 0));
    gate.open();
    assert_eq!(askers.map(|asker| asker.join().unwrap()), [[Outcome::Compiled]; 3]);
    for tenant in ["a", "b"] {
        let records = fleet.store.objects(&format!("v2/{tenant}/records"));
        let is_own = |(_, record): &(_, Vec<u8>)| {
            String::from_utf8_lossy(record).contains(&format!("{tenant}-writer"))
        };
        assert!(records.len() == 2 && records.iter().all(is_own), "{tenant}");
    }
}

#[test]
fn another_nodes_job_and_its_units_read_what_the_asker_may_read() {
    let (fleet, tokens) = (Fleet::start(PATIENT), Tokens::new());
    let [main, pull, stranger] =
        [tokens.add("main", &[]), tokens.add("pull", &["--read-also", "main"]), tokens.add("other", &[])];
    let (maker, front) = (fleet.node(&tokens.flags("1")), fleet.node(&tokens.flags("0")));
    let mut source = modules::functions(20);
    let units_lowered = |token: &str, source: &[String]| {
        let before = maker.stat("units_compiled");
        block_on(client_with(&front, token).compile(&request(source.concat()))).unwrap();
        maker.stat("units_compiled") - before
    };
    let all = units_lowered(&main, &source);
    let mains = fleet.store.objects("v2/main/records").len();
    let respelled = [&["// Another spelling.\n".into()], &source[..]].concat();
    assert_eq!(units_lowered(&pull, &respelled), 0);
    let jobs = maker.stat("jobs_pulled");
    assert_eq!((units_lowered(&pull, &respelled), maker.stat("jobs_pulled")), (0, jobs));
    source[5] = modules::looping("f5", 500, None);
    assert_eq!([units_lowered(&pull, &source), units_lowered(&stranger, &source)], [1, all]);
    assert!(all > 1 && fleet.store.objects("v2/main/records").len() == mains);
}
