//! A module's data, as an ELF object for the linker.

use super::{
    elf::{Header, Objects, parse},
    plan::Data,
};
use crate::report::Result;
use bytes::Bytes;
use object::{
    Architecture, BinaryFormat, Endianness, LittleEndian, Object, ObjectSection, ObjectSymbol, SectionFlags,
    SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf, pod, write,
};
use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::BufWriter,
    os::unix::fs::FileExt,
};

type SectionHeader = elf::SectionHeader64<LittleEndian>;

/// The linker keeps a feature such as branch protection only if every object claims it in this note.
const PROPERTIES: &str = ".note.gnu.property";

/// For each section, what goes at each offset in it.
pub type Places = BTreeMap<&'static str, BTreeMap<u64, Bytes>>;

/// The room that data has in its object.
#[derive(Clone, Copy)]
pub enum Room {
    Filled,
    /// For [`fill`], once the tools are done. They would copy all data four times.
    Empty,
}

/// No unit has a section of these names. A final link joins them to `.data` and `.rodata`.
fn section_of(data: &Data) -> (&'static str, u32) {
    if data.is_writable {
        (".data.kiln", elf::SHF_ALLOC | elf::SHF_WRITE)
    } else {
        (".rodata.kiln", elf::SHF_ALLOC)
    }
}

pub fn write(inputs: &Objects, room: Room, file: &File) -> Result<()> {
    // It has no relocations, so only its header depends on the machine.
    let mut object = write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let first = parse(&inputs.objects[0]);
    let properties = first.section_by_name(PROPERTIES).and_then(|section| section.data().ok());
    for (name, contents, alignment) in [(PROPERTIES, properties, 8), (".note", inputs.note.as_deref(), 4)] {
        let Some(contents) = contents else { continue };
        let section = add_section(&mut object, (name, elf::SHF_ALLOC), SectionKind::Note);
        object.set_section_data(section, contents, alignment);
    }
    let mut sections = HashMap::new();
    for (data, bytes) in &inputs.data {
        let section = *sections.entry(data.offset).or_insert_with(|| match room {
            Room::Filled => {
                let section = add_section(&mut object, section_of(data), SectionKind::Data);
                object.set_section_data(section, &bytes[..], data.alignment.into());
                section
            }
            Room::Empty => {
                let section = add_section(&mut object, section_of(data), SectionKind::UninitializedData);
                object.append_section_bss(section, data.size, data.alignment.into());
                section
            }
        });
        object.add_symbol(write::Symbol {
            name: data.symbol().into(),
            value: 0,
            size: data.size,
            kind: SymbolKind::Data,
            scope: if data.is_exported { SymbolScope::Dynamic } else { SymbolScope::Linkage },
            weak: false,
            section: write::SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }
    let mut writer = BufWriter::new(file);
    object.write_stream(&mut writer).map_err(|error| std::io::Error::other(error.to_string()))?;
    writer.into_inner().map_err(|error| error.into_error())?;
    let model = first.elf_header();
    let machine: [(usize, &[u8]); 3] = [
        (0, &pod::bytes_of(model)[..size_of::<elf::Ident>()]),
        (std::mem::offset_of!(Header, e_machine), pod::bytes_of(&model.e_machine)),
        (std::mem::offset_of!(Header, e_flags), pod::bytes_of(&model.e_flags)),
    ];
    Ok(machine.into_iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, offset as u64))?)
}

fn add_section(
    object: &mut write::Object,
    (name, flags): (&str, u32),
    kind: SectionKind,
) -> write::SectionId {
    let section = object.add_section(Vec::new(), name.into(), kind);
    object.section_mut(section).flags = SectionFlags::Elf { sh_flags: flags.into() };
    section
}

/// Where the linker has left room in a relocatable object.
pub fn find_places(object: &[u8], all: Vec<(Data, Bytes)>) -> Places {
    let (file, mut places) = (parse(object), Places::new());
    let shared = file.symbols().filter(|symbol| symbol.is_global());
    let offsets: HashMap<&[u8], u64> =
        shared.filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol.address()))).collect();
    for (data, bytes) in all {
        places.entry(section_of(&data).0).or_default().insert(offsets[data.symbol().as_bytes()], bytes);
    }
    places
}

/// Appends each section's contents to the object, and points the section's header at them.
pub fn fill(mut object: Vec<u8>, places: Places) -> Vec<u8> {
    for (name, contents) in places {
        let file = parse(&object);
        let section = file.section_by_name(name).expect("the tools keep every section");
        let (table, start) = (file.elf_header().e_shoff.get(LittleEndian), object.len() as u64);
        let start = start.next_multiple_of(section.align());
        let place = table as usize + section.index().0 * size_of::<SectionHeader>();
        let (end, mut header) = (start + section.size(), *section.elf_section_header());
        header.sh_type.set(LittleEndian, elf::SHT_PROGBITS);
        header.sh_offset.set(LittleEndian, start);
        object[place..][..size_of::<SectionHeader>()].copy_from_slice(pod::bytes_of(&header));
        object.reserve_exact(end as usize - object.len());
        for (offset, bytes) in contents {
            object.resize((start + offset) as usize, 0);
            object.extend_from_slice(&bytes);
        }
        assert_eq!(object.len() as u64, end, "only data lies in `{name}`");
    }
    object
}
