//! What to compile, and for what.

use crate::{
    Error, render,
    upload::{self, Chunk},
};
use bytes::Bytes;
use bytesize::ByteSize;
use kiln_proto::{Digest, Family, Fault, Kind, MAX_INPUT_BYTES, Recipe, Target, v1};
use memmap2::{Advice, MmapMut};
use std::{
    fmt,
    fs::File,
    io::Read,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, OnceLock},
};
use tokio::{sync::OnceCell, task};

const HUGE_PAGE_BYTES: u64 = 2 << 20;

/// MLIR, LLVM IR or PTX. It is read once, so the bytes that are hashed are the bytes that are
/// compiled, whatever happens to the file. A clone is cheap.
#[derive(Clone)]
pub struct Module {
    name: Arc<str>,
    /// As in [`v1::Source`].
    file: u64,
    bytes: Bytes,
    digest: Arc<OnceLock<Digest>>,
    chunks: Arc<OnceCell<Vec<Chunk>>>,
}

impl Module {
    /// `name` appears in messages. The server shows it on its status page, and keys it only with debug information.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Module {
        Module {
            name: name.into(),
            file: 0,
            bytes: bytes.into().into(),
            digest: Arc::default(),
            chunks: Arc::default(),
        }
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Module, Error> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::file("read", path, error))?;
        let size = file.metadata().map_or(0, |file| file.len());
        let name = path.to_string_lossy();
        // A pipe or a device gives another module each time, which is no edit.
        let identity = file_identity(path).filter(|_| size > 0);
        let module = Module::read_large(&name, &file, size)
            .map_or_else(|| Module::read_sized(&name, file, size), Ok)?;
        Ok(Module { file: identity.unwrap_or(0), ..module })
    }

    /// Whether it was read from this file.
    pub(crate) fn is_from(&self, path: &Path) -> bool {
        file_identity(path) == Some(self.file)
    }

    /// Reads and hashes on several cores, and into huge pages, since faults on small ones would take longer than both.
    /// `None` leaves the file to the ordinary way, which reports errors and copes with a size that changes.
    fn read_large(name: &str, file: &File, size: u64) -> Option<Module> {
        if !(2 * HUGE_PAGE_BYTES..=MAX_INPUT_BYTES).contains(&size) {
            return None;
        }
        let mut memory = MmapMut::map_anon(size.next_multiple_of(HUGE_PAGE_BYTES) as usize).ok()?;
        let _ = memory.advise(Advice::HugePage);
        let read = |buffer: &mut [u8], offset| file.read_exact_at(buffer, offset);
        let digest = Digest::of_file_into(&mut memory[..size as usize], read).ok()?;
        (file.read_at(&mut [0], size).ok()? == 0).then(|| Module {
            name: name.into(),
            file: 0,
            bytes: Bytes::from_owner(memory).slice(..size as usize),
            digest: Arc::new(digest.into()),
            chunks: Arc::default(),
        })
    }

    /// Reads `reader` to its end.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Module, Error> {
        Module::read_sized(name, reader, 0)
    }

    fn read_sized(name: &str, reader: impl Read, expected: u64) -> Result<Module, Error> {
        if expected <= MAX_INPUT_BYTES {
            let mut bytes = Vec::with_capacity(expected as usize);
            let read = reader.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
            if read.map_err(|error| Error::file("read", name.as_ref(), error))? as u64 <= MAX_INPUT_BYTES {
                return Ok(Module::new(name, bytes));
            }
        }
        let limit = ByteSize(MAX_INPUT_BYTES);
        Err(Error::new(Fault::TooLarge, format!("{name} is larger than the limit of {limit} for a module")))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of(&self.bytes))
    }

    /// `file:line:col: error: ...`, then the line and a caret, safe to print on a terminal.
    pub fn render(&self, diagnostic: &v1::Diagnostic) -> String {
        render::diagnostic(diagnostic, &self.name, &self.bytes)
    }

    pub(crate) fn shared_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// Cut once for all targets, and on another thread, so that other calls go on meanwhile.
    pub(crate) async fn chunks(&self) -> &[Chunk] {
        let bytes = self.shared_bytes();
        let cut = || async {
            task::spawn_blocking(move || upload::cut(&bytes))
                .await
                .unwrap_or_else(|_| upload::cut(&self.bytes))
        };
        self.chunks.get_or_init(cut).await
    }
}

fn file_identity(path: &Path) -> Option<u64> {
    Some(Digest::of(path.canonicalize().ok()?.as_os_str().as_encoded_bytes()).short())
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?}, {} bytes)", self.name, self.bytes.len())
    }
}

/// One module for one target. Make it with [`Request::new`], then set the other fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    pub module: Module,
    pub target: Target,
    pub kind: Kind,
    pub options: v1::Options,
    /// A random number for requests that are made together, or 0; see [`v1::Source`].
    pub command: u64,
}

impl Request {
    /// With the target's default kind of output, and default options.
    pub fn new(module: Module, target: Target) -> Request {
        Request {
            module,
            kind: target.family().kinds()[0],
            target,
            options: v1::Options::default(),
            command: 0,
        }
    }

    /// Checked here too, so that a mistake needs no daemon and starts none.
    pub(crate) fn build(&self) -> Result<v1::Build, Error> {
        let mut options = self.options.clone();
        // The daemon may be on another kind of machine.
        if self.kind == Kind::Program && (self.target.family() != Family::Cpu || !options.host.is_empty()) {
            options.host =
                Target::parse_here(if options.host.is_empty() { "cpu" } else { &options.host })?.to_string();
        }
        let is_named = options.debug_info || options.checks;
        let build = v1::Build {
            target: self.target.to_string(),
            kind: self.kind.to_string(),
            options: Some(options),
            input_name: if is_named { self.module.name().into() } else { String::new() },
            source: Some(v1::Source {
                name: self.module.name().into(),
                file: self.module.file,
                command: self.command,
            }),
        };
        Recipe::new(&build)?;
        Ok(build)
    }
}
