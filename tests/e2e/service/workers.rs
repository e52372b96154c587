//! The pool of workers, and jobs that die.

use crate::{
    modules,
    processes::{PausedWorker, children, descendants, is_running, start_compile},
};
use kiln_tests::{Daemon, Run, Sandbox, wait_until};
use rustix::process::Signal;
use std::fs;

#[test]
fn a_worker_stays_warm_for_every_family() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    daemon.write("k.mlir", modules::KERNEL);
    assert!(children(daemon.pid()).is_empty(), "workers start on demand");
    daemon.compile("k.mlir", "sm_80", "out", &[]).ok();
    let first = children(daemon.pid());
    for target in ["sm_90", "gfx942", "cpu", "spirv"] {
        daemon.compile("k.mlir", target, "out", &[]).ok();
    }
    assert_eq!((first.len(), daemon.stat("workers"), children(daemon.pid())), (1, 1, first));
    assert_eq!(fs::read_dir(daemon.path("cache/store/scratch")).unwrap().count(), 0);
}

#[test]
fn a_batch_for_four_targets_starts_each_worker_once() {
    let daemon = Daemon::with_flags(&["--workers", "2", "--log-level", "debug"]);
    let names: Vec<_> = (0..6).map(|n| format!("{n}.mlir")).collect();
    for (n, name) in names.iter().enumerate() {
        daemon.write(name, modules::KERNEL.replace("@double", &format!("@double{n}")));
    }
    let command = format!("compile {} -t cpu -t sm_80 -t gfx942 -t spirv --out-dir out", names.join(" "));
    daemon.kiln(command.split(' ')).ok();
    assert_eq!((daemon.stat("compiles"), daemon.log().matches("started a worker").count()), (24, 2));
}

/// For NVIDIA, kiln sets a global option of LLVM that spells this conversion out. A CPU calls its library.
#[test]
fn one_family_leaves_nothing_behind_for_another() {
    let convert = "define double @f(i128 %x) {\n %y = sitofp i128 %x to double\n ret double %y\n}";
    let assembly = |flags: &[&str], targets: &[&str]| {
        let daemon = Daemon::with_flags(&[&["--workers", "1"], flags].concat());
        daemon.write("k.ll", convert);
        targets.iter().for_each(|target| _ = daemon.compile("k.ll", target, "out", &[]).ok());
        daemon.compile("k.ll", "x86-64", "k.s", &[]).ok();
        String::from_utf8(daemon.read("k.s")).unwrap()
    };
    let alone = assembly(&["--targets", "cpu"], &[]);
    assert!(alone.contains("__floattidf"), "{alone}");
    assert_eq!(assembly(&[], &["sm_80"]), alone);
}

#[test]
fn a_worker_gets_only_the_tool_variables() {
    let mut sandbox = Sandbox::new();
    sandbox.set("BUILD_NUMBER", "17");
    sandbox.set("KILN_LIBDEVICE", "relative/libdevice.bc");
    let daemon = Daemon::in_sandbox(sandbox, &[]);
    daemon.write("k.mlir", modules::add(1));
    daemon.compile("k.mlir", "cpu", "k.o", &[]).ok();
    let environment = fs::read_to_string(format!("/proc/{}/environ", children(daemon.pid())[0])).unwrap();
    assert!(!environment.contains("BUILD_NUMBER"));
    assert!(
        environment.contains(&format!("KILN_LIBDEVICE={}", daemon.path("relative/libdevice.bc").display()))
    );
}

#[test]
fn a_warm_worker_that_is_killed_costs_only_time() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    let worker = PausedWorker::of(&daemon);
    let compile = start_compile(&daemon, "a", &modules::add(1));
    wait_until("the job has the worker", || daemon.stat("busy_workers") == 1);
    worker.signal(Signal::KILL);
    assert_eq!(Run::finish(compile).ok().outcome(), "compiled");
    assert_ne!(children(daemon.pid()), [worker.0]);
}

#[test]
fn a_crash_is_its_own_error_and_harms_no_other_request() {
    let mut sandbox = Sandbox::new();
    sandbox.set("KILN_NO_CONFINEMENT", "1");
    sandbox.set("TMPDIR", sandbox.dir().to_owned());
    sandbox.set("KILN_PTXAS", sandbox.script("ptxas", modules::PTXAS_THAT_KILLS_ITS_JOB));
    let daemon = Daemon::in_sandbox(sandbox, &["--workers", "1"]);
    daemon.write("k.ptx", modules::ptx(1));
    daemon.write("k.mlir", modules::add(1));
    for crashes in 1..=2 {
        daemon
            .compile("k.ptx", "sm_80", "k.cubin", &[])
            .fails(3, "the compiler crashed while")
            .fails(3, "signal");
        assert_eq!((daemon.stat("crashes"), daemon.stat("entries")), (crashes, 0));
    }
    assert_eq!(daemon.compile("k.mlir", "cpu", "k.o", &[]).ok().outcome(), "compiled");
}

#[test]
fn a_job_past_its_time_limit_is_killed_and_not_cached() {
    let mut sandbox = Sandbox::new();
    // No worker starts in a microsecond.
    sandbox.set("KILN_JOB_TIMEOUT", "0.000001");
    let mut daemon = Daemon::in_sandbox(sandbox, &[]);
    daemon.write("k.mlir", modules::add(1));
    daemon.compile("k.mlir", "cpu", "k.o", &[]).fails(3, "time limit").fails(3, "--job-timeout");
    assert_eq!((children(daemon.pid()), daemon.stat("queued")), (vec![], 0));

    daemon.set("KILN_JOB_TIMEOUT", "600");
    daemon.restart();
    assert_eq!(daemon.compile("k.mlir", "cpu", "k.o", &[]).ok().outcome(), "compiled");
}

#[test]
fn a_job_past_its_memory_limit_says_so_and_harms_no_other_request() {
    let daemon = Daemon::with_flags(&["--job-memory", "400MiB"]);
    daemon.write("huge.mlir", "memref.global @ones : memref<1000000000xi32> = dense<1>\n");
    daemon.write("k.mlir", modules::add(1));
    daemon.compile("huge.mlir", "cpu", "k.o", &[]).fails(3, "out of memory").fails(3, "400.0 MiB");
    assert_eq!(daemon.stat("entries"), 0);
    daemon.compile("k.mlir", "cpu", "k.o", &[]).ok();
}

#[test]
fn workers_end_with_their_daemon_however_it_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut daemon = Daemon::start();
        daemon.write("k.mlir", modules::add(1));
        daemon.compile("k.mlir", "cpu", "k.o", &[]).ok();
        let worker = children(daemon.pid())[0];
        daemon.signal(signal);
        wait_until("the worker has gone", || !is_running(worker));
    }
}

#[test]
fn a_busy_worker_ends_with_its_killed_daemon_and_so_do_its_forks_and_tools() {
    let mut sandbox = Sandbox::new();
    // Longer than a test waits.
    sandbox
        .set("KILN_PTXAS", sandbox.script("ptxas", r#"[ "$1" = --version ] || { /bin/sleep 300; exit; }"#));
    let mut daemon = Daemon::in_sandbox(sandbox, &[]);
    daemon.write("k.ptx", modules::ptx(1));
    let mut compile = Run::spawn(&mut daemon.compile_command("k.ptx", "sm_80", "k.cubin", &[]));
    let is_sleep = |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"sleep\n");
    // The worker, the job's fork and the next one, the script, and its child.
    let mut all = Vec::new();
    wait_until("the tool has started its child", || {
        all = descendants(daemon.pid());
        all.len() == 5 && all.iter().any(is_sleep)
    });
    daemon.signal(Signal::KILL);
    wait_until("all have gone", || !all.iter().any(|pid| is_running(*pid)));
    compile.kill().unwrap();
    compile.wait().unwrap();
}
