//! What the NVIDIA launcher asks of the driver. A stand-in answers, so this shows the calls and
//! their arguments, and nothing about a real GPU.

use crate::{SAXPY, cc, daemon_with, kiln, npy};
use kiln_tests::Daemon;

const RUN: &str = "run k.mlir -t sm_80 --arg 2 --arg x.npy --arg y.npy --save out";

fn daemon() -> Daemon {
    let mut daemon = daemon_with(SAXPY);
    daemon.write("libcuda.c", include_str!("libcuda.c"));
    cc(&daemon, "-shared -fPIC libcuda.c -o libcuda.so.1");
    let folder = daemon.dir().to_owned();
    daemon.set("LD_LIBRARY_PATH", folder);
    npy::write(&daemon, "x.npy", &[3], &[1f32, 2.0, 3.0]);
    npy::write(&daemon, "y.npy", &[4], &[10f32; 4]);
    daemon
}

#[test]
fn the_driver_gets_pointers_then_constants() {
    let daemon = daemon();
    let run = kiln(&daemon, &format!("{RUN} --grid 4,3,2 --device 1")).ok();
    assert_eq!(run.text(), "device 71, grid 4,3,2, block 64,1,1, shared 0\n");
    assert_eq!(npy::read::<f32>(&daemon, "out/2.npy", &[4]), [12.0, 14.0, 16.0, 10.0]);
}

#[test]
fn a_program_launches_through_the_driver() {
    let daemon = daemon();
    let launch = "gpu.launch_func @kernels::@saxpy blocks in (%one, %one, %one) threads in (%all, %one, %one) \
                  args(%a : f32, %x : memref<?xf32>, %y : memref<?xf32>)";
    let twice = format!(
        "module attributes {{gpu.container_module}} {{
           {SAXPY}
           func.func @twice(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) {{
             %one = arith.constant 1 : index
             %all = arith.constant 64 : index
             {launch}
             {launch}
             return
           }}
         }}"
    );
    daemon.write("k.mlir", twice);
    let run = kiln(&daemon, &format!("{RUN} --entry twice")).ok();
    assert_eq!(run.text(), "device 70, grid 1,1,1, block 64,1,1, shared 0\n".repeat(2));
    assert_eq!(npy::read::<f32>(&daemon, "out/2.npy", &[4]), [14.0, 18.0, 22.0, 10.0]);
}

#[test]
fn dynamic_workgroup_memory_needs_a_size() {
    let daemon = daemon();
    kiln(&daemon, "compile k.mlir -t sm_80 -o k.ptx --manifest k.json").ok();
    let manifest = String::from_utf8(daemon.read("k.json")).unwrap();
    daemon.write("k.json", manifest.replace("workgroup_memory\": false", "workgroup_memory\": true"));
    let run = RUN.replace("k.mlir -t sm_80", "k.ptx --manifest k.json");
    kiln(&daemon, &run).fails(2, "--workgroup-memory BYTES");
    assert!(
        kiln(&daemon, &format!("{run} --workgroup-memory 70000")).ok().text().ends_with("shared 70000\n")
    );
}

#[test]
fn the_drivers_errors_are_passed_on() {
    let mut daemon = daemon();
    kiln(&daemon, &format!("{RUN} --grid 1,65536")).fails(2, "Card 70 allows at most 2147483647,65535,65535");
    for (failing, status, words) in [
        ("init", 3, "it was told to fail (CUDA error 100 in cuInit)"),
        ("load", 3, "the code for nvvm:sm_80 does not load on Card 70 (sm_75)"),
        ("load", 3, "the log says why"),
        ("load", 3, "it needs CUDA 11.0 (driver 445) or newer, for PTX 7.0"),
        ("registers", 3, "needs 64 threads in a workgroup, and Card 70 has room for 32"),
        ("kernel", 1, "`saxpy` failed: it was told to fail"),
    ] {
        daemon.set("FAIL", failing);
        kiln(&daemon, RUN).fails(status, words);
    }
    daemon.write("libcuda.so.1", "");
    kiln(&daemon, RUN).fails(3, "cannot load the NVIDIA driver");
    assert!(!daemon.path("out").exists());
}
