//! The `kiln` command: its outputs, its JSON and its exit statuses.

use crate::modules;
use kiln::Digest;
use kiln_tests::{Daemon, Run, Sandbox, binary};
use serde_json::{Value, json};
use std::{
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt, symlink},
};

fn daemon() -> Daemon {
    let daemon = Daemon::start();
    daemon.write("k.mlir", modules::add(1));
    daemon
}

/// Runs a shell script in which `kiln` is the command, and `COMPILE` compiles k.mlir.
fn shell(daemon: &Daemon, script: &str) -> Run {
    let script = format!(
        r#"kiln() {{ "$KILN" --no-fallback "$@"; }}; {}"#,
        script.replace("COMPILE", "kiln compile k.mlir -t cpu")
    );
    Run::of(
        daemon
            .program("bash")
            .env("KILN", binary("kiln"))
            .env("KILN_SERVER", daemon.address())
            .args(["-ec", &script]),
    )
}

#[test]
fn an_artifact_is_compiled_shown_listed_fetched_and_evicted() {
    let daemon = daemon();
    let line = daemon.compile("k.mlir", "x86-64", "k.o", &["--manifest", "k.json"]).ok().json();
    let (object, key) = (daemon.read("k.o"), line["key"].as_str().unwrap());
    let expected = json!({
        "input": "k.mlir", "target": "cpu:x86-64", "kind": "obj", "output": "k.o", "key": key,
        "digest": Digest::of(&object).to_string(), "size": object.len(), "outcome": "compiled",
        "units": 1, "units_compiled": 1,
    });
    assert_eq!(line, expected);

    let mut manifest = daemon.kiln(["show", &key[..8].to_uppercase(), "--json"]).ok().json();
    for provenance in ["writer", "node", "made", "last_used", "tenant", "pinned"] {
        manifest.as_object_mut().unwrap().remove(provenance).unwrap();
    }
    assert_eq!(serde_json::from_slice::<Value>(&daemon.read("k.json")).unwrap(), manifest);
    assert_eq!(
        (&manifest["format"], &manifest["digest"], &manifest["options"]["opt_level"]),
        (&json!(1), &line["digest"], &json!(3))
    );
    assert!(daemon.kiln(["show", key]).ok().text().contains("add(i32) -> (i32)"));
    assert!(daemon.kiln(["list"]).ok().text().starts_with(key));
    assert_eq!(daemon.kiln(["list", "--json"]).ok().json()["names"], json!(["add"]));
    daemon.kiln(["fetch", &key[..5], "-o", "fetched"]).ok();
    assert!(daemon.read("fetched") == object);

    let silent = daemon.kiln(["compile", "k.mlir", "-t", "x86-64", "-o", "k.o"]).ok();
    assert_eq!((silent.text(), silent.stderr), (String::new(), String::new()));
    let stats = daemon.kiln(["stats", "--json"]).ok().json();
    assert_eq!(
        ["requests", "hits", "compiles", "entries"].map(|name| stats[name].as_u64().unwrap()),
        [2, 1, 1, 1]
    );
    let saved = stats["seconds_saved"].as_f64().unwrap() - manifest["compile_seconds"].as_f64().unwrap();
    assert!(stats["bytes"].as_u64() > Some(0) && saved.abs() < 1e-5, "{stats}");
    assert!(daemon.kiln(["stats"]).ok().text().contains("1 (50%)"));

    daemon.kiln(["evict", key]).ok();
    for command in [&["evict", key][..], &["show", key], &["fetch", key, "-o", "gone"]] {
        daemon.kiln(command).fails(1, "no artifact has the key");
    }
    assert_eq!(
        (daemon.kiln(["list"]).ok().text(), daemon.stat("bytes"), daemon.path("gone").exists()),
        (String::new(), 0, false)
    );
    assert_eq!(daemon.compile("k.mlir", "x86-64", "k.o", &[]).ok().outcome(), "compiled");
}

#[test]
fn the_extension_chooses_the_kind_unless_emit_does() {
    let daemon = daemon();
    let kind = |output, flags| daemon.compile("k.mlir", "cpu", output, flags).ok().json()["kind"].clone();
    assert_eq!(
        [kind("k.ll", &[]), kind("k.S", &[]), kind("k.bin", &[]), kind("k.ptx", &["--emit", "so"])],
        ["llvm", "asm", "obj", "so"]
    );
}

#[test]
fn wrong_usage_exits_with_2_and_needs_no_daemon() {
    let sandbox = Sandbox::new();
    sandbox.write("k.mlir", modules::add(1));
    symlink("k.mlir", sandbox.path("link")).unwrap();
    for (arguments, words) in [
        ("compile k.mlir -t cpu", "--output"),
        ("compile k.mlir -t nvmm:sm_80 -o out", "did you mean `nvvm`"),
        ("compile k.mlir -t cpu -o out -O4", "4"),
        ("compile k.mlir -t cpu -o out --emit cubin", "cpu cannot emit"),
        ("compile k.mlir -t cpu -o k.ptx", "--emit overrides it"),
        ("compile k.mlir -t cpu -o out --index-bits 16", "32 or 64"),
        ("compile k.mlir -t spirv -o out --workgroup-size 0", "1 to 1024 threads"),
        ("compile k.mlir -t cpu -t sm_80 -o out", "use --out-dir"),
        ("compile missing.mlir -t cpu -o out", "cannot read missing.mlir"),
        ("compile . -t cpu -o out", "cannot read ."),
        ("compile k.mlir -t cpu -o no/such/out", "cannot write no/such/out"),
        ("compile k.mlir -t cpu -o .", "cannot write ."),
        ("compile k.mlir -t cpu -o ./k.mlir", "both the input k.mlir and"),
        ("compile k.mlir -t cpu -o link", "both the input k.mlir and"),
        ("compile k.mlir -t cpu -o out --manifest ./out", "both the manifest and"),
        ("compile k.mlir -t cpu -o - --json", "both the lines of --json and"),
        ("stats --server nowhere", "unix:PATH, HOST:PORT"),
        ("@missing", "cannot read arguments from missing"),
    ] {
        sandbox.kiln(arguments.split(' ')).fails(2, words);
    }
    assert_eq!(
        (sandbox.dir().read_dir().unwrap().count(), sandbox.read("k.mlir")),
        (2, modules::add(1).into())
    );
}

#[test]
fn a_failure_leaves_the_old_output_alone() {
    let daemon = daemon();
    daemon.write("bad.mlir", modules::UNDEFINED_VALUE);
    daemon.write("out/k.o", "old");
    daemon.compile("bad.mlir", "cpu", "out/k.o", &["--manifest", "out/k.json"]).fails(1, "error");
    daemon.kiln(["fetch", "not-a-key", "-o", "out/k.o"]).fails(2, "hexadecimal");
    assert_eq!((daemon.read("out/k.o"), daemon.path("out").read_dir().unwrap().count()), (b"old".into(), 1));
    daemon.compile("k.mlir", "cpu", "/dev/full", &[]).fails(3, "cannot write /dev/full");
}

#[test]
fn an_output_is_a_new_file_with_the_usual_permissions() {
    let daemon = daemon();
    shell(&daemon, "echo old > k.o; ln k.o other; umask 027; COMPILE -o k.o").ok();
    assert_eq!(daemon.path("k.o").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(daemon.read("other"), b"old\n", "a process that has the old file open keeps it whole");
}

#[test]
fn links_devices_and_pipes_are_written_through() {
    let daemon = daemon();
    let script = "COMPILE -o k.o; COMPILE -o /dev/null
        mkdir real; ln -s real/k.o link; COMPILE -o link
        mkfifo fifo; cat fifo > from_fifo & COMPILE -o fifo; wait
        COMPILE -o /dev/stdout > from_device
        kiln compile - -t cpu -o - < k.mlir > from_stdout";
    shell(&daemon, script).ok();
    for name in ["real/k.o", "from_fifo", "from_device", "from_stdout"] {
        assert!(daemon.read(name) == daemon.read("k.o"), "{name}");
    }
    assert!(
        daemon.path("link").is_symlink() && fs::metadata("/dev/null").unwrap().file_type().is_char_device()
    );
    shell(&daemon, "echo bogus | kiln compile - -t cpu -o -").fails(1, "<stdin>:1:1: error");
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let daemon = daemon();
    let closed = || std::io::pipe().unwrap().1;
    let status = |arguments: &str| {
        daemon.command().args(arguments.split(' ')).stdout(closed()).stderr(closed()).status().unwrap().code()
    };
    for arguments in
        ["compile k.mlir -t cpu -o k.o --json", "list", "stats", "targets cpu", "completions bash"]
    {
        assert_eq!(status(arguments), Some(0), "{arguments}");
    }
    assert_eq!([status("compile k.mlir -t cpu -o -"), status("show 123456789")], [Some(3), Some(1)]);
}

#[test]
fn arguments_come_from_files_one_a_line() {
    let daemon = daemon();
    daemon.write("my kernel.mlir", modules::add(2));
    daemon.write("arguments", "my kernel.mlir\r\n \r\n-t \rcpu\n-o\n@out put.o\t");
    daemon.kiln(["compile", "@arguments"]).ok();
    assert!(daemon.read("@out put.o").starts_with(b"\x7fELF"));
}

#[test]
fn a_terminal_is_told_the_outcome() {
    let daemon = daemon();
    daemon.write("b.mlir", modules::add(2));
    let on_terminal = |arguments: &str| {
        shell(&daemon, &format!(r#"script -qec "'$KILN' compile {arguments}" /dev/null"#)).ok().text()
    };
    assert!(on_terminal("k.mlir -t cpu -o k.o").contains("compiled: k.o"));
    assert!(
        on_terminal("k.mlir b.mlir -t cpu --out-dir out").contains("2 outputs: 1 hit, 1 compiled, 0 failed")
    );
}

#[test]
fn targets_and_completions_name_what_there_is() {
    let daemon = daemon();
    let families = daemon.kiln(["targets", "--json"]).ok().json_lines();
    assert_eq!(
        families.iter().map(|family| &family["name"]).collect::<Vec<_>>(),
        ["cpu", "nvvm", "rocdl", "spirv"]
    );
    assert!(daemon.kiln(["targets"]).ok().text().contains("ptx cubin llvm"));
    let cpu = daemon.kiln(["targets", "cpu"]).ok().text();
    assert!(cpu.contains("znver4") && cpu.contains("sve2") && !cpu.contains("sm_80"), "{cpu}");
    let completed = shell(
        &daemon,
        "source <(kiln completions bash); COMP_WORDS=(kiln ev); COMP_CWORD=1; _kiln kiln ev kiln; echo $COMPREPLY",
    );
    assert_eq!(completed.ok().text(), "evict\n");
}
