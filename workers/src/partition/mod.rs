//! Cuts a large module into *units*, which are lowered apart and then linked.
//!
//! Each language describes its functions and globals as [`group::Symbol`]s, [`group`] decides which go together, and
//! the language writes each group as a module of its own. The cut depends on the module and the request alone.

mod constants;
mod group;
mod llvm_ir;
mod mlir_ir;
mod whole;

use crate::{
    backend, front,
    ir::mlir,
    job::Request,
    link::plan::{Contents, Plan},
    lower::{Input, kernel::Kernel},
    report::{Failure, Place, Result},
};
use bytes::Bytes;
use kiln_proto::{v1, worker};
use prost::Message;

/// From this size on a constant is *data*: it is in no unit, and the linker adds it.
const MIN_DATA_BYTES: u64 = 256;

/// A constant that is not data, and has this many bytes, is linked to where it can be and not copied.
const MIN_LINKED_BYTES: u64 = 4 << 10;

/// A unit's form is this, with its length before it, and then a module: MLIR's bytecode, or LLVM IR.
#[derive(Message)]
struct Header {
    /// See [`Request::hidden`].
    #[prost(string, repeated, tag = "1")]
    hidden: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    kernels: Vec<v1::Kernel>,
}

struct Unit {
    header: Header,
    module: Vec<u8>,
    /// Where each of its anchors is in the whole module.
    places: Vec<Place>,
}

#[derive(Default)]
struct Partition {
    units: Vec<Unit>,
    /// Without `hidden` and `data`.
    plan: Plan,
    data: Vec<Contents>,
}

/// The units and the payload that holds them, or `None` for a module that is lowered whole.
pub fn cut(input: &Input, request: &Request) -> Option<(worker::Cut, Vec<Bytes>)> {
    // With locations in its key, no unit would outlive an edit above it.
    if request.settings.debug_info || !backend::can_link(input, request) {
        return None;
    }
    let Partition { units, mut plan, data } = match input {
        Input::Mlir(module, kernels) => mlir_ir::cut(module, kernels, request)?,
        Input::Llvm(module) => llvm_ir::cut(module, request)?,
        Input::Ptx(_) => return None,
    };
    let (mut cut, mut forms) = (worker::Cut::default(), Vec::new());
    for Unit { header, module, places } in units {
        let form = [header.encode_length_delimited_to_vec(), module].concat();
        let anchor = |place| if let Place::Anchor(index) = place { index } else { 0 };
        cut.units.push(worker::Unit {
            size: form.len() as u64,
            anchors: places.into_iter().map(anchor).collect(),
        });
        plan.hidden.extend(header.hidden);
        forms.extend(form);
    }
    Some((cut, [vec![forms.into()], plan.with_data(data)].concat()))
}

/// Reads a unit's form, and completes the request with it.
pub fn open(form: &[u8], request: &mut Request) -> Result<Input> {
    let mut rest = form;
    let Header { hidden, kernels } =
        Header::decode_length_delimited(&mut rest).map_err(|_| Failure::input("this is not a unit"))?;
    request.hidden = Some(hidden.into_iter().collect());
    if !mlir::Module::is_bytecode(rest) {
        return Ok(Input::Llvm(front::llvm_ir::open(rest, request)?));
    }
    let module = mlir::Module::parse(rest.into(), &request.input_name, false)?;
    module.verify()?;
    let found = |manifest: v1::Kernel| {
        module.symbol(&manifest.name).map(|function| Kernel::described_by(manifest, function))
    };
    let kernels = kernels.into_iter().filter_map(found).collect();
    Ok(Input::Mlir(module, kernels))
}
