//! A job that dies names its stage and its function, and a crash leaves its requester a reproducer.

use crate::{modules, processes::PausedWorker};
use kiln_tests::{Daemon, Run, Sandbox, binary, wait_until};
use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

/// With this ptxas.
fn daemon_with(ptxas: &str) -> Daemon {
    let mut sandbox = Sandbox::new();
    sandbox.set("KILN_NO_CONFINEMENT", "1");
    sandbox.set("TMPDIR", sandbox.dir().to_owned());
    sandbox.set("KILN_PTXAS", sandbox.script("ptxas", ptxas));
    Daemon::in_sandbox(sandbox, &["--workers", "1", "--log-level", "debug"])
}

fn reproducer(run: &Run) -> PathBuf {
    run.stderr.lines().find_map(|line| line.split_once("a reproducer is in ")).expect(&run.stderr).1.into()
}

/// The second of its three functions keeps the assembler busy.
fn assembling(text: &str) -> String {
    let body = format!("call void asm sideeffect \"{}\", \"\"()\n", text.replace('\n', "\\0A"));
    let function = |(name, body)| format!("define void @{name}() {{\n{body}ret void\n}}\n");
    [("first", ""), ("second", &body[..]), ("third", "")].map(function).concat()
}

#[test]
fn callers_who_share_a_crash_each_get_a_reproducer_of_their_own_source() {
    let daemon = daemon_with(modules::PTXAS_THAT_KILLS_ITS_JOB);
    let (worker, names) = (PausedWorker::of(&daemon), ["secret-a", "secret-b"]);
    let compiles = names.map(|name| {
        let (input, queued) = (format!("{name} $(x).mlir"), daemon.stat("queued"));
        daemon.write(&input, format!("// {name}\n{}", modules::KERNEL));
        let child =
            Run::spawn(&mut daemon.compile_command(input, "sm_80", "k.cubin", &["-O1", "--index-bits=32"]));
        wait_until("the compile is queued", || daemon.stat("queued") > queued);
        child
    });
    drop(worker);
    let runs =
        compiles.map(|child| Run::finish(child).fails(3, "in the stage `ptxas` of the function `double`"));
    assert_eq!(daemon.stat("crashes"), 1);
    for (run, name) in runs.iter().zip(names) {
        let folder = reproducer(run);
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(fs::read(folder.join("input.mlir")).unwrap(), daemon.read(format!("{name} $(x).mlir")));
    }
    assert!(!daemon.log().contains("gpu.thread_id") && !daemon.log().contains("kiln-crash"));
    assert_eq!(daemon.stat("entries"), 1, "only what warmed the worker");

    let (folder, mut script) = (reproducer(&runs[0]), daemon.program("sh"));
    script.arg(folder.join("repro.sh")).args(["--server", daemon.address()]).env("KILN", binary("kiln"));
    Run::of(&mut script).fails(3, "in the stage `ptxas`");
    let script = fs::read_to_string(folder.join("repro.sh")).unwrap();
    assert!(script.contains("--opt-level=1") && script.contains("--index-bits=32"), "{script}");
    let last = fs::read_dir(folder.join("stages")).unwrap().map(|entry| entry.unwrap().path());
    let ptx = last.filter(|path| path.extension().is_some_and(|it| it == "ptx")).max().unwrap();
    assert!(fs::read_to_string(ptx).unwrap().contains(".entry double"));
}

#[test]
fn a_tool_that_dies_and_a_job_that_gets_a_signal_name_their_stage() {
    for (victim, words) in
        [("$$", "ptxas ended with signal: 11"), ("$PPID", "the compiler ended with signal: 11")]
    {
        let daemon = daemon_with(&format!(r#"[ "$1" = --version ] || kill -SEGV {victim}"#));
        daemon.write("k.ptx", modules::ptx(1));
        let run = daemon.compile("k.ptx", "sm_80", "k.cubin", &[]).fails(3, words);
        assert!(
            reproducer(&run.fails(3, "in the stage `ptxas` of the function `k1`")).join("input.ptx").exists()
        );
    }
}

#[test]
fn a_job_past_its_memory_limit_names_the_function_that_llvm_or_mlir_was_in() {
    let daemon = Daemon::with_flags(&["--workers", "1", "--job-memory", "64MiB"]);
    daemon.write("k.ll", assembling(&format!(".rept 1000000000\n{}\n.endr", "nop;".repeat(20))));
    let run = daemon.compile("k.ll", "x86-64", "k.o", &["--timings"]).fails(3, "out of memory");
    run.fails(3, "in the stage `llvm-codegen` of the function `second`").fails(3, "llvm-codegen (failed)");

    // The sum becomes millions of small ops, so not even a few bytes are left.
    let source = "!v = vector<3000x3000x4xf32>
    func.func @first() { return }
    func.func @second(%a: !v) -> !v {
      %sum = arith.addf %a, %a : !v
      return %sum : !v
    }";
    let run = daemon.compile(daemon.write("k.mlir", source), "x86-64", "k.o", &[]).fails(3, "out of memory");
    run.fails(3, "in the stage `convert-to-llvm` of the function `second`");
}

#[test]
fn a_job_past_its_time_limit_names_the_function_that_llvm_was_in() {
    let source = assembling(".rept 100000\n.rept 100000\n.set x, 1\n.endr\n.endr");
    // On a busy machine, a short time is up before the job gets that far.
    let names_it = |seconds| {
        let daemon = Daemon::with_flags(&["--job-timeout", seconds]);
        let run = daemon.compile(daemon.write("k.ll", &source), "x86-64", "k.o", &[]).fails(3, "time limit");
        run.stderr.contains("in the stage `llvm-codegen` of the function `second`")
    };
    assert!(["1", "4", "30"].into_iter().any(names_it));
}
