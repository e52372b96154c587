//! StableHLO's portable bytecode holds VHLO: the same ops, with a version on each name, type and attribute. The tool reads
//! that, and has no pass to undo it.
//!
//! ```mlir
//! "vhlo.iota_v1"() <{iota_dimension = #vhlo.integer_v1<1 : i64>}> : () -> !vhlo.tensor_v1<3x!vhlo.f32_v1>
//! "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<3xf32>
//! ```

use crate::{
    front::lexer::{self, Kind, Language},
    ir::mlir::{Attr, Builder, Module, Type, Value},
};

/// Each holds a plain attribute.
const WRAPPERS: [&str; 8] = ["array", "bool", "dict", "float", "integer", "string", "tensor", "type"];

/// `name` of `PREFIX.name_v1`.
fn unversioned<'t>(token: &'t [u8], prefix: &str) -> Option<&'t str> {
    Some(str::from_utf8(token.strip_prefix(prefix.as_bytes())?).ok()?.rsplit_once("_v")?.0)
}

pub fn respell_text(text: Vec<u8>) -> Vec<u8> {
    if memchr::memmem::find(&text, b"\"vhlo.").is_none() {
        return text;
    }
    // For each open `<`, whether it is a wrapper's.
    let (mut respelt, mut copied, mut open) = (Vec::with_capacity(text.len()), 0, Vec::new());
    let mut tokens = lexer::tokens(&text, Language::Mlir).peekable();
    while let Some(token) = tokens.next() {
        let (mut range, is_op) =
            (token.range(), token.kind == Kind::String && tokens.peek().is_some_and(|next| next.is("(")));
        let new = if let Some(name) = unversioned(token.text, "\"vhlo.").filter(|_| is_op) {
            format!("\"stablehlo.{name}\"")
        } else if unversioned(token.text, "#vhlo.").is_some_and(|name| WRAPPERS.contains(&name)) {
            range.end = tokens.next().map_or(range.end, |bracket| bracket.range().end);
            open.push(true);
            String::new()
        } else if let Some(name) = unversioned(token.text, "!vhlo.") {
            let is_builtin = ["tensor", "complex", "none", "index", "bf16", "tf32"].contains(&name)
                || name
                    .trim_start_matches(['u', 'i', 'f'])
                    .starts_with(|letter: char| letter.is_ascii_digit());
            if name == "bool" {
                "i1".into()
            } else if is_builtin {
                name.into()
            } else {
                continue;
            }
        } else {
            open.extend(token.is("<").then_some(false));
            if !token.is(">") || open.pop() != Some(true) {
                continue;
            }
            String::new()
        };
        respelt.extend([&text[copied..range.start], new.as_bytes()].concat());
        copied = range.end;
    }
    [&respelt[..], &text[copied..]].concat()
}

pub fn make_functions(module: &Module) {
    for old in module.op().find("stablehlo.func") {
        let types = |values: Vec<Value>| Vec::from_iter(values.into_iter().map(Value::ty));
        let Some((body, end)) = old.body().and_then(|body| Some((body, body.last()?))) else { continue };
        let ty = Type::function(&types(body.arguments()), &types(end.operands()));
        let function = Builder::before(old).function(old.symbol().unwrap_or_default(), ty);
        function.regions()[0].take_blocks(old.regions()[0]);
        Builder::before(end).op("func.return", &end.operands(), &[], &[]);
        end.erase();
        if old.attr("sym_visibility").and_then(Attr::as_str) == Some("private") {
            function.make_private();
        }
        old.erase();
    }
}
