//! Cuts a large module into *units*, which are lowered apart and then linked.
//!
//! Each language describes its functions and globals as [`group::Symbol`]s, [`group`] decides which go together, and
//! the language writes each group as a module of its own. The cut depends on the module and the request alone.

mod constants;
mod group;
mod llvm_ir;
mod mlir_ir;
mod whole;

pub use mlir_ir::is_defined;

use crate::{
    backend, front,
    ir::mlir::{self, Location, Op},
    job::Request,
    link::plan::{Contents, Plan},
    lower::{Input, kernel::Kernel},
    program::unit::Role,
    report::{Failure, Place, Result},
};
use bytes::Bytes;
use kiln_proto::{v1, worker};
use prost::Message;

/// From this size on a constant is *data*: it is in no unit, and the linker adds it.
const MIN_DATA_BYTES: u64 = 256;

/// A constant that is not data, and has this many bytes, is linked to where it can be and not copied.
const MIN_LINKED_BYTES: u64 = 4 << 10;

/// A unit's form is this, with its length before it, and then a module: MLIR's bytecode, or LLVM IR. For a program it
/// is what its role says.
#[derive(Message)]
pub struct Header {
    /// See [`Request::hidden`].
    #[prost(string, repeated, tag = "1")]
    pub hidden: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub kernels: Vec<v1::Kernel>,
    #[prost(enumeration = "Role", tag = "3")]
    pub role: i32,
    /// The name of the op that a dispatch's one anchor stands for.
    #[prost(string, tag = "4")]
    pub op: String,
}

pub struct Unit {
    pub header: Header,
    pub module: Vec<u8>,
    /// Where each of its anchors is in the whole module.
    pub places: Vec<Place>,
}

#[derive(Default)]
pub struct Partition {
    pub units: Vec<Unit>,
    /// Without `hidden` and `data`.
    pub plan: Plan,
    pub data: Vec<Contents>,
}

impl Unit {
    /// Of a module of copies, whose anchors it counts anew.
    pub fn of(module: Op, header: Header) -> Unit {
        module.set_location(Location::unknown());
        let mut places = Vec::new();
        module.relocate(|op| match (op.place(), op.location().original_op()) {
            (place @ Place::Anchor(_), Some(name)) => {
                places.push(place);
                Location::anchor(places.len() as u32, &name)
            }
            _ => Location::unknown(),
        });
        let mut bytecode = Vec::new();
        module.write_bytecode(|piece| bytecode.extend_from_slice(piece));
        Unit { header, module: bytecode, places }
    }
}

/// `None` for a module that is lowered whole.
pub fn cut(input: &Input, request: &Request) -> Option<Partition> {
    // With locations in its key, no unit would outlive an edit above it.
    if request.settings.keeps_locations() || !backend::can_link(input, request) {
        return None;
    }
    match input {
        Input::Mlir(module, kernels) => mlir_ir::cut(module, kernels, request),
        Input::Llvm(module) => llvm_ir::cut(module, request),
        Input::Ptx(_) => None,
    }
}

/// Their forms, one after another.
pub fn write(units: Vec<Unit>) -> (worker::Cut, Bytes) {
    let (mut cut, mut forms) = (worker::Cut::default(), Vec::new());
    for Unit { header, module, places } in units {
        let form = [header.encode_length_delimited_to_vec(), module].concat();
        let anchor = |place| if let Place::Anchor(index) = place { index } else { 0 };
        cut.units.push(worker::Unit {
            size: form.len() as u64,
            anchors: places.into_iter().map(anchor).collect(),
        });
        forms.extend(form);
    }
    (cut, forms.into())
}

/// The two parts of a unit's form.
pub fn open(mut form: &[u8]) -> Result<(Header, &[u8])> {
    let header =
        Header::decode_length_delimited(&mut form).map_err(|_| Failure::input("this is not a unit"))?;
    Ok((header, form))
}

pub fn read(Header { kernels, .. }: Header, module: &[u8], request: &Request) -> Result<Input> {
    if !mlir::Module::is_bytecode(module) {
        return Ok(Input::Llvm(front::llvm_ir::open(module, request)?));
    }
    let module = mlir::Module::parse(module.into(), &request.input_name, false)?;
    module.verify()?;
    let found = |manifest: v1::Kernel| {
        module.symbol(&manifest.name).map(|function| Kernel::described_by(manifest, function))
    };
    let kernels = kernels.into_iter().filter_map(found).collect();
    Ok(Input::Mlir(module, kernels))
}
