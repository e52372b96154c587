//! What the job that cuts a module tells the job that links its units.
//!
//! ```text
//! payload of the link = piece* length:varint Plan bytes* weights      `Job.pieces` has the pieces' sizes and order
//! ```

use crate::{
    ir::llvm::{Global, Linkage, Module},
    job::Request,
    program::constant::Recipe,
    report::{Failure, Result},
};
use bytes::Bytes;
use kiln_proto::{
    Digest,
    v1::{Manifest, Program},
    worker,
};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// As bufferization aligns constants.
pub const DATA_ALIGNMENT: u32 = 64;

#[derive(Message)]
pub struct Plan {
    /// The names of kernels and functions, as the manifest lists them.
    #[prost(string, repeated, tag = "1")]
    pub order: Vec<String>,
    /// See [`Request::hidden`].
    #[prost(string, repeated, tag = "2")]
    pub hidden: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub data: Vec<Data>,
    /// All of it that is known before the units are lowered.
    #[prost(message, optional, tag = "4")]
    pub program: Option<Program>,
    /// For those of its constants that come from a model's weights.
    #[prost(btree_map = "uint64, message", tag = "5")]
    pub recipes: BTreeMap<u64, Recipe>,
}

/// A variable that units only declare.
#[derive(Clone, Message)]
pub struct Data {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "2")]
    pub is_exported: bool,
    #[prost(bool, tag = "3")]
    pub is_writable: bool,
    #[prost(uint32, tag = "4")]
    pub alignment: u32,
    /// Among the bytes after the plan. Equal constants have the same.
    #[prost(uint64, tag = "5")]
    pub offset: u64,
    #[prost(uint64, tag = "6")]
    pub size: u64,
}

/// Data as a cut finds it.
pub struct Contents {
    pub data: Data,
    /// Repeated up to the data's size.
    pub bytes: Bytes,
    /// Nothing can tell it from other data that borrows the same bytes.
    pub may_share: bool,
}

impl Data {
    pub fn symbol(&self) -> String {
        if self.is_exported { self.name.clone() } else { symbol(&self.name) }
    }
}

/// What units call something private that they share. The name is valid in PTX, and LLVM cannot take it for that of
/// a library function.
pub fn symbol(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("_{plain}_kiln{:.16}", Digest::of(name.as_bytes()).to_string())
}

/// Shows the linker what this unit shares with others. It returns their symbols.
pub fn share(module: &Module, request: &Request) -> Vec<String> {
    let Some(hidden) = &request.hidden else { return Vec::new() };
    let shared = module.globals().into_iter().filter(|global| hidden.contains(&global.name()));
    let rename = |global: Global| {
        global.set_name(&symbol(&global.name()));
        global.set_linkage(Linkage::Hidden);
        global.name()
    };
    shared.map(rename).collect()
}

impl Plan {
    /// Its bytes, and then those of all data that is exported or that some unit uses.
    pub fn with_data(mut self, all: Vec<Contents>) -> Vec<Bytes> {
        self.hidden.sort();
        self.hidden.dedup();
        let (mut shared, mut blobs, mut end) = (HashMap::new(), Vec::new(), 0);
        for Contents { data, bytes, may_share } in all {
            if data.is_exported || self.hidden.binary_search(&data.name).is_ok() {
                let offset = if may_share {
                    *shared.entry((bytes.as_ptr(), data.size, data.alignment)).or_insert(end)
                } else {
                    end
                };
                if offset == end {
                    let repeats = data.size as usize / bytes.len();
                    blobs.push(if repeats == 1 { bytes } else { bytes.repeat(repeats).into() });
                    end += data.size;
                }
                self.data.push(Data { offset, ..data });
            }
        }
        [vec![self.encode_length_delimited_to_vec().into()], blobs].concat()
    }
}

/// All that a link joins.
pub struct Parts {
    /// The units' artifacts, in the order of the cut. There is at least one.
    pub pieces: Vec<Bytes>,
    pub data: Vec<(Data, Bytes)>,
    pub hidden: Vec<String>,
    /// The pieces' manifests as one. Its undefined symbols include those that another part defines.
    pub manifest: Manifest,
    pub program: Option<Program>,
    pub recipes: BTreeMap<u64, Recipe>,
    /// A model's.
    pub weights: Bytes,
}

impl Parts {
    pub fn read(described: &[worker::Piece], payload: Vec<u8>) -> Result<Parts> {
        let mut rest = Bytes::from(payload);
        let mut pieces =
            Vec::from_iter(described.iter().map(|piece| (piece, rest.split_to(piece.size as usize))));
        pieces.sort_by_key(|(piece, _)| piece.unit);
        let Plan { order, hidden, data, program, recipes } =
            Plan::decode_length_delimited(&mut rest).map_err(|_| Failure::input("this is not a plan"))?;
        let weights =
            rest.split_off(data.iter().map(|data| data.offset + data.size).max().unwrap_or(0) as usize);
        let with_bytes = |data: Data| {
            let bytes = rest.slice(data.offset as usize..).slice(..data.size as usize);
            (data, bytes)
        };
        let (described, pieces): (Vec<_>, _) = pieces.into_iter().unzip();
        let manifest = join(described.into_iter().filter_map(|piece| piece.manifest.clone()), &order);
        Ok(Parts {
            pieces,
            data: data.into_iter().map(with_bytes).collect(),
            hidden,
            manifest,
            program,
            recipes,
            weights,
        })
    }
}

fn join(manifests: impl Iterator<Item = Manifest>, order: &[String]) -> Manifest {
    let (mut joined, mut undefined) = (Manifest::default(), BTreeSet::new());
    for manifest in manifests {
        joined.kernels.extend(manifest.kernels);
        joined.functions.extend(manifest.functions);
        joined.llvm_functions.extend(manifest.llvm_functions);
        undefined.extend(manifest.undefined_symbols);
        // Such as "PTX 9.0" and "PTX 10.0".
        let drivers = joined.driver.take().into_iter().chain(manifest.driver);
        joined.driver = drivers.max_by_key(|driver| (driver.code_format.len(), driver.code_format.clone()));
    }
    // A name's first place counts.
    let places: HashMap<&String, usize> =
        order.iter().enumerate().rev().map(|(place, name)| (name, place)).collect();
    joined.kernels.sort_by_key(|kernel| places.get(&kernel.name));
    joined.functions.sort_by_key(|function| places.get(&function.name));
    joined.llvm_functions.sort_by_key(|function| places.get(&function.name));
    Manifest { undefined_symbols: undefined.into_iter().collect(), ..joined }
}
