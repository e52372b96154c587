//! Running `torch-mlir-opt`. Its MLIR is newer than kiln's, so the two exchange text in generic form.

use crate::{
    report::{self, Failure, Place, Result},
    toolchain::Tool,
};
use regex_lite::Regex;
use std::path::Path;

/// The tool calls the module `name`, and locations call the user's own `input`.
pub fn run(name: &'static str, module: Vec<u8>, pipeline: &str, scratch: &Path) -> Result<Vec<u8>> {
    let arguments = [
        name,
        "-o=output",
        &format!("--pass-pipeline=builtin.module({pipeline})"),
        "--mlir-disable-threading",
        // JAX leaves attributes of Shardy's on some ops.
        "--allow-unregistered-dialect",
        "--mlir-print-op-generic",
        "--mlir-print-debuginfo",
        "--mlir-print-op-on-diagnostic=false",
    ];
    match Tool::TorchMlirOpt.run_on((name, module), &arguments, "output", scratch) {
        Ok((true, _, output)) => Ok(output),
        Ok((false, printed, _)) => Err(refusal(&printed)
            .unwrap_or_else(|| Failure::input(format!("torch-mlir-opt refuses the model: {printed}")))),
        // It often goes on after an error, and then crashes.
        Err(crash) => Err(crash
            .messages
            .last()
            .and_then(|note| refusal(&note.diagnostic.as_ref()?.message))
            .unwrap_or(crash)),
    }
}

fn refusal(printed: &str) -> Option<Failure> {
    let pattern = Regex::new(r"(?m)^(.*?)(?::(\d+):(\d+))?: error: (.*)").expect("a valid pattern");
    let found = pattern.captures(printed)?;
    let number = |group| found.get(group).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
    let place = match &found[1] {
        _ if number(2) == 0 => Place::Nowhere,
        "input" => Place::in_input(number(2), number(3)),
        "torch" => Place::Nowhere,
        file => Place::Text { file: file.into(), line: number(2), column: number(3) },
    };
    report::take();
    // An op of ONNX's is a `torch.operator`, with its own name in an attribute.
    let operator = Regex::new(r#"operation 'torch\.operator'.*? name = "([^"]*)"|\{name = "([^"]*)""#)
        .expect("a valid pattern");
    let name = operator.captures(&found[4]).and_then(|names| names.get(1).or(names.get(2)));
    Some(match name {
        Some(name) => place.error(format!(
            "`{}` cannot be lowered: torch-mlir does not have it, or not in this form",
            name.as_str()
        )),
        None if found[4].contains("sdy") => place
            .error(&found[4])
            .note("kiln reads Shardy's meshes and constraints only in text, which `mlir_module()` gives"),
        None => place.error(&found[4]).note("torch-mlir-opt said so"),
    })
}
