//! Linking units that are optimised LLVM IR.

use super::plan::{self, Parts};
use crate::{
    backend::Artifact,
    ir::llvm::{Linkage, Module},
    report::{Failure, Result},
};
use std::collections::{HashMap, HashSet};

/// `complete` may define some of the symbols that are still undefined.
pub fn link(parts: Parts, complete: impl FnOnce(&mut Module, &[String]) -> Result<()>) -> Result<Artifact> {
    let Parts { pieces, data, hidden, mut manifest, .. } = parts;
    let mut units = pieces
        .iter()
        .map(|piece| Module::parse(piece).map_err(Failure::input))
        .collect::<Result<Vec<_>>>()?;
    let mut module = units.remove(0);
    if !module.link_units(units) {
        return Err(Failure::reported("the module cannot be linked"));
    }
    complete(&mut module, &manifest.undefined_symbols)?;
    for (data, bytes) in data {
        module.define_bytes(&data.symbol(), &bytes, data.is_writable, data.alignment);
    }
    let defined = Vec::from_iter(module.globals().into_iter().filter(|global| !global.is_declaration()));
    let symbols: HashSet<String> = defined.iter().map(|global| global.name()).collect();
    manifest.undefined_symbols.retain(|symbol| !symbols.contains(symbol));
    let names: HashMap<String, &String> = hidden.iter().map(|name| (plan::symbol(name), name)).collect();
    for global in defined {
        if let Some(name) = names.get(&global.name()) {
            global.set_linkage(Linkage::Internal);
            global.set_name(name);
        }
    }
    Ok(Artifact { bytes: module.to_text().into_bytes(), manifest })
}
