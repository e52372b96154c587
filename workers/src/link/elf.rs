//! Linking ELF objects, with lld.

use super::{
    data::{self, Room},
    plan::{self, Data},
};
use crate::{
    ir::llvm,
    report::{Failure, Result},
    sandbox::broker,
};
use bytes::Bytes;
use object::{LittleEndian, Object, ObjectSymbol, elf, pod};
use std::{
    env,
    fs::{self, File},
    path::Path,
};

pub type Header = elf::FileHeader64<LittleEndian>;

/// What to link. There is at least one object.
#[derive(Default)]
pub struct Objects {
    pub objects: Vec<Bytes>,
    pub data: Vec<(Data, Bytes)>,
    /// The contents of one more `.note` section.
    pub note: Option<Vec<u8>>,
    /// The name of a section that is not loaded, for [`data::make_way`].
    pub appendix: Option<&'static str>,
}

impl From<Vec<u8>> for Objects {
    fn from(object: Vec<u8>) -> Objects {
        Objects { objects: vec![object.into()], ..Default::default() }
    }
}

pub fn parse(object: &[u8]) -> object::read::elf::ElfFile64<'_, LittleEndian> {
    object::read::elf::ElfFile64::parse(object).expect("LLVM writes valid ELF")
}

/// The symbols that an object needs from elsewhere, sorted.
pub fn undefined_symbols(object: &[u8]) -> Vec<String> {
    let file = parse(object);
    let names = file.symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
    let mut names: Vec<String> =
        names.filter(|name| !["", "_GLOBAL_OFFSET_TABLE_"].contains(name)).map(String::from).collect();
    names.sort();
    names
}

/// The symbols that an object offers to others.
pub fn defined_symbols(object: &[u8]) -> Vec<String> {
    let file = parse(object);
    let offered = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    offered.filter_map(|symbol| symbol.name().ok()).map(String::from).collect()
}

/// A shared object, with which the loader also loads the libraries called `needed`.
pub fn shared_object(
    inputs: Objects,
    needed: Vec<&'static str>,
    flags: &[&'static str],
    scratch: &Path,
) -> Result<Vec<u8>> {
    link(inputs, None, needed, [&["-shared"], flags].concat(), scratch)
}

/// One object, in which what units have shared as `hidden` is local again.
pub fn one_object(inputs: Objects, hidden: &[String], scratch: &Path) -> Result<Vec<u8>> {
    let (data, room) = (inputs.data.clone(), Room::beside(&inputs.objects));
    let object = link(inputs, Some(room.clone()), Vec::new(), vec!["--relocatable"], scratch)?;
    let places = data::find_places(&object, data);
    let renames = Vec::from_iter(hidden.iter().map(|name| (plan::symbol(name), name.clone())));
    Ok(room.fill(rename(object, &renames, true)?, places))
}

/// Gives each symbol of `renames` the name beside it, and if so asked makes it local.
pub fn rename(object: Vec<u8>, renames: &[(String, String)], localize: bool) -> Result<Vec<u8>> {
    if renames.is_empty() {
        return Ok(object);
    }
    llvm::tools::objcopy(&object, renames, localize)
        .map_err(|why| Failure::input(format!("the module cannot be linked: {why}")))
}

fn link(
    inputs: Objects,
    room: Option<Room>,
    needed: Vec<&'static str>,
    flags: Vec<&'static str>,
    scratch: &Path,
) -> Result<Vec<u8>> {
    let scratch = scratch.to_owned();
    let link = move || {
        env::set_current_dir(scratch)?;
        needed.iter().try_for_each(|name| fs::write(name, empty_library(&inputs.objects[0])))?;
        let files = inputs.write(room.as_ref())?;
        // Without the second flag, the input could name a file of the toolchain to be linked in.
        let always = ["--threads=1", "--no-dependent-libraries", "-o", "linked.out"];
        let files = Vec::from_iter(files.iter().map(String::as_str));
        llvm::tools::lld(&[&always, &flags[..], &files, &needed].concat()).map_err(|printed| {
            let why = format!("the module cannot be linked: {}", printed.replace("ld.lld: error: ", ""));
            if printed.contains("linked.out") { Failure::toolchain(why) } else { Failure::input(why) }
        })?;
        Ok(fs::read("linked.out")?)
    };
    crate::inspect::phase("lld", || broker::call(link))
}

impl Objects {
    /// Gives the files' names, and frees the memory before lld needs as much.
    fn write(self, room: Option<&Room>) -> Result<Vec<String>> {
        let mut names = Vec::from_iter((0..self.objects.len()).map(|index| format!("unit{index}.o")));
        names.iter().zip(&self.objects).try_for_each(|(name, object)| fs::write(name, object))?;
        if !self.data.is_empty() || self.note.is_some() {
            names.push("data.o".into());
            data::write(&self, room, &File::create("data.o")?)?;
        }
        Ok(names)
    }
}

/// A shared library with nothing in it, for the machine of `object`. Linking against it records its
/// name, so the server needs no C library for the target, and its own cannot change the result.
fn empty_library(object: &[u8]) -> Vec<u8> {
    let mut header: Header = *parse(object).elf_header();
    header.e_type.set(LittleEndian, elf::ET_DYN);
    header.e_shoff.set(LittleEndian, 0);
    header.e_shnum.set(LittleEndian, 0);
    header.e_shstrndx.set(LittleEndian, 0);
    pod::bytes_of(&header).into()
}
