//! Telling inputs apart by their content, and refusing what no parser should see.

use super::{lexer::Language, limits};
use crate::{
    ir::{llvm, mlir},
    report::{Failure, Result},
};

/// Also removes a byte-order mark.
pub fn language(input: &mut Vec<u8>) -> Result<Language> {
    if mlir::Module::is_bytecode(input) {
        return Ok(Language::Mlir);
    }
    if llvm::Module::is_bitcode(input) {
        return Ok(Language::Llvm);
    }
    if input.starts_with(b"\xef\xbb\xbf") {
        input.drain(..3);
    }
    refuse_binary(input)?;
    let language = of_text(input)?;
    limits::check(input, language)?;
    Ok(language)
}

fn refuse_binary(input: &[u8]) -> Result<()> {
    let what = match input {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            return Err(Failure::input("the input is UTF-16 or UTF-32 text; save it as UTF-8"));
        }
        [0x7f, b'E', b'L', b'F', ..] => "an object file that is already compiled",
        [0x03, 0x02, 0x23, 0x07, ..] => "a SPIR-V binary that is already compiled",
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..] => "compressed",
        // The first field of a model is its `ir_version`, and a later one follows.
        [0x08, 1..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => {
            return Err(Failure::input("the input is an ONNX model, which must be imported first").note(
                "run `torch-mlir-import-onnx model.onnx -o model.mlir`, of the Python package torch-mlir, and give kiln \
                 that; in Python, `kiln.load` takes the model itself",
            ));
        }
        _ if input.iter().take(256).any(|&byte| byte == 0) => "binary data of an unknown kind",
        _ => return Ok(()),
    };
    Err(Failure::input(format!("the input is {what}; kiln takes MLIR, LLVM IR and PTX")))
}

/// Decides by the first thing that is not a comment.
fn of_text(input: &[u8]) -> Result<Language> {
    let mut rest = input.trim_ascii_start();
    while rest.starts_with(b"//") || rest.starts_with(b"/*") {
        let end: &[u8] = if rest[1] == b'*' { b"*/" } else { b"\n" };
        rest = &rest[2..];
        let length =
            rest.windows(end.len()).position(|window| window == end || (end == b"\n" && window == b"\r"));
        rest = rest[length.map_or(rest.len(), |at| at + end.len())..].trim_ascii_start();
    }
    let head = String::from_utf8_lossy(&rest[..rest.len().min(512)]);
    let words: Vec<&str> = head
        .split(|c: char| c.is_whitespace() || c == '=' || c == '/')
        .filter(|word| !word.is_empty())
        .take(2)
        .collect();
    Ok(match words[..] {
        [] => return Err(Failure::input("the input is empty")),
        [".version" | ".target" | ".address_size" | ".visible" | ".entry", ..] => Language::Ptx,
        ["define" | "declare" | "target" | "source_filename" | "attributes", ..] | ["module", "asm"] => {
            Language::Llvm
        }
        [first, ..] if first.starts_with([';', '@', '$']) => Language::Llvm,
        [first, "type"] if first.starts_with('%') => Language::Llvm,
        [first, second] if first.starts_with('!') && (second.starts_with("!{") || second == "distinct") => {
            Language::Llvm
        }
        _ => Language::Mlir,
    })
}
