//! Models: StableHLO, the `torch` dialect and imported ONNX, which only torch-mlir's tool can read.
//!
//! ```text
//! split       takes the weights out of the text. What is left is a unit, so other weights need no second import
//! import      that unit, through the tool, to text that MLIR 22 reads: `linalg`, or StableHLO in generic form
//! join        makes the canonical form of that. The weights stay with the daemon until the link
//! ```

mod shardy;
mod tool;
mod torch;
mod vhlo;
pub mod weights;

use super::lexer::{self, Kind, Language};
use crate::{
    ir::mlir::{Attr, Module, Op, Type},
    partition::{Header, Unit},
    program::{IMPORTED, SIGNATURE, unit::Role},
    report::{Failure, Result},
};
use bytes::Bytes;
use memchr::memmem;
use std::path::Path;

const DIALECTS: [&str; 5] = ["stablehlo", "chlo", "vhlo", "torch", "tm_tensor"];

/// Whether this MLIR is in one of those dialects.
pub fn is_model(input: &[u8]) -> bool {
    if Module::is_bytecode(input) {
        return DIALECTS.iter().any(|name| memmem::find(input, format!("\0{name}\0").as_bytes()).is_some());
    }
    let mut tokens = lexer::tokens(input, Language::Mlir).peekable();
    while let Some(token) = tokens.next() {
        let name = match token.kind {
            Kind::Word => token.text.strip_prefix(b"!").unwrap_or(token.text),
            Kind::String => &token.text[1..],
            _ => continue,
        };
        let dialect = memmem::find(&name[..name.len().min(16)], b".").map(|end| &name[..end]);
        // An attribute may have such a name too, and in generic form an op has operands.
        let is_op = tokens.peek().is_some_and(|next| match token.kind {
            Kind::String => next.is("("),
            _ => ["%", "<", "@", "\"", "(", "dense", "dim"].iter().any(|start| next.starts_with(start)),
        });
        if is_op && dialect.is_some_and(|dialect| DIALECTS.iter().any(|known| known.as_bytes() == dialect)) {
            return true;
        }
    }
    false
}

/// The unit to import, and the weights.
pub fn split(input: Vec<u8>) -> (Unit, Vec<Bytes>) {
    let (module, weights) =
        if Module::is_bytecode(&input) { (input, Vec::new()) } else { weights::take(input) };
    (
        Unit {
            header: Header { role: Role::Model.into(), ..Default::default() },
            module,
            places: Vec::new(),
        },
        weights,
    )
}

pub fn import(model: &[u8], scratch: &Path) -> Result<Vec<u8>> {
    let generic = vhlo::respell_text(tool::run("input", model.into(), "", scratch)?);
    let module = Module::parse(generic, "input", false)?;
    vhlo::make_functions(&module);
    let signatures =
        Vec::from_iter(functions(&module).map(|function| (function.symbol(), unsigned_values(function))));
    let module = match torch::pipeline(&module) {
        Some(pipeline) => {
            let text = module.to_text(true);
            drop(module);
            Module::parse(tool::run("torch", text, pipeline, scratch)?, "input", false)?
        }
        None => module,
    };
    for function in functions(&module) {
        let elements = signatures.iter().find(|(name, _)| *name == function.symbol());
        elements.inspect(|(_, elements)| keep_signs(function, elements));
    }
    module.op().set_attr(IMPORTED, Attr::unit());
    Ok(module.to_text(true))
}

pub fn needs_a_program() -> Failure {
    Failure::input(
        "this is a model in StableHLO, the `torch` dialect or ONNX, which compiles only to a program",
    )
    .note("use `--emit program`, or `kiln run`")
}

fn functions(module: &Module) -> impl Iterator<Item = Op<'_>> {
    module.op().find("func.func").into_iter().filter(|function| function.is_public())
}

/// For each argument and result, whether its integers are unsigned.
fn unsigned_values(function: Op) -> Vec<bool> {
    let (arguments, results) = function.signature();
    let is_unsigned = |ty: Type| ty.element().is_unsigned() || ty.to_string().contains("],ui");
    arguments.into_iter().chain(results).map(is_unsigned).collect()
}

/// To these front ends an integer without `u` is signed, and `linalg` has neither kind.
fn keep_signs(function: Op, unsigned: &[bool]) {
    let (arguments, results) = function.signature();
    let with_sign = |(&ty, &is_unsigned): (&Type, &bool)| match ty.element().bits(64) {
        Some(bits @ 2..)
            if ty.is_tensor() && ty.is_ranked() && ty.element().signless() == Type::int(bits) =>
        {
            Type::tensor(&ty.shape(), Type::parse(&format!("{}i{bits}", if is_unsigned { "u" } else { "s" })))
        }
        _ => ty,
    };
    let all = Vec::from_iter(arguments.iter().chain(&results).zip(unsigned).map(with_sign));
    if all.len() == arguments.len() + results.len() {
        function.set_attr(
            SIGNATURE,
            Attr::of_type(Type::function(&all[..arguments.len()], &all[arguments.len()..])),
        );
    }
}
