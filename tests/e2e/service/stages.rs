//! `--dump-stages` and `--timings`.

use crate::{modules, remarks::LAYER, request};
use kiln::{Client, Config, Inspect};
use kiln_tests::{Daemon, Run};
use serde_json::Value;
use std::{collections::BTreeSet, fs, path::Path};
use tonic::transport::{Server, server::TcpIncoming};

/// The files under a folder, by their paths in it.
fn files(dir: &Path) -> BTreeSet<String> {
    let each = |entry: fs::DirEntry| match entry.file_name().into_string().unwrap() {
        name if entry.path().is_dir() => {
            files(&entry.path()).iter().map(|it| format!("{name}/{it}")).collect()
        }
        name => vec![name],
    };
    fs::read_dir(dir).unwrap().map(Result::unwrap).flat_map(each).filter(|it| !it.starts_with('.')).collect()
}

#[track_caller]
fn text_of(dir: &Path, end: &str) -> String {
    let all = files(dir);
    let found = all.iter().rfind(|name| name.ends_with(end)).unwrap_or_else(|| panic!("no {end} in {all:?}"));
    fs::read_to_string(dir.join(found)).unwrap()
}

/// Runs the script, and gives what it wrote.
#[track_caller]
fn replay(daemon: &Daemon, dir: &str) -> BTreeSet<String> {
    Run::of(daemon.program("sh").arg(format!("{dir}/replay.sh"))).ok();
    let repeated = files(&daemon.path(dir).join("stock"));
    assert!(repeated.is_subset(&files(&daemon.path(dir))), "{repeated:?}");
    repeated
}

#[test]
fn a_hit_shows_its_stages_and_stock_tools_repeat_upstreams() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    daemon.write("k.mlir", LAYER);
    let plain = daemon.compile("k.mlir", "cpu", "k.s", &[]).ok().json();
    assert!(["stages", "timings", "remarks"].iter().all(|name| plain.get(name).is_none()));
    let shown = daemon.compile("k.mlir", "cpu", "k.s", &["--dump-stages", "it's here"]).ok();
    assert_eq!(
        (shown.outcome(), &shown.json()["digest"], &shown.stderr[..]),
        ("hit".into(), &plain["digest"], "")
    );

    let dir = daemon.path("it's here");
    let numbers = files(&dir).into_iter().filter_map(|name| name[..2].parse::<usize>().ok());
    assert!(numbers.eq(0..files(&dir).len() - 1));
    assert!(text_of(&dir, "00-input.mlir").contains("linalg.matmul"));
    assert!(!text_of(&dir, "-one-shot-bufferize.mlir").contains("tensor.empty"));
    assert!(text_of(&dir, "-tile-contractions.mlir").contains("vector."));
    assert!(text_of(&dir, "-llvm-optimize.ll").contains("define"));
    assert!(text_of(&dir, "-llvm-codegen.s").as_bytes() == daemon.read("k.s"));

    let repeated = Vec::from_iter(replay(&daemon, "it's here")).join(" ");
    for stage in ["one-shot-bufferize.mlir", "convert-to-llvm.mlir", "llvm-ir.ll", "optimize.ll", "codegen.s"]
    {
        assert!(repeated.contains(stage), "{repeated}");
    }
    assert!(!text_of(&dir.join("stock"), "convert-scf-to-cf.mlir").contains("scf.for"));

    // Upstream prints the first op and the last as it cannot read them, and lowers the second to what is not valid.
    let source = "func.func @f(%m: memref<f32>, %x: f32, %k: i64) {
      vector.print punctuation <newline>
      %old = memref.generic_atomic_rmw %m[] : memref<f32> {
        ^body(%current: f32):
          %new = arith.addf %current, %x : f32
          memref.atomic_yield %new : f32
      }
      cf.switch %k : i64, [default: ^end, -1: ^end]
    ^end:
      return
    }";
    daemon.compile(daemon.write("k.mlir", source), "cpu", "k.o", &["--dump-stages", "stages"]).ok();
    assert!(replay(&daemon, "stages").iter().any(|name| name.ends_with("convert-to-llvm.mlir")));
}

#[test]
fn looking_changes_no_artifact_and_no_key_of_any_kind() {
    let (plain, watched) = (Daemon::with_flags(&["--workers", "1"]), Daemon::with_flags(&["--workers", "1"]));
    let compile = |daemon: &Daemon, command: &str, flags: &str| {
        daemon.write("k.mlir", modules::KERNEL);
        daemon.write("layer.mlir", LAYER);
        daemon.write("ir.ll", "define void @f(ptr %p) {\n store i8 1, ptr %p\n ret void\n}");
        daemon.kiln(format!("compile {command} --out-dir out --json {flags}").split_whitespace()).ok()
    };
    for command in [
        "k.mlir -t cpu -t sm_80 -t gfx942 -t spirv",
        "k.mlir ir.ll -t cpu -t gfx942 --emit llvm",
        "k.mlir -t sm_80 -g --emit cubin",
        "layer.mlir -t sm_80 --emit program",
    ] {
        let shown = compile(&watched, command, "--dump-stages stages --timings --remarks");
        // It would warn if the compile that it shows had given other bytes.
        assert!(!shown.stderr.contains("warning"), "{}", shown.stderr);
        for (line, expected) in shown.json_lines().iter().zip(compile(&plain, command, "").json_lines()) {
            assert_eq!([&line["key"], &line["digest"]], [&expected["key"], &expected["digest"]]);
            assert!(files(&watched.path(line["stages"].as_str().unwrap())).len() >= 3);
        }
    }
    assert_eq!(watched.stat("entries"), plain.stat("entries"));
    assert!(text_of(&watched.path("stages/k.spirv.spv.stages"), ".spvasm").contains("OpEntryPoint"));
    // What is shown of an object is its very code.
    watched.compile("layer.mlir", "x86-64", "k.o", &["--dump-stages", "object"]).ok();
    watched.write("shown.s", text_of(&watched.path("object"), "-llvm-codegen.s"));
    Run::of(watched.program("llvm-mc-22").args(["-triple=x86_64", "-filetype=obj", "shown.s", "-o=shown.o"]))
        .ok();
    let code = |name| {
        Run::with_stdin(watched.program("llvm-objdump-22").args(["-d", "-"]), &watched.read(name)).ok()
    };
    assert_eq!(code("shown.o").text(), code("k.o").text());
    for gpu in ["stages/k.sm_80.ptx.stages", "stages/k.gfx942.hsaco.stages"] {
        assert!(replay(&watched, gpu).iter().any(|name| name.contains("convert-gpu-to-")));
    }
}

#[test]
fn each_unit_has_its_stages_and_its_timings() {
    let daemon = Daemon::start();
    daemon.write("k.mlir", modules::functions(12).concat());
    let shown = daemon.compile("k.mlir", "cpu", "k.o", &["--dump-stages", "stages", "--timings", "-O1"]).ok();
    let (line, units) = (shown.json(), shown.json()["units"].as_u64().unwrap());
    let timings = line["timings"].as_array().unwrap();
    let find =
        |unit: Value, stage: &str| timings.iter().find(|it| it["unit"] == unit && it["stage"] == stage);
    assert!(units > 1 && find(Value::Null, "parse").is_some() && find(Value::Null, "lld").is_some());
    for unit in 0..units {
        let timing = find(unit.into(), "llvm-optimize").unwrap();
        assert!(timing["seconds"].as_f64() > Some(0.0) && timing["peak_bytes"].as_u64() > Some(1 << 20));
        let first = timing["functions"].as_str().unwrap().split(',').next().unwrap();
        let dir = daemon.path(format!("stages/unit-{unit:03}"));
        assert!(text_of(&dir, "-llvm-optimize.ll").contains(&format!("@{first}(")));
        assert!(shown.stderr.contains(timing["functions"].as_str().unwrap()), "{}", shown.stderr);
    }

    // The next dump replaces this one, and nothing else.
    daemon.write("stages/00-mine.mlir", "");
    daemon.write("k.mlir", modules::NOT_FOR_A_CPU);
    let failed = daemon.compile("k.mlir", "cpu", "k.o", &["--dump-stages", "stages", "--timings"]);
    failed.fails(1, "k.mlir:2:3: error").fails(1, "cpu-backend (failed)");
    assert_eq!(Vec::from_iter(files(&daemon.path("stages"))), ["00-input.mlir", "00-mine.mlir", "replay.sh"]);
    daemon
        .compile("stages/00-input.mlir", "cpu", "k.o", &["--dump-stages", "stages"])
        .fails(1, "be replaced");
}

#[test]
fn ir_past_the_limit_is_left_out_and_that_is_said() {
    let daemon = Daemon::start();
    // Each byte is printed as three.
    daemon.write("k.ll", format!("@a = private constant [12000000 x i8] c\"{}\"", "\t".repeat(12_000_000)));
    let shown = daemon.compile("k.ll", "cpu", "k.o", &["--dump-stages", "stages"]).ok();
    assert!(shown.stderr.contains("lacks some IR: the limits are 32.0 MiB"), "{}", shown.stderr);
    let written = files(&daemon.path("stages"));
    assert!(!written.contains("00-input.ll") && written.contains("unit-000/00-input.ll"), "{written:?}");
}

#[tokio::test]
async fn a_server_without_the_call_is_said_to_be_too_old() {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    let server = Server::builder().add_service(tonic_health::server::health_reporter().1);
    tokio::spawn(server.serve_with_incoming(incoming));
    let client = Client::new(Config::default().server(address.parse().unwrap()).fallback(false));
    let error = client.inspect(&request(modules::add(1), "cpu"), &Inspect::default()).await.unwrap_err();
    assert!(error.message.contains("is of an earlier release"), "{error}");
}
