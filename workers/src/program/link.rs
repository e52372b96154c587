//! Joins a program's units, its constants and its description into one shared object.

use super::{
    constant::{Constant, Recipe},
    unit,
};
use crate::{
    backend,
    front::model::weights,
    job::Request,
    link::{
        data, elf,
        plan::{Contents, DATA_ALIGNMENT, Data, Parts},
    },
    report::{Failure, Result},
};
use bytes::Bytes;
use kiln_proto::{CONSTANTS_SECTION, Family, Kind, MANIFEST_FORMAT, v1};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};

/// The first units are the host's code and the glue. On a GPU each of the others is an image.
pub const HOST_UNITS: usize = 2;

pub fn function_symbol(nth: usize) -> String {
    format!("kiln_function_{nth}")
}

fn exported(name: String, bytes: &Bytes) -> Data {
    let (size, alignment) = (bytes.len() as u64, DATA_ALIGNMENT);
    Data { name, is_exported: true, is_writable: false, alignment, offset: 0, size }
}

/// Those that are known, and by their numbers those that the link makes.
pub fn constants(all: Vec<Constant>) -> (Vec<Contents>, BTreeMap<u64, Recipe>) {
    let (mut known, mut recipes) = (Vec::new(), BTreeMap::new());
    for (nth, constant) in all.into_iter().enumerate() {
        match constant {
            Constant::Known(bytes) => {
                known.push(Contents { data: exported(nth.to_string(), &bytes), bytes, may_share: false })
            }
            Constant::OfWeight(recipe) => _ = recipes.insert(nth as u64, recipe),
        }
    }
    (known, recipes)
}

/// The file is in pieces, so that no constant is copied.
pub fn link(mut parts: Parts, request: &Request) -> Result<(v1::Manifest, Vec<Bytes>)> {
    let mut program =
        parts.program.take().ok_or_else(|| Failure::input("this is not the plan of a program"))?;
    let is_cpu = request.target.family() == Family::Cpu;
    let images = if is_cpu { Vec::new() } else { parts.pieces.split_off(HOST_UNITS) };
    let defined: BTreeSet<String> =
        parts.pieces.iter().flat_map(|piece| elf::defined_symbols(piece)).collect();
    let needed: BTreeSet<String> =
        parts.pieces.iter().flat_map(|piece| elf::undefined_symbols(piece)).collect();
    let undefined_symbols = Vec::from_iter(needed.difference(&defined).cloned());
    let manifest = v1::Manifest {
        format: MANIFEST_FORMAT,
        target: request.target.to_string(),
        kind: Kind::Program.to_string(),
        options: Some(request.settings.to_options()),
        runtimes: kiln_proto::runtimes(&undefined_symbols),
        undefined_symbols,
        kernels: parts.manifest.kernels,
        driver: parts.manifest.driver,
        ..program.manifest.unwrap_or_default()
    };
    program.manifest = Some(manifest.clone());
    program.image_sizes = images.iter().map(|image| image.len() as u64).collect();
    let description = [&(program.encoded_len() as u64).to_le_bytes()[..], &program.encode_to_vec()].concat();
    let named = images.into_iter().enumerate().map(|(nth, image)| (format!("kiln_image_{nth}"), image));
    let (weights, known) = (weights::split(parts.weights), std::mem::take(&mut parts.data));
    for (name, bytes) in named.chain([("kiln_program".into(), description.into())]) {
        // Data that has the same offset is the same.
        let offset = parts.data.last().map_or(0, |(last, _)| last.offset + last.size);
        parts.data.push((Data { offset, ..exported(name, &bytes) }, bytes));
    }
    let objects = elf::Objects {
        objects: parts.pieces,
        data: parts.data,
        note: None,
        appendix: Some(CONSTANTS_SECTION),
    };
    let linked = backend::shared_object(objects, &manifest, &unit::for_host(request)?)?;
    let (mut known, mut pieces, mut size) = (known.into_iter().map(|(_, bytes)| bytes), Vec::new(), 0usize);
    for nth in 0..program.constant_sizes.len() as u64 {
        let made = parts.recipes.get(&nth).map(|recipe| recipe.follow(&weights)).transpose()?;
        let bytes = made.or_else(|| known.next()).expect("the cut has given each");
        let padding = size.next_multiple_of(DATA_ALIGNMENT as usize) - size;
        size += padding + bytes.len();
        pieces.extend([vec![0; padding].into(), bytes]);
    }
    pieces.insert(0, data::make_way(linked, CONSTANTS_SECTION, size as u64).into());
    Ok((manifest, pieces))
}
