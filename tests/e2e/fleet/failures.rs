//! Failures and warnings that travel between nodes, and waits that end.

use crate::{
    compile,
    fleet::{Fleet, PATIENT, SHORT_LEASE},
    gate::{Gate, cubin, ptxas_after, start_cubin},
    total,
};
use kiln_tests::{Run, Sandbox, modules, wait_until};
use rustix::process::Signal;

#[test]
fn a_compile_error_reaches_every_waiter_and_is_not_kept() {
    let mut fleet = Fleet::start(PATIENT);
    let gate = Gate::install(&mut fleet);
    let (nodes, fronts) = (fleet.nodes::<2>(), [(); 2].map(|()| fleet.cache_only_node()));
    // Only ptxas, behind the gate, finds this wrong.
    let wrong = modules::ptx(1).replace("ret;", "\nnonsense.u32 %r1;\nret;");
    let start = |node: &kiln_tests::Daemon, name: &str, source: String| {
        Run::spawn(&mut node.compile_command(node.write(name, source), "sm_80", "k.cubin", &[]))
    };
    let first = start(&fronts[0], "alice.ptx", wrong.clone());
    let free = &nodes[1 - gate.runner(1, &nodes)];

    let same_bytes = start(&fronts[1], "bob.ptx", wrong.clone());
    wait_until("it waits for the request's lease", || fronts[1].stat("awaiting") == 1);
    let same_meaning = start(free, "carol.ptx", format!("// private\n\n{wrong}"));
    wait_until("it waits for the artifact's lease", || free.stat("awaiting") == 1);
    gate.open();
    for (child, place) in [(first, "alice.ptx:5"), (same_bytes, "bob.ptx:5"), (same_meaning, "carol.ptx:7")] {
        Run::finish(child).fails(1, place).fails(1, "nonsense");
    }
    assert_eq!(total(&nodes, "compiles"), 1);

    assert_eq!(fleet.store.objects("v1"), []);
    wait_until("another request compiles again", || {
        Run::finish(start(&fronts[1], "bob.ptx", wrong.clone())).fails(1, "nonsense");
        total(&nodes, "compiles") == 2
    });
}

#[test]
fn errors_and_warnings_from_another_node_point_into_the_requesters_file() {
    let fleet = Fleet::start(PATIENT);
    let (_nodes, fronts) = (fleet.nodes::<1>(), [(); 2].map(|()| fleet.cache_only_node()));
    compile(&fronts[0], modules::UNDEFINED_VALUE).fails(1, "k.mlir:2:10: error");
    compile(&fronts[0], &format!("\n{}", modules::NOT_FOR_A_CPU)).fails(1, "k.mlir:3:3: error");
    fronts[0].compile("k.mlir", "cpu:x86-64,+avx3", "k.o", &[]).fails(2, "avx3");

    let [fresh, hit] = fronts.each_ref().map(|front| compile(front, modules::WARNS).ok());
    assert_eq!([fresh.outcome(), hit.outcome()], ["compiled", "hit"]);
    assert!(fresh.stderr.contains("mind the gap") && hit.stderr.contains("mind the gap"), "{}", hit.stderr);
}

#[test]
fn a_job_that_kills_workers_is_given_up_after_three_tries() {
    let (mut fleet, tools) = (Fleet::start(PATIENT), Sandbox::new());
    fleet.set("KILN_NO_CONFINEMENT", "1");
    fleet.set("TMPDIR", tools.dir());
    fleet.set("KILN_PTXAS", ptxas_after(&tools, modules::PTXAS_THAT_KILLS_ITS_JOB));
    let nodes = fleet.nodes::<2>();
    cubin(&nodes[0], 1).fails(3, "gave up on this module after 3 tries: the compiler crashed");
    assert_eq!(total(&nodes, "jobs_pulled"), 3);
    assert_eq!(compile(&nodes[0], &modules::add(1)).ok().outcome(), "compiled");
}

#[test]
fn a_job_that_kills_whole_nodes_is_given_up_before_it_takes_a_fourth() {
    let mut fleet = Fleet::start(SHORT_LEASE);
    let gate = Gate::install(&mut fleet);
    let (mut nodes, mut front) = (fleet.nodes::<4>(), fleet.cache_only_node());
    // For the reproducer.
    let own_folder = front.dir().to_owned();
    front.set("TMPDIR", own_folder);
    let compile = start_cubin(&front, 1, "");
    for arrival in 1..=3 {
        let victim = gate.runner(arrival, &nodes);
        nodes[victim].signal(Signal::KILL);
    }
    Run::finish(compile).fails(3, "gave up on this module after 3 tries: the node that took it stopped");
    assert_eq!(gate.arrivals().len(), 3);
}

#[test]
fn a_wait_for_another_node_ends_at_its_deadline() {
    let mut fleet = Fleet::start(PATIENT);
    let gate = Gate::install(&mut fleet);
    let stuck = fleet.nodes::<1>();
    let first = start_cubin(&stuck[0], 1, "");
    gate.runner(1, &stuck);

    let front = fleet.node(&["--workers", "0", "--fleet-wait", "0.2"]);
    cubin(&front, 1).fails(3, "no node has done the job in 0.2 s (kilnd --fleet-wait)");
    let hasty = [fleet.node(&["--workers", "1", "--fleet-wait", "0.2"])];
    let second = start_cubin(&hasty[0], 1, "");
    gate.runner(2, &hasty);
    gate.open();
    assert_eq!(Run::finish(first).ok().key(), Run::finish(second).ok().key());
    assert!(stuck[0].read("1.cubin") == hasty[0].read("1.cubin"));
}

#[test]
fn a_waiter_takes_over_the_lease_of_a_node_that_was_killed() {
    let mut fleet = Fleet::start(SHORT_LEASE);
    let gate = Gate::install(&mut fleet);
    let mut holder = fleet.nodes::<1>();
    let lost = start_cubin(&holder[0], 1, "");
    gate.runner(1, &holder);
    let [waiter] = fleet.nodes();
    let waiting = start_cubin(&waiter, 1, "");
    wait_until("it waits for the lease", || waiter.stat("awaiting") == 1);
    holder[0].signal(Signal::KILL);
    gate.open();
    Run::finish(waiting).ok();
    assert_eq!((Run::finish(lost).status, waiter.stat("compiles")), (3, 1));
}

#[test]
fn a_job_that_nats_loses_or_whose_module_is_swapped_is_queued_again() {
    let mut fleet = Fleet::start(PATIENT);
    let gate = Gate::install(&mut fleet);
    let (nodes, front) = (fleet.nodes::<1>(), fleet.cache_only_node());
    let mut compiles = vec![start_cubin(&nodes[0], 1, "")];
    gate.runner(1, &nodes);
    compiles.extend([2, 3].map(|number| start_cubin(&front, number, "")));
    wait_until("both are queued", || front.stat("jobs_queued") == 2);
    fleet.lose_jobs();
    wait_until("both are queued again", || front.stat("jobs_queued") == 4);

    let inputs = fleet.store.objects("v1/inputs");
    fleet.store.put(crate::store::swapped(inputs));
    gate.open();
    compiles.into_iter().for_each(|child| drop(Run::finish(child).ok()));
    for number in [2, 3] {
        let (cubin, name) = (front.read(format!("{number}.cubin")), format!(".text.k{number}"));
        assert!(cubin.windows(name.len()).any(|window| window == name.as_bytes()));
    }
    assert_eq!(front.stat("jobs_queued"), 6);
}
