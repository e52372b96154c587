//! PTX as text: what it declares, and assembling it.

use super::{SUPPLIED, runs_on};
use crate::{
    backend::Artifact,
    front::ptx::{only_code, without_comments},
    job::Request,
    link,
    report::{self, Failure, Place, Result},
    toolchain::Tool,
};
use kiln_proto::{Kind, v1};
use regex_lite::Regex;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

pub fn is_identifier(name: &str) -> bool {
    pattern(r"^([A-Za-z]|[_$][\w$])[\w$]*$").is_match(name)
}

/// The line that the byte at `offset` is on, which in a user's PTX is an anchor.
fn place(text: &str, offset: usize, is_input: bool) -> Place {
    if is_input { Place::Anchor(text[..offset].matches('\n').count() as u32 + 1) } else { Place::Nowhere }
}

/// Compiles the canonical form of a user's PTX.
pub fn compile(text: String, request: &Request) -> Result<Artifact> {
    let chip = request.target.arch();
    let code = only_code(&text);
    let directive = |source: &str| pattern(source).captures(&code).and_then(|found| found.get(1));
    let (Some(version), Some(wanted)) =
        (directive(r"(?m)^\.version (\d+\.\d+)"), directive(r"\.target [^\n]*?\b(sm_\w+)"))
    else {
        return Err(Place::Anchor(1).error("PTX starts with a `.version` and a `.target` directive"));
    };
    if !runs_on(wanted.as_str(), chip) {
        return Err(place(&text, wanted.start(), true)
            .error(format!("this PTX is for {}, and cannot run on {chip}", wanted.as_str())));
    }
    let own: u32 = version.as_str().replace('.', "").parse().unwrap_or(0);
    if let Some(pinned) = request.target.chosen_ptx_version().filter(|&pinned| own > pinned) {
        return Err(place(&text, version.start(), true)
            .error(format!("this is PTX {}, but the target asks for +ptx{pinned}", version.as_str())));
    }
    let manifest = v1::Manifest {
        undefined_symbols: undefined_symbols(&text, true, &[])?,
        kernels: kernels(&code),
        ..Default::default()
    };
    super::resources::remark(&text, &manifest.kernels, request);
    let bytes = match request.kind {
        Kind::Cubin => assemble(&text, request, true)?,
        Kind::Ptx if code.matches('{').count() == code.matches('}').count() => text.into_bytes(),
        Kind::Ptx => {
            return Err(
                place(&text, text.len() - 1, true).error("this PTX is cut short: its braces do not pair up")
            );
        }
        kind => return Err(Failure::input(format!("PTX can become ptx or a cubin, but not {kind}"))),
    };
    let driver = Some(super::version::driver(&bytes, own, request));
    Ok(Artifact { bytes, manifest: v1::Manifest { driver, ..manifest } })
}

/// What the driver must supply. Any other external symbol is an error, but for a unit's `data`.
pub fn undefined_symbols(text: &str, is_input: bool, data: &[String]) -> Result<Vec<String>> {
    let text = only_code(text);
    let external = pattern(
        r"^\.extern\s+(?:\.func\s*(?:\([^)]*\))?|\.(?:global|const)\s+(?:\.\w+(?:\s+\d+)?\s+)*)\s*([\w$%.]+)",
    );
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let symbols = text.match_indices(".extern").filter_map(|(at, _)| {
        let line = line_ends.partition_point(|&end| end < at) as u32 + 1;
        let place = if is_input { Place::Anchor(line) } else { Place::Nowhere };
        Some((place, external.captures(&text[at..])?[1].to_string()))
    });
    link::device::resolve(symbols.filter(|(_, name)| !data.contains(name)).collect(), &SUPPLIED)
}

fn kernels(text: &str) -> Vec<v1::Kernel> {
    let (name, size) = (pattern(r"^\s+([\w$%]+)"), pattern(r"\.reqntid\s+([\d, ]+)"));
    let variable =
        pattern(r"^\s+(?:\.align\s+\d+\s+)?(?:\.v(\d)\s+)?\.[a-z]+(\d+)\s+([\w$%]+)((?:\[\d*\])*)");
    // Each variable in shared memory, and its bytes: none where it is dynamic.
    let declarations =
        text.match_indices(" .shared").chain(text.match_indices("\n.shared")).filter_map(|(at, word)| {
            let found = variable.captures(&text[at + word.len()..])?;
            let factors = [found.get(1).map_or("1", |lanes| lanes.as_str()), &found[2]]
                .into_iter()
                .chain(found[4].split_terminator(']'));
            let bits = factors.fold(1u64, |bits, factor| {
                bits.saturating_mul(factor.trim_start_matches('[').parse().unwrap_or(0))
            });
            Some((at, found[3].to_string(), bits / 8))
        });
    let mut shared = std::collections::HashMap::<String, Vec<(usize, u64)>>::new();
    declarations.for_each(|(at, name, bytes)| shared.entry(name).or_default().push((at, bytes)));
    let starts: Vec<usize> = text.match_indices(".entry").map(|(at, word)| at + word.len()).collect();
    let describe = |(index, &start): (usize, &usize)| {
        let end = starts.get(index + 1).copied().unwrap_or(text.len());
        let body = &text[start..end];
        let words: std::collections::HashSet<&str> =
            body.split(|c: char| !c.is_alphanumeric() && !"_$%".contains(c)).collect();
        let used = || {
            let named = words.iter().filter_map(|&word| shared.get(word)).flatten();
            named.filter(|(at, _)| *at < end).map(|(_, bytes)| *bytes)
        };
        let sizes = size.captures(body.split('{').next()?).map(|found| {
            found[1].split(',').filter_map(|size| size.trim().parse().ok()).chain([1; 3]).take(3).collect()
        });
        Some(v1::Kernel {
            name: name.captures(body)?[1].into(),
            abi: "native".into(),
            workgroup_size: sizes.unwrap_or_default(),
            workgroup_memory: used().fold(0, u64::saturating_add),
            dynamic_workgroup_memory: used().any(|bytes| bytes == 0),
            ..Default::default()
        })
    };
    starts.iter().enumerate().filter_map(describe).collect()
}

/// Gives each `.file` a time and a size. Without them, or with zeros, ptxas would look the file up and
/// record the real ones, and no confinement hides those.
pub fn without_lookups(text: &str, is_input: bool) -> Result<String> {
    let directive = pattern(r#"^\.file\s*(\w+)\s*"([^"]*)"(?:\s*,\s*\w+){0,2}"#);
    let (text, mut kept, mut done) = (without_comments(text), String::new(), 0);
    for (at, word) in only_code(&text).match_indices(".file") {
        let is_longer_word =
            text[at + word.len()..].starts_with(|next: char| next.is_ascii_alphabetic() || next == '_');
        if at < done || is_longer_word {
            continue;
        }
        let found = directive
            .captures(&text[at..])
            .ok_or_else(|| place(&text, at, is_input).error("write this as `.file NUMBER \"NAME\"`"))?;
        let line_ends = "\n".repeat(found[0].matches('\n').count());
        kept += &format!(
            "{}.file {} \"{}\", 1, 1{line_ends}",
            &text[done..at],
            &found[1],
            found[2].replace('\\', "/").replace('\n', " ")
        );
        done = at + found[0].len();
    }
    Ok(kept + &text[done..])
}

pub fn assemble(text: &str, request: &Request, is_input: bool) -> Result<Vec<u8>> {
    let input = ("kernel.ptx", without_lookups(text, is_input)?.into_bytes());
    let (chip, level) = (
        format!("--gpu-name={}", request.target.arch()),
        format!("--opt-level={}", request.settings.opt_level),
    );
    let mut arguments = vec![&chip[..], &level, "kernel.ptx", "--output-file=kernel.cubin"];
    arguments.extend(request.settings.debug_info.then_some("--generate-line-info"));
    let (assembled, printed, cubin) =
        Tool::Ptxas.run_on(input, &arguments, "kernel.cubin", &request.scratch)?;
    if ["Unsupported .version", "is not defined for option 'gpu-name'", "Unsupported .target"]
        .iter()
        .any(|phrase| printed.contains(phrase))
    {
        return Err(Failure::toolchain(format!("the server's ptxas cannot do this: {}", printed.lines().next().unwrap_or_default()))
            .note("point KILN_PTXAS at a ptxas that knows this chip and PTX version, or choose an older version with +ptxNN"));
    }
    let message = pattern(r"^ptxas (?:kernel\.ptx, line (\d+); )?(error|fatal|warning) *: (.*)");
    for found in printed
        .lines()
        .filter_map(|line| message.captures(line))
        .filter(|found| !found[3].contains("aborted due to errors"))
    {
        let line = found.get(1).and_then(|line| line.as_str().parse().ok()).filter(|_| is_input);
        let severity = if &found[2] == "warning" { "warning" } else { "error" };
        report::emit(
            line.map_or(Place::Nowhere, Place::Anchor).message(severity, &format!("ptxas: {}", &found[3])),
        );
    }
    report::check()?;
    if !assembled {
        return Err(Failure::toolchain(format!(
            "ptxas failed without naming a fault in the input: {printed}"
        )));
    }
    Ok(cubin)
}
