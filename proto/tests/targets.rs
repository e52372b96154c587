//! Targets, kinds and addresses: what each spelling means.

use kiln_proto::{Address, Family, Kind, Target};
use proptest::{collection::btree_map, prelude::*, sample::select, test_runner::RngSeed};

fn normal(text: &str) -> String {
    text.parse::<Target>().unwrap().to_string()
}

#[test]
fn spellings_of_one_target_have_one_normal_form() {
    for (given, expected) in [
        ("sm_90", "nvvm:sm_90"),
        ("CUDA:SM_90A", "nvvm:sm_90a"),
        ("nvvm:sm_80,+ptx88", "nvvm:sm_80,+ptx88"),
        ("nvvm:sm_80,-ptx88", "nvvm:sm_80"),
        ("gfx942,+cov4,+xnack,+COV6", "rocdl:gfx942,+cov6,+xnack"),
        ("nvvm:sm_80,+ptx70,+ptx80", "nvvm:sm_80,+ptx80"),
        ("nvvm:sm_80,triple=nvptx64-nvidia-cuda", "nvvm:sm_80"),
        ("gfx1100", "rocdl:gfx1100"),
        (" hip : gfx90a , +xnack , -sramecc ,", "rocdl:gfx90a,-sramecc,+xnack"),
        ("rocm:gfx90a,+xnack,-xnack", "rocdl:gfx90a,-xnack"),
        ("vulkan", "spirv"),
        ("spirv,+Int64", "spirv:vulkan1.1,+int64"),
        ("llvm:x86-64-v3", "cpu:x86-64-v3"),
        ("cpu,triple=x86_64-pc-linux-gnu", "cpu:x86-64"),
        ("cpu:arm64", "cpu:generic,triple=aarch64-unknown-linux-gnu"),
        ("cpu:neoverse-v2,triple=aarch64-linux-gnu", "cpu:neoverse-v2"),
        ("cpu:znver4,triple=amd64-linux", "cpu:znver4,triple=x86_64-unknown-linux-gnu"),
    ] {
        assert_eq!(normal(given), expected, "for {given}");
    }
}

#[test]
fn a_bad_target_says_what_is_wrong() {
    for (given, words) in [
        ("", "unknown target family"),
        ("nvmm:sm_80", "did you mean `nvvm`"),
        ("nvvm", "name the chip"),
        ("rocdl:gfx90a:xnack+", "features follow a comma"),
        ("cpu,avx2", "is not +FEATURE"),
        ("cpu,+", "is not +FEATURE"),
        ("cpu,triple=x86_64-apple-darwin", "is not one of"),
        ("cpu:x86-64-v3,triple=aarch64-linux-gnu", "not for aarch64"),
        ("nvvm:sm_80,triple=x86_64-linux-gnu", "takes no other triple"),
        ("cpu:native", "the client must name its features"),
        ("nvvm:native", "only cpu has"),
        (&"x".repeat(5000), "at most"),
    ] {
        let error = given.parse::<Target>().unwrap_err().to_string();
        assert!(error.contains(words), "for {given:.20}: {error}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn native_is_the_baseline_with_every_feature_named_on_or_off() {
    let native = Target::parse_here("cpu:native").unwrap();
    assert_eq!(native.arch(), "x86-64");
    for (name, present) in [
        ("avx2", is_x86_feature_detected!("avx2")),
        ("avx512f", is_x86_feature_detected!("avx512f")),
        ("avx512fp16", is_x86_feature_detected!("avx512fp16")),
    ] {
        assert!(native.features().any(|feature| feature == (name, present)), "{name} in {native}");
    }
    assert_eq!(native.to_string().parse(), Ok(native));
}

#[test]
fn a_family_makes_only_its_own_kinds() {
    assert_eq!(Kind::for_family("", Family::Rocdl), Ok(Kind::Hsaco));
    assert_eq!(Kind::for_family("CUBIN", Family::Nvvm), Ok(Kind::Cubin));
    assert!(Kind::for_family("ptx", Family::Cpu).unwrap_err().0.contains("it emits obj, so, asm, llvm"));
    // A program is a shared object too.
    for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Program) {
        assert_eq!((Kind::from_extension(kind.extension()), kind.name().parse()), (Some(kind), Ok(kind)));
    }
}

#[test]
fn addresses_are_unix_paths_or_hosts_with_ports() {
    for (given, expected) in [
        ("unix:a/b.sock", "unix:a/b.sock"),
        ("unix:///a.sock", "unix:/a.sock"),
        ("http://localhost:7070/", "localhost:7070"),
        ("[::1]:0", "[::1]:0"),
    ] {
        assert_eq!(given.parse::<Address>().unwrap().to_string(), expected);
    }
    for bad in ["", "unix:", "localhost", ":80", "localhost:99999", "a b:1", "ftp://localhost:1"] {
        assert!(bad.parse::<Address>().is_err(), "{bad}");
    }
}

const HEADS: [&str; 8] = [
    "cpu",
    "cpu:znver4",
    "cpu:riscv64",
    "cpu:cortex-a78",
    "sm_80",
    "cuda:sm_110a",
    "gfx942",
    "spirv:vulkan1.3",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_and_case_of_features_do_not_matter(
        head in select(&HEADS[..]),
        features in btree_map("[a-o][a-z0-9.]{0,6}", any::<bool>(), 0..6),
    ) {
        let parts: Vec<_> = features.iter().map(|(name, on)| format!(",{}{name}", if *on { '+' } else { '-' })).collect();
        let target: Target = format!("{head}{}", parts.concat()).parse().unwrap();
        let reversed = format!("{head}{}", parts.into_iter().rev().collect::<String>()).to_uppercase();
        prop_assert_eq!(reversed.parse(), Ok(target.clone()));
        prop_assert_eq!(target.features().count(), features.len());
    }

    #[test]
    fn whatever_parses_has_a_normal_form_that_parses_to_it(
        text in "(cpu|nvvm|hip|spirv|sm_|gfx|x86-64|.)(:[a-z0-9_é -]{0,6})?(,([+-]|triple=|.)(ptx|aarch64)?[a-c0-9]{0,2}){0,3}",
    ) {
        if let Ok(target) = text.parse::<Target>() {
            prop_assert_eq!(target.to_string().parse(), Ok(target));
        }
    }
}
