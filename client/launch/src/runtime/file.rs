//! A program's file, once it is loaded. `docs/program-abi.md` lists its symbols.
//!
//! The user asked to run this code, so what it says of itself is believed.
#![allow(unsafe_code)]

use super::{
    Options,
    table::{Entry, Table},
};
use crate::{
    Error, Result,
    cpu::{Loaded, in_memory},
    device::Kernels,
    program::damaged,
};
use kiln_proto::{CONSTANTS_SECTION, PROGRAM_FORMAT, v1};
use memmap2::{Mmap, MmapOptions};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use prost::Message;
use std::{ffi::c_void, io::Read, slice};

type Enter = unsafe extern "C" fn(*const Entry, *mut c_void, usize, usize, usize, usize, usize, usize) -> i64;

pub struct File {
    pub description: v1::Program,
    /// The address of each.
    pub functions: Vec<usize>,
    enter: Enter,
    constants: Mmap,
    loaded: Loaded,
}

impl File {
    pub fn load(source: impl Read, options: &Options) -> Result<File> {
        let file = in_memory(source)?;
        // The system's loader crashes on a file that is cut short. The table of sections is the last that it needs.
        let cache = ReadCache::new(&file);
        let not_one = |why: &str| {
            Error::usage(format!("this is not a program, which `kiln compile --emit program` makes: {why}"))
        };
        let parsed =
            object::File::parse(&cache).map_err(|_| not_one("it is no shared object, or is cut short"))?;
        if !parsed.dynamic_symbols().any(|symbol| symbol.name() == Ok("kiln_program")) {
            return Err(not_one("it has no `kiln_program`"));
        }
        let undefined = parsed
            .dynamic_symbols()
            .filter(ObjectSymbol::is_undefined)
            .filter_map(|symbol| symbol.name().ok());
        let undefined = Vec::from_iter(undefined.filter(|name| !name.is_empty()).map(String::from));
        let range = parsed.section_by_name(CONSTANTS_SECTION).and_then(|section| section.file_range());
        let size = file.metadata().map_or(0, |it| it.len());
        let (start, length) = range
            .filter(|(start, length)| start.saturating_add(*length) <= size)
            .ok_or_else(|| not_one("it is cut short"))?;
        // SAFETY: the file is in memory, and nothing else has it.
        let constants = unsafe { MmapOptions::new().offset(start).len(length as usize).map(&file) };
        let constants =
            constants.map_err(|error| Error::machine(format!("cannot map the constants: {error}")))?;
        let loaded = Loaded::of_program(file, &undefined, options)?;
        let start: *const u8 = loaded.symbol("kiln_program")?;
        // SAFETY: that is a length, and as many bytes.
        let bytes = unsafe { slice::from_raw_parts(start.add(8), start.cast::<u64>().read() as usize) };
        let description = v1::Program::decode(bytes).map_err(|error| damaged(&error.to_string()))?;
        let (Some(manifest), PROGRAM_FORMAT) = (&description.manifest, description.format) else {
            let format = description.format;
            return Err(Error::usage(format!(
                "the program's format is {format}, and this kiln reads {PROGRAM_FORMAT}"
            )));
        };
        let functions = (0..manifest.functions.len())
            .map(|nth| loaded.symbol(&format!("kiln_function_{nth}")))
            .collect::<Result<_>>()?;
        Ok(File { functions, enter: loaded.symbol("kiln_enter")?, description, constants, loaded })
    }

    pub fn manifest(&self) -> &v1::Manifest {
        self.description.manifest.as_ref().expect("`load` has seen it")
    }

    pub fn address(&self, name: &str) -> Result<usize> {
        self.loaded.symbol(name)
    }

    pub fn constants(&self) -> Result<Vec<&[u8]>> {
        let mut end = 0usize;
        let next = |&size: &u64| {
            let start = end.next_multiple_of(64);
            end = start + size as usize;
            self.constants.get(start..end).ok_or_else(|| damaged("a constant is missing"))
        };
        self.description.constant_sizes.iter().map(next).collect()
    }

    pub fn kernels(&self) -> Result<Kernels> {
        let image = |(nth, &size): (usize, &u64)| {
            let start = self.loaded.symbol(&format!("kiln_image_{nth}"))?;
            // SAFETY: the description gives its size.
            Ok(unsafe { slice::from_raw_parts(start, size as usize) }.to_vec())
        };
        let images = self.description.image_sizes.iter().enumerate().map(image).collect::<Result<_>>()?;
        let image_of = self.description.images.iter().map(|&image| image as usize).collect();
        Ok(Kernels { manifest: self.manifest().clone(), images, image_of })
    }

    /// Why the code has called `fail`.
    pub fn failure(&self, number: u64, values: &[u64]) -> Error {
        let message = self.description.messages.iter().find(|message| u64::from(message.number) == number);
        let text = message.map_or("the program has aborted", |message| &message.text);
        let fill = |text: String, (nth, &value): (usize, &u64)| {
            text.replace(&format!("{{{nth}}}"), &(value as i64).to_string())
        };
        Error::code(values.iter().enumerate().fold(text.into(), fill))
    }

    /// Calls the code at `address`. It returns early if an entry of the table fails.
    ///
    /// # Safety
    /// That must be a function or a kernel of this file, `words` its arguments, and `call` what the entries expect.
    pub unsafe fn enter(
        &self,
        table: &Table,
        call: *mut c_void,
        address: usize,
        [a, b, c, d, e]: [usize; 5],
    ) {
        // SAFETY: the caller's promise.
        unsafe { (self.enter)(table.as_ptr(), call, address, a, b, c, d, e) };
    }
}
