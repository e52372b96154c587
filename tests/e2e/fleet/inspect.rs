//! A node without workers has another inspect a compile.

use crate::{
    compile,
    fleet::{Fleet, PATIENT},
};
use kiln_tests::modules;

#[test]
fn a_cache_only_node_shows_a_hit_and_a_failure_and_leaves_nothing_in_the_store() {
    let fleet = Fleet::start(PATIENT);
    let ([node], front) = (fleet.nodes(), fleet.cache_only_node());
    let (source, flags) =
        (modules::functions(10).concat(), ["--dump-stages", "stages", "--timings", "--remarks"]);
    let plain = compile(&node, &source).ok().json();
    front.write("k.mlir", &source);
    let shown = front.compile("k.mlir", "cpu", "k.o", &flags).ok();
    assert_eq!((shown.outcome(), &shown.json()["digest"]), ("hit".into(), &plain["digest"]));
    assert!(shown.stderr.contains("k.mlir:31:3: remark: LLVM: vectorized loop"), "{}", shown.stderr);
    assert!(shown.stderr.contains("llvm-optimize") && !shown.stderr.contains("warning"), "{}", shown.stderr);
    assert!(front.read("stages/unit-001/00-input.mlir").starts_with(b"module"));

    front.write("k.mlir", modules::NOT_FOR_A_CPU);
    front.compile("k.mlir", "cpu", "k.o", &flags).fails(1, ":2:3: error").fails(1, "(failed)");
    assert!(String::from_utf8(front.read("stages/00-input.mlir")).unwrap().contains("amdgpu.lds_barrier"));
    assert!(fleet.store.objects("v1/inputs").is_empty(), "reports should not stay in the store");
}
