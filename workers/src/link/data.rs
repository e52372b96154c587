//! How a module's data gets into ELF: as one more object for the linker, or afterwards, into room that it has left.

use super::{
    elf::{Header, Objects, parse},
    plan::{DATA_ALIGNMENT, Data},
};
use crate::report::Result;
use bytes::Bytes;
use kiln_proto::Hasher;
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

fn section_of(data: &Data) -> (&'static str, u32) {
    if data.is_writable { (".data", elf::SHF_ALLOC | elf::SHF_WRITE) } else { (".rodata", elf::SHF_ALLOC) }
}

/// With `room`, the object has only that, and none of the data's bytes.
pub fn write(inputs: &Objects, room: Option<&Room>, file: &File) -> Result<()> {
    // It has no relocations, so only its header depends on the machine.
    let mut object = write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let first = parse(&inputs.objects[0]);
    let properties = first.section_by_name(PROPERTIES).and_then(|section| section.data().ok());
    for (name, contents, alignment) in [(PROPERTIES, properties, 8), (".note", inputs.note.as_deref(), 4)] {
        let Some(contents) = contents else { continue };
        let section = add_section(&mut object, (name, elf::SHF_ALLOC), SectionKind::Note);
        object.set_section_data(section, contents, alignment);
    }
    if let Some(name) = inputs.appendix {
        let section = add_section(&mut object, (name, 0), SectionKind::Other);
        object.set_section_data(section, &[0][..], DATA_ALIGNMENT.into());
    }
    let mut sections = HashMap::new();
    for (data, bytes) in &inputs.data {
        let section = *sections.entry(data.offset).or_insert_with(|| match room {
            None => {
                let section = add_section(&mut object, section_of(data), SectionKind::Data);
                object.set_section_data(section, &bytes[..], data.alignment.into());
                section
            }
            Some(room) => {
                let (name, flags) = section_of(data);
                let section =
                    add_section(&mut object, (&room.name_of(name), flags), SectionKind::UninitializedData);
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

/// Makes a section of so many bytes that will follow the file, which the linker has then never had to copy.
pub fn make_way(mut object: Vec<u8>, name: &str, size: u64) -> Vec<u8> {
    let (place, mut header) = header_of(&object, name);
    object.resize(object.len().next_multiple_of(DATA_ALIGNMENT as usize), 0);
    header.sh_offset.set(LittleEndian, object.len() as u64);
    header.sh_size.set(LittleEndian, size);
    object[place..][..size_of::<SectionHeader>()].copy_from_slice(pod::bytes_of(&header));
    object
}

/// Also says where it is.
fn header_of(object: &[u8], name: &str) -> (usize, SectionHeader) {
    let file = parse(object);
    let section = file.section_by_name(name).expect("the tools keep every section");
    let table = file.elf_header().e_shoff.get(LittleEndian) as usize;
    (table + section.index().0 * size_of::<SectionHeader>(), *section.elf_section_header())
}

/// Empty sections that stand for data while lld and objcopy work, which would copy it four times.
#[derive(Clone)]
pub struct Room {
    /// It opens their names. No unit has such a name, since it is a hash of them all.
    prefix: String,
}

/// For each section, what goes at each offset in it.
pub type Places = BTreeMap<&'static str, BTreeMap<u64, Bytes>>;

/// Where the linker has put each datum of a relocatable object.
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

impl Room {
    pub fn beside(units: &[Bytes]) -> Room {
        let mut hasher = Hasher::default();
        units.iter().for_each(|unit| hasher.update(unit));
        Room { prefix: hasher.digest().to_string() }
    }

    fn name_of(&self, section: &str) -> String {
        format!("{}{section}", self.prefix)
    }

    /// Appends each section's contents to the object, and gives the section those and its plain name.
    pub fn fill(&self, mut object: Vec<u8>, places: Places) -> Vec<u8> {
        for (name, contents) in places {
            let (place, mut header) = header_of(&object, &self.name_of(name));
            let start = (object.len() as u64).next_multiple_of(header.sh_addralign.get(LittleEndian));
            let end = start + header.sh_size.get(LittleEndian);
            header.sh_name.set(LittleEndian, header.sh_name.get(LittleEndian) + self.prefix.len() as u32);
            header.sh_type.set(LittleEndian, elf::SHT_PROGBITS);
            header.sh_offset.set(LittleEndian, start);
            object[place..][..size_of::<SectionHeader>()].copy_from_slice(pod::bytes_of(&header));
            object.reserve_exact(end as usize - object.len());
            for (offset, bytes) in contents {
                object.resize((start + offset) as usize, 0);
                object.extend_from_slice(&bytes);
            }
            assert_eq!(object.len() as u64, end, "the last datum ends `{name}`");
        }
        object
    }
}
