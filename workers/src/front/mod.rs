//! The canonical form of an input: what is hashed into the artifact key, and what is lowered.
//!
//! It has no comments, layout, value names, file name or locations (the last two stay with `-g`), and
//! is the same for a module's text and its binary form. Messages about it name *anchors*, which a
//! [`SourceMap`] turns into places in each requester's own file.

mod iree_input;
pub mod lexer;
mod limits;
pub mod llvm_ir;
mod memory_space;
mod mlir_ir;
pub mod model;
mod outline;
pub mod ptx;
mod reductions;
mod respell;
mod sniff;

pub use outline::outline;

use crate::{
    ir::{llvm, mlir},
    job::Request,
    partition::Unit,
    report::{Failure, Place, Result},
};
use bytes::Bytes;
use kiln_proto::{Family, Kind, worker::SourceMap};
use lexer::Language;

/// How much of a module is searched for the cause of an error.
const SNIFFED_BYTES: usize = 64 << 10;

/// A canonical form, ready to be lowered.
pub enum Canonical {
    Mlir(mlir::Module),
    Llvm(llvm::Module),
    Ptx(String),
}

impl Canonical {
    /// Makes messages about its ops name their anchors. With `-g` alone they have their own locations.
    pub fn anchor(&self, request: &Request) {
        if let (Canonical::Mlir(module), false) =
            (self, request.settings.debug_info && !request.settings.checks)
        {
            mlir_ir::anchor(module, request.settings.checks);
        }
    }
}

pub enum Made {
    Form(Vec<u8>, SourceMap),
    /// What a [`model`] needs first: a unit to import, and its weights.
    Model(Unit, Vec<Bytes>),
}

pub fn make(mut input: Vec<u8>, request: &Request) -> Result<Made> {
    let language = sniff::language(&mut input)?;
    let (form, places) = match (language, request.target.family()) {
        (Language::Llvm | Language::Ptx, _) if request.settings.checks => {
            return Err(Failure::input(
                "--checks needs MLIR: LLVM IR and PTX do not say how large a buffer is",
            ));
        }
        (Language::Mlir, _)
            if request.settings.checks && request.kind == Kind::Program && model::is_model(&input) =>
        {
            return Err(Failure::input(
                "--checks does not take StableHLO, `torch` or ONNX, whose ops lose their lines on import",
            ));
        }
        (Language::Mlir, _) if request.kind == Kind::Program && model::is_model(&input) => {
            let (unit, weights) = model::split(input);
            return Ok(Made::Model(unit, weights));
        }
        (Language::Mlir, _) if request.kind == Kind::Program => {
            mlir_ir::make(iree_input::respell(input), request)?
        }
        (Language::Mlir, _) => {
            let is_model = model::is_model(&input[..input.len().min(SNIFFED_BYTES)]);
            mlir_ir::make(input, request)
                .map_err(|failure| if is_model { model::needs_a_program() } else { failure })?
        }
        _ if request.kind == Kind::Program => {
            return Err(Failure::input("a program is made from MLIR, and this is LLVM IR or PTX"));
        }
        (Language::Llvm, Family::Spirv) => {
            return Err(Failure::input("this is LLVM IR, and spirv takes only MLIR"));
        }
        (Language::Llvm, _) => llvm_ir::make(input, request)?,
        (Language::Ptx, Family::Nvvm) => ptx::make(&input, request.settings.debug_info)?,
        (Language::Ptx, family) => {
            return Err(Failure::input(format!("this is PTX, which nvvm takes and {family} does not")));
        }
    };
    Ok(Made::Form(form, source_map(places)))
}

pub fn join(imported: Vec<u8>, request: &Request) -> Result<Made> {
    let (form, places) = mlir_ir::from_module(mlir::Module::parse(imported, "input", false)?, request)?;
    Ok(Made::Form(form, source_map(places)))
}

pub fn open(form: Vec<u8>, request: &Request) -> Result<Canonical> {
    Ok(if mlir::Module::is_bytecode(&form) {
        Canonical::Mlir(mlir::Module::parse(form, &request.input_name, false)?)
    } else if llvm::Module::is_bitcode(&form) {
        Canonical::Llvm(llvm_ir::open(&form, request)?)
    } else {
        Canonical::Ptx(String::from_utf8_lossy(&form).into())
    })
}

fn source_map(places: Vec<Place>) -> SourceMap {
    let mut map = SourceMap::default();
    let mut numbers = std::collections::HashMap::from([(String::new(), 0)]);
    for place in places {
        let (file, line, column) = match place {
            Place::Text { file, line, column } => (file, line, column),
            Place::Nowhere | Place::Anchor(_) => Default::default(),
        };
        map.lines.push(line);
        map.columns.push(column);
        map.files.push(*numbers.entry(file).or_insert_with_key(|file| {
            map.file_names.push(file.clone());
            map.file_names.len() as u32
        }));
    }
    map
}
