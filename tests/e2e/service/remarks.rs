//! `--remarks`.

use crate::modules;
use kiln_tests::{Daemon, Run, Sandbox};
use serde_json::Value;

/// A product at line 5, a sum at line 6, and another product at line 7.
pub const LAYER: &str = "!t = tensor<32x32xf32>
func.func @layer(%a: !t, %b: !t, %c: !t) -> !t {
  %e = tensor.empty() : !t
  // So that lines are not the ops' numbers.
  %p = linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t) -> !t
  %s = linalg.add ins(%p, %a : !t, !t) outs(%e : !t) -> !t
  %q = linalg.matmul ins(%s, %b : !t, !t) outs(%c : !t) -> !t
  return %q : !t
}
";

/// A loop that can be vectorised at line 4, one whose sum cannot at lines 9 to 11, and a small product at line 17.
const LOOPS: &str = "func.func @loops(%m: memref<?xf32>, %n: index, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %m[%i] : memref<?xf32>
    %new = arith.mulf %old, %x : f32
    memref.store %new, %m[%i] : memref<?xf32>
  }
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%before = %x) -> f32 {
    %term = memref.load %m[%i] : memref<?xf32>
    %after = arith.addf %before, %term : f32
    scf.yield %after : f32
  }
  return %sum : f32
}
func.func @small(%a: memref<2x2xf32>, %b: memref<2x2xf32>, %c: memref<2x2xf32>) {
  linalg.matmul ins(%a, %a : memref<2x2xf32>, memref<2x2xf32>) outs(%c : memref<2x2xf32>)
  return
}
";

fn remarks(daemon: &Daemon, source: &str, target: &str, flags: &[&str]) -> Run {
    daemon.write("k", source);
    daemon.compile("k", target, "out", &[&["--remarks"], flags].concat()).ok()
}

#[track_caller]
fn find(run: &Run, kind: &str, line: usize, words: &str) -> Value {
    let says = |it: &&Value| it["message"].as_str().unwrap().contains(words);
    let all = run.json()["remarks"].as_array().unwrap().clone();
    let found =
        all.iter().filter(says).find(|it| it["kind"] == kind && it["line"] == line && it["file"] == "k");
    found.unwrap_or_else(|| panic!("no {kind} at {line} with {words:?} in\n{}", run.stderr)).clone()
}

#[test]
fn loops_get_remarks_at_each_requesters_own_lines() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    let in_units = modules::functions(10).concat();
    for (above, flags, outcome) in [
        ("", "-O3", "compiled"),
        ("\n\n", "-O3", "hit"),
        ("", "-g", "compiled"),
        (&in_units[..], "-O2", "compiled"),
    ] {
        let (run, shift) =
            (remarks(&daemon, &(above.to_owned() + LOOPS), "x86-64", &[flags]), above.lines().count());
        assert_eq!(run.outcome(), outcome);
        assert_eq!(find(&run, "vectorized", shift + 4, "vectorization width: 4")["function"], "loops");
        find(&run, "not-vectorized", shift + 11, "reorder floating-point operations");
        find(&run, "not-tiled", shift + 17, "so small");
        assert!(run.stderr.contains(&format!("k:{}:3: remark: LLVM: vectorized loop", shift + 4)));
    }
    let low = remarks(&daemon, LOOPS, "x86-64", &["-O1"]);
    find(&low, "not-tiled", 17, "-O2");
    find(&low, "not-vectorized", 1, "-O2");

    daemon.compile("k", "x86-64", "k.ll", &["-O0"]).ok();
    let ir = String::from_utf8(daemon.read("k.ll")).unwrap();
    let line = ir.lines().position(|line| line.starts_with("define float @loops")).unwrap() + 1;
    find(&remarks(&daemon, &ir, "x86-64", &[]), "vectorized", line, "vectorized loop");
}

#[test]
fn fusion_and_tiling_are_explained() {
    let daemon = Daemon::start();
    let plain = remarks(&daemon, LAYER, "cpu", &[]);
    find(&plain, "tiled", 5, "`linalg.matmul` is tiled");
    assert!(!plain.stderr.contains("k:5:8: remark: LLVM: loop not"), "{}", plain.stderr);
    find(&plain, "not-fused", 5, "--emit program");
    for (target, how) in [("cpu", "stay in registers"), ("spirv", "for a workgroup")] {
        let program = remarks(&daemon, LAYER, target, &["--emit=program"]);
        find(&program, "fused", 5, "`linalg.matmul` is fused into the kernel of `linalg.add` at line 6");
        find(&program, "not-fused", 6, "several times in the kernel of `linalg.matmul` at line 7");
        find(&program, "tiled", 5, how);
        find(&program, "dispatch", 7, "runs in the kernel `contract_");
    }
}

/// A kernel at line 2 with 256 bytes of shared memory, which keeps more values than it may have registers.
fn hungry_kernel(convention: &str, limit: &str) -> String {
    let each = |line: &str| String::from_iter((0..80).map(|nth| line.replace('N', &nth.to_string())));
    let (loads, stores) =
        (each("%vN = load volatile float, ptr %p\n"), each("store volatile float %vN, ptr %p\n"));
    format!(
        "@tile = internal addrspace(3) global [64 x float] undef
define {convention} void @hungry(ptr %p, i32 %i) {limit} {{
%at = getelementptr float, ptr addrspace(3) @tile, i32 %i
store volatile float 1.0, ptr addrspace(3) %at
{loads}{stores}ret void
}}"
    )
}

/// The number that stands before or after `words` in what another program has printed.
#[track_caller]
fn number_by(printed: &str, words: &str) -> u64 {
    let (before, after) = printed.split_once(words).unwrap_or_else(|| panic!("no {words} in {printed}"));
    let near =
        if words.ends_with(':') { after.split_whitespace().next() } else { before.split_whitespace().last() };
    near.unwrap().parse().unwrap()
}

#[test]
fn a_kernels_registers_spills_and_shared_memory_are_its_vendors_figures() {
    let daemon = Daemon::with_flags(&["--workers", "1"]);
    let amd = remarks(&daemon, &hungry_kernel("amdgpu_kernel", r#""amdgpu-num-vgpr"="32""#), "gfx1100", &[]);
    let figures = &find(&amd, "kernel", 2, "the kernel `hungry` uses")["figures"];
    let notes = Run::of(daemon.program("llvm-readelf-22").args(["--notes", "out"])).ok().text();
    assert_eq!(figures["registers"], number_by(&notes, ".vgpr_count:"));
    assert_eq!(figures["spilled_registers"], number_by(&notes, ".vgpr_spill_count:"));
    assert!(figures["shared_bytes"] == 256 && figures["spilled_registers"] != 0, "{figures}");

    let nvidia = remarks(&daemon, &hungry_kernel("ptx_kernel", r#""nvvm.maxnreg"="32""#), "sm_80", &[]);
    let figures = &find(&nvidia, "kernel", 2, "the kernel `hungry` uses")["figures"];
    let ptxas =
        daemon.program(kiln_tests::installed("ptxas")).args(["-v", "-arch=sm_80", "out"]).output().unwrap();
    let printed = String::from_utf8(ptxas.stderr).unwrap();
    assert_eq!(figures["registers"], number_by(&printed, "registers"));
    assert_eq!(figures["spill_store_bytes"], number_by(&printed, "bytes spill stores"));
    assert!(figures["shared_bytes"] == 256 && figures["spill_store_bytes"] != 0, "{figures}");

    find(&remarks(&daemon, &modules::ptx(1), "sm_80", &["--emit=cubin"]), "kernel", 4, "registers");
    find(&remarks(&daemon, modules::KERNEL, "spirv", &[]), "kernel", 3, "0 bytes of shared memory");
}

#[test]
fn without_ptxas_the_registers_are_said_to_be_unknown() {
    let mut sandbox = Sandbox::new();
    sandbox.set("KILN_PTXAS", sandbox.path("missing"));
    let run = remarks(&Daemon::in_sandbox(sandbox, &[]), modules::KERNEL, "sm_80", &[]);
    find(&run, "kernel", 3, "its registers are not known: this needs ptxas");
}
