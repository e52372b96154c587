//! What a stage works on, as text.

use super::loops;
use crate::{
    front::{self, Canonical},
    ir::{
        llvm,
        mlir::{self, Op},
    },
    link::plan,
    lower::Input,
    report::Place,
};

pub trait Ir {
    /// With its language, which is the extension of its file.
    fn print(&self, locations: bool) -> Option<(&'static str, Vec<u8>)>;

    /// What was printed, as stock tools can read it. This may be slow, so it is only for a text that is shown.
    fn readable(&self, printed: Vec<u8>) -> Vec<u8> {
        printed
    }
}

/// A language, and what makes a text in it.
pub struct Text<F: Fn() -> Option<Vec<u8>>>(pub &'static str, pub F);

impl<F: Fn() -> Option<Vec<u8>>> Ir for Text<F> {
    fn print(&self, _: bool) -> Option<(&'static str, Vec<u8>)> {
        Some((self.0, self.1()?))
    }
}

impl Ir for () {
    fn print(&self, _: bool) -> Option<(&'static str, Vec<u8>)> {
        None
    }
}

impl Ir for mlir::Module {
    fn print(&self, locations: bool) -> Option<(&'static str, Vec<u8>)> {
        Some(("mlir", self.to_text(locations)))
    }

    fn readable(&self, printed: Vec<u8>) -> Vec<u8> {
        let text = String::from_utf8_lossy(&printed);
        // As upstream prints it, this op would be read with the next op's result for its operand.
        let text = text.replace(" vector.print\n", " vector.print punctuation <newline>\n").into_bytes();
        // Others cannot be read at all, such as a `cf.switch` with a negative case.
        if mlir::Module::can_parse(&text) { text } else { self.to_generic_text() }
    }
}

impl Ir for llvm::Module {
    fn print(&self, _: bool) -> Option<(&'static str, Vec<u8>)> {
        Some(("ll", loops::without_anchors(self).as_ref().unwrap_or(self).to_text().into_bytes()))
    }
}

pub enum Module<'a> {
    Mlir(&'a mlir::Module),
    Llvm(&'a llvm::Module),
    Ptx(&'a str),
}

/// What a job lowers: a module in any of the languages that kiln takes.
pub trait Code {
    fn module(&self) -> Module<'_>;

    /// The names of those that it defines.
    fn functions(&self) -> Vec<String> {
        match self.module() {
            Module::Mlir(module) => functions_in(module.op()).into_iter().map(|(name, _)| name).collect(),
            Module::Llvm(module) => {
                module.functions().into_iter().filter(|it| !it.is_declaration()).map(|it| it.name()).collect()
            }
            Module::Ptx(text) => text.lines().filter_map(entry_in).collect(),
        }
    }

    /// Where each is in the input.
    fn places(&self) -> Vec<(String, Place)> {
        let places: Vec<_> = match self.module() {
            Module::Mlir(module) => {
                functions_in(module.op()).into_iter().map(|(name, op)| (name, op.place())).collect()
            }
            Module::Llvm(module) => front::llvm_ir::anchors(module).into_iter().collect(),
            Module::Ptx(text) => text
                .lines()
                .zip(1..)
                .filter_map(|(line, nth)| Some((entry_in(line)?, Place::Anchor(nth))))
                .collect(),
        };
        // A unit renames what it shares with others.
        places
            .into_iter()
            .flat_map(|(name, place)| [(plan::symbol(&name), place.clone()), (name, place)])
            .collect()
    }
}

impl Code for Canonical {
    fn module(&self) -> Module<'_> {
        match self {
            Canonical::Mlir(module) => Module::Mlir(module),
            Canonical::Llvm(module) => Module::Llvm(module),
            Canonical::Ptx(text) => Module::Ptx(text),
        }
    }
}

impl Code for Input {
    fn module(&self) -> Module<'_> {
        match self {
            Input::Mlir(module, _) => Module::Mlir(module),
            Input::Llvm(module) => Module::Llvm(module),
            Input::Ptx(text) => Module::Ptx(text),
        }
    }
}

impl<T: Code> Ir for T {
    fn print(&self, locations: bool) -> Option<(&'static str, Vec<u8>)> {
        match self.module() {
            Module::Mlir(module) => module.print(locations),
            Module::Llvm(module) => module.print(locations),
            Module::Ptx(text) => Some(("ptx", text.into())),
        }
    }

    fn readable(&self, printed: Vec<u8>) -> Vec<u8> {
        match self.module() {
            Module::Mlir(module) => module.readable(printed),
            Module::Llvm(_) | Module::Ptx(_) => printed,
        }
    }
}

fn functions_in(module: Op) -> Vec<(String, Op)> {
    let each = |op| match Op::symbol(op) {
        _ if op.name().ends_with(".module") => functions_in(op),
        Some(name) if op.name().ends_with(".func") && !op.blocks().is_empty() => vec![(name.into(), op)],
        _ => Vec::new(),
    };
    module.body().into_iter().flat_map(|body| body.ops()).flat_map(each).collect()
}

/// The kernel that a line of PTX begins.
fn entry_in(line: &str) -> Option<String> {
    line.split_once(".entry ")?.1.split(['(', ' ', '{']).next().map(String::from)
}
