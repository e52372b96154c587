//! A request is a line: `FILE VERSION TARGET [FLAG]...`. Every module has the kernel `k`.
//!
//! `FILE` is `[FOLDER:]NAME`, where the command runs in `FOLDER`, or `-` from a client that names no file. A version's
//! digits are its code, and what follows them is a comment. `#N` is the command's number, and `ptxas=N` a tool.

use super::*;
use kiln_proto::{Recipe, toolchain, v1};

fn trace(line: &str) -> Trace {
    let words = Vec::from_iter(line.split(' '));
    let [file, version, target, flags @ ..] = &words[..] else { panic!("{line}") };
    let (folder, name) = file.split_once(':').unwrap_or(("", file));
    let value = |start: &str| flags.iter().find_map(|flag| flag.strip_prefix(start));
    let options = v1::Options {
        opt_level: value("-O").map(|level| level.parse().unwrap()),
        debug_info: flags.contains(&"-g"),
        ..Default::default()
    };
    let (kind, input_name) = (value("emit=").unwrap_or_default().into(), name.into());
    let build =
        v1::Build { target: target.to_string(), kind, options: Some(options), input_name, source: None };
    let recipe = Recipe::new(&build).unwrap();
    let tool = v1::Component { name: "ptxas".into(), digest: value("ptxas=").unwrap_or("1").into() };
    let code = version.trim_end_matches(char::is_alphabetic);
    let form = if recipe.settings.debug_info { format!("{version} in {name}") } else { code.into() };
    let hash = |text: &str| if *file == "-" { 0 } else { Digest::of(text.as_bytes()).short() };
    let name = name.trim_start_matches("./");
    let (toolchain, form) = (toolchain(vec![tool]), Digest::of(form.as_bytes()));
    Trace {
        key: recipe.artifact_key(form, &toolchain).to_string(),
        recipe,
        toolchain: toolchain.into(),
        names: vec!["k".into()],
        input: Some(Digest::of(version.as_bytes())),
        canonical: Some(form),
        request: None,
        file: hash(&format!("{folder}/{name}")),
        name_hash: hash(name),
        command: value("#").map_or(0, |number| number.parse().unwrap()),
    }
}

/// The relation, and the fields that differ.
fn reason_among(now: &Trace, earlier: &[Trace]) -> String {
    let candidates = candidates(now, &Vec::from_iter(earlier.iter().rev()), |_| Some(0), Relation::Similar);
    let Some(nearest) = nearest(&candidates) else { return "new".into() };
    let mut fields = Vec::from_iter(nearest.differences(now).into_iter().map(|difference| difference.field));
    fields.dedup();
    format!("{}: {}", nearest.relation.name(), fields.join(" "))
}

/// `lines` are separated by semicolons, and the reason is that of the last.
#[track_caller]
fn check(lines: &str, expected: &str) {
    let traces = Vec::from_iter(lines.split("; ").map(trace));
    let (now, earlier) = traces.split_last().unwrap();
    assert_eq!(reason_among(now, earlier), expected, "{lines}");
}

#[test]
fn every_miss_of_a_repeated_command_names_the_one_change_whatever_the_order() {
    let jobs =
        ["a", "b"].map(|file| ["sm_80", "sm_86", "sm_90", "cpu"].map(|target| (file, target))).concat();
    let line = |(file, target): (&str, &str), edits: u32, flags: &str| {
        format!("{file} {}{edits} {target}{flags}", if file == "a" { 1 } else { 2 })
    };
    for (edits, flags, expected) in [
        (1, "", "edited: module"),
        (0, " -O1", "same: option"),
        (0, " -g", "same: option"),
        (0, " ptxas=2", "same: toolchain"),
        (1, " -O1", "edited: module option"),
    ] {
        for (start, step) in (0..jobs.len()).flat_map(|start| [1, 3, 5, 7].map(|step| (start, step))) {
            let mut earlier = Vec::from_iter(jobs.iter().map(|job| trace(&line(*job, 0, ""))));
            for turn in 0..jobs.len() {
                let now = trace(&line(jobs[(start + turn * step) % jobs.len()], edits, flags));
                assert_eq!(reason_among(&now, &earlier), expected);
                earlier.push(now);
            }
        }
    }
}

#[test]
fn the_requests_of_one_command_are_no_changes_of_each_other() {
    check("a 1 sm_80 #1; a 1 sm_86 #1", "new");
    check("a 1 sm_80 #1; a 1 sm_86 #2", "same: architecture");
    check("a 1 sm_80 #1; a 2 sm_80 #2; a 2 sm_86 #2", "edited: module architecture");
}

#[test]
fn a_compile_in_between_is_not_blamed() {
    let native = "cpu:x86-64,+avx,+avx2,+fma,+bmi,+bmi2,+sse3,+ssse3,+popcnt,-sha";
    check(&format!("a 1 cpu:x86-64; a 1 sm_80; a 1 {native}"), "same: feature");
    check("a 1 cpu; a 2 sm_80; a 2 cpu", "edited: module");
    check("a 1 cpu; a 1 cpu emit=so; a 1 cpu -O1; a 1 cpu emit=so -O1", "same: option");
    check("a 1 cpu; a 1 cpu -O1; a 2 cpu; a 2 cpu -O1", "edited: module");
    check("a 1 cpu; a 1 cpu -O1; a 1 cpu ptxas=2; a 1 cpu -O1 ptxas=2", "same: toolchain");
}

#[test]
fn an_older_version_is_not_blamed_for_a_flag() {
    check("a 1 cpu; a 2 cpu; a 2 cpu -O1", "same: option");
    check("a 1 cpu; a 2 cpu; a 1 cpu -O1", "same: option");
    check("a 1 cpu; a 1comment cpu -O1; a 1comment cpu -g", "same: option");
}

#[test]
fn another_file_with_a_kernel_of_the_same_name_is_no_edit() {
    check("a 1 cpu; b 2 cpu", "new");
    check("a 1 sm_80; b 2 sm_90; a 1 sm_90", "same: architecture");
    check("x:a 1 cpu -O1 -g; y:a 2 cpu; x:a 1 cpu", "same: option");
    check("- 1 cpu; - 2 sm_80; - 1 sm_80", "same: family");
    check("- 1 sm_80; - 2 sm_80; - 2 sm_90; - 1 sm_90", "same: architecture");
    check("- 2 cpu -O1; - 1 cpu; - 1 cpu -O1", "same: option");
}

#[test]
fn with_debug_information_a_path_is_a_change_of_its_own() {
    check("a 1 cpu -g; ./a 1 cpu -g", "same: path");
    check("x:a 1 cpu -g; y:b 1 cpu -g", "same: path");
    check("a 1 cpu -g; ./a 2 cpu -g", "edited: module path");
    check("a 1 cpu -g; a 1comment cpu -g", "edited: module");
    check("a 1 cpu; a 2 cpu -g", "edited: module option");
}

#[test]
fn a_file_that_cannot_be_told_from_another_is_only_similar() {
    check("x:a 1 cpu; y:a 2 cpu", "similar: module");
    check("x:a 1 sm_80; x:a 1 sm_86; y:a 2 sm_80; y:a 2 sm_86", "similar: module");
    check("- 1 sm_80; - 1 sm_86; - 2 sm_80; - 2 sm_86", "similar: module");
}

#[test]
fn an_entry_of_an_earlier_release_is_known_by_its_keys() {
    let old = || {
        let then = trace("- 1 cpu");
        let request = Some(then.recipe.request_key(then.input.unwrap(), &then.toolchain));
        [Trace { request, input: None, canonical: None, ..then }]
    };
    assert_eq!(reason_among(&trace("a 1comment cpu -O1"), &old()), "same: option");
    assert_eq!(reason_among(&trace("a 1 cpu -g"), &old()), "same: option");
    assert_eq!(reason_among(&trace("a 2 cpu"), &old()), "similar: module");
}
