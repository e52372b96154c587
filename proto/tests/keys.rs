//! Keys: equal for requests that mean the same, different for all others, and stable.

use kiln_proto::{
    Digest, Fault, Key, Recipe, Settings, toolchain,
    v1::{Build, Component, Options, Toolchain},
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use std::collections::HashSet;

fn tools(components: &[(&str, &str)]) -> Toolchain {
    let component =
        |(name, digest): &(&str, &str)| Component { name: name.to_string(), digest: digest.to_string() };
    toolchain(components.iter().map(component).collect())
}

fn build(target: &str, change: impl FnOnce(&mut Options)) -> Build {
    let mut options = Options::default();
    change(&mut options);
    Build { target: target.into(), options: Some(options), ..Default::default() }
}

fn key(build: &Build) -> Key {
    Recipe::new(build).unwrap().request_key(Digest::of(b"module"), &tools(&[("llvm", "1")]))
}

/// Every cache in use is keyed this way. A change that moves these must change `KEY_SCHEMA`.
#[test]
fn golden_keys() {
    let tools = tools(&[("ptxas", ""), ("llvm", "aa")]);
    assert_eq!(tools.fingerprint, "033ac103da8621348d0e224a754480fc1752fd0e24670f3503022079500873c8");
    let module = Digest::of(b"module");
    let plain = Recipe::new(&build("sm_80", |_| {})).unwrap();
    assert_eq!(
        plain.request_key(module, &tools).to_string(),
        "c67365c7ce9c05897cef88d663c31c25f49059b7655d4042425657a5cfdceeab"
    );
    assert_eq!(
        plain.artifact_key(module, &tools).to_string(),
        "9212cf6b15f89a6d8c9c39f191328710ae6e01d7a8a5ff7c6236de5e76b0b7d3"
    );

    let options = Options {
        opt_level: Some(1),
        debug_info: true,
        allocator: "get,put".into(),
        index_bits: 32,
        c_interface: true,
        abi: String::new(),
        workgroup_size: vec![8, 4],
        allow_function_features: true,
        ..Default::default()
    };
    let (target, kind) = ("cpu:x86-64-v3,-fma,+aes".into(), "so".into());
    let full = Recipe::new(&Build {
        target,
        kind,
        options: Some(options),
        input_name: "k.mlir".into(),
        source: None,
    })
    .unwrap();
    assert_eq!(
        full.request_key(module, &tools).to_string(),
        "5ea49ff6d3c8935a07bd33239b06b756a4d438c663209ca391266fdfe033017c"
    );
}

#[test]
fn every_option_kind_and_neighbouring_target_has_its_own_key() {
    let cpu = |change: fn(&mut Options)| build("cpu:x86-64", change);
    let program = |change: fn(&mut Options)| Build { kind: "program".into(), ..build("sm_80", change) };
    let mut builds = vec![
        program(|o| o.math = "fast".into()),
        program(|o| o.math = "exact".into()),
        program(|o| o.host = "cpu:x86-64-v3".into()),
        program(|o| o.kernels = "cubin".into()),
        cpu(|o| o.opt_level = Some(0)),
        cpu(|o| o.opt_level = Some(2)),
        cpu(|o| o.debug_info = true),
        Build { input_name: "k.mlir".into(), ..cpu(|o| o.debug_info = true) },
        cpu(|o| o.checks = true),
        Build { input_name: "k.mlir".into(), ..cpu(|o| o.checks = true) },
        Build { kind: "program".into(), ..cpu(|_| {}) },
        Build { kind: "program".into(), ..cpu(|o| o.checks = true) },
        cpu(|o| o.allocator = "aligned_alloc".into()),
        cpu(|o| o.allocator = "a,bc".into()),
        cpu(|o| o.allocator = "ab,c".into()),
        cpu(|o| o.index_bits = 32),
        cpu(|o| o.c_interface = true),
        cpu(|o| o.workgroup_size = vec![2]),
        cpu(|o| o.workgroup_size = vec![1, 2]),
        cpu(|o| o.allow_function_features = true),
        Build { kind: "so".into(), ..cpu(|_| {}) },
        build("sm_120", |o| o.abi = "memref".into()),
    ];
    let targets = [
        "cpu:x86-64",
        "cpu:x86-64,+avx2",
        "cpu:x86-64,-avx2",
        "cpu:aarch64",
        "sm_120",
        "sm_120a",
        "sm_121",
        "sm_120,+ptx87",
        "gfx90a",
        "gfx90a,+xnack",
        "gfx90a,-xnack",
        "spirv",
        "spirv:vulkan1.1",
    ];
    builds.extend(targets.map(|target| build(target, |_| {})));
    assert_eq!(builds.iter().map(key).collect::<HashSet<_>>().len(), builds.len());
}

#[test]
fn a_default_equals_the_same_value_spelt_out() {
    let spelt_out = build("cpu:x86-64", |o| {
        (o.opt_level, o.index_bits, o.allocator, o.abi) = (Some(3), 64, "malloc,free".into(), "kiln".into());
    });
    let unset = Build { target: "cpu:x86-64".into(), ..Default::default() };
    let source = Some(kiln_proto::v1::Source { name: "k.mlir".into(), file: 1, command: 2 });
    assert_eq!(key(&Build { source, ..unset.clone() }), key(&unset));
    assert_eq!(key(&Build { kind: "obj".into(), input_name: "unused".into(), ..spelt_out }), key(&unset));
    assert_eq!(
        key(&build("spirv", |o| o.workgroup_size = vec![8])),
        key(&build("spirv", |o| o.workgroup_size = vec![8, 1, 1]))
    );
}

#[test]
fn an_option_that_does_not_apply_is_not_keyed() {
    assert_eq!(key(&build("sm_80", |o| o.c_interface = true)), key(&build("sm_80", |_| {})));
    assert_eq!(key(&build("spirv", |o| o.index_bits = 32)), key(&build("spirv", |_| {})));
}

#[test]
fn a_bad_option_is_refused() {
    let changes: [fn(&mut Options); 9] = [
        |o| o.opt_level = Some(4),
        |o| o.index_bits = 16,
        |o| o.allocator = "mine".into(),
        |o| o.allocator = "a b,c".into(),
        |o| o.allocator = format!("{},c", "a".repeat(5000)),
        |o| o.abi = "cuda".into(),
        |o| o.workgroup_size = vec![0],
        |o| o.workgroup_size = vec![u32::MAX; 3],
        |o| o.workgroup_size = vec![1; 4],
    ];
    for change in changes {
        let build = build("cpu", change);
        assert!(Recipe::new(&build).is_err(), "{build:?}");
    }
}

#[test]
fn a_fingerprint_has_every_component_in_any_order() {
    let base = tools(&[("llvm", "1"), ("ptxas", "2")]);
    assert_eq!(tools(&[("ptxas", "2"), ("llvm", "1")]), base);
    for other in
        [[("llvm", "1"), ("ptxas", "")], [("llvm", "2"), ("ptxas", "1")], [("llvm", "1p"), ("txas", "2")]]
    {
        assert_ne!(tools(&other).fingerprint, base.fingerprint);
    }
}

#[test]
fn a_fault_survives_the_wire_and_a_transport_error_is_none() {
    for fault in [Fault::Input, Fault::Request, Fault::Crash, Fault::OutOfMemory, Fault::Busy] {
        assert_eq!(Fault::of_status(&fault.to_status("why")), Some(fault));
    }
    assert_eq!(Fault::of_status(&tonic::Status::unavailable("refused")), None);
}

/// Few choices for each field, so that two independent draws often mean the same.
fn builds() -> impl Strategy<Value = Build> {
    let options = (
        select(&[None, Some(3), Some(0)][..]),
        any::<bool>(),
        select(&["", "malloc", "aligned_alloc"][..]),
        select(&[0, 64, 32][..]),
        select(&["", "memref"][..]),
        select(vec![vec![], vec![4], vec![4, 1]]),
    );
    let targets = select(&["x86-64", "cpu:x86_64", "sm_80", "cuda:sm_80,-ptx88", "spirv"][..]);
    (targets, options, "[ab]").prop_map(|(target, (level, debug, allocator, bits, abi, size), input_name)| {
        Build {
            input_name,
            source: None,
            ..build(target, |o| {
                (o.opt_level, o.debug_info, o.index_bits, o.workgroup_size) = (level, debug, bits, size);
                (o.allocator, o.abi) = (allocator.into(), abi.into());
            })
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

    #[test]
    fn keys_are_equal_exactly_where_recipes_are(builds in prop::collection::vec(builds(), 40)) {
        let keyed: Vec<_> = builds.iter().map(|build| (Recipe::new(build).unwrap(), key(build))).collect();
        for (a, b) in keyed.iter().flat_map(|a| keyed.iter().map(move |b| (a, b))) {
            prop_assert_eq!(a.0 == b.0, a.1 == b.1, "{:?} and {:?}", a.0, b.0);
        }
    }

    #[test]
    fn settings_spelt_out_are_the_same_settings(build in builds()) {
        let recipe = Recipe::new(&build).unwrap();
        prop_assert_eq!(Settings::new(&recipe.settings.to_options(), recipe.target.family()), Ok(recipe.settings));
    }

    #[test]
    fn one_bit_of_the_module_or_a_tool_or_the_role_changes_the_key(
        build in builds(),
        mut module in prop::collection::vec(any::<u8>(), 1..200),
        bit: prop::sample::Index,
    ) {
        let (recipe, tools, other_tools) = (Recipe::new(&build).unwrap(), tools(&[("a", "1")]), tools(&[("a", "2")]));
        let (before, bit) = (Digest::of(&module), bit.index(module.len() * 8));
        module[bit / 8] ^= 1 << (bit % 8);
        let keys = HashSet::from([
            recipe.request_key(before, &tools),
            recipe.request_key(Digest::of(&module), &tools),
            recipe.request_key(before, &other_tools),
            recipe.artifact_key(before, &tools),
        ]);
        prop_assert_eq!(keys.len(), 4);
    }
}
