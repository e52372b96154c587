//! What `iree-compile --compile-to=input` writes is upstream's dialects in IREE's functions, perhaps behind the ABI of its
//! runtime. This makes plain functions of those. IREE prints one op to a line, and each line stays where it is.
//!
//! ```mlir
//! util.func public @main$async(%x: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
//!   %0 = hal.tensor.import wait(%wait) => %x : !hal.buffer_view -> tensor<4xf32>
//!
//! func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>) {
//!   %0 = tensor.cast %x : tensor<4xf32> to tensor<4xf32>
//! ```

use regex_lite::Regex;
use std::{borrow::Cow, collections::HashMap};

const VIEW: &str = "!hal.buffer_view";

struct Patterns {
    header: Regex,
    /// An import or an export: its result, its operand, and the tensor's type.
    crossing: Regex,
    size: Regex,
    barrier: Regex,
    renamed: Regex,
}

pub fn respell(input: Vec<u8>) -> Vec<u8> {
    let has_functions = memchr::memmem::find(&input, b"util.func ").is_some();
    let Some(text) = has_functions.then(|| str::from_utf8(&input).ok()).flatten() else { return input };
    let pattern = |text: &str| Regex::new(&format!(r"^\s*{text}")).expect("a valid pattern");
    let patterns = Patterns {
        header: pattern(r"util\.func (?:\w+ )?@([\w.$]+)\(([^()]*)\)"),
        crossing: pattern(
            r"(%\S+) = hal\.tensor\.(?:import|export) (?:wait\(\S+\) => )?(%\S+) .*(tensor<\S+>)",
        ),
        size: pattern(r"%(\S+) = hal\.buffer_view\.dim<(%\S+) : \S+>\[(\d+)\]"),
        barrier: pattern(r"(%\S+) = hal\.tensor\.barrier join\((.*) : (.*)\) =>"),
        renamed: pattern(r"((?:%[^=]+= )?)util\.(func|call|return)\b"),
    };
    let mut lines = Vec::from_iter(text.split('\n').map(Cow::from));
    let starts =
        Vec::from_iter((0..lines.len()).filter(|&at| lines[at].trim_start().starts_with("util.func ")));
    for start in starts {
        let indent = lines[start].len() - lines[start].trim_start().len();
        let is_end = |line: &Cow<str>| {
            line.get(indent..).is_some_and(|rest| rest.starts_with('}') || rest.starts_with("util.func "))
        };
        let length = lines[start + 1..].iter().position(is_end).unwrap_or(0);
        respell_function(&mut lines[start..][..length + 1], &patterns);
    }
    for line in lines.iter_mut().filter(|line| line.contains("util.")) {
        *line = patterns.renamed.replace(line, "${1}func.$2").into_owned().into();
    }
    lines.join("\n").into()
}

/// `lines` are its header and its body, without the brace that closes that.
fn respell_function(lines: &mut [Cow<str>], patterns: &Patterns) {
    // This one only calls its twin, and waits for it.
    if lines.iter().any(|line| line.contains("util.call @") && line.contains("$async(")) {
        let name =
            patterns.header.captures(&lines[0]).map(|header| header[1].to_string()).unwrap_or_default();
        lines.fill("".into());
        lines[0] = format!("func.func private @{name}$stub() {{ func.return").into();
        return;
    }
    let is_ours = |line: &str| line.split_whitespace().take(3).any(|word| word.starts_with("hal."));
    // The tensor's type, for each value that is a view.
    let mut types = HashMap::new();
    for line in lines.iter_mut().filter(|line| is_ours(line)) {
        if let Some([result, operand, ty]) = parts(&patterns.crossing, line) {
            *line = format!("{result} = tensor.cast {operand} : {ty} to {ty}").into();
            types.extend([(result, ty.clone()), (operand, ty)]);
        }
    }
    for line in lines.iter_mut().filter(|line| is_ours(line)) {
        if let Some([results, values, types]) = parts(&patterns.barrier, line) {
            *line = format!("{results} = scf.execute_region -> ({types}) {{ scf.yield {values} : {types} }}")
                .into();
        } else if let Some([name, view, axis]) = parts(&patterns.size, line)
            && let Some(ty) = types.get(&view)
        {
            let number = format!("%axis.{name}");
            *line = format!(
                "{number} = arith.constant {axis} : index %{name} = tensor.dim {view}, {number} : {ty}"
            )
            .into();
        }
    }
    if lines[0].contains(VIEW) {
        respell_signature(lines, &types, &patterns.header);
    }
}

/// `None` leaves what it does not know to the parser.
fn respell_signature(lines: &mut [Cow<str>], types: &HashMap<String, String>, header: &Regex) -> Option<()> {
    let [first, .., last] = lines else { return None };
    let typed =
        |(value, ty): (&str, &str)| Some(if ty == VIEW { types.get(value)?.clone() } else { ty.into() });
    let (values, named) = last.trim().strip_prefix("util.return ")?.split_once(" : ")?;
    let results =
        values.split(", ").zip(named.split(", ")).map(typed).collect::<Option<Vec<_>>>()?.join(", ");
    let header = header.captures(first)?;
    let arguments = header[2].split(", ").filter_map(|argument| argument.split_once(": "));
    let arguments = arguments
        .filter(|(_, ty)| *ty != "!hal.fence")
        .map(|pair| Some(format!("{}: {}", pair.0, typed(pair)?)));
    let arguments = arguments.collect::<Option<Vec<_>>>()?.join(", ");
    let name = header[1].trim_end_matches("$async");
    *first = format!("func.func @{name}({arguments}) -> ({results}) {{").into();
    *last = format!("func.return {values} : {results}").into();
    Some(())
}

fn parts(pattern: &Regex, line: &str) -> Option<[String; 3]> {
    Some(pattern.captures(line)?.extract().1.map(String::from))
}
