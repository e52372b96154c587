//! Joining the notes in which units describe their kernels. A linker only puts them one after another, and not every
//! reader of a code object looks past the first.

use crate::link::{elf, plan::Parts};
use object::{
    LittleEndian, Object, ObjectSection,
    elf::{NoteHeader64, SHF_EXCLUDE, SectionHeader64},
    pod,
    read::elf::SectionHeader,
};
use rmpv::Value;

/// A note is its header, its owner's name padded to 4 bytes, and here a map in MessagePack.
const OWNER: &[u8] = b"AMDGPU\0\0";
const KERNELS: &str = "amdhsa.kernels";

/// The units without their notes, and one note with all kernels in the manifest's order.
pub fn objects(parts: &mut Parts) -> elf::Objects {
    let mut objects = Vec::from_iter(parts.pieces.drain(..).map(Vec::from));
    let mut notes = Vec::from_iter(objects.iter_mut().map(|object| take_note(object)));
    let mut kernels =
        Vec::from_iter(notes.iter_mut().flat_map(|(_, metadata)| std::mem::take(kernels_in(metadata))));
    let places: std::collections::HashMap<&str, usize> =
        parts.manifest.kernels.iter().map(|kernel| &kernel.name[..]).zip(0..).collect();
    kernels.sort_by_key(|kernel| kernel[".name"].as_str().and_then(|name| places.get(name).copied()));

    let (mut header, mut metadata) = notes.swap_remove(0);
    *kernels_in(&mut metadata) = kernels;
    let mut encoded = Vec::new();
    rmpv::encode::write_value(&mut encoded, &metadata).expect("memory takes any write");
    header.n_descsz.set(LittleEndian, encoded.len() as u32);
    encoded.resize(encoded.len().next_multiple_of(4), 0);
    elf::Objects {
        appendix: None,
        objects: objects.into_iter().map(Into::into).collect(),
        data: std::mem::take(&mut parts.data),
        note: Some([pod::bytes_of(&header), OWNER, &encoded].concat()),
    }
}

/// Reads an object's note, and marks its section for the linker to leave out.
pub fn take_note(object: &mut [u8]) -> (NoteHeader64<LittleEndian>, Value) {
    let file = elf::parse(object);
    let section = file.section_by_name(".note").expect("LLVM writes a note");
    let (header, rest) = pod::from_bytes(section.data().unwrap_or_default()).expect("a note has a header");
    let note = (*header, rmpv::decode::read_value(&mut &rest[OWNER.len()..]).expect("it holds MessagePack"));

    let mut excluded = *section.elf_section_header();
    excluded.sh_flags.set(LittleEndian, excluded.sh_flags(LittleEndian) | u64::from(SHF_EXCLUDE));
    let size = size_of::<SectionHeader64<LittleEndian>>();
    let start = file.elf_header().e_shoff.get(LittleEndian) as usize + section.index().0 * size;
    object[start..][..size].copy_from_slice(pod::bytes_of(&excluded));
    note
}

pub fn kernels_in(metadata: &mut Value) -> &mut Vec<Value> {
    let Value::Map(entries) = metadata else { panic!("AMD's metadata is a map") };
    match entries.iter_mut().find(|(key, _)| key.as_str() == Some(KERNELS)) {
        Some((_, Value::Array(kernels))) => kernels,
        _ => panic!("AMD's metadata lists kernels"),
    }
}
